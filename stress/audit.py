"""An independent check of a fit: its objective in 256-bit arithmetic, beside a conic solver's.

Whatever the conic solver returns is a feasible point, however badly it has solved the problem.
Its objective, recomputed here, is an upper bound on the optimum that no dual value may exceed.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import NamedTuple

import cvxpy as cp
import mpmath
import numpy as np

MP = mpmath.mp.clone()
MP.prec = 256
extended = np.frompyfunc(MP.convert, 1, 1)
exp, log = np.frompyfunc(MP.exp, 1, 1), np.frompyfunc(MP.log, 1, 1)

# A slack is rounding if it is within this share of the terms that are summed to make it.
ROUNDING = 64 * np.finfo(float).eps
# Clarabel loses its way if a row costs more than this many times the objective. With such costs
# cut, it leaves traces of slack on those rows, which a hinge loses if the model is stretched.
HEAVIEST = 1e5
STRETCHES = 1e-9, 1e-7, 1e-5


class Finding(NamedTuple):
    objective: float
    best_known: float
    is_perfect: bool
    is_zero: bool = False  # the optimum is 0 to within rounding, and so has no relative gap


@dataclass
class Part:
    """One separate problem of a fit. Its scores are ``design @ coef + intercept``."""

    design: np.ndarray
    y: np.ndarray
    costs: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray | float
    penalty: Callable
    reference: Callable  # from costs and the size of the objective, to (coef, intercept) or None


def audit(problem, model):
    """A finding for each class or pair of classes that is a separate problem, or else just one."""
    problem = replace(problem, theta=getattr(model, "theta_", None))
    parts = (_kernel_parts if problem.is_kernel else linear_parts)(problem, model)
    return [finding(problem, part) for part in parts]


def finding(problem, part):
    design = part.design if problem.is_large_kernel else extended(part.design)

    def value(coef, intercept, stretches=()):
        coef = coef.astype(float) if problem.is_large_kernel else extended(coef)
        products = design @ coef
        return min(
            float(
                part.penalty(stretch * coef, stretch * products)
                + part.costs @ _losses(problem, part.y, stretch * (extended(products) + intercept))
            )
            for stretch in 1 + np.array([0.0, *stretches])
        )

    best = ours = value(part.coef, part.intercept)
    if 0 < best < np.inf and (point := part.reference(part.costs, best)):
        best = min(best, value(*point))
    is_stiff = 0 < HEAVIEST * best < part.costs.max()
    if is_stiff and (point := part.reference(np.minimum(part.costs, HEAVIEST * best), best)):
        best = min(best, value(*point, STRETCHES))
    return Finding(ours, best, _is_perfect(problem, part, design))


def _is_perfect(problem, part, design):
    """Each row's slack is its own rounding, and the penalty is as small for the lightest row."""
    if problem.model == "LogisticRegression":
        return False
    products, counts = design @ part.coef, part.costs > 0
    terms = np.abs(design).astype(float) @ np.abs(part.coef) + abs(part.intercept) + np.abs(part.y)
    if problem.power:
        terms += np.abs(np.log(np.where(part.y > 0, part.y, 1.0))) - part.y + 1.0
    terms += 0.0 if problem.offset is None else np.abs(problem.offset)
    allowed = (ROUNDING * terms) ** _exponent(problem) * part.y ** (2 - (problem.power or 2))
    losses = _losses(problem, part.y, products + part.intercept)
    is_slight = part.penalty(part.coef, products) <= part.costs[counts].min() * allowed.sum()
    return bool(is_slight and (losses <= allowed)[counts].all())


def _exponent(problem):
    return problem.params.get("p", 2.0)


def row_costs(problem):
    if problem.model == "ElasticNet":
        return problem.weights / (2.0 * problem.weights.sum())
    if problem.power or problem.has_outcomes or problem.model == "QuantileRegressor":
        return problem.weights / problem.weights.sum()
    if problem.y.ndim == 2:
        return problem.params.get("C", 1.0) * problem.weights
    of_class = problem.params.get("class_weight", {})
    class_weights = np.array([of_class.get(label, 1.0) for label in problem.y])
    return problem.params.get("C", 1.0) * class_weights * problem.weights


def _half_deviance(power, y, scores):
    y, a, b = extended(y), 1 - MP.convert(power), 2 - MP.convert(power)
    if power == 1:
        return exp(scores) - y + y * (log(np.where(y > 0, y, 1)) - scores)
    if power == 2:
        return scores - log(y) + y * exp(-scores) - 1
    return y**b / (a * b) - y * exp(a * scores) / a + exp(b * scores) / b


def _conic_deviance(power, y, scores):
    """Without its constant."""
    a, b = 1 - power, 2 - power
    falling = cp.multiply(-y, cp.exp(a * scores) / a if a else scores)
    return falling + (cp.exp(b * scores) / b if b else scores)


