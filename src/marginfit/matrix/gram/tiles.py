"""Kernel values computed on demand, in tiles that fit the processor's caches."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from marginfit.matrix.gram.base import READING_WORK, Gram, Rounding
from marginfit.matrix.gram.loops import FIRST_COLUMN, PRODUCT, dense_tile, product_tile, sparse_tile
from marginfit.matrix.gram.points import Layout, Points
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.packs import MOST_LANES, PACKS_IN_REGISTERS, aligned, lanes, whole_packs
from marginfit.runtime.threads import checkpoint, cores, count_threads, side_by_side

# Work is counted in multiply-adds. Finishing a value costs about this many.
_FINISHING_WORK = 10.0
# And mirroring it, to the other side of the diagonal, this many.
_MIRRORING_WORK = 80.0
# A second thread pays from here on, and Ctrl-C is looked for at least this often.
_LEAST_SHARED_WORK, _MOST_WORK_AT_ONCE = 8e6, 1e9
_FEWEST_MIRRORED_ROWS, _MIRRORED_SIDE = 128, 512
# From this many dense columns on, a panel outgrows the cache and BLAS is faster. With AVX-512,
# several sources share each load from the next cache, and that comes far later.
_WIDE = 2000 if PACKS_IN_REGISTERS >= 8 else 96
_BLAS_SIDE = 512
_SYMMETRIC_STRIPE, _MOST_PARTIAL_SUMS = 128, 32
_NO_SUMS = np.empty(0)


class _Output(NamedTuple):
    """Where a tile's values go: see ``loops``. Targets are counted from ``start``."""

    weights: Array
    sums: Floats
    block: Array
    start: int = 0
    mirrored: int = 0


