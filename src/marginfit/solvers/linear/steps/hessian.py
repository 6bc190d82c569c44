"""XᵀDX, kept up to date as the curvature D changes."""

import threading

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Floats
from marginfit.solvers import tuning


def gains_from_float32(design: Design) -> bool:
    return design.matrix.has_float32_gram and design.matrix.gram_work > tuning.WORTH_FLOAT32


class FirstHessian:
    """Each class against the rest starts from the same curvature, so their solves share this."""

    def __init__(self) -> None:
        self._known: dict[bool, tuple[Floats, Floats]] = {}
        self._lock = threading.Lock()

    def at(self, design: Design, curvature: Curvature, *, rough: bool) -> Floats:
        with self._lock:
            if rough not in self._known:
                self._known[rough] = curvature.diagonal, curvature.hessian(design, rough=rough)
        diagonal, matrix = self._known[rough]
        is_same = np.array_equal(diagonal, curvature.diagonal)
        return matrix if is_same else curvature.hessian(design, rough=rough)


class Hessian:
    def __init__(
        self, design: Design, *, rough: bool = False, first: FirstHessian | None = None
    ) -> None:
        self._first = first
        self.design, self.rough = design, rough and gains_from_float32(design)
        self._known: tuple[Floats, Floats] | None = None

    def at(self, curvature: Curvature) -> Floats:
        """The very same array is returned for as long as the curvature is unchanged."""
        if not curvature.is_diagonal:
            return curvature.hessian(self.design, rough=self.rough)
        matrix = self._updated(curvature.diagonal)
        if matrix is None and self._known is None and self._first is not None:
            matrix = self._first.at(self.design, curvature, rough=self.rough)
        elif matrix is None:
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
        is_cheap = self.design.matrix.gram_work < tuning.WORTH_UPDATING * len(diagonal)
        # An update takes two passes over the rows, and the whole matrix one.
        is_cheap |= not self.design.is_local
        if is_cheap or 3 * changed > np.count_nonzero(diagonal > 0.0):
            return None
        change = diagonal - before
        gained = self.design.gram(np.maximum(change, 0.0), rough=self.rough)
        lost = self.design.gram(np.maximum(-change, 0.0), rough=self.rough)
        updated: Floats = matrix + gained - lost
        return updated
