"""Λ + RᵀR for a wide R and a diagonal Λ, factorised on the side of the rows.

Columns with Λ > 0 are eliminated by Woodbury's identity, which leaves I + RΛ⁻¹Rᵀ. The others form
a border B, which is solved for by its Schur complement.
"""

from collections.abc import Callable

from scipy.linalg import cho_solve, solve_triangular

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
        whitened: Floats = solve_triangular(self.factor, right, trans="T", check_finite=False)
        return whitened

    def solve(self, on_rows: Floats, on_border: Floats) -> tuple[Floats, Floats]:
        """RΔ and the border's part of Δ = (Λ + RᵀR)⁻¹g, from RΛ⁻¹g and the border's part of g."""
        whitened = self.whiten(on_rows)
        if len(on_border):
            right = on_border - whitened @ self._border
            on_border = cho_solve((self.schur_factor, False), right, check_finite=False)
            whitened += self._border @ on_border
        return solve_triangular(self.factor, whitened, check_finite=False), on_border
