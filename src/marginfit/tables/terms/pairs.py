"""Which pairs of columns the residuals depend on, as in FAST (Lou and others, 2013).

Each pair's residuals are summed on a grid, and on coarser ones. A grid's score is the evidence that
its cells' sums vary more than chance would have them.
"""

import math
from collections.abc import Sequence

import numpy as np

from marginfit.runtime.arrays import Array, Floats, Mask
from marginfit.runtime.jit import compiled
from marginfit.runtime.threads import checkpoint
from marginfit.tables.terms.term import Axis

_BINS = 16


def pair_scores(
    axes: Sequence[Axis], values: Floats, residuals: Floats, variances: Floats
) -> Floats:
    """A matrix, with the score of each pair above its diagonal.

    ``variances`` are the model's for the residuals. Alone they would let an outlier pass for a
    pair, and the residuals' own squares would let a few rows with no event. Their mean is used.
    """
    bins = np.array([_bins(axis, values) for axis in axes])
    is_ordered = np.array([axis.knots is not None for axis in axes])
    scores = np.zeros((len(axes), len(axes)))
    by_score = (each.reshape(len(values), -1).T for each in (residuals, variances))
    for residual, variance in zip(*by_score, strict=True):
        own = np.column_stack([residual, (residual**2 + variance) / 2.0])
        for first in range(len(axes)):
            checkpoint()
            _add_scores(bins, is_ordered, own, first, scores[first])
    return scores


def _bins(axis: Axis, values: Floats) -> Array:
    """Stretches of a number, or a category's commonest levels and one bin for the others."""
    nodes, shares = axis.locate(values)
    if axis.knots is not None:
        places = (nodes + shares) / (len(axis.knots) - 1)
        return np.minimum(places * _BINS, _BINS - 1).astype(np.uint8)
    ranks = np.argsort(np.argsort(-np.bincount(nodes), kind="stable"))
    return np.minimum(ranks, _BINS - 1).astype(np.uint8)[nodes]


@compiled
def _add_scores(bins: Array, is_ordered: Mask, by_row: Floats, first: int, out: Floats) -> None:
    grid = np.empty((_BINS, _BINS, 2))
    for second in range(first + 1, len(bins)):
        grid[:] = 0.0
        a, b = bins[first], bins[second]
        for i in range(a.size):
            grid[a[i], b[i], 0] += by_row[i, 0]
            grid[a[i], b[i], 1] += by_row[i, 1]
        best = 0.0
        for merged in range(4):
            best = max(best, _score(grid, merged * is_ordered[first], merged * is_ordered[second]))
        out[second] += best


@compiled
def _score(grid: Floats, down: int, across: int) -> float:
    """Of the grid with 2^down of its lines and 2^across of its columns merged."""
    statistic, cells = 0.0, 0
    lines, columns = np.zeros(_BINS), np.zeros(_BINS)
    for top in range(0, _BINS, 1 << down):
        for left in range(0, _BINS, 1 << across):
            total, squares = 0.0, 0.0
            for j in range(top, top + (1 << down)):
                for k in range(left, left + (1 << across)):
                    total += grid[j, k, 0]
                    squares += grid[j, k, 1]
            if squares > 0.0:
                statistic += total * total / squares
                cells += 1
                lines[top] = columns[left] = 1.0
    freedom = max(cells - lines.sum() - columns.sum() + 1.0, 1.0)
    ratio = max(statistic / freedom, 1.0)
    return freedom * (ratio - 1.0 - math.log(ratio)) / 2.0
