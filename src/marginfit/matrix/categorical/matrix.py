"""A tall sparse X that turns out to be one-hot categories, perhaps beside columns of numbers.

Its products with vectors and its Gram matrix come from ``Levels``. All else is left to the sparse
form, which a selection of columns builds only if it is asked for.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from marginfit.matrix.base import Matrix
from marginfit.matrix.categorical.levels import Levels
from marginfit.matrix.sparse.compressed import Compressed
from marginfit.matrix.sparse.matrix import Sparse
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.threads import side_by_side

# A smaller fit is mostly Python. Longer rows are text, and wider data has no use for XᵀDX.
_FEWEST_ENTRIES, _LONGEST_ROWS, _FEWEST_ROWS_PER_COLUMN = 200_000, 64, 4
# With fewer columns the sparse form is as quick (a9a).
_FEWEST_COLUMNS = 200
# Columns with a smaller share of the entries are quicker as a sparse matrix of their own.
_LEAST_SHARE = 0.2


def as_categorical(matrix: Matrix) -> Matrix:
    """The same matrix, stored by its levels if it has any."""
    n_rows, n_columns = matrix.shape
    is_tall = _FEWEST_COLUMNS <= n_columns <= n_rows / _FEWEST_ROWS_PER_COLUMN
    is_likely = is_tall and _FEWEST_ENTRIES <= matrix.n_entries <= _LONGEST_ROWS * n_rows
    if not (is_likely and isinstance(matrix, Sparse) and (found := Levels.of(matrix.rows))):
        return matrix
    categorical = Categorical(*found, matrix.offsets, matrix.n_entries, lambda: matrix)
    categorical.squares = matrix.squares
    return categorical


class Categorical(Sparse):
    def __init__(
        self,
        levels: Levels,
        code_of: Indices,
        offsets: Floats,
        n_entries: int,
        as_sparse: Callable[[], Sparse],
    ) -> None:
        """``code_of`` has an entry for each column. Codes that it lacks have no weight."""
        self._levels, self._code_of, self._as_sparse = levels, code_of, as_sparse
        self.offsets, self.n_entries, self.skips_rows = offsets, n_entries, True
        self.shape = len(levels.codes), len(code_of)

    @cached_property
    def widest(self) -> Indices:
        """The columns of the widest block. Their own part of XᵀDX is diagonal."""
        return np.flatnonzero(self._code_of >= self._levels.n_narrow)

    @cached_property
    def narrow(self) -> Indices:
        """The other columns."""
        return np.flatnonzero(self._code_of < self._levels.n_narrow)

    @property
    def has_cheap_gram(self) -> bool:
        """Whether the products of the levels are fewer than the work of summing them."""
        return self._levels.n_codes * self._levels.n_narrow <= self._levels.n_pairs

    @cached_property
    def gram_work(self) -> float:
        return min(self._levels.n_pairs, self._guess_pairs(self.n_entries))

    def matvec(self, weights: Floats) -> Floats:
        if weights.ndim == 2:
            return self._sparse.matvec(weights)
        by_code = np.zeros(self._levels.n_codes)
        by_code[self._code_of] = weights
        return self._levels.gather(by_code)

    def rmatvec(self, duals: Floats) -> Floats:
        if duals.ndim == 2 and duals.flags.f_contiguous:  # as the points of a path are
            return np.column_stack(side_by_side(self.rmatvec, list(duals.T)))
        return super().rmatvec(duals)

    def gram(self, curvature: Floats, *, ones: bool, rough: bool) -> Floats:
        if not self.has_cheap_gram:
            return super().gram(curvature, ones=ones, rough=rough)
        diagonal, part = self.gram_parts(curvature, ones=ones)
        gram, others = np.zeros((len(part),) * 2), np.append(self.narrow, self.shape[1])
        others = others[: part.shape[1]]
        gram[:, others], gram[others] = part, part.T
        gram[self.widest, self.widest] = diagonal
        return gram

    def gram_parts(self, curvature: Floats, *, ones: bool) -> tuple[Floats, Floats]:
        """Of XᵀDX: the diagonal for ``widest``, and the whole columns for ``narrow`` and ones."""
        narrow, width = self.narrow, self.shape[1]
        part = np.empty((width + ones, len(narrow) + ones))
        products = self._levels.cross_products(curvature)
        part[:width, : len(narrow)] = products[self._code_of].take(self._code_of[narrow], axis=1)
        diagonal = self.gram_diagonal(curvature)
        part[narrow, np.arange(len(narrow))] = diagonal[narrow]
        if ones:
            sums = diagonal if self._levels.values is None else self.rmatvec(curvature)
            part[:-1, -1], part[-1] = sums, np.append(sums[narrow], curvature.sum())
        return diagonal[self.widest], part

    def take_columns(self, columns: Indices) -> Sparse:
        n_entries = int(self._column_sizes[columns].sum())
        if n_entries < _LEAST_SHARE * self._levels.codes.size:
            return self._sparse.take_columns(columns)
        given = self._levels, self._code_of[columns], self.offsets[columns], n_entries
        return Categorical(*given, lambda: self._sparse.take_columns(columns))

    def sample(self, one_in: int, ample_rows: int) -> None:
        """A step costs little more on all rows, and a sample lacks the rare levels."""

    @cached_property
    def _sparse(self) -> Sparse:
        return self._as_sparse()

    def _form(self, name: str) -> Compressed:
        return self._sparse._form(name)

    @cached_property
    def _column_sizes(self) -> Indices:
        return self._levels.counts[self._code_of]

    def _column_sums(self, factors: Floats, *, squared: bool) -> Floats:
        return self._levels.scatter(factors, squared=squared)[self._code_of]
