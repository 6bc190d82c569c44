"""The family of shares of trials."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlog1py, xlogy

from marginfit.estimators.families.base import LOGIT, Targets
from marginfit.estimators.families.deviance import DevianceFamily
from marginfit.problem.losses.binomial import BinomialLoss
from marginfit.runtime.arrays import EPSILON, Floats


@dataclass(frozen=True)
class Binomial(DevianceFamily):
    """y is a share, and a row's weight is its number of trials."""

    link = LOGIT
    targets = Targets("a share from 0 to 1; for a count of successes, give --trials", 0.0, 1.0)
    ratio = "odds_ratio"
    dispersion = 1.0
    has_trials = True
    has_canonical_link = True
    scorer_name = "neg_mean_binomial_deviance"

    def loss(self, y: Floats, cost: Floats, offset: Floats | None) -> BinomialLoss:
        return BinomialLoss.of(y, 1.0 - y, cost, 0.0 if offset is None else offset)

    def measured_from(self, loss: BinomialLoss, origin: float) -> BinomialLoss:
        return loss.measured_from(origin)

    def deviance(self, y: Floats, predicted: Floats, weights: Floats) -> float:
        return super().deviance(y, _inside(predicted), weights)

    def deviances(self, y: Floats, mean: Floats) -> Floats:
        return np.asarray(-2.0 * (xlogy(y, _inside(mean)) + xlog1py(1.0 - y, -_inside(mean))))

    def standard_deviation(self, mean: Floats) -> Floats:
        return np.sqrt(_inside(mean) * (1.0 - _inside(mean)))

    def why_invalid(self, value: float) -> str:
        cause = "more successes than trials" if value > 1.0 else "a negative number of successes"
        return (
            f"a share lies from 0 to 1, and this means {cause}. Give successes / trials as y and "
            "the trials as sample_weight, and correct or drop such rows."
        )


def _inside(shares: Floats) -> Floats:
    """A prediction is never certain, although it may round to 0 or 1."""
    return np.clip(shares, EPSILON, 1.0 - EPSILON)
