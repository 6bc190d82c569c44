"""The best intercept for given scores: a convex problem in one variable."""

import math

import numpy as np
from scipy.optimize import brentq

from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import EPSILON, Floats


def best_intercept(loss: PowerLoss, scores: Floats) -> float:
    """The b that minimises the loss of ``scores + b``; the middle one, if an interval does."""
    starts, ends = loss.lower - scores, loss.upper - scores
    low, high = float(ends.min()), float(starts.max())
    if not low < high:  # every row can be satisfied at once
        return (low + high) / 2.0
    if loss.p == 1.0:
        return _weighted_quantile(loss, starts, ends)

    def total_pull(shift: float) -> float:
        return float(loss.expand(scores + shift).duals.sum())

    # Rounding, or slacks whose power overflows, can spoil the signs at the ends.
    if not math.inf > total_pull(low) > 0.0 > total_pull(high) > -math.inf:
        return (low + high) / 2.0
    precision = EPSILON * (high - low)
    return float(brentq(total_pull, low, high, xtol=max(precision, 1e-300), disp=False))


def _weighted_quantile(loss: PowerLoss, starts: Floats, ends: Floats) -> float:
    """At p = 1 each end of a row's interval is a kink that adds cᵢ to the slope."""
    if loss.is_hinge:
        kinks, costs = np.where(np.isinf(starts), ends, starts), loss.cost
        is_start = np.isfinite(starts)
    else:
        kinks, costs = np.concatenate([starts, ends]), np.tile(loss.cost, 2)
        is_start = np.arange(len(kinks)) < len(starts)
    order = np.argsort(kinks)
    costs, is_start = costs[order], is_start[order]
    # The two signs of the slope after each kink are summed apart, so that a very heavy row does
    # not drown the others where it has no slack.
    rising = np.cumsum(costs * ~is_start)
    falling = np.append(np.cumsum((costs * is_start)[:0:-1])[::-1], 0.0)
    rounding = 4.0 * math.sqrt(len(kinks)) * EPSILON * falling
    flat = [np.count_nonzero(rising < falling + sign * rounding) for sign in (-1.0, 1.0)]
    return float(kinks[order[flat]].sum()) / 2.0
