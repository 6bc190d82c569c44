"""Kernel values computed on demand, in tiles that fit the processor's caches."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from marginfit.matrix.gram.loops import (
    EXTRA_PANEL_LINES,
    PRODUCT,
    dense_tile,
    product_tile,
    sparse_tile,
)
from marginfit.matrix.gram.points import WIDE, Frame, Points
from marginfit.runtime.arrays import Array, Floats, Indices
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


@dataclass(frozen=True)
class Tiles:
    """A Gram matrix that is never held: each value is computed when it is asked for."""

    frame: Frame
    sources: Points
    targets: Points

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.sources.values.dtype

    @cached_property
    def work(self) -> float:
        if self.sources.columns is None:
            return self.sources.width + _FINISHING_WORK
        # Each term has a load of its own, from further away if the panel is large.
        per_term = 2.0 if self.sources.width < 4096 else 6.0
        return per_term * len(self.sources.values) / len(self.sources.offsets) + _FINISHING_WORK

    @cached_property
    def uses_blas(self) -> bool:
        dense = self.sources.columns is None
        return dense and self.frame.term == PRODUCT and self.sources.width >= WIDE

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
        self._run(sources, targets, np.empty(0, self.dtype), np.empty(0), out)

    def apply(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        sums, no_block = np.zeros(whole_packs(len(targets))), np.empty((0, 0), self.dtype)
        is_fused = self.sources.columns is None and not self.uses_blas
        if is_fused and self._is_symmetric(sources, targets) and len(targets) > 2 * _STRIP:
            self._apply_symmetric(sources, weights, sums)
        else:
            self._run(sources, targets, weights.astype(self.dtype), sums, no_block)
        return sums[: len(targets)]

    def _is_symmetric(self, sources: Indices, targets: Indices) -> bool:
        return sources is targets and self.sources is self.targets

    def _apply_symmetric(self, rows: Indices, weights: Floats, sums: Floats) -> None:
        """A strip of targets meets the sources up to its own end, and returns what the earlier
        ones gain from it."""
        padded, no_block = np.zeros(len(sums), self.dtype), np.empty((0, 0), self.dtype)
        padded[: len(rows)] = weights
        frame, points = self.frame, self.sources

        def strip(start: int) -> Floats:
            stop, gains = min(start + _STRIP, len(rows)), np.zeros(start)
            dense_tile(
                frame.term, frame.degree, frame.factor,
                points.values, points.offsets, rows[start:stop],
                points.values, points.offsets, rows[:stop],
                padded[:stop], self._panel(points.width), sums, no_block, start, padded, gains,
            )  # fmt: skip
            return gains

        starts = range(0, len(rows), _STRIP)
        for first in range(0, len(starts), _STRIPS_AT_ONCE):
            checkpoint()
            for gains in side_by_side(strip, starts[first : first + _STRIPS_AT_ONCE][::-1]):
                sums[: len(gains)] += gains

    def _run(
        self, sources: Indices, targets: Indices, weights: Array, sums: Floats, out: Array
    ) -> None:
        """Share the targets out in stripes. Each target's sum is in the order of the sources."""
        work = len(sources) * len(targets) * self.work
        if work == 0.0:
            return
        lanes_used = cores() if work >= _LEAST_SHARED_WORK else 1
        # Each stripe clears a panel, which for very wide rows is work in itself.
        is_fine = lanes_used > 1 and self.sources.width < len(sources)
        at_once = _SHARED_WORK_AT_ONCE if is_fine else _MOST_WORK_AT_ONCE
        count = lanes_used * int(1 + work // (lanes_used * at_once))
        length = whole_packs(-(-len(targets) // count))
        if self.uses_blas:
            length = min(whole_packs(-(-len(targets) // lanes_used)), _BLAS_TILE)
        fill = self._fill_by_blas if self.uses_blas else self._fill

        def stripe(start: int) -> None:
            fill(sources, targets[start : start + length], weights, sums, out, start)

        side_by_side(stripe, range(0, len(targets), length))

    def _fill(
        self, sources: Indices, targets: Indices, weights: Array, sums: Floats, out: Array, at: int
    ) -> None:
        source, target, frame = self.sources, self.targets, self.frame
        panel = self._panel(source.width)
        if source.columns is None:
            dense_tile(
                frame.term, frame.degree, frame.factor,
                target.values, target.offsets, targets,
                source.values, source.offsets, sources,
                weights, panel, sums, out, at, weights, sums[:0],
            )  # fmt: skip
            return
        assert target.columns is not None
        assert target.starts is not None
        assert source.starts is not None
        sparse_tile(
            frame.term, frame.degree, frame.factor,
            target.values, target.columns, target.starts, target.offsets, targets,
            source.values, source.columns, source.starts, source.offsets, sources,
            weights, panel, sums, out, at,
        )  # fmt: skip

    def _fill_by_blas(
        self, sources: Indices, targets: Indices, weights: Array, sums: Floats, out: Array, at: int
    ) -> None:
        targets = padded_to_packs(targets)
        turned, offsets = _rows(self.targets.values, targets).T, self.targets.offsets[targets]
        for start in range(0, len(sources), _BLAS_TILE):
            checkpoint()
            rows = sources[start : start + _BLAS_TILE]
            product_tile(
                self.frame.degree, self.frame.factor, _rows(self.sources.values, rows) @ turned,
                offsets, self.sources.offsets[rows], weights[start : start + _BLAS_TILE],
                self._panel(0), sums, out[start:], at,
            )  # fmt: skip

    def _panel(self, width: int) -> Array:
        panel = aligned(width + EXTRA_PANEL_LINES, lanes(self.sources.values), self.dtype)
        panel.fill(0.0)
        return panel

    def _fill_symmetric(self, rows: Indices, out: Array) -> None:
        """Compute the tiles on and above the diagonal, and mirror them."""
        side = min(_BLAS_TILE, max(2 * MOST_LANES, whole_packs(len(rows) // 4)))
        no_weights, no_sums = np.empty(0, self.dtype), np.empty(0)
        fill = self._fill_by_blas if self.uses_blas else self._fill

        def tile(corner: tuple[int, int]) -> None:
            down, across = (slice(start, min(start + side, len(rows))) for start in corner)
            fill(rows[down], rows[across], no_weights, no_sums, out[down], corner[1])
            if down != across:
                out[across, down] = out[down, across].T

        starts = range(0, len(rows), side)
        side_by_side(
            tile, [(down, across) for down in starts for across in starts if down <= across]
        )


def padded_to_packs(rows: Indices) -> Indices:
    """The rows, with the last repeated until they make whole packs."""
    missing = -len(rows) % MOST_LANES
    return np.concatenate([rows, rows[-1:].repeat(missing)]) if missing else rows


def _rows(values: Array, rows: Indices) -> Array:
    """``values[rows]``, without a copy if the rows are consecutive."""
    consecutive = (np.diff(rows) == 1).all()
    return values[rows[0] : rows[-1] + 1] if consecutive else values[rows]
