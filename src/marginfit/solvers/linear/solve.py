"""The one entry to the linear solvers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from marginfit.problem.bounds import Referee, Solution
from marginfit.problem.linear import LinearProblem
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Floats
from marginfit.solvers import plan
from marginfit.solvers.budget import Effort
from marginfit.solvers.linear.dual_descent import descend_dual
from marginfit.solvers.linear.interior_point.method import InteriorPoint
from marginfit.solvers.linear.newton.method import Newton
from marginfit.solvers.linear.newton.multipliers import Multipliers
from marginfit.solvers.linear.sample import sample_of
from marginfit.solvers.linear.workspace import Workspace

# The steps without progress that a method is allowed, and the last one, which has no successor.
_PATIENCE, _LAST_PATIENCE = 25, 80
_SAFE_ROUNDINGS = 16.0
_SAMPLE_TOL, _SAMPLE_STEPS = 1e-3, 10


@dataclass(frozen=True, slots=True)
class Start:
    """A model to start from, with its dual point if that is known."""

    coef: Floats
    intercept: Floats
    pull: Floats | None = None
    weights: Floats | None = None  # as a solve on the same data left them


class Method(NamedTuple):
    name: str
    run: Callable[[Referee, Effort, Floats, Floats], None]  # from some weights and a pull


def solve(
    problem: LinearProblem,
    tol: float,
    effort: Effort,
    start: Start | None = None,
    workspace: Workspace | None = None,
) -> Solution:
    """Try methods from the fastest to the sturdiest, each going on from the best point so far."""
    referee, name = Referee(problem, tol), "a constant"
    start = start or _start_from_sample(problem)
    if start is None:
        weights = problem.zero_weights()
    else:
        weights = (
            problem.join(start.coef, start.intercept) if start.weights is None else start.weights
        )
    pull = start.pull if start and start.pull is not None else referee.pull
    with np.errstate(all="ignore"):  # a trial step may overflow; it is then refused
        if _fits_a_constant(referee):
            return referee.solution(name)
        for method in _methods(problem, workspace or Workspace(problem.design)):
            name = method.name
            method.run(referee, effort, problem.penalty.clip(weights), pull)
            if referee.converged or effort.is_spent or referee.has_no_minimum:
                break
            weights, pull = referee.weights, referee.pull
        if referee.primal == np.inf:
            referee.offer_weights(problem.zero_weights())
        if plan.is_kinked(problem) and not problem.penalty.is_smooth:
            referee.sweep_dust()  # where many rows share a kink, weights only tend to zero
        return referee.solution(name)


def _start_from_sample(problem: LinearProblem) -> Start | None:
    """A sample that is hard to fit, as when it lacks a class, would make a poor start."""
    if plan.is_kinked(problem) or (sample := sample_of(problem)) is None:
        return None
    fit = solve(sample, _SAMPLE_TOL, Effort(_SAMPLE_STEPS))
    return Start(fit.coef, fit.intercept) if fit.certificate.converged else None


def _fits_a_constant(referee: Referee) -> bool:
    """A tube may hold every target. No step reaches that optimum of exactly zero."""
    problem, loss = referee.problem, referee.problem.loss
    if not isinstance(loss, PowerLoss):
        return False
    low, high = loss.shared_interval
    if low > high:
        return False
    weights = problem.zero_weights()
    if problem.design.intercept:
        weights[-1] = min(max(0.0, low), high)
    elif not low <= 0.0 <= high:
        return False
    referee.offer_weights(weights)
    return True


def _methods(problem: LinearProblem, workspace: Workspace) -> Iterator[Method]:
    def newton(recipe: partial[Any], smoothed: bool, patience: int) -> Method:
        stepper = workspace.stepper(recipe)

        def run(referee: Referee, effort: Effort, weights: Floats, pull: Floats) -> None:
            multipliers = None
            if smoothed and isinstance(loss, PowerLoss):
                # Under a huge C, a score that rounds to the wrong side of its kink spoils the gap.
                margin = _SAFE_ROUNDINGS * problem.blur(weights) * (referee.primal < np.inf)
                multipliers = Multipliers(
                    loss.narrowed(margin) if margin else loss, loss.clip(pull)
                )
            Newton(referee, workspace, stepper, weights, multipliers).run(effort, patience)

        return Method(f"Newton{' with multipliers' * smoothed} ({stepper.name})", run)

    loss, kinked = problem.loss, plan.is_kinked(problem)
    if plan.suits_dual_descent(problem):
        yield Method("dual coordinate descent", descend_dual)
    recipes, interior = plan.newton_steppers(problem), plan.interior_stepper(problem)
    for recipe in recipes:
        is_last = recipe is recipes[-1] and interior is None
        yield newton(recipe, kinked, _LAST_PATIENCE if is_last else _PATIENCE)
    if interior is not None:
        yield Method(
            "interior point",
            lambda referee, effort, *_: InteriorPoint(referee, interior, effort).run(),
        )
    if isinstance(loss, PowerLoss) and not problem.is_least_squares:
        yield newton(recipes[-1], True, _LAST_PATIENCE)
