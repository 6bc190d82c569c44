"""The model with every penalised weight at zero, and the L1 strength at which it stops being best.

A *strength* t multiplies a problem's penalty as stated.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from marginfit.problem.linear import LinearProblem
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.problem.penalties.elastic_net import Penalty
from marginfit.runtime.arrays import Floats
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.solve import Start, solve
from marginfit.solvers.linear.workspace import Workspace

_NULL_TOL, _SEARCH_TOL, _MAX_ITER = 1e-12, 1e-8, 100
# The first point keeps clear of the threshold by the error of the null model's pull, which is
# rounding for least squares. At p = 1 a whole segment of models is optimal at the threshold.
_QUADRATIC_CLEARANCE, _CLEARANCE, _KINKED_CLEARANCE = 1e-9, 1e-5, 1e-3
_MAX_TRIALS, _FIRST_RETREAT = 16, 0.7


@dataclass(frozen=True, slots=True)
class NullModel:
    """The best fit by the intercept and the unpenalised columns alone."""

    start: Start
    loss: float
    duals: Floats
    pressure: Floats  # of the loss on each penalised weight, in the directions that it may go

    @classmethod
    def of(cls, problem: LinearProblem) -> NullModel:
        design, penalty, free = problem.design, problem.penalty, problem.penalty.free_columns
        coef, intercept = problem.split(problem.zero_weights())
        if len(free) == 0:
            scores = design.matrix.zeros(problem.loss.score_shape)
            loss, duals, _ = problem.loss.expand(scores)
        else:
            reduced = replace(problem, design=design.take_columns(free), penalty=penalty.on(free))
            solution = solve(reduced, _NULL_TOL, Budget(_MAX_ITER))
            loss, duals = solution.certificate.primal, solution.duals
            coef[free[: len(solution.coef)]], intercept = solution.coef, solution.intercept
        sums = design.rmatvec(duals)
        pressure = np.where(penalty.positive, np.maximum(sums, 0.0), np.abs(sums))
        pressure[free] = 0.0
        return cls(Start(coef, intercept), loss, duals, pressure)


def entry_strength(problem: LinearProblem, null: NullModel) -> float:
    """The least strength that keeps all L1 weights at zero; 0 if the loss moves none of them."""
    l1 = problem.penalty.l1
    bound = float((null.pressure[l1 > 0.0] / l1[l1 > 0.0]).max())
    if isinstance(problem.loss, PowerLoss):
        if problem.loss.is_least_squares:
            return bound * (1.0 + _QUADRATIC_CLEARANCE)
        if problem.loss.p == 1.0 and bound > 0.0:
            return _kinked_entry(problem, null.loss, bound) * (1.0 + _KINKED_CLEARANCE)
    return bound * (1.0 + _CLEARANCE)


def _kinked_entry(problem: LinearProblem, null_loss: float, bound: float) -> float:
    """Rows on a kink may pull in many ways, so that one pull gives only an upper ``bound``.

    The threshold is the most loss that any model saves per unit of its L1 penalty. Solving at
    one model's ratio gives a model with a better one, until none is left (Dinkelbach, 1967).
    """
    l1, positive, workspace = (
        problem.penalty.l1,
        problem.penalty.positive,
        Workspace(problem.design),
    )
    strength, ratio = _FIRST_RETREAT * bound, 0.0
    for _ in range(_MAX_TRIALS):
        trial = replace(problem, penalty=Penalty.of(strength, 0.0, l1, positive))
        solution = solve(trial, _SEARCH_TOL, Budget(_MAX_ITER), None, workspace)
        saving = null_loss - solution.certificate.primal
        size = float(l1[: len(solution.coef)] @ np.abs(solution.coef))
        if size > 0.0 and saving > _SEARCH_TOL * null_loss:
            strength = ratio = strength + saving / size
        elif ratio > 0.0:
            return ratio
        else:
            strength /= 4.0
    return bound if ratio > 0.0 else 0.0