@dataclass(frozen=True)
class Tiles(Gram):
    """A Gram matrix that is never held: each value is computed when it is asked for."""

    layout: Layout
    sources: Points
    targets: Points

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return self.sources.values.dtype

    @cached_property
    def rounding(self) -> Rounding:
        unit = float(np.finfo(self.dtype).eps) / 2.0
        return Rounding(self.sources.size, self.sources.roundoffs, unit, self.layout.is_expanded)

    @cached_property
    def work(self) -> float:
        if self.sources.columns is None:
            return self.sources.width + _FINISHING_WORK
        # Each term has a load of its own, from further away if the panel is large.
        per_term = 1.5 if self.sources.width < 256 else 3.0
        return per_term * len(self.sources.values) / len(self.sources.offsets) + _FINISHING_WORK

    @cached_property
    def _uses_blas(self) -> bool:
        is_dense = self.sources.columns is None
        return is_dense and self.layout.term is PRODUCT and self.sources.width >= _WIDE

    @cached_property
    def _no_block(self) -> Array:
        return np.empty((0, 0), self.dtype)

    def in_float32(self) -> Tiles:
        """The same square matrix at twice the speed."""
        values, offsets = self.sources.values, self.sources.offsets
        points = replace(self.sources, values=values.astype("f4"), offsets=offsets.astype("f4"))
        return replace(self, sources=points, targets=points)

    def block(self, sources: Indices, targets: Indices) -> Array:
        out = aligned(len(sources), whole_packs(len(targets)), self.dtype)
        is_symmetric = self._is_symmetric(sources, targets)
        if is_symmetric and self.work > _MIRRORING_WORK and len(sources) > _FEWEST_MIRRORED_ROWS:
            self._fill_symmetric(sources, out)
        else:
            self._in_stripes(sources, targets, self._into(out))
        return out[:, : len(targets)]

    def apply(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        count = len(sources)
        is_large = count > _SYMMETRIC_STRIPE and count**2 * self.work > _LEAST_SHARED_WORK
        if self._is_symmetric(sources, targets) and is_large:
            return self._apply_symmetric(sources, weights)
        sums = np.zeros(whole_packs(len(targets)))
        output = _Output(weights.astype(self.dtype), sums, self._no_block)
        self._in_stripes(sources, targets, output)
        return sums[: len(targets)]

    def _is_symmetric(self, sources: Indices, targets: Indices) -> bool:
        return sources is targets and self.sources is self.targets

    def _apply_symmetric(self, rows: Indices, weights: Floats) -> Floats:
        """A stripe of targets meets only the rows up to its own, and each value serves twice."""
        padded = np.zeros(whole_packs(len(rows)), self.dtype)
        padded[: len(rows)] = weights
        length = _BLAS_SIDE if self._uses_blas else _SYMMETRIC_STRIPE
        starts = range(0, len(rows), length)[::-1]
        work = len(rows) ** 2 * self.work / 2.0
        count = min(len(starts), _MOST_PARTIAL_SUMS, 1 + int(work // _LEAST_SHARED_WORK))

        def partial_sums(first: int) -> Floats:
            sums = np.zeros(len(padded))
            for start in starts[first::count]:
                checkpoint()
                output = _Output(padded, sums, self._no_block, start, start)
                self._fill(rows[: start + length], rows[start : start + length], output)
            return sums

        total: Floats = np.sum(side_by_side(partial_sums, range(count)), axis=0)
        return total[: len(rows)]

    def _into(self, block: Array, start: int = 0) -> _Output:
        return _Output(np.empty(0, self.dtype), _NO_SUMS, block, start)

    def _fill_symmetric(self, rows: Indices, out: Array) -> None:
        """Compute the tiles on and above the diagonal, and mirror them."""
        side = min(_MIRRORED_SIDE, max(2 * MOST_LANES, whole_packs(len(rows) // 4)))

        def tile(corner: tuple[int, int]) -> None:
            down, across = (slice(start, min(start + side, len(rows))) for start in corner)
            self._fill(rows[down], rows[across], self._into(out[down], corner[1]))
            if down != across:
                out[across, down] = out[down, across].T

        side_by_side(tile, list(combinations_with_replacement(range(0, len(rows), side), 2)))

    def _in_stripes(self, sources: Indices, targets: Indices, output: _Output) -> None:
        """Each target's sum is in the order of the sources, whichever thread takes it."""
        work = len(sources) * len(targets) * self.work
        if work == 0:
            return
        if self._uses_blas:
            length = min(whole_packs(math.ceil(len(targets) / cores())), _BLAS_SIDE)

            def stripe(start: int) -> None:
                self._fill(sources, targets[start : start + length], output._replace(start=start))

            side_by_side(stripe, range(0, len(targets), length))
        elif work < _MOST_WORK_AT_ONCE:
            self._fill(sources, targets, output)
        else:
            length = cores() * whole_packs(math.ceil(len(targets) * _MOST_WORK_AT_ONCE / work))
            for start in range(0, len(targets), length):
                checkpoint()
                self._fill(sources, targets[start : start + length], output._replace(start=start))

    def _fill(self, sources: Indices, targets: Indices, output: _Output) -> None:
        if self._uses_blas:
            self._fill_by_blas(sources, targets, output)
            return
        source, target, layout = self.sources, self.targets, self.layout
        parts = count_threads(len(sources) * len(targets) * self.work / READING_WORK)
        counter = np.zeros(1, np.intp)
        if target.columns is None:
            dense_tile(
                parts, counter, self._panels(parts, source.width),
                layout.term, layout.degree, layout.factor,
                target.values, target.offsets, targets,
                source.values, source.offsets, sources, *output,
            )  # fmt: skip
        else:
            assert target.starts is not None
            assert source.starts is not None
            assert source.columns is not None
            sparse_tile(
                parts, counter, self._panels(parts, 1 + target.panel_width),
                layout.term, layout.degree, layout.factor,
                target.values, target.columns, target.starts, target.offsets, targets,
                source.values, source.columns, source.starts, source.offsets, sources,
                np.zeros((parts, source.width), np.uint32), *output,
            )  # fmt: skip

    def _fill_by_blas(self, sources: Indices, targets: Indices, output: _Output) -> None:
        padded, layout = padded_to_packs(targets), self.layout
        right, target_offsets = _take(self.targets.values, padded), self.targets.offsets[padded]
        for start in range(0, len(sources), _BLAS_SIDE):
            checkpoint()
            rows = sources[start : start + _BLAS_SIDE]
            products = _take(self.sources.values, rows) @ right.T
            product_tile(
                layout.degree, layout.factor, products,
                target_offsets, self.sources.offsets[rows], start, self._panels(1, 0)[0], *output,
            )  # fmt: skip

    def _panels(self, count: int, width: int) -> Array:
        lines, step = FIRST_COLUMN + width, lanes(self.sources.values)
        return aligned(count * lines, step, self.dtype).reshape(count, lines, step)


def padded_to_packs(rows: Indices) -> Indices:
    """The rows, with the last repeated until they make whole packs."""
    missing = -len(rows) % MOST_LANES
    return np.concatenate([rows, rows[-1:].repeat(missing)]) if missing else rows


def _take(values: Array, rows: Indices) -> Array:
    """A view of consecutive rows, whose product with themselves NumPy takes in half the time."""
    return values[rows[0] : rows[-1] + 1] if (np.diff(rows) == 1).all() else values[rows]
