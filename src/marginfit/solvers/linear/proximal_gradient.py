"""A step under any penalty that has a prox: FISTA on the model (Beck and Teboulle, 2009).

It has a step size for each group, and restarts when its momentum points uphill (O'Donoghue and
Candès, 2015).
"""

import math
from collections.abc import Callable

import numpy as np

from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import checkpoint
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.hessian import Hessian
from marginfit.solvers.linear.model import Model, Step, StepRule
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.workspace import Workspace

_MAX_PRODUCTS, _MAX_PRODUCTS_WITH_HESSIAN = 500, 20_000


class ProximalGradient(NewtonSolver):
    name = "proximal gradient"
    robustness = Robustness.FIRST_ORDER

    def accepts(self, problem: LinearProblem) -> bool:
        return not problem.penalty.is_smooth

    def cost(self, problem: LinearProblem) -> float:
        return _MAX_PRODUCTS * costs.iterations(problem, tuning.PRODUCT_OVERHEAD)

    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule:
        is_narrow = problem.penalty.l2.size <= tuning.NARROW
        return Fista(Hessian(problem.rows) if is_narrow else None)


class Fista(StepRule):
    def __init__(self, hessian: Hessian | None) -> None:
        self._hessian = hessian

    def step(self, model: Model) -> Step | None:
        rows, ridge = model.rows, model.ridge()
        if self._hessian is None:
            diagonal, limit = rows.sum(Block.hessian_diagonal, model.curvature), _MAX_PRODUCTS

            def times(move: Floats) -> Floats:
                return (
                    rows.sum(Block.hessian_times, model.curvature, model.scores(move))
                    + ridge * move
                )
        else:
            matrix, limit = self._hessian.at(model.curvature), _MAX_PRODUCTS_WITH_HESSIAN
            diagonal = matrix.diagonal().reshape(ridge.shape)

            def times(move: Floats) -> Floats:
                return (matrix @ move.ravel()).reshape(ridge.shape) + ridge * move

        metric = _largest_in_group(diagonal + ridge, model)
        direction = _fista(model, times, metric, limit)
        return Step(direction, model.scores(direction))


def _largest_in_group(diagonal: Floats, model: Model) -> Floats:
    labels, largest = model.penalty.column_labels, np.zeros(len(diagonal))
    np.maximum.at(largest, labels, diagonal.reshape(len(diagonal), -1).max(axis=1))
    metric: Floats = (np.ones_like(diagonal).T * largest[labels]).T
    return metric


def _fista(model: Model, times: Callable[[Floats], Floats], metric: Floats, limit: int) -> Floats:
    """The metric is doubled until it is above the Hessian along each move."""
    weights, descent = model.weights, model.descent()
    direction = image = ahead = ahead_image = np.zeros_like(weights)
    momentum, goal = 1.0, math.nan
    for _ in range(limit):
        checkpoint()
        target = weights + ahead + (descent - ahead_image) / metric
        new = model.penalty.prox(target, 1.0 / metric) - weights
        move, new_image = new - ahead, times(new)
        size = float(np.vdot(move, metric * move))
        if np.vdot(move, new_image - ahead_image) > 1.001 * size:
            metric = 2.0 * metric
            continue
        goal = model.accuracy**6 * size if math.isnan(goal) else goal
        if not size > max(goal, 1e-30 * np.vdot(weights, metric * weights)):
            return new
        momentum = 1.0 if np.vdot(metric * move, new - direction) < 0.0 else momentum
        before, momentum = momentum, (1.0 + math.sqrt(1.0 + 4.0 * momentum**2)) / 2.0
        share = (before - 1.0) / momentum
        ahead, ahead_image = (
            new + share * (new - direction),
            new_image + share * (new_image - image),
        )
        direction, image = new, new_image
    return direction
