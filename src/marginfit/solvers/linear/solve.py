"""The one entry to the linear solvers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from marginfit.problem.bounds import Bounds, Solution
from marginfit.problem.linear import LinearProblem
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Floats
from marginfit.solvers import plan
from marginfit.solvers.budget import Budget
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
    duals: Floats | None = None
    weights: Floats | None = None  # as a solve on the same data left them


class Method(NamedTuple):
    name: str
    run: Callable[[Bounds, Budget, Floats, Floats], None]  # from some weights and a pull


def solve(
    problem: LinearProblem,
    tol: float,
    budget: Budget,
    start: Start | None = None,
    workspace: Workspace | None = None,
) -> Solution:
    """Try methods from the fastest to the sturdiest, each going on from the best point so far."""
    bounds, name = Bounds(problem, tol), "a constant"
    start = start or _start_from_sample(problem)
    if start is None:
        weights = problem.zero_weights()
    else:
        weights = (
            problem.join(start.coef, start.intercept) if start.weights is None else start.weights
        )
    duals = start.duals if start and start.duals is not None else bounds.duals
    with np.errstate(all="ignore"):  # a trial step may overflow; it is then refused
        if _fits_a_constant(bounds):
            return bounds.solution(name)
        for method in _methods(problem, workspace or Workspace(problem.design)):
            name = method.name
            method.run(bounds, budget, problem.penalty.clip(weights), duals)
            if bounds.converged or budget.is_spent or bounds.has_no_minimum:
                break
            weights, duals = bounds.weights, bounds.duals
        if bounds.primal == np.inf:
            bounds.offer_primal(problem.zero_weights())
        if plan.is_kinked(problem) and not problem.penalty.is_smooth:
            bounds.sweep_dust()  # where many rows share a kink, weights only tend to zero
        return bounds.solution(name)


def _start_from_sample(problem: LinearProblem) -> Start | None:
    """A sample that is hard to fit, as when it lacks a class, would make a poor start."""
    if plan.is_kinked(problem) or (sample := sample_of(problem)) is None:
        return None
    fit = solve(sample, _SAMPLE_TOL, Budget(_SAMPLE_STEPS))
    return Start(fit.coef, fit.intercept) if fit.certificate.converged else None


def _fits_a_constant(bounds: Bounds) -> bool:
    """A tube may hold every target. No step reaches that optimum of exactly zero."""
    problem, loss = bounds.problem, bounds.problem.loss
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
    bounds.offer_primal(weights)
    return True


def _methods(problem: LinearProblem, workspace: Workspace) -> Iterator[Method]:
    def newton(recipe: partial[Any], smoothed: bool, patience: int) -> Method:
        stepper = workspace.stepper(recipe)

        def run(bounds: Bounds, budget: Budget, weights: Floats, duals: Floats) -> None:
            multipliers = None
            if smoothed and isinstance(loss, PowerLoss):
                # Under a huge C, a score that rounds to the wrong side of its kink spoils the gap.
                margin = _SAFE_ROUNDINGS * problem.blur(weights) * (bounds.primal < np.inf)
                multipliers = Multipliers(
                    loss.narrowed(margin) if margin else loss, loss.clip(duals)
                )
            Newton(bounds, workspace, stepper, weights, multipliers).run(budget, patience)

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
            lambda bounds, budget, *_: InteriorPoint(bounds, interior, budget).run(),
        )
    if isinstance(loss, PowerLoss) and not problem.is_least_squares:
        yield newton(recipes[-1], True, _LAST_PATIENCE)
