"""Kernel support vector regression, for any slack exponent."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from marginfit.estimators import inputs, parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.dask import inputs as dask_inputs
from marginfit.estimators.dask.outputs import over_blocks, r_squared
from marginfit.estimators.kernel.inputs import check_rows, count_rows
from marginfit.estimators.kernel.landmarks.model import LandmarkModel
from marginfit.estimators.kernel.task import KernelTask, Part
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Floats
from marginfit.runtime.cuda import to_host


@with_constructor
class SVR(RegressorMixin, LandmarkModel):
    """Kernel regression that minimises ``‖w‖²/2 + C Σ sᵢ max(0, |yᵢ - zᵢ| - epsilon)ᵖ``.

    ``z`` holds the scores and ``s`` the sample weights. ``shrinking`` is accepted and has no
    effect.

    Parameters
    ----------
    epsilon : float
        Errors up to this size cost nothing.
    {shared_parameters}
    random_state : int or RandomState, optional
        Seeds the landmarks. None gives the same ones every time.

    Attributes
    ----------
    support_ : ndarray of shape (n_SV,)
    support_vectors_ : array or sparse matrix of shape (n_SV, n_features)
    n_support_ : ndarray of shape (1,)
    dual_coef_ : array or sparse matrix of shape (1, n_SV)
    landmarks_ : array or sparse matrix of shape (n_SV, n_features), with ``n_landmarks``
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
    fit_status_ : int
    shape_fit_ : tuple of int
    certificate_ : Certificate
    """

    C: float = 1.0
    p: float = 1
    epsilon: float = 0.1

    @over_blocks
    def predict(self, X: Any) -> Floats:
        """``Σ dual_coef_ᵢ K(support_vectors_ᵢ, x) + intercept_``."""
        return self._scores(X)[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the variance of y that the predictions explain."""
        if inputs.is_dask(X):
            return r_squared(self, X, y, sample_weight, None)
        return float(super().score(X, to_host(y), to_host(sample_weight)))

    @staticmethod
    def _check_targets(y: Any, sample_weight: Any, first_row: int = 0) -> None:
        """Any finite target will do."""

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> KernelTask:
        if self._takes_blocks(X):
            data = dask_inputs.line_up(self, X, y, sample_weight, None)
            data = dask_inputs.check_targets(data, self._check_targets, several=False)
            return self._task_on_dask(data)
        X = check_rows(self, X, reset=True)
        targets = inputs.check_targets(self, np.empty(count_rows(X)), y)
        weights = inputs.check_sample_weight(sample_weight, len(targets))
        return self._task(X, targets, weights, weights)

    def _parts(self, task: KernelTask) -> list[Part]:
        return [self._tube(task, parameters.check_epsilon(self.epsilon))]

    def _tube(self, task: KernelTask, epsilon: float) -> Part:
        # Targets are measured from one in their midst, so that a distant origin costs no digits.
        middle, p = len(task.targets) // 2, parameters.check_exponent(self.p)
        origin = float(np.partition(task.targets, middle)[middle])
        on_block = partial(_tube_on_block, origin, epsilon, float(self.C), p)
        return on_block(task.targets, task.row_weights)._replace(on_block=on_block)

    def _score_size(self, task: KernelTask) -> float:
        return float(np.sqrt(np.cov(task.targets, aweights=task.row_weights, ddof=0))) or 1.0


def _tube_on_block(
    origin: float, epsilon: float, C: float, p: float, targets: Floats, weights: Floats
) -> Part:
    rows = np.flatnonzero(weights)
    return Part(rows, PowerLoss.tube(targets[rows] - origin, epsilon, C * weights[rows], p), origin)
