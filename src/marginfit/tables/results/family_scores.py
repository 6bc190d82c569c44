"""The scores that are usual for counts and amounts, for quantiles and for survival."""

from typing import Any, Protocol

import numpy as np
from scipy.special import boxcox

from marginfit.estimators.linear.quantile import QuantileRegressor
from marginfit.estimators.linear.tweedie import DevianceModel, MeanDeviance
from marginfit.estimators.survival.cox import CoxRegression
from marginfit.estimators.survival.scores import concordance
from marginfit.problem.losses.power.intercept import best_intercept
from marginfit.problem.losses.quantile import QuantileLoss
from marginfit.problem.losses.tweedie import TweedieLoss
from marginfit.runtime.arrays import Floats
from marginfit.selection.pipelines import last_step


class Family(Protocol):
    """The baseline is the best model with no features, but with each row's offset."""

    name: str  # as --model has it

    def guess(self, y: Floats, shares: Floats, offset: Floats) -> float:
        """The baseline's prediction at an offset of 0."""

    def baseline(self, guess: float, offset: Floats) -> Floats:
        return guess + offset

    def scores(
        self, y: Floats, predicted: Floats, baseline: Floats, shares: Floats
    ) -> dict[str, float]: ...

    def losses(self, y: Floats, predicted: Floats) -> Floats | None:
        """Each row's, but for terms in y alone; None if the score is not a sum over rows."""
        return None


def family_of(estimator: Any) -> Family | None:
    model = last_step(getattr(estimator, "best_estimator_", estimator))
    if isinstance(model, DevianceModel) and model._power():
        return _Deviance(model._power())
    if isinstance(model, QuantileRegressor):
        return _Pinball(float(model.p), float(model.quantile))
    return _Survival() if isinstance(model, CoxRegression) else None


class _Deviance(Family):
    def __init__(self, power: float) -> None:
        self._power, self.name = power, {1.0: "poisson", 2.0: "gamma"}.get(power, "tweedie")

    def guess(self, y: Floats, shares: Floats, offset: Floats) -> float:
        return float(np.exp(TweedieLoss.of(y, shares, self._power, offset).best_constant()))

    def baseline(self, guess: float, offset: Floats) -> Floats:
        return guess * np.exp(offset)

    def scores(
        self, y: Floats, predicted: Floats, baseline: Floats, shares: Floats
    ) -> dict[str, float]:
        own, whole = (MeanDeviance(self._power).of(y, z, shares) for z in (predicted, baseline))
        return {
            "d2": 1.0 - _ratio(own, whole),
            "mean_deviance": own,
            "predicted_over_observed": _ratio(shares @ predicted, shares @ y),
        }

    def losses(self, y: Floats, predicted: Floats) -> Floats:
        return np.asarray(
            boxcox(predicted, 2.0 - self._power) - y * boxcox(predicted, 1.0 - self._power)
        )


class _Pinball(Family):
    name = "quantile"

    def __init__(self, p: float, quantile: float) -> None:
        self._shape = p, quantile

    def guess(self, y: Floats, shares: Floats, offset: Floats) -> float:
        return best_intercept(QuantileLoss(y, y, shares, *self._shape), offset)

    def scores(
        self, y: Floats, predicted: Floats, baseline: Floats, shares: Floats
    ) -> dict[str, float]:
        own, whole = map(QuantileLoss(y, y, shares, *self._shape).value, (predicted, baseline))
        coverage = float(shares @ (y <= predicted))
        return {"d2": 1.0 - _ratio(own, whole), "pinball_loss": own, "coverage": coverage}

    def losses(self, y: Floats, predicted: Floats) -> Floats:
        p, quantile = self._shape
        return np.asarray(np.abs(quantile - (y < predicted)) * np.abs(y - predicted) ** p)


class _Survival(Family):
    name = "cox"

    def guess(self, y: Floats, shares: Floats, offset: Floats) -> float:
        return 0.0

    def scores(
        self, y: Floats, predicted: Floats, baseline: Floats, shares: Floats
    ) -> dict[str, float]:
        return {"concordance": concordance(predicted, y, shares)}


def _ratio(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else np.nan
