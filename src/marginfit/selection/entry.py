"""The model with every penalised weight at zero, and the L1 strength at which it stops being best.

A *strength* t multiplies a problem's penalty as stated.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from marginfit.matrix.rows import PerRow
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.penalties.base import Penalty
from marginfit.problem.penalties.elastic_net import ElasticNetPenalty
from marginfit.runtime.arrays import Floats
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.solve import Start, solve
from marginfit.solvers.linear.workspace import Workspace

_NULL_TOL, _SEARCH_TOL, _MAX_ITER = 1e-12, 1e-8, 100
# The first point keeps clear of the threshold by the error of the null model's gradient, which
# is rounding for least squares. At p = 1 a whole segment of models is optimal at the threshold.
_QUADRATIC_CLEARANCE, _CLEARANCE, _KINKED_CLEARANCE = 1e-9, 1e-5, 1e-3
_MAX_TRIALS, _FIRST_RETREAT = 16, 0.7


@dataclass(frozen=True, slots=True)
class NullModel:
    """The best fit by the intercept and the unpenalised columns alone.

    The other weights are as near to zero as their bounds allow.
    """

    start: Start
    loss: float
    duals: PerRow
    correlations: Floats  # of the penalised columns, where their weights may move that way

    @classmethod
    def of(cls, problem: LinearProblem) -> NullModel:
        rows, penalty, free = problem.rows, problem.penalty, problem.penalty.free_columns
        weights = problem.zero_weights()
        weights[free] = 0.0
        if weights.any():
            rows = rows.map(Block.with_offset, problem.scores(weights))
        if len(free) == 0:
            zeros = problem.zero_scores()
            loss, duals = rows.sum(Block.value, zeros), rows.keep(Block.duals, zeros)
        else:
            zero = np.zeros(weights[free].shape)
            bounds = penalty.groups and penalty.groups.bounds
            bounds = None if bounds is None else bounds.reshape(2, *weights.shape)[:, free].copy()
            unpenalised = ElasticNetPenalty(zero, zero, bounds)
            reduced = LinearProblem(rows.take_columns(free), unpenalised, problem.origin)
            solution = solve(reduced, _NULL_TOL, Budget(_MAX_ITER))
            loss, duals, weights[free] = (
                solution.certificate.primal,
                solution.duals,
                solution.weights,
            )
        correlations = rows.sum(Block.correlations, duals)
        if (at_bounds := penalty.at_bounds(weights)) is not None:
            correlations[np.where(correlations > 0.0, at_bounds[1], at_bounds[0])] = 0.0
        correlations[free] = 0.0
        return cls(Start(*problem.split(weights)[:2]), loss, duals, correlations)


def entry_strength(problem: LinearProblem, null: NullModel) -> float:
    """The least strength that keeps all L1 weights at zero; 0 if the loss moves none of them."""
    bound, slacks = problem.penalty.dual_norm(null.correlations), problem.loss.slacks
    if problem.loss.is_quadratic:
        return bound * (1.0 + _QUADRATIC_CLEARANCE)
    if slacks and slacks.p == 1.0 and bound > 0.0 and (l1_part := problem.penalty.without_l2):
        return _kinked_entry(problem, l1_part, null.loss, bound) * (1.0 + _KINKED_CLEARANCE)
    return bound * (1.0 + _CLEARANCE)


def _kinked_entry(
    problem: LinearProblem, l1_part: Penalty, null_loss: float, bound: float
) -> float:
    """Rows on a kink have many subgradients, so that any one gives only an upper ``bound``.

    The threshold is the most loss that any model saves per unit of its L1 penalty. Solving at
    one model's ratio gives a model with a better one, until none is left (Dinkelbach, 1967).
    """
    workspace = Workspace()
    least = l1_part.value(problem.zero_weights())  # what the bounds force
    strength, ratio = _FIRST_RETREAT * bound, 0.0
    for _ in range(_MAX_TRIALS):
        trial = replace(problem, penalty=l1_part.scaled(strength))
        solution = solve(trial, _SEARCH_TOL, Budget(_MAX_ITER), None, workspace)
        saving = null_loss + strength * least - solution.certificate.primal
        size = l1_part.value(solution.weights) - least
        if size > 0.0 and saving > _SEARCH_TOL * (null_loss + strength * least):
            strength = ratio = strength + saving / size
        elif ratio > 0.0:
            return ratio
        else:
            strength /= 4.0
    return bound if ratio > 0.0 else 0.0
