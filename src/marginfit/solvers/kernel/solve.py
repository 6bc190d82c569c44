"""The one entry to the kernel solvers: SMO first, and Newton's method where SMO crawls."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marginfit.problem.duplicates import Merger
from marginfit.problem.feasibility import balance
from marginfit.problem.kernel import KernelProblem, KernelSolution
from marginfit.runtime.arrays import Floats
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel.newton import method as newton
from marginfit.solvers.kernel.smo.method import WorkingRows

# SMO is reviewed after this many pair steps, and each time that their number has doubled.
_FIRST_REVIEW, _FIRST_REVIEW_PER_ROW = 30_000, 20
# With no other method left, SMO goes on while the gap falls this much between two reviews.
_EXPECTED_FALL = 0.6


class Guess(NamedTuple):
    """Where a problem starts: a model that was fitted when C was ``growth`` times smaller."""

    duals: Floats
    intercept: float
    coef: Floats | None
    growth: float
    scores: Floats | None = None


def solve_kernel(
    problem: KernelProblem, tol: float, budget: Budget, guess: Guess | None
) -> KernelSolution:
    if problem.matrix.twins is None:
        return _solve(problem, tol, budget, guess)
    merger = Merger.of(problem.matrix.twins[problem.rows], problem.loss)
    merged = replace(problem, rows=problem.rows[merger.kept], loss=merger.loss)
    if guess is not None:
        scores = None if guess.scores is None else guess.scores[merger.kept]
        guess = guess._replace(duals=merger.gather(guess.duals), scores=scores)
    solution = _solve(merged, tol, budget, guess)
    assert solution.scores is not None
    scores = solution.scores[merger.group]
    return replace(solution, duals=merger.share_out(solution.duals), scores=scores)


def _solve(
    problem: KernelProblem, tol: float, budget: Budget, guess: Guess | None
) -> KernelSolution:
    with np.errstate(all="ignore"):  # what overflows is not certified
        smo = WorkingRows(problem, tol, budget, guess and _starting_point(problem, guess))
        best = _run(smo, is_last=not problem.matrix.semidefinite)
        if best.certificate.converged or budget.is_spent or not problem.matrix.semidefinite:
            return best
        best = _best(best, newton.solve_by_newton(problem, tol, budget, best))
        if best.certificate.converged or budget.is_spent:
            return best
        # What error is left lies in the directions of most curvature, which SMO is quick to mend.
        problem = replace(problem, matrix=problem.matrix.in_float64())
        start, name = (best.duals, problem.fast_scores(best.duals)), f"{newton.NAME}, then SMO"
        return _best(best, _run(WorkingRows(problem, tol, budget, start, name), is_last=True))


def _run(smo: WorkingRows, *, is_last: bool) -> KernelSolution:
    """Until it ends, or at its present rate would cost more than Newton's method."""
    review, before = _FIRST_REVIEW + _FIRST_REVIEW_PER_ROW * len(smo.problem.rows), math.inf
    while (solution := smo.advance(review)) is None:
        gap, spent = min(smo.least_gap, 0.999), smo.tally.work
        odds = gap / (1.0 - gap)
        if is_last:
            if not odds < _EXPECTED_FALL * before:
                return smo.judged()
        elif spent > 0.03 * (rival := newton.expected_work(smo.problem, smo.n_free)):
            rate = math.log(min(before, 999.0) / odds) / (spent / 2.0)
            if math.log(odds / max(smo.tol, 1e-16)) > rate * rival:
                return smo.judged()
        review, before = 2 * review, odds
    return solution


def _starting_point(problem: KernelProblem, guess: Guess) -> tuple[Floats, Floats] | None:
    """The multiple of an old pull that has the best dual value, and its scores.

    Pulls on the box grow with C, while those of a hard margin stay as they are.
    """
    loss, growth = problem.loss, guess.growth
    duals = balance(loss, guess.duals * growth)
    if guess.scores is not None and np.allclose(duals, guess.duals * growth, rtol=1e-10, atol=0.0):
        scores = guess.scores * growth
    else:
        scores = problem.fast_scores(duals)
    half_norm = float(duals @ scores) / 2.0

    def dual(share: float) -> float:
        return loss.dual_value(share * duals) - share**2 * half_norm

    hard_margin = 1.0 / growth if loss.p > 1.0 else min(1.0 / growth, 1.0)
    share = max([0.0, *np.geomspace(hard_margin, 1.0, 2 if loss.p == 1.0 else 9)], key=dual)
    return (share * duals, share * scores) if share else None


def _best(*solutions: KernelSolution) -> KernelSolution:
    return min(solutions, key=lambda s: (not s.certificate.converged, s.certificate.primal))
