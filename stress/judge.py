"""An independent verdict on a fit: its objective in extended precision, and a rival's.

Whatever the conic solver returns is a feasible point, however badly it has solved the problem.
Its objective, recomputed here, is an upper bound on the optimum that no dual value may exceed.
"""

import warnings
from itertools import combinations

import cvxpy as cp
import numpy as np

LONG = np.longdouble


def objectives(problem, model):
    """The model's objective, the rival's, and the size below which either is rounding."""
    parts = list((_kernel_parts if problem.is_kernel else _linear_parts)(problem, model))
    ours, rivals = zip(*parts, strict=True)
    size = 1.0 if problem.is_classifier else np.abs(problem.y).max()
    rounding = _costs(problem).sum() * (1e-11 * size) ** _exponent(problem)
    return float(sum(ours)), float(sum(map(min, ours, rivals))), rounding


def _exponent(problem):
    return problem.params.get("p", 2.0)


def _costs(problem):
    if problem.model == "ElasticNet":
        return problem.weights / (2.0 * problem.weights.sum())
    return problem.params.get("C", 1.0) * problem.weights


def _loss(problem, costs, y, scores):
    if scores.ndim == 2:
        behind = scores - scores[np.arange(len(y)), y][:, None]
        return costs @ np.logaddexp.reduce(behind, axis=1)
    if problem.model == "LogisticRegression":
        return costs @ np.logaddexp(0, -y * scores)
    if problem.is_classifier:
        return costs @ np.maximum(1 - y * scores, 0) ** _exponent(problem)
    excess = np.abs(y - scores) - problem.params.get("epsilon", 0.0)
    return costs @ np.maximum(excess, 0) ** _exponent(problem)


def _conic_loss(problem, costs, y, scores):
    if scores.ndim == 2:
        own = cp.sum(cp.multiply(np.eye(scores.shape[1])[y], scores), axis=1)
        return costs @ (cp.log_sum_exp(scores, axis=1) - own)
    if problem.model == "LogisticRegression":
        return costs @ cp.logistic(-cp.multiply(y, scores))
    if problem.is_classifier:
        slack = cp.pos(1 - cp.multiply(y, scores))
    else:
        slack = cp.pos(cp.abs(y - scores) - problem.params.get("epsilon", 0.0))
    return costs @ (slack if _exponent(problem) == 1 else cp.power(slack, _exponent(problem)))


def _conic_point(problem, X, y, costs, l1, l2, scale):
    """Weights and an intercept from Clarabel, for an objective of about ``scale``."""
    has_intercept = problem.params.get("fit_intercept", True)
    centre = X.mean(axis=0) * has_intercept
    units = np.maximum(
        np.sqrt(((X - centre) ** 2).mean(axis=0)), 1e-3 * np.sqrt(l2.T / scale).T.max(initial=0)
    )
    units = np.where(units > 0, units, 1.0)
    per_weight = units if l1.ndim == 1 else units[:, None]
    v = cp.Variable(l1.shape, nonneg=problem.params.get("positive", False))
    b = cp.Variable((1, *l1.shape[1:]))
    scores = (X - centre) / units @ v + np.full((len(y), 1), float(has_intercept)) @ b
    penalty = cp.sum(cp.multiply(l1 / per_weight / scale, cp.abs(v)))
    penalty += cp.sum_squares(cp.multiply(np.sqrt(l2 / 2 / scale) / per_weight, v))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            goal = cp.Minimize(_conic_loss(problem, costs / scale, y, scores) + penalty)
            cp.Problem(goal).solve(
                cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, accept_unknown=True
            )
    except (cp.SolverError, ValueError):
        return None
    if v.value is None:
        return None
    w = (np.maximum(v.value, 0) if v.is_nonneg() else v.value) / per_weight
    return w, (b.value[0] - centre.astype(LONG) @ w) * has_intercept


def _linear_parts(problem, model):
    params, X, y, costs = problem.params, problem.X, problem.y, _costs(problem)
    strength = params.get("alpha", 1.0) * (2.0 if problem.model == "Ridge" else 1.0)
    factor = strength * params.get("penalty_factor", np.ones(X.shape[1]))
    coef, intercept = np.atleast_2d(model.coef_), np.atleast_1d(model.intercept_)
    if problem.model == "LogisticRegression" and len(coef) > 1:
        fits, factor = [(y, coef.T, intercept)], np.tile(factor[:, None], len(coef))
    elif problem.is_classifier:
        codes = [1] if len(coef) == 1 else range(len(coef))
        fits = zip((np.where(y == k, 1.0, -1.0) for k in codes), coef, intercept, strict=True)
    else:
        fits = [(y, coef[0], intercept[0])]
    l1, l2 = params.get("l1_ratio", 0.0) * factor, (1 - params.get("l1_ratio", 0.0)) * factor

    def value(target, w, b):
        if params.get("positive") and w.min() < 0:
            return np.inf
        loss = _loss(problem, costs, target, X.astype(LONG) @ w + b)
        return loss + (l1 * np.abs(w) + l2 * w**2 / 2).sum()

    for target, w, b in fits:
        ours = value(target, w, b)
        point = _conic_point(problem, X, target, costs, l1, l2, float(ours)) if ours > 0 else None
        yield ours, value(target, *point) if point else np.inf


def _gram(problem):
    X, params = problem.X.astype(LONG), problem.params
    if params["kernel"] == "precomputed":
        return problem.stored().astype(LONG)
    if params["kernel"] == "linear":
        return X @ X.T
    if params["kernel"] == "poly":
        return (params["gamma"] * (X @ X.T) + params["coef0"]) ** params["degree"]
    distances = np.abs(X[:, None] - X) ** (2 if params["kernel"] == "rbf" else 1)
    return np.exp(-params["gamma"] * distances.sum(axis=2))


def _expansions(problem, model):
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
    whole = _gram(problem)
    for index, (rows, y, beta, b) in enumerate(_expansions(problem, model)):
        K, costs = whole[np.ix_(rows, rows)], _costs(problem)[rows]
        is_linear = problem.params["kernel"] == "linear"
        if is_linear:
            features, w = problem.X[rows], model.coef_[[index]]
            w = np.ravel(w.toarray() if hasattr(w, "toarray") else w)
            ours = w @ w / 2 + _loss(problem, costs, y, features.astype(LONG) @ w + b)
        else:
            values, vectors = np.linalg.eigh(K.astype(float))
            kept = values > 1e-13 * values.max(initial=1e-300)
            features = vectors[:, kept] * np.sqrt(values[kept])
            ours = beta @ K @ beta / 2 + _loss(problem, costs, y, K @ beta + b)
        ones = np.ones(features.shape[1])
        has_rival = ours > 0 and len(ones) > 0
        point = has_rival and _conic_point(problem, features, y, costs, 0 * ones, ones, float(ours))
        if not point:
            yield ours, np.inf
        elif is_linear:
            w, b = point
            yield ours, w @ w / 2 + _loss(problem, costs, y, features.astype(LONG) @ w + b)
        else:
            beta = (features / values[kept]).astype(LONG) @ point[0]
            yield ours, beta @ K @ beta / 2 + _loss(problem, costs, y, K @ beta + point[1])
