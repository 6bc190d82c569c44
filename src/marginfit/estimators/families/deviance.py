"""The families of generalised linear models."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from marginfit.estimators.families.base import Family, share_of, z_score
from marginfit.matrix.rows import Rows
from marginfit.problem.block import Block, intercept_only
from marginfit.problem.losses.base import Loss
from marginfit.problem.losses.offset import with_offset
from marginfit.runtime.arrays import Floats


class DevianceFamily(Family, ABC):
    """A distribution of y around its mean. Its loss is half its deviance."""

    is_likelihood = True
    has_canonical_link = False
    main_score = "d2"
    scorer_name: str | None = "neg_mean_deviance"

    @abstractmethod
    def loss(self, y: Floats, cost: Floats, offset: Floats | None) -> Loss:
        """Σ cost · deviance / 2, as a function of the scores before their offsets."""

    @abstractmethod
    def deviances(self, y: Floats, mean: Floats) -> Floats:
        """Each row's. Terms in y alone may be left out."""

    @abstractmethod
    def standard_deviation(self, mean: Floats) -> Floats: ...

    def deviance(self, y: Floats, predicted: Floats, weights: Floats) -> float:
        with np.errstate(divide="ignore"):  # a mean of 0 is right where y is 0
            scores = np.where(weights > 0.0, self.link.score(predicted), 0.0)
        return 2.0 * self.loss(y, weights, None).value(scores)

    def mean_loss(self, y: Floats, predicted: Floats, weights: Floats) -> float:
        self.check_targets(y, weights)
        return self.deviance(y, predicted, weights / weights.sum())

    def best_constant(self, y: Floats, weights: Floats, offset: Floats) -> float:
        return self.best_score(intercept_only(self.loss(y, weights / weights.sum(), offset)))

    def best_score(self, rows: Rows[Block]) -> float:
        """The one score for all rows that gives the least loss, or 0 if none does."""
        found = minimize_scalar(lambda score: rows.sum(value_of_constant, score))
        return float(found.x) if found.success else 0.0

    def measured_from(self, loss: Any, origin: float) -> Loss:
        """The loss of the scores plus ``origin``."""
        return with_offset(loss, np.full(len(loss.cost), origin))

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


def value_of_constant(block: Block, score: float) -> float:
    return block.value(np.full(len(block.loss.cost), score))
