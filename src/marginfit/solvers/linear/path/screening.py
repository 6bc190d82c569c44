"""A path of any smooth loss, solved on the columns that are near to entering.

A few points at a time are solved on the columns whose last correlation is near the threshold of the
weakest point, much as in a strong rule (Tibshirani et al., 2012). They are then certified on all
columns, which finds any that were missed.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from marginfit.problem.linear.path import DualOffer, Scan, Stretch, certify_path
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers import tuning
from marginfit.solvers.linear.path.base import PathSolver, SolveOne
from marginfit.solvers.linear.path.knots import CHORD_SHARE, WIDEST_IF_EXACT, Spacing, count_within
from marginfit.solvers.linear.path.modified_newton import ModifiedNewton
from marginfit.solvers.linear.workspace import Workspace

# A batch ends where the strength has fallen to this share, or its arrays have this many entries.
_BATCH_REACH, _BATCH_ENTRIES = 0.48, 2**21
# It reaches further if the screened columns far outnumber the rows, and so any that can be in use.
_FAR_REACH, _SCREENED_PER_ROW = 0.25, 8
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
    scan: Scan | None = None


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
    ) -> Iterator[Solution]:
        design, correlations = problem.design, _correlations(problem, weights)
        most = max(_BATCH_ENTRIES // max(weights.size // 8, weights[0].size * design.n_rows), 1)
        part, missed, spacing = None, np.empty(0, np.intp), Spacing()
        origin = _Origin(float(strengths[0]), weights, weights)
        has_room = _SCREENED_PER_ROW * design.n_rows <= tuning.FEWEST_SCREENED
        share = _FAR_REACH if has_room else _BATCH_REACH
        latest = max(problem.penalty.dual_norm(correlations), origin.strength)
        while len(strengths) and np.isfinite(correlations).all():
            is_whole = part.has_column.all() if part else _needs_no_screening(problem)
            reach = 0.0 if is_whole else share  # no column can then be missed
            count = min(max(int(np.count_nonzero(strengths >= reach * latest)), 1), most)
            batch, weights = strengths[:count], origin.weights
            per_unit = correlations / (tuning.SCREENING_MARGIN * batch[-1])
            columns = _screen(problem, weights, per_unit, missed, part)
            if part is None or columns is not part.columns:
                part = _Part(problem, columns, solve_one, spacing)
            with np.errstate(all="ignore"):  # what overflows is not certified
                found, scan = part.certified(batch, tol, origin)
                new = part.mend(batch, tol, found)
            good = list(takewhile(lambda solution: solution.certificate.converged, found))
            yield from good
            last, before = found[-1], found[-2:][0].weights
            origin = _Origin(float(batch[-1]), last.weights, before, last.certificate.dual, scan)
            correlations = batch[-1] * scan.correlations
            if len(good) < len(batch):
                if len(new) == 0:
                    return
                missed = new if good else np.union1d(new, missed)
                weights, share = found[len(good)].weights, _CAUTIOUS_REACH
                origin = _Origin(float(batch[len(good)]), weights, weights)
                correlations = _correlations(problem, weights)
            strengths, latest = strengths[len(good) :], batch[max(len(good) - 1, 0)]


def _needs_no_screening(problem: LinearProblem) -> bool:
    design = problem.design
    if design.matrix.n_entries * problem.penalty.l2[0].size < tuning.WORTH_SCREENING:
        return True
    is_tall = design.n_rows > tuning.TALL * design.n_columns
    return is_tall and design.n_columns <= tuning.FEWEST_SCREENED and not problem.loss.score_shape


def _correlations(problem: LinearProblem, weights: Floats) -> Floats:
    with np.errstate(all="ignore"):  # the path ends at any that are not finite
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
    if _needs_no_screening(problem) or not 0 < 3 * len(columns) <= width:
        columns = np.arange(width)
    if last is not None and last.has_column[columns].all():
        return last.columns
    return columns


class _Part:
    """The problem in some of its columns."""

    def __init__(
        self, problem: LinearProblem, columns: Indices, solve_one: SolveOne, spacing: Spacing
    ) -> None:
        self.columns, self._whole, self._solve_one = columns, problem, solve_one
        self._problem, self._spacing = problem.take_columns(columns), spacing
        self._workspace, self.has_column = Workspace(), np.zeros(problem.design.n_columns, bool)
        self.has_column[columns] = True
        self._duals: Floats | None = None  # at a nearby strength, for a dual solver's start
        groups = self._problem.penalty.groups
        self._steps = None if groups is None else ModifiedNewton(self._problem, groups)

    def certified(
        self, strengths: Floats, tol: float, origin: _Origin, tightening: float = 1.0
    ) -> tuple[list[Solution], Scan]:
        if origin.scan is not None:
            self._duals = origin.strength * origin.scan.duals
        path, offers = self._solve(strengths.tolist(), tightening * tol, origin)
        stretch = Stretch(strengths, self.columns, path, offers, (origin.strength, origin.dual))
        return certify_path(self._whole, stretch, tol, ScreenedPath.name, origin.scan)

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
        self, strengths: Sequence[float], tol: float, origin: _Origin
    ) -> tuple[Floats, dict[int, DualOffer]]:
        path = np.zeros((2 + len(strengths), *self._problem.penalty.l2.shape))
        path[0], path[1] = origin.before[self.columns], origin.weights[self.columns]
        last, start, done = origin.strength, path[1], 0
        offers: dict[int, DualOffer] = {}
        while rest := strengths[done:]:
            count = stride = count_within(self._spacing.chord(tol), last, rest)
            if self._steps is not None and self._steps.has_exact_model:
                count = count_within(WIDEST_IF_EXACT, last, rest)
            own_tol = (1.0 - CHORD_SHARE) * tol if stride > 1 else tol
            found = self._follow(last, start, rest[:count], own_tol, tol, path[2 + done :])
            if found is None and count > 1:
                count, found = 1, self._follow(last, start, rest[:1], tol, tol, path[2 + done :])
            start, offer = found or self._solve_alone(rest[0], tol, *path[done : done + 2])
            knot = done + count - 1
            path[2 + knot] = start
            offers.update(dict.fromkeys(range(done + stride - 1, knot, stride)))
            last, offers[knot], done = strengths[knot], offer, knot + 1
        return path[2:], offers

    def _follow(
        self, last: float, start: Floats, strengths: Sequence[float], knot_tol: float, tol: float,
        path: Floats,
    ) -> tuple[Floats, DualOffer] | None:  # fmt: skip
        """The next knot, which is at the last strength. The points before it go to ``path``."""
        if (steps := self._steps) is None:
            return None
        steps.start_from(last, start)
        if (knot := steps.solve(strengths[-1], knot_tol)) is None:
            return None
        self._spacing.note(last, strengths[-1], knot.growth, knot.objective)
        between = strengths[:-1]
        if between and not steps.fill_between(between, tol, path[: len(between)]):
            return None
        return knot.weights, knot.offer

    def _solve_alone(
        self, strength: float, tol: float, before: Floats, last: Floats
    ) -> tuple[Floats, DualOffer]:
        scaled, guess = self._problem.at_strength(strength), 2.0 * last - before
        guess[guess * last <= 0.0] = 0.0
        solution = self._solve_one(scaled, 0.9 * tol, guess, self._duals, self._workspace)
        self._duals = solution.duals
        return solution.weights, lambda scores: solution.duals
