"""A path of any smooth loss, solved on the columns that are near to entering.

A few points at a time are solved on the columns whose last correlation is near the threshold of the
weakest point, much as in a strong rule (Tibshirani et al., 2012). They are then certified on all
columns, which finds any that were missed.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from marginfit.problem.linear.path import DualOffer, Stretch, certify_path
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers import tuning
from marginfit.solvers.linear.path.base import PathSolver, SolveOne
from marginfit.solvers.linear.path.knots import CHORD_SHARE, Spacing
from marginfit.solvers.linear.path.modified_newton import ModifiedNewton
from marginfit.solvers.linear.workspace import Workspace

# A batch ends where the strength has fallen to this share, or its arrays have this many entries.
_BATCH_REACH, _BATCH_ENTRIES = 0.48, 2**21
# Once a batch has missed columns, it is this share instead (Cox on lymphoma).
_CAUTIOUS_REACH = 0.65
# A point that fails its certificate is solved again, to these shares of tol.
_TIGHTENINGS = (1e-2, 1e-5)


class _Origin(NamedTuple):
    """Where a stretch of the path starts."""

    strength: float
    weights: Floats
    before: Floats  # the weights at the point before
    dual: float = 0.0  # a lower bound at this strength


class ScreenedPath(PathSolver):
    name = "Newton on screened columns"

    def accepts(self, problem: LinearProblem) -> bool:
        penalty = problem.penalty
        if not (problem.rows.in_memory and problem.loss.is_smooth):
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
        part, count, missed, spacing = None, 1, np.empty(0, np.intp), Spacing()
        origin, share = _Origin(float(strengths[0]), weights, weights), _BATCH_REACH
        while len(strengths) and np.isfinite(correlations).all():
            batch, weights = strengths[:count], origin.weights
            per_unit = correlations / (tuning.SCREENING_MARGIN * batch[-1])
            columns = _screen(problem, weights, per_unit, missed, part)
            if part is None or columns is not part.columns:
                part = _Part(problem, columns, solve_one, spacing)
            with np.errstate(all="ignore"):  # what overflows is not certified
                found, correlations = part.certified(batch, tol, origin)
                new = part.mend(batch, tol, found)
            good = list(takewhile(lambda solution: solution.certificate.converged, found))
            yield from good
            last, before = found[-1], found[-2:][0].weights
            origin = _Origin(float(batch[-1]), last.weights, before, last.certificate.dual)
            if len(good) < len(batch):
                if len(new) == 0:
                    return
                missed = new if good else np.union1d(new, missed)
                weights, share = found[len(good)].weights, _CAUTIOUS_REACH
                origin = _Origin(float(batch[len(good)]), weights, weights)
                correlations = _correlations(problem, weights)
            strengths, latest = strengths[len(good) :], batch[max(len(good) - 1, 0)]
            reach = share if len(columns) < design.n_columns else share**3  # none can be missed
            count = min(max(int(np.count_nonzero(strengths >= reach * latest)), 1), most)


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
    """Groups in use, the worst violators and those ``missed``. The last columns may serve again."""
    violations, width = problem.penalty.violations(weights, correlations), len(weights)
    columns = np.flatnonzero(violations > 0.0)
    n_used = int(np.count_nonzero(violations == np.inf))
    most = max(tuning.FEWEST_SCREENED, tuning.SCREENED_PER_USED * n_used)
    if len(columns) > most:
        columns = np.flatnonzero(violations >= np.partition(violations[columns], -most)[-most])
    columns = np.union1d(columns, missed) if len(missed) else columns
    is_tall = problem.design.n_rows > tuning.TALL * width
    is_cheap = is_tall and width <= tuning.FEWEST_SCREENED and weights.ndim == 1
    if is_cheap or not 0 < 3 * len(columns) <= width:
        columns = np.arange(width)
    if last is not None and np.isin(columns, last.columns, assume_unique=True).all():
        return last.columns
    return columns


class _Part:
    """The problem in some of its columns."""

    def __init__(
        self, problem: LinearProblem, columns: Indices, solve_one: SolveOne, spacing: Spacing
    ) -> None:
        self.columns, self._whole, self._solve_one = columns, problem, solve_one
        self._problem, self._spacing = problem.take_columns(columns), spacing
        self._workspace = Workspace()
        groups = self._problem.penalty.groups
        self._steps = None if groups is None else ModifiedNewton(self._problem, groups)

    def certified(
        self, strengths: Floats, tol: float, origin: _Origin, tightening: float = 1.0
    ) -> tuple[list[Solution], Floats]:
        path, offers = self._solve(strengths, tightening * tol, origin)
        stretch = Stretch(strengths, self.columns, path, offers, (origin.strength, origin.dual))
        return certify_path(self._whole, stretch, tol, ScreenedPath.name)

    def mend(self, strengths: Floats, tol: float, found: list[Solution]) -> Indices:
        """Refine the points that are not certified, unless columns were missed: return those.

        A column that a later knot misses spoils the chords before it, so the last point goes first.
        """
        failed = [k for k, each in enumerate(found) if not each.certificate.converged]
        if failed and len(missed := self._missed(strengths[failed[-1]], found[failed[-1]])):
            return missed
        for k in failed:
            if k != failed[-1] and len(missed := self._missed(strengths[k], found[k])):
                return missed
            found[k] = self._refined(strengths[k], tol, found[k])
            if not found[k].certificate.converged:
                return self._missed(strengths[k], found[k])
        return self.columns[:0]

    def _refined(self, strength: float, tol: float, solution: Solution) -> Solution:
        for tightening in _TIGHTENINGS:
            origin = _Origin(strength, solution.weights, solution.weights)
            (solution,), _ = self.certified(np.array([strength]), tol, origin, tightening)
            if solution.certificate.converged:
                break
        return solution

    def _missed(self, strength: float, solution: Solution) -> Indices:
        """The worst violators among the other columns."""
        if self._problem is self._whole:
            return self.columns[:0]
        per_unit = _correlations(self._whole, solution.weights) / strength
        violations = self._whole.penalty.violations(solution.weights, per_unit)
        violations[self.columns] = 0.0
        missed = np.flatnonzero(violations > 0.0)
        least = np.sort(violations[missed])[-tuning.FEWEST_SCREENED :].min(initial=np.inf)
        return missed[np.flatnonzero(violations[missed] >= least)]

    def _solve(
        self, strengths: Floats, tol: float, origin: _Origin
    ) -> tuple[Floats, dict[int, DualOffer]]:
        path = [origin.before[self.columns], origin.weights[self.columns]]
        last, offers = origin.strength, {}
        while len(rest := strengths[len(path) - 2 :]):
            count = self._spacing.count(last, rest, tol)
            found = self._follow(last, path[-1], rest[:count], tol)
            if found is None and count > 1:
                found = self._follow(last, path[-1], rest[:1], tol)
            points, offer = found or self._solve_alone(float(rest[0]), tol, *path[-2:])
            path += points
            last, offers[len(path) - 3] = float(rest[len(points) - 1]), offer
        return np.array(path[2:]), offers

    def _follow(
        self, last: float, start: Floats, strengths: Floats, tol: float
    ) -> tuple[list[Floats], DualOffer] | None:
        """From one knot to the next, which is at the last of these strengths."""
        if (steps := self._steps) is None:
            return None
        steps.start_from(last, start)
        strength, has_between = float(strengths[-1]), len(strengths) > 1
        own_tol = (1.0 - CHORD_SHARE) * tol if has_between else tol
        if (knot := steps.solve(strength, own_tol)) is None:
            return None
        growth = self._problem.penalty.value(knot[0]) - self._problem.penalty.value(start)
        self._spacing.note(last, strength, growth, steps.objective)
        between = steps.between(strengths[:-1], tol) if has_between else []
        return None if between is None else ([*between, knot[0]], knot[1])

    def _solve_alone(
        self, strength: float, tol: float, before: Floats, last: Floats
    ) -> tuple[list[Floats], DualOffer]:
        scaled = replace(self._problem, penalty=self._problem.penalty.scaled(strength))
        guess = 2.0 * last - before
        guess[guess * last <= 0.0] = 0.0
        solution = self._solve_one(scaled, 0.9 * tol, guess, self._workspace)
        return [solution.weights], lambda scores: solution.duals
