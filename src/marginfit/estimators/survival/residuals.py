"""Each row's part in the gradient of Cox's loss (Lin and Wei, 1989), a column at a time."""

from collections.abc import Callable

import numpy as np

from marginfit.estimators.survival.task import SurvivalTask
from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import checkpoint


class Residuals:
    def __init__(self, task: SurvivalTask, scores: Floats) -> None:
        self._design, self._sets = task.design, task.loss.sets
        self._costs = task.loss.cost[self._sets.event_rows]
        self.curvature = task.loss.evaluate(task.with_offset(scores))[1]
        self._rival_shares = self.curvature.lost / self.curvature.deaths

    def schoenfeld(self, column: Floats) -> Floats:
        """For each event, its cost times its value less the mean of the rows at risk."""
        of_rivals, of_events = self.curvature.means(column)
        means = of_events + self._rival_shares * (of_rivals - of_events)
        return self._costs * (column[self._sets.event_rows] - means[self._sets.event_times])

    def score(self, column: Floats) -> Floats:
        """A row moves the gradient by its own event, and by its part in the mean at each time."""
        residuals = -self.curvature.apply(column)
        residuals[self._sets.event_rows] += self.schoenfeld(column)
        return residuals

    def squares(self, weigh: Callable[[Floats], Floats]) -> Floats:
        """UᵀGU, where U holds each column's score residuals, and ``weigh`` multiplies by G."""
        squares = np.eye(self._design.n_columns)
        for line in squares:
            checkpoint()
            residuals = self.score(self._design.matvec(line))
            line[:] = self._design.rmatvec(self._score_transposed(weigh(residuals)))
        return squares

    def _score_transposed(self, values: Floats) -> Floats:
        curvature, rows = self.curvature, self._sets.event_rows
        totals = self._sets.per_time(own := self._costs * values[rows])
        result = -curvature.apply(values) - curvature.among_rivals(self._rival_shares * totals)
        result[rows] += own
        return result - curvature.among_events((1.0 - self._rival_shares) * totals)
