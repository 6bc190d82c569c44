"""The one entry to the kernel solvers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marginfit.matrix.gram.base import sparse_apply
from marginfit.problem.bounds import Bounds
from marginfit.problem.kernel.duplicates import FEWEST_MERGED, Merger
from marginfit.problem.kernel.equalities import FixedSums
from marginfit.problem.kernel.features import FeatureProblem
from marginfit.problem.kernel.problem import KernelProblem, KernelSolution
from marginfit.runtime.arrays import Floats
from marginfit.solvers import ranking, tuning
from marginfit.solvers.base import Attempt
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel import registry
from marginfit.solvers.kernel.explicit import solve_on_features

_SAMPLE_TOL, _SAMPLE_STEPS = 0.03, 5


class WarmStart(NamedTuple):
    """A model that was fitted when C was ``growth`` times smaller."""

    duals: Floats
    intercepts: Floats
    coef: Floats | None
    growth: float
    scores: Floats | None = None


def solve_kernel(
    problem: KernelProblem,
    tol: float,
    budget: Budget,
    start: WarmStart | None = None,
    *,
    only: str | None = None,
) -> KernelSolution:
    """Duplicate rows are solved as one."""
    if problem.matrix.originals is None or len(problem.rows) < FEWEST_MERGED:
        return _solve(problem, tol, budget, start, only)
    merger = Merger.of(problem.matrix.originals[problem.rows], problem.loss)
    merged = replace(problem, rows=problem.rows[merger.kept], loss=merger.loss)
    if start is not None:
        scores = None if start.scores is None else start.scores[merger.kept]
        start = start._replace(duals=merger.gather(start.duals), scores=scores)
    solution = _solve(merged, tol, budget, start, only)
    assert solution.scores is not None
    solution = replace(solution, scores=solution.scores[merger.group])
    shares = merger.split(solution.duals)
    if solution.dual_point is None:  # rounding must not take a share out of the box
        return replace(solution, duals=problem.loss.clip(shares))
    return replace(solution, duals=shares, dual_point=merger.split(solution.dual_point))


def _solve(
    problem: KernelProblem, tol: float, budget: Budget, start: WarmStart | None, only: str | None
) -> KernelSolution:
    """Run the solvers in their ranked order, each going on from the best point so far.

    An attempt's workspace is the scores of its first point, if they are known.
    """
    bounds, name = Bounds(problem, tol), ""
    with np.errstate(all="ignore"):  # what overflows is not certified
        weights, scores = _initial_point(problem, start)
        solvers = ranking.ranked(registry.SOLVERS, problem, only)
        for solver in solvers:
            before, duals = bounds.primal, problem.split(weights)[0]
            is_last = solver is solvers[-1]
            solver.run(Attempt(problem, bounds, budget, scores, weights, duals, is_last))
            name = name if bounds.primal is before else solver.name
            if bounds.converged:
                break
            # Coefficients too large for float64 to sum can be far worse than none.
            gap = bounds.certificate(name).relative_gap
            if (problem.matrix.semidefinite and gap >= 1.0) or not np.isfinite(bounds.primal.value):
                bounds.offer_primal(problem.zero_weights())
            if bounds.converged or budget.is_spent:
                break
            weights, scores = bounds.primal.weights, None
        solution = problem.solution(bounds, name)
        is_over = solution.certificate.converged or budget.is_spent or only
        if not is_over and (restated := FeatureProblem.of(problem)):
            other = solve_on_features(restated, tol, budget)
            if other.certificate.converged or other.certificate.primal < bounds.primal.value:
                return replace(other, rounding=solution.rounding)
        return solution


def _initial_point(problem: KernelProblem, start: WarmStart | None) -> tuple[Floats, Floats | None]:
    """The multiple of the old coefficients that has the best dual value, and its scores.

    Coefficients on the box grow with C, while those of a hard margin stay as they are.
    """
    if isinstance(problem.equalities, FixedSums):
        return _initial_point_with_sums(problem, problem.equalities, start)
    weights = problem.zero_weights()
    if start is None:
        return weights, None
    loss, growth = problem.loss, start.growth
    duals = problem.equalities.project(loss, start.duals * growth)
    if start.scores is not None and np.allclose(duals, start.duals * growth, rtol=1e-10, atol=0.0):
        scores = start.scores * growth
    else:
        scores = problem.fast_scores(duals)
    half_norm = float(duals @ scores) / 2.0

    def dual(share: float) -> float:
        return loss.dual_value(share * duals) - share**2 * half_norm

    hard_margin = 1.0 / growth if loss.p > 1.0 else min(1.0 / growth, 1.0)
    share = max([0.0, *np.geomspace(hard_margin, 1.0, 2 if loss.p == 1.0 else 9)], key=dual)
    weights[: len(duals)] = share * duals
    return weights, share * scores if share else None


def _initial_point_with_sums(
    problem: KernelProblem, sums: FixedSums, start: WarmStart | None
) -> tuple[Floats, Floats]:
    """Zero is not feasible. Fill the rows that an old model, or that of a sample, fits worst."""
    loss, n_rows = problem.loss, len(problem.rows)
    duals, scores = np.zeros(n_rows), np.zeros(n_rows)
    if start is not None and start.scores is not None:
        duals, scores = start.growth * start.duals, start.growth * start.scores
    elif n_rows >= tuning.WORTH_ONLINE_PASS:
        taken = np.arange(0, n_rows, tuning.KERNEL_SAMPLE_ONE_IN)
        costs = np.bincount(problem.groups[taken], loss.cost[taken], sums.n_sides)
        if share := float((costs / np.bincount(problem.groups, loss.cost)).min()):
            rows, smaller = problem.rows[taken], replace(sums, total=share * sums.total)
            sample = replace(problem, rows=rows, loss=loss.take(taken), equalities=smaller)
            found = _solve(sample, _SAMPLE_TOL, Budget(_SAMPLE_STEPS), None, None).duals
            scores = sparse_apply(problem.matrix.fast, rows, found, problem.rows)
    duals = sums.project(loss, duals, scores)
    scores = problem.fast_scores(duals)
    return np.append(duals, sums.best_intercepts(loss, scores)), scores
