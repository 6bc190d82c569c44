"""Kernel values computed on demand, in tiles that fit the processor's caches."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from marginfit.matrix.gram.loops import (
    FIRST_COLUMN,
    PRODUCT,
    dense_tile,
    product_tile,
    sparse_tile,
)
from marginfit.matrix.gram.points import WIDE, Layout, Points
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.packs import MOST_LANES, aligned, lanes, whole_packs
from marginfit.runtime.threads import checkpoint, cores, side_by_side

# Work is counted in multiply-adds. Finishing a value costs about this many.
_FINISHING_WORK = 10.0
# And mirroring it, to the other side of the diagonal, this many.
_MIRRORING_WORK = 80.0
# A second thread pays from here on, and Ctrl-C is looked for at least this often.
_LEAST_SHARED_WORK, _MOST_WORK_AT_ONCE = 8e6, 1e9
# Threads take small stripes in turn, so that one slow core does not hold up the others.
_SHARED_WORK_AT_ONCE = 6e7
_BLAS_TILE = 512
# A symmetric product takes strips of at most this many targets, and so many strips at a time.
_STRIP, _STRIPS_AT_ONCE = 128, 32
_NO_SUMS = np.empty(0)


class Gram(Protocol):
    """The kernel values between some source rows and some target rows, however they are got."""

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def work(self) -> float:
        """The time that one value takes, in multiply-adds."""

    def block(self, sources: Indices, targets: Indices) -> Array:
        """K[sources, targets], contiguous if the targets make whole packs."""

    def apply(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        """weights @ K[sources, targets]."""


class _Output(NamedTuple):
    """Where a tile's values go: see ``loops``. Targets are counted from ``start``."""

    weights: Array
    sums: Floats
    block: Array
    start: int
    source_sums: Floats


