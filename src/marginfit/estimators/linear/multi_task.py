"""Least squares for several targets that share one set of columns."""

from dataclasses import replace
from typing import Any, Self

from marginfit.estimators import parameters
from marginfit.estimators.linear.least_squares import ElasticNet, Lasso
from marginfit.estimators.linear.task import LinearTask
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats


class MultiTaskElasticNet(ElasticNet):
    """Least squares that keeps or drops each column for all targets at once.

    It minimises ``Σ sᵢ‖rᵢ‖² / (2 Σ sᵢ) + alpha (l1_ratio Σⱼ ‖wⱼ‖₂ + (1 - l1_ratio) ‖w‖²/2)``, where
    ``rᵢ`` holds a row's residuals and ``wⱼ`` a column's weights, one for each target. It has the
    parameters of ``ElasticNet``, but bounds need ``l1_ratio=0``.

    Attributes
    ----------
    coef_ : ndarray of shape (n_targets, n_features)
    intercept_ : ndarray of shape (n_targets,)
    dual_gap_, eps_ : float
        The duality gap reached, and that which ``tol`` allows.
    n_iter_ : int
    certificate_ : Certificate
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.single_output = False
        return tags

    def _prepare(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> LinearTask:
        task = super()._prepare(X, y, sample_weight, offset)
        if task.targets.ndim == 1:
            single = "Lasso" if isinstance(self, Lasso) else "ElasticNet"
            raise ValueError(
                f"y is one target. For mono-task outputs, use {single}; or give y a column for "
                "each target."
            )
        return task

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        if not self._ties_targets(task):
            return super()._problems(task)
        (loss, means), ratio = task.joint_squared_error, float(self.l1_ratio)
        penalty = task.penalty(float(self.alpha), ratio, len(means), ties_scores=True)
        return [LinearProblem(task.design, loss, penalty, means)]

    def _solve(self, task: LinearTask, *, quiet: bool = False) -> Self:
        if task.starts and task.starts[0].coef.ndim == 2 and not self._ties_targets(task):
            task = replace(task, starts=None, _workspaces={})  # a path has come to alpha = 0
        return super()._solve(task, quiet=quiet)

    def _ties_targets(self, task: LinearTask) -> bool:
        """If not they are fitted separately, which also recognises a perfect fit."""
        alpha = parameters.check_alpha(self.alpha)
        has_l1 = alpha * parameters.check_l1_ratio(self.l1_ratio) > 0.0 and task.factor.any()
        return bool(has_l1 and task.targets.shape[1] > 1 and task.joint_squared_error[0].varies)

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        primal, dual = self.certificate_.primal, self.certificate_.dual
        self.coef_, self.intercept_, self.n_iter_ = coef, intercept, max(n_iter)
        self.dual_gap_, self.eps_ = primal - dual, self.tol * primal


class MultiTaskLasso(MultiTaskElasticNet, Lasso):
    """Least squares that minimises ``Σ sᵢ‖rᵢ‖² / (2 Σ sᵢ) + alpha Σⱼ ‖wⱼ‖₂``.

    It is ``MultiTaskElasticNet`` with ``l1_ratio=1``, and has the same other parameters and
    attributes.
    """
