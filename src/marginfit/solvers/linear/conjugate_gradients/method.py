"""An inexact step under a smooth penalty, for a problem that is large both ways."""

import numpy as np

from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.runtime.jit import compiled
from marginfit.runtime.threads import checkpoint
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.conjugate_gradients.preconditioners import (
    Preconditioner,
    preconditioner,
)
from marginfit.solvers.linear.model import Model, Step, StepRule
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.workspace import Workspace


class ConjugateGradients(NewtonSolver):
    name = "conjugate gradients"
    robustness = Robustness.ITERATIVE

    def accepts(self, problem: LinearProblem) -> bool:
        return problem.penalty.is_smooth and not costs.wants_least_norm(problem)

    def cost(self, problem: LinearProblem) -> float:
        return costs.iterations(problem, tuning.PRODUCT_OVERHEAD)

    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule:
        return ConjugateGradientStep()


class ConjugateGradientStep(StepRule):
    """A preconditioner is kept until the products taken with it have cost as much as a new one."""

    most_products = 500

    def __init__(self) -> None:
        self._preconditioner: Preconditioner | None = None
        self._products = 0

    def new_preconditioner(self, model: Model) -> Preconditioner:
        return preconditioner(model)

    def hessian_times(self, model: Model, search: Floats) -> tuple[Floats, Floats | None]:
        """XᵀDX·search, and X·search if that is found on the way."""
        moved = model.design.matvec(search)
        return np.ascontiguousarray(model.design.rmatvec(model.curvature.apply(moved))), moved

    def is_enough(self, model: Model, residual: Floats, share_left: float, fall: float) -> bool:
        """``share_left`` is of the first squared residual, and ``fall`` is the model's so far."""
        return share_left <= model.accuracy**2

    def step(self, model: Model) -> Step | None:
        design, ridge = model.design, model.ridge()
        if self._preconditioner is None or self._products >= self._preconditioner.cost:
            self._preconditioner, self._products = self.new_preconditioner(model), 0
        precondition, residual = self._preconditioner.apply, np.ascontiguousarray(model.descent())
        search = precondition(residual)
        size = first_size = float(np.vdot(residual, search))
        direction, change, decrease = np.zeros_like(residual), None, 0.0
        for _ in range(self.most_products):
            if not first_size > 0.0 or self.is_enough(model, residual, size / first_size, decrease):
                break
            checkpoint()
            product, moved = self.hessian_times(model, search)
            self._products += 1
            if not (along := _add_ridge(ridge.ravel(), search.ravel(), product.ravel())) > 0.0:
                break
            length = size / along
            decrease += length * size / 2.0
            _advance(length, search.ravel(), product.ravel(), direction.ravel(), residual.ravel())
            if moved is not None:
                moved *= length
                if change is not None:
                    moved += change
                change = design.matrix.keep(moved)
            scaled = precondition(residual)
            size, before = float(np.vdot(residual, scaled)), size
            search *= size / before
            search += scaled
        change = design.matvec(direction) if change is None else change
        return Step(direction, change, decrease * size / first_size if first_size else 0.0)


@compiled
def _add_ridge(ridge: Floats, search: Floats, product: Floats) -> float:
    """Return the curvature along the search direction."""
    along = 0.0
    for j in range(search.size):
        product[j] += ridge[j] * search[j]
        along += search[j] * product[j]
    return along


@compiled
def _advance(
    length: float, search: Floats, product: Floats, direction: Floats, residual: Floats
) -> None:
    for j in range(search.size):
        direction[j] += length * search[j]
        residual[j] -= length * product[j]
