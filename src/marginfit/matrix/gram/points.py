"""Rows in the form that the tile loops want them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.gram.loops import ABSOLUTE_DIFFERENCE, PRODUCT, SOURCES_PER_SUM
from marginfit.runtime.arrays import Array, Floats, to_dense
from marginfit.runtime.cached import cached_property
from marginfit.runtime.packs import MOST_LANES


@dataclass(frozen=True)
class Points:
    """Rows ready for the tile loops. ``columns`` and ``starts`` are CSR's, or None if dense.

    ``size`` and ``roundoffs`` are those of ``Rounding``.
    """

    values: Array
    columns: Array | None
    starts: Array | None
    width: int
    offsets: Array
    diagonal: Floats
    size: Floats
    roundoffs: Floats

    @cached_property
    def panel_width(self) -> int:
        """The most columns that the rows of one pack can use, or more."""
        if self.starts is None:
            return self.width
        return min(self.width, int(np.sort(np.diff(self.starts))[-MOST_LANES:].sum()))


@dataclass(frozen=True, slots=True)
class Layout:
    """A kernel as the tile loops compute it, on rows ``scale·(x − centre)``."""

    term: int | None
    degree: int
    scale: float
    coef0: float
    centre: Floats | None
    used_columns: Array | None

    @property
    def is_expanded(self) -> bool:
        """Whether ‖x − z‖² is taken as ‖x‖² + ‖z‖² − 2x·z. Errors are then relative to K."""
        return self.term is PRODUCT and self.degree == 0

    @property
    def factor(self) -> float:
        """What the targets are multiplied by."""
        return -2.0 if self.is_expanded else 1.0

    def place(self, X: Any) -> Points:
        """A float64 copy of a dense array or of a CSR matrix without repeated entries."""
        is_sparse = sp.issparse(X) and self.centre is None
        with np.errstate(over="ignore", invalid="ignore"):
            return self._place_sparse(X) if is_sparse else self._place_dense(to_dense(X))

    def _place_dense(self, X: Array) -> Points:
        centre = 0.0 if self.centre is None else self.centre
        values = np.subtract(X, centre, dtype=np.float64, order="C")
        values *= self.scale
        if self.term == ABSOLUTE_DIFFERENCE:
            norms = np.abs(values).sum(axis=1)
        else:
            norms = np.einsum("ij,ij->i", values, values)
        description = self._describe(norms, X.shape[1], sparse=False)
        return Points(values, None, None, X.shape[1], *description)

    def _place_sparse(self, X: Any) -> Points:
        X = sp.csr_array((X.data * np.float64(self.scale), X.indices, X.indptr), shape=X.shape)
        sizes = np.abs(X.data) if self.term == ABSOLUTE_DIFFERENCE else np.square(X.data)
        counts = np.diff(X.indptr)
        norms = np.bincount(np.repeat(np.arange(X.shape[0]), counts), sizes, X.shape[0])
        if self.used_columns is not None:
            X = X[:, self.used_columns]
        description = self._describe(norms.astype(np.float64), counts, sparse=True)
        columns, starts = X.indices.astype(np.uint32), X.indptr.astype(np.uintp)
        return Points(X.data, columns, starts, X.shape[1], *description)

    def _describe(
        self, norms: Array, terms: int | Array, *, sparse: bool
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Each row's offset, K(x, x), size and roundoffs, from its squared or L1 norm.

        A sum of m terms is off by at most m roundoffs of the sum of their magnitudes. Placing
        the rows, finishing a value and adding it to a sum cost a few more.
        """
        ones, finishing = np.ones(len(norms)), 4.0 + SOURCES_PER_SUM / 2.0
        if self.degree:
            size = np.sqrt(norms + abs(self.coef0)) ** self.degree
            roundoffs = (finishing + self.degree * (terms + 6.0)) * ones
            return ones * (self.coef0 / 2.0), (norms + self.coef0) ** self.degree, size, roundoffs
        if sparse or self.term is PRODUCT:
            # Only the columns that two rows share are rounded, and neither has fewer than those.
            return norms, ones, ones, finishing + 1.4 * (terms + 6.0) * norms
        # Differences keep t accurate relative to itself, and t·2⁻ᵗ never exceeds 0.54.
        reach = norms if self.term == ABSOLUTE_DIFFERENCE else np.sqrt(norms)
        return 0.0 * ones, ones, ones, finishing + 0.2 * (terms + 3.0) + 2.0 * reach
