"""Conformal prediction: an interval is as wide as held-out errors were at such a prediction."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from marginfit.estimators.families.base import family_of
from marginfit.runtime.arrays import Floats

_KEPT = 10_000
# Each bin of predictions has at least so many errors on the rarer side of its quantile.
_TAIL_ERRORS, _MOST_BINS = 15, 20
_FEWEST_FOR_TREND = 30


def held_out_errors(
    estimator: Any, y: Floats, predicted: Floats, weights: Floats | None, are_trials: bool
) -> tuple[Floats, Floats]:
    """Their sizes and their predictions, rising, at evenly spaced shares of the rows' weight."""
    errors = np.abs(y - predicted) / family_of(estimator).standard_deviation(predicted)
    if are_trials and weights is not None:  # each row's error is then that of one trial
        errors, weights = errors * np.sqrt(weights), None
    order, size = np.argsort(predicted, kind="stable"), min(len(y), _KEPT)
    totals = np.cumsum(np.ones(len(y)) if weights is None else weights[order])
    kept = order[np.searchsorted(totals, totals[-1] * (np.arange(size) + 0.5) / size)]
    return errors[kept], predicted[kept]


def interval(
    estimator: Any,
    errors: Floats,
    errors_at: Floats | None,
    predicted: Floats,
    level: float,
    trials: Floats | None = None,
) -> Floats:
    """A lower and an upper end for each row. ``errors_at`` holds the errors' predictions."""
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
    half = family.standard_deviation(predicted)
    if trials is not None:
        half = half / np.sqrt(np.fmax(trials, 1.0))
    if errors_at is not None and len(errors) >= _FEWEST_FOR_TREND and errors.any():
        spread = _spread(errors, errors_at, level)
        errors, half = errors / spread, half * np.interp(predicted, errors_at, spread)
    half = half * np.sort(errors)[max(rank, 1) - 1]
    ends = np.column_stack([predicted - half, predicted + half])
    return ends.clip(family.targets.lowest, family.targets.highest)


def _spread(errors: Floats, errors_at: Floats, level: float) -> Floats:
    """In proportion to the errors' quantile at each prediction.

    A trend takes few rows to fit. With more rows, the quantiles of bins correct it.
    """
    places = ndtri((rankdata(errors_at) - 0.5) / len(errors))
    logarithms = np.log(errors + 0.1 * errors.mean())  # an error may be 0
    trend = np.exp(places * np.linalg.lstsq(places[:, None], logarithms - logarithms.mean())[0])
    n_bins = np.clip(int(len(errors) * min(level, 1.0 - level) / _TAIL_ERRORS), 1, _MOST_BINS)
    centres = [np.median(each) for each in np.array_split(places, n_bins)]
    quantiles = np.array(
        [np.quantile(each, level) for each in np.array_split(errors / trend, n_bins)]
    )
    quantiles = np.maximum(quantiles, 1e-6 * np.mean(errors / trend))
    return np.asarray(trend * np.exp(np.interp(places, centres, np.log(quantiles))))
