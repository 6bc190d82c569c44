"""Ridge on a dense X with many rows and hundreds of columns, without the cost of XᵀX.

A CountSketch of X preconditions conjugate gradients (Clarkson and Woodruff, 2013). They run on a
rounded copy of X, and the next Newton step corrects what the rounding leaves.
"""

import math
from functools import partial

import numpy as np

from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.dense.rounded_rows import ROUNDING_SHARE, RoundedRows
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.solvers.base import Attempt, Robustness, Solver
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.conjugate_gradients.method import ConjugateGradientStep
from marginfit.solvers.linear.conjugate_gradients.preconditioners import Preconditioner
from marginfit.solvers.linear.direct.cholesky import factorise, solve_with
from marginfit.solvers.linear.model import Model, Step
from marginfit.solvers.linear.newton.method import proximal_newton
from marginfit.solvers.linear.newton.monitor import Monitor
from marginfit.solvers.linear.newton.objective import Objective

# The sketch's size, and the work that the copy and its products add, in passes over X (ridge on
# Fashion-MNIST).
_ROWS_PER_COLUMN, _USUAL_PASSES = 6, 15.0
# A step aims at this share of tol, but no product resolves a smaller share of the first error.
_AIM, _RESOLUTION = 0.3, 1e-8
# The ridge must be this many times what rounding adds (generated X of low rank).
_OVER_ROUNDING = 300.0
# Beyond these, X is too ill-conditioned for a rounded copy.
_MOST_STEPS, _MOST_PRODUCTS = 4, 40


class Sketch(Solver[LinearProblem]):
    problem_type = LinearProblem
    name = "a sketch"
    robustness = Robustness.APPROXIMATE_FACTOR

    def accepts(self, problem: LinearProblem) -> bool:
        design, loss, penalty = problem.design, problem.loss, problem.penalty
        if not (loss.is_quadratic and penalty.is_smooth and penalty.l2.ndim == 1):
            return False
        is_dense = design.is_local and not design.local.is_sparse
        has_ridge = design.n_features > 0 and bool(penalty.l2[: design.n_features].all())
        is_stored_by_rows = is_dense and design.local.stored_rows() is not None
        return is_stored_by_rows and has_ridge and math.isfinite(costs.factor_by_columns(problem))

    def cost(self, problem: LinearProblem) -> float:
        whole = costs.factor_by_columns(problem)
        work = _USUAL_PASSES * problem.design.matrix.n_entries + whole / _fold(problem)
        is_slower = work > whole or problem.shares_hessian or not _outweighs_rounding(problem)
        return math.inf if is_slower else work

    def describe(self, problem: LinearProblem) -> str:
        return f"Newton ({self.name})"

    def run(self, attempt: Attempt[LinearProblem]) -> None:
        objective = Objective(attempt)
        try:
            rule = _SketchedStep(objective, attempt.bounds.tol)
        except np.linalg.LinAlgError:
            return
        proximal_newton(objective, rule, Monitor(attempt, objective, rule))


def _outweighs_rounding(problem: LinearProblem) -> bool:
    """Under a weaker ridge, steps along dependent columns would be too short."""
    curvature = problem.loss.expand(problem.zero_scores()).curvature.diagonal.max()
    rounding = ROUNDING_SHARE * curvature * problem.design.matrix.squares
    return bool((problem.penalty.l2[: len(rounding)] >= _OVER_ROUNDING * rounding).all())


def _fold(problem: LinearProblem) -> int:
    return max(1, round(problem.design.n_rows / (_ROWS_PER_COLUMN * problem.design.n_columns)))


class _SketchedStep(ConjugateGradientStep):
    most_products = _MOST_PRODUCTS

    def __init__(self, objective: Objective, tol: float) -> None:
        super().__init__()
        self._objective, self._tol, self._steps = objective, tol, 0
        problem, roots = objective.problem, np.sqrt(objective.here.curvature.diagonal)
        self._rows, l2 = RoundedRows(problem.design, roots, _fold(problem)), problem.penalty.l2
        sketch = Dense(self._rows.sketch, np.zeros(len(l2)))
        self._factor = factorise(sketch.gram(np.ones(sketch.shape[0]), ones=False, rough=True), l2)
        self._gap_per_square = np.divide(0.5, l2, out=np.zeros(len(l2)), where=l2 > 0.0)

    def new_preconditioner(self, model: Model) -> Preconditioner:
        return Preconditioner(partial(solve_with, self._factor))

    def hessian_times(self, model: Model, search: Floats) -> tuple[Floats, None]:
        return self._rows.gram_times(search), None

    def is_enough(self, model: Model, residual: Floats, share_left: float, fall: float) -> bool:
        value = self._objective.here.value + model.penalty.value(model.weights) - fall
        gap = float(self._gap_per_square @ residual**2)
        return share_left <= _RESOLUTION or (share_left < 1.0 and gap <= _AIM * self._tol * value)

    def step(self, model: Model) -> Step | None:
        self._steps += 1
        return super().step(model) if self._steps <= _MOST_STEPS else None
