"""The family of counts whose variance is μ + μ²/θ."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaln, xlogy

from marginfit.estimators import inputs
from marginfit.estimators.families.base import LOG, family_of
from marginfit.estimators.families.deviance import DevianceFamily
from marginfit.estimators.families.tweedie import Poisson
from marginfit.problem.losses.binomial import BinomialLoss
from marginfit.runtime.arrays import Floats


@dataclass(frozen=True)
class NegativeBinomial(DevianceFamily):
    theta: float
    link = LOG
    targets = Poisson.targets
    ratio = "rate_ratio"
    dispersion = 1.0

    @property
    def scorer(self) -> Any:
        return mean_log_likelihood

    def loss(self, y: Floats, cost: Floats, offset: Floats | None) -> BinomialLoss:
        """That of y successes and θ failures, at the odds μ/θ."""
        shift = -math.log(self.theta)
        return BinomialLoss.of(y, self.theta, cost, shift if offset is None else offset + shift)

    def measured_from(self, loss: BinomialLoss, origin: float) -> BinomialLoss:
        return loss.measured_from(origin)

    def deviances(self, y: Floats, mean: Floats) -> Floats:
        return np.asarray(2.0 * ((y + self.theta) * np.log1p(mean / self.theta) - xlogy(y, mean)))

    def log_likelihoods(self, y: Floats, mean: Floats) -> Floats:
        constant = -betaln(y + 1.0, self.theta) - np.log(y + self.theta) - y * math.log(self.theta)
        return np.asarray(constant - self.deviances(y, mean) / 2.0)

    def standard_deviation(self, mean: Floats) -> Floats:
        return Poisson(1.0).standard_deviation(mean) * np.sqrt(1.0 + mean / self.theta)

    def why_invalid(self, value: float) -> str:
        return Poisson(1.0).why_invalid(value)


def mean_log_likelihood(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """At the estimator's own θ. Deviances at different values of θ could not be compared."""
    family, predicted = family_of(estimator), estimator.predict(X)
    assert isinstance(family, NegativeBinomial)
    y = inputs.check_targets(estimator, predicted, y)
    weights = inputs.check_sample_weight(sample_weight, len(y))
    family.check_targets(y, weights)
    kept = weights > 0.0
    means = np.minimum(predicted[kept], np.finfo(float).max ** 0.5)
    return float(np.average(family.log_likelihoods(y[kept], means), weights=weights[kept]))
