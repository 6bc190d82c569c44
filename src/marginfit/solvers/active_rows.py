"""The rows that a kernel solver still follows, and those it has set aside as settled."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from marginfit.problem.kernel_problem import KernelProblem
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.runtime.jit import kernel
from marginfit.solvers.smo import edges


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
    """Some rows' scores as they were at the pull of that moment."""

    positions: Indices
    scores: Floats
    pull: Floats


class ActiveRows:
    """Compact arrays for the rows in play. Shrinking them is LIBSVM's idea, by the same name."""

    def __init__(self, problem: KernelProblem, pull: Floats, scores: Floats) -> None:
        self.problem, self._whole_pull = problem, pull.copy()
        self._set_aside: list[_SetAside] = []
        self._follow_all(scores.copy())

    @property
    def is_whole(self) -> bool:
        return not self._set_aside

    def whole_pull(self) -> Floats:
        self._whole_pull[self.positions] = self.pull
        return self._whole_pull.copy()

    def survey(self, intercept: float) -> Survey:
        loss, shifted = self.loss, self.scores + intercept
        value, wanted, _ = loss.expand(shifted)
        to_rise, to_fall = np.empty((2, len(shifted)))
        dual_terms, violation, n_free = _survey(
            loss.lower, loss.upper, loss.cost, loss.p, self.diagonal,
            self.pull, self.implied, shifted, wanted, to_rise, to_fall,
        )  # fmt: skip
        return Survey(value - dual_terms, violation, n_free, to_rise, to_fall)

    def set_aside(self, settled: Mask) -> None:
        aside = _SetAside(self.positions[settled], self.scores[settled], self.whole_pull())
        self._set_aside.append(aside)
        kept = np.flatnonzero(~settled)
        self.positions, self.rows = self.positions[kept], self.rows[kept]
        self.pull, self.implied, self.scores = (
            self.pull[kept],
            self.implied[kept],
            self.scores[kept],
        )
        self.diagonal, self.loss = self.diagonal[kept], self.loss.take(kept)

    def restore(self) -> None:
        """Follow every row again. Each needs only the changes made since it was set aside."""
        problem, pull = self.problem, self.whole_pull()
        scores = np.empty(len(pull))
        scores[self.positions] = self.scores
        while self._set_aside:
            aside = self._set_aside.pop()
            changed = np.flatnonzero(pull != aside.pull)
            change = pull[changed] - aside.pull[changed]
            scores[aside.positions] = aside.scores + problem.matrix.fast.apply(
                problem.rows[changed], change, problem.rows[aside.positions]
            )
        self._follow_all(scores)

    def _follow_all(self, scores: Floats) -> None:
        problem, loss = self.problem, self.problem.loss
        self.positions, self.rows, self.loss = np.arange(len(scores)), problem.rows, loss
        self.pull, self.scores = self._whole_pull.copy(), scores
        self.diagonal = np.abs(problem.matrix.diagonal[problem.rows])
        if loss.p == 1.0:
            self.implied = np.zeros(len(scores))
        else:
            self.implied = (np.abs(self.pull) / (loss.cost * loss.p)) ** (1.0 / (loss.p - 1.0))


@kernel
def _survey(
    lower: Floats, upper: Floats, cost: Floats, p: float, diagonal: Floats, pull: Floats,
    implied: Floats, scores: Floats, wanted: Floats, to_rise: Floats, to_fall: Floats,
) -> tuple[float, float, int]:  # fmt: skip
    """Σ gᵢ(βᵢ) − βᵢzᵢ, which is the loss less the gap; the largest violation; the free rows."""
    total, most_rise, most_fall, n_free = 0.0, 0.0, 0.0, 0
    for i in range(pull.size):
        low, high, own = lower[i], upper[i], pull[i]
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
