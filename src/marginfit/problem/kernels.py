"""Kernel functions as values, and the form in which each wants its rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from marginfit._stored import Storable
from marginfit.matrix.gram.loops import (
    ABSOLUTE_DIFFERENCE,
    PRODUCT,
    SQUARED_DIFFERENCE,
)
from marginfit.matrix.gram.points import Layout
from marginfit.runtime.arrays import Floats, to_dense

# ‖x − z‖² = ‖x‖² + ‖z‖² − 2x·z is faster, but loses too many digits beyond this typical ‖x‖².
_LARGEST_EXPANDED_SQUARE = 30.0
# Sparse rows have only that form. From this size on they are made dense, if that takes no more
# than so many entries, or so many for each that is stored.
_LARGEST_SPARSE_SIZE, _FEW_ENTRIES, _ENTRIES_PER_STORED = 1e5, 2**22, 16
_LOG2_E = 1.0 / math.log(2.0)


@dataclass(frozen=True)
class Kernel(Storable):
    """``rbf``: exp(−γ‖x − z‖²). ``laplacian``: exp(−γ‖x − z‖₁). ``poly``: (γ x·z + coef0)ᵈ."""

    name: str
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    @property
    def is_surely_semidefinite(self) -> bool:
        return self.name != "poly" or self.coef0 >= 0.0

    def values(self, X: Any, Z: Floats) -> Floats:
        """K(X, Z) by the definition, for a few dense rows Z. A sparse X must not be Laplacian."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.name == "poly":
                values: Floats = (self.gamma * (X @ Z.T) + self.coef0) ** self.degree
                return values
            if sp.issparse(X):
                squares = np.add.reduceat(np.append(X.data**2, 0.0), X.indptr[:-1])
                squares[X.indptr[:-1] == X.indptr[1:]] = 0.0
                distances = np.abs(squares[:, None] - 2.0 * (X @ Z.T) + np.vecdot(Z, Z))
            else:
                distances = cdist(Z, X, "sqeuclidean" if self.name == "rbf" else "cityblock").T
            return np.asarray(np.exp(-self.gamma * distances))

    def needs_dense_rows(self, X: Any) -> bool:
        """Whether a sparse X has entries so large, such as timestamps, that distances cancel."""
        most = max(_FEW_ENTRIES, _ENTRIES_PER_STORED * X.nnz)
        if self.name == "poly" or X.shape[0] * X.shape[1] > most:
            return False
        largest = float(np.abs(X.data).max(initial=0.0))
        return (
            self.gamma * largest * (largest if self.name == "rbf" else 1.0) > _LARGEST_SPARSE_SIZE
        )

    def layout(self, X: Any) -> Layout:
        """How to lay out X, and any rows that are to be compared with it."""
        sparse = sp.issparse(X) and not self.needs_dense_rows(X)
        # A tile keeps a table with an entry for each column, so unused ones are left out.
        columns = np.unique(X.indices) if sparse and X.shape[1] > X.nnz else None
        if self.name == "poly":
            if self.degree == 0:
                return Layout(PRODUCT, 1, 0.0, 1.0, None, columns)
            return Layout(PRODUCT, self.degree, math.sqrt(self.gamma), self.coef0, None, columns)
        # Distances do not depend on the origin, but their rounding errors do.
        sample = None if sparse else to_dense(X[:: 1 + X.shape[0] // 64])
        centre = None if sample is None else _mean(sample.astype(np.float64, copy=False))
        if self.name == "laplacian":
            return Layout(ABSOLUTE_DIFFERENCE, 0, self.gamma * _LOG2_E, 0.0, centre, columns)
        scale, square = math.sqrt(self.gamma * _LOG2_E), 0.0
        if sample is not None:
            square = np.square((sample - centre) * scale).sum() / len(sample)
        term = SQUARED_DIFFERENCE if square > _LARGEST_EXPANDED_SQUARE else PRODUCT
        return Layout(term, 0, scale, 0.0, centre, columns)


def _mean(rows: Floats) -> Floats:
    """Measured from one row, so that it is exact in a constant column."""
    mean: Floats = rows[0] + (rows - rows[0]).sum(axis=0) / len(rows)
    return mean
