"""What solvers remember about one X, between steps and between related problems."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import numpy as np

from marginfit.matrix.design import Design
from marginfit.runtime.arrays import Floats
from marginfit.solvers.linear.steps.model import Stepper


class Workspace:
    """Serves one solve at a time. The points of a path, or several targets, take turns with it."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._steppers: dict[Hashable, Stepper] = {}
        self._known_sums: tuple[Floats, Floats] | None = None
        self._known_scores: tuple[Floats, Floats] | None = None

    def stepper(self, recipe: partial[Any]) -> Stepper:
        key = recipe.func, *recipe.keywords.items()
        if key not in self._steppers:
            self._steppers[key] = recipe()
        return self._steppers[key]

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

    def sums(self, duals: Floats) -> Floats:
        """Xᵀβ, reading only the rows whose pull has changed."""
        sums = None
        if self._known_sums is not None:
            before, known = self._known_sums
            changed = np.count_nonzero(duals != before)
            if changed == 0:
                return known
            if self.design.matrix.skips_rows and 2 * changed < np.count_nonzero(duals != 0.0):
                sums = known + self.design.rmatvec(duals - before)
        if sums is None:
            sums = self.design.rmatvec(duals)
        self.remember_sums(duals, sums)
        return sums

    def familiar(self, duals: Floats) -> Floats:
        """The last pull whose sums are known, if this one differs from it only by rounding."""
        if self._known_sums is not None:
            difference = duals - (known := self._known_sums[0])
            if np.vdot(difference, difference) <= 1e-20 * np.vdot(duals, duals):
                return known
        return duals

    def remember_sums(self, duals: Floats, sums: Floats) -> None:
        self._known_sums = duals, sums
