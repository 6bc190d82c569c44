"""X as blocks of rows on a Dask cluster. Each product is one pass: a task per block, and a sum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.base import Matrix
from marginfit.matrix.dask.cluster import memory_for_blocks
from marginfit.matrix.dask.row_array import RowArray, apply, total
from marginfit.matrix.dask.statistics import Survey, common_offsets, full_columns
from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.qr import upper_triangle
from marginfit.matrix.sparse.compressed import Compressed
from marginfit.matrix.sparse.matrix import Sparse
from marginfit.runtime.arrays import Floats, Indices

_BYTES_PER_ENTRY = 12  # in a sparse block; a dense one takes less


class RowBlocks:
    """Row arrays stand where the other storages take and return arrays with an entry per row."""

    skips_rows = False

    def __init__(
        self,
        blocks: RowArray,
        offsets: Floats,
        n_entries: float,
        gram_work: float,
        surveys: RowArray | None = None,
    ) -> None:
        """``blocks`` holds float arrays or canonical CSR matrices, none empty."""
        self.blocks, self.offsets, self._surveys = blocks, offsets, surveys
        self.n_entries, self.gram_work = int(n_entries), gram_work
        self.shape = len(blocks), len(offsets)
        self.is_reread = not blocks.is_kept  # whether each pass makes the blocks again

    @classmethod
    def of(
        cls, blocks: RowArray, surveys: RowArray, known: Sequence[Survey], *, centre: bool
    ) -> RowBlocks:
        """The surveys that are already ``known`` settle the offsets, and speak for the others."""
        offsets = common_offsets(known) if centre else np.zeros_like(known[0].offsets)
        growth = len(blocks) / sum(each.n_rows for each in known)
        n_entries = growth * sum(each.n_entries for each in known)
        gram_work = growth * sum(each.gram_work for each in known)
        if not blocks.is_kept:
            blocks = apply(Survey.confirm, surveys, blocks)
        return cls(blocks, offsets, n_entries, gram_work, surveys)

    @cached_property
    def squares(self) -> Floats:
        if self._surveys is None:
            return self.gram_diagonal(self.zeros(()) + 1.0)
        return cast(Floats, total(Survey.squares_about, self._surveys, self.offsets))

    def sample(self, chosen: Sequence[int], stride: int) -> RowBlocks:
        """Some rows of some blocks. They are held in memory if they fit."""
        blocks = self.blocks.some_blocks(chosen).every_nth_row(stride)
        share = len(blocks) / len(self.blocks)
        if _BYTES_PER_ENTRY * share * self.n_entries <= memory_for_blocks():
            blocks.keep()
        return RowBlocks(blocks, self.offsets, share * self.n_entries, share * self.gram_work)

    def total(self, function: Callable[..., Floats], *arguments: Any) -> Floats:
        """The sum of ``function(storage, *arguments)`` over the blocks, in one pass."""
        return cast(Floats, total(function, self._stored(), *arguments))

    def zeros(self, trailing: tuple[int, ...]) -> Floats:
        lengths = RowArray(self.blocks.lengths, (), blocks=self.blocks.lengths)
        return cast(Floats, apply(_zeros, lengths, trailing, trailing=trailing))

    def work_on(self, columns: Indices) -> tuple[float, float]:
        share = len(columns) / max(self.shape[1], 1)
        return self.n_entries * share, self.gram_work * share**2

    def matvec(self, weights: Floats) -> Floats:
        scores = apply(_call, self._stored(), "matvec", {}, weights, trailing=weights.shape[1:])
        return cast(Floats, scores.keep_when_computed() if self.is_reread else scores.keep())

    def rmatvec(self, duals: Floats) -> Floats:
        return self._sum("rmatvec", duals, (self.shape[1], *duals.shape[1:]))

    def gram(self, curvature: Floats, *, ones: bool, rough: bool) -> Floats:
        return self._sum("gram", curvature, (self.shape[1] + ones,) * 2, ones=ones, rough=rough)

    def gram_diagonal(self, curvature: Floats) -> Floats:
        return self._sum("gram_diagonal", curvature, (self.shape[1], *curvature.shape[1:]))

    def triangle(self, roots: Floats, *, ones: bool) -> Floats:
        triangles = apply(_call, self._stored(), "triangle", {"ones": ones}, roots)
        return upper_triangle(triangles.collect())

    def take_columns(self, columns: Indices) -> RowBlocks:
        # With no columns, as for a lone intercept, there is no need to read X.
        blocks: Any = apply(_columns, self.blocks, columns) if len(columns) else self.zeros((0,))
        part = RowBlocks(blocks, self.offsets[columns], *self.work_on(columns))
        part.squares = self.squares[columns] if len(columns) else np.empty(0)
        part.is_reread = self.is_reread and len(columns) > 0
        return part

    def _sum(self, method: str, operand: Any, shape: tuple[int, ...], **options: bool) -> Floats:
        """It has its shape even in a rehearsal."""
        return np.full(shape, self.total(_call, method, options, operand))

    def _stored(self) -> RowArray:
        return apply(_storage, self.blocks, self.offsets)


def _storage(block: Any, offsets: Floats) -> Matrix:
    if not sp.issparse(block):
        return Dense(block, offsets)
    # Offsets that were taken from a dense first block may fall on this one's gaps.
    if offsets.any() and offsets[~full_columns(block)].any():
        return Dense(block.toarray(), offsets)
    return Sparse.less(Compressed(block), offsets)


def _call(storage: Matrix, method: str, options: dict[str, bool], vector: Floats) -> Any:
    return getattr(storage, method)(np.require(vector, requirements=["C", "W"]), **options)


def _zeros(length: int, trailing: tuple[int, ...]) -> Floats:
    return np.zeros((length, *trailing))


def _columns(block: Any, columns: Indices) -> Any:
    return block[:, columns]
