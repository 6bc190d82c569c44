"""Half of a Gram matrix in float64, for a path, whose every certificate needs a product with it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from marginfit.matrix.gram.tiles import Tiles, padded_to_packs
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled
from marginfit.runtime.packs import MOST_LANES, aligned
from marginfit.runtime.threads import side_by_side

_WIDTH = MOST_LANES


@dataclass(frozen=True)
class Triangle:
    """Strips of columns, one under the other. Each has the rows down to its own last column."""

    strips: Floats
    side: int

    @classmethod
    def of(cls, exact: Tiles, n_rows: int) -> Triangle:
        rows = padded_to_packs(np.arange(n_rows))
        strips = aligned(_top(len(rows)), _WIDTH, exact.dtype)

        def fill(start: int) -> None:
            stop = start + _WIDTH
            exact.write(rows[:stop], rows[start:stop], strips[_top(start) : _top(stop)])

        side_by_side(fill, range(0, len(rows), _WIDTH))
        return cls(strips, len(rows))

    def rounded(self) -> Array:
        """The whole matrix in float32."""
        whole = aligned(self.side, self.side, np.dtype(np.float32))

        def fill(start: int) -> None:
            _unfold(self.strips, whole, start, _top(start), np.empty((_WIDTH, _WIDTH), whole.dtype))

        side_by_side(fill, range(0, self.side, _WIDTH))
        return whole

    def times(self, sources: Indices, weights: Floats) -> Floats:
        """weights @ K[sources], on every row."""
        spread, sums = np.zeros(self.side), np.zeros(self.side)
        spread[sources] = weights
        _times(self.strips, spread, sums, np.empty(_WIDTH))
        return sums


def _top(start: int) -> int:
    """Where the strip that starts at this column lies."""
    return start * (start // _WIDTH + 1) // 2


@compiled
def _unfold(strips: Floats, whole: Array, start: int, top: int, square: Array) -> None:
    """Fill in a strip's own rows: from that strip on its side, then from each later one."""
    for first in range(0, start, _WIDTH):
        for s in range(_WIDTH):
            values, copy = strips[top + first + s], square[s]
            for t in range(_WIDTH):
                copy[t] = values[t]
        for t in range(_WIDTH):
            row = whole[start + t, first:]
            for s in range(_WIDTH):
                row[s] = square[s, t]
    for later in range(start, len(whole), _WIDTH):
        for s in range(start, start + _WIDTH):
            row, values = whole[s, later:], strips[top + s]
            for t in range(_WIDTH):
                row[t] = values[t]
        top += later + _WIDTH


@compiled
def _times(strips: Floats, weights: Floats, sums: Floats, down: Floats) -> None:
    top = 0
    for start in range(0, weights.size, _WIDTH):
        across = weights[start : start + _WIDTH]
        for t in range(_WIDTH):
            down[t] = 0.0
        half = (start + _WIDTH) // 2  # two streams are read faster than one
        for s in range(half):
            upper, lower, a, b = strips[top + s], strips[top + half + s], 0.0, 0.0
            upper_weight, lower_weight = weights[s], weights[half + s]
            for t in range(_WIDTH):
                down[t] += upper_weight * upper[t] + lower_weight * lower[t]
                a += across[t] * upper[t]
                b += across[t] * lower[t]
            sums[s] += a
            sums[half + s] += b
        for t in range(_WIDTH):
            sums[start + t] = down[t]  # this already has the square on the diagonal
        top += start + _WIDTH
