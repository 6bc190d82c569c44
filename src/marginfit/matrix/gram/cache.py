"""Kernel values that are kept: a whole matrix, or the rows that were used last."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from marginfit.matrix.gram.tiles import Tiles, padded_to_packs
from marginfit.runtime.arrays import Array, Floats, Indices, read_only
from marginfit.runtime.jit import compiled
from marginfit.runtime.packs import (
    MOST_LANES,
    add_into,
    aligned,
    filled,
    lanes,
    load,
    spread,
    whole_packs,
)
from marginfit.runtime.threads import in_stripes

# Fetching a value from memory takes as long as this many multiply-adds in registers.
READING_WORK = 20.0
# A row is not worth computing in full for fewer than this share of its values.
_LEAST_SHARE_WANTED = 0.3
_ROWS_AT_ONCE = 512
# Reads on data in memory, per unit of the work that wakes a thread.
_READS_PER_WORK, _PACKED_READS_PER_WORK = 3.0, 8.0
_MOST_READ_PER_WANTED = 6
# The rows that are read side by side. A processor prefetches only a few streams, and the bound on
# float32 sums allows for no more than SOURCES_PER_SUM.
_STREAMS = 8


@dataclass(frozen=True)
class Stored:
    """A Gram matrix that is held in memory, in C order."""

    matrix: Array
    work: float = READING_WORK

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.matrix.dtype

    def block(self, sources: Indices, targets: Indices) -> Array:
        matrix, columns = read_only(self.matrix), targets.view(np.uintp)
        out = aligned(len(sources), len(targets), self.dtype)

        def stripe(start: int, stop: int) -> None:
            _gather(matrix, sources[start:stop], columns, out[start:stop])

        in_stripes(stripe, len(sources), out.size / _READS_PER_WORK)
        return out

    def apply(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        if self.matrix.shape[1] % MOST_LANES == 0:
            # Reading whole packs and dropping the unwanted sums beats picking values one by one.
            pack, is_needed = targets // lanes(self.matrix), np.zeros(self.matrix.shape[1], bool)
            is_needed[pack] = True
            packs = is_needed.nonzero()[0]
            if len(packs) * lanes(self.matrix) <= _MOST_READ_PER_WANTED * len(targets):
                return self._apply_by_packs(sources, weights.astype(self.dtype), packs)[targets]
        matrix, columns = read_only(self.matrix), targets.view(np.uintp)
        sums = np.zeros(len(targets))

        def stripe(start: int, stop: int) -> None:
            _add_rows(matrix, sources, weights, columns[start:stop], sums[start:stop])

        in_stripes(stripe, len(targets), len(sources) * len(targets) / _READS_PER_WORK)
        return sums

    def _apply_by_packs(self, sources: Indices, weights: Array, packs: Indices) -> Floats:
        matrix, sums = read_only(self.matrix), np.zeros(self.matrix.shape[1])

        def stripe(start: int, stop: int) -> None:
            _add_packs(matrix, sources, weights, packs[start:stop], sums)

        in_stripes(
            stripe, len(packs), len(sources) * len(packs) * lanes(matrix) / _PACKED_READS_PER_WORK
        )
        return sums


class RowCache:
    """Keeps the most recently used rows of K[rows, rows]. It serves one thread at a time."""

    work = READING_WORK

    def __init__(self, tiles: Tiles, rows: Indices, capacity: int) -> None:
        self.tiles, self._rows = tiles, rows
        self._column = np.zeros(len(tiles.sources.offsets), np.intp)
        self._column[rows] = np.arange(len(rows))
        self._slot = np.full(len(self._column), -1)
        self._owner, self._last_used = np.full(capacity, -1), np.zeros(capacity, np.intp)
        self._clock = 0
        self._store = Stored(aligned(capacity, whole_packs(len(rows)), tiles.dtype))

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.tiles.dtype

    def block(self, sources: Indices, targets: Indices) -> Array:
        held = self._slot[sources] >= 0
        if 2 * np.count_nonzero(held) < len(sources):
            return self.tiles.block(sources, targets)
        out = self._store.block(np.maximum(self._slot[sources], 0), self._column[targets])
        out[~held] = self.tiles.block(sources[~held], targets)
        return out

    def apply(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        held, columns = self._slot[sources] >= 0, self._column[targets]
        sums = self._read(self._slot[sources[held]], weights[held], columns)
        sources, weights = sources[~held], weights[~held]
        if len(targets) < _LEAST_SHARE_WANTED * len(self._rows):
            return sums + self.tiles.apply(sources, weights, targets)
        batch = min(_ROWS_AT_ONCE, len(self._owner))
        for start in range(0, len(sources), batch):
            part = slice(start, start + batch)
            sums += self._read(self._admit(sources[part]), weights[part], columns)
        return sums

    def _read(self, slots: Indices, weights: Floats, columns: Indices) -> Floats:
        self._clock += 1
        self._last_used[slots] = self._clock
        return self._store.apply(slots, weights, columns)

    def _admit(self, sources: Indices) -> Indices:
        """Compute some rows, in place of those that have waited longest."""
        slots = np.argsort(self._last_used, kind="stable")[: len(sources)]
        evicted = self._owner[slots]
        self._slot[evicted[evicted >= 0]] = -1
        self._store.matrix[slots] = self.tiles.block(sources, padded_to_packs(self._rows))
        self._owner[slots], self._slot[sources] = sources, slots
        return slots


@compiled
def _gather(matrix: Array, rows: Indices, columns: Array, out: Array) -> None:
    """Four rows at a time, so that memory is read in several streams."""
    last = rows.size - 1
    for r in range(0, rows.size, 4):
        s, t, u = min(r + 1, last), min(r + 2, last), min(r + 3, last)
        a, b, c, d = matrix[rows[r]], matrix[rows[s]], matrix[rows[t]], matrix[rows[u]]
        to_a, to_b, to_c, to_d = out[r], out[s], out[t], out[u]
        for k in range(columns.size):
            at = columns[k]
            to_a[k], to_b[k], to_c[k], to_d[k] = a[at], b[at], c[at], d[at]


@compiled
def _add_packs(matrix: Array, rows: Indices, weights: Array, packs: Indices, sums: Floats) -> None:
    for run in range(0, rows.size, _STREAMS):
        for index in range(packs.size):
            first, total = packs[index] * lanes(matrix), filled(matrix, 0.0)
            for r in range(run, min(run + _STREAMS, rows.size)):
                total = total + load(matrix, rows[r] * matrix.shape[1] + first) * spread(weights, r)
            add_into(sums, first, total)


@compiled
def _add_rows(matrix: Array, rows: Indices, weights: Floats, columns: Array, sums: Floats) -> None:
    """Four rows at a time, which quarters the traffic to the columns and the sums."""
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
