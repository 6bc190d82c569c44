"""What solvers remember about one X, between steps and between related problems."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np

from marginfit.matrix.rows import PerRow, Rows
from marginfit.problem.block import Block
from marginfit.runtime.arrays import Floats
from marginfit.runtime.vectors import count_unequal

State = TypeVar("State")


class Workspace:
    """Serves one solve at a time. The points of a path, or several targets, take turns with it."""

    def __init__(self) -> None:
        self._states: dict[Hashable, Any] = {}
        self._known_correlations: tuple[Floats, Floats] | None = None
        self._known_scores: tuple[Floats, Floats] | None = None

    def state(self, key: Hashable, make: Callable[[], State]) -> State:
        """A solver's own, such as its factors. It is made on first use."""
        if key not in self._states:
            self._states[key] = make()
        return cast(State, self._states[key])

    def scores(self, rows: Rows[Block], weights: Floats) -> PerRow:
        """Xw, which the last solve has left behind if this one starts where it ended."""
        if self._known_scores is not None and np.array_equal(weights, self._known_scores[0]):
            return self._known_scores[1]
        return rows.keep(Block.scores, weights) if weights.any() else rows.keep(Block.zeros)

    def remember_scores(self, weights: Floats, scores: PerRow) -> None:
        self._known_scores = weights, scores

    def correlations(self, rows: Rows[Block], duals: PerRow) -> Floats:
        """Xᵀβ, reading only the rows whose β has changed."""
        found = None
        if self._known_correlations is not None:
            before, known = self._known_correlations
            changed = rows.sum(_count_changed, duals, before)
            if changed == 0:
                return known
            if rows.design.matrix.skips_rows and 2 * changed < rows.sum(_count_changed, duals, 0.0):
                found = known + rows.sum(_correlations_of_change, duals, before)
        if found is None:
            found = rows.sum(Block.correlations, duals)
        self.remember_correlations(duals, found)
        return found

    def known_duals_near(self, rows: Rows[Block], duals: PerRow) -> PerRow | None:
        """The last β whose correlations are known, if this one differs only by rounding."""
        if self._known_correlations is None:
            return None
        known = self._known_correlations[0]
        difference, size = rows.sum(_squared_difference_and_size, duals, known)
        return known if difference <= 1e-20 * size else None

    def remember_correlations(self, duals: PerRow, correlations: Floats) -> None:
        self._known_correlations = duals, correlations


def _count_changed(_: Block, duals: Floats, before: Floats | float) -> int:
    return count_unequal(duals, before)


def _correlations_of_change(block: Block, duals: Floats, before: Floats) -> Floats:
    return block.correlations(duals - before)


def _squared_difference_and_size(_: Block, duals: Floats, known: Floats) -> tuple[float, float]:
    difference = duals - known
    return float(np.vdot(difference, difference)), float(np.vdot(duals, duals))
