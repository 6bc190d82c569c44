"""X as blocks of rows on a Dask cluster. Each product is one pass: a task per block, and a sum."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.cluster import memory_for_blocks
from marginfit.matrix.compressed import Compressed
from marginfit.matrix.dense import Dense
from marginfit.matrix.row_array import RowArray, apply, keep_together, total
from marginfit.matrix.sparse import Sparse, is_distant
from marginfit.matrix.storage import Storage
from marginfit.matrix.triangle import upper_triangle
from marginfit.runtime.arrays import Floats, Indices, Mask

_MARKED_ROWS = 8
# A block may be made by arithmetic whose last digits differ between workers.
_SAME_MARK = 1e-5


class Survey(NamedTuple):
    """One block's columns, measured from its own offsets."""

    n_rows: int
    n_entries: int
    gram_work: float
    offsets: Floats
    sums: Floats
    squares: Floats
    is_full: Mask | None  # for a sparse block, the columns with no gaps
    n_bytes: int
    mark: float  # tells whether the block is the same when it is made again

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
        size = block.data.nbytes + block.indices.nbytes if sp.issparse(block) else block.nbytes
        return cls(n_rows, *work, storage.offsets, sums, storage.squares, full, size, _mark(block))

    def of_columns(self, columns: Indices) -> Survey:
        """The amounts of work and memory stay as they are, as upper bounds."""
        return self._replace(
            offsets=self.offsets[columns],
            sums=self.sums[columns],
            squares=self.squares[columns],
            is_full=None if self.is_full is None else self.is_full[columns],
        )

    def squares_about(self, origin: Floats) -> Floats:
        shift = self.offsets - origin
        return np.maximum(self.squares + shift * (2.0 * self.sums + self.n_rows * shift), 0.0)


class _Product(NamedTuple):
    operand: Any
    options: dict[str, bool]
    blocks: RowArray

    def is_of(self, operand: Any, options: dict[str, bool]) -> bool:
        if options != self.options or operand.shape != self.operand.shape:
            return False
        return operand is self.operand or bool(np.array_equal(operand, self.operand))


@dataclass(frozen=True)
class RowBlocks:
    """Row arrays stand where the other storages take and return arrays with an entry per row."""

    blocks: RowArray  # of float arrays or canonical CSR matrices, none empty
    surveys: Sequence[Survey]
    offsets: Floats
    squares: Floats
    n_entries: int
    gram_work: float
    is_reread: bool  # whether each pass makes the blocks again
    _foreseen: dict[str, _Product] = field(default_factory=dict, init=False)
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
        if not blocks.is_kept:
            marks = RowArray(blocks.lengths, (), blocks=[each.mark for each in surveys])
            blocks = apply(_unchanged, marks, blocks)
        return cls._about(blocks, surveys, offsets)

    @classmethod
    def _about(cls, blocks: RowArray, surveys: Sequence[Survey], offsets: Floats) -> RowBlocks:
        squares = np.sum([each.squares_about(offsets) for each in surveys], axis=0)
        n_entries = sum(each.n_entries for each in surveys)
        gram_work = sum(each.gram_work for each in surveys)
        return cls(blocks, surveys, offsets, squares, n_entries, gram_work, not blocks.is_kept)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.blocks), len(self.offsets)

    def some_blocks(self, chosen: Sequence[int]) -> RowBlocks:
        """They are held in memory if they fit."""
        blocks, surveys = self.blocks.some_blocks(chosen), [self.surveys[i] for i in chosen]
        if sum(each.n_bytes for each in surveys) <= memory_for_blocks():
            blocks.keep()
        return self._about(blocks, surveys, self.offsets)

    def foresee(self, method: str, operand: Any, **options: bool) -> RowArray:
        """Have the next pass also take this product, which is likely to be asked for."""
        known = self._foreseen.get(method)
        if known is not None and known.blocks.is_kept and known.is_of(operand, options):
            return known.blocks
        blocks = self._lazy(method, operand, options)
        operand = operand.copy() if isinstance(operand, np.ndarray) else operand
        self._foreseen[method] = _Product(operand, options, blocks)
        return blocks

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
        return cast(Floats, self._product("matvec", weights).keep())

    def rmatvec(self, pull: Floats) -> Floats:
        return cast(Floats, sum(self._product("rmatvec", pull).collect()))

    def gram(self, curvature: Floats, *, ones: bool, rough: bool) -> Floats:
        return cast(Floats, sum(self._product("gram", curvature, ones=ones, rough=rough).collect()))

    def gram_diagonal(self, curvature: Floats) -> Floats:
        return cast(Floats, sum(self._product("gram_diagonal", curvature).collect()))

    def triangle(self, roots: Floats, *, ones: bool) -> Floats:
        return upper_triangle(self._product("triangle", roots, ones=ones).collect())

    def take_columns(self, columns: Indices) -> RowBlocks:
        n_entries, gram_work = self.work_on(columns)
        # With no columns, as for a lone intercept, there is no need to read X.
        blocks = apply(_columns, self.blocks, columns) if len(columns) else self.zeros((0,))
        return replace(
            self,
            blocks=cast(RowArray, blocks),
            surveys=[each.of_columns(columns) for each in self.surveys],
            offsets=self.offsets[columns],
            squares=self.squares[columns],
            n_entries=int(n_entries),
            gram_work=gram_work,
            is_reread=self.is_reread and len(columns) > 0,
        )

    def _product(self, method: str, operand: Any, **options: bool) -> RowArray:
        """Each block's part of a product. Those that are foreseen come along in its pass."""
        foreseen = self._foreseen.pop(method, None)
        if foreseen is not None and foreseen.is_of(operand, options):
            product = foreseen.blocks
        else:
            product = self._lazy(method, operand, options)
        others = [each.blocks for each in self._foreseen.values() if not each.blocks.is_kept]
        if others and not product.is_kept:
            keep_together([product, *others])
        return product

    def _lazy(self, method: str, operand: Any, options: dict[str, bool]) -> RowArray:
        trailing = operand.shape[1:]
        return apply(_call, self._stored(), method, options, operand, trailing=trailing)

    def _stored(self) -> RowArray:
        return apply(_storage, self.blocks, self.offsets)


def _storage(block: Any, offsets: Floats) -> Storage:
    return Sparse.less(Compressed(block), offsets) if sp.issparse(block) else Dense(block, offsets)


def _call(storage: Storage, method: str, options: dict[str, bool], vector: Floats) -> Any:
    return getattr(storage, method)(np.require(vector, requirements=["C", "W"]), **options)


def _zeros(length: int, trailing: tuple[int, ...]) -> Floats:
    return np.zeros((length, *trailing))


def _columns(block: Any, columns: Indices) -> Any:
    return block[:, columns]


def _mark(block: Any) -> float:
    """A checksum of a few rows, which depends on their order."""
    rows = block[np.linspace(0, block.shape[0] - 1, _MARKED_ROWS).astype(np.intp)]
    return float(np.arange(1.0, _MARKED_ROWS + 1) @ (abs(rows) @ np.ones(block.shape[1])))


def _unchanged(mark: float, block: Any) -> Any:
    if not abs(_mark(block) - mark) <= _SAME_MARK * mark:
        raise ValueError(
            "A block of X changed between two passes: its files are being written, or it is made "
            "with unseeded randomness. Write X to files that stay as they are, or persist it."
        )
    return block
