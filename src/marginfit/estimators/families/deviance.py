"""The families of generalised linear models, and among them Tweedie's."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import boxcox

from marginfit.estimators.families.base import LOG, Family, Targets, share_of, z_score
from marginfit.problem.block import intercept_only
from marginfit.problem.intercept import best_tweedie_constant
from marginfit.problem.losses.base import RowLoss
from marginfit.problem.losses.tweedie import TweedieLoss
from marginfit.runtime.arrays import Floats

_LEAST_MEAN = 1e-150


class DevianceFamily(Family, ABC):
    """A distribution of y around its mean. Its loss is half its deviance."""

    is_likelihood = True
    has_canonical_link = False
    main_score = "d2"
    scorer_name: str | None = "neg_mean_deviance"

    @abstractmethod
    def loss(self, y: Floats, cost: Floats, offset: Floats | None) -> RowLoss:
        """Σ cost · deviance / 2, as a function of the scores before their offsets."""

    @abstractmethod
    def deviances(self, y: Floats, mean: Floats) -> Floats:
        """Each row's. Terms in y alone may be left out."""

    @abstractmethod
    def standard_deviation(self, mean: Floats) -> Floats: ...

    def mean_loss(self, y: Floats, predicted: Floats, weights: Floats) -> float:
        self.check_targets(y, weights)
        with np.errstate(divide="ignore"):  # a mean of 0 is right where y is 0
            scores = np.where(weights > 0.0, self.link.score(predicted), 0.0)
        return 2.0 * self.loss(y, weights / weights.sum(), None).value(scores)

    def best_constant(self, y: Floats, weights: Floats, offset: Floats) -> float:
        from scipy.optimize import minimize_scalar  # which is slow to import

        loss = self.loss(y, weights / weights.sum(), offset)
        return float(minimize_scalar(lambda score: loss.value(np.full(len(y), score))).x)

    def scores(
        self, y: Floats, predicted: Floats, baseline: Floats, weights: Floats
    ) -> dict[str, float]:
        deviance = self.mean_loss(y, predicted, weights)
        return {
            "d2": 1.0 - share_of(deviance, self.mean_loss(y, baseline, weights)),
            "mean_deviance": deviance,
            "predicted_over_observed": share_of(weights @ predicted, weights @ y),
        }

    def gains_beyond_chance(
        self, y: Floats, predicted: Floats, baseline: Floats, weights: Floats, groups: Any
    ) -> bool:
        gains = self.deviances(y, baseline) - self.deviances(y, predicted)
        return z_score(gains, weights, groups) > 1.0

    def check_targets(self, y: Floats, weights: Floats, first_row: int = 0) -> None:
        """A row of weight 0 is no row, and may hold anything."""
        if (is_outside := self.targets.outside(y) & (weights > 0.0)).any():
            row = is_outside.argmax()
            raise ValueError(
                f"y is {y[row]:g} in row {first_row + row}, which is out of the valid range: "
                f"{self.why_invalid(y[row])}"
            )

    def why_invalid(self, value: float) -> str:
        return f"it is not {self.targets.words}. Correct or drop such rows."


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

    def best_constant(self, y: Floats, weights: Floats, offset: Floats) -> float:
        return best_tweedie_constant(intercept_only(self.loss(y, weights / weights.sum(), offset)))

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
