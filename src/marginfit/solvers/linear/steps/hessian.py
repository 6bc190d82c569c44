"""XᵀDX, kept up to date as the curvature D changes."""

import numpy as np

from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.design import Design
from marginfit.problem.losses.curvature import Curvature, RowCurvature
from marginfit.runtime.arrays import Floats

# Comparing curvatures pays only if building the matrix takes this many operations per row.
_WORTH_UPDATING = 30.0
_WORTH_FLOAT32 = 3e7


def gains_from_float32(design: Design) -> bool:
    return isinstance(design.matrix, Dense) and design.matrix.gram_work > _WORTH_FLOAT32


class Hessian:
    def __init__(self, design: Design, *, rough: bool = False) -> None:
        self.design, self.rough = design, rough and gains_from_float32(design)
        self._known: tuple[Floats, Floats] | None = None

    def at(self, curvature: Curvature) -> Floats:
        """The very same array is returned for as long as the curvature is unchanged."""
        if not isinstance(curvature, RowCurvature):
            return curvature.hessian(self.design, rough=self.rough)
        matrix = self._updated(curvature.diagonal)
        if matrix is None:
            matrix = curvature.hessian(self.design, rough=self.rough)
        self._known = curvature.diagonal, matrix
        return matrix

    def _updated(self, diagonal: Floats) -> Floats | None:
        """With a piecewise quadratic loss, few rows enter or leave the curved part at each step."""
        if self._known is None:
            return None
        before, matrix = self._known
        changed = 0 if diagonal is before else np.count_nonzero(diagonal != before)
        if changed == 0:
            return matrix
        is_cheap = self.design.matrix.gram_work < _WORTH_UPDATING * len(diagonal)
        # On Dask an update would take two passes, and the whole matrix takes one.
        is_cheap |= not self.design.is_local
        if is_cheap or 3 * changed > np.count_nonzero(diagonal > 0.0):
            return None
        change = diagonal - before
        gained = self.design.gram(np.maximum(change, 0.0), rough=self.rough)
        lost = self.design.gram(np.maximum(-change, 0.0), rough=self.rough)
        updated: Floats = matrix + gained - lost
        return updated
