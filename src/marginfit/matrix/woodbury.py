"""Λ + RᵀR for a wide R and a diagonal Λ, factorised on the side of the rows.

Columns with Λ > 0 are eliminated by Woodbury's identity, which leaves I + RΛ⁻¹Rᵀ. The others form
a border B, which is solved for by its Schur complement.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrs, dtrtrs

from marginfit.runtime.arrays import Floats


class Woodbury:
    def __init__(
        self,
        gram: Floats,
        border: Floats,
        border_ridge: Floats,
        factorise: Callable[[Floats, Floats | float], Floats],
    ) -> None:
        """``gram`` is RΛ⁻¹Rᵀ. ``factorise`` gives the upper factor of a matrix plus a diagonal."""
        self.factor = factorise(gram, 1.0)
        self._border = self.whiten(border)
        self.schur_factor = factorise(self._border.T @ self._border, border_ridge)

    def whiten(self, right: Floats) -> Floats:
        """U⁻ᵀ · right, where UᵀU = I + RΛ⁻¹Rᵀ."""
        return self._divided(right, transposed=True)

    def solve(self, on_rows: Floats, on_border: Floats) -> tuple[Floats, Floats]:
        """RΔ and the border's part of Δ = (Λ + RᵀR)⁻¹g, from RΛ⁻¹g and the border's part of g."""
        whitened = self.whiten(on_rows)
        if len(on_border):
            right = on_border - whitened @ self._border
            on_border = dpotrs(self.schur_factor, right)[0]
            whitened += self._border @ on_border
        return self._divided(whitened, transposed=False), on_border

    def _divided(self, right: Floats, *, transposed: bool) -> Floats:
        """SciPy's ``solve_triangular`` spends longer on its checks than a small solve takes."""
        if right.size == 0:
            return right.copy()
        if right.ndim == 1:  # LAPACK would treat it as a matrix
            return np.asarray(dtrsv(self.factor, right, trans=transposed))
        return np.asarray(dtrtrs(self.factor, right, trans=transposed)[0])
