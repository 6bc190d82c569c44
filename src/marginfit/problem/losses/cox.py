"""Cox's partial likelihood, with Breslow's rule for ties.

Rows come in order of falling time, so the rows at risk at any time are a first stretch of them,
and every sum over those is a running sum. At one time, censored rows should come first.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.losses.base import Expansion, Loss, Margins
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import EPSILON, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.elementary import exp, log, log1p
from marginfit.runtime.jit import compiled, helper
from marginfit.runtime.threads import checkpoint

# Risks are measured from an earlier row's, until a score is this far above it.
_HEADROOM = 30.0
_TILE_ENTRIES = 2**15


def falling_order(y: Floats) -> Indices:
    """The order that the loss needs, for rows of a time and an event."""
    return np.lexsort([y[:, 1], -y[:, 0]])


@dataclass(frozen=True)
class CoxLoss(Loss):
    """f(z) = Σₜ dₜ log(Sₜ/dₜ) − Σ eᵢzᵢ, where Sₜ = Σ cᵢ exp zᵢ over the rows at risk at t.

    eᵢ is cᵢ for a row with an event and otherwise 0, and dₜ is their sum at time t.
    """

    cost: Floats
    events: Floats  # e
    last_rows: Indices  # for each time with an event, the last row at risk
    deaths: Floats  # and d

    @classmethod
    def of(cls, times: Floats, has_event: Floats, cost: Floats) -> CoxLoss:
        ends = np.flatnonzero(np.append(times[1:] != times[:-1], True))
        events = cost * has_event
        deaths = np.add.reduceat(events, np.append(0, ends[:-1] + 1))
        return cls(cost, events, ends[deaths > 0.0], deaths[deaths > 0.0])

    def expand(self, scores: Floats) -> Expansion:
        value, by_row, _ = self._risk_sets(scores)
        shares, kept, expected, duals = by_row
        _share_out(shares, kept, self.events, self._deaths_by_row, expected, duals)
        return Expansion(value, duals, RiskSetCurvature(expected, shares, kept))

    def value(self, scores: Floats) -> float:
        return self._risk_sets(scores)[0]

    def cancellation(self, scores: Floats) -> float:
        """That of tied events, which could pass a loss that only tends to 0 for a minimum."""
        rows, events = self._tied_rows
        return 8.0 * EPSILON * float(events @ (1.0 + np.abs(scores.take(rows))))

    def lipschitz(self, value: float) -> float:
        """By Pinsker's inequality."""
        return math.sqrt(2.0 * self._total_deaths * max(value, 0.0))

    def margins(self, duals: Floats) -> Margins:
        """No row at risk may gain on the row with the event (Bryson and Johnson, 1981). It is
        enough to compare one event at each time with the rows since the next, and with that."""
        rows, with_event = np.arange(self.last_rows[-1] + 1), np.flatnonzero(self.events)
        leaders = with_event[np.searchsorted(with_event, self.last_rows, side="right") - 1]
        own = leaders[np.searchsorted(self.last_rows, rows)]
        rows, own = rows[rows != own], own[rows != own]
        within = np.where(self.events[rows] > 0.0, np.inf, -duals[rows])
        multipliers = np.append(within, -duals.cumsum()[self.last_rows[:-1]])
        pairs = np.append(own, leaders[1:]), np.append(rows, leaders[:-1])
        return Margins.between(*pairs, len(duals), multipliers)

    def log_hazards(self, scores: Floats) -> Floats:
        """Breslow's estimate for a score of zero, log(dₜ/Sₜ), at each time with an event."""
        return -self._risk_sets(scores)[2]

    @cached_property
    def _total_deaths(self) -> float:
        return float(self.deaths.sum())

    @cached_property
    def _deaths_by_row(self) -> Floats:
        return np.asarray(np.bincount(self.last_rows, self.deaths, len(self.cost)), np.float64)

    @cached_property
    def _is_lone(self) -> Floats:
        """1 for each time whose only event is in its last row."""
        counts = np.diff(np.cumsum(self.events > 0.0)[self.last_rows], prepend=0)
        is_lone: Floats = 1.0 * ((counts == 1) & (self.events[self.last_rows] > 0.0))
        return is_lone

    @cached_property
    def _tied_events(self) -> Floats:
        tied = self.events.copy()
        tied[self.last_rows] *= 1.0 - self._is_lone
        return tied

    @cached_property
    def _tied_rows(self) -> tuple[Indices, Floats]:
        rows = np.flatnonzero(self._tied_events)
        return rows, self.events[rows]

    def _risk_sets(self, scores: Floats) -> tuple[float, Floats, Floats]:
        by_row, by_time = np.empty((4, len(scores))), np.empty((4, len(self.deaths)))
        terms = self.cost, self._tied_events, self.last_rows, self.deaths, self._is_lone
        return _sum_risks(scores, *terms, by_row, by_time), by_row, by_time[0]


