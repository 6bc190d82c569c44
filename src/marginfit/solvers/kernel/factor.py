"""K = LLᵀ by pivoted Cholesky, which turns a kernel problem into a linear one on L.

Where SMO crawls, K is nearly singular, so L tends to have few columns; and Newton's method on
it does not mind the conditioning.
"""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from marginfit.problem.kernel import KernelProblem
from marginfit.runtime.arrays import EPSILON, Floats
from marginfit.runtime.threads import checkpoint

_CANDIDATES = 96
# A pivot is taken only if it is within this factor of the largest that is left.
_PIVOT_RANGE = 0.03
_ROUNDOFFS = 64.0


class KernelFactor:
    """Grows on request, a block of columns at a time, until what is left of K is ``negligible``."""

    def __init__(self, problem: KernelProblem, negligible: float) -> None:
        self._gram, self._rows = problem.matrix.exact, problem.rows
        diagonal = problem.matrix.diagonal[problem.rows]
        # Rounding is relative to each row's own size, so K is scaled to a unit diagonal.
        self._size = np.sqrt(np.where(diagonal > 0.0, diagonal, 1.0))
        self._left = diagonal / self._size**2
        self._floor = np.maximum(_ROUNDOFFS * EPSILON, negligible / self._size**2)
        self._lines, self._rank = np.empty((0, len(diagonal))), 0

    def complete(self, most_columns: int) -> Floats | None:
        """L, or None if it needs more columns than that."""
        if most_columns + _CANDIDATES > len(self._lines):
            grown = np.empty((most_columns + _CANDIDATES, len(self._rows)))
            grown[: self._rank] = self._lines[: self._rank]
            self._lines = grown
        while (self._left > self._floor).any():
            if self._rank > most_columns:
                return None
            checkpoint()
            self._add_columns()
        lines = self._lines[: self._rank] if self._rank else np.zeros((1, len(self._rows)))
        return np.multiply(lines.T, self._size[:, None], order="C")

    def _add_columns(self) -> None:
        lines, size = self._lines[: self._rank], self._size
        left = np.where(self._left > self._floor, self._left, 0.0)
        tried = np.argsort(-left)[: min(_CANDIDATES, np.count_nonzero(left))]
        rows, known = self._rows[tried], lines[:, tried]
        square = self._gram.block(rows, rows) / size[tried] / size[tried, None] - known.T @ known
        least = max(_PIVOT_RANGE * left.max(), _ROUNDOFFS * EPSILON / 2.0)
        triangle, order, count, _ = lapack.dpstrf(square, tol=least, lower=1)
        self._left[tried] = square.diagonal()
        pivots = tried[order[:count] - 1]
        if count:
            rest = self._gram.block(self._rows[pivots], self._rows) / size / size[pivots, None]
            rest -= lines[:, pivots].T @ lines
            new = solve_triangular(triangle[:count, :count], rest, lower=True, check_finite=False)
            self._lines[self._rank : self._rank + count] = new
            self._left -= np.einsum("ij,ij->j", new, new)
            self._rank += count
        # If even the best candidate was only rounding, it must not be tried for ever.
        self._left[pivots if count else tried] = 0.0
