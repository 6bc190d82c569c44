"""An exact step for nearly dependent columns, by a factorisation that never forms XᵀDX.

Where columns are dependent to within rounding, the step is the one of least norm.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from marginfit.matrix.qr import upper_triangle
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import EPSILON, Floats
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.hessian import count_changes
from marginfit.solvers.linear.model import Model, Step, StepRule
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.workspace import Workspace


class Svd(NewtonSolver):
    name = "SVD"
    robustness = Robustness.ORTHOGONAL_FACTOR

    def accepts(self, problem: LinearProblem) -> bool:
        loss = problem.loss
        if not (problem.penalty.is_smooth and loss.is_smooth and loss.has_diagonal_curvature):
            return False
        return problem.design.n_columns <= tuning.NARROW or costs.wants_least_norm(problem)

    def cost(self, problem: LinearProblem) -> float:
        return tuning.SVD_FACTORS * costs.factor_by_columns(problem)

    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule:
        return SvdStep()


class SvdStep(StepRule):
    keeps_factor = True

    def __init__(self) -> None:
        self._known: tuple[Curvature, Floats, Callable[[Floats], Floats]] | None = None

    def step(self, model: Model) -> Step | None:
        curvature, known = model.curvature, self._known
        ridge = model.l2 if all(model.rows.each(_is_curved, curvature)) else model.ridge()
        is_same_ridge = known is not None and np.array_equal(known[1], ridge)
        if known is None or not is_same_ridge or count_changes(model.rows, known[0], curvature):
            triangle = _triangle(model, ridge)
            if not np.isfinite(triangle).all():
                return None
            known = self._known = curvature, ridge, _inverse(triangle, model.design.intercept)
        direction = known[2](model.descent())
        return Step(direction, model.scores(direction))


def _triangle(model: Model, ridge: Floats) -> Floats:
    """R with RᵀR = XᵀDX + diag(ridge), the intercept's column first."""
    design = model.design
    parts = model.rows.each(_triangle_of_block, model.curvature)
    if ridge.any():
        parts.append(np.diag(np.roll(np.sqrt(ridge), int(design.intercept))))
    return parts[0] if len(parts) == 1 else upper_triangle(parts)


def _triangle_of_block(block: Block, curvature: Curvature) -> Floats:
    return block.design.matrix.triangle(np.sqrt(curvature.diagonal), ones=block.design.intercept)


def _is_curved(_: Block, curvature: Curvature) -> bool:
    return bool(curvature.diagonal.all())


def _inverse(triangle: Floats, intercept: bool) -> Callable[[Floats], Floats]:
    """The map from a gradient to a step, whose norm is least apart from the intercept."""
    lead = int(intercept)
    # Rank is judged on columns of unit length, so that it does not depend on their units.
    scale = np.linalg.norm(triangle[:, lead:], axis=0)
    divisor = np.where(scale > 0.0, scale, 1.0)
    _, values, directions = np.linalg.svd(triangle[lead:, lead:] / divisor, full_matrices=False)
    kept = values > 8.0 * EPSILON * np.sqrt(len(scale)) * values.max(initial=1.0)
    values, directions = values[kept], directions[kept]
    is_deficient = 0 < len(values) < len(scale)
    if is_deficient:
        basis, stretch = np.linalg.qr(directions.T * scale[:, None])
    means = triangle[0, 1:] / triangle[0, 0] if intercept else np.empty(0)

    def apply(descent: Floats) -> Floats:
        centred = descent[:-1] - means * descent[-1] if intercept else descent
        amounts = directions @ (centred / divisor) / values**2
        step: Floats
        if is_deficient:
            step = basis @ solve_triangular(stretch, amounts, trans="T", check_finite=False)
        else:
            step = amounts @ directions / divisor
        if intercept:
            return np.append(step, descent[-1] / triangle[0, 0] ** 2 - means @ step)
        return step

    return apply
