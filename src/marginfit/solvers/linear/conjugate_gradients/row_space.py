"""The L2 penalty Λ as a preconditioner, for several scores on a wide X.

Every residual is then s·g + XᵀA, for the gradient g, a number s and one row of A for each row of X.
So only products with XΛ⁻¹Xᵀ are needed, and no vector holds a weight for each column and score. The
intercepts are eliminated first, which also centres the columns.

A vector has two halves. A residual is [(s, A), 0]. The direction v = Λ⁻¹(s·g + XᵀA) is
[(g·v, Xv), (s, A)]. So their plain dot product is that of the vectors which they stand for.
"""

import math

import numpy as np
from scipy.linalg import pinvh

from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import by_rows
from marginfit.runtime.vectors import contiguous, dot, update
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.conjugate_gradients.preconditioner import Preconditioner
from marginfit.solvers.linear.model import Model


class RowSpace(Preconditioner):
    name = "in the row space"
    robustness = Robustness.FIRST_ORDER
    most_products = 200

    @staticmethod
    def accepts(problem: LinearProblem) -> bool:
        design, l2 = problem.design, problem.penalty.l2[: problem.design.n_features]
        if not (problem.rows.in_memory and design.n_features > design.n_rows and l2.ndim == 2):
            return False
        return bool(l2[:, 0].all() and (l2[:, -1] == l2[:, 0]).all())

    @staticmethod
    def cost(problem: LinearProblem) -> float:
        """It suits only columns of like size, as text has."""
        matrix = problem.design.matrix
        if matrix.is_sparse and matrix.squares.max() < tuning.EVEN_SHARE * matrix.squares.sum():
            return costs.passes(problem, tuning.PASSES_IN_ROW_SPACE)
        return math.inf

    def right_side(self, model: Model) -> Floats:
        design, descent = model.design, contiguous(model.descent())
        self._matrix, self._curvature, width = design.matrix, model.curvature, design.n_features
        self._inverse, self._gradient = 1.0 / model.l2[:width, 0], descent[:width]
        scaled = np.empty(self._gradient.shape)
        _scale_rows(self._inverse, self._gradient, 0.0, self._gradient, scaled)
        self._square, self._image = dot(self._gradient, scaled), self._matrix.matvec(scaled)
        self._intercept_descent = descent[-1] * design.intercept
        self._intercept_inverse = np.zeros((descent.shape[-1],) * 2)
        if design.intercept:
            ones = design.take_columns(np.array([width]))
            self._intercept_inverse = pinvh(model.curvature.hessian(ones))
        shift = np.tile(self._intercept_inverse @ self._intercept_descent, (design.n_rows, 1))
        residual = np.zeros((2, 1 + shift.size))
        residual[0, 0], residual[0, 1:] = 1.0, -model.curvature.apply(shift).ravel()
        return residual

    def build(self, model: Model) -> float:
        return 0.0

    def apply(self, residual: Floats) -> Floats:
        s, rows = self._split(residual[0])
        direction = np.empty(residual.shape)
        direction[0, 0] = s * self._square + dot(self._image, rows)
        scores = self._split(direction[0])[1]
        scores[:] = self._matrix.row_gram_times(self._inverse, rows)
        update(scores, 1.0, s, self._image)
        direction[1] = residual[0]
        return direction

    def hessian_times(self, model: Model, search: Floats) -> tuple[Floats, None]:
        scores, product = self._split(search[0])[1], np.zeros(search.shape)
        product[0] = search[1]
        product[0, 1:] += self._curvature.apply(scores + self._best_intercepts(scores)).ravel()
        return product, None

    def step(self, model: Model, solution: Floats, change: Floats | None) -> tuple[Floats, Floats]:
        (s, rows), width = self._split(solution[1]), len(self._inverse)
        direction, unscaled = np.empty(model.weights.shape), contiguous(self._matrix.rmatvec(rows))
        _scale_rows(self._inverse, unscaled, s, self._gradient, direction[:width])
        change = self._matrix.matvec(direction[:width])
        direction[width:] = intercepts = self._best_intercepts(change, self._intercept_descent)
        return direction, change + intercepts

    def _split(self, half: Floats) -> tuple[float, Floats]:
        return half[0], half[1:].reshape(self._image.shape)

    def _best_intercepts(self, change: Floats, descent: Floats | float = 0.0) -> Floats:
        """Beside this change of the scores."""
        left = descent - np.einsum("ik->k", self._curvature.apply(change))
        return np.asarray(self._intercept_inverse @ left)


@by_rows(2)
def _scale_rows(scales: Floats, first: Floats, factor: float, second: Floats, out: Floats) -> None:
    """out = diag(scales) · (first + factor · second)."""
    for j in range(len(out)):
        for k in range(out.shape[1]):
            out[j, k] = scales[j] * (first[j, k] + factor * second[j, k])
