"""What every way of storing X provides."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from marginfit.runtime.arrays import Array, Floats, Indices


class Segments(NamedTuple):
    """Rows or columns laid end to end, for solvers that visit one at a time.

    Segment s is ``values[starts[s]:starts[s + 1]]``. Dense segments have no ``positions``.
    """

    values: Array
    positions: Array | None
    starts: Array

    def with_full(self, segment: Floats) -> "Segments":
        """With one more at the end, which has no gaps."""
        values, positions, starts = self
        end = starts[-1]
        if positions is not None:
            positions = np.r_[positions[:end], np.arange(len(segment), dtype=positions.dtype)]
        values = np.concatenate([values[:end], segment])
        return Segments(values, positions, np.r_[starts, end + len(segment)])


class Matrix(Protocol):
    """X less its ``offsets``. Products are in float64, and the user's array is only read."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def offsets(self) -> Floats:
        """What was taken off each column, so that a distant origin costs no accuracy."""

    @property
    def squares(self) -> Floats:
        """The squared norm of each column."""

    @property
    def n_entries(self) -> int:
        """How many numbers a product reads."""

    @property
    def gram_work(self) -> float:
        """The time that ``gram`` takes, in units of one entry of a product."""

    @property
    def skips_rows(self) -> bool:
        """Whether ``rmatvec`` is quicker for each row whose pull is zero."""

    def work_on(self, columns: Indices) -> tuple[float, float]:
        """``n_entries`` and ``gram_work`` for some of the columns."""

    def matvec(self, weights: Floats) -> Floats:
        """Xw, for a vector or a matrix w."""

    def rmatvec(self, duals: Floats) -> Floats:
        """Xᵀβ, for a vector or a matrix β."""

    def gram(self, curvature: Floats, *, ones: bool, rough: bool) -> Floats:
        """XᵀDX for D ≥ 0, with a last column of ``ones`` if asked. ``rough`` allows float32."""

    def gram_diagonal(self, curvature: Floats) -> Floats: ...

    def triangle(self, roots: Floats, *, ones: bool) -> Floats:
        """The R in a QR of diag(roots)·X, after a first column of ``ones`` if asked."""

    def zeros(self, trailing: tuple[int, ...]) -> Floats:
        """Zeros with one entry of this shape for each row, stored as the rows are."""

    def take_columns(self, columns: Indices) -> Self: ...


class LocalMatrix(Matrix, Protocol):
    """A storage in this process, which also serves methods that visit rows or columns singly."""

    def row_gram(self, scale: Floats) -> Floats:
        """X diag(scale) Xᵀ, for scale ≥ 0."""

    def every_nth_row(self, n: int) -> Self: ...

    def dense_rows(self, start: int, stop: int) -> Floats:
        """A short run of rows, as a new dense array."""

    def scaled_columns(self, columns: Indices, row_scale: Floats) -> Segments:
        """A copy of some columns, with each row multiplied by its scale."""
