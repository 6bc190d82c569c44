"""When SMO offers its point to the bounds, and when it gives up.

The gap that it tracks on the way is an estimate, and decides only those two things.
"""

import math
from collections.abc import Callable

import numpy as np

from marginfit.problem.kernel.problem import KernelProblem
from marginfit.runtime.threads import checkpoint
from marginfit.solvers import tuning
from marginfit.solvers.base import Attempt
from marginfit.solvers.kernel.smo.active_rows import ActiveRows, Violations
from marginfit.solvers.kernel.smo.pairs import LOWER, SCORES, UPPER

# SMO gives up after so many idle rounds, of which one without any step counts as several.
_PATIENCE, _ROUND_WITHOUT_STEPS = 30, 7
# The rate of progress is reviewed after this many pair steps, and whenever they have doubled.
_FIRST_REVIEW, _FIRST_REVIEW_PER_ROW = 30_000, 20
# With no solver to follow, the gap must fall this much between reviews, from so many steps on.
_EXPECTED_FALL, _LAST_CHANCE, _LAST_CHANCE_PER_ROW = 0.6, 10_000_000, 500


class Monitor:
    def __init__(
        self,
        attempt: Attempt[KernelProblem],
        active: ActiveRows,
        next_work: Callable[[KernelProblem, int], float] | None,
    ) -> None:
        self._attempt, self._active, self._next_work = attempt, active, next_work
        loss = attempt.problem.loss
        self.restarts, self._rounds_left, self._goal = 0, 0, 0.9 * attempt.bounds.tol
        self._gap = self._least_gap = self._certified_gap = self._reviewed_odds = math.inf
        self._review = _FIRST_REVIEW + _FIRST_REVIEW_PER_ROW * len(loss.cost)
        # No true dual value is above this. Rounding makes K indefinite, and a huge C exploits that.
        self._ceiling = 2.0 * loss.value(np.zeros(len(loss.cost))) if loss.p > 1.0 else math.inf
        self._idle_rounds, self._marked_gap, self._marked_dual = 0, math.inf, active.dual
        self._last_steps = -1

    @property
    def wanted_reduction(self) -> float:
        return self._goal / self._gap

    def next_round(self) -> Violations | None:
        """None once the fit is certified, or SMO should stop."""
        while True:
            violations = self._active.violations()
            self._gap = violations.gap / max(abs(self._active.dual + violations.gap), 1e-300)
            self._least_gap = min(self._least_gap, max(self._gap, 1e-300))
            self._attempt.budget.show(self._gap)
            stretch = self._hard_margin_stretch(violations)
            is_within_tol = self._gap <= self._goal or stretch > 1.0
            is_slow = not is_within_tol and self._is_too_slow(violations.n_free)
            should_certify = is_within_tol or is_slow or self._is_stuck(violations)
            if not should_certify and self._allows_round():
                return violations
            if not self._certify_and_go_on(stretch, is_within_tol) or is_slow:
                return None

    def _allows_round(self) -> bool:
        """One step of the budget is as many rounds as it takes to visit every row."""
        checkpoint()
        if self._rounds_left <= 0 and self._attempt.budget.allows_step():
            self._rounds_left = 1 + len(self._attempt.duals) // tuning.SMALLEST_WORKING_SET
        self._rounds_left -= 1
        return self._rounds_left >= 0

    def _is_stuck(self, violations: Violations) -> bool:
        """Whether neither the gap nor the dual has moved for many rounds."""
        dual, steps = self._active.dual, self._active.steps
        self._idle_rounds += 1 if steps > self._last_steps else _ROUND_WITHOUT_STEPS
        self._last_steps = steps
        if violations.gap < 0.99 * self._marked_gap or dual - self._marked_dual > 1e-10 * abs(dual):
            self._idle_rounds, self._marked_dual = 0, dual
            self._marked_gap = min(violations.gap, self._marked_gap)
        is_sound = 0.0 < violations.largest < math.inf and dual < self._ceiling
        return self._idle_rounds > _PATIENCE or not is_sound

    def _is_too_slow(self, n_free: int) -> bool:
        """Whether, at its recent rate, SMO would need more work than the next solver."""
        attempt, active = self._attempt, self._active
        if active.steps < self._review:
            return False
        gap = min(self._least_gap, 0.999)
        odds, before = gap / (1.0 - gap), self._reviewed_odds
        self._review, self._reviewed_odds = 2 * active.steps, odds
        if self._next_work is None:
            return not odds < _EXPECTED_FALL * before
        if attempt.is_last:
            is_late = active.steps >= max(_LAST_CHANCE, _LAST_CHANCE_PER_ROW * len(attempt.duals))
            return is_late and not odds < _EXPECTED_FALL * before
        other = self._next_work(attempt.problem, n_free)
        rate = math.log(min(before, 999.0) / odds) / (active.work / 2.0)
        has_tried = active.work > tuning.SMO_TRIAL_SHARE * other
        return has_tried and math.log(odds / max(attempt.bounds.tol, 1e-16)) > rate * other

    def _hard_margin_stretch(self, violations: Violations) -> float:
        """A factor on the coefficients that clears every slack within ``tol``, or else 1.

        With a huge C the last trace of slack outweighs all else, and scaling up is far cheaper
        than solving to the last digit.
        """
        active, problem = self._active, self._attempt.problem
        is_near = 4.0 * violations.largest < self._goal
        if not (is_near and problem.loss.is_hinge) or problem.equalities.totals.any():
            return 1.0
        scores = active.state[SCORES] + active.intercepts[0]
        outside = np.maximum(active.state[LOWER] - scores, scores - active.state[UPPER])
        slack = max(float(outside.max()), 0.0)
        if not slack < 0.3 * self._goal:
            return 1.0
        stretch = 1.0 + slack + 0.1 * self._goal
        is_inside = (stretch * np.abs(active.duals()) < problem.loss.p * problem.loss.cost).all()
        return stretch if is_inside else 1.0

    def _certify_and_go_on(self, stretch: float, is_within_tol: bool) -> bool:
        """If there is more to be done, every row becomes active again."""
        attempt, active, matrix = self._attempt, self._active, self._attempt.problem.matrix
        point = attempt.bounds.offer_primal(np.append(stretch * active.duals(), active.intercepts))
        is_over = self._rounds_left <= 0 and attempt.budget.is_spent
        if attempt.bounds.converged or is_over or not matrix.semidefinite:
            return False
        if not active.dual < self._ceiling:
            return False
        gap = attempt.bounds.certificate("", point).relative_gap
        # The certificate's scores are exact, so going on from them removes the fast sums' errors.
        if not (is_within_tol and gap < 0.5 * self._certified_gap):
            if active.gram is not matrix.exact:
                active.gram = matrix.exact
            elif not gap < 0.9 * self._certified_gap and self.restarts > 2:
                return False
        self._goal, self._certified_gap = 0.7 * self._goal, min(gap, self._certified_gap)
        self.restarts += 1
        is_rough = active.gram is matrix.exact and matrix.fast is not matrix.exact
        duals, intercepts = attempt.problem.split(point.weights)
        active.restart(duals, None if is_rough else point.scores, intercepts)
        self._idle_rounds, self._marked_gap, self._marked_dual = 0, math.inf, active.dual
        return True
