"""X as blocks of rows on a Dask cluster. Each product is one pass: a task per block, and a sum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.base import Matrix, RowSample
from marginfit.matrix.dask.cluster import memory_for_blocks
from marginfit.matrix.dask.row_array import RowArray, apply, deferred_sums, total
from marginfit.matrix.dask.statistics import BlockStatistics, common_offsets, full_columns
from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.qr import upper_triangle
from marginfit.matrix.sparse.compressed import Compressed
from marginfit.matrix.sparse.matrix import Sparse
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.cached import cached_property

_BYTES_PER_ENTRY = 12  # in a sparse block; a dense one takes less


class RowBlocks(Matrix):
    """Row arrays stand where the other matrices take and return arrays with an entry per row."""

    def __init__(
        self,
        blocks: RowArray,
        offsets: Floats,
        n_entries: float,
        gram_work: float,
        statistics: RowArray | None = None,
    ) -> None:
        """``blocks`` holds float arrays or canonical CSR matrices, none empty."""
        self.blocks, self.offsets, self._statistics = blocks, offsets, statistics
        self.n_entries, self.gram_work = int(n_entries), gram_work
        self.shape = len(blocks), len(offsets)
        self.is_reread = not blocks.is_kept  # whether each pass makes the blocks again

    @classmethod
    def of(
        cls,
        blocks: RowArray,
        statistics: RowArray,
        known: Sequence[BlockStatistics],
        *,
        centre: bool,
    ) -> RowBlocks:
        """The statistics already ``known`` settle the offsets, and speak for the others."""
        offsets = common_offsets(known) if centre else np.zeros_like(known[0].offsets)
        growth = len(blocks) / sum(each.n_rows for each in known)
        n_entries = growth * sum(each.n_entries for each in known)
        gram_work = growth * sum(each.gram_work for each in known)
        if not blocks.is_kept:
            blocks = apply(BlockStatistics.confirm, statistics, blocks)
        return cls(blocks, offsets, n_entries, gram_work, statistics)

    @cached_property
    def squares(self) -> Floats:
        if self._statistics is None:
            return super().squares
        return cast(Floats, total(BlockStatistics.squares_about, self._statistics, self.offsets))

    def sample(self, one_in: int, ample_rows: int) -> RowSample | None:
        """Some rows of some blocks. They are held in memory if they fit."""
        chosen = range(one_in // 2 - 1, len(self.blocks.lengths), one_in)
        if not (self.is_reread and chosen):
            return None
        stride = max(self.shape[0] // (one_in * ample_rows), 1)
        blocks = self.blocks.some_blocks(chosen).every_nth_row(stride)
        share = len(blocks) / len(self.blocks)
        if _BYTES_PER_ENTRY * share * self.n_entries <= memory_for_blocks():
            blocks.keep()
        matrix = RowBlocks(blocks, self.offsets, share * self.n_entries, share * self.gram_work)
        return RowSample(matrix, lambda rows: rows.some_blocks(chosen).every_nth_row(stride).keep())

    def keep(self, rows: Floats) -> Floats:
        return cast(Floats, cast(RowArray, rows).keep())

    def prefetch(self, ask: Callable[[], object]) -> object:
        if not self.is_reread:
            return None
        with deferred_sums() as batch:
            ask()
        return batch

    def total(self, function: Callable[..., Floats], *arguments: Any) -> Floats:
        """The sum of ``function(block, *arguments)`` over the blocks, in one pass."""
        return cast(Floats, total(function, self._matrices(), *arguments))

    def zeros(self, trailing: tuple[int, ...]) -> Floats:
        lengths = RowArray(self.blocks.lengths, (), blocks=self.blocks.lengths)
        return cast(Floats, apply(_zeros, lengths, trailing, trailing=trailing))

    def matvec(self, weights: Floats) -> Floats:
        scores = apply(_call, self._matrices(), "matvec", {}, weights, trailing=weights.shape[1:])
        return cast(Floats, scores.keep_when_computed() if self.is_reread else scores.keep())

    def rmatvec(self, duals: Floats) -> Floats:
        return self._sum("rmatvec", duals, (self.shape[1], *duals.shape[1:]))

    def gram(self, curvature: Floats, *, ones: bool, rough: bool) -> Floats:
        return self._sum("gram", curvature, (self.shape[1] + ones,) * 2, ones=ones, rough=rough)

    def gram_diagonal(self, curvature: Floats) -> Floats:
        return self._sum("gram_diagonal", curvature, (self.shape[1], *curvature.shape[1:]))

    def triangle(self, roots: Floats, *, ones: bool) -> Floats:
        triangles = apply(_call, self._matrices(), "triangle", {"ones": ones}, roots)
        return upper_triangle(triangles.collect())

    def take_columns(self, columns: Indices) -> RowBlocks:
        # With no columns, as for a lone intercept, there is no need to read X.
        blocks: Any = apply(_columns, self.blocks, columns) if len(columns) else self.zeros((0,))
        part = RowBlocks(blocks, self.offsets[columns], *self.work_on(columns))
        part.squares = self.squares[columns] if len(columns) else np.empty(0)
        part.is_reread = self.is_reread and len(columns) > 0
        return part

    def _sum(self, method: str, operand: Any, shape: tuple[int, ...], **options: bool) -> Floats:
        """It has its shape even while it is deferred."""
        return np.full(shape, self.total(_call, method, options, operand))

    def _matrices(self) -> RowArray:
        return apply(_local, self.blocks, self.offsets)


def _local(block: Any, offsets: Floats) -> Matrix:
    if not sp.issparse(block):
        return Dense(block, offsets)
    # Offsets that were taken from a dense first block may fall on this one's gaps.
    if offsets.any() and offsets[~full_columns(block)].any():
        return Dense(block.toarray(), offsets)
    return Sparse.less(Compressed(block), offsets)


def _call(matrix: Matrix, method: str, options: dict[str, bool], vector: Floats) -> Any:
    return getattr(matrix, method)(np.require(vector, requirements=["C", "W"]), **options)


def _zeros(length: int, trailing: tuple[int, ...]) -> Floats:
    return np.zeros((length, *trailing))


def _columns(block: Any, columns: Indices) -> Any:
    return block[:, columns]
