"""The kernel problems of ``problems``, some restated for the ν machines, and an audit of those."""

import warnings
from contextlib import suppress

import cvxpy as cp
import numpy as np

from marginfit.runtime.arrays import to_dense
from stress.audit import ROUNDING, Finding, audit, expansions, extended, gram
from stress.problems import draw


def draw_kernel(seed):
    rng = np.random.default_rng([seed, 4])
    while not (problem := draw(int(rng.integers(2**40)))).is_kernel:
        pass
    if rng.random() < 0.6:
        return problem
    problem.model = "OneClassSVM" if rng.random() < 0.3 else "Nu" + problem.model
    largest, dropped = 1.0, ["p", "epsilon"]
    if problem.model == "NuSVC":
        totals = np.bincount(problem.y, problem.weights)
        largest = 2.0 * totals.min() / (totals.min() + totals.max())
    if problem.model != "NuSVR":
        dropped.append("C")
        problem.traits = [trait for trait in problem.traits if trait != "path"]
    problem.params = {name: value for name, value in problem.params.items() if name not in dropped}
    problem.params["nu"] = float(largest * rng.uniform(0.02, 1.0))
    return problem


def audit_kernel(problem, model):
    if "nu" not in problem.params:
        return audit(problem, model)
    is_linear = problem.params["kernel"] == "linear"
    whole, findings = extended(problem.X) if is_linear else gram(problem), []
    for index, (rows, y, beta, b) in enumerate(expansions(problem, model)):
        costs = problem.params.get("C", 1.0) * problem.weights[rows]
        # NuSVC's model was divided by the margin, which the sum of its coefficients gives back.
        scale = model.nu * costs.sum() / np.abs(beta).sum() if problem.model == "NuSVC" else 1.0
        width = {"NuSVC": scale, "NuSVR": getattr(model, "epsilon_", 0.0)}.get(problem.model, -b)
        coef = to_dense(model.coef_)[index] if is_linear else beta
        design = whole[rows] if is_linear else whole[np.ix_(rows, rows)]
        point = scale * extended(coef), scale * extended(b), width
        findings.append(_finding(problem, design, y, costs, point))
    return findings


def _loss(problem, y, costs, scores, intercept, width, functions):
    """``width`` is the margin ρ, or the tube's ε."""
    maximum, absolute, multiply = functions
    reward = problem.params["nu"] * costs.sum() * width
    if problem.model == "NuSVR":
        return costs @ maximum(absolute(y - scores - intercept) - width, 0) + reward
    margins = multiply(y, scores + intercept) if problem.model == "NuSVC" else scores
    return costs @ maximum(width - margins, 0) - reward


def _finding(problem, design, y, costs, point):
    is_linear = problem.params["kernel"] == "linear"

    def value(coef, *rest):
        scores = extended(design @ (coef if design.dtype == object else coef.astype(float)))
        loss = _loss(problem, y, costs, scores, *rest, (np.maximum, np.abs, np.multiply))
        return float(coef @ (coef if is_linear else scores) / 2 + loss)

    K = (design @ design.T if is_linear else design).astype(float)
    values, vectors = np.linalg.eigh(K)
    kept = values > 1e-13 * values.max(initial=1e-300)
    ours = value(*point)
    if problem.model == "NuSVC":  # a margin that is not positive leaves no trace in the model
        margins = y * (design @ point[0] + point[1])
        order = np.argsort(margins)
        last = np.searchsorted(np.cumsum(costs[order]), problem.params["nu"] * costs.sum())
        ours = min(ours, value(*point[:2], margins[order[last]]))
    best = ours
    if kept.any() and (
        reference := _conic_point(problem, vectors[:, kept] * np.sqrt(values[kept]), y, costs, ours)
    ):
        beta = extended(vectors[:, kept] / np.sqrt(values[kept])) @ reference[0]
        best = min(best, value(beta @ design if is_linear else beta, *reference[1:]))
    # The terms of βᵀKβ are this large, and they cancel to the objective.
    terms = 0.0 if problem.model == "NuSVR" else problem.params["nu"] * costs**2 @ K.diagonal()
    is_zero = problem.model != "NuSVR" and -best <= 1e4 * ROUNDING * terms
    return Finding(ours, best, np.ptp(y) == 0 == ours, is_zero)


def _conic_point(problem, features, y, costs, size):
    w, intercept, width = cp.Variable(features.shape[1]), cp.Variable(), cp.Variable()
    unit = np.abs(features).max()
    functions = cp.maximum, cp.abs, cp.multiply
    loss = _loss(problem, y, costs, features / unit @ w, intercept, width, functions)
    goal = cp.Minimize((cp.sum_squares(w / unit) / 2 + loss) / (abs(size) or 1.0))
    with warnings.catch_warnings(), suppress(cp.SolverError, ValueError):
        warnings.simplefilter("ignore")
        cp.Problem(goal).solve(cp.CLARABEL, tol_gap_rel=1e-10, accept_unknown=True)
    if w.value is None or not np.isfinite(w.value).all():
        return None
    return w.value / unit, float(intercept.value or 0.0), float(width.value)
