"""Kernel values that are held in memory."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from marginfit.matrix.gram.base import Gram, Rounding
from marginfit.matrix.gram.tiles import padded_to_packs
from marginfit.runtime.arrays import Array, Floats, Indices, read_only
from marginfit.runtime.cached import cached_property
from marginfit.runtime.packs import aligned
from marginfit.runtime.threads import count_parts, count_threads, in_parts, stripe_of

_ROUNDOFFS_OF_A_SUM = 8.0


@dataclass(frozen=True)
class Stored(Gram):
    """``matrix`` is in C order. Its values are taken as exact, unless they have an ``origin``."""

    matrix: Array
    origin: Gram | None = None
    prefers_whole_rows = True

    @classmethod
    def copy_of(cls, gram: Gram, rows: Indices) -> Stored:
        padded = padded_to_packs(rows)  # so that tiles give a contiguous block, which is not copied
        return cls(np.ascontiguousarray(gram.block(padded, padded)), gram)

    @cached_property
    def rounding(self) -> Rounding:
        if self.origin is not None:
            return self.origin.rounding
        size = np.sqrt(np.abs(self.matrix.diagonal()))
        return Rounding(size, np.full(len(size), _ROUNDOFFS_OF_A_SUM))

    def block(self, sources: Indices, targets: Indices) -> Array:
        matrix, columns = read_only(self.matrix), targets.view(np.uintp)
        out = aligned(len(sources), len(targets), matrix.dtype)
        _gather(count_parts(out.size), matrix, sources, columns, out)
        return out

    def apply(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        matrix, columns = read_only(self.matrix), targets.view(np.uintp)
        sums, parts = np.zeros(len(targets)), count_threads(len(sources) * len(targets))
        _add_rows(parts, matrix, sources, weights, columns, sums)
        return sums


@in_parts
def _gather(
    part: int, parts: int, matrix: Array, rows: Indices, columns: Array, out: Array
) -> None:
    """Four rows at a time, so that memory is read in several streams."""
    start, stop = stripe_of(rows.size, part, parts)
    rows, out = rows[start:stop], out[start:stop]
    last = rows.size - 1
    for r in range(0, rows.size, 4):
        s, t, u = min(r + 1, last), min(r + 2, last), min(r + 3, last)
        a, b, c, d = matrix[rows[r]], matrix[rows[s]], matrix[rows[t]], matrix[rows[u]]
        to_a, to_b, to_c, to_d = out[r], out[s], out[t], out[u]
        for k in range(columns.size):
            at = columns[k]
            to_a[k], to_b[k], to_c[k], to_d[k] = a[at], b[at], c[at], d[at]


@in_parts
def _add_rows(
    part: int, parts: int, matrix: Array, rows: Indices, weights: Floats,
    columns: Array, sums: Floats,
) -> None:  # fmt: skip
    """Four rows at a time, which quarters the traffic to the columns and the sums."""
    start, stop = stripe_of(columns.size, part, parts)
    columns, sums = columns[start:stop], sums[start:stop]
    whole = rows.size - rows.size % 4
    for r in range(0, whole, 4):
        a, b = np.uintp(rows[r]), np.uintp(rows[r + 1])
        c, d = np.uintp(rows[r + 2]), np.uintp(rows[r + 3])
        wa, wb, wc, wd = weights[r], weights[r + 1], weights[r + 2], weights[r + 3]
        for t in range(columns.size):
            k = columns[t]
            sums[t] += wa * matrix[a, k] + wb * matrix[b, k] + wc * matrix[c, k] + wd * matrix[d, k]
    for r in range(whole, rows.size):
        a, wa = np.uintp(rows[r]), weights[r]
        for t in range(columns.size):
            sums[t] += wa * matrix[a, columns[t]]
