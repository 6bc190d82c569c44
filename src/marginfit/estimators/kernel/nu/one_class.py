"""The one-class SVM, for novelty detection."""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from marginfit.estimators import inputs
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.families.base import Novelty
from marginfit.estimators.kernel.base import Equivalent, KernelModel
from marginfit.estimators.kernel.inputs import check_rows, count_rows
from marginfit.estimators.kernel.nu.base import NuMachine
from marginfit.estimators.kernel.task import KernelTask, Part
from marginfit.problem.certificate import certify
from marginfit.problem.kernel.equalities import FixedSums
from marginfit.problem.kernel.problem import KernelSolution
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Array, Floats, to_dense

# Above the rounding of a decision value, as a share of the largest that the coefficients allow.
_CLEARANCE = 1e-10


@with_constructor
class OneClassSVM(NuMachine, OutlierMixin, KernelModel):
    """Novelty detection that minimises ``‖w‖²/2 - nu S ρ + Σ sᵢ max(0, ρ - w·Φ(xᵢ))``.

    The threshold ``ρ`` is a variable, ``Φ`` is the kernel's feature map, and ``S`` is the sum of
    the sample weights ``s``.

    Parameters
    ----------
    nu : float
        At most this share of the training rows are outliers, and at least this share are support
        vectors.
    {kernel_parameters}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        ``ρ``, which is minus ``intercept_``. The other attributes are those of ``SVR``.
    """

    C: float = field(default=1.0, init=False)

    _family = Novelty()

    _path_parameter = "nu"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model and certify it. ``y`` is ignored."""
        return super().fit(X, y, sample_weight)

    def decision_function(self, X: Any) -> Floats:
        """Negative for an outlier."""
        return self._scores(X)[:, 0]

    def score_samples(self, X: Any) -> Floats:
        """``decision_function`` before ``offset_`` is taken off."""
        scores: Floats = self.decision_function(X) + self.offset_
        return scores

    def predict(self, X: Any) -> Array:
        """−1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0.0, -1, 1)

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> KernelTask:
        X = check_rows(self, X, reset=True)
        weights = inputs.check_sample_weight(sample_weight, count_rows(X))
        return KernelTask.of(self, X, np.zeros(len(weights)), weights, weights)

    def _parts(self, task: KernelTask) -> list[Part]:
        cost = task.row_weights
        loss = PowerLoss(np.zeros(len(cost)), np.full(len(cost), np.inf), cost, 1.0)
        equalities = FixedSums(self._checked_nu() * loss.total_cost, n_sides=1)
        return [Part(np.arange(len(cost)), loss, 0.0, equalities)]

    def _in_stored_form(
        self, task: KernelTask, parts: list[Part], solutions: list[KernelSolution]
    ) -> tuple[list[Part], list[KernelSolution]]:
        """Lower ρ a little, so that rounding cannot make outliers of the rows on the boundary.

        That adds at most ``nu S`` times the step to the objective, and the gap must have room.
        """
        assert task.matrix is not None
        solution, old = solutions[0], solutions[0].certificate
        total = float(parts[0].equalities.totals[0])
        step = _CLEARANCE * total * float(np.abs(task.matrix.diagonal).max())
        if old.converged:
            step = min(step, (self.tol - old.relative_gap) * abs(old.primal) / (4.0 * total))
        if not step > 0.0:
            return parts, solutions
        new = certify(old.primal + total * step, old.dual, self.tol, old.solver, is_signed=True)
        return parts, [replace(solution, intercepts=solution.intercepts + step, certificate=new)]

    def _solve(self, task: KernelTask, *, quiet: bool = False) -> Self:
        super()._solve(task, quiet=quiet)
        self.offset_ = -self.intercept_
        return self

    def _equivalents(self, task: KernelTask) -> list[Equivalent]:
        total = float(to_dense(self.dual_coef_).sum())
        return [Equivalent(self._parts(task)[0], 1.0, total * float(self.intercept_[0]))]

    def _default_grid(self, task: KernelTask, n_points: int) -> Floats:
        return np.geomspace(0.9, 0.01, n_points)

    def _stall_advice(self, task: KernelTask, rounding: float, tol: float) -> str:
        return (
            "The best model is nearly zero, as when the rows surround the origin of the kernel's "
            "feature space. Use kernel='rbf', or raise nu."
        )
