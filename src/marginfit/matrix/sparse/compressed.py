"""One orientation of a sparse matrix: its rows or its columns, called segments."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.base import Segments
from marginfit.matrix.sparse import loops
from marginfit.runtime.arrays import Array, Floats, Indices, read_only
from marginfit.runtime.cached import cached_property
from marginfit.runtime.threads import checkpoint, cores, count_parts, count_threads
from marginfit.runtime.vectors import contiguous, share_in_use, summed

# Outer products are added this many entries at a time, so that Ctrl-C is not kept waiting.
_PAIRS_PER_CALL = 1e8
# An entry takes as long as this many of a dense product, and moving one to the transpose so many.
_ENTRY_WORK, _TRANSPOSING_WORK = 2, 4
_SAMPLE = 200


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
        parts = count_parts(self.n_entries / 2)
        disorder = loops.count_disorder(parts, self.positions, self.starts, self.length)
        if disorder == math.inf:
            raise ValueError(
                f"The sparse matrix has an index outside its shape {self.matrix.shape}. "
                "Build it again with a shape that holds every index."
            )
        return not disorder

    def dot_each(self, vector: Floats, *, squared: bool = False) -> Floats:
        parts, out = count_parts(_ENTRY_WORK * self.n_entries), np.empty(self.count)
        loops.dot_each(parts, self._arrays, vector, squared, out)
        return out

    def dot_each_block(self, block: Array) -> Array:
        """In the type of the block."""
        parts = count_parts(self.n_entries * (_ENTRY_WORK + block.shape[1] / 4))
        out = np.empty((self.count, block.shape[1]), block.dtype)
        loops.dot_each_block(parts, self._arrays, contiguous(block), out)
        return out

    def add_up(self, factors: Floats, *, squared: bool = False) -> Floats:
        work = _ENTRY_WORK * self.n_entries * self._share_in_use(factors)
        return summed(loops.add_up, work, (self.length,), self._arrays, factors, squared)

    def outer_products(self, factors: Floats, out: Floats, crosswise: Compressed | None) -> None:
        """Put Σ factors[s] · segment s ⊗ segment s in the first corner of ``out``, which is zero.

        With the same matrix ``crosswise``, each row of the result is summed in one go.
        """
        runs, corner = 1 + int(self.n_pairs / _PAIRS_PER_CALL), out[: self.length, : self.length]
        work = _ENTRY_WORK * self.n_pairs * share_in_use(factors) / runs
        for run in range(runs):
            checkpoint()
            if crosswise is None:
                given = self._arrays, factors, run, runs
                corner += summed(loops.outer_products, work, corner.shape, *given)
            else:
                both = self._arrays, crosswise._arrays
                loops.fill_rows(count_parts(work), *both, factors, run, runs, out)
        loops.mirror_lower_triangle(count_parts(out.size), out)

    def outer_products_times(self, factors: Floats, block: Floats) -> Floats:
        """``outer_products(factors) @ block``, in float32 and padded to whole vector registers."""
        width, unit = block.shape[1], float(max(block.max(), -block.min(), 1e-300))
        padded = np.empty((self.length, -(-width // 8) * 8), np.float32)
        loops.copy_rows(1.0 / unit, contiguous(block), padded)
        given = self.n_entries * width, padded.shape, self._arrays, factors, padded
        total = summed(loops.outer_products_times, *given, dtype=np.float32)
        loops.copy_rows(unit, total, out := np.empty(block.shape))
        return out

    def take(self, chosen: Indices) -> Compressed:
        """Some of the segments."""
        starts = self._starts_of(chosen)
        if (parts := count_parts(_ENTRY_WORK * starts[-1])) == 1:
            by_rows = self.matrix.format == "csr"
            return Compressed(self.matrix[chosen] if by_rows else self.matrix[:, chosen])
        values, positions = self._space(int(starts[-1]), self.values.dtype)
        copy = values, positions, starts
        loops.copy_whole(parts, self._arrays, chosen, None, copy)
        return _compressed(self.matrix.format, self.length, *copy)

    def scaled(self, chosen: Indices, scale: Floats) -> Segments:
        starts = self._starts_of(chosen)
        copy = *self._space(int(starts[-1]), np.float64), starts
        if (parts := count_parts(_ENTRY_WORK * starts[-1])) > 1 and scale.all():
            loops.copy_whole(parts, self._arrays, chosen, scale, copy)
        else:
            loops.copy_scaled(self._arrays, chosen, scale, copy)
        return Segments(*copy)

    def crosswise(self) -> Compressed:
        """The same matrix in the other format."""
        other = "csc" if self.matrix.format == "csr" else "csr"
        parts = count_threads(_TRANSPOSING_WORK * self.n_entries)
        parts = min(parts, self.n_entries // max(self.count, 1))  # each looks into every segment
        if parts <= 1 or self.count > np.iinfo(self.matrix.indices.dtype).max:
            return Compressed(self.matrix.asformat(other))
        starts = np.append(0, self.count_positions().cumsum())
        copy = *self._space(self.n_entries, self.values.dtype), starts
        loops.transpose(parts, self._arrays, starts.copy(), copy)
        return _compressed(other, self.count, *copy)

    def count_positions(self) -> Indices:
        given = self.n_entries, (self.length,), self.positions[: self.n_entries]
        return summed(loops.count_positions, *given, dtype=np.intp)

    def _share_in_use(self, factors: Floats) -> float:
        """Of the entries. The columns that a model uses tend to be the long ones."""
        return share_in_use(factors[self._sampled_segments]) if cores() > 1 else 1.0

    @cached_property
    def _sampled_segments(self) -> Indices:
        entries = np.arange(0, self.n_entries, 1 + self.n_entries // _SAMPLE, dtype=np.uint64)
        return np.asarray(self.starts.searchsorted(entries, "right") - 1)

    def _starts_of(self, chosen: Indices) -> Indices:
        starts = np.zeros(len(chosen) + 1, np.intp)
        np.cumsum(self.matrix.indptr[chosen + 1] - self.matrix.indptr[chosen], out=starts[1:])
        return starts

    def _space(self, n_entries: int, dtype: Any) -> tuple[Array, Array]:
        return np.empty(n_entries, dtype), np.empty(n_entries, self.positions.dtype)


def _compressed(
    form: str, length: int, values: Array, positions: Array, starts: Indices
) -> Compressed:
    indices, count = positions.view(f"i{positions.itemsize}"), len(starts) - 1
    if starts[-1] > np.iinfo(indices.dtype).max:
        indices = indices.astype(np.int64)
    matrix = sp.csr_array((count, length)) if form == "csr" else sp.csc_array((length, count))
    # The constructor would read all the indices again, to choose their type.
    matrix.data, matrix.indices, matrix.indptr = values, indices, starts.astype(indices.dtype)
    return Compressed(matrix)
