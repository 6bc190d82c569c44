"""An interior-point method on few of the rows and columns, for an L1 part on large, sparse data.

A first-order method tells which of them are in doubt, and gives a warm start. If one was missed,
that shows on the way, and the interior point starts afresh from where it is.
"""

import math

import numpy as np

from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.solvers import tuning
from marginfit.solvers.base import Attempt, Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.interior_point.hybrid_gradient import hybrid_gradient
from marginfit.solvers.linear.interior_point.iterate import Iterate
from marginfit.solvers.linear.interior_point.method import InteriorPoint
from marginfit.solvers.linear.interior_point.reduction import Reduction

_FIRST_RUN, _SHORT_RUN, _LONGEST_RUN, _RUN_GROWTH, _MOST_RUNS = 15, 60, 200, 1.5, 30
# The support has settled when a long run changes under this share of it.
_SETTLED = 0.035
# Each method has so many columns for each one in use, and so many rows for each free one.
_FIRST_ORDER_PLACES, _INTERIOR_PLACES = (1.8, 2.5), (1.22, 2.4)
_PLACES_IF_WIDE = 2.5
_FIRST_INSET, _CORRECTORS = 1e-2, 3
# From this gap on, a row or column that is still on the wrong side has been missed.
_TELLING_GAP = 1e-3
_MOST_STARTS, _MOST_STEPS = 8, 40


class ScreenedInteriorPoint(InteriorPoint):
    name = "interior point on screened columns"
    robustness = Robustness.APPROXIMATE_FACTOR

    def accepts(self, problem: LinearProblem) -> bool:
        matrix, slacks = problem.design.matrix, problem.loss.slacks
        groups = problem.penalty.groups
        if not (problem.rows.in_memory and matrix.is_sparse and groups):
            return False
        if not (slacks and slacks.p <= 3.0):
            return False
        return groups.are_singletons and groups.bounds is None and bool(groups.l1.any())

    def cost(self, problem: LinearProblem) -> float:
        """Before the exact working sets, if their Hessians could be large."""
        if min(problem.design.matrix.shape) < tuning.NARROW:
            return math.inf
        return 1.5 * costs.iterations(problem, tuning.PRODUCT_OVERHEAD)

    def run(self, attempt: Attempt[LinearProblem]) -> None:
        weights, duals = _until_support_settles(attempt)
        inset, places = _FIRST_INSET, _INTERIOR_PLACES
        for _ in range(_MOST_STARTS):
            part = Reduction(attempt.problem, weights, duals, *places)
            if len(part.columns) > tuning.MAX_FACTOR_SIDE:
                # The factor is then on the side of the rows, where more columns cost little.
                if part.problem.design.n_rows > tuning.MAX_FACTOR_SIDE:
                    break
                if places is _INTERIOR_PLACES:
                    part = Reduction(attempt.problem, weights, duals, _PLACES_IF_WIDE, places[1])
            point = Iterate(part.problem, _CORRECTORS)
            point.move_towards(part.weights, part.duals, 1.0 - inset)
            if (found := _until_mistaken(attempt, part, point)) is None:
                break
            weights, duals = found
            inset, places = min(_FIRST_INSET, point.relative_gap()), (1.0, 2.0)
        if not attempt.bounds.converged:
            attempt.bounds.offer_dual(duals, attempt.bounds.offer_primal(weights).weights)


def _until_support_settles(attempt: Attempt[LinearProblem]) -> tuple[Floats, Floats]:
    problem, loss = attempt.problem, attempt.problem.loss.slacks
    assert loss is not None
    weights, duals, length = attempt.weights, loss.clip(attempt.duals), float(_FIRST_RUN)
    balance, spare = loss.typical_slack ** (loss.p - 2.0), 50 + problem.design.n_rows // 12
    for _ in range(_MOST_RUNS):
        if not attempt.budget.allows_step():
            break
        # While the scores still move far, no row can be left out.
        places = _FIRST_ORDER_PLACES[0], _FIRST_ORDER_PLACES[1] if length > _SHORT_RUN else math.inf
        part, was_used = Reduction(problem, weights, duals, *places, spare), weights != 0.0
        start = part.weights, part.duals, balance
        *point, balance = hybrid_gradient(part.problem, *start, int(length))
        weights, duals = part.restore(*point)
        changed = np.count_nonzero(was_used != (weights != 0.0))
        if length > _LONGEST_RUN / 2 and not changed > _SETTLED * np.count_nonzero(weights):
            break
        length = min(_RUN_GROWTH * length, _LONGEST_RUN)
    return weights, duals


def _until_mistaken(
    attempt: Attempt[LinearProblem], part: Reduction, point: Iterate
) -> tuple[Floats, Floats] | None:
    """The weights and dual variables then; or None if it has converged or stalled."""
    bounds = attempt.bounds
    for _ in range(_MOST_STEPS):
        if not (attempt.budget.allows_step() and point.predict_and_correct()):
            break
        attempt.budget.show(gap := point.relative_gap())
        if gap <= _TELLING_GAP:
            weights, duals = part.restore(point.weights, point.duals())
            if part.is_mistaken(weights, duals):
                return weights, duals
        if gap <= 3.0 * max(bounds.tol, 1e-9):
            weights, duals = part.restore(point.rounded(), point.duals())
            bounds.offer_dual(duals, bounds.offer_primal(weights).weights)
            if bounds.converged or gap < 1e-13:
                break
    return None
