"""X as blocks of rows on a Dask cluster. Each product is one pass: a task per block, and a sum."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.compressed import Compressed
from marginfit.matrix.dense import Dense
from marginfit.matrix.row_array import RowArray, apply, total
from marginfit.matrix.sparse import Sparse, is_distant
from marginfit.matrix.storage import Storage
from marginfit.matrix.triangle import upper_triangle
from marginfit.runtime.arrays import Floats, Indices, Mask


class Survey(NamedTuple):
    """One block's columns, measured from its own offsets."""

    n_rows: int
    n_entries: int
    gram_work: float
    offsets: Floats
    sums: Floats
    squares: Floats
    is_full: Mask | None  # for a sparse block, the columns with no gaps

    @classmethod
    def of(cls, block: Any, storage: Storage) -> Survey:
        n_rows, n_columns = storage.shape
        full = (
            np.bincount(block.indices, minlength=n_columns) == n_rows
            if sp.issparse(block)
            else None
        )
        sums = storage.rmatvec(np.ones(n_rows))
        work = storage.n_entries, storage.gram_work
        return cls(n_rows, *work, storage.offsets, sums, storage.squares, full)

    def squares_about(self, origin: Floats) -> Floats:
        shift = self.offsets - origin
        return np.maximum(self.squares + shift * (2.0 * self.sums + self.n_rows * shift), 0.0)


@dataclass(frozen=True)
class RowBlocks:
    """Row arrays stand where the other storages take and return arrays with an entry per row."""

    blocks: RowArray  # of float arrays or canonical CSR matrices, none empty
    surveys: Sequence[Survey]
    offsets: Floats
    squares: Floats
    n_entries: int
    gram_work: float
    skips_rows = False

    @classmethod
    def of(cls, blocks: RowArray, surveys: Sequence[Survey], *, centre: bool) -> RowBlocks:
        offsets = np.zeros_like(first := surveys[0].offsets)
        if centre:
            moved = sum(each.sums + each.n_rows * (each.offsets - first) for each in surveys)
            offsets = first + moved / len(blocks)
            if fullness := [each.is_full for each in surveys if each.is_full is not None]:
                spread = np.sqrt(sum(each.squares_about(offsets) for each in surveys) / len(blocks))
                offsets *= np.all(fullness, axis=0) & is_distant(offsets, spread)
        return cls._about(blocks, surveys, offsets)

    @classmethod
    def _about(cls, blocks: RowArray, surveys: Sequence[Survey], offsets: Floats) -> RowBlocks:
        squares = np.sum([each.squares_about(offsets) for each in surveys], axis=0)
        n_entries = sum(each.n_entries for each in surveys)
        gram_work = sum(each.gram_work for each in surveys)
        return cls(blocks, surveys, offsets, squares, n_entries, gram_work)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.blocks), len(self.offsets)

    def some_blocks(self, chosen: Sequence[int]) -> RowBlocks:
        surveys = [self.surveys[index] for index in chosen]
        return self._about(self.blocks.some_blocks(chosen), surveys, self.offsets)

    def zeros(self, trailing: tuple[int, ...]) -> Floats:
        lengths = RowArray(self.blocks.lengths, (), blocks=self.blocks.lengths)
        return cast(Floats, apply(_zeros, lengths, trailing, trailing=trailing))

    def work_on(self, columns: Indices) -> tuple[float, float]:
        share = len(columns) / max(self.shape[1], 1)
        return self.n_entries * share, self.gram_work * share**2

    def matvec(self, weights: Floats) -> Floats:
        scores = apply(_call, self._stored(), "matvec", {}, weights, trailing=weights.shape[1:])
        return cast(Floats, scores.keep())

    def rmatvec(self, pull: Floats) -> Floats:
        return cast(Floats, total(_call, self._stored(), "rmatvec", {}, pull))

    def gram(self, curvature: Floats, *, ones: bool, rough: bool) -> Floats:
        options = {"ones": ones, "rough": rough}
        return cast(Floats, total(_call, self._stored(), "gram", options, curvature))

    def gram_diagonal(self, curvature: Floats) -> Floats:
        return cast(Floats, total(_call, self._stored(), "gram_diagonal", {}, curvature))

    def triangle(self, roots: Floats, *, ones: bool) -> Floats:
        parts = apply(_call, self._stored(), "triangle", {"ones": ones}, roots).collect()
        return upper_triangle(parts)

    def take_columns(self, columns: Indices) -> RowBlocks:
        n_entries, gram_work = self.work_on(columns)
        # With no columns, as for a lone intercept, there is no need to read X.
        blocks = apply(_columns, self.blocks, columns) if len(columns) else self.zeros((0,))
        return replace(
            self,
            blocks=cast(RowArray, blocks),
            offsets=self.offsets[columns],
            squares=self.squares[columns],
            n_entries=int(n_entries),
            gram_work=gram_work,
        )

    def _stored(self) -> RowArray:
        return apply(_storage, self.blocks, self.offsets)


def _storage(block: Any, offsets: Floats) -> Storage:
    return Sparse.less(Compressed(block), offsets) if sp.issparse(block) else Dense(block, offsets)


def _call(storage: Storage, method: str, options: dict[str, bool], vector: Floats) -> Any:
    return getattr(storage, method)(np.require(vector, requirements="CW"), **options)


def _zeros(length: int, trailing: tuple[int, ...]) -> Floats:
    return np.zeros((length, *trailing))


def _columns(block: Any, columns: Indices) -> Any:
    return block[:, columns]
