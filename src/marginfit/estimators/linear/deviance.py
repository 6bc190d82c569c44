"""Generalised linear models: all that they do comes from their family."""

from abc import abstractmethod
from typing import Any, cast

import numpy as np

from marginfit.estimators import inputs, parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.dask import outputs as dask_outputs
from marginfit.estimators.dask.outputs import over_blocks
from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.families.base import Family
from marginfit.estimators.families.deviance import DevianceFamily, value_of_constant
from marginfit.estimators.linear.base import LinearRegressor
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.offsets import check_offset, offset_for
from marginfit.matrix.rows import InMemory, Rows
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats


@with_constructor
class DevianceModel(LinearRegressor):
    """Minimises the mean half deviance of its ``_family``, and a penalty."""

    alpha: float = 1.0
    l1_ratio: float = 0.0
    solver: str = "lbfgs"

    _path_parameter = "alpha"
    _separation = "Unpenalised columns single out rows in which y is always 0"

    @over_blocks
    def predict(self, X: Any, *, offset: Any = None) -> Floats:
        """The expected y. Under a log link it is ``exp(X @ coef_ + intercept_ + offset)``."""
        scores = super().predict(X, offset=offset)
        return np.asarray(self._family.link.mean(scores))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """D², the share of the null model's deviance that the predictions remove.

        The null model has the best intercept for these rows, and their offsets.
        """
        family, offset = self._family, offset_for(self, offset)
        if inputs.is_dask(X):
            given = X, y, sample_weight, offset
            rows, predicted = dask_outputs.predicted_targets(self, *given, several=False)
        else:
            predicted, no_design = self.predict(X, offset=offset), cast(Any, None)
            y = inputs.check_targets(self, predicted, y)
            weights = inputs.check_sample_weight(sample_weight, len(y))
            self._check_targets(y, weights)
            rows = InMemory(DataBlock(no_design, y, weights, check_offset(offset, len(y))))
        left, whole = rows.sum(_deviance, family, predicted), _null_deviance(rows, family)
        return 1.0 - left / whole if whole > 0.0 else float(left == 0.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = getattr(self, "power", 1.0) != 0.0
        return tags

    @property
    @abstractmethod
    def _family(self) -> Any:
        """A `DevianceFamily`, from parameters that it checks."""

    def _check_targets(self, y: Any, sample_weight: Any, first_row: int = 0) -> None:
        y = inputs.check_targets(self, np.asarray(y), y)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self._family.check_targets(y, weights, first_row)

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        alpha = parameters.check_alpha(self.alpha)
        penalty = task.penalty(alpha, parameters.check_l1_ratio(self.l1_ratio))
        rows, origin = self._centred_loss(task)
        return [LinearProblem(rows, penalty, origin)]

    def _centred_loss(self, task: LinearTask) -> tuple[Rows[Block], float]:
        """With scores that are measured from the best constant, at which zero weights start."""
        family = self._family
        origin = best_origin(task, family)
        return task.remember(family, lambda: centred_loss(task, family, origin)), origin

    def _why_no_minimum(self, task: LinearTask) -> str:
        if not task.design.intercept or (end := _shared_end(task.rows, self._family)) is None:
            return ""
        return f"Every y is {end:g}, so the loss has no minimum. Check the target and the split."


def best_origin(task: LinearTask, family: DevianceFamily) -> float:
    def best_score() -> float:
        return family.best_score(task.rows.map(_with_loss, family, 1.0 / task.total_weight))

    return task.remember(("origin", family), best_score) if task.design.intercept else 0.0


def centred_loss(task: LinearTask, family: DevianceFamily, origin: float) -> Rows[Block]:
    rows = task.rows.map(_with_loss, family, 1.0 / task.total_weight)
    return rows.map(_measured_from, family, origin)


def _with_loss(block: DataBlock, family: DevianceFamily, factor: float) -> Block:
    loss = family.loss(block.targets, block.cost(factor), block.offset_of())
    return Block(block.design, loss)


def _measured_from(block: Block, family: DevianceFamily, origin: float) -> Block:
    return Block(block.design, family.measured_from(block.loss, origin))


def _deviance(block: DataBlock, family: DevianceFamily, predicted: Floats) -> float:
    return family.deviance(block.targets, predicted, block.row_weights)


def _null_deviance(data: Rows[DataBlock], family: DevianceFamily) -> float:
    """That of the offsets and the best intercept."""
    if _shared_end(data, family) is not None:  # a mean at that end fits exactly
        return 0.0
    rows = data.map(_with_loss, family, 1.0)
    return 2.0 * rows.sum(value_of_constant, family.best_score(rows))


def _shared_end(data: Rows[DataBlock], family: Family) -> float | None:
    """The lowest or the highest valid target, if all rows have it. No score reaches either."""
    for end in family.targets.lowest, family.targets.highest:
        if np.isfinite(end) and all(data.each(_has_only, end)):
            return end
    return None


def _has_only(block: DataBlock, target: float) -> bool:
    return not block.row_weights @ (block.targets != target) > 0.0
