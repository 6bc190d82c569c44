"""What every way of storing X provides."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, TypeGuard

import numpy as np

from marginfit.matrix.qr import triangle_of
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cached import cached_property

_ROWS_AT_ONCE = 1024


class Segments(NamedTuple):
    """Rows or columns laid end to end, for solvers that visit one at a time.

    Segment s is ``values[starts[s]:starts[s + 1]]``. Dense segments have no ``positions``.
    """

    values: Array
    positions: Array | None
    starts: Array

    def take(self, chosen: Indices) -> Segments:
        firsts = self.starts[chosen].astype(np.intp)
        lengths = self.starts[chosen + 1].astype(np.intp) - firsts
        starts = np.r_[0, lengths.cumsum()]
        entries = np.arange(starts[-1]) + np.repeat(firsts - starts[:-1], lengths)
        positions = None if self.positions is None else self.positions[entries]
        return Segments(self.values[entries], positions, starts)

    def with_full(self, segment: Floats) -> Segments:
        """With one more at the end, which has no gaps."""
        values, positions, starts = self
        end = starts[-1]
        if positions is not None:
            positions = np.r_[positions[:end], np.arange(len(segment), dtype=positions.dtype)]
        values = np.concatenate([values[:end], segment])
        return Segments(values, positions, np.r_[starts, end + len(segment)])


class Matrix(Protocol):
    """X less its ``offsets``. Products are in float64, and the user's array is only read.

    A subclass needs only its two products, ``take_columns`` and ``dense_rows``. The rest is derived
    from those, and can be replaced for speed. Work is counted in entries read by a product.
    """

    shape: tuple[int, int]
    offsets: Floats  # what was taken off each column, so that a distant origin costs no accuracy
    n_entries: int
    skips_rows: bool = False  # whether ``rmatvec`` is quicker for each zero that it is given
    has_float32_gram: bool = False  # whether ``gram`` is quicker when it may be ``rough``
    is_scaled_by_prior: bool = False  # so that most columns are light beside the penalty
    is_reread: bool = False  # whether each pass makes X again, as from files

    @abstractmethod
    def matvec(self, weights: Floats) -> Floats:
        """Xw as a new array, for a vector or a matrix w."""

    @abstractmethod
    def rmatvec(self, duals: Floats) -> Floats:
        """Xᵀβ as a new array, for a vector or a matrix β."""

    @abstractmethod
    def dense_rows(self, start: int, stop: int) -> Floats:
        """A short run of rows, as a new dense array."""

    @abstractmethod
    def take_columns(self, columns: Indices) -> Matrix: ...

    @cached_property
    def squares(self) -> Floats:
        """The squared norm of each column."""
        return self.gram_diagonal(np.ones(self.shape[0]))

    @cached_property
    def gram_work(self) -> float:
        return self.n_entries**2 / self.shape[0]

    def work_on(self, columns: Indices) -> tuple[float, float]:
        """``n_entries`` and ``gram_work`` for some of the columns."""
        share = len(columns) / max(self.shape[1], 1)
        return self.n_entries * share, self.gram_work * share**2

    def every_nth_row(self, n: int) -> Matrix | None:
        """A copy of those rows, or None if a pass over all is not much dearer."""
        return None

    def small_copy(self, *, ones: bool) -> Floats | None:
        """As an array, with any last column of ``ones``, if products with that are faster."""
        return None

    def stored_values(self) -> tuple[Any, Floats]:
        """An array or a CSR matrix, and the offsets that are still to be taken off it."""
        return self.dense_rows(0, self.shape[0]), np.zeros(self.shape[1])

    @property
    def is_sparse(self) -> bool:
        return False

    def stored_rows(self) -> Segments | None:
        """The rows, if single ones are quick to read. Dense ones still hold the ``offsets``."""
        return None

    def rows_in_float32(self) -> Segments | None:
        """A centred copy of dense rows, if many passes over that are quicker."""
        return None

    def gram(self, curvature: Floats, *, ones: bool, rough: bool) -> Floats:
        """XᵀDX for D ≥ 0, with a last column of ``ones`` if asked. ``rough`` allows float32."""
        gram = np.zeros((self.shape[1] + ones,) * 2)
        for rows, run in self._runs(0, self.shape[0]):
            run = np.column_stack([run, np.ones(len(run))]) if ones else run
            gram += run.T @ (curvature[rows, None] * run)
        return gram

    def gram_diagonal(self, curvature: Floats) -> Floats:
        """The diagonal of XᵀDX, for a vector D or for each column of a matrix."""
        parts = [(run**2).T @ curvature[rows] for rows, run in self._runs(0, self.shape[0])]
        return np.asarray(np.sum(parts, axis=0))

    def row_gram(self, scale: Floats) -> Floats:
        """X diag(scale) Xᵀ, for scale ≥ 0."""
        runs = self._runs(0, self.shape[0])
        return np.hstack([self.matvec(np.ascontiguousarray((run * scale).T)) for _, run in runs])

    def row_gram_times(self, scale: Floats, block: Floats) -> Floats:
        """X diag(scale) Xᵀ · block, for a direction: it may have only float32's digits."""
        return self.matvec(scale[:, None] * self.rmatvec(block))

    def scaled_columns(self, columns: Indices, row_scale: Floats) -> Segments:
        """A copy of some columns, with each row multiplied by its scale."""
        lines = self.take_columns(columns).dense_rows(0, self.shape[0]).T * row_scale
        return Segments(lines.ravel(), None, np.arange(len(columns) + 1) * self.shape[0])

    def triangle(self, roots: Floats, *, ones: bool) -> Floats:
        """The R in a QR of diag(roots)·X, after a first column of ``ones`` if asked."""
        return triangle_of(self.dense_rows, roots, ones=ones)

    def _runs(self, start: int, stop: int) -> Iterator[tuple[slice, Array]]:
        for first in range(start, stop, _ROWS_AT_ONCE):
            rows = slice(first, min(first + _ROWS_AT_ONCE, stop))
            yield rows, self.dense_rows(rows.start, rows.stop)


def is_matrix(X: Any) -> TypeGuard[Matrix]:
    """Whether X is already one of ours, as a table model's terms are. It has no offsets."""
    return Matrix in type(X).__mro__
