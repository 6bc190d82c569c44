"""Kernel problems by working sets of rows: SMO inside, tiled products outside.

Each round improves the pulls of a set of rows on their own block of K, and passes the changes on
to the active scores in one product. The gap that is tracked on the way only decides when to ask
the problem's judge.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marginfit.matrix.gram.cache import Stored
from marginfit.problem.kernel import KernelProblem, KernelSolution
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel.smo.active_rows import ActiveRows, Survey, Tally
from marginfit.solvers.kernel.smo.initial_point import open_up
from marginfit.solvers.kernel.smo.selection import most_urgent


class _Rounds(NamedTuple):
    set_per_free_row: float
    anchor_share: float
    reduction: float  # of a set's violation by SMO, at p = 1


# A round costs less on a matrix that is stored, and so may do less.
_IF_COMPUTED, _IF_STORED = _Rounds(1.5, 0.5, 0.01), _Rounds(1.25, 0.3, 0.05)
_CURVED_REDUCTION = 0.2  # at p > 1, where more rows are free
_SMALLEST_SET, _LARGEST_SET = 256, 1024
# Active rows that are at most this many sets are all taken at once.
_WHOLE_SET = 1.5
# On fewer rows an opening pass does not pay.
_MANY_ROWS = 3000
# A row is settled if its score would have to move by this share of the violation to matter.
_SETTLED, _LEAST_SETTLED_SHARE = 0.5, 0.2
_PATIENCE = 30


class WorkingRows:
    """A descent that can be paused, so that another method may try its luck in between."""

    def __init__(
        self,
        problem: KernelProblem,
        tol: float,
        budget: Budget,
        start: tuple[Floats, Floats] | None,
        name: str = "SMO",
    ) -> None:
        """``start`` is a feasible pull and its scores."""
        self.problem, self.tol, self.budget, self.name = problem, tol, budget, name
        self.tally, self.least_gap = Tally(), math.inf
        self._goal, self._judged_gap = 0.9 * tol, math.inf
        self._rounds = self._rounds_left = self._failures = 0
        zeros = np.zeros(len(problem.rows))
        # No true dual value is above this. Rounding makes K indefinite, and a huge C exploits that.
        self._ceiling = 2.0 * problem.loss.value(zeros)
        is_stored = isinstance(problem.matrix.fast, Stored)
        self._plan = _IF_STORED if is_stored else _IF_COMPUTED
        pays_to_open = len(zeros) >= _MANY_ROWS and not is_stored
        if start is None and pays_to_open and self._may_go_on():
            self._active = ActiveRows(problem, zeros, self.tally)
            open_up(self._active)
            self._forget()
        else:
            self._restart(*(start or (zeros, zeros)), 0.0)

    def advance(self, step_limit: int) -> KernelSolution | None:
        """Go on until certified or stuck, which gives a solution, or to so many pair steps."""
        while self.tally.steps < step_limit:
            survey = self._active.survey()
            gap = survey.gap / max(self._active.dual + survey.gap, 1e-300)
            self.budget.show(gap)
            self.least_gap = min(self.least_gap, max(gap, 1e-300))
            stretch = self._hard_margin_stretch(survey)
            arrived = gap <= self._goal or stretch > 1.0
            if not (arrived or self._is_stuck(survey)) and self._may_go_on():
                self._improve(survey, gap)
            elif (solution := self._ask_judge(stretch, stuck=not arrived)) is not None:
                return solution
        return None

    @property
    def n_free(self) -> int:
        return self._active.survey().n_free

    def judged(self) -> KernelSolution:
        return self.problem.judge(self._active.whole_pull(), self.tol, self.name)

    def _restart(self, duals: Floats, scores: Floats, intercept: float) -> None:
        self._active = ActiveRows(self.problem, duals, self.tally)
        self._active.follow_all(scores)
        self._active.intercept = intercept
        self._forget()

    def _forget(self) -> None:
        self._anchors = np.zeros(len(self._active.duals), bool)
        self._idle_rounds, self._last_violation = 0, math.inf
        self._marked_gap, self._marked_dual = math.inf, self._active.dual

    def _may_go_on(self) -> bool:
        """One step of the budget is as many rounds as it takes to visit every row."""
        checkpoint()
        if self._rounds_left == 0 and self.budget.allows_step():
            self._rounds_left = 1 + len(self.problem.rows) // _SMALLEST_SET
        return self._rounds_left > 0

    def _is_stuck(self, survey: Survey) -> bool:
        """Whether neither the gap nor the dual has moved for many rounds."""
        dual = self._active.dual
        if not dual < self._ceiling:
            return True
        if survey.gap < 0.99 * self._marked_gap or dual - self._marked_dual > 1e-10 * abs(dual):
            self._marked_gap, self._marked_dual = min(survey.gap, self._marked_gap), dual
            self._idle_rounds = 0
        return self._idle_rounds > _PATIENCE or not 0.0 < survey.violation < math.inf

    def _hard_margin_stretch(self, survey: Survey) -> float:
        """A factor on the pull that clears every slack within ``tol``, or else 1.

        With a huge C the last trace of slack outweighs all else, and scaling up is far cheaper
        than solving to the last digit.
        """
        active, loss = self._active, self.problem.loss
        if not (4.0 * survey.violation < self._goal and loss.is_hinge):
            return 1.0
        slack = float(active.loss.slack(active.scores + active.intercept).max())
        stretch = 1.0 + slack + 0.1 * self._goal
        if not slack < 0.3 * self._goal:
            return 1.0
        inside = (stretch * np.abs(active.whole_pull()) < loss.p * loss.cost).all()
        return stretch if inside else 1.0

    def _ask_judge(self, stretch: float, *, stuck: bool) -> KernelSolution | None:
        """The solution, if there is no more to be done. Otherwise every row is back in play."""
        active, matrix = self._active, self.problem.matrix
        solution = self.problem.judge(
            stretch * active.whole_pull(), self.tol, self.name, active.intercept
        )
        gap = solution.certificate.relative_gap
        is_over = self._rounds_left == 0 and self.budget.is_spent
        has_diverged = not active.dual < self._ceiling
        if solution.certificate.converged or is_over or has_diverged or not matrix.semidefinite:
            return solution
        # The judge's scores are exact, so going on from them refines away float32's errors.
        if stuck or not gap < 0.5 * self._judged_gap:
            if matrix.fast.dtype != np.float64:
                self.problem = replace(self.problem, matrix=matrix.in_float64())
            elif not gap < 0.9 * self._judged_gap and self._failures > 2:
                return solution
        self._goal, self._judged_gap = 0.7 * self._goal, min(gap, self._judged_gap)
        self._failures += 1
        assert solution.scores is not None
        self._restart(solution.duals, solution.scores, solution.intercept - self.problem.origin)
        return None

    def _improve(self, survey: Survey, gap: float) -> None:
        active, plan = self._active, self._plan
        size = int(min(max(plan.set_per_free_row * survey.n_free, _SMALLEST_SET), _LARGEST_SET))
        if len(active.duals) <= _WHOLE_SET * size:
            chosen = np.arange(len(active.duals))
            reduction = min(max(0.3 * self._goal / gap, 1e-3), 0.3)
        else:
            chosen = most_urgent(survey.to_rise, survey.to_fall, self._anchors, size, self._rounds)
            reduction = plan.reduction if active.loss.p == 1.0 else _CURVED_REDUCTION
        moved, change = active.improve(chosen, survey.violation, reduction)
        self._rounds, self._rounds_left = self._rounds + 1, self._rounds_left - 1
        self._idle_rounds += 1 if len(moved) else _PATIENCE // 4
        self._choose_anchors(moved, change, int(plan.anchor_share * size))
        self._set_aside_settled(survey, chosen)
        self._last_violation = survey.violation

    def _choose_anchors(self, moved: Indices, change: Floats, most: int) -> None:
        """The rows that moved and are still free; those that moved most, if there are too many."""
        free = moved[is_free := self._active.is_free(moved)]
        if len(free) > most:
            free = free[np.argpartition(-np.abs(change[is_free]), most)[:most]]
        self._anchors.fill(False)
        self._anchors[free] = True

    def _set_aside_settled(self, survey: Survey, chosen: Indices) -> None:
        if len(chosen) == len(self._active.duals):
            return
        # Each time that the judge finds fault, rows must be further off to count as settled.
        reach = _SETTLED * 3.0**self._failures * max(survey.violation, self._last_violation)
        settled = np.maximum(survey.to_rise, survey.to_fall) < -reach
        settled[chosen] = False
        if np.count_nonzero(settled) > _LEAST_SETTLED_SHARE * len(settled):
            self._anchors = self._anchors[~settled]
            self._active.set_aside(settled)
