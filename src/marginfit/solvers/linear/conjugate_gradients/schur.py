"""A preconditioner for an X in which most columns are the levels of one category.

Their block of the Hessian is diagonal. Eliminating it leaves a Schur complement to factorise, whose
side is the number of the other columns. That is exact but for rounding, so one product is usual.
"""

import numpy as np

from marginfit.matrix.categorical.matrix import Categorical
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear.conjugate_gradients.preconditioner import Preconditioner
from marginfit.solvers.linear.direct.cholesky import JITTERS, factorise, solve_with
from marginfit.solvers.linear.model import Model


class Schur(Preconditioner):
    name = "Schur complement"
    robustness = Robustness.APPROXIMATE_FACTOR

    @staticmethod
    def accepts(problem: LinearProblem) -> bool:
        matrix = problem.design.matrix
        if not (isinstance(matrix, Categorical) and matrix.has_cheap_gram):
            return False
        fits = len(matrix.narrow) < min(len(matrix.widest), tuning.MAX_FACTOR_SIDE)
        return fits and len(matrix.narrow) > 0 and problem.loss.has_diagonal_curvature

    @staticmethod
    def cost(problem: LinearProblem) -> float:
        matrix = problem.design.matrix
        assert isinstance(matrix, Categorical)
        entries = len(matrix.narrow) * matrix.shape[1]
        return matrix.gram_work + entries * (1.0 + len(matrix.narrow) / tuning.FACTOR_SPEEDUP)

    def build(self, model: Model) -> float:
        design, matrix = model.design, model.design.matrix
        assert isinstance(matrix, Categorical)
        diagonal, columns = matrix.gram_parts(model.curvature.diagonal, ones=design.intercept)
        self._levels = matrix.widest
        self._others = np.append(matrix.narrow, design.n_features)[: columns.shape[1]]
        self._roots = np.sqrt(diagonal * (1.0 + JITTERS[0]) + self._ridge[self._levels])
        self._coupling, own = columns[self._levels] / self._roots[:, None], columns[self._others]
        shift = self._ridge[self._others] + JITTERS[1] * own.diagonal()
        self._factor = factorise(own - self._coupling.T @ self._coupling, shift)
        return 0.0

    def apply(self, residual: Floats) -> Floats:
        solved, scaled = np.empty(len(residual)), residual[self._levels] / self._roots
        others = solve_with(self._factor, residual[self._others] - scaled @ self._coupling)
        solved[self._others] = others
        solved[self._levels] = (scaled - self._coupling @ others) / self._roots
        return solved
