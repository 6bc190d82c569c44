"""XᵀDX, kept for as long as the curvature D is unchanged."""

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Floats
from marginfit.solvers import tuning


def gains_from_float32(design: Design) -> bool:
    return design.matrix.has_float32_gram and design.matrix.gram_work > tuning.WORTH_FLOAT32


class Hessian:
    def __init__(self, design: Design, *, rough: bool = False) -> None:
        self.design, self.rough = design, rough and gains_from_float32(design)
        self._known: tuple[Floats, Floats] | None = None

    def at(self, curvature: Curvature) -> Floats:
        """The very same array is returned for as long as the curvature is unchanged."""
        if not curvature.is_diagonal:
            return curvature.hessian(self.design, rough=self.rough)
        if self._known is None or not _is_same(self._known[0], curvature.diagonal):
            self._known = curvature.diagonal, curvature.hessian(self.design, rough=self.rough)
        return self._known[1]


def _is_same(first: Floats, second: Floats) -> bool:
    return first is second or np.count_nonzero(first != second) == 0
