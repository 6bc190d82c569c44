"""An inexact step under a smooth penalty, for a problem that is large both ways."""

from contextlib import suppress

import numpy as np

from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import checkpoint
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.steps.cholesky import factorise, solve_with
from marginfit.solvers.linear.steps.model import Model, Step, StepRule

# On text, the Hessian's full diagonal is a worse preconditioner than none (Hsia, Chiang and Lin,
# 2018). A small share of it still evens out columns in raw units.
_DIAGONAL_SHARE = 0.01
_MAX_PRODUCTS = 500


class ConjugateGradients(NewtonSolver):
    name = "conjugate gradients"
    robustness = Robustness.ITERATIVE

    def accepts(self, problem: LinearProblem) -> bool:
        return problem.penalty.is_smooth and not costs.wants_least_norm(problem)

    def cost(self, problem: LinearProblem) -> float:
        return costs.iterations(problem, tuning.PRODUCT_OVERHEAD)

    def step_rule(self, problem: LinearProblem) -> StepRule:
        return ConjugateGradientStep()


class ConjugateGradientStep(StepRule):
    def step(self, model: Model) -> Step | None:
        design, curvature, ridge = model.design, model.curvature, model.ridge()
        factor, diagonal = None, ridge
        if ridge.ndim == 2 and design.n_columns <= tuning.NARROW:
            with suppress(np.linalg.LinAlgError):  # one Gram matrix preconditions every class
                gram = design.gram(_mean_of_classes(curvature.diagonal), rough=True)
                factor = factorise(gram, ridge[:, 0])
        if factor is None:
            diagonal = ridge + _DIAGONAL_SHARE * design.gram_diagonal(curvature.diagonal)

        def precondition(residual: Floats) -> Floats:
            if factor is None:
                return residual / diagonal
            return np.ascontiguousarray(solve_with(factor, residual))

        residual = model.descent()
        search = precondition(residual)
        size = first_size = float(np.vdot(residual, search))
        direction, change = np.zeros_like(residual), np.zeros_like(curvature.diagonal)
        decrease = 0.0
        for _ in range(_MAX_PRODUCTS):
            if size <= model.accuracy**2 * first_size:
                break
            checkpoint()
            moved = design.matvec(search)
            product = design.rmatvec(curvature.apply(moved))
            product += ridge * search
            if not (along := float(np.vdot(search, product))) > 0.0:
                break
            length = size / along
            decrease += length * size / 2.0
            direction += length * search
            change = design.matrix.keep(change + length * moved)
            residual -= length * product
            scaled = precondition(residual)
            size, before = float(np.vdot(residual, scaled)), size
            search *= size / before
            search += scaled
        return Step(direction, change, decrease * size / first_size if first_size else 0.0)


def _mean_of_classes(curvatures: Floats) -> Floats:
    first, *others = (curvatures[:, k] for k in range(curvatures.shape[1]))
    return sum(others, first) / (1.0 + len(others))
