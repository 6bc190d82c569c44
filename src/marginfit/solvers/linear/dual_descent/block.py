"""The dual in a few rows. At p = 1 and 2 it is a quadratic, with a tube's width as an L1 part."""

import numpy as np

from marginfit.problem.losses.base import SlackLoss
from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers.linear.working_sets.active_set import ActiveSet


def best_duals_of(
    loss: SlackLoss, rows: Indices, gram: Floats, scores: Floats, duals: Floats
) -> Floats:
    """The other rows stay as they are. ``scores`` and ``duals`` are those of these rows now."""
    cost, ends = loss.cost[rows], np.array([loss.upper[rows], loss.lower[rows]])
    reach = cost if loss.p == 1.0 else np.inf * cost
    box, ridge = np.where(np.isfinite(ends), [-reach, reach], 0.0), (loss.p - 1.0) / (2.0 * cost)
    upper, lower = np.where(np.isfinite(ends), ends, ends[::-1])
    descent = (lower + upper) / 2.0 - scores - ridge * duals
    inside = np.clip(duals, *box)  # momentum may have taken a row outside
    descent -= gram @ (inside - duals) + ridge * (inside - duals)
    move = ActiveSet(gram, ridge, box).minimise(descent, inside, (upper - lower) / 2.0)
    return duals if move is None else np.asarray(np.clip(inside + move, *box))
