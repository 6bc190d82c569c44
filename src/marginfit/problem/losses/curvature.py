"""The second derivative D of a loss with respect to the scores, and the Hessian XᵀDX."""

from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import numpy as np

from marginfit.matrix.base import Matrix
from marginfit.matrix.blockwise import by_rows
from marginfit.matrix.dask.matrix import RowBlocks
from marginfit.matrix.design import Design
from marginfit.runtime.arrays import Floats


@dataclass(frozen=True, slots=True)
class RowCurvature:
    """One number per row."""

    diagonal: Floats

    def apply(self, change: Floats) -> Floats:
        return self.diagonal * change

    def hessian(self, design: Design, *, rough: bool = False) -> Floats:
        return design.gram(self.diagonal, rough=rough)


@dataclass(frozen=True, slots=True)
class SoftmaxCurvature:
    """c (diag q − qqᵀ) for each row, where q holds its class probabilities."""

    cost: Floats
    probabilities: Floats

    @property
    def diagonal(self) -> Floats:
        return self.cost[:, None] * self.probabilities * (1.0 - self.probabilities)

    @by_rows("rows")
    def apply(self, change: Floats) -> Floats:
        mean = np.einsum("ik,ik->i", self.probabilities, change)
        result: Floats = change - mean[:, None]
        result *= self.probabilities
        result *= self.cost[:, None]
        return result

    def hessian(self, design: Design, *, rough: bool = False) -> Floats:
        """Rows and columns are in the order of ``weights.ravel()``: by column, then by class."""
        if isinstance(design.matrix, RowBlocks):  # all pairs of classes in one pass
            return design.matrix.total(_hessian_of_block, design.intercept, self)
        width, n_classes = design.n_columns, self.probabilities.shape[1]
        blocks = np.zeros((width, n_classes, width, n_classes))
        # Built from pairs of classes, so that no q(1 − q) cancels when q is near 1.
        for first, second in combinations(range(n_classes), 2):
            shared = self.cost * self.probabilities[:, first] * self.probabilities[:, second]
            gram = design.gram(shared, rough=rough)
            blocks[:, first, :, second] = blocks[:, second, :, first] = -gram
            blocks[:, first, :, first] += gram
            blocks[:, second, :, second] += gram
        return blocks.reshape(width * n_classes, width * n_classes)


def _hessian_of_block(storage: Matrix, intercept: bool, curvature: SoftmaxCurvature) -> Floats:
    return curvature.hessian(Design(storage, intercept))


Curvature: TypeAlias = RowCurvature | SoftmaxCurvature
