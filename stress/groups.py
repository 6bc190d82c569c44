"""The unkind problems, restated with groups of columns, several targets or survival times.

Their audit adds the group penalty and two losses to that of ``audit``.
"""

import warnings
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np

from stress import audit
from stress.audit import Finding, extended
from stress.families import draw_family
from stress.problems import draw
from stress.survival import PartialLikelihood, add_starts_and_strata, make_survival

BOUNDS = "positive", "lower_bounds", "upper_bounds"


def draw_survival(seed):
    problem = draw_grouped(seed, kinds=["cox"])
    add_starts_and_strata(np.random.default_rng([seed, 4]), problem)
    return problem


def draw_grouped(seed, kinds=("groups", "groups", "multi-task", "cox")):
    rng = np.random.default_rng([seed, 3])
    kind = rng.choice(kinds)
    while True:
        source = draw_family if rng.random() < 0.5 else partial(draw, may_be_large=False)
        problem = source(int(rng.integers(2**40)))
        if problem.is_kernel or "large" in problem.traits or problem.model.startswith("Ridge"):
            continue
        if kind == "groups" or problem.model == "ElasticNet":
            break
    if kind == "cox":
        make_survival(rng, problem)
        if rng.random() < 0.7:
            return problem
    for name in BOUNDS:
        problem.params.pop(name, None)
    problem.params["l1_ratio"] = problem.params["l1_ratio"] or 1.0
    if kind == "multi-task":
        _make_targets(rng, problem)
        if rng.random() < 0.7:
            return problem
    width = problem.X.shape[1]
    labels = problem.params["feature_groups"] = rng.integers(rng.integers(width) + 1, size=width)
    if "penalty_factor" in problem.params:  # that of its first column, but few columns are free
        firsts, groups, sizes = np.unique(labels, True, True, True)[1:]
        factor = problem.params["penalty_factor"][firsts]
        is_large = (sizes > 2) | (not factor.any())
        problem.params["penalty_factor"] = np.where((factor == 0) & is_large, 1, factor)[groups]
    return problem


def _make_targets(rng, problem):
    y, count = problem.y, rng.integers(2, 5)
    others = [rng.permutation(y) * rng.choice([0.0, 0.1, 1.0]) for _ in range(count - 1)]
    problem.y = np.column_stack([y, *others]) + y[:, None] * rng.normal(size=count)
    problem.model = "MultiTaskElasticNet"
    if not np.any(problem.params.get("penalty_factor", 1.0)):  # the targets would be separate
        del problem.params["penalty_factor"]


def audit_grouped(problem, model):
    if problem.model in ("CoxRegression", "MultiTaskElasticNet"):
        return [_finding(problem, model)]
    parts = [
        replace(
            part,
            penalty=lambda w, _: _penalty(problem, w),
            reference=partial(_row_loss_reference, problem, part),
        )
        for part in audit.linear_parts(problem, model)
    ]
    return [audit.finding(problem, part) for part in parts]


def _row_loss_reference(problem, part, costs, scale):
    def loss(scores, origin):
        return audit.conic_loss(problem, costs, part.y - origin, scores)

    is_shifted = not (problem.is_classifier or problem.power)
    return _reference(problem, loss, part.coef.shape, np.median(part.y) if is_shifted else 0, scale)


def _finding(problem, model):
    X, kept = extended(problem.X), problem.weights > 0
    y, shares = problem.y[kept], problem.weights[kept] / problem.weights.sum()
    offset = 0 * problem.weights if problem.offset is None else problem.offset
    is_cox = problem.model == "CoxRegression"
    likelihood = PartialLikelihood(problem) if is_cox else None

    def value(coef, intercept):
        scores = ((X @ extended(coef) + intercept).T + offset).T[kept]
        loss = likelihood.value(scores) if is_cox else shares @ ((y - scores) ** 2).sum(axis=1) / 2
        return float(loss + _penalty(problem, coef))

    def conic(scores, origin):
        if is_cox:
            return likelihood.conic(scores[kept] + offset[kept])
        return cp.sum(shares @ (y - origin - offset[kept, None] - scores[kept]) ** 2) / 2

    best = ours = value(model.coef_.T, model.intercept_)
    lower, upper = audit.bounds_of(problem, model.coef_.T.shape)
    if ((lower > model.coef_.T) | (upper < model.coef_.T)).any():
        return Finding(np.inf, best, False)
    origin = 0 if is_cox else np.median(y, axis=0)
    if best > 0 and (point := _reference(problem, conic, model.coef_.T.shape, origin, best)):
        best = min(best, value(*point))
    return Finding(ours, best, False)


def _rates(problem):
    """The columns of each group, and the rates of its norm and of its square."""
    params, width = problem.params, problem.X.shape[1]
    labels, ratio = params.get("feature_groups", np.arange(width)), params["l1_ratio"]
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    factor = params.get("alpha", 1.0) * params.get("penalty_factor", np.ones(width))
    factor, sizes = np.array([(factor[group[0]], len(group)) for group in groups]).T
    return groups, ratio * factor * np.sqrt(sizes), (1 - ratio) / 2 * factor


def _penalty(problem, w):
    groups, l1, l2 = _rates(problem)
    squares = np.array([(extended(w[group]) ** 2).sum() for group in groups])
    return l1 @ [audit.MP.sqrt(square) for square in squares] + l2 @ squares


def _conic_penalty(problem, w):
    """Groups of one size are stated together, which CVXPY takes far less time over."""
    (groups, l1, l2), total = _rates(problem), 0
    sizes = np.array([len(group) for group in groups])
    for own in (np.flatnonzero(sizes == size) for size in np.unique(sizes)):
        lines = cp.reshape(w[np.concatenate([groups[g] for g in own])], (len(own), -1), order="C")
        total += l1[own] @ cp.norm(lines, axis=1) + cp.sum(l2[own] @ lines**2)
    return total


def _reference(problem, loss, shape, origin, scale):
    """Weights and an intercept from Clarabel, for an objective of about ``scale``."""
    X, is_cox = problem.X, problem.model == "CoxRegression"
    has_intercept = problem.params.get("fit_intercept", not is_cox)
    centre, origin = X.mean(axis=0) * (has_intercept or is_cox), origin * has_intercept
    units = np.sqrt(((X - centre) ** 2).mean(axis=0))
    units = np.maximum(units, 1e-3 * problem.params.get("alpha", 1.0) / scale)
    v, b = cp.Variable(shape), cp.Variable((1, *shape[1:]))
    w = cp.multiply(1 / (units if len(shape) == 1 else units[:, None]), v)
    goal = loss((X - centre) / units @ v + np.full((len(X), 1), 1.0 * has_intercept) @ b, origin)
    goal, limits = goal if is_cox else (goal, [])
    lower, upper = audit.bounds_of(problem, shape)
    for sign, ends in ((1, lower), (-1, upper)):
        if (is_set := np.isfinite(ends)).any():
            limits.append(sign * v[is_set] >= sign * (ends * units)[is_set])
    try:
        with warnings.catch_warnings(action="ignore"):
            cp.Problem(cp.Minimize((goal + _conic_penalty(problem, w)) / scale), limits).solve(
                cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, accept_unknown=True
            )
    except (cp.SolverError, ValueError):
        return None
    if v.value is None or not np.isfinite(v.value).all():
        return None
    coef = np.clip(w.value, lower, upper)
    return coef, (b.value[0] - extended(centre) @ coef + origin) * has_intercept
