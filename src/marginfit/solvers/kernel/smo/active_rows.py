"""The rows that a kernel solver still follows, and those it has set aside as settled."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marginfit.matrix.gram.tiles import padded_to_packs
from marginfit.problem.kernel import KernelProblem
from marginfit.runtime.arrays import Array, Floats, Indices, Mask
from marginfit.runtime.jit import kernel
from marginfit.runtime.packs import aligned
from marginfit.solvers.kernel.smo.pairs import SCRATCH_LINES, edges, optimise_pairs

# This bounds the time of one call to SMO, and with it the wait for Ctrl-C.
_MOST_STEPS_PER_ROW = 30
# One step of SMO costs this many multiply-adds for each row of its set.
_STEP_WORK = 30.0


class Survey(NamedTuple):
    """How far the active rows are from optimal.

    ``to_rise`` and ``to_fall`` rank the rows for the next working set. Where one is negative, it
    is the distance that the row's score must move before its pull would want to go that way.
    """

    gap: float
    violation: float
    n_free: int
    to_rise: Floats
    to_fall: Floats


class _SetAside(NamedTuple):
    """Some rows' scores when they were set aside, and how the pull had changed since the last."""

    positions: Indices
    scores: Floats
    changed: Indices
    change: Floats


@dataclass
class Tally:
    """The pair steps and multiply-adds spent. Choices go by these, never by the clock."""

    steps: int = 0
    work: float = 0.0


