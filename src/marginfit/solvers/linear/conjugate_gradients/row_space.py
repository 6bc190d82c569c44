"""Conjugate gradients for several scores on a wide X, with vectors as long as the rows.

Every vector that the method meets is Λ⁻¹(s·g + XᵀA), for the gradient g, a number s and one row of
A for each row of X. So only products with XΛ⁻¹Xᵀ are needed, and none has to hold a weight for
each column and score. The intercepts are eliminated first, which also centres the columns.
"""

from functools import partial

import numpy as np
from scipy.linalg import pinvh

from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import checkpoint
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.model import Model, Step, StepRule
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.workspace import Workspace

_MAX_PRODUCTS = 200


class RowSpaceGradients(NewtonSolver):
    name = "conjugate gradients on the rows"
    robustness = Robustness.FIRST_ORDER

    def accepts(self, problem: LinearProblem) -> bool:
        design, penalty = problem.design, problem.penalty
        is_wide = design.is_local and design.n_features > design.n_rows
        if not (is_wide and penalty.l2.ndim == 2 and penalty.is_smooth):
            return False
        l2 = penalty.l2[: design.n_features]
        return bool(l2[:, 0].all() and (l2[:, -1] == l2[:, 0]).all())

    def cost(self, problem: LinearProblem) -> float:
        """It has no preconditioner, and so suits only columns of like size, as text has."""
        matrix = problem.design.local
        is_even = (
            matrix.is_sparse and matrix.squares.max() < tuning.EVEN_SHARE * matrix.squares.sum()
        )
        return (0.5 if is_even else 2.0) * costs.iterations(problem, tuning.PRODUCT_OVERHEAD)

    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule:
        return _RowSpaceStep()


class _RowSpaceStep(StepRule):
    def step(self, model: Model) -> Step | None:
        design, matrix, curvature = model.design, model.design.local, model.curvature
        width, descent = design.n_features, model.descent()
        inverse, zeros = 1.0 / model.l2[:width, 0], np.zeros(curvature.diagonal.shape)
        gradient = descent[:width]
        scaled = inverse[:, None] * gradient
        image_of_gradient, square = matrix.matvec(scaled), float(np.vdot(gradient, scaled))
        on_intercept = descent[-1] * design.intercept
        intercept_inverse = np.zeros((descent.shape[-1],) * 2)
        if design.intercept:
            intercept_inverse = pinvh(curvature.hessian(design.take_columns(np.array([width]))))

        def intercept_for(image: Floats, slope: Floats | float = 0.0) -> Floats:
            """The best intercepts beside this change of the scores."""
            found: Floats = intercept_inverse @ (slope - np.einsum("ik->k", curvature.apply(image)))
            return found

        def norm(s: float, rows: Floats, image: Floats) -> float:
            return float(s * (s * square + np.vdot(image_of_gradient, rows)) + np.vdot(rows, image))

        times = partial(matrix.row_gram_times, inverse)

        # Each vector is s, A and the change of the scores that it makes.
        first = -curvature.apply(zeros + intercept_inverse @ on_intercept)
        residual = search = (1.0, first, image_of_gradient + times(first))
        s, rows, decrease = 0.0, zeros, 0.0
        size = first_size = norm(*residual)
        for _ in range(_MAX_PRODUCTS):
            if not size > model.accuracy**2 * first_size:
                break
            checkpoint()
            reaction = curvature.apply(search[2] + intercept_for(search[2]))
            length = size / (norm(*search) + np.vdot(search[2], reaction))
            s, rows = s + length * search[0], rows + length * search[1]
            product = search[0], search[1] + reaction, search[2] + times(reaction)
            residual = _add(residual, -length, product)
            decrease += length * size / 2.0
            size, before = norm(*residual), size
            search = _add(residual, size / before, search)
        direction = np.empty(descent.shape)
        np.multiply(s * gradient + matrix.rmatvec(rows), inverse[:, None], out=direction[:width])
        change = matrix.matvec(direction[:width])
        direction[width:] = intercept = intercept_for(change, on_intercept)
        return Step(
            direction, change + intercept, decrease * size / first_size if size > 0 else 0.0
        )


_Vector = tuple[float, Floats, Floats]


def _add(vector: _Vector, factor: float, other: _Vector) -> _Vector:
    return (
        vector[0] + factor * other[0],
        vector[1] + factor * other[1],
        vector[2] + factor * other[2],
    )
