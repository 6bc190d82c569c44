"""The negative binomial's θ by maximum likelihood: for given means, and jointly with weights."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma

from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.linear.task import LinearTask
from marginfit.matrix.rows import PerRow
from marginfit.runtime.arrays import Floats

# The greatest θ is this many times the mean count, or 1 if that is more: Poisson's to 8 digits.
_LEAST, _MOST = 1e-8, 1e8
_MOST_ROUNDS = 100
_FIRST_STEP = 0.05
# A secant step is at most this many times the plain one.
_MOST_STRETCH = 10.0
_LARGEST_SCORE = 300.0


def best_theta(task: LinearTask, scores: PerRow, guess: float) -> float:
    """The nearest maximum uphill from a guess. ``scores`` are without the offsets."""
    counts, mean_count = task.remember("distinct counts", lambda: _distinct_counts(task))
    means = task.rows.keep(_means, scores)
    lowest, highest = math.log(_LEAST), math.log(_MOST * max(mean_count, 1.0))

    @cache
    def slope(log_theta: float) -> float:
        return task.rows.sum(_slope, counts, means, math.exp(log_theta))

    near = min(max(math.log(guess), lowest), highest)
    step = math.copysign(_FIRST_STEP, slope(near))
    while (far := min(max(near + step, lowest), highest)) != near:
        if slope(far) * step <= 0.0:
            return math.exp(brentq(slope, near, far, xtol=1e-9))
        near, step = far, 4.0 * step
    return math.exp(near)


def settle(update: Callable[[float], float], theta: float, tol: float) -> tuple[float, bool]:
    """A θ that ``update`` leaves within the share ``tol``, and whether one was found.

    A penalty couples θ to the weights, so slow rounds are stretched by the secant method.
    """
    step = last_change = 0.0
    for _ in range(_MOST_ROUNDS):
        change = math.log((best := update(theta)) / theta)
        if abs(change) <= tol:
            return best, True
        stretch = step / (last_change - change) if last_change != change else 1.0
        is_slow = stretch > 1.0 and abs(change) < _FIRST_STEP
        step, last_change = change * (min(stretch, _MOST_STRETCH) if is_slow else 1.0), change
        theta *= math.exp(step)
    return theta, False


def _distinct_counts(task: LinearTask) -> tuple[tuple[Floats, Floats], float]:
    """Each block's distinct counts with their weights; and the mean count."""
    return task.rows.keep(_tally), task.rows.sum(_total_count) / task.total_weight


def _tally(block: DataBlock) -> tuple[Floats, Floats]:
    values, places = np.unique(block.targets, return_inverse=True)
    return values, np.bincount(places, block.row_weights).astype(np.float64)


def _total_count(block: DataBlock) -> float:
    return float(block.row_weights @ block.targets)


def _means(block: DataBlock, scores: Floats) -> Floats:
    scores = scores if block.offset is None else scores + block.offset
    return np.exp(np.minimum(scores, _LARGEST_SCORE))


def _slope(block: DataBlock, counts: tuple[Floats, Floats], means: Floats, theta: float) -> float:
    """The log-likelihood's derivative in θ, times θ. No terms of order 1/θ are left to cancel."""
    (values, weights), spread = counts, means + theta
    change = (block.targets - means) / spread
    logs = np.log1p(np.maximum(change, -0.5))
    far = np.flatnonzero(change < -0.5)
    logs[far] = np.log((block.targets[far] + theta) / spread[far])
    rests = _digamma_less_log(values + theta) - _digamma_less_log(np.array(theta))
    return theta * float(weights @ rests + block.row_weights @ (logs - change))


def _digamma_less_log(x: Floats) -> Floats:
    square = x**-2.0
    series = -0.5 / x - square * (1.0 / 12.0 - square * (1.0 / 120.0 - square / 252.0))
    return np.where(x > 50.0, series, digamma(x) - np.log(x))
