"""K ≈ LLᵀ by pivoted Cholesky, a block of columns at a time."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from marginfit.matrix.gram.base import Gram
from marginfit.runtime.arrays import EPSILON, Floats, Indices
from marginfit.runtime.threads import checkpoint, in_stripes

_CANDIDATES = 96
# A pivot is taken only if it is within this factor of the largest that is left.
_PIVOT_RANGE = 0.03
_ROUNDING = 64.0 * EPSILON


class PivotedCholesky:
    """A factor of K[rows, rows] that grows on request, up to ``most_rank`` columns."""

    def __init__(self, gram: Gram, rows: Indices, diagonal: Floats, most_rank: int) -> None:
        self._gram, self._rows, self.rank = gram, rows, 0
        # Rounding is relative to each row's own size, so pivots are chosen on a unit diagonal.
        self._size = np.sqrt(np.where(diagonal > 0.0, diagonal, 1.0))
        self._residual = diagonal / self._size**2
        self._columns = np.empty((min(most_rank, len(rows)), len(rows)))

    @property
    def transposed(self) -> Floats:
        return self._columns[: self.rank]

    @property
    def is_exact(self) -> bool:
        """Whether K − LLᵀ is only rounding."""
        return not (self._residual > _ROUNDING).any()

    @property
    def can_grow(self) -> bool:
        return self.rank < len(self._columns) and not self.is_exact

    def grow(self, rank: int) -> None:
        while self.rank < rank and self.can_grow:
            checkpoint()
            self._add_columns()

    def _add_columns(self) -> None:
        residual = np.where(self._residual > _ROUNDING, self._residual, 0.0)
        count = min(_CANDIDATES, np.count_nonzero(residual), len(self._columns) - self.rank)
        tried = np.argsort(-residual)[:count]
        rows, size, old = self._rows[tried], self._size[tried], self.transposed
        known = old[:, tried]
        square = (self._gram.block(rows, rows) - known.T @ known) / size / size[:, None]
        least = max(_PIVOT_RANGE * residual.max(), _ROUNDING / 2.0)
        triangle, order, count, _ = lapack.dpstrf(square, tol=least, lower=1)
        self._residual[tried] = square.diagonal()
        pivots = order[:count] - 1
        if count:
            rest, known = self._gram.block(rows[pivots], self._rows), known[:, pivots].T

            def subtract(start: int, stop: int) -> None:
                rest[:, start:stop] -= known @ old[:, start:stop]

            in_stripes(subtract, len(self._rows), count * old.size)
            rest /= size[pivots, None]
            new = solve_triangular(triangle[:count, :count], rest, lower=True, check_finite=False)
            self._columns[self.rank : self.rank + count] = new
            self._residual -= np.einsum("ij,ij->j", new, new) / self._size**2
            self.rank += count
        # If even the best candidate was only rounding, it must not be tried for ever.
        self._residual[tried[pivots] if count else tried] = 0.0
