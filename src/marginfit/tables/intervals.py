"""Conformal prediction: an interval is as wide as held-out errors were."""

import math
from typing import Any

import numpy as np

from marginfit.estimators.families.base import family_of
from marginfit.runtime.arrays import Floats

_KEPT = 2_000


def held_out_errors(estimator: Any, y: Floats, predicted: Floats, weights: Floats | None) -> Floats:
    """Their sizes, rising, at evenly spaced shares of the rows' weight."""
    errors = np.abs(y - predicted) / family_of(estimator).standard_deviation(predicted)
    size = min(len(y), _KEPT)
    shares = (np.arange(size) + 0.5) / size
    return np.asarray(np.quantile(errors, shares, weights=weights, method="inverted_cdf"))


def interval(estimator: Any, errors: Floats, predicted: Floats, level: float) -> Floats:
    """A lower and an upper end for each row."""
    if not 0.0 < level < 1.0:
        raise ValueError(f"An interval's level lies between 0 and 1, such as 0.9, not {level}.")
    rank = math.ceil((len(errors) + 1) * level - 1e-9)
    if rank > len(errors):
        most = math.floor(1e4 * len(errors) / (len(errors) + 1)) / 1e4
        raise ValueError(
            f"The model has {len(errors):,} held-out errors, too few for a level of {level}. "
            f"Ask for {most} or less."
        )
    family = family_of(estimator)
    half = errors[max(rank, 1) - 1] * family.standard_deviation(predicted)
    ends = np.column_stack([predicted - half, predicted + half])
    return ends.clip(family.targets.lowest, family.targets.highest)
