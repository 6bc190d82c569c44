"""The model that a linear fit returns, and its certificate."""

import math
from typing import NamedTuple

import numpy as np

from marginfit.matrix.rows import PerRow
from marginfit.problem.base import PrimalPoint
from marginfit.problem.block import Block
from marginfit.problem.bounds import Bounds
from marginfit.problem.certificate import Certificate
from marginfit.problem.intercept import shift_to_middle
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats

_NEGLIGIBLE_WEIGHT = 1e-10


class Solution(NamedTuple):
    """``coef`` and ``intercept`` for the data as given, and the dual point that certifies them."""

    coef: Floats
    intercept: Floats
    duals: PerRow
    certificate: Certificate
    has_no_minimum: bool
    weights: Floats  # as the solvers see them
    profiled: Floats | None = None  # from ``Loss.profile``, if a path found that on its way


def best_duals(problem: LinearProblem, bounds: Bounds) -> PerRow:
    point = bounds.dual
    if not point.value > 0.0:
        return problem.zero_scores()
    if point.scale == 1.0:
        return point.duals
    return problem.rows.keep(Block.times, point.duals, point.scale)


def solution_of(problem: LinearProblem, bounds: Bounds, solver: str) -> Solution:
    """Where several models are optimal, the one that users expect. It is certified as returned."""
    if bounds.primal.value == math.inf:
        smallest = bounds.offer_primal(problem.zero_weights())
        if math.isnan(smallest.value):
            raise ValueError(
                "The objective overflows even at the smallest weights allowed. Rescale X and y, "
                "or move the bounds nearer to zero."
            )
    point = _without_common_part(problem, bounds.primal, bounds.tol)
    if not (problem.loss.is_smooth or problem.penalty.is_smooth):
        point = _with_exact_zeros(problem, bounds, point)
    if shift := _shift_to_middle(problem, point):
        # Beside a very heavy row, a slope can be lost in rounding and pass for flat.
        middle = _as_returned(problem, bounds, point, shift, solver)
        if middle.certificate.converged:
            return middle
    return _as_returned(problem, bounds, point, 0.0, solver)


def _shift_to_middle(problem: LinearProblem, point: PrimalPoint) -> float:
    slacks = problem.loss.slacks
    if slacks is None or problem.loss.is_quadratic or not problem.design.intercept:
        return 0.0
    return shift_to_middle(problem.rows, point.scores, slacks.p)


def _as_returned(
    problem: LinearProblem, bounds: Bounds, point: PrimalPoint, shift: float, solver: str
) -> Solution:
    weights = np.append(point.weights[:-1], point.weights[-1] + shift) if shift else point.weights
    coef, intercept, rounding = problem.split(weights)
    if problem.design.intercept:
        moved = weights[-1] - point.weights[-1] + rounding
        point = problem.upper_bound(
            weights, problem.rows.keep(Block.plus, point.scores, moved), bounds.tol
        )
    certificate = bounds.certificate(solver, point)
    unbounded = not certificate.converged and problem.has_no_minimum(weights, point.scores)
    return Solution(coef, intercept, best_duals(problem, bounds), certificate, unbounded, weights)


def _without_common_part(problem: LinearProblem, point: PrimalPoint, tol: float) -> PrimalPoint:
    """A softmax ignores what all classes share, and only a penalty would settle that part."""
    if not problem.loss.ignores_common_shift or problem.penalty.at_bounds(point.weights):
        return point
    free = problem.penalty.free_columns
    if len(free := free[free < problem.design.n_features]) == 0:
        return point
    weights = point.weights.copy()
    weights[free] -= weights[free].mean(axis=1, keepdims=True)
    return problem.primal_point(weights, tol)


def _with_exact_zeros(problem: LinearProblem, bounds: Bounds, point: PrimalPoint) -> PrimalPoint:
    """Where many rows share a kink, weights only tend to zero. Those that move no score go."""
    reach = np.abs(point.weights) * problem.design.norms
    least = _NEGLIGIBLE_WEIGHT * math.sqrt(problem.rows.sum(Block.dot, point.scores, point.scores))
    negligible = (reach > 0.0) & (reach < least)
    negligible[problem.penalty.free_columns] = False
    if not (negligible.any() and bounds.converged):
        return point
    cleared = problem.primal_point(np.where(negligible, 0.0, point.weights), bounds.tol)
    return cleared if bounds.certificate("", cleared).converged else point
