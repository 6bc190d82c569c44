"""Kernel problems by working sets of rows: SMO inside, tiled products outside.

Each round takes the worst violators and part of the last set, improves their pulls on their own
block of K, and passes the changes on to all scores in one product. The gap that is tracked on
the way only decides when to ask the problem's judge.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from marginfit.problem.kernel_problem import KernelProblem, KernelSolution
from marginfit.problem.kernel_tiles import padded_to_packs
from marginfit.runtime.arrays import Indices, Floats, Array
from marginfit.runtime.packs import aligned
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.active_rows import ActiveRows, Survey
from marginfit.solvers.effort import Effort
from marginfit.solvers.smo import SCRATCH_LINES, optimise_pairs

import os

_SMALLEST_SET, _LARGEST_SET = int(os.environ.get("LO", 256)), int(os.environ.get("HI", 1024))
_SET_PER_FREE = float(os.environ.get("PF", 1.5))
_REDUCTION = float(os.environ.get("RED", 0.1))
_KEPT_SHARE = float(os.environ.get("KEEP", 0.5))
_SETTLED = float(os.environ.get("SET", 0.5))
_STEPS_PER_ROW = int(os.environ.get("SPR", 30))
JIT = 0
TRACE = os.environ.get("TRACE")
_LEAST_SETTLED_SHARE = 0.2
# One step of SMO costs this many multiply-adds for each row of the set.
_STEP_WORK = 30.0
_PATIENCE = 30


class WorkingRows:
    """A descent that can be paused, so that another method may try its luck in between."""

    def __init__(
        self, problem: KernelProblem, tol: float, effort: Effort, pull: Floats, scores: Floats,
        name: str = "SMO",
    ) -> None:  # fmt: skip
        self.problem, self.tol, self.effort = problem, tol, effort
        self.work = 0.0
        self._random = np.random.default_rng(0)
        self.name, self.steps, self.least_gap = name, 0, math.inf
        self._goal, self._judged_gap = 0.9 * tol, math.inf
        self._rounds = self._rounds_left = 0
        self._restart(pull, scores, 0.0)

    def advance(self, step_limit: int) -> KernelSolution | None:
        """Go on until certified or stuck, which gives a solution, or for so many pair steps."""
        while self.steps < step_limit:
            survey = self._active.survey(self._intercept)
            gap = survey.gap / max(self._dual + survey.gap, 1e-300)
            self.effort.show(gap)
            self.least_gap = min(self.least_gap, gap)
            if TRACE:
                print(
                    self._rounds,
                    len(self._active.pull),
                    "gap %.2e viol %.2e free %d work %.2e"
                    % (gap, survey.violation, survey.n_free, self.work),
                    len(self._kept),
                )
            stuck = self._is_stuck(survey) or not self._may_go_on()
            if not (stuck or gap <= self._goal):
                self._improve(survey, gap)
            elif not (self._active.is_whole or self.effort.is_spent):
                self._restore()
            elif (solution := self._ask_judge(stuck)) is not None:
                return solution
        return None

    def judged(self) -> KernelSolution:
        return self.problem.judge(self._active.whole_pull(), self.tol, self.name)

    def _restart(self, pull: Floats, scores: Floats, intercept: float) -> None:
        self._active = ActiveRows(self.problem, pull, scores)
        self._dual = self.problem.loss.dual_value(pull) - float(pull @ scores) / 2.0
        self._intercept, self._kept = intercept, np.empty(0, np.intp)
        self._block: Array | None = None
        self._idle_rounds, self._least_gap, self._marked_dual = 0, math.inf, self._dual
        self._last_violation = math.inf

    def _restore(self) -> None:
        self._kept = self._active.positions[self._kept]
        self._active.restore()
        self._block, self._idle_rounds, self._least_gap = None, 0, math.inf

    def _may_go_on(self) -> bool:
        """One step of the budget is as many rounds as it takes to visit every row."""
        checkpoint()
        if self._rounds_left == 0 and self.effort.allows_step():
            self._rounds_left = 1 + len(self.problem.rows) // _SMALLEST_SET
        return self._rounds_left > 0

    def _is_stuck(self, survey: Survey) -> bool:
        """Whether neither the gap nor the dual has moved for many rounds."""
        if survey.gap < 0.99 * self._least_gap or self._dual > self._marked_dual + 1e-10 * abs(
            self._dual
        ):
            self._least_gap, self._marked_dual = min(survey.gap, self._least_gap), self._dual
            self._idle_rounds = 0
        return self._idle_rounds > _PATIENCE or not 0.0 < survey.violation < math.inf

    def _ask_judge(self, stuck: bool) -> KernelSolution | None:
        pull = self._active.whole_pull()
        solution, scores = self.problem.judge_with_scores(pull, self.tol, self.name)
        gap, matrix = solution.certificate.relative_gap, self.problem.matrix
        if TRACE:
            print("judge", solution.certificate, solution.noise)
        if solution.certificate.converged or self.effort.is_spent or not matrix.semidefinite:
            return solution
        # The judge's scores are exact, so going on from them refines away float32's errors.
        if stuck or not gap < 0.5 * self._judged_gap:
            if matrix.fast.dtype == np.float64:
                if not gap < 0.9 * self._judged_gap:
                    return solution
            else:
                self.problem = replace(self.problem, matrix=matrix.in_float64())
        self._goal, self._judged_gap = 0.5 * self._goal, gap
        self._restart(solution.pull, scores, solution.intercept)
        return None

    def _improve(self, survey: Survey, gap: float) -> None:
        active, gram = self._active, self.problem.matrix.fast
        size = int(min(max(_SET_PER_FREE * survey.n_free, _SMALLEST_SET), _LARGEST_SET))
        reduction = _REDUCTION
        if len(active.pull) <= 1.5 * size:
            chosen = np.arange(len(active.pull))
            reduction = min(max(0.3 * self._goal / gap, 1e-3), 0.3)
        else:
            chosen = self._choose(survey, size)
        rows = padded_to_packs(active.rows[chosen])
        if self._block is None or not np.array_equal(rows, self._block_rows):
            self._block, self._block_rows = gram.block(rows, rows), rows
            self.work += self._block.size * gram.work
        block, loss, before = self._block, active.loss, active.pull[chosen]
        steps, gain, self._intercept = optimise_pairs(
            block, chosen, loss.lower, loss.upper, loss.cost, loss.p,
            active.pull, active.implied, active.scores, self._intercept,
            survey.violation, reduction, _STEPS_PER_ROW * len(block),
            float(np.finfo(block.dtype).eps), aligned(SCRATCH_LINES, len(block), block.dtype),
        )  # fmt: skip
        change = active.pull[chosen] - before
        changed = np.flatnonzero(change)
        moved = chosen[changed]
        active.scores += gram.apply(active.rows[moved], change[changed], active.rows)
        if TRACE:
            print("    set", len(chosen), "steps", steps, "moved", len(moved))
        self._dual += gain
        self.steps += steps
        self.work += steps * len(block) * _STEP_WORK + len(moved) * len(active.rows) * gram.work
        self._rounds_left -= 1
        self._rounds += 1
        self._idle_rounds += 1 if steps else _PATIENCE // 2
        self._keep(moved, size)
        self._shrink(survey, chosen)

    def _choose(self, survey: Survey, size: int) -> Indices:
        """The rows kept from the last set, and the most urgent others in either direction."""
        is_chosen = np.zeros(len(survey.to_rise), bool)
        is_chosen[self._kept] = True
        count = (size - len(self._kept)) // 2
        for urgency in (survey.to_rise, survey.to_fall):
            if JIT:
                urgency = urgency * self._random.random(len(urgency)) ** np.where(
                    urgency > 0, JIT, 0
                )
            is_chosen[np.argpartition(np.where(is_chosen, np.inf, -urgency), count)[:count]] = True
        return np.flatnonzero(is_chosen)

    def _keep(self, moved: Indices, size: int) -> None:
        """Rows that moved and are still free would undo the next round's work if left out."""
        active = self._active
        sizes = np.abs(active.pull[moved])
        free = moved[(sizes > 0.0) & ((sizes < active.loss.cost[moved]) | (active.loss.p > 1.0))]
        most = int(_KEPT_SHARE * size)
        if len(free) > most:
            is_old = np.zeros(len(active.pull), bool)
            is_old[self._kept] = True
            free = free[np.argsort(is_old[free], kind="stable")[:most]]
        self._kept = free

    def _shrink(self, survey: Survey, chosen: Indices) -> None:
        active = self._active
        reach = _SETTLED * max(survey.violation, self._last_violation)
        self._last_violation = survey.violation
        settled = np.maximum(survey.to_rise, survey.to_fall) < -reach
        settled[chosen] = False
        if np.count_nonzero(settled) > _LEAST_SETTLED_SHARE * len(settled):
            self._kept = self._kept - np.cumsum(settled)[self._kept]
            active.set_aside(settled)