@dataclass(frozen=True, slots=True)
class RiskSetCurvature(Curvature):
    """vᵀDv = Σₜ dₜ·(the variance of v over the rows at risk, weighted by their risks).

    By Welford's recurrence that is Σ expectedᵢ·keptᵢ·(vᵢ − the mean before row i)², a sum of
    squares in which nothing cancels.
    """

    expected: Floats  # each row's expected number of events
    shares: Floats  # each row's share of the risk of the rows up to it
    kept: Floats  # 1 less that

    @property
    def diagonal(self) -> Floats:
        """That of a diagonal matrix which is above D."""
        return self.expected

    def apply(self, change: Floats) -> Floats:
        result = np.empty(len(change))
        _apply(self.expected, self.shares, self.kept, change, result)
        return result

    def hessian(self, design: Design, *, rough: bool = False) -> Floats:
        width, roots = design.n_columns, np.sqrt(self.expected * self.kept)
        hessian, means = np.zeros((width, width)), np.zeros(width)
        height = max(_TILE_ENTRIES // max(width, 1), width)
        for start in range(0, design.n_rows, height):
            checkpoint()
            rows = slice(start, min(start + height, design.n_rows))
            tile = design.dense_rows(rows.start, rows.stop)
            _deviations(tile, self.shares[rows], roots[rows], means)
            hessian += tile.T @ tile
        return hessian


@compiled
def _sum_risks(
    scores: Floats, cost: Floats, tied_events: Floats, last_rows: Indices, deaths: Floats,
    is_lone: Floats, by_row: Floats, by_time: Floats,
) -> float:  # fmt: skip
    """Fill in ``shares``, ``kept`` and log(Sₜ/dₜ), and return the loss.

    A lone event's term is −log(1 − kept), which keeps its digits as it tends to 0.
    """
    shares, kept = by_row[0], by_row[1]
    logs, sums, rivals, own = by_time[0], by_time[1], by_time[2], by_time[3]
    start, t, total, value, n_high = 0, 0, 0.0, 0.0, 0
    for row in range(scores.size):
        n_high += not scores[row] <= scores[0] + _HEADROOM
    while start < scores.size:
        origin, stop = scores[start], start + 1 if n_high else scores.size
        while stop < scores.size and not scores[stop] > origin + _HEADROOM:
            stop += 1
        stretch = np.uint64(start), np.uint64(stop)
        for i in range(*stretch):
            shares[i] = cost[i] * exp(scores[i] - origin)
            value -= tied_events[i] * scores[i]
        for i in range(*stretch):
            kept[i] = total
            total += shares[i]
        while t < last_rows.size and last_rows[t] < stop:
            last = np.uint64(last_rows[t])
            rivals[t], sums[t] = kept[last], kept[last] + shares[last]
            logs[t], own[t], t = origin, scores[last], t + 1
        for i in range(*stretch):
            inverse = 1.0 / (kept[i] + shares[i])
            shares[i], kept[i] = shares[i] * inverse, kept[i] * inverse
        total *= math.exp(origin - scores[stop]) if stop < scores.size else 1.0
        start = stop
    for t in range(deaths.size):
        logs[t] += log(sums[t] / deaths[t])
        rest = rivals[t] / sums[t] if is_lone[t] > 0.0 else 1.0
        value += deaths[t] * (-log1p(-rest) if rest < 0.5 else logs[t] - is_lone[t] * own[t])
    return value


@compiled
def _share_out(
    shares: Floats, kept: Floats, events: Floats, deaths: Floats, expected: Floats, duals: Floats
) -> None:
    """Each row's part of the deaths at which it is at risk, and its own event less that."""
    left = 0.0
    for k in range(deaths.size):
        i = np.uint64(deaths.size - 1 - k)
        expected[i] = left
        left = _carried(kept[i], left, deaths[i])
    for row in range(deaths.size):
        earlier = shares[row] * expected[row]
        expected[row] = earlier + shares[row] * deaths[row]
        duals[row] = _surplus(events[row], deaths[row], kept[row], earlier)


@helper
def _carried(kept: float, left: float, deaths: float) -> float:
    """Only one operation waits for the last row's result."""
    return kept * deaths + kept * left


@helper
def _surplus(event: float, deaths: float, kept: float, earlier: float) -> float:
    """In this order, nothing cancels for a lone event."""
    return (event - deaths) + (kept * deaths - earlier)


@compiled
def _apply(expected: Floats, shares: Floats, kept: Floats, change: Floats, out: Floats) -> None:
    mean = 0.0
    for i in range(change.size):
        out[i] = expected[i] * kept[i] * (change[i] - mean)
        mean = kept[i] * mean + shares[i] * change[i]
    later = 0.0
    for k in range(change.size):
        j = np.uint64(change.size - 1 - k)
        out[j], later = out[j] - shares[j] * later, kept[j] * later + out[j]


@compiled
def _deviations(tile: Floats, shares: Floats, roots: Floats, means: Floats) -> None:
    for i in range(len(tile)):
        for j in range(means.size):
            deviation = tile[i, j] - means[j]
            means[j] += shares[i] * deviation
            tile[i, j] = roots[i] * deviation
