"""The part of Cox's loss that sets tied events against each other: Σ cᵢ log(cᵢD/(d rᵢ)).

It is quickest as Σ d log(D/d) − Σ cᵢzᵢ, whose terms cancel. That matters only if the whole loss is
tiny, and then tied events have nearly equal scores. Those get a slower form, which does not cancel.
"""

import math

import numpy as np

from marginfit.problem.losses.cox.risk_sets import RiskSets
from marginfit.runtime.arrays import EPSILON, Floats, Indices
from marginfit.runtime.jit import compiled

_SAMPLED_PAIRS, _CLOSE = 32, 1e-3


class Ties:
    def __init__(self, sets: RiskSets, cost: Floats) -> None:
        counts = sets.per_time()
        self.rows = sets.event_rows[counts[sets.event_times] > 1.0]
        self._times, self._own_cost = sets.stop[self.rows], cost[self.rows]
        self.cost = np.zeros(len(cost))  # of each row, and 0 unless its event is tied
        self.cost[self.rows] = self._own_cost
        self.deaths = sets.per_time(self.cost[sets.event_rows])  # d, or 0 for a lone event
        leaders = np.empty(len(counts), np.intp)
        leaders[self._times] = self.rows
        others = self.rows[leaders[self._times] != self.rows]
        self.pairs = np.array([leaders[sets.stop[others]], others])
        self._sample = self.pairs[:, :: 1 + len(others) // _SAMPLED_PAIRS].copy()
        self._rounding = EPSILON * (8.0 + math.sqrt(counts.max()))

    def are_close(self, scores: Floats) -> bool:
        return len(self.rows) > 0 and _are_close(scores, self._sample)

    def expand(self, scores: Floats) -> tuple[float, Floats]:
        """The value, and the dual variables of the ``rows``.

        With uᵢ = log(d rᵢ/(cᵢD)), the value is Σ cᵢ(exp uᵢ − 1 − uᵢ).
        """
        highest = np.full(len(self.deaths), -np.inf)
        np.maximum.at(highest, self._times, scores[self.rows])
        logs = scores[self.rows] - highest[self._times]
        logs -= np.log(self._means(np.exp(logs)))
        excess = np.expm1(logs)
        duals = self._own_cost * (self._means(excess) - excess)
        return float(self._own_cost @ (excess - logs)), duals

    def cancellation(self, scores: Floats, reach: float) -> float:
        """The error of the value, where the quick form has only scores within ``reach``."""
        if len(self.rows) == 0:
            return 0.0
        if self.are_close(scores):
            return self._rounding * float(np.abs(self.expand(scores)[1]).sum())
        return self._rounding * _sizes(scores, self.cost, reach)

    def _means(self, values: Floats) -> Floats:
        sums = np.bincount(self._times, self._own_cost * values)
        return np.asarray(sums[self._times] / self.deaths[self._times])


@compiled
def _are_close(scores: Floats, pairs: Indices) -> bool:
    n_close = 0
    for k in range(pairs.shape[1]):
        n_close += abs(scores[pairs[0, k]] - scores[pairs[1, k]]) < _CLOSE
    return bool(n_close == pairs.shape[1])


@compiled
def _sizes(scores: Floats, cost: Floats, reach: float) -> float:
    total = 0.0
    for i in range(scores.size):
        total += cost[i] * (1.0 + abs(scores[i]) + min(abs(scores[i] - scores[0]), reach))
    return total
