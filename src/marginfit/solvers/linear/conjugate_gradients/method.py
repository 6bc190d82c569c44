"""An inexact step under a smooth penalty, by preconditioned conjugate gradients."""

import numpy as np

from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import checkpoint
from marginfit.runtime.vectors import dot, plus, update
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.conjugate_gradients.preconditioner import Preconditioner
from marginfit.solvers.linear.model import Model, Step, StepRule
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.workspace import Workspace


class ConjugateGradients(NewtonSolver):
    def __init__(self, preconditioner: type[Preconditioner]) -> None:
        self._preconditioner = preconditioner
        self.name = f"conjugate gradients, {preconditioner.name}"
        self.robustness = preconditioner.robustness

    def accepts(self, problem: LinearProblem) -> bool:
        if not problem.penalty.is_smooth or costs.wants_least_norm(problem):
            return False
        return self._preconditioner.accepts(problem)

    def cost(self, problem: LinearProblem) -> float:
        return self._preconditioner.cost(problem)

    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule:
        return _ConjugateGradientStep(self._preconditioner())


class _ConjugateGradientStep(StepRule):
    """A preconditioner is kept until the products taken with it have cost as much as a new one."""

    def __init__(self, preconditioner: Preconditioner) -> None:
        self._preconditioner, self._products_left = preconditioner, 0.0

    def step(self, model: Model) -> Step | None:
        preconditioner = self._preconditioner
        residual = preconditioner.right_side(model)
        if self._products_left <= 0.0:
            try:
                self._products_left = preconditioner.build(model)
            except np.linalg.LinAlgError:
                return None
        search = preconditioner.apply(residual)
        size = first_size = dot(residual, search)
        solution, change, fall = np.zeros_like(residual), None, 0.0
        for _ in range(preconditioner.most_products):
            if not size > 0.0 or preconditioner.is_enough(model, residual, size / first_size, fall):
                break
            checkpoint()
            product, moved = preconditioner.hessian_times(model, search)
            self._products_left -= 1.0
            if not (curvature := dot(search, product)) > 0.0:
                break
            length = size / curvature
            fall += length * size / 2.0
            update(solution, 1.0, length, search)
            update(residual, 1.0, -length, product)
            if moved is not None:
                change = model.rows.keep(_advanced, change, length, moved)
            scaled = preconditioner.apply(residual)
            size, before = dot(residual, scaled), size
            update(search, size / before, 1.0, scaled)
        else:
            if preconditioner.rounds_products:
                return None
        direction, change = preconditioner.step(model, solution, change)
        return Step(direction, change, fall * size / first_size if size > 0.0 else 0.0)


def _advanced(_: Block, change: Floats | None, length: float, moved: Floats) -> Floats:
    return length * moved if change is None else plus(change, length, moved)
