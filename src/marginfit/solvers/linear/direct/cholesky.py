"""An exact step under a smooth penalty, by a Cholesky factor of the Hessian."""

from functools import partial

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtri

from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import checkpoint, cores, in_stripes
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.hessian import Hessian, gains_from_float32
from marginfit.solvers.linear.model import Model, Step, StepRule
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.workspace import Workspace

# Shares of the diagonal to add, until rounding no longer hides that the matrix is positive.
JITTERS = (1e-14, 1e-12, 1e-10, 1e-7, 1e-4, 1e-1)
_CLEAR_PIVOT, _ROUGH_PIVOT = 1e-9, 1e-5
_SMALL_SIDE, _THREADED_SIDE = 128, 1000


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
    if len(matrix) >= _THREADED_SIDE and cores() > 1:
        return _factor_by_blocks(matrix)
    try:  # the transpose is the same matrix, in LAPACK's order
        return np.asarray(np.linalg.cholesky(matrix.T).T, np.float64)
    except np.linalg.LinAlgError:
        return None


def _factor_by_blocks(matrix: Floats) -> Floats | None:
    """Left-looking, so that our threads can share the rows under each diagonal block."""
    lower, side = np.zeros(matrix.shape), len(matrix)
    for first in range(0, side, _SMALL_SIDE):
        checkpoint()
        block = slice(first, end := min(first + _SMALL_SIDE, side))
        known = lower[block, :first]
        if (factor := upper_factor(matrix[block, block] - known @ known.T)) is None:
            return None
        lower[block, block] = factor.T
        fill = partial(
            _fill_under, matrix[end:, block], lower[end:, :end], known, dtrtri(factor)[0]
        )
        in_stripes(fill, side - end, (side - end) * end * _SMALL_SIDE / tuning.HESSIAN_SPEEDUP)
    return lower.T


def _fill_under(
    given: Floats, lower: Floats, known: Floats, inverse: Floats, start: int, stop: int
) -> None:
    done, new = np.hsplit(lower[start:stop], [known.shape[1]])
    np.matmul(given[start:stop] - done @ known.T, inverse, out=new)


def factorise(matrix: Floats, ridge: Floats | float) -> Floats:
    for jitter in JITTERS:
        if (factor := upper_factor(with_diagonal(matrix, ridge, jitter))) is not None:
            return factor
    raise np.linalg.LinAlgError


def solve_with(factor: Floats, right: Floats) -> Floats:
    if right.ndim == 1 and len(right) > _SMALL_SIDE:  # LAPACK would treat it as a matrix
        return np.asarray(dtrsv(factor, dtrsv(factor, right, trans=1)))
    return np.asarray(dpotrs(factor, right)[0])


class Cholesky(NewtonSolver):
    def __init__(self, *, rough: bool = False) -> None:
        """A ``rough`` Hessian is in float32, which can slow convergence but touches no bound."""
        self._rough, self.name = rough, "Cholesky in float32" if rough else "Cholesky"
        self.robustness = Robustness.APPROXIMATE_FACTOR if rough else Robustness.FACTOR

    def accepts(self, problem: LinearProblem) -> bool:
        design, penalty = problem.design, problem.penalty
        if not (penalty.is_smooth and penalty.l2.size <= tuning.MAX_FACTOR_SIDE):
            return False
        if costs.wants_least_norm(problem):
            return design.n_rows >= design.n_columns and not self._rough
        return not self._rough or (problem.loss.is_smooth and gains_from_float32(design))

    def cost(self, problem: LinearProblem) -> float:
        return costs.factor_by_columns(problem) * (tuning.FLOAT32_SHARE if self._rough else 1.0)

    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule:
        return CholeskyStep(Hessian(problem.rows, rough=self._rough))


class CholeskyStep(StepRule):
    keeps_factor = True

    def __init__(self, hessian: Hessian) -> None:
        self._hessian = hessian
        self._known: tuple[Floats, Floats, Floats] | None = None

    def step(self, model: Model) -> Step | None:
        hessian, ridge = self._hessian.at(model.curvature), model.ridge().ravel()
        known = self._known
        if known is None or known[0] is not hessian or not np.array_equal(known[1], ridge):
            try:
                factor = self._factor(hessian, ridge, is_exact=model.is_exact)
            except np.linalg.LinAlgError:
                return None
            known = self._known = hessian, ridge, factor
        factor = known[2]
        if model.is_exact and costs.affords_svd(model.design) and not model.l2.any():
            is_singular = (factor.diagonal() ** 2 < _CLEAR_PIVOT * hessian.diagonal()).any()
            if is_singular:  # damping would settle dependent columns, but not at the least norm
                return None
        direction = solve_with(factor, model.descent().ravel()).reshape(model.weights.shape)
        return Step(direction, model.scores(direction))

    def _factor(self, hessian: Floats, ridge: Floats, *, is_exact: bool) -> Floats:
        """Where float32 loses a pivot, least squares takes dozens of steps in place of one."""
        if not (is_exact and self._hessian.is_rough):
            return factorise(hessian, ridge)
        factor = upper_factor(with_diagonal(hessian, ridge, JITTERS[0]))
        if factor is None or (factor.diagonal() ** 2 < _ROUGH_PIVOT * hessian.diagonal()).any():
            raise np.linalg.LinAlgError
        return factor
