"""The families of counts and amounts: Poisson, Gamma, and Tweedie's between them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import boxcox

from marginfit.estimators.families.base import LOG, Targets
from marginfit.estimators.families.deviance import DevianceFamily
from marginfit.matrix.rows import Rows
from marginfit.problem.block import Block
from marginfit.problem.intercept import best_tweedie_constant
from marginfit.problem.losses.base import Loss
from marginfit.problem.losses.tweedie import TweedieLoss
from marginfit.runtime.arrays import Floats

_LEAST_MEAN = 1e-150


@dataclass(frozen=True)
class Tweedie(DevianceFamily):
    """The variance is proportional to a power of the mean, from 1 (Poisson) to 2 (Gamma)."""

    power: float
    link = LOG
    targets = Targets("an amount of 0 or more", lowest=0.0)
    ratio = "rate_ratio"
    scorer_name = "neg_mean_tweedie_deviance"

    @staticmethod
    def of(power: float) -> "Tweedie":
        return {1.0: Poisson, 2.0: Gamma}.get(power, Tweedie)(power)

    def loss(self, y: Floats, cost: Floats, offset: Floats | None) -> TweedieLoss:
        return TweedieLoss.of(y, cost, self.power, offset)

    def deviances(self, y: Floats, mean: Floats) -> Floats:
        halves = boxcox(mean, 2.0 - self.power) - y * boxcox(mean, 1.0 - self.power)
        return np.asarray(2.0 * halves)

    def standard_deviation(self, mean: Floats) -> Floats:
        return np.maximum(mean, _LEAST_MEAN) ** (self.power / 2.0)

    def best_score(self, rows: Rows[Block]) -> float:
        return best_tweedie_constant(rows)

    def measured_from(self, loss: TweedieLoss, origin: float) -> Loss:
        return loss.measured_from(origin)

    def why_invalid(self, value: float) -> str:
        return (
            "a count or an amount cannot be negative. "
            "Correct or drop such rows, or use Ridge or QuantileRegressor."
        )


class Poisson(Tweedie):
    targets = Targets("a count of 0 or more", lowest=0.0)
    has_canonical_link = True
    dispersion = 1.0
    scorer_name = "neg_mean_poisson_deviance"


class Gamma(Tweedie):
    targets = Targets("an amount above 0; --model tweedie allows 0", 0.0, includes_lowest=False)
    scorer_name = "neg_mean_gamma_deviance"

    def why_invalid(self, value: float) -> str:
        if value < 0.0:
            return super().why_invalid(value)
        return (
            "the Gamma distribution has only values above 0. "
            "Correct or drop such rows, or use TweedieRegressor(power=1.5)."
        )
