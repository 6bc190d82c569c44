"""What solvers remember about one X, between steps and between related problems."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import numpy as np

from marginfit.matrix.design import Design
from marginfit.runtime.arrays import Floats

State = TypeVar("State")


class Workspace:
    """Serves one solve at a time. The points of a path, or several targets, take turns with it."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._states: dict[Hashable, Any] = {}
        self._known_correlations: tuple[Floats, Floats] | None = None
        self._known_scores: tuple[Floats, Floats] | None = None

    def state(self, key: Hashable, make: Callable[[], State]) -> State:
        """A solver's own, such as its factors. It is made on first use."""
        if key not in self._states:
            self._states[key] = make()
        return cast(State, self._states[key])

    def scores(self, weights: Floats) -> Floats:
        """Xw, which the last solve has left behind if this one starts where it ended."""
        if self._known_scores is not None and self.knows_scores(weights):
            return self._known_scores[1]
        if weights.any():
            return self.design.matvec(weights)
        return self.design.matrix.zeros(weights.shape[1:])

    def knows_scores(self, weights: Floats) -> bool:
        return self._known_scores is not None and np.array_equal(weights, self._known_scores[0])

    def remember_scores(self, weights: Floats, scores: Floats) -> None:
        self._known_scores = weights, scores

    def correlations(self, duals: Floats) -> Floats:
        """Xᵀβ, reading only the rows whose β has changed."""
        found = None
        if self._known_correlations is not None:
            before, known = self._known_correlations
            changed = np.count_nonzero(duals != before)
            if changed == 0:
                return known
            if self.design.matrix.skips_rows and 2 * changed < np.count_nonzero(duals != 0.0):
                found = known + self.design.rmatvec(duals - before)
        if found is None:
            found = self.design.rmatvec(duals)
        self.remember_correlations(duals, found)
        return found

    def known_duals_near(self, duals: Floats) -> Floats:
        """The last β whose correlations are known, if this one differs only by rounding."""
        if self._known_correlations is not None:
            difference = duals - (known := self._known_correlations[0])
            if np.vdot(difference, difference) <= 1e-20 * np.vdot(duals, duals):
                return known
        return duals

    def remember_correlations(self, duals: Floats, correlations: Floats) -> None:
        self._known_correlations = duals, correlations
