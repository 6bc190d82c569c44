"""One orientation of a sparse matrix: its rows or its columns, called segments."""

from __future__ import annotations

from typing import Any

import numpy as np

from marginfit.matrix.base import Segments
from marginfit.matrix.sparse import loops
from marginfit.runtime.arrays import Array, Floats, Indices, read_only
from marginfit.runtime.cached import cached_property
from marginfit.runtime.threads import checkpoint, in_stripes, side_by_side, sum_of_stripes

# Outer products are added this many entries at a time, so that Ctrl-C is not kept waiting.
_PAIRS_PER_CALL = 1e8


class Compressed:
    def __init__(self, matrix: Any) -> None:
        """``matrix`` is a SciPy CSR or CSC array."""
        self.matrix = matrix
        self.count, self.length = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
        indices = np.ascontiguousarray(matrix.indices)
        self.values = read_only(np.ascontiguousarray(matrix.data))
        self.positions = read_only(indices.view(f"u{indices.itemsize}"))
        self.starts = matrix.indptr.astype(np.uint64)
        self.n_entries = int(self.starts[-1])
        self._arrays = self.values, self.positions, self.starts

    @cached_property
    def n_pairs(self) -> float:
        """The entries of all the segments' outer products, one triangle only."""
        sizes = np.diff(self.matrix.indptr).astype(np.float64)
        return float(sizes @ sizes + self.n_entries) / 2.0

    def is_canonical(self) -> bool:
        """Whether positions rise strictly within each segment."""
        counts = in_stripes(
            lambda a, b: loops.count_disorder(self.positions, self.starts, self.length, a, b),
            self.count,
            self.n_entries / 4,
        )
        if min(counts) < 0:
            raise ValueError(
                f"The sparse matrix has an index outside its shape {self.matrix.shape}. "
                "Build it again with a shape that holds every index."
            )
        return not any(counts)

    def dot_each(self, vector: Floats, *, squared: bool = False) -> Floats:
        out = np.empty(self.count)

        def stripe(start: int, stop: int) -> None:
            loops.dot_each(self._arrays, vector, squared, out, self._span(start, stop))

        in_stripes(stripe, self.n_entries, self.n_entries)
        return out

    def dot_each_block(self, block: Array) -> Array:
        """In the type of the block."""
        block = np.ascontiguousarray(block)
        out = np.zeros((self.count, block.shape[1]), block.dtype)

        def stripe(start: int, stop: int) -> None:
            loops.dot_each_block(self._arrays, block, out, self._span(start, stop))

        in_stripes(stripe, self.n_entries, self.n_entries * (1 + block.shape[1] / 8))
        return out

    def add_up(self, factors: Floats, *, squared: bool = False) -> Floats:
        def stripe(start: int, stop: int) -> Floats:
            out = np.zeros(self.length)
            loops.add_up(self._arrays, factors, squared, out, self._span(start, stop))
            return out

        return sum_of_stripes(stripe, self.n_entries, self.n_entries * self._share_used(factors))

    def outer_products(self, factors: Floats, out: Floats, crosswise: Compressed | None) -> None:
        """Put Σ factors[s] · segment s ⊗ segment s in the first corner of ``out``, which is zero.

        With the same matrix ``crosswise``, each row of the result is summed in one go.
        """
        share = min(_PAIRS_PER_CALL / max(self.n_pairs, 1.0), 1.0)

        def stripe(start: int, stop: int) -> Floats:
            part, batch = np.zeros((self.length, self.length)), max(1, int(self.count * share))
            start, stop = self._span(start, stop)
            for first in range(start, stop, batch):
                checkpoint()
                last = min(first + batch, stop)
                loops.add_outer_products(self._arrays, factors, part, (first, last))
            return part

        if crosswise is None:
            work = self.n_pairs * self._share_used(factors) - self.length**2
            out[: self.length, : self.length] = sum_of_stripes(stripe, self.n_entries, work)
        else:
            given = self._arrays, crosswise._arrays, factors, out
            runs = 8 * int(1.0 / share)
            side_by_side(lambda run: loops.fill_rows(*given, run, runs), range(runs))
        loops.mirror_lower_triangle(out)

    def outer_products_times(self, factors: Floats, block: Floats) -> Floats:
        """``outer_products(factors) @ block``, in float32 and padded to whole vector registers."""
        width, unit = block.shape[1], float(np.abs(block).max()) or 1.0
        padded = np.zeros((self.length, -(-width // 8) * 8), np.float32)
        np.divide(block, unit, out=padded[:, :width])

        def stripe(start: int, stop: int) -> Array:
            out, sums = np.zeros_like(padded), np.empty_like(padded[0])
            span = self._span(start, stop)
            loops.outer_products_times(self._arrays, factors, padded, sums, out, span)
            return out

        total = sum_of_stripes(stripe, self.n_entries, self.n_entries * width / 4)
        return np.multiply(total[:, :width], unit, dtype=np.float64)

    def scaled(self, chosen: Indices, scale: Floats) -> Segments:
        size = int((self.starts[chosen + 1] - self.starts[chosen]).sum())
        values, positions = np.empty(size), np.empty(size, self.positions.dtype)
        starts = np.zeros(len(chosen) + 1, np.intp)
        loops.copy_scaled(self._arrays, chosen, scale, (values, positions, starts))
        return Segments(values, positions, starts)

    def count_positions(self) -> Indices:
        counts = np.zeros(self.length, np.intp)
        loops.count_positions(self.positions[: self.n_entries], counts)
        return counts

    def _share_used(self, factors: Floats) -> float:
        return int(np.count_nonzero(factors != 0.0)) / max(len(factors), 1)

    def _span(self, first_entry: int, end_entry: int) -> tuple[int, int]:
        """The segments that begin in a stripe of entries, so that stripes are equal in work."""
        start = int(self.starts.searchsorted(np.uint64(first_entry))) if first_entry else 0
        if end_entry == self.n_entries:
            return start, self.count
        return start, int(self.starts.searchsorted(np.uint64(end_entry)))
