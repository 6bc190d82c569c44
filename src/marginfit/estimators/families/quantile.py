"""The family of quantiles, and of their kin under a higher power of the error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from marginfit.estimators.families.base import Family, share_of, z_score
from marginfit.problem.intercept import best_intercept
from marginfit.problem.losses.quantile import QuantileLoss
from marginfit.runtime.arrays import Floats


@dataclass(frozen=True)
class Quantile(Family):
    p: float
    quantile: float
    main_score = "d2"
    scorer_name = "neg_mean_pinball_loss"

    def mean_loss(self, y: Floats, predicted: Floats, weights: Floats) -> float:
        return float(weights @ self._losses(y, predicted) / weights.sum())

    def best_constant(self, y: Floats, weights: Floats, offset: Floats) -> float:
        loss = QuantileLoss(y, y, weights / weights.sum(), self.p, self.quantile)
        return best_intercept(loss, offset)

    def scores(
        self, y: Floats, predicted: Floats, baseline: Floats, weights: Floats
    ) -> dict[str, float]:
        loss = self.mean_loss(y, predicted, weights)
        return {
            "d2": 1.0 - share_of(loss, self.mean_loss(y, baseline, weights)),
            "pinball_loss": loss,
            "coverage": float(np.average(y <= predicted, weights=weights)),
        }

    def gains_beyond_chance(
        self, y: Floats, predicted: Floats, baseline: Floats, weights: Floats, groups: Any
    ) -> bool:
        gains = self._losses(y, baseline) - self._losses(y, predicted)
        return z_score(gains, weights, groups) > 1.0

    def _losses(self, y: Floats, predicted: Floats) -> Floats:
        sides = np.where(y < predicted, 1.0 - self.quantile, self.quantile)
        return np.asarray(sides * np.abs(y - predicted) ** self.p)