def _outcome_deviance(theta, y, scores):
    """Half of it, for shares or, given θ, for counts."""
    y = extended(y)
    failures, odds = (theta + 0 * y, exp(scores) / theta) if theta else (1 - y, exp(scores))
    expected = (y + failures) / (1 + odds)
    pairs = (y, expected * odds), (failures, expected)
    return sum(k * log(np.where(k > 0, k / mean, 1)) for k, mean in pairs)


def _conic_outcomes(theta, y, scores):
    """Without its constant. Under a large θ, Clarabel is given Poisson's loss."""
    if theta and theta > 1e6 * y.max():
        return cp.exp(scores) - cp.multiply(y, scores)
    failures, log_odds = (theta, scores - np.log(theta)) if theta else (1 - y, scores)
    return cp.multiply(y, cp.logistic(-log_odds)) + cp.multiply(failures, cp.logistic(log_odds))


def _with_offset(problem, scores):
    """A softmax ignores an offset that its classes share."""
    return scores if problem.offset is None or scores.ndim == 2 else scores + problem.offset


def _losses(problem, y, scores):
    scores = _with_offset(problem, scores)
    if problem.has_outcomes:
        return _outcome_deviance(problem.theta, y, scores)
    if problem.power:
        return _half_deviance(problem.power, y, scores)
    if quantile := problem.params.get("quantile"):
        return np.where(y > scores, quantile, 1 - quantile) * abs(y - scores) ** _exponent(problem)
    if scores.ndim == 2:
        return log(exp(scores - scores[np.arange(len(y)), y][:, None]).sum(axis=1))
    if problem.model == "LogisticRegression":
        return log(1 + exp(-y * scores))
    if problem.model.endswith("SVC"):
        return np.maximum(1 - y * scores, 0) ** _exponent(problem)
    excess = np.abs(y - scores) - problem.params.get("epsilon", 0.0)
    return np.maximum(excess, 0) ** _exponent(problem)


def conic_loss(problem, costs, y, scores):
    scores = _with_offset(problem, scores)
    if problem.has_outcomes:
        return costs @ _conic_outcomes(problem.theta, y, scores)
    if problem.power:  # in units of the mean of y
        unit = y.mean() ** (2 - problem.power)
        return (
            unit * costs @ _conic_deviance(problem.power, y / y.mean(), scores - np.log(y.mean()))
        )
    if quantile := problem.params.get("quantile"):
        over, under = (cp.power(cp.pos(r), _exponent(problem)) for r in (y - scores, scores - y))
        return costs @ (quantile * over + (1 - quantile) * under)
    if scores.ndim == 2:
        own = cp.sum(cp.multiply(np.eye(scores.shape[1])[y], scores), axis=1)
        return costs @ (cp.log_sum_exp(scores, axis=1) - own)
    if problem.model == "LogisticRegression":
        return costs @ cp.logistic(-cp.multiply(y, scores))
    if problem.model.endswith("SVC"):
        slack = cp.pos(1 - cp.multiply(y, scores))
    else:
        slack = cp.pos(cp.abs(y - scores) - problem.params.get("epsilon", 0.0))
    return costs @ (slack if _exponent(problem) == 1 else cp.power(slack, _exponent(problem)))


def bounds_of(problem, shape):
    lower = problem.params.get("lower_bounds", 0.0 if problem.params.get("positive") else -np.inf)
    sides = lower, problem.params.get("upper_bounds", np.inf)
    return [np.broadcast_to(side, shape[::-1]).T for side in sides]


def conic_point(problem, X, y, l1, l2, costs, scale):
    """Weights and an intercept from Clarabel, for an objective of about ``scale``."""
    has_intercept = problem.params.get("fit_intercept", True)
    centre = X.mean(axis=0) * has_intercept
    has_link = problem.is_classifier or problem.power or problem.has_outcomes
    origin = np.median(y) if has_intercept and not has_link else 0
    units = np.maximum(
        np.sqrt(((X - centre) ** 2).mean(axis=0)), 1e-3 * np.sqrt(l2.T / scale).T.max(initial=0)
    )
    units = np.where(units > 0, units, 1.0)
    per_weight = units if l1.ndim == 1 else units[:, None]
    lower, upper = bounds_of(problem, l1.shape)
    v = cp.Variable(l1.shape)
    limits = [
        sign * v[is_set] >= sign * (ends * per_weight)[is_set]
        for sign, ends in ((1, lower), (-1, upper))
        if (is_set := np.isfinite(ends)).any()
    ]
    b = cp.Variable((1, *l1.shape[1:]))
    scores = (X - centre) / units @ v + np.full((len(y), 1), float(has_intercept)) @ b
    penalty = cp.sum(cp.multiply(l1 / per_weight / scale, cp.abs(v)))
    penalty += cp.sum_squares(cp.multiply(np.sqrt(l2 / 2 / scale) / per_weight, v))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            goal = cp.Minimize(conic_loss(problem, costs / scale, y - origin, scores) + penalty)
            cp.Problem(goal, limits).solve(
                cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, accept_unknown=True
            )
    except (cp.SolverError, ValueError):
        return None
    if v.value is None or not np.isfinite(v.value).all():
        return None
    w = np.clip(v.value / per_weight, lower, upper)
    return w, (b.value[0] - extended(centre) @ w + origin) * has_intercept


