"""For columns of very different weight: the Hessian of the heaviest, and a diagonal for the rest.

Columns that are scaled by their prior are like this. Beside the penalty, the light ones hardly
interact.
"""

import numpy as np

from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.solvers import tuning
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.conjugate_gradients.preconditioner import (
    Preconditioner,
    mean_of_scores,
)
from marginfit.solvers.linear.conjugate_gradients.sampled_rows import sampled_factor
from marginfit.solvers.linear.direct.cholesky import solve_with
from marginfit.solvers.linear.model import Model

# More rows make more columns heavy, and their products pay for a larger factor.
_FEWEST_COLUMNS, _MOST_COLUMNS, _ROWS_PER_HEAVY_COLUMN = 800, 3_000, 250
_SAMPLED_ROWS_PER_COLUMN = 10
_PRODUCTS_PER_FACTOR = 100.0


class HeavyColumns(Preconditioner):
    name = "heavy columns"

    @staticmethod
    def accepts(problem: LinearProblem) -> bool:
        is_plain = problem.loss.is_smooth and bool(problem.rows.in_memory)
        return is_plain and problem.design.matrix.is_scaled_by_prior

    @staticmethod
    def cost(problem: LinearProblem) -> float:
        return costs.passes(problem, tuning.PASSES_IF_SAMPLED)

    def build(self, model: Model) -> float:
        design, curvature = model.design, model.curvature.diagonal
        curvature = np.maximum(mean_of_scores(curvature) if curvature.ndim == 2 else curvature, 0.0)
        ridge = self._ridge.reshape(design.n_columns, -1)[:, 0]
        diagonal = design.gram_diagonal(curvature) + ridge
        self._inverse = (1.0 / diagonal).reshape(-1, *(1,) * (model.weights.ndim - 1))
        count = min(max(design.n_rows // _ROWS_PER_HEAVY_COLUMN, _FEWEST_COLUMNS), _MOST_COLUMNS)
        self._heavy = heavy = np.sort(np.argsort(ridge / diagonal, kind="stable")[:count])
        part, n_rows = design.take_columns(heavy), _SAMPLED_ROWS_PER_COLUMN * count
        self._factor = sampled_factor(part, curvature, ridge[heavy], n_rows)
        return _PRODUCTS_PER_FACTOR

    def apply(self, residual: Floats) -> Floats:
        solved = self._inverse * residual
        solved[self._heavy] = solve_with(self._factor, residual[self._heavy])
        return solved
