"""An exact step under a smooth penalty, when most columns are the levels of one category.

Their block of the Hessian is diagonal. Eliminating it leaves a Schur complement to factorise,
whose side is the number of the other columns.
"""

import numpy as np

from marginfit.matrix.categorical.matrix import Categorical
from marginfit.problem.linear.problem import LinearProblem
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.direct.cholesky import JITTERS, factorise, solve_with
from marginfit.solvers.linear.model import Model, Step, StepRule
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.workspace import Workspace


class Schur(NewtonSolver):
    name = "Schur complement"
    robustness = Robustness.APPROXIMATE_FACTOR  # the complement loses digits to cancellation

    def accepts(self, problem: LinearProblem) -> bool:
        matrix = problem.design.matrix
        if not (isinstance(matrix, Categorical) and matrix.has_cheap_gram):
            return False
        fits = 0 < len(matrix.narrow) < min(len(matrix.widest), tuning.MAX_FACTOR_SIDE)
        is_plain = problem.penalty.is_smooth and problem.loss.has_diagonal_curvature
        return fits and is_plain and not costs.wants_least_norm(problem)

    def cost(self, problem: LinearProblem) -> float:
        matrix = problem.design.matrix
        assert isinstance(matrix, Categorical)
        entries = len(matrix.narrow) * matrix.shape[1]
        return matrix.gram_work + entries * (1.0 + len(matrix.narrow) / tuning.FACTOR_SPEEDUP)

    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule:
        return SchurStep()


class SchurStep(StepRule):
    def step(self, model: Model) -> Step | None:
        design, matrix = model.design, model.design.matrix
        assert isinstance(matrix, Categorical)
        diagonal, part = matrix.gram_parts(model.curvature.diagonal, ones=design.intercept)
        widest, others = matrix.widest, np.append(matrix.narrow, design.n_features)[: part.shape[1]]
        ridge, descent = model.ridge(), model.descent()
        roots = np.sqrt(diagonal * (1.0 + JITTERS[0]) + ridge[widest])
        coupling, own = part[widest] / roots[:, None], part[others]
        try:
            shift = ridge[others] + JITTERS[1] * own.diagonal()
            factor = factorise(own - coupling.T @ coupling, shift)
        except np.linalg.LinAlgError:
            return None
        direction, scaled = np.empty(len(descent)), descent[widest] / roots
        direction[others] = solve_with(factor, descent[others] - scaled @ coupling)
        direction[widest] = (scaled - coupling @ direction[others]) / roots
        return Step(direction, design.matvec(direction))
