"""Decomposition (Osuna, Freund and Girosi, 1997), with SMO on each working set.

Each round improves the coefficients of a set of rows on their own block of K, and passes the
changes on to the active scores in one product.
"""

import math
from collections.abc import Callable

import numpy as np

from marginfit.problem.kernel.problem import KernelProblem
from marginfit.solvers import tuning
from marginfit.solvers.base import Attempt, Robustness, Solver
from marginfit.solvers.kernel.smo.active_rows import ActiveRows
from marginfit.solvers.kernel.smo.initial_point import online_pass
from marginfit.solvers.kernel.smo.monitor import Monitor
from marginfit.solvers.kernel.smo.selection import WorkingSets


class Smo(Solver[KernelProblem]):
    """It stops early if ``next_work(problem, free rows)`` is less than it would itself need."""

    name, robustness = "SMO", Robustness.FIRST_ORDER

    def __init__(self, next_work: Callable[[KernelProblem, int], float] | None = None) -> None:
        self._next_work = next_work

    def accepts(self, problem: KernelProblem) -> bool:
        return True

    def cost(self, problem: KernelProblem) -> float:
        """A tube keeps its curvature at the optimum, where a hinge may have none left."""
        loss, n_rows, curvature = problem.loss, len(problem.rows), 0.0
        if loss.p > 1.0 and not loss.is_hinge:
            scale = float(np.float64(loss.typical_slack) ** (loss.p - 2.0))
            size = float(loss.cost @ problem.matrix.diagonal[problem.rows]) / n_rows
            curvature = loss.p * (loss.p - 1.0) * scale * size
        passes = 1.0 + min(abs(curvature), 1e100) / tuning.SMO_CURVATURE_PER_PASS
        return float(passes * n_rows**2 * problem.matrix.fast.work)

    def run(self, attempt: Attempt[KernelProblem]) -> None:
        active = self._initial_point(attempt)
        monitor, sets = Monitor(attempt, active, self._next_work), WorkingSets(active)
        while (violations := monitor.next_round()) is not None:
            sets.improve(violations, monitor.wanted_reduction, monitor.restarts)

    def _initial_point(self, attempt: Attempt[KernelProblem]) -> ActiveRows:
        problem, gram = attempt.problem, attempt.problem.matrix.fast
        active = ActiveRows(problem, gram)
        batches_pay = len(problem.rows) >= tuning.WORTH_ONLINE_PASS and not gram.prefers_whole_rows
        if batches_pay and not attempt.duals.any() and attempt.budget.allows_step():
            online_pass(active)
        else:
            active.restart(attempt.duals, attempt.workspace, problem.split(attempt.weights)[1])
        return active


class ExactSmo(Smo):
    """What error Newton's method leaves lies where K is largest, which SMO is quick to mend."""

    name, robustness = "SMO in float64", Robustness.LAST_RESORT

    def accepts(self, problem: KernelProblem) -> bool:
        return problem.matrix.semidefinite

    def cost(self, problem: KernelProblem) -> float:
        return math.inf

    def _initial_point(self, attempt: Attempt[KernelProblem]) -> ActiveRows:
        active = ActiveRows(attempt.problem, attempt.problem.matrix.exact)
        active.restart(attempt.duals, None, attempt.problem.split(attempt.weights)[1])
        return active
