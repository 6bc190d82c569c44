"""A sparse X. It is used as it came, and transposed once if a solver needs the other way."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.base import Matrix, Segments
from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.sparse.compressed import Compressed
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.runtime.cached import cached_property
from marginfit.runtime.threads import side_by_side

_DISTANT_ORIGIN = 4.0
_ROWS_INSPECTED = 8
_COPYING_WORK = 8.0
# A Gram matrix with a longer side is filled a row at a time, which stays in the cache.
_CACHED_SIDE = 800
_DENSE_ENTRIES, _PAIRS_PER_DENSE_WORK = 2**20, 24.0


class Sparse(Matrix):
    def __init__(self, stored: Compressed, offsets: Floats) -> None:
        self._stored = stored
        self._forms = {stored.matrix.format: stored}
        self._transposing = threading.Lock()
        self.offsets = offsets
        self.shape: tuple[int, int] = stored.matrix.shape
        self.n_entries, self.skips_rows = stored.n_entries, "csr" in self._forms

    @classmethod
    def of(cls, matrix: Any, *, centre: bool) -> Sparse:
        """``matrix`` is in CSR or CSC form; it is copied only if it has to be changed."""
        stored = Compressed(matrix)
        if not stored.is_canonical():
            stored = Compressed(canonical_copy(matrix))
        sparse = cls(stored, np.zeros(matrix.shape[1]))
        return sparse._with_full_columns_centred() if centre else sparse

    @classmethod
    def less(cls, stored: Compressed, offsets: Floats) -> Sparse:
        """A matrix less some offsets, which must be zero for every column that has a gap."""
        if offsets.any():
            matrix = stored.matrix
            by_rows = matrix.format == "csr"
            shift = offsets[matrix.indices] if by_rows else offsets.repeat(np.diff(matrix.indptr))
            values = np.subtract(matrix.data[: len(shift)], shift, out=shift)
            stored = Compressed(type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape))
        return cls(stored, offsets)

    @property
    def rows(self) -> Compressed:
        return self._form("csr")

    @property
    def columns(self) -> Compressed:
        return self._form("csc")

    @property
    def is_sparse(self) -> bool:
        return True

    def stored_rows(self) -> Segments:
        return Segments(self.rows.values, self.rows.positions, self.rows.starts)

    @cached_property
    def gram_work(self) -> float:
        return min(self._n_pairs, self._work_if_dense(self.shape[1]))

    def work_on(self, columns: Indices) -> tuple[float, float]:
        entries = float(self._column_sizes[columns].sum())
        gram_work = min(self._guess_pairs(entries), self._work_if_dense(len(columns)))
        return entries, gram_work + _COPYING_WORK * entries

    def matvec(self, weights: Floats) -> Floats:
        if weights.ndim == 2:
            return self.rows.dot_each_block(weights)
        mostly_zero = "csc" in self._forms and 4 * np.count_nonzero(weights != 0.0) < len(weights)
        if mostly_zero or "csr" not in self._forms:
            return self.columns.add_up(weights)
        return self.rows.dot_each(weights)

    def rmatvec(self, duals: Floats) -> Floats:
        if duals.ndim == 2:
            return self.columns.dot_each_block(duals)
        return self._column_sums(duals, squared=False)

    def gram_diagonal(self, curvature: Floats) -> Floats:
        if curvature.ndim == 2:
            classes = np.ascontiguousarray(curvature.T)
            return np.column_stack(side_by_side(self.gram_diagonal, list(classes)))
        return self._column_sums(curvature, squared=True)

    def gram(self, curvature: Floats, *, ones: bool, rough: bool) -> Floats:
        gram = np.zeros((self.shape[1] + ones,) * 2)
        if self.gram_work < self._n_pairs:  # with so few gaps, BLAS is the quicker
            height = max(_DENSE_ENTRIES // len(gram), len(gram))
            for first in range(0, self.shape[0], height):
                run = Dense(self.dense_rows(first, first + height), np.zeros(self.shape[1]))
                gram += run.gram(curvature[first : first + height], ones=ones, rough=False)
            return gram
        crosswise = self.columns if self.shape[1] > _CACHED_SIDE else None
        self.rows.outer_products(curvature, gram, crosswise)
        if ones:
            gram[-1] = gram[:, -1] = np.append(self.rmatvec(curvature), curvature.sum())
        return gram

    def row_gram(self, scale: Floats) -> Floats:
        gram = np.zeros((self.shape[0],) * 2)
        self.columns.outer_products(scale, gram, self.rows if len(gram) > _CACHED_SIDE else None)
        return gram

    def row_gram_times(self, scale: Floats, block: Floats) -> Floats:
        return self.columns.outer_products_times(scale, block)

    def take_columns(self, columns: Indices) -> Sparse:
        if "csc" in self._forms:
            return Sparse(self.columns.take(columns), self.offsets[columns])
        return Sparse(Compressed(self._stored.matrix[:, columns]), self.offsets[columns])

    def every_nth_row(self, n: int) -> Sparse:
        return Sparse(self.rows.take(np.arange(0, self.shape[0], n)), self.offsets)

    def stored_values(self) -> tuple[Any, Floats]:
        """Its columns are centred only where that is exact."""
        return self.rows.matrix, np.zeros(self.shape[1])

    def dense_rows(self, start: int, stop: int) -> Floats:
        return np.asarray(self.rows.matrix[start:stop].toarray(), dtype=np.float64)

    def scaled_columns(self, columns: Indices, row_scale: Floats) -> Segments:
        return self.columns.scaled(columns, row_scale)

    @cached_property
    def _column_sizes(self) -> Indices:
        if "csc" in self._forms:
            return np.asarray(np.diff(self.columns.matrix.indptr), np.intp)
        return self.rows.count_positions()

    @cached_property
    def _n_pairs(self) -> float:
        return self.rows.n_pairs if "csr" in self._forms else self._guess_pairs(self.n_entries)

    def _work_if_dense(self, width: int) -> float:
        return self.shape[0] * width * (_COPYING_WORK + width / _PAIRS_PER_DENSE_WORK)

    def _guess_pairs(self, entries: float) -> float:
        """Twice what rows of equal length would give, since real rows are uneven."""
        return entries**2 / self.shape[0] + entries

    def _column_sums(self, factors: Floats, *, squared: bool) -> Floats:
        if "csr" in self._forms:
            return self.rows.add_up(factors, squared=squared)
        return self.columns.dot_each(factors, squared=squared)

    def _form(self, name: str) -> Compressed:
        with self._transposing:
            if name not in self._forms:
                self._forms[name] = self._stored.crosswise()
                self.skips_rows = True
        return self._forms[name]

    def _with_full_columns_centred(self) -> Sparse:
        """Centring a column with no gaps adds no entries, and only those can lie far from 0."""
        matrix, n_rows = self._stored.matrix, self.shape[0]
        if matrix.format == "csc":
            full = np.flatnonzero(np.diff(matrix.indptr) == n_rows)
        else:
            shortest = int(np.diff(matrix.indptr).argmin())
            full = matrix.indices[matrix.indptr[shortest] : matrix.indptr[shortest + 1]]
            inspected = np.arange(0, n_rows, -(-n_rows // _ROWS_INSPECTED))
            for i in inspected:
                row = matrix.indices[matrix.indptr[i] : matrix.indptr[i + 1]]
                full = np.intersect1d(full, row, assume_unique=True)
            if full.size:  # one that is near 0 in these rows is not worth a pass over all
                full = full[_origins(matrix[inspected][:, full]) != 0.0]
        if full.size == 0:
            return self
        offsets = np.zeros(self.shape[1])
        offsets[full] = _origins(matrix[:, full])
        return self.less(self._stored, offsets)


def _origins(columns: Any) -> Floats:
    """The middle of each column's range if that is distant, and otherwise 0."""
    low = columns.min(axis=0).toarray().ravel().astype(np.float64)
    high = columns.max(axis=0).toarray().ravel().astype(np.float64)
    middle: Floats = (low + high) / 2.0
    return middle * is_distant(middle, high - low)


def is_distant(origin: Floats, spread: Floats) -> Mask:
    """Whether a column loses too many digits unless it is centred."""
    return np.abs(origin) > _DISTANT_ORIGIN * spread


def canonical_copy(matrix: Any) -> Any:
    """A copy with sorted indices, in which repeated entries are added up."""
    kind = sp.csr_array if matrix.format == "csr" else sp.csc_array
    copy = kind((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape, copy=True)
    copy.sum_duplicates()
    return copy
