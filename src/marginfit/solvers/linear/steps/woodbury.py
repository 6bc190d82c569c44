"""An exact step for a wide X under an L2 penalty, by a factor on the side of the rows.

Columns with an ordinary ridge Λ are eliminated, which leaves I + √D K √D with K = XΛ⁻¹Xᵀ, over
the rows that have curvature. The others form a *border*, solved for by its Schur complement:
unpenalised columns, and those in units so large that they would swamp K.
"""

import numpy as np

from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers.linear.steps.cholesky import factorise, solve_with
from marginfit.solvers.linear.steps.model import MAX_FACTOR_SIDE, Model, Step

_SWAMPING = 1e5


class WoodburyStepper:
    name = "Cholesky on the rows"
    keeps_factor = True

    def __init__(self) -> None:
        self._pattern: Floats = np.empty(0)
        self._factor: tuple[Floats, float, Floats | None] | None = None

    def step(self, model: Model) -> Step | None:
        design, strength = model.design, float(model.penalty.l2.max())
        if not self._prepare(model, model.penalty.l2 / strength):
            return None
        curvature, descent = model.curvature.diagonal, model.descent()
        rows = np.flatnonzero(curvature > 0.0)
        roots, inverse = np.sqrt(curvature[rows]), self._inverse / strength
        border = self._border_values[rows] * roots[:, None]
        right = np.column_stack([border, roots * design.matvec(inverse * descent)[rows]])
        if len(rows):
            if (factor := self._factor_on(curvature, rows, strength)) is None:
                return None
            right = solve_with(factor, right)
        on_border = np.zeros(len(self._border))
        if len(self._border):
            coupled = border.T @ right
            if (schur := factorise(coupled[:, :-1], model.ridge()[self._border])) is None:
                return None
            on_border = solve_with(schur, descent[self._border] - coupled[:, -1])
        reaction = np.zeros(design.n_rows)
        reaction[rows] = roots * (right[:, -1] + right[:, :-1] @ on_border)
        direction = inverse * (descent - design.rmatvec(reaction))
        direction[self._border] = on_border
        return Step(direction, design.matvec(direction))

    def _prepare(self, model: Model, pattern: Floats) -> bool:
        """Build K, which serves every multiple of the same penalty."""
        if pattern.shape == self._pattern.shape and np.allclose(pattern, self._pattern, 1e-14, 0):
            return True
        design = model.design
        self._inverse = np.divide(1.0, pattern, out=np.zeros_like(pattern), where=pattern > 0.0)
        sizes = design.norms**2 * self._inverse
        typical = np.median(sizes[sizes > 0.0]) if sizes.any() else 0.0
        swamping = sizes > _SWAMPING * typical
        if np.count_nonzero(swamping) <= MAX_FACTOR_SIDE // 4:
            self._inverse[swamping] = 0.0
        self._border = np.flatnonzero(self._inverse == 0.0)
        if len(self._border) > MAX_FACTOR_SIDE:
            return False
        self._border_values = design.take_columns(self._border).dense_rows(0, design.n_rows)
        self._gram = design.local.row_gram(self._inverse[: design.n_features])
        self._pattern, self._factor = pattern, None
        return True

    def _factor_on(self, curvature: Floats, rows: Indices, strength: float) -> Floats | None:
        known = self._factor
        if known is None or known[1] != strength or not np.array_equal(known[0], curvature):
            roots = np.sqrt(curvature[rows] / strength)
            system = self._gram.take(rows, axis=0).take(rows, axis=1)
            system *= roots
            system *= roots[:, None]
            known = self._factor = curvature, strength, factorise(system, 1.0)
        return known[2]
