"""X on Dask: a worker's block of it, and what the client knows of the whole."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256
from operator import itemgetter
from typing import Any, NoReturn
from uuid import uuid4

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.base import Matrix, is_matrix
from marginfit.matrix.dask.partition import reading
from marginfit.matrix.dask.statistics import BlockStatistics, full_columns
from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.sparse.compressed import Compressed
from marginfit.matrix.sparse.matrix import Sparse
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.cached import cached_property


class WholeMatrix(Matrix):
    """The sizes of X, by which a solver is chosen. Its products are sums over the blocks."""

    def __init__(
        self,
        n_rows: int,
        offsets: Floats,
        work: tuple[float, float],
        sum_of_squares: Callable[[], Floats],
        *,
        is_reread: bool,
    ) -> None:
        self.shape, self.offsets = (n_rows, len(offsets)), offsets
        self.n_entries, self.gram_work = int(work[0]), work[1]
        self._sum_of_squares, self.is_reread = sum_of_squares, is_reread

    @cached_property
    def squares(self) -> Floats:
        return self._sum_of_squares()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("This needs every row at once, but the rows are spread over Dask blocks.")

    matvec = rmatvec = dense_rows = take_columns = _refuse


@dataclass
class BlockMatrix(Matrix):
    """Stands for a partition's X, which only a task that takes a product with it has to read.

    Where X is reread, it remembers its latest product of each kind. A solver can then take the
    products that it will need next while X is at hand.
    """

    shape: tuple[int, int]
    offsets: Floats
    measure: Callable[[Any], BlockStatistics]  # which also checks the values
    columns: Indices | None  # among those of the partition's X, unless some are others
    edits: tuple[Callable[[Any], Any], ...] = ()  # from that X to this one
    key: tuple[bytes, ...] = ()  # the same for the same edits
    n_entries: int = 0  # work is counted on the whole matrix

    @cached_property
    def squares(self) -> Floats:
        if self.columns is None:
            return super().squares
        return reading.get().statistics(self.measure).squares_about(self.offsets, self.columns)

    def matvec(self, weights: Floats) -> Floats:
        return self._product("matvec", weights)

    def rmatvec(self, duals: Floats) -> Floats:
        return self._product("rmatvec", duals)

    def gram(self, curvature: Floats, *, ones: bool, rough: bool) -> Floats:
        return self._product("gram", curvature, ones=ones, rough=rough)

    def gram_diagonal(self, curvature: Floats) -> Floats:
        return self._product("gram_diagonal", curvature)

    def dense_rows(self, start: int, stop: int) -> Floats:
        return self._matrix().dense_rows(start, stop)

    def stored_values(self) -> tuple[Any, Floats]:
        block = self._block()
        return block.stored_values() if is_matrix(block) else (block, self.offsets)

    def take_columns(self, columns: Indices) -> Matrix:
        if len(columns) == 0:  # as for a lone intercept, which need not read X
            return Dense(np.empty((self.shape[0], 0)), np.empty(0))
        part = self.edited(itemgetter((slice(None), columns)), self.offsets[columns])
        part.columns = None if self.columns is None else self.columns[columns]
        part.key = *self.key, columns.tobytes()
        return part

    def edited(self, edit: Callable[[Any], Any], offsets: Floats) -> BlockMatrix:
        """With other columns, which ``edit`` makes from the stored values."""
        shape, key = (self.shape[0], len(offsets)), (*self.key, uuid4().bytes)
        return BlockMatrix(shape, offsets, self.measure, None, (*self.edits, edit), key)

    def _product(self, kind: str, operand: Floats, **options: bool) -> Floats:
        partition = reading.get().partition
        reading.get().n_uses += 1
        operand = np.require(operand, requirements=["C", "W"])
        if not partition.is_reread:
            return np.asarray(getattr(self._matrix(), kind)(operand, **options))
        question = self.key, options, operand.shape, sha256(operand.data).digest()
        known, result = partition.products.get(kind, (None, None))
        if known != question:
            result = getattr(self._matrix(), kind)(operand, **options)
            partition.products[kind] = question, result
        return np.array(result)

    def _block(self) -> Any:
        reading.get().statistics(self.measure)
        block = reading.get().X
        for edit in self.edits:
            block = edit(block)
        return block

    def _matrix(self) -> Matrix:
        matrices = reading.get().matrices
        if self.key not in matrices:
            matrices[self.key] = _less_offsets(self._block(), self.offsets)
        matrix: Matrix = matrices[self.key]
        return matrix


def _less_offsets(block: Any, offsets: Floats) -> Matrix:
    if is_matrix(block):
        return block
    if not sp.issparse(block):
        return Dense(block, offsets)
    # Offsets that were taken from a dense first block may fall on this one's gaps.
    if offsets.any() and offsets[~full_columns(block)].any():
        return Dense(block.toarray(), offsets)
    return Sparse.less(Compressed(block), offsets)
