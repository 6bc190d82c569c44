"""Regression of counts and costs: the Poisson, Gamma and Tweedie families."""

from abc import abstractmethod
from typing import Any, cast

import numpy as np

from marginfit.estimators import inputs, parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.dask import outputs as dask_outputs
from marginfit.estimators.dask.outputs import over_blocks
from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.families.base import Family, Normal
from marginfit.estimators.families.deviance import Tweedie
from marginfit.estimators.linear.base import LinearRegressor
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.offsets import check_offset, offset_for
from marginfit.matrix.rows import InMemory, Rows
from marginfit.problem.block import Block
from marginfit.problem.intercept import best_tweedie_constant
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.tweedie import TweedieLoss
from marginfit.runtime.arrays import Floats


@with_constructor
class DevianceModel(LinearRegressor):
    """Minimises the mean half deviance of the Tweedie distribution of ``_power``, and a penalty."""

    alpha: float = 1.0
    l1_ratio: float = 0.0
    solver: str = "lbfgs"

    _path_parameter = "alpha"
    _separation = "Unpenalised columns single out rows in which y is always 0"

    @over_blocks
    def predict(self, X: Any, *, offset: Any = None) -> Floats:
        """The expected y: ``exp(X @ coef_ + intercept_ + offset)``, or at power 0 without exp."""
        scores = super().predict(X, offset=offset)
        return np.exp(scores) if self._power() else scores

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """D², the share of the null model's deviance that the predictions remove.

        The null model has the best intercept for these rows, and their offsets.
        """
        if not (power := self._power()):
            return super().score(X, y, sample_weight, offset=offset)
        offset = offset_for(self, offset)
        if inputs.is_dask(X):
            given = X, y, sample_weight, offset
            rows, predicted = dask_outputs.predicted_targets(self, *given, several=False)
        else:
            predicted, no_design = self.predict(X, offset=offset), cast(Any, None)
            y = inputs.check_targets(self, predicted, y)
            weights = inputs.check_sample_weight(sample_weight, len(y))
            self._check_targets(y, weights)
            rows = InMemory(DataBlock(no_design, y, weights, check_offset(offset, len(y))))
        left, whole = rows.sum(_half_deviance, power, predicted), _half_null_deviance(rows, power)
        return 1.0 - left / whole if whole > 0.0 else float(left == 0.0)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = getattr(self, "power", 1.0) != 0.0
        return tags

    @abstractmethod
    def _power(self) -> float: ...

    @property
    def _family(self) -> Family:
        power = self._power()
        return Tweedie.of(power) if power else Normal(scorer_name="neg_mean_tweedie_deviance")

    def _check_targets(self, y: Any, sample_weight: Any, first_row: int = 0) -> None:
        y = inputs.check_targets(self, np.asarray(y), y)
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        if power := self._power():
            Tweedie.of(power).check_targets(y, weights, first_row)

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        alpha, power = parameters.check_alpha(self.alpha), self._power()
        penalty = task.penalty(alpha, parameters.check_l1_ratio(self.l1_ratio))
        rows, origin = task.remember(("deviance", power), lambda: _centred_loss(task, power))
        return [LinearProblem(rows, penalty, origin)]

    def _why_no_minimum(self, task: LinearTask) -> str:
        if (
            self._power()
            and task.design.intercept
            and not any(task.rows.each(_has_positive_target))
        ):
            return "Every y is 0, so the loss has no minimum. Check the target and the split."
        return ""


class PoissonRegressor(DevianceModel):
    """Regression of counts or rates that minimises ``Σ sᵢ ℓᵢ / Σ sᵢ + alpha R(w)``.

    ``ℓ = μ - y + y log(y/μ)`` is half the deviance at ``μ = exp(x·w + b + offset)``, ``s`` holds
    the sample weights, and ``R(w) = l1_ratio ‖w‖₁ + (1 - l1_ratio) ‖w‖²/2``. Give the logarithm
    of each row's exposure as ``offset``. ``solver`` is accepted and has no effect.

    Parameters
    ----------
    alpha : float
        The strength of the penalty, from 0.
    l1_ratio : float
        The share of L1, from 0 to 1.
    {shared_parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    n_iter_ : int
    certificate_ : Certificate
    """

    def _power(self) -> float:
        return 1.0


