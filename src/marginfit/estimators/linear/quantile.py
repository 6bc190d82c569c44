"""Regression of a quantile, or of its kin under a higher power of the error."""

from typing import Any

from marginfit.estimators import parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.families.quantile import Quantile
from marginfit.estimators.linear.base import LinearRegressor
from marginfit.estimators.linear.task import LinearTask
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.quantile import QuantileLoss
from marginfit.runtime.arrays import Floats


@with_constructor
class QuantileRegressor(LinearRegressor):
    """Regression that minimises ``Σ sᵢ sideᵢ |rᵢ|ᵖ / Σ sᵢ + alpha R(w)``.

    ``r`` holds the residuals and ``s`` the sample weights. ``side`` is ``quantile`` where y is
    above its prediction, and otherwise ``1 - quantile``. ``R(w) = l1_ratio ‖w‖₁ +
    (1 - l1_ratio) ‖w‖²/2``. ``solver`` and ``solver_options`` are accepted and have no effect.

    Parameters
    ----------
    quantile : float
        Between 0 and 1. At p = 1, the share of the rows that should lie under the prediction.
    alpha : float
        The strength of the penalty, from 0.
    p : float
        Any real number from 1. 1 gives quantiles and 2 expectiles.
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

    quantile: float = 0.5
    alpha: float = 1.0
    p: float = 1.0
    l1_ratio: float = 1.0
    solver: str = "highs"
    solver_options: Any = None

    _path_parameter = "alpha"

    @property
    def _family(self) -> Quantile:
        return Quantile(parameters.check_exponent(self.p), _check_quantile(self.quantile))

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        family, alpha = self._family, parameters.check_alpha(self.alpha)
        penalty = task.penalty(alpha, parameters.check_l1_ratio(self.l1_ratio))
        rows, mean = task.centred_targets[0]
        cost = task.cost(1.0 / task.total_weight)
        return [LinearProblem(rows.map(_with_loss, cost, family.p, family.quantile), penalty, mean)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # the default alpha drops every standardised column
        return tags


def _with_loss(block: DataBlock, cost: Floats, p: float, quantile: float) -> Block:
    return Block(block.design, QuantileLoss(block.targets, block.targets, cost, p, quantile))


def _check_quantile(quantile: Any) -> float:
    if not (parameters.is_number(quantile) and 0.0 < quantile < 1.0):
        raise ValueError(
            f"quantile={quantile!r} is not a number between 0 and 1. "
            "Use 0.5 for the median, or 0.9 for a line that 90% of the rows lie under."
        )
    return float(quantile)
