"""An exact step under a smooth penalty, by a Cholesky factor of the Hessian."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs

from marginfit.matrix.design import Design
from marginfit.runtime.arrays import Floats
from marginfit.solvers.linear.steps.hessian import Hessian
from marginfit.solvers.linear.steps.model import Model, Step

# Shares of the diagonal to add, until rounding no longer hides that the matrix is positive.
JITTERS = (1e-14, 1e-12, 1e-10, 1e-7, 1e-4, 1e-1)
_CLEAR_PIVOT = 1e-9
_SMALL_SIDE = 128


def with_diagonal(matrix: Floats, ridge: Floats | float, jitter: float) -> Floats:
    shifted = matrix.copy()
    diagonal = shifted.reshape(-1)[:: len(matrix) + 1]
    diagonal[:] = np.abs(diagonal) * (1.0 + jitter) + ridge
    return shifted


def upper_factor(matrix: Floats) -> Floats | None:
    """R with RᵀR = matrix, or None if the matrix is not positive definite."""
    if 0 < len(matrix) <= _SMALL_SIDE:  # SciPy's call is the quicker; NumPy's releases the GIL
        factor, failure = dpotrf(matrix.T)
        return None if failure else np.asarray(factor)
    try:
        return np.asarray(np.linalg.cholesky(matrix).T, np.float64)
    except np.linalg.LinAlgError:
        return None


def factorise(matrix: Floats, ridge: Floats | float) -> Floats | None:
    for jitter in JITTERS:
        if (factor := upper_factor(with_diagonal(matrix, ridge, jitter))) is not None:
            return factor
    return None


def solve_with(factor: Floats, right: Floats) -> Floats:
    solution: Floats = dpotrs(factor, right)[0]
    return solution


class CholeskyStepper:
    name = "Cholesky"
    keeps_factor = True

    def __init__(self, design: Design, *, rough: bool = False, full_rank: bool = False) -> None:
        """With ``full_rank`` it declines a nearly singular Hessian instead of damping it."""
        self._hessian = Hessian(design, rough=rough)
        self._full_rank = full_rank
        self._known: tuple[Floats, Floats, Floats | None] | None = None

    def step(self, model: Model) -> Step | None:
        hessian, ridge = self._hessian.at(model.curvature), model.ridge().ravel()
        known = self._known
        if known is None or known[0] is not hessian or not np.array_equal(known[1], ridge):
            known = self._known = hessian, ridge, factorise(hessian, ridge)
        if (factor := known[2]) is None:
            return None
        if self._full_rank and (factor.diagonal() ** 2 < _CLEAR_PIVOT * hessian.diagonal()).any():
            return None
        direction = solve_with(factor, model.descent().ravel()).reshape(model.weights.shape)
        return Step(direction, model.design.matvec(direction))
