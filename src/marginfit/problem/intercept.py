"""The best intercept for given scores: a convex problem in one variable."""

import math
from typing import cast

import numpy as np
from scipy.optimize import brentq

from marginfit.matrix.rows import PerRow, Rows
from marginfit.problem.block import Block
from marginfit.problem.losses.base import SlackLoss
from marginfit.problem.losses.tweedie import TweedieLoss
from marginfit.runtime.arrays import EPSILON, Floats

# A flat stretch of intercepts is looked for among this many of the nearest kinks.
_NEARBY_KINKS = 128


def best_intercept(loss: SlackLoss, scores: Floats) -> float:
    """The b that minimises the loss of ``scores + b``; the middle one, if an interval does."""
    starts, ends = loss.lower - scores, loss.upper - scores
    low, high = float(ends.min()), float(starts.max())
    if not low < high:  # every row can be satisfied at once
        return (low + high) / 2.0
    if loss.p == 1.0:
        return _weighted_quantile(loss, scores)

    def descent(shift: float) -> float:
        return float(loss.expand(scores + shift).duals.sum())

    # Rounding, or slacks whose power overflows, can spoil the signs at the ends.
    if not math.inf > descent(low) > 0.0 > descent(high) > -math.inf:
        return (low + high) / 2.0
    precision = EPSILON * (high - low)
    return float(brentq(descent, low, high, xtol=max(precision, 1e-300), disp=False))


def best_tweedie_constant(rows: Rows[Block]) -> float:
    """The common score at which the dual variables sum to 0; or 0 if every y is 0."""
    powers, lows, tops = zip(*rows.each(_power_and_range), strict=True)
    low, top = min(lows), max(tops)
    rising, falling = rows.sum(_pulls, low, top)
    if not rising > 0.0:
        return 0.0
    return float(low - (1.0 - powers[0]) * (top - low) + math.log(rising / falling))


def shift_to_middle(rows: Rows[Block], scores: PerRow, p: float) -> float:
    """As ``best_intercept``, for scores that are nearly best already. It sorts only a few rows.

    It is 0 unless a whole interval of intercepts is best.
    """
    lows, highs = zip(*rows.each(_shifts_without_slack, scores), strict=True)
    if (low := max(lows)) <= (high := min(highs)):
        return float(low + high) / 2.0 if math.isfinite(low + high) else 0.0
    if p > 1.0:
        return 0.0
    parts = [part for found in rows.each(_nearest_kinks, scores) for part in found]
    reaches, kinks_by_part, rises_by_part = zip(*parts, strict=True)
    reach, kinks, rises = min(reaches), np.concatenate(kinks_by_part), np.concatenate(rises_by_part)
    near = np.flatnonzero(np.abs(kinks) <= reach)
    near = near[np.argsort(kinks[near])]
    rising, falling = rows.sum(_slopes_at, scores, -reach)
    slopes = rising - falling + np.cumsum(rises[near])[:-1]
    flat = np.flatnonzero(np.abs(slopes) <= 32.0 * EPSILON * falling)
    return float(kinks[near[flat[0]]] + kinks[near[flat[-1] + 1]]) / 2.0 if flat.size else 0.0


def _power_and_range(block: Block) -> tuple[float, float, float]:
    loss = cast(TweedieLoss, block.loss)
    return loss.power, float(loss.centre.min()), float(loss.centre.max())


def _pulls(block: Block, low: float, top: float) -> tuple[float, float]:
    return cast(TweedieLoss, block.loss).pulls(low, top)


def _shifts_without_slack(block: Block, scores: Floats) -> tuple[float, float]:
    return float((block.slacks.lower - scores).max()), float((block.slacks.upper - scores).min())


def _nearest_kinks(block: Block, scores: Floats) -> list[tuple[float, Floats, Floats]]:
    return [_nearest(cost, ends - scores) for _, ends, cost in block.slacks.hinges()]


def _slopes_at(block: Block, scores: Floats, shift: float) -> tuple[float, float]:
    """The rising and the falling part of the loss's slope, just under a shift of the scores."""
    rising = falling = 0.0
    for signs, ends, cost in block.slacks.hinges():
        is_passed = ends - scores < shift
        rising += float(cost @ (is_passed & (signs < 0.0)))
        falling += float(cost @ (~is_passed & (signs > 0.0)))
    return rising, falling


def _nearest(cost: Floats, kinks: Floats) -> tuple[float, Floats, Floats]:
    """A distance from zero, every distinct kink within it, and the total cost of each."""
    distance, reach = np.abs(kinks), math.inf
    if len(kinks) > _NEARBY_KINKS:
        reach = np.partition(distance, _NEARBY_KINKS)[_NEARBY_KINKS]
    near = np.flatnonzero(distance <= reach)
    distinct, which = np.unique(kinks[near], return_inverse=True)
    return reach, distinct, np.bincount(which, cost[near]).astype(np.float64)


def _weighted_quantile(loss: SlackLoss, scores: Floats) -> float:
    """At p = 1 each end of a row's interval is a kink that adds its cost to the slope."""
    hinges = [(signs > 0.0, ends - scores, cost) for signs, ends, cost in loss.hinges()]
    is_start, kinks, costs = map(np.concatenate, zip(*hinges, strict=True))
    order = np.argsort(kinks)
    costs, is_start = costs[order], is_start[order]
    # The two signs of the slope after each kink are summed apart, so that a very heavy row does
    # not drown the others where it has no slack.
    rising = np.cumsum(costs * ~is_start)
    falling = np.append(np.cumsum((costs * is_start)[:0:-1])[::-1], 0.0)
    rounding = 4.0 * math.sqrt(len(kinks)) * EPSILON * falling
    flat = [np.count_nonzero(rising < falling + sign * rounding) for sign in (-1.0, 1.0)]
    return float(kinks[order[flat]].sum()) / 2.0