class ActiveRows:
    """Compact arrays for the rows in play, of which there are none at first.

    ``dual`` and ``intercept`` are running estimates, good enough to tell when to stop.
    """

    def __init__(self, problem: KernelProblem, duals: Floats, tally: Tally) -> None:
        self.problem, self.tally = problem, tally
        self.dual = self.intercept = 0.0
        self._whole_pull, self._marked_pull = duals.copy(), duals
        self._set_aside: list[_SetAside] = []
        self._last_block: tuple[Indices, Array] | None = None
        self._follow(np.empty(0, np.intp), np.empty(0))

    def whole_pull(self) -> Floats:
        self._whole_pull[self.positions] = self.duals
        return self._whole_pull.copy()

    def is_free(self, rows: Indices | slice) -> Mask:
        """Whether these rows' pulls can move either way without meeting a kink."""
        size = np.abs(self.duals[rows])
        return (size > 0.0) & (size < self.loss.cost[rows]) if self.loss.p == 1.0 else size > 0.0

    def survey(self) -> Survey:
        loss, shifted = self.loss, self.scores + self.intercept
        value, wanted, _ = loss.expand(shifted)
        to_rise, to_fall = np.empty(len(shifted)), np.empty(len(shifted))
        dual_terms, violation, n_free = _survey(
            loss.lower, loss.upper, loss.cost, loss.p, self.diagonal,
            self.duals, self.implied, shifted, wanted, to_rise, to_fall,
        )  # fmt: skip
        return Survey(value - dual_terms, violation, n_free, to_rise, to_fall)

    def improve(
        self, chosen: Indices, violation: float, reduction: float
    ) -> tuple[Indices, Floats]:
        """Run SMO on the chosen rows and update all active scores. Returns who moved, and how."""
        block, loss, before = self._block(self.rows[chosen]), self.loss, self.duals[chosen]
        steps, gain, self.intercept = optimise_pairs(
            block, chosen, loss.lower, loss.upper, loss.cost, loss.p,
            self.duals, self.implied, self.scores, self.intercept,
            violation, reduction, _MOST_STEPS_PER_ROW * len(block),
            float(np.finfo(block.dtype).eps), aligned(SCRATCH_LINES, len(block), block.dtype),
        )  # fmt: skip
        changed, change = _non_zeros(self.duals[chosen] - before)
        moved = chosen[changed]
        self.scores += self._apply(self.positions[moved], change, self.positions)
        self.dual += gain
        self.tally.steps += steps
        self.tally.work += steps * len(block) * _STEP_WORK
        return moved, change

    def admit(self, positions: Indices) -> None:
        """Add rows that have never been followed, after the active ones."""
        scores = self._apply(*_non_zeros(self.whole_pull()), positions)
        self._follow(np.append(self.positions, positions), np.append(self.scores, scores))

    def set_aside(self, settled: Mask) -> None:
        """Stop following some rows. LIBSVM calls this shrinking."""
        duals, kept = self.whole_pull(), (~settled).nonzero()[0]
        change, self._marked_pull = _non_zeros(duals - self._marked_pull), duals
        self._set_aside.append(_SetAside(self.positions[settled], self.scores[settled], *change))
        self._follow(self.positions[kept], self.scores[kept])

    def restore(self) -> None:
        """Follow every row again. Each needs only the changes made since it was set aside."""
        duals = self.whole_pull()
        scores, since = np.empty(len(duals)), duals - self._marked_pull
        scores[self.positions] = self.scores
        while self._set_aside:
            rows, old_scores, changed, change = self._set_aside.pop()
            scores[rows] = old_scores + self._apply(*_non_zeros(since), rows)
            since[changed] += change
        self.follow_all(scores)

    def follow_all(self, scores: Floats) -> None:
        """Follow every row, given all their scores."""
        self._follow(np.arange(len(scores)), scores.copy())
        self.dual = self.loss.dual_value(self.duals) - float(self.duals @ scores) / 2.0

    def _follow(self, positions: Indices, scores: Floats) -> None:
        problem = self.problem
        self.positions, self.scores, self.rows = positions, scores, problem.rows[positions]
        self.duals, self.loss = self._whole_pull[positions], problem.loss.take(positions)
        self.diagonal = np.abs(problem.matrix.diagonal[self.rows])
        if (p := self.loss.p) == 1.0:
            self.implied = np.zeros(len(scores))
        else:
            self.implied = (np.abs(self.duals) / (self.loss.cost * p)) ** (1.0 / (p - 1.0))

    def _block(self, rows: Indices) -> Array:
        last, gram = self._last_block, self.problem.matrix.fast
        if last is None or len(rows) != len(last[0]) or (rows != last[0]).any():
            padded = padded_to_packs(rows)
            last = self._last_block = rows, gram.block(padded, padded)
            self.tally.work += len(padded) ** 2 * gram.work
        return last[1]

    def _apply(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        rows, gram = self.problem.rows, self.problem.matrix.fast
        self.tally.work += len(sources) * len(targets) * gram.work
        return gram.apply(rows[sources], weights, rows[targets])


def _non_zeros(values: Floats) -> tuple[Indices, Floats]:
    positions = (values != 0.0).nonzero()[0]
    return positions, values[positions]


@kernel
def _survey(
    lower: Floats, upper: Floats, cost: Floats, p: float, diagonal: Floats, duals: Floats,
    implied: Floats, scores: Floats, wanted: Floats, to_rise: Floats, to_fall: Floats,
) -> tuple[float, float, int]:  # fmt: skip
    """Σ gᵢ(βᵢ) − βᵢzᵢ, which is the loss less the gap; the largest violation; the free rows."""
    total, most_rise, most_fall, n_free = 0.0, 0.0, 0.0, 0
    for i in range(duals.size):
        low, high, own = lower[i], upper[i], duals[i]
        end = low if own > 0.0 else high if own < 0.0 else 0.0
        total += own * (end - scores[i]) - (1.0 - 1.0 / p) * abs(own) * implied[i]
        rise, fall = edges(own, implied[i], low, high, cost[i], p)
        n_free += rise == fall
        rise, fall = rise - scores[i], scores[i] - fall
        # A violation counts for less if the loss lets the pull move only a little to mend it.
        violation, reach = max(rise, fall), min(abs(wanted[i] - own), 1e100)
        urgency = violation * math.sqrt(reach / (diagonal[i] * reach + violation))
        to_rise[i] = urgency if rise > 0.0 else rise
        to_fall[i] = urgency if fall > 0.0 else fall
        most_rise, most_fall = max(most_rise, rise), max(most_fall, fall)
    return total, most_rise + most_fall, n_free
