"""The one entry to the linear solvers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from marginfit.matrix.residuals import small_residuals
from marginfit.matrix.rows import PerRow
from marginfit.problem.block import Block
from marginfit.problem.bounds import Bounds
from marginfit.problem.linear.dependence import (
    Dependence,
    near_dependence,
    suspect_columns,
    without_held,
)
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution, best_duals, solution_of
from marginfit.runtime.arrays import Floats
from marginfit.solvers import ranking, tuning
from marginfit.solvers.base import Attempt
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear import registry
from marginfit.solvers.linear.workspace import Workspace

_SAMPLE_TOL, _SAMPLE_STEPS = 1e-3, 10
_PATH_ITERATIONS = 50


@dataclass(frozen=True, slots=True)
class Start:
    """A model to start from, with its dual point if that is known."""

    coef: Floats
    intercept: Floats
    duals: PerRow | None = None
    weights: Floats | None = None  # as a solve on the same data left them


def solve(
    problem: LinearProblem,
    tol: float,
    budget: Budget,
    start: Start | None = None,
    workspace: Workspace | None = None,
    *,
    only: str | None = None,
) -> Solution:
    """As stated, and then in better columns if nearly dependent ones leave the gap open."""
    workspace = workspace or Workspace()
    with np.errstate(all="ignore"):  # a trial step may overflow; it is then refused
        found = _as_stated(problem, tol, budget, start, workspace, only)
        if (dependence := _dependence_at(problem, found, workspace)) is None:
            return found
        found = dependence.with_lowered_bound(found, tol)
        if found.certificate.converged or budget.is_spent:
            return found
        return dependence.best_of(found, solve(dependence.relaxed(), tol / 10.0, budget), tol)


def _dependence_at(
    problem: LinearProblem, solution: Solution, workspace: Workspace
) -> Dependence | None:
    value, duals = solution.certificate.primal, solution.duals
    if solution.certificate.dual == 0.0:
        if solution.certificate.converged or solution.has_no_minimum:
            return None
        duals = problem.duals_at(problem.scores(solution.weights))
    if len(columns := suspect_columns(problem, value, duals)) < 2:
        return None
    columns = without_held(problem, columns, solution)
    found = workspace.state(columns.tobytes(), lambda: small_residuals(problem.rows, columns))
    return near_dependence(problem, columns, found, value, duals)


def _as_stated(
    problem: LinearProblem, tol: float, budget: Budget, start: Start | None,
    workspace: Workspace, only: str | None,
) -> Solution:  # fmt: skip
    """Run the solvers in their ranked order, each going on from the best point so far."""
    bounds = Bounds(problem, tol)
    if (constant := problem.constant_fit()) is not None:
        bounds.offer_primal(constant)
        return solution_of(problem, bounds, "a constant")
    weights, duals = _initial_point(problem, start or _start_from_sample(problem))
    for solver in (solvers := ranking.ranked(registry.SOLVERS, problem, only)):
        attempt = Attempt(problem, bounds, budget, workspace, weights, duals, solver is solvers[-1])
        solver.run(attempt)
        if bounds.converged or budget.is_spent:
            break
        if bounds.certificate("").relative_gap >= 1.0:  # it may have diverged
            bounds.offer_primal(problem.zero_weights())
        if (best := bounds.primal).value < np.inf:
            if problem.has_no_minimum(best.weights, best.scores):
                break
            weights, duals = best.weights, best_duals(problem, bounds)
        else:
            weights, duals = _initial_point(problem, None)
    return solution_of(problem, bounds, solver.describe(problem))


def solve_path(
    problem: LinearProblem, strengths: Floats, tol: float, start: Start | None = None
) -> Iterator[Solution]:
    """Solutions for the first of some falling multiples of the penalty, where those are quicker
    found together. The rest are left to ``solve``."""
    if not (solvers := [each for each in registry.PATH_SOLVERS if each.accepts(problem)]):
        return
    zeros, workspace = problem.zero_scores(), Workspace()
    at_zero = problem.rows.sum(Block.value, zeros), problem.duals_at(zeros)
    has_suspects = len(suspect_columns(problem.at_strength(strengths[-1]), *at_zero)) > 1
    done, weights = 0, _initial_point(problem, start)[0]
    for solver in solvers:
        for solution in solver.run(problem, strengths[done:], tol, weights, _solve_one):
            if has_suspects:
                own = problem.at_strength(strengths[done])
                if _dependence_at(own, solution, workspace) is not None:
                    return
            done, weights = done + 1, solution.weights
            yield solution
        if done == len(strengths):
            return


def _solve_one(
    problem: LinearProblem, tol: float, weights: Floats, duals: Floats | None, workspace: Workspace
) -> Solution:
    start = Start(weights, weights, duals, weights)
    return solve(problem, tol, Budget(_PATH_ITERATIONS), start, workspace)


def _initial_point(problem: LinearProblem, start: Start | None) -> tuple[Floats, Floats]:
    if start is None:
        return problem.zero_weights(), problem.zero_scores()
    weights = problem.join(start.coef, start.intercept) if start.weights is None else start.weights
    duals = problem.zero_scores() if start.duals is None else start.duals
    return problem.penalty.clip(weights), duals


def _start_from_sample(problem: LinearProblem) -> Start | None:
    """A tall problem on a share of its rows, which spares the first Newton steps on all.

    A sample that is hard to fit, as when it lacks a class, would make a poor start.
    """
    design, loss, size = problem.design, problem.loss, problem.penalty.l2.size
    fewest = tuning.SAMPLE_ROWS_PER_COLUMN * math.sqrt(size * design.n_columns)
    is_tall = design.n_rows >= tuning.SAMPLE_ONE_IN * fewest
    if loss.is_quadratic or not (loss.is_smooth and is_tall):
        return None
    hessian_work = design.matrix.gram_work * size / design.n_columns
    if hessian_work < tuning.WORTH_SAMPLING and not design.matrix.is_reread:
        return None
    rows = problem.rows.sample(tuning.SAMPLE_ONE_IN, tuning.AMPLE_ROWS_PER_WEIGHT * size)
    if rows is None:
        return None
    penalty = problem.penalty.scaled(rows.design.n_rows / design.n_rows)
    sample = replace(problem, rows=rows, penalty=penalty)
    fit = solve(sample, _SAMPLE_TOL, Budget(_SAMPLE_STEPS))
    return Start(fit.coef, fit.intercept) if fit.certificate.converged else None
