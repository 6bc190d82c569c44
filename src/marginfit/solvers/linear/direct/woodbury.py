"""An exact step for a wide X under an L2 penalty, by a factor on the side of the rows.

Only rows with curvature count. The border holds the unpenalised columns, and those in units so
large that they would swamp the others in XΛ⁻¹Xᵀ.
"""

import numpy as np

from marginfit.matrix.woodbury import Woodbury
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear.direct.cholesky import factorise
from marginfit.solvers.linear.model import Model, Step, StepRule
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.workspace import Workspace

_SWAMPING = 1e5


class CholeskyOnRows(NewtonSolver):
    name = "Cholesky on the rows"
    robustness = Robustness.APPROXIMATE_FACTOR

    def accepts(self, problem: LinearProblem) -> bool:
        design, penalty = problem.design, problem.penalty
        is_wide = design.n_rows <= min(tuning.MAX_FACTOR_SIDE, design.n_columns)
        if not (is_wide and problem.rows.in_memory and penalty.is_smooth and penalty.l2.ndim == 1):
            return False
        return problem.loss.has_diagonal_curvature and bool(penalty.l2.any())

    def cost(self, problem: LinearProblem) -> float:
        side = problem.design.n_rows
        return side**3 / tuning.FACTOR_SPEEDUP + 4.0 * side**2

    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule:
        return WoodburyStep()


class WoodburyStep(StepRule):
    keeps_factor = True

    def __init__(self, *, keeps_duals: bool = False) -> None:
        """A huge curvature would magnify the rounding of XΔ in the dual variables. A rule that
        ``keeps_duals`` gives the change of the scores that it has solved for instead."""
        self._keeps_duals = keeps_duals
        self._pattern: Floats = np.empty(0)
        self._known: tuple[Floats, float, Woodbury] | None = None

    def step(self, model: Model) -> Step | None:
        design, strength = model.design, float(model.l2.max())
        if not self._prepare(model, model.l2 / strength):
            return None
        curvature, descent = model.curvature.diagonal, model.descent()
        rows = np.flatnonzero(curvature > 0.0)
        roots, inverse = np.sqrt(curvature[rows]), self._inverse / strength
        try:
            system = self._system(model, rows, roots, strength)
        except np.linalg.LinAlgError:
            return None
        on_rows = roots * design.matvec(inverse * descent)[rows]
        image, on_border = system.solve(on_rows, descent[self._border])

        def direction_at(image: Floats, on_border: Floats, descent: Floats | float) -> Floats:
            reaction = np.zeros(design.n_rows)
            reaction[rows] = roots * image
            direction = inverse * (descent - design.rmatvec(reaction))
            direction[self._border] = on_border
            return direction

        direction = direction_at(image, on_border, descent)
        change = model.scores(direction)
        if self._keeps_duals:  # one refinement brings XΔ to that change
            more, on_border = system.solve(roots * change[rows] - image, 0.0 * on_border)
            direction += direction_at(more, on_border, 0.0)
            change[rows] = (image + more) / roots
        return Step(direction, change)

    def _prepare(self, model: Model, pattern: Floats) -> bool:
        """Build XΛ⁻¹Xᵀ, which serves every multiple of the same penalty."""
        if pattern.shape == self._pattern.shape and np.allclose(pattern, self._pattern, 1e-14, 0):
            return True
        design = model.design
        self._inverse = np.divide(1.0, pattern, out=np.zeros_like(pattern), where=pattern > 0.0)
        sizes = design.norms**2 * self._inverse
        positive = sizes[sizes > 0.0]
        if len(positive) and positive.max() > _SWAMPING * positive.min():
            swamping = sizes > _SWAMPING * np.median(positive)
            if np.count_nonzero(swamping) <= tuning.MAX_FACTOR_SIDE // 4:
                self._inverse[swamping] = 0.0
        self._border = np.flatnonzero(self._inverse == 0.0)
        if len(self._border) > tuning.MAX_FACTOR_SIDE:
            return False
        self._border_values = design.take_columns(self._border).dense_rows(0, design.n_rows)
        self._gram = design.matrix.row_gram(self._inverse[: design.n_features])
        self._pattern, self._known = pattern, None
        return True

    def _system(self, model: Model, rows: Indices, roots: Floats, strength: float) -> Woodbury:
        known, curvature = self._known, model.curvature.diagonal
        if known is None or known[1] != strength or not np.array_equal(known[0], curvature):
            gram = self._gram
            if len(rows) < len(gram):
                gram = gram.take(rows, axis=0).take(rows, axis=1)
            gram = gram * (roots / strength)
            gram *= roots[:, None]
            border = self._border_values[rows] * roots[:, None]
            system = Woodbury(gram, border, model.ridge()[self._border], factorise)
            known = self._known = curvature, strength, system
        return known[2]