@dataclass(frozen=True)
class Tiles:
    """A Gram matrix that is never held: each value is computed when it is asked for."""

    layout: Layout
    sources: Points
    targets: Points

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return self.sources.values.dtype

    @cached_property
    def _no_block(self) -> Array:
        return np.empty((0, 0), self.dtype)

    @cached_property
    def work(self) -> float:
        if self.sources.columns is None:
            return self.sources.width + _FINISHING_WORK
        # Each term has a load of its own, from further away if the panel is large.
        per_term = 1.5 if self.sources.width < 256 else 3.0
        return per_term * len(self.sources.values) / len(self.sources.offsets) + _FINISHING_WORK

    @cached_property
    def uses_blas(self) -> bool:
        dense = self.sources.columns is None
        return dense and self.layout.term is PRODUCT and self.sources.width >= WIDE

    def in_float32(self) -> Tiles:
        """The same square matrix at twice the speed."""
        points = self.sources.in_float32()
        return replace(self, sources=points, targets=points)

    def block(self, sources: Indices, targets: Indices) -> Array:
        out = aligned(len(sources), whole_packs(len(targets)), self.dtype)
        mirroring_pays = self.uses_blas or (
            self.work > _MIRRORING_WORK and out.size > _BLAS_TILE**2
        )
        if mirroring_pays and self._is_symmetric(sources, targets):
            self._fill_symmetric(sources, out)
        else:
            self.write(sources, targets, out)
        return out[:, : len(targets)]

    def write(self, sources: Indices, targets: Indices, out: Array) -> None:
        """Put K[sources, targets] in a contiguous array whose rows are whole packs."""
        self._in_stripes(sources, targets, self._into(out))

    def apply(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        sums = np.zeros(whole_packs(len(targets)))
        if len(targets) > 2 * _STRIP and self._is_symmetric(sources, targets):
            self._apply_symmetric(sources, weights, sums)
        else:
            output = _Output(weights.astype(self.dtype), sums, self._no_block, 0, _NO_SUMS)
            self._in_stripes(sources, targets, output)
        return sums[: len(targets)]

    def _into(self, block: Array, start: int = 0) -> _Output:
        return _Output(np.empty(0, self.dtype), _NO_SUMS, block, start, _NO_SUMS)

    def _is_symmetric(self, sources: Indices, targets: Indices) -> bool:
        return sources is targets and self.sources is self.targets

    def _apply_symmetric(self, rows: Indices, weights: Floats, sums: Floats) -> None:
        """A strip of targets meets the sources up to its own end, and returns what the earlier
        ones gain from it."""
        width, padded = _BLAS_TILE if self.uses_blas else _STRIP, np.zeros(len(sums), self.dtype)
        padded[: len(rows)] = weights  # those of the targets are read in whole packs

        def strip(start: int) -> Floats:
            stop, gains = start + width, np.zeros(start)
            output = _Output(padded[:stop], sums, self._no_block, start, gains)
            self._fill(rows[:stop], rows[start:stop], output)
            return gains

        starts = range(0, len(rows), width)
        for first in range(0, len(starts), _STRIPS_AT_ONCE):
            checkpoint()
            for gains in side_by_side(strip, starts[first : first + _STRIPS_AT_ONCE][::-1]):
                sums[: len(gains)] += gains

    def _fill_symmetric(self, rows: Indices, out: Array) -> None:
        """Compute the tiles on and above the diagonal, and mirror them."""
        side = min(_BLAS_TILE, max(2 * MOST_LANES, whole_packs(len(rows) // 4)))

        def tile(corner: tuple[int, int]) -> None:
            down, across = (slice(start, min(start + side, len(rows))) for start in corner)
            self._fill(rows[down], rows[across], self._into(out[down], corner[1]))
            if down != across:
                out[across, down] = out[down, across].T

        starts = range(0, len(rows), side)
        side_by_side(
            tile, [(down, across) for down in starts for across in starts if down <= across]
        )

    def _in_stripes(self, sources: Indices, targets: Indices, output: _Output) -> None:
        """Share the targets out among threads. Each target's sum is in the order of the sources."""
        work = len(sources) * len(targets) * self.work
        if work < _LEAST_SHARED_WORK:
            return self._fill(sources, targets, output) if work else None
        threads = cores()
        at_once = _SHARED_WORK_AT_ONCE if threads > 1 else _MOST_WORK_AT_ONCE
        count = threads * int(1 + work // (threads * at_once))
        length = whole_packs(-(-len(targets) // count))
        if self.uses_blas:
            length = min(whole_packs(-(-len(targets) // threads)), _BLAS_TILE)

        def stripe(start: int) -> None:
            self._fill(sources, targets[start : start + length], output._replace(start=start))

        side_by_side(stripe, range(0, len(targets), length))
        return None

    def _fill(self, sources: Indices, targets: Indices, output: _Output) -> None:
        source, target, layout = self.sources, self.targets, self.layout
        if self.uses_blas:
            self._fill_by_blas(sources, targets, output)
        elif target.columns is None:
            dense_tile(
                layout.term, layout.degree, layout.factor,
                target.values, target.offsets, targets,
                source.values, source.offsets, sources, self._panel(source.width), *output,
            )  # fmt: skip
        else:
            assert target.starts is not None
            assert source.starts is not None
            assert source.columns is not None
            sparse_tile(
                layout.term, layout.degree, layout.factor,
                target.values, target.columns, target.starts, target.offsets, targets,
                source.values, source.columns, source.starts, source.offsets, sources,
                np.zeros(source.width, np.uint32), self._panel(1 + target.panel_width), *output,
            )  # fmt: skip

    def _fill_by_blas(self, sources: Indices, targets: Indices, output: _Output) -> None:
        padded, panel = padded_to_packs(targets), self._panel(0)
        right, offsets = _rows(self.targets.values, padded), self.targets.offsets[padded]
        for start in range(0, len(sources), _BLAS_TILE):
            checkpoint()
            rows = sources[start : start + _BLAS_TILE]
            # NumPy halves the work of a matrix times its own transpose.
            is_square = self.sources is self.targets and np.array_equal(rows, targets)
            left = right if is_square else _rows(self.sources.values, rows)
            product_tile(
                self.layout.degree, self.layout.factor, (left @ right.T)[: len(rows)],
                offsets, self.sources.offsets[rows], start, panel, *output,
            )  # fmt: skip

    def _panel(self, width: int) -> Array:
        return aligned(FIRST_COLUMN + width, lanes(self.sources.values), self.dtype)


def padded_to_packs(rows: Indices) -> Indices:
    """The rows, with the last repeated until they make whole packs."""
    missing = -len(rows) % MOST_LANES
    return np.concatenate([rows, rows[-1:].repeat(missing)]) if missing else rows


def _rows(values: Array, rows: Indices) -> Array:
    """``values[rows]``, without a copy if the rows are consecutive."""
    consecutive = (np.diff(rows) == 1).all()
    return values[rows[0] : rows[-1] + 1] if consecutive else values[rows]
