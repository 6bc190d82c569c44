"""A path of any smooth loss, solved on the columns that are near to entering.

A few points at a time are solved on the columns whose last correlation is near the threshold of the
weakest point, much as in a strong rule (Tibshirani et al., 2012). They are then certified on all
columns, which finds any that were missed.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import takewhile

import numpy as np

from marginfit.problem.linear.path import DualOffer, certify_path
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers.linear.path.base import PathSolver, SolveOne
from marginfit.solvers.linear.path.groups import GroupSteps
from marginfit.solvers.linear.path.modified_newton import ModifiedNewton
from marginfit.solvers.linear.workspace import Workspace

# A batch ends where the strength has fallen to this share, or its arrays have this many entries.
_BATCH_REACH, _BATCH_ENTRIES = 0.6, 2**21
# A column is kept if it would enter at this share of the batch's last strength.
_MARGIN = 0.9
_FEWEST_KEPT, _KEPT_PER_USED = 1000, 4
# A point that fails its certificate is solved again, to these shares of tol.
_TIGHTENINGS = (1e-2, 1e-5)


class ScreenedPath(PathSolver):
    name = "Newton on screened columns"

    def accepts(self, problem: LinearProblem) -> bool:
        penalty = problem.penalty
        if not (problem.design.is_local and problem.loss.is_smooth):
            return False
        return not penalty.is_smooth and penalty.dual_norm(np.ones(penalty.l2.shape)) > 0.0

    def run(
        self,
        problem: LinearProblem,
        strengths: Floats,
        tol: float,
        weights: Floats,
        solve_one: SolveOne,
    ) -> Iterator[Solution | None]:
        design, correlations = problem.design, _correlations(problem, weights)
        most = max(_BATCH_ENTRIES // max(weights.size // 8, weights[0].size * design.n_rows), 1)
        part, before, count, missed = None, weights, 1, np.empty(0, np.intp)
        while len(strengths) and np.isfinite(correlations).all():
            batch = strengths[:count]
            columns = _screen(problem, weights, correlations / (_MARGIN * batch[-1]), missed, part)
            if part is None or columns is not part.columns:
                part = _Part(problem, columns, solve_one)
            with np.errstate(all="ignore"):  # what overflows is not certified
                found, correlations = part.certified(batch, tol, before, weights)
                for k, solution in enumerate(found):
                    if not (
                        solution.certificate.converged
                        or part.missed_columns(batch[k], solution).size
                    ):
                        found[k] = part.refined(batch[k], tol, solution)
                        if not found[k].certificate.converged:
                            break
            good = list(takewhile(lambda solution: solution.certificate.converged, found))
            yield from good
            before, weights = found[max(len(found) - 2, 0)].weights, found[-1].weights
            if len(good) < len(batch):
                if len(new := part.missed_columns(batch[len(good)], found[len(good)])) == 0:
                    return
                missed = np.union1d(new, [] if good else missed).astype(np.intp)
                before = weights = found[len(good)].weights
                correlations = _correlations(problem, weights)
            strengths, is_whole = strengths[len(good) :], len(columns) == design.n_columns
            reach = _BATCH_REACH ** (3 if is_whole else 1) * batch[max(len(good) - 1, 0)]
            count = min(max(int(np.count_nonzero(strengths >= reach)), 1), most)


def _correlations(problem: LinearProblem, weights: Floats) -> Floats:
    scores = problem.design.matvec(weights) if weights.any() else problem.zero_scores()
    return problem.design.rmatvec(problem.loss.expand(scores).duals)


def _screen(
    problem: LinearProblem,
    weights: Floats,
    correlations: Floats,
    missed: Indices,
    last: "_Part | None",
) -> Indices:
    """Blocks in use, the worst violators and those ``missed``. The last columns may serve again."""
    violations, width = problem.penalty.violations(weights, correlations), len(weights)
    columns = np.flatnonzero(violations > 0.0)
    most = max(_FEWEST_KEPT, _KEPT_PER_USED * int(np.count_nonzero(violations == np.inf)))
    if len(columns) > most:
        columns = np.flatnonzero(violations >= np.partition(violations[columns], -most)[-most])
    columns = np.union1d(columns, missed) if len(missed) else columns
    is_tall = problem.design.n_rows > 4 * width
    if (
        len(columns) == 0
        or 3 * len(columns) > width
        or (is_tall and width <= _FEWEST_KEPT and weights.ndim == 1)
    ):
        columns = np.arange(width)
    if last is not None and np.isin(columns, last.columns, assume_unique=True).all():
        return last.columns
    return columns


class _Part:
    """The problem in some of its columns."""

    def __init__(self, problem: LinearProblem, columns: Indices, solve_one: SolveOne) -> None:
        self.columns, self._whole, self._solve_one = columns, problem, solve_one
        self._problem = problem.take_columns(columns)
        self._workspace = Workspace(self._problem.design)
        penalty = self._problem.penalty
        kind = ModifiedNewton if penalty.separable else GroupSteps if penalty.block_norms else None
        self._steps = kind(self._problem) if kind else None

    def certified(
        self, strengths: Floats, tol: float, before: Floats, start: Floats, tightening: float = 1.0
    ) -> tuple[list[Solution], Floats]:
        path, offers = self._solve(strengths, tightening * tol, before, start)
        name = ScreenedPath.name
        return certify_path(self._whole, strengths, self.columns, path, offers, tol, name)

    def refined(self, strength: float, tol: float, solution: Solution) -> Solution:
        for tightening in _TIGHTENINGS:
            start = solution.weights
            (solution,), _ = self.certified(np.array([strength]), tol, start, start, tightening)
            if solution.certificate.converged:
                break
        return solution

    def missed_columns(self, strength: float, solution: Solution) -> Indices:
        """The worst violators among the other columns."""
        if self._problem is self._whole:
            return self.columns[:0]
        per_unit = _correlations(self._whole, solution.weights) / strength
        violations = self._whole.penalty.violations(solution.weights, per_unit)
        violations[self.columns] = 0.0
        missed = np.flatnonzero(violations > 0.0)
        least = np.sort(violations[missed])[-_FEWEST_KEPT:].min(initial=np.inf)
        return missed[np.flatnonzero(violations[missed] >= least)]

    def _solve(
        self, strengths: Floats, tol: float, before: Floats, start: Floats
    ) -> tuple[Floats, list[DualOffer]]:
        problem, before, weights = self._problem, before[self.columns], start[self.columns]
        path, offers = np.empty((len(strengths), *weights.shape)), []
        for k, strength in enumerate(strengths.tolist()):
            found = self._steps.solve(strength, tol, weights) if self._steps else None
            if found is None:
                scaled = replace(problem, penalty=problem.penalty.scaled(strength))
                guess = 2.0 * weights - before
                guess[guess * weights <= 0.0] = 0.0
                solution = self._solve_one(scaled, 0.9 * tol, guess, self._workspace)
                found = solution.weights, partial(_regardless, solution.duals)
            before, weights, path[k] = weights, found[0], found[0]
            offers.append(found[1])
        return path, offers


def _regardless(duals: Floats, scores: Floats) -> Floats:
    return duals
