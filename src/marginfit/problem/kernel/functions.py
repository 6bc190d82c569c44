"""Kernel functions as values, and the form in which each wants its rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from marginfit._stored import Storable
from marginfit.matrix.gram.cuda import CudaTiles
from marginfit.matrix.gram.definiteness import indefiniteness
from marginfit.matrix.gram.loops import ABSOLUTE_DIFFERENCE, PRODUCT, SQUARED_DIFFERENCE
from marginfit.matrix.gram.matrix import KernelMatrix
from marginfit.matrix.gram.points import Layout, Points
from marginfit.matrix.gram.tiles import Tiles
from marginfit.problem.kernel.duplicates import find_duplicates
from marginfit.runtime.arrays import EPSILON, Floats, to_dense
from marginfit.runtime.cuda import CPU

# ‖x − z‖² = ‖x‖² + ‖z‖² − 2x·z is faster, but loses too many digits beyond this typical ‖x‖².
_LARGEST_EXPANDED_SQUARE = 30.0
# Sparse rows have only that form. From this size on they are made dense, if that takes no more
# than so many entries, or so many for each that is stored.
_LARGEST_SPARSE_SIZE, _FEW_ENTRIES, _ENTRIES_PER_STORED = 1e5, 2**22, 16
_LARGEST_SIZE = 1e140
# float32 is left alone on fewer rows than this, and where it would keep too few digits of K.
_FEWEST_FLOAT32_ROWS, _MOST_FLOAT32_ROUNDOFFS, _FLOAT32_SIZES = 512, 1e-3 * 2**24, (1e-6, 1e6)
_LOG2_E = 1.0 / math.log(2.0)


@dataclass(frozen=True)
class Kernel(Storable):
    """``rbf``: exp(−γ‖x − z‖²). ``laplacian``: exp(−γ‖x − z‖₁). ``poly``: (γ x·z + coef0)ᵈ.

    Its tiles are computed on ``device``.
    """

    name: str
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0
    device: str = CPU

    def tiles(self, layout: Layout, sources: Points, targets: Points) -> Tiles | CudaTiles:
        on_host = Tiles(layout, sources, targets)
        return on_host if self.device == CPU else CudaTiles(on_host, self.device)

    def matrix(self, X: Any) -> KernelMatrix:
        """K(X, X), computed in tiles whenever it is needed."""
        layout = self.layout(X)
        points = layout.place(X)
        if not (points.size.max() < _LARGEST_SIZE and np.isfinite(points.roundoffs.max())):
            raise ValueError(
                f"The {self.name} kernel overflows on this X. "
                "Scale the columns, for example with StandardScaler, or lower gamma or degree."
            )
        exact = self.tiles(layout, points, points)
        suits_float32 = (
            X.shape[0] >= _FEWEST_FLOAT32_ROWS
            and _FLOAT32_SIZES[0] < points.size.max() < _FLOAT32_SIZES[1]
            and points.roundoffs.mean() < _MOST_FLOAT32_ROUNDOFFS
        )
        may_be_indefinite = self.name == "poly" and self.coef0 < 0.0
        return KernelMatrix(
            exact,
            exact.in_float32() if suits_float32 else exact,
            points.diagonal,
            indefiniteness(exact, points.diagonal, EPSILON) if may_be_indefinite else 0.0,
            find_duplicates(X),
            layout=layout,
            has_sparse_rows=points.columns is not None,
        ).with_rows(X)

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
        distance = largest * largest if self.name == "rbf" else largest
        return self.gamma * distance > _LARGEST_SPARSE_SIZE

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
