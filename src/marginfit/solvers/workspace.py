"""What solvers remember about one X, between steps and between related problems."""

from collections.abc import Callable, Hashable

import numpy as np

from marginfit.matrix.design import Design
from marginfit.runtime.arrays import Floats
from marginfit.solvers.steps.model import Stepper


class Workspace:
    """Serves one solve at a time. The points of a path, or several targets, take turns with it."""

    def __init__(self, design: Design) -> None:
        self.design = design
        self._steppers: dict[Hashable, Stepper] = {}
        self._known: tuple[Floats, Floats] | None = None

    def stepper(self, key: Hashable, make: Callable[[], Stepper]) -> Stepper:
        if key not in self._steppers:
            self._steppers[key] = make()
        return self._steppers[key]

    def sums(self, pull: Floats, *, exact: bool = False) -> Floats:
        """Xᵀβ. Unless it must be ``exact``, only the rows whose pull has changed are read."""
        sums = None
        if self._known is not None and not exact:
            before, known = self._known
            changed = np.count_nonzero(pull != before)
            if changed == 0:
                return known
            if self.design.storage.skips_rows and 2 * changed < np.count_nonzero(pull != 0.0):
                sums = known + self.design.rmatvec(pull - before)
        if sums is None:
            sums = self.design.rmatvec(pull)
        self.remember(pull, sums)
        return sums

    def remember(self, pull: Floats, sums: Floats) -> None:
        self._known = pull, sums
