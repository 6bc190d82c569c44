"""The rows whose scores SMO keeps up to date. Shrinking takes the others out (Joachims, 1999)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from marginfit.matrix.gram.base import Gram, sparse_apply
from marginfit.matrix.gram.tiles import padded_to_packs
from marginfit.problem.kernel.problem import KernelProblem
from marginfit.problem.losses.slack import shortfall, unusual, usual_marginal
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.runtime.elementary import power
from marginfit.runtime.jit import compiled
from marginfit.runtime.packs import aligned
from marginfit.runtime.turns import TURN
from marginfit.solvers import tuning
from marginfit.solvers.kernel.smo.pairs import (
    COST,
    DIAGONAL,
    DUALS,
    FALL,
    GROUP,
    IMPLIED,
    LOWER,
    RISE,
    SCORES,
    UPPER,
    dual_slopes,
    optimise_pairs,
)


class Violations(NamedTuple):
    """How far the active rows are from the KKT conditions, and the duality gap that they make."""

    gap: float
    largest: float
    n_free: int


class ActiveRows:
    """``state`` has a column for each active row, of which there are none at first.

    ``dual`` and ``intercepts`` are running estimates, good enough to tell when to stop. ``steps``
    and ``work`` count pair steps and multiply-adds: choices go by these, never by the clock.
    """

    def __init__(self, problem: KernelProblem, gram: Gram) -> None:
        self.problem, self.gram, self.steps, self.work = problem, gram, 0, 0.0
        self._all = np.zeros((FALL + 1, len(problem.rows)))
        self._all[LOWER], self._all[UPPER] = problem.loss.lower, problem.loss.upper
        self._all[COST], self._all[GROUP] = problem.loss.cost, problem.groups
        self._all[DIAGONAL] = np.abs(problem.matrix.diagonal[problem.rows])
        self.dual, self.intercepts = 0.0, np.zeros(len(problem.equalities.totals))
        self._activate(np.empty(0, np.intp), self._all[:, :0].copy())

    def __len__(self) -> int:
        return len(self.positions)

    def duals(self) -> Floats:
        """Of all rows, active or not."""
        self._all[DUALS][self.positions] = self.state[DUALS]
        duals: Floats = self._all[DUALS].copy()
        return duals

    def violations(self) -> Violations:
        """It also sets the lines ``RISE`` and ``FALL``."""
        p = self.problem.loss.p
        return Violations(*_violations(p, unusual(p), self.state, self.intercepts))

    def scores(self, duals: Floats, positions: Indices) -> Floats:
        """Some entries of Kβ."""
        self.work += np.count_nonzero(duals) * len(positions) * self.gram.work
        return sparse_apply(self.gram, self.problem.rows, duals, self.problem.rows[positions])

    def improve(self, chosen: Indices, violation: float, reduction: float) -> None:
        """Run SMO on the chosen rows and update all active scores."""
        padded, p = padded_to_packs(self.rows[chosen]), self.problem.loss.p
        block = np.ascontiguousarray(self.gram.block(padded, padded))
        shifts = np.zeros(len(self.intercepts))
        moved, change = np.empty(len(chosen), np.intp), np.empty(len(chosen))
        scratch = aligned(2 + 2 * len(shifts), len(block), block.dtype)
        steps, gain, n_moved = optimise_pairs(
            block, chosen, self.state, p, None if p == 1.0 else p,
            self.intercepts, shifts, violation, reduction,
            tuning.SMO_STEPS_PER_ROW * len(block), float(np.finfo(block.dtype).eps),
            scratch, moved, change, TURN,
        )  # fmt: skip
        if len(chosen) < len(self):
            is_other = np.ones(len(self), bool)
            is_other[chosen] = False
            others = is_other.nonzero()[0]
            sources, targets = self.rows[moved[:n_moved]], self.rows[others]
            self.state[SCORES][others] += self.gram.apply(sources, change[:n_moved], targets)
            self.work += n_moved * len(others) * self.gram.work
        self.dual, self.intercepts = self.dual + gain, self.intercepts + shifts
        self.steps += steps
        self.work += block.size * self.gram.work + steps * len(block) * tuning.SMO_STEP_WORK

    def admit(self, positions: Indices) -> None:
        """Add rows that have never been active, after those that are."""
        state = self._all.take(positions, axis=1)
        state[SCORES] = self.scores(self.duals(), positions)
        self._activate(np.append(self.positions, positions), np.hstack([self.state, state]))

    def shrink(self, is_kept: Mask) -> None:
        self._all[DUALS][self.positions] = self.state[DUALS]
        kept = is_kept.nonzero()[0]
        self._activate(self.positions[kept], self.state.take(kept, axis=1))

    def restart(self, duals: Floats, scores: Floats | None, intercepts: Floats) -> None:
        """Make every row active, at a feasible point. Scores that are not given are computed."""
        loss, positions = self.problem.loss, np.arange(len(duals))
        if scores is None:
            self.work += np.count_nonzero(duals) * len(duals) * self.gram.work
            scores = self.problem.scores(self.gram, duals)
        self._all[DUALS] = duals
        self._activate(positions, self._all.copy())
        self.state[SCORES], self.intercepts = scores, intercepts
        if loss.p > 1.0:
            self.state[IMPLIED] = (np.abs(duals) / (loss.cost * loss.p)) ** (1.0 / (loss.p - 1.0))
        self.dual = loss.dual_value(duals) - float(duals @ scores) / 2.0

    def _activate(self, positions: Indices, state: Floats) -> None:
        self.positions, self.state, self.rows = positions, state, self.problem.rows[positions]


@compiled
def _violations(
    p: float, unusual_p: float | None, state: Floats, intercepts: Floats
) -> tuple[float, float, int]:
    first, last = intercepts[0], intercepts[-1]
    gap, most_rise, most_fall, n_free = 0.0, 0, 0, 0
    for i in range(state.shape[1]):
        lower, upper, cost, own = state[LOWER, i], state[UPPER, i], state[COST, i], state[DUALS, i]
        score = state[SCORES, i] + (last if state[GROUP, i] > 0.0 else first)
        step = shortfall(score, lower, upper)
        slack = abs(step)
        share = usual_marginal(slack, p) if unusual_p is None else power(slack, p - 1.0)
        slope = cost * share
        end = lower if own > 0.0 else upper if own < 0.0 else 0.0
        gap += slope * slack - own * (end - score) + (1.0 - 1.0 / p) * abs(own) * state[IMPLIED, i]
        rise, fall = dual_slopes(own, state[IMPLIED, i], lower, upper, cost, p)
        n_free += rise == fall
        rise, fall = rise - score, score - fall
        # A violation counts for less if the loss lets β move only a little to mend it.
        violation, reach = max(rise, fall), min(abs(math.copysign(p * slope, step) - own), 1e100)
        priority = violation * math.sqrt(reach / (state[DIAGONAL, i] * reach + violation))
        state[RISE, i] = priority if rise > 0.0 else rise
        state[FALL, i] = priority if fall > 0.0 else fall
        # Positive floats are ordered as their bits are, and only a maximum of integers vectorises.
        most_rise = max(most_rise, int(np.float64(rise).view(np.int64)))
        most_fall = max(most_fall, int(np.float64(fall).view(np.int64)))
    largest = np.int64(most_rise).view(np.float64) + np.int64(most_fall).view(np.float64)
    return gap, float(largest), n_free