class GammaRegressor(DevianceModel):
    """Regression of amounts above 0 that minimises ``Σ sᵢ ℓᵢ / Σ sᵢ + alpha R(w)``.

    ``ℓ = log(μ/y) + y/μ - 1`` is half the deviance at ``μ = exp(x·w + b + offset)``. It has the
    parameters and attributes of ``PoissonRegressor``.
    """

    def _power(self) -> float:
        return 2.0


@with_constructor
class TweedieRegressor(DevianceModel):
    """Regression of a target whose variance is proportional to a power of its mean.

    It minimises ``Σ sᵢ ℓᵢ / Σ sᵢ + alpha R(w)``, where ``ℓ`` is half the deviance, and has the
    other parameters and the attributes of ``PoissonRegressor``.

    Parameters
    ----------
    power : float
        0 for least squares, or from 1 (Poisson) to 2 (Gamma). Those in between suit amounts that
        are often exactly 0, such as the total of a policy's claims.
    link : {"auto", "identity", "log"}
        The identity goes with power 0 and the logarithm with the others, as "auto" chooses.
    """

    power: float = 0.0
    link: str = "auto"

    def _power(self) -> float:
        power = self.power
        if not (parameters.is_number(power) and (power == 0.0 or 1.0 <= power <= 2.0)):
            raise ValueError(
                f"power={power!r} gives no convex loss, so no fit could be certified. "
                "Use a power from 1 (Poisson) to 2 (Gamma), or 0 for least squares."
            )
        parameters.check_choice("link", self.link, ["auto", "identity", "log"])
        if self.link not in ("auto", "log" if power else "identity"):
            raise ValueError(
                f"link={self.link!r} with power={power!r} is not supported: the loss is convex for "
                "all weights only with 'identity' at power 0, and 'log' from 1 to 2. "
                "Use link='auto'."
            )
        return float(power)


def _centred_loss(task: LinearTask, power: float) -> tuple[Rows[Block], float]:
    """With scores that are measured from the best constant, which zero weights then start at."""
    if not power:
        return task.squared_errors(0.5 / task.total_weight)[0]
    rows = task.rows.map(_with_loss, power, 1.0 / task.total_weight)
    origin = best_tweedie_constant(rows) if task.design.intercept else 0.0
    return rows.map(_measured_from, origin), origin


def _with_loss(block: DataBlock, power: float, factor: float) -> Block:
    loss = TweedieLoss.of(block.targets, block.cost(factor), power, block.offset_of(0, 1))
    return Block(block.design, loss)


def _measured_from(block: Block, origin: float) -> Block:
    return Block(block.design, cast(TweedieLoss, block.loss).measured_from(origin))


def _half_deviance(block: DataBlock, power: float, predicted: Floats) -> float:
    with np.errstate(divide="ignore"):  # a mean of 0 is right where y is 0
        scores = np.log(np.where(block.row_weights > 0.0, predicted, 1.0))
    return TweedieLoss.of(block.targets, block.row_weights, power, None).value(scores)


def _half_null_deviance(data: Rows[DataBlock], power: float) -> float:
    """That of the offsets and the best intercept, under the log link."""
    if not any(data.each(_has_positive_target)):  # a mean of 0 fits exactly
        return 0.0
    rows = data.map(_with_loss, power, 1.0)
    return rows.sum(_value_of_constant, best_tweedie_constant(rows))


def _value_of_constant(block: Block, score: float) -> float:
    return block.value(np.full(len(block.loss.cost), score))


def _has_positive_target(block: DataBlock) -> bool:
    return bool(block.row_weights @ block.targets > 0.0)
