"""The second derivative D of a loss with respect to the scores, and the Hessian XᵀDX."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np

from marginfit.matrix.design import Design
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import by_rows
from marginfit.runtime.vectors import minus_product, plus, product


class Curvature(Protocol):
    hessian_steps: ClassVar[float] = 0.0  # what its Hessian costs beyond XᵀDX, in Newton steps

    if TYPE_CHECKING:  # a subclass may make it a field

        @property
        def diagonal(self) -> Floats: ...

    @property
    def is_diagonal(self) -> bool:
        return False

    @property
    def ignores_common_shift(self) -> bool:
        """Whether it is zero along a shift of all of a row's scores."""
        return False

    @property
    def as_covariance(self) -> tuple[Floats, Floats] | None:
        """c and q, if each row's curvature is c (diag q − qqᵀ)."""
        return None

    @property
    def shared(self) -> "Curvature | None":
        """That of one score, if each of a row's scores has the same and none is tied to another."""
        return None

    def apply(self, change: Floats) -> Floats:
        """D times a change of the scores."""

    def duals_after(self, duals: Floats, change: Floats) -> Floats:
        """β − DΔz: the dual variables after a change of the scores, if this curvature held."""
        return plus(duals, -1.0, self.apply(change))

    def hessian(self, design: Design, *, rough: bool = False) -> Floats:
        """Rows and columns are in the order of ``weights.ravel()``."""

    def hessian_of(self, design: Design, entries: Indices, *, rough: bool = False) -> Floats:
        """The rows and columns of the Hessian for some entries of ``weights.ravel()``, in order."""
        n_scores = self.diagonal[0].size
        if n_scores == 1:
            return self.hessian(design.take_columns(entries), rough=rough)
        columns, places = np.unique(entries // n_scores, return_inverse=True)
        chosen = places * n_scores + entries % n_scores
        hessian = self.hessian(design.take_columns(columns), rough=rough)
        return np.asarray(hessian[np.ix_(chosen, chosen)])

    def along(self, duals: Floats, change: Floats) -> tuple[float, float]:
        """The loss's first two derivatives along a change of the scores."""
        return -float(np.vdot(duals, change)), float(np.vdot(change, self.apply(change)))


@dataclass(frozen=True, slots=True)
class DiagonalCurvature(Curvature):
    """One number per row."""

    diagonal: Floats

    @property
    def is_diagonal(self) -> bool:
        return True

    def apply(self, change: Floats) -> Floats:
        return product(self.diagonal, change)

    def duals_after(self, duals: Floats, change: Floats) -> Floats:
        return minus_product(duals, self.diagonal, change)

    def hessian(self, design: Design, *, rough: bool = False) -> Floats:
        return design.gram(self.diagonal, rough=rough)

    def along(self, duals: Floats, change: Floats) -> tuple[float, float]:
        return _along(duals, self.diagonal, change)


@by_rows(2, returns_pair=True)
def _along(duals: Floats, curvature: Floats, change: Floats) -> tuple[float, float]:
    slope, second = 0.0, 0.0
    for i in range(change.size):
        slope -= duals[i] * change[i]
        second += curvature[i] * change[i] * change[i]
    return slope, second