def linear_parts(problem, model):
    params, X, y, costs = problem.params, problem.X, problem.y, row_costs(problem)
    strength = params.get("alpha", 1.0) * (2.0 if problem.model.startswith("Ridge") else 1.0)
    factor = strength * params.get("penalty_factor", np.ones(X.shape[1]))
    coef, intercept = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
    if y.ndim == 2:
        fits = zip(2.0 * y.T - 1, coef, intercept, strict=True)
    elif problem.model == "LogisticRegression" and len(coef) > 1:
        fits, factor = [(y, coef.T, intercept)], np.tile(factor[:, None], len(coef))
    elif problem.is_classifier:
        codes = [1] if len(coef) == 1 else range(len(coef))
        fits = zip((np.where(y == k, 1.0, -1.0) for k in codes), coef, intercept, strict=True)
    else:
        fits = [(y, coef[0], intercept[0])]
    l1, l2 = params.get("l1_ratio", 0.0) * factor, (1 - params.get("l1_ratio", 0.0)) * factor

    def penalty(w, _):
        lower, upper = bounds_of(problem, w.shape)
        if ((w < lower) | (w > upper)).any():
            return np.inf
        return (l1 * np.abs(w) + l2 * w**2 / 2).sum()

    for target, w, b in fits:
        yield Part(
            X, target, costs, w, b, penalty, partial(conic_point, problem, X, target, l1, l2)
        )


def gram(problem):
    params = problem.params
    if params["kernel"] == "precomputed":
        return problem.stored().astype(float)
    X, power = (problem.X, np.exp) if problem.is_large_kernel else (extended(problem.X), exp)
    K = np.empty((len(X), len(X)), X.dtype)
    for i, row in enumerate(X):
        if params["kernel"] == "poly":
            K[i, i:] = (params["gamma"] * (X[i:] @ row) + params["coef0"]) ** params["degree"]
        else:
            apart = np.abs(X[i:] - row) if params["kernel"] == "laplacian" else (X[i:] - row) ** 2
            K[i, i:] = power(-params["gamma"] * apart.sum(axis=1))
        K[i:, i] = K[i, i:]
    return K


def expansions(problem, model):
    """(rows, target, coefficients of those rows, intercept) for each separate problem."""
    y, dual_coef = problem.y, model.dual_coef_
    coef = np.zeros((dual_coef.shape[0], len(y)))
    coef[:, model.support_] = dual_coef.toarray() if hasattr(dual_coef, "toarray") else dual_coef
    if len(coef) == 1:
        yield y == y, 2.0 * y - 1 if problem.is_classifier else y, coef[0], model.intercept_[0]
        return
    for b, (i, j) in zip(model.intercept_, combinations(range(len(coef) + 1), 2), strict=True):
        rows = (y == i) | (y == j)
        yield (
            rows,
            np.where(y == i, 1.0, -1.0)[rows],
            np.where(y == i, coef[j - 1], coef[i])[rows],
            b,
        )


def _kernel_parts(problem, model):
    whole = None if problem.params["kernel"] == "linear" else gram(problem)
    for index, (rows, y, beta, b) in enumerate(expansions(problem, model)):
        costs = row_costs(problem)[rows]
        if whole is None:
            X, w = problem.X[rows], model.coef_[[index]]
            w = np.ravel(w.toarray() if hasattr(w, "toarray") else w)
            reference = partial(conic_point, problem, X, y, np.zeros(len(w)), np.ones(len(w)))
            yield Part(X, y, costs, w, b, lambda w, _: w @ w / 2, reference)
        else:
            K = whole[np.ix_(rows, rows)]
            reference = partial(conic_expansion, problem, K, y)
            yield Part(K, y, costs, beta, b, lambda beta, products: beta @ products / 2, reference)


def conic_expansion(problem, K, y, costs, scale):
    """A reference along K's positive eigenvectors only: an indefinite K has no minimum over all.

    A row of weight zero is not part of the problem, and gets no coefficient.
    """
    is_used = np.outer(costs > 0, costs > 0)
    values, vectors = np.linalg.eigh(K.astype(float) * is_used)
    kept = values > 1e-13 * values.max(initial=1e-300)
    features, ones = vectors[:, kept] * np.sqrt(values[kept]), np.ones(kept.sum())
    point = kept.any() and conic_point(problem, features, y, 0 * ones, ones, costs, scale)
    return point and (extended(features / values[kept]) @ point[0], point[1])
