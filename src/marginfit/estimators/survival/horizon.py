"""The chance of an event within some time of each row's start, and how well it was predicted.

The end of a row with no event counts as censoring, which is taken to be unrelated to the risk.
"""

import math
from numbers import Real
from typing import Any

import numpy as np

from marginfit.runtime.arrays import Floats

_GROUPS, _EVENTS_PER_GROUP = 10, 10


def choose_horizon(y: Floats, given: Any = None) -> float:
    """By default the median length of all rows, or of those with an event if that is longer."""
    lengths = _lengths(y)
    if given is None:
        median = max(np.median(lengths), np.median(lengths[y[:, -1] > 0.0]))
        return min(float(f"{median:.2g}"), float(lengths.max()))
    if not (isinstance(given, Real) and 0.0 < float(given) <= lengths.max()):
        raise ValueError(
            f"The horizon is {given}, but it must be a time above 0 that some row lasts. "
            f"The longest lasts {lengths.max():g}."
        )
    return float(given)


def event_chances(model: Any, scores: Floats, y: Floats, strata: Any, horizon: float) -> Floats:
    """It is NaN in a stratum that the model never saw."""
    is_known = np.ones(len(y), bool)
    if strata is not None:
        known = set(model.strata_.tolist())
        is_known = np.array([label in known for label in strata.tolist()])
        strata = np.where(is_known, strata, model.strata_[0])
    times = y[:, :1] + [0.0, horizon] if y.shape[1] == 3 else np.array([-math.inf, horizon])
    before, after = model._baseline.log_cumulative(model._strata_codes(strata, len(y)), times).T
    with np.errstate(all="ignore"):
        hazards = np.where(after > before, np.exp(scores + after) * -np.expm1(before - after), 0.0)
    return np.where(is_known, -np.expm1(-hazards), np.nan)


def assess_chances(
    y: Floats, chances: Floats, weights: Floats | None, horizon: float
) -> dict[str, Floats]:
    """The Brier score (Graf et al., 1999), beside that of one chance for all rows. And for equal
    groups of rows in order of their chances, the mean chance and Kaplan and Meier's estimate."""
    weights = np.ones(len(y)) if weights is None else weights
    rows = np.flatnonzero(~np.isnan(chances) & (weights > 0.0))
    if not (len(rows) and _lengths(y[rows]).max() >= horizon):
        return {}
    rows = rows[chances[rows].argsort(kind="stable")]
    y, chances, weights = y[rows], chances[rows], weights[rows]
    failed, lasted = _outcomes(y, weights, horizon)
    brier = failed @ (1.0 - chances) ** 2 + lasted @ chances**2
    n_groups = np.clip(np.count_nonzero(failed) // _EVENTS_PER_GROUP, 2, _GROUPS)
    cuts = chances.searchsorted(np.quantile(chances, np.arange(1, n_groups) / n_groups), "right")
    groups = [each for each in np.split(np.arange(len(y)), cuts) if len(each)]
    return {
        "horizon": np.array([horizon]),
        "brier": np.array([brier, failed.sum() * lasted.sum()]),
        "said": np.array([np.average(chances[each], weights=weights[each]) for each in groups]),
        "happened": np.array([_outcomes(y[k], weights[k], horizon)[0].sum() for k in groups]),
    }


def _lengths(y: Floats) -> Floats:
    return y[:, 1] - y[:, 0] if y.shape[1] == 3 else y[:, 0]


def _outcomes(y: Floats, weights: Floats, horizon: float) -> tuple[Floats, Floats]:
    """The share of all weight that each row stands for, if it had an event by the horizon, and if
    it lasted. A row that is censored before then hands its weight to those that outlast it."""
    lengths = _lengths(y)
    has_failed = (y[:, -1] > 0.0) & (lengths <= horizon)
    has_lasted = ~has_failed & (lengths >= horizon)
    places = np.unique(lengths, return_inverse=True)[1]
    lost = np.bincount(places, weights * ~(has_failed | has_lasted))
    later = np.append(np.bincount(places, weights)[:0:-1].cumsum()[::-1], np.inf)
    shares = weights / weights.sum() * np.append(1.0, np.cumprod(1.0 + lost / later))[places]
    return shares * has_failed, shares * has_lasted
