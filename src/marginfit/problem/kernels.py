"""Kernel functions as values, and the form in which each wants its rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.gram.loops import (
    ABSOLUTE_DIFFERENCE,
    PRODUCT,
    SQUARED_DIFFERENCE,
)
from marginfit.matrix.gram.points import Frame

# ‖x − z‖² = ‖x‖² + ‖z‖² − 2x·z is faster, but loses too many digits beyond this typical ‖x‖².
_LARGEST_EXPANDED_SQUARE = 30.0
_LOG2_E = 1.0 / math.log(2.0)


@dataclass(frozen=True, slots=True)
class Kernel:
    """``rbf``: exp(−γ‖x − z‖²). ``laplacian``: exp(−γ‖x − z‖₁). ``poly``: (γ x·z + coef0)ᵈ."""

    name: str
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    @property
    def is_surely_semidefinite(self) -> bool:
        return self.name != "poly" or self.coef0 >= 0.0

    def frame(self, X: Any) -> Frame:
        """How to lay out X, and any rows that are to be compared with it."""
        sparse = sp.issparse(X)
        # A tile's panel has a line for each column, so those that are never used are left out.
        columns = np.unique(X.indices) if sparse and X.shape[1] > X.nnz else None
        if self.name == "poly":
            if self.degree == 0:
                return Frame(PRODUCT, 1, 0.0, 1.0, None, columns)
            return Frame(PRODUCT, self.degree, math.sqrt(self.gamma), self.coef0, None, columns)
        # Distances do not depend on the origin, but their rounding errors do.
        sample = None if sparse else X[:: 1 + len(X) // 64]
        centre = None if sample is None else sample.mean(axis=0, dtype=np.float64)
        if self.name == "laplacian":
            return Frame(ABSOLUTE_DIFFERENCE, 0, self.gamma * _LOG2_E, 0.0, centre, columns)
        scale, term = math.sqrt(self.gamma * _LOG2_E), PRODUCT
        if sample is not None:
            square = np.square((sample - centre) * scale).sum() / len(sample)
            if square > _LARGEST_EXPANDED_SQUARE:
                term = SQUARED_DIFFERENCE
        return Frame(term, 0, scale, 0.0, centre, columns)
