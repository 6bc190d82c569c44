"""Penalised least squares: the elastic net, the lasso and ridge regression."""

from dataclasses import field
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from marginfit.estimators import parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.linear.base import LinearRegressor
from marginfit.estimators.linear.task import LinearTask
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats


class LeastSquares(LinearRegressor):
    _path_parameter = "alpha"
    _shares_hessian = True

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        self.coef_ = coef[0] if len(coef) == 1 else coef
        is_scalar = not task.target_shape or not task.design.intercept
        self.intercept_ = intercept[0] if is_scalar else intercept


@with_constructor
class ElasticNet(LeastSquares):
    """Least squares that minimises ``Σ sᵢrᵢ² / (2 Σ sᵢ) + alpha R(w)``.

    ``R(w) = l1_ratio ‖w‖₁ + (1 - l1_ratio) ‖w‖²/2``, ``r`` holds the residuals and ``s`` the
    sample weights. Several targets are fitted separately. ``precompute``, ``copy_X``,
    ``selection`` and ``random_state`` are accepted and have no effect.

    Parameters
    ----------
    alpha : float
        The strength of the penalty, from 0.
    l1_ratio : float
        The share of L1, from 0 to 1.
    {shared_parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    dual_gap_ : float or ndarray of shape (n_targets,)
    n_iter_ : int or list of int
    certificate_ : Certificate
    """

    alpha: float = field(default=1.0, kw_only=False)
    l1_ratio: float = 0.5
    precompute: Any = False
    copy_X: bool = True
    selection: str = "cyclic"
    random_state: Any = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        check_input: bool = True,
        *,
        offset: Any = None,
    ) -> Self:
        """Fit the model and certify it. The input is checked whatever ``check_input`` says."""
        return super().fit(X, y, sample_weight, offset=offset)

    @property
    def sparse_coef_(self) -> Any:
        """``coef_`` as a sparse matrix with one row per target."""
        return sp.csr_array(np.atleast_2d(self.coef_))

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        alpha = parameters.check_alpha(self.alpha)
        penalty = task.penalty(alpha, parameters.check_l1_ratio(self.l1_ratio))
        losses = task.squared_errors(0.5 / task.total_weight)
        return [LinearProblem(rows, penalty, mean) for rows, mean in losses]

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        super()._store(task, coef, intercept, n_iter)
        whole = self.certificate_
        self.n_iter_: Any = n_iter[0]
        self.dual_gap_: Any = whole.primal - whole.dual
        if len(coef) > 1:
            self.n_iter_ = n_iter
            self.dual_gap_ = np.array([part.primal - part.dual for part in whole.parts])


@with_constructor
class Lasso(ElasticNet):
    """Least squares that minimises ``Σ sᵢrᵢ² / (2 Σ sᵢ) + alpha ‖w‖₁``.

    It is ``ElasticNet`` with ``l1_ratio=1``, and has the same other parameters and attributes.
    """

    l1_ratio: float = field(default=1.0, init=False)


@with_constructor
class Ridge(LeastSquares):
    """Least squares that minimises ``Σ sᵢrᵢ² + alpha ‖w‖²``.

    ``r`` holds the residuals and ``s`` the sample weights. Several targets share one
    factorisation. ``solver``, ``copy_X`` and ``random_state`` are accepted and have no effect.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,)
        The strength of the penalty. 0 gives ordinary least squares.
    {shared_parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    n_iter_ : ndarray of shape (n_targets,)
    solver_ : str
    certificate_ : Certificate
    """

    alpha: Any = field(default=1.0, kw_only=False)
    max_iter: int | None = None
    solver: str = "auto"
    copy_X: bool = True
    random_state: Any = None

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        losses, given = task.squared_errors(1.0), np.ravel(self.alpha).tolist()
        if len(given) not in (1, len(losses)):
            raise ValueError(
                f"alpha has {len(given)} values, but y has {len(losses)} targets. "
                "Give one alpha, or one for each target."
            )
        alphas = [parameters.check_alpha(alpha) for alpha in given]
        penalties = [task.penalty(2.0 * alpha, 0.0) for alpha in alphas]
        return [
            LinearProblem(rows, penalties[index % len(penalties)], mean)
            for index, (rows, mean) in enumerate(losses)
        ]

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        super()._store(task, coef, intercept, n_iter)
        self.n_iter_, self.solver_ = np.array(n_iter), self.certificate_.solver
