"""A CountSketch of X as a preconditioner (Clarkson and Woodruff, 2013), for ridge on a dense X.

Products are taken with a rounded copy of X. The next Newton step corrects what the rounding leaves.
"""

import math

import numpy as np

from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.dense.rounded_rows import ROUNDING_SHARE, RoundedRows
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.solvers import tuning
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.conjugate_gradients.preconditioner import Preconditioner
from marginfit.solvers.linear.direct.cholesky import factorise, solve_with
from marginfit.solvers.linear.model import Model

_ROWS_PER_COLUMN = 6
# A step aims at this share of tol, but no product resolves a smaller share of the first error.
_SHARE_OF_TOL, _RESOLUTION = 0.3, 1e-8
# The ridge must be this many times what rounding adds (generated X of low rank).
_OVER_ROUNDING = 300.0


class Sketch(Preconditioner):
    name = "a sketch"
    most_products, rounds_products = 40, True
    _l2: Floats | None = None

    @staticmethod
    def accepts(problem: LinearProblem) -> bool:
        design, l2 = problem.design, problem.penalty.l2
        if not (problem.loss.is_quadratic and l2.ndim == 1 and problem.rows.in_memory):
            return False
        has_dense_rows = not design.matrix.is_sparse and design.matrix.stored_rows() is not None
        has_ridge = design.n_features > 0 and bool(l2[: design.n_features].all())
        return has_dense_rows and has_ridge and design.n_columns <= tuning.MAX_FACTOR_SIDE

    @staticmethod
    def cost(problem: LinearProblem) -> float:
        """A Hessian that other fits will share is as good as free."""
        design, whole = problem.design, costs.factor_by_columns(problem)
        share = min(_ROWS_PER_COLUMN * design.n_columns / design.n_rows, 1.0)
        work = share * whole + costs.passes(problem, tuning.PASSES_IF_SKETCHED)
        is_slower = work > whole or problem.shares_hessian or not _outweighs_rounding(problem)
        return math.inf if is_slower else work

    def build(self, model: Model) -> float:
        if model.l2 is not self._l2:  # the loss is quadratic, so only a new problem needs another
            design, self._l2 = model.design, model.l2
            fold = max(1, round(design.n_rows / (_ROWS_PER_COLUMN * design.n_columns)))
            self._rows = RoundedRows(design, np.sqrt(model.curvature.diagonal), fold)
            sketch = Dense(self._rows.sketch, np.zeros(design.n_columns))
            gram = sketch.gram(np.ones(sketch.shape[0]), ones=False, rough=True)
            self._factor = factorise(gram, model.l2)
        return 0.0

    def apply(self, residual: Floats) -> Floats:
        return solve_with(self._factor, residual)

    def hessian_times(self, model: Model, search: Floats) -> tuple[Floats, None]:
        return self._rows.gram_times(search) + self._ridge * search, None

    def is_enough(self, model: Model, residual: Floats, share_left: float, fall: float) -> bool:
        """One step should end the fit, since the next would read X again."""
        objective = model.loss_value + model.penalty.value(model.weights) - fall
        penalised = model.l2 > 0.0
        gap = float((residual[penalised] ** 2 / model.l2[penalised]).sum()) / 2.0
        is_close = share_left < 1.0 and gap <= _SHARE_OF_TOL * model.tol * objective
        return is_close or share_left <= _RESOLUTION


def _outweighs_rounding(problem: LinearProblem) -> bool:
    """Under a weaker ridge, steps along dependent columns would be too short."""
    curvature = problem.loss.expand(problem.zero_scores()).curvature.diagonal.max()
    rounding = ROUNDING_SHARE * curvature * problem.design.matrix.squares
    return bool((problem.penalty.l2[: len(rounding)] >= _OVER_ROUNDING * rounding).all())
