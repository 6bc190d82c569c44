"""How long a solver may go on, and how it tells the user of its progress."""

from collections.abc import Callable
from dataclasses import dataclass

from marginfit.runtime.threads import checkpoint

_ITERATIONS_PER_LENGTH = 5


@dataclass(slots=True)
class Budget:
    """Counts one problem's outer iterations against ``max_iter``, across all its solvers.

    The first five iterations are one step each, the next five two steps, and so on. A small
    ``max_iter`` therefore stops a fit early, while 100 allows over a thousand steps.
    """

    max_iter: int
    report: Callable[[float], None] | None = None
    iterations: int = 0
    _steps_left: int = 0

    def allows_step(self) -> bool:
        """Count one more step, unless the budget is spent."""
        checkpoint()
        if self._steps_left == 0:
            if self.iterations >= self.max_iter:
                return False
            self._steps_left = 1 + self.iterations // _ITERATIONS_PER_LENGTH
            self.iterations += 1
        self._steps_left -= 1
        return True

    @property
    def is_spent(self) -> bool:
        return self._steps_left == 0 and self.iterations >= self.max_iter

    def show(self, relative_gap: float) -> None:
        if self.report is not None:
            self.report(relative_gap)
