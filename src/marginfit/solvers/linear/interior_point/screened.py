"""An interior-point method on few of the columns, for an L1 part on large, sparse data.

A first-order method tells which columns are near to entering, and gives a warm start. A column
that was missed shows in the correlations, and the interior point then starts afresh.
"""

import math

import numpy as np

from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers import tuning
from marginfit.solvers.base import Attempt, Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.interior_point.hybrid_gradient import HybridGradient
from marginfit.solvers.linear.interior_point.iterate import Iterate
from marginfit.solvers.linear.interior_point.method import InteriorPoint

_FIRST_RUN, _RUN_GROWTH, _LONGEST_RUN = 10, 1.4, 150
# The support has settled when a run changes under this share of it.
_SETTLED = 0.045
# Each method has so many columns for each one in use, and some more.
_FIRST_ORDER_PLACES, _INTERIOR_PLACES, _SPARE_PLACES = 1.8, 1.22, 50
_FIRST_INSET = 1e-2
# From this gap on, a column that still violates its threshold has been missed.
_TELLING_GAP = 1e-3
_MOST_STARTS, _MOST_STEPS = 6, 40


class ScreenedInteriorPoint(InteriorPoint):
    name = "interior point on screened columns"
    robustness = Robustness.APPROXIMATE_FACTOR

    def accepts(self, problem: LinearProblem) -> bool:
        matrix, separable = problem.design.matrix.local, problem.penalty.separable
        if not (matrix and matrix.is_sparse and problem.loss.slacks and separable):
            return False
        return problem.loss.slacks.p <= 2.0 and separable.bounds is None and separable.l1.any()

    def cost(self, problem: LinearProblem) -> float:
        """Before the exact working sets, if their Hessians could be large."""
        if min(problem.design.matrix.shape) < tuning.NARROW:
            return math.inf
        return 1.5 * costs.iterations(problem, tuning.PRODUCT_OVERHEAD)

    def run(self, attempt: Attempt[LinearProblem]) -> None:
        problem, first_order = attempt.problem, _until_support_settles(attempt)
        weights, duals, inset = first_order.weights, first_order.duals, _FIRST_INSET
        for _ in range(_MOST_STARTS):
            columns = _nearest(problem, weights, duals, first_order.squares, _INTERIOR_PLACES)
            if len(columns) > tuning.MAX_FACTOR_SIDE:
                break
            point = Iterate(problem.take_columns(columns))
            point.move_towards(weights[columns], duals, 1.0 - inset)
            if (found := _until_column_is_missed(attempt, point, columns)) is None:
                break
            weights, duals, inset = *found, min(_FIRST_INSET, point.relative_gap())
        if not attempt.bounds.converged:
            attempt.bounds.offer_dual(duals, attempt.bounds.offer_primal(weights).weights)


def _until_support_settles(attempt: Attempt[LinearProblem]) -> HybridGradient:
    problem, length = attempt.problem, float(_FIRST_RUN)
    method = HybridGradient(problem, attempt.weights, attempt.duals)
    while attempt.budget.allows_step():
        before, duals = method.weights, method.duals
        duals = duals if duals.any() else problem.loss.expand(problem.design.matvec(before)).duals
        places = _FIRST_ORDER_PLACES, _SPARE_PLACES + problem.design.n_rows // 8
        method.run(_nearest(problem, before, duals, method.squares, *places), int(length))
        changed = np.count_nonzero((before == 0.0) != (method.weights == 0.0))
        is_long = length > _LONGEST_RUN / 2
        if is_long and not changed > _SETTLED * np.count_nonzero(method.weights):
            break
        length = min(_RUN_GROWTH * length, _LONGEST_RUN)
    return method


def _until_column_is_missed(
    attempt: Attempt[LinearProblem], point: Iterate, columns: Indices
) -> tuple[Floats, Floats] | None:
    """The weights and dual variables then; or None if it has converged or stalled."""
    problem, bounds = attempt.problem, attempt.bounds
    for _ in range(_MOST_STEPS):
        if not (attempt.budget.allows_step() and point.predict_and_correct()):
            break
        attempt.budget.show(gap := point.relative_gap())
        if gap <= max(_TELLING_GAP, bounds.tol):
            weights, duals = problem.zero_weights(), point.duals()
            weights[columns] = point.rounded()
            dual = bounds.offer_dual(duals, bounds.offer_primal(weights).weights)
            if bounds.converged or dual is None or gap < 1e-13:
                break
            violations = problem.penalty.violations(weights, dual.correlations)
            if np.delete(violations, columns).max(initial=0.0) > 0.0:
                return weights, duals
    return None


def _nearest(
    problem: LinearProblem, weights: Floats, duals: Floats, squares: Floats,
    places: float, spare: int = _SPARE_PLACES,
) -> Indices:  # fmt: skip
    """The columns in use, and those nearest to entering. A long column's correlation moves more."""
    correlations, (l1, _) = problem.design.rmatvec(duals), problem.penalty.separable or (0.0, None)
    nearness = (np.abs(correlations) - l1) / squares**0.25
    nearness[(weights != 0.0) | (l1 == 0.0)] = np.inf
    count = min(int(places * np.count_nonzero(nearness == np.inf)) + spare, len(weights))
    return np.sort(np.argpartition(-nearness, count - 1)[:count])
