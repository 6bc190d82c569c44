"""Notices when a solver has stopped making progress."""

import math

_PROGRESS = 0.8


class Watchdog:
    """A solver has stalled when none of its measures has fallen by a fifth for some time."""

    def __init__(self, patience: int) -> None:
        self._patience, self._idle = patience, 0.0
        self._records: dict[str, float] = {}

    def note(self, **measures: float) -> None:
        for name, value in measures.items():
            if 0.0 < value < _PROGRESS * self._records.get(name, math.inf):
                self._records[name], self._idle = value, 0.0

    def has_stalled(self, *, hopeless: bool = False) -> bool:
        """Count one step. A few ``hopeless`` ones use up any patience."""
        self._idle += max(1.0, self._patience / 6.0) if hopeless else 1.0
        return self._idle > self._patience
