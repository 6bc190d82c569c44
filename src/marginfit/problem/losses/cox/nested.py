"""Breslow's loss where no row enters late, which takes under half the time of the general case.

Rows come by stratum in order of falling time, with the censored first at each time. The rows at
risk are then a first stretch of their stratum, and every sum over them is a running sum.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.losses.base import Expansion
from marginfit.problem.losses.cox.loss import CoxLoss, exponentials, log_ratios
from marginfit.problem.losses.cox.risk_sets import RiskSets
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.elementary import log
from marginfit.runtime.jit import compiled, helper
from marginfit.runtime.threads import checkpoint

_TILE_ENTRIES = 2**15


def falling_order(y: Floats, strata: Indices | None) -> Indices:
    """For rows of a time and an event. The bits of a float ≥ 0 are in the order of its value."""
    order: Indices = (2 * y[:, 0].view(np.uint64) + (y[:, 1] == 0.0)).argsort()
    if strata is not None:
        order = order[strata[order].argsort(kind="stable")]
    return order[::-1]


def cox_loss(sets: RiskSets, cost: Floats, copies: Floats | None) -> CoxLoss:
    """The nested loss if the rows allow it, and otherwise the general one."""
    loss = CoxLoss(sets, cost, copies)  # type: ignore[abstract]
    places = 2 * sets.stop
    places[sets.event_rows] += 1
    is_in_order = (places[1:] <= places[:-1]).all() and (sets.first[1:] <= sets.first[:-1]).all()
    is_nested = is_in_order and sets.is_opening[sets.first].all() and loss.efron_terms is None
    return NestedCoxLoss(sets, cost) if is_nested else loss  # type: ignore[abstract]


@dataclass(frozen=True)
class NestedCoxLoss(CoxLoss):
    """The general loss takes scores that are too far apart for one unit, or too close in ties."""

    def expand(self, scores: Floats) -> Expansion:
        if (found := self._running_sums(scores)) is None:
            return super().expand(scores)
        linear, _, by_row = found
        value = linear + _sum_terms(by_row, *self._by_time)
        _share_out(by_row, *self._by_row)
        return Expansion(value, by_row[3], NestedCurvature(by_row[0], by_row[1], by_row[2]))

    def value(self, scores: Floats) -> float:
        if (found := self._running_sums(scores)) is None:
            return super().value(scores)
        return found[0] + _sum_terms(found[2], *self._by_time)

    def profile(self, scores: Floats) -> tuple[float, Floats]:
        if (found := self._running_sums(scores)) is None:
            return super().profile(scores)
        linear, unit, by_row = found
        at_risk = (by_row[0] + by_row[1]).take(self._by_time[0].view(np.intp))
        return linear + _sum_terms(by_row, *self._by_time), log_ratios(self.deaths, at_risk, unit)

    def _running_sums(self, scores: Floats) -> tuple[float, float, Floats] | None:
        """The tied events' linear term; the logarithm of the unit of risk; and a table whose first
        lines are each row's risk and the sum of those before it."""
        by_row = np.empty((4, len(scores)))
        is_in_range, linear, unit = exponentials(scores, self.cost, self.ties.cost, by_row[0])
        _add_earlier(by_row[0], self._bounds, by_row[1])
        return (linear, unit, by_row) if is_in_range and not self.ties.are_close(scores) else None

    @cached_property
    def _bounds(self) -> Array:
        """Each stratum's first row, then the number of rows."""
        return np.flatnonzero(np.diff(self.sets.first, prepend=-1, append=-1)).astype(np.uint64)

    @cached_property
    def _by_time(self) -> tuple[Array, Floats, Floats]:
        """The last row at risk, d, and d again if the events are tied."""
        last_rows = self.sets.event_rows[::-1][np.diff(self.sets.event_times[::-1], prepend=-1) > 0]
        return last_rows.astype(np.uint64), self.deaths, self.ties.deaths

    @cached_property
    def _by_row(self) -> tuple[Floats, Floats]:
        """The cost of the row's event, and the d of the time at which it is the last at risk."""
        events, deaths = np.zeros((2, len(self.cost)))
        events[self.sets.event_rows] = self.cost[self.sets.event_rows]
        deaths[self._by_time[0]] = self.deaths
        return events, deaths


@dataclass(frozen=True, slots=True)
class NestedCurvature(Curvature):
    """vᵀDv = Σₜ dₜ·(the variance of v over the rows at risk, weighted by their risks).

    By Welford's recurrence that is Σ expectedᵢ·keptᵢ·(vᵢ − the mean before row i)², a sum of
    squares in which nothing cancels.
    """

    shares: Floats  # each row's share of the risk of its stratum's rows up to it
    kept: Floats  # 1 less that
    expected: Floats  # each row's expected number of events

    hessian_steps = 2.0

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
def _add_earlier(risks: Floats, bounds: Array, earlier: Floats) -> None:
    for k in range(bounds.size - 1):
        total = 0.0
        for i in range(bounds[k], bounds[k + 1]):
            earlier[i] = total
            total += risks[i]


@compiled
def _sum_terms(by_row: Floats, last_rows: Array, deaths: Floats, tied_deaths: Floats) -> float:
    """Each time has d log((R + D)/d) if its events are tied, and otherwise d log(1 + R/D)."""
    odds, total = np.empty(deaths.size), 0.0
    for t in range(deaths.size):
        own, earlier = by_row[0, last_rows[t]], by_row[1, last_rows[t]]
        odds[t] = (earlier + own) / deaths[t] if tied_deaths[t] > 0.0 else earlier / own
    for t in range(deaths.size):
        total += deaths[t] * _log_or_log1p(odds[t], tied_deaths[t] > 0.0)
    return total


@helper
def _log_or_log1p(x: float, is_log: bool) -> float:
    whole = x if is_log else 1.0 + x
    return log(whole) + (0.0 if is_log else (x - (whole - 1.0)) / whole)


@compiled
def _share_out(by_row: Floats, events: Floats, deaths: Floats) -> None:
    """Make the table's lines those of the curvature, and then each row's dual variable."""
    shares, kept, expected, duals = by_row[0], by_row[1], by_row[2], by_row[3]
    for row in range(deaths.size):
        inverse = 1.0 / (kept[row] + shares[row])
        shares[row], kept[row] = shares[row] * inverse, kept[row] * inverse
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
