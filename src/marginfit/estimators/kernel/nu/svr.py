"""ν-support vector regression."""

from dataclasses import field, replace
from typing import Any

import numpy as np

from marginfit.estimators import parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.kernel.base import Equivalent
from marginfit.estimators.kernel.nu.base import NuMachine
from marginfit.estimators.kernel.svr import SVR
from marginfit.estimators.kernel.task import KernelTask, Part
from marginfit.problem.kernel.equalities import FixedSums
from marginfit.problem.kernel.problem import KernelSolution
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel.tube_search import search_tube


@with_constructor
class NuSVR(NuMachine, SVR):
    """Kernel regression that minimises ``‖w‖²/2 + C (nu S ε + Σ sᵢ max(0, |yᵢ - zᵢ| - ε))``.

    The tube's half-width ``ε`` is a variable, ``z`` holds the scores, and ``S`` is the sum of the
    sample weights ``s``.

    Parameters
    ----------
    nu : float
        At most this share of the rows lies outside the tube, and at least this share on or
        outside it.
    C : float
        The weight of the loss; a smaller C gives a smoother model.
    {kernel_parameters}

    Attributes
    ----------
    epsilon_ : float
        The half-width found. The other attributes are those of ``SVR``.
    """

    epsilon: float = field(default=0.0, init=False)  # the fit finds ``epsilon_``
    random_state: Any = field(default=None, init=False)

    def _parts(self, task: KernelTask) -> list[Part]:
        """Each row comes twice, once for each edge of the tube."""
        nu, whole = self._checked_nu(), self._tube(task, 0.0)
        rows, tube, origin = whole.rows, whole.loss, whole.origin
        if not tube.extent:  # a constant target is fitted perfectly
            return [whole]
        far = np.full(len(rows), np.inf)
        lower, upper = np.append(tube.lower, -far), np.append(far, tube.upper)
        loss = PowerLoss(lower, upper, np.tile(tube.cost, 2), 1.0)
        return [Part(np.tile(rows, 2), loss, origin, FixedSums(nu * tube.total_cost / 2))]

    def _in_stored_form(
        self, task: KernelTask, parts: list[Part], solutions: list[KernelSolution]
    ) -> tuple[list[Part], list[KernelSolution]]:
        (found,) = solutions
        if not found.certificate.converged:
            self.epsilon_, other = self._search(task)
            if other.certificate.converged or other.certificate.primal < found.certificate.primal:
                return [self._tube(task, self.epsilon_)], [other]
        self.epsilon_ = max(float(found.intercepts[0] - found.intercepts[-1]) / 2.0, 0.0)
        duals = np.bincount(parts[0].rows, found.duals).astype(np.float64)
        return [self._tube(task, self.epsilon_)], [replace(found, duals=duals)]

    def _search(self, task: KernelTask) -> tuple[float, KernelSolution]:
        """SVR has more ways to keep its digits: one coefficient a row, and explicit features."""
        task = replace(task, matrix=None) if task.kernel.name == "linear" else task

        def solve(epsilon: float, tol: float) -> KernelSolution:
            budget = Budget(parameters.check_max_iter(self.max_iter))
            return task.solve(self._tube(task, epsilon), tol, budget, None)

        price = self.nu * self._tube(task, 0.0).loss.total_cost
        return search_tube(solve, price, float(self.tol))

    def _equivalents(self, task: KernelTask) -> list[Equivalent]:
        part = self._tube(task, self.epsilon_)
        return [Equivalent(part, 1.0, self.nu * part.loss.total_cost * self.epsilon_)]
