"""The one entry to the kernel solvers: SMO first, and Newton's method where SMO crawls."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marginfit.matrix.dense.matrix import Dense
from marginfit.problem.duplicates import Merger
from marginfit.problem.feasibility import balance
from marginfit.problem.kernel import KernelProblem, KernelSolution
from marginfit.runtime.arrays import Floats
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel.explicit import ever_tighter, svm_problem
from marginfit.solvers.kernel.factor import KernelFactor
from marginfit.solvers.kernel.smo.method import WorkingRows

# SMO is reviewed after this many pair steps, and each time that their number has doubled.
_FIRST_REVIEW, _FIRST_REVIEW_PER_ROW = 30_000, 20
# From here on, or once Newton has failed, the gap must fall this much between two reviews.
_LAST_CHANCE, _LAST_CHANCE_PER_ROW, _EXPECTED_FALL = 10_000_000, 500, 0.6
# Newton's method takes about this many multiply-adds per row and squared column of the factor.
_NEWTON_WORK = 40.0
_MOST_COLUMNS, _MOST_FACTOR_ENTRIES = 3000, 25_000_000
_NEWTON = "Newton on a Cholesky factor"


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
        n_rows, last_gap = len(problem.rows), math.inf
        factor, by_newton = None, None
        review = _FIRST_REVIEW + _FIRST_REVIEW_PER_ROW * n_rows
        most_columns = min(_MOST_COLUMNS, _MOST_FACTOR_ENTRIES // n_rows)
        while True:
            solution = smo.advance(review)
            is_late = by_newton or review >= max(_LAST_CHANCE, _LAST_CHANCE_PER_ROW * n_rows)
            if solution is None and is_late and not smo.least_gap < _EXPECTED_FALL * last_gap:
                solution = smo.judged()
            is_final = solution is not None and (solution.certificate.converged or budget.is_spent)
            if problem.matrix.semidefinite and not (is_final or by_newton):
                # Newton's method is tried once it would cost no more than SMO has so far.
                affordable = int(math.sqrt(smo.tally.work / (_NEWTON_WORK * n_rows)))
                factor = factor or KernelFactor(problem, _negligible(problem, tol))
                features = factor.complete(min(most_columns, n_rows if solution else affordable))
                if features is not None:
                    by_newton = _solve_factored(problem, features, tol, budget)
                    if by_newton.certificate.converged:
                        return by_newton
            if solution is not None:
                solution = _best(solution, by_newton or solution)
                if solution.certificate.relative_gap < 1.0 or not problem.matrix.semidefinite:
                    return solution
                # Pulls too large for float64 to sum can be far worse than no pull at all.
                return _best(solution, problem.judge(np.zeros(n_rows), tol, "a constant"))
            review, last_gap = 2 * review, smo.least_gap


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


def _negligible(problem: KernelProblem, tol: float) -> float:
    """A part of K this small moves no score by a noticeable share of ``tol``."""
    loss = problem.loss
    typical_pull: float = loss.p * float(loss.cost.max()) * loss.extent ** (loss.p - 1.0)
    return 0.01 * tol * loss.extent / (typical_pull * math.sqrt(len(problem.rows)))


def _solve_factored(
    problem: KernelProblem, features: Floats, tol: float, budget: Budget
) -> KernelSolution:
    """Only the pull is taken from the linear problem. It is judged on K itself."""
    problem, found = replace(problem, matrix=problem.matrix.in_float64()), []
    linear = svm_problem(Dense.of(features, centre=True), problem.loss)
    for solution in ever_tighter(linear, 0.01 * tol, budget):
        found.append(problem.judge(solution.duals, tol, _NEWTON))
        if found[-1].certificate.converged:
            return found[-1]
    # What error is left lies in the stiffest directions, which SMO is quick to mend.
    duals = _best(*found).duals
    smo = WorkingRows(
        problem, tol, budget, (duals, problem.fast_scores(duals)), f"{_NEWTON}, then SMO"
    )
    return _best(*found, smo.advance(_FIRST_REVIEW + len(duals)) or smo.judged())


def _best(*solutions: KernelSolution) -> KernelSolution:
    return min(solutions, key=lambda each: (each.certificate.relative_gap, each.certificate.primal))
