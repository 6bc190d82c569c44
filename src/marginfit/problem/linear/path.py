"""Certifies many fits that differ only in the strength of their penalty.

The bounds are the problem's own. The points share two products with X, and the columns that no
point uses or comes near to using are left out of the rest.
"""

import math

import numpy as np

from marginfit.problem.certificate import certify
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.runtime.arrays import Floats, Indices


def certify_path(
    problem: LinearProblem, strengths: Floats, path: Floats, duals: Floats, tol: float, solver: str
) -> list[Solution | None]:
    """A solution for each point that is within ``tol``.

    ``path[k]`` and ``duals[k]`` are offered for the penalty times ``strengths[k]``.
    """
    design, path = problem.design, problem.penalty.clip(path)
    offers = [problem.meet_equalities(*offer) for offer in zip(duals, path, strict=True)]
    feasible = np.array([0.0 * duals[0] if each is None else each for each, _ in offers])
    correlations = design.rmatvec(_side_by_side(feasible))
    correlations = correlations.reshape(design.n_columns, len(path), *problem.loss.score_shape)
    columns = _columns_that_count(problem, strengths, path, correlations)
    part, weights = problem.take_columns(columns), path.take(columns, axis=1)
    correlations = np.ascontiguousarray(correlations[columns].swapaxes(0, 1))
    _, intercepts, rounding = part.split(weights.swapaxes(0, 1))
    # The bound must be for the intercept returned, after it was rounded.
    scores = part.design.matvec(_side_by_side(weights)).reshape(-1, *rounding.shape) + rounding
    scores = np.ascontiguousarray(scores.swapaxes(0, 1))
    solutions: list[Solution | None] = []
    for k, strength in enumerate(strengths.tolist()):
        primal = part.upper_bound(weights[k], scores[k], tol, strength)
        dual = part.lower_bound(feasible[k], correlations[k], weights[k], offers[k][1], strength)
        value = 0.0 if offers[k][0] is None else dual.value
        certificate = certify(primal.value, value, tol, solver, is_perfect=primal.is_perfect)
        coef, scaled = path[k, : design.n_features], dual.scale * dual.duals
        solution = Solution(coef, intercepts[k, ...], scaled, certificate, False, path[k])
        solutions.append(solution if certificate.converged else None)
    return solutions


def _side_by_side(points: Floats) -> Floats:
    """One vector or matrix for each point, as the columns of one matrix."""
    return points.swapaxes(0, 1).reshape(points.shape[1], len(points) * math.prod(points.shape[2:]))


def _columns_that_count(
    problem: LinearProblem, strengths: Floats, path: Floats, correlations: Floats
) -> Indices:
    """An unused block under its threshold adds nothing to either bound."""
    per_unit = np.abs(correlations)
    per_unit /= strengths.reshape(-1, *[1] * len(problem.loss.score_shape))
    largest, is_used = per_unit.max(axis=1), (path != 0.0).any(axis=0).astype(np.float64)
    rising, falling = (problem.penalty.violations(is_used, each) for each in (largest, -largest))
    return np.flatnonzero(~((rising <= 0.0) & (falling <= 0.0)))
