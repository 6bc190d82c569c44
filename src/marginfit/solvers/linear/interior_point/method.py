"""A primal-dual interior-point method (Mehrotra, 1992) for a power of slacks with p < 2.

Each step costs more than one of the method of multipliers, but their number hardly depends on
the conditioning.
"""

import math

import numpy as np

from marginfit.problem.linear.problem import LinearProblem
from marginfit.solvers import tuning
from marginfit.solvers.base import Attempt, Robustness, Solver
from marginfit.solvers.linear.interior_point.iterate import Iterate
from marginfit.solvers.watchdog import Watchdog

_PATIENCE = 20


class InteriorPoint(Solver[LinearProblem]):
    name = "interior point"
    robustness = Robustness.INTERIOR_POINT

    def accepts(self, problem: LinearProblem) -> bool:
        design, slacks, groups = problem.design, problem.loss.slacks, problem.penalty.groups
        if not (
            problem.rows.in_memory
            and slacks
            and slacks.p < 2.0
            and groups
            and groups.are_singletons
        ):
            return False
        has_interior = groups.bounds is None or (np.diff(groups.bounds, axis=0) > 0.0).all()
        return bool(has_interior) and min(design.n_rows, design.n_columns) <= tuning.MAX_FACTOR_SIDE

    def cost(self, problem: LinearProblem) -> float:
        return math.inf

    def run(self, attempt: Attempt[LinearProblem]) -> None:
        bounds, point, watchdog = attempt.bounds, Iterate(attempt.problem), Watchdog(_PATIENCE)
        while attempt.budget.allows_step() and point.predict_and_correct():
            gap, objective = point.complementarity(), point.objective()
            if not (0.0 < gap < np.inf and objective > 0.0):
                break
            attempt.budget.show(gap / objective)
            if gap <= 3.0 * max(bounds.tol, 1e-9) * objective:
                bounds.offer_dual(point.duals(), bounds.offer_primal(point.rounded()).weights)
                if bounds.converged:
                    return
                watchdog.note(certified=1.0 - np.divide(bounds.dual.value, bounds.primal.value))
            watchdog.note(gap=max(gap, 1e-13 * objective))
            if watchdog.has_stalled(hopeless=gap <= 1e-13 * objective):
                break
        bounds.offer_dual(point.duals(), bounds.offer_primal(point.rounded()).weights)
