"""An inexact step for dense X with many rows and hundreds of columns, where a Hessian is dear.

The Hessian of a sample of rows preconditions conjugate gradients (Xu, Yang, Roosta-Khorasani, Ré
and Mahoney, 2016). Each product with the true Hessian reads X once.
"""

import math
from functools import partial

import numpy as np

from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.conjugate_gradients.method import ConjugateGradientStep
from marginfit.solvers.linear.conjugate_gradients.preconditioners import Preconditioner, draw_rows
from marginfit.solvers.linear.direct.cholesky import factorise, solve_with
from marginfit.solvers.linear.model import Model, StepRule
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.workspace import Workspace

# The sample's size, and the passes that a step adds to it (logistic regression on Fashion-MNIST).
_ROWS_PER_COLUMN, _USUAL_PASSES = 5.0, 14.0
# A new sample is drawn once the products have cost this share of one.
_RELUCTANCE = 0.3
_MOST_COLUMNS = 2000


class SampledHessian(NewtonSolver):
    name = "a sampled Hessian"
    robustness = Robustness.ITERATIVE

    def accepts(self, problem: LinearProblem) -> bool:
        """A power of slacks has a Hessian that is cheap to update, or that never changes."""
        design, loss = problem.design, problem.loss
        if not design.is_local or design.local.is_sparse:
            return False
        is_curved = loss.is_smooth and loss.has_diagonal_curvature and loss.slacks is None
        return is_curved and problem.penalty.is_smooth and design.n_columns <= _MOST_COLUMNS

    def cost(self, problem: LinearProblem) -> float:
        design = problem.design
        if not design.matrix.skips_rows:  # stored by columns, it takes twice Cholesky's time
            return math.inf
        share = _ROWS_PER_COLUMN * design.n_columns / design.n_rows
        passes = _USUAL_PASSES * (design.matrix.n_entries + tuning.PRODUCT_OVERHEAD)
        return share * costs.factor_by_columns(problem) + passes

    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule:
        return _SampledStep()


class _SampledStep(ConjugateGradientStep):
    def new_preconditioner(self, model: Model) -> Preconditioner:
        design, count = model.design, _ROWS_PER_COLUMN * model.design.n_columns
        drawn, ridge = draw_rows(
            design, model.curvature.diagonal[:, None], model.ridge()[:, None], count
        )
        try:
            factor = factorise(design.gram(drawn[0], rough=True), ridge[:, 0])
        except np.linalg.LinAlgError:
            return super().new_preconditioner(model)
        passes = count * design.n_columns / (tuning.HESSIAN_SPEEDUP * design.n_rows)
        return Preconditioner(partial(solve_with, factor), _RELUCTANCE * passes)

    def hessian_times(self, model: Model, search: Floats) -> tuple[Floats, None]:
        return model.design.gram_times(model.curvature.diagonal, search), None
