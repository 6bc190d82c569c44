"""Least squares for several targets that share one set of columns."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from marginfit.estimators import parameters
from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.linear.least_squares import ElasticNet, Lasso
from marginfit.estimators.linear.task import LinearTask
from marginfit.matrix.rows import Rows
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.multi_task import MultiTaskLoss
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
        if not task.target_shape:
            single = "Lasso" if isinstance(self, Lasso) else "ElasticNet"
            raise ValueError(
                f"y is one target. For mono-task outputs, use {single}; or give y a column for "
                "each target."
            )
        return task

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        if not self._ties_targets(task):
            return super()._problems(task)
        rows, means = _joint_squared_error(task)
        penalty = task.penalty(
            float(self.alpha), float(self.l1_ratio), len(means), ties_scores=True
        )
        return [LinearProblem(rows, penalty, means)]

    def _solve(self, task: LinearTask, *, quiet: bool = False) -> Self:
        if task.starts and task.starts[0].coef.ndim == 2 and not self._ties_targets(task):
            task = replace(task, starts=None, _workspaces={})  # a path has come to alpha = 0
        return super()._solve(task, quiet=quiet)

    def _ties_targets(self, task: LinearTask) -> bool:
        """If not they are fitted separately, which also recognises a perfect fit."""
        alpha = parameters.check_alpha(self.alpha)
        has_l1 = alpha * parameters.check_l1_ratio(self.l1_ratio) > 0.0 and task.factor.any()
        if not (has_l1 and task.target_shape[0] > 1):
            return False
        return task.remember("varies", lambda: any(_joint_squared_error(task)[0].each(_varies)))

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        primal, dual = self.certificate_.primal, self.certificate_.dual
        self.coef_, self.intercept_, self.n_iter_ = coef, intercept, max(n_iter)
        self.dual_gap_, self.eps_ = primal - dual, self.tol * primal


class MultiTaskLasso(MultiTaskElasticNet, Lasso):
    """Least squares that minimises ``Σ sᵢ‖rᵢ‖² / (2 Σ sᵢ) + alpha Σⱼ ‖wⱼ‖₂``.

    It is ``MultiTaskElasticNet`` with ``l1_ratio=1``, and has the same other parameters and
    attributes.
    """


def _joint_squared_error(task: LinearTask) -> tuple[Rows[Block], Floats]:
    """Σ sᵢ‖rᵢ‖² / (2 Σ sᵢ) over all targets, with their means."""

    def state() -> tuple[Rows[Block], Floats]:
        means = np.array([mean for _, mean in task.centred_targets])
        return task.rows.map(_with_loss, means, task.cost(1.0 / task.total_weight)), means

    return task.remember("joint squared error", state)


def _with_loss(block: DataBlock, means: Floats, cost: Floats) -> Block:
    return Block(block.design, MultiTaskLoss(block.centred(means).targets, cost))


def _varies(block: Block) -> bool:
    return bool(block.duals(block.zeros()).any())
