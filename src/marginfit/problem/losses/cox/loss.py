"""Minus Cox's log partial likelihood, less its saturated value.

A row's risk is rᵢ = cᵢ exp zᵢ. At an event time, R is the sum of the rivals' risks, D that of the
events' risks, and d that of the events' costs. The time's loss has two parts, each at least 0:

    Σₖ dₖ log(1 + R/(fₖD))  +  Σᵢ cᵢ log(cᵢD/(d rᵢ)), over its events.

Breslow's rule has one term, with f = 1. Efron's has m for m events, with dₖ = d/m and fₖ = 1 − k/m.
The second part is 0 for a lone event, so a loss that tends to 0 keeps its digits.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marginfit.problem.losses.base import Expansion, Loss, Margins
from marginfit.problem.losses.cox.curvature import Risks, RiskSetCurvature
from marginfit.problem.losses.cox.risk_sets import RiskSets, carry_maxima
from marginfit.problem.losses.cox.ties import Ties
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.elementary import exp, log, log1p
from marginfit.runtime.jit import compiled

# All risks have one unit while they are within this logarithm of it. Ratios then stay finite.
_RANGE = 200.0
_LEAST_RISK = math.exp(-_RANGE)


class _Terms(NamedTuple):
    """Efron's, in order of time."""

    times: Indices
    costs: Floats  # dₖ
    stretches: Floats  # 1/fₖ


@dataclass(frozen=True)
class CoxLoss(Loss):
    sets: RiskSets
    cost: Floats
    copies: Floats | None = None  # under Efron's rule, the number of rows that each stands for

    def expand(self, scores: Floats) -> Expansion:
        value, curvature, of_ties = self.evaluate(scores)
        if of_ties is None:
            duals = curvature.among_events(curvature.lost - self.ties.deaths) + self.ties.cost
        else:
            duals = curvature.among_events(curvature.lost)
            duals[self.ties.rows] += of_ties
        duals -= curvature.expected
        return Expansion(value, duals, curvature)

    def value(self, scores: Floats) -> float:
        return self.evaluate(scores)[0]

    def cancellation(self, scores: Floats) -> float:
        """That of tied events, which could pass a loss that only tends to 0 for a minimum."""
        return self.ties.cancellation(scores, _RANGE)

    def lipschitz(self, value: float) -> float:
        """By Pinsker's inequality."""
        return math.sqrt(2.0 * self._total_deaths * max(value, 0.0))

    def margins_near(self, duals: Floats, scores: Floats, change: Floats | None) -> Margins:
        """No row at risk may gain on a row with an event (Bryson and Johnson, 1981). It is enough
        to compare each rival with its lowest and its highest event, and tied events with one."""
        sets, values = self.sets, scores if change is None else change
        events = np.append(sets.lowest_events(values), sets.lowest_events(-values))
        rivals = np.tile(sets.rival_rows, 2)
        multipliers = self.cost[rivals] * np.exp(np.minimum(scores[rivals] - scores[events], 0.0))
        first, second = np.hstack([[events, rivals], self.ties.pairs])
        multipliers = np.append(multipliers, np.full(len(first) - len(events), np.inf))
        return Margins.between(first, second, len(scores), multipliers)

    def profile(self, scores: Floats) -> tuple[float, Floats]:
        """With Breslow's hazard for a score of zero, log(d/(R + D)), at each event time."""
        risks, units, linear = self._risks(scores)
        value = self._evaluate(scores, risks, units, linear)[0]
        parts = self.sets.graph.rivals, self.sets.graph.events
        if not isinstance(units, np.ndarray):
            at_risk = risks.sums[parts[0]] + risks.sums[parts[1]]
            return value, log_ratios(self.deaths, at_risk, units)
        with np.errstate(divide="ignore"):
            logs = [np.log(risks.sums[part]) + units[part] for part in parts]
        return value, np.log(self.deaths) - np.logaddexp(*logs)

    @cached_property
    def deaths(self) -> Floats:
        return self.sets.per_time(self.cost[self.sets.event_rows])

    @cached_property
    def ties(self) -> Ties:
        return Ties(self.sets, self.cost)

    def evaluate(self, scores: Floats) -> tuple[float, RiskSetCurvature, Floats | None]:
        """The value, the curvature, and the duals from the ties' slower form, if that was used."""
        return self._evaluate(scores, *self._risks(scores))

    def _evaluate(
        self, scores: Floats, risks: Risks, units: Floats | float, linear: float
    ) -> tuple[float, RiskSetCurvature, Floats | None]:
        graph = self.sets.graph
        of_events = risks.sums[graph.events]
        odds = risks.sums[graph.rivals] / of_events
        value, of_ties = 0.0, None
        if isinstance(units, np.ndarray) or self.ties.are_close(scores):
            value, of_ties = self.ties.expand(scores)
        elif len(self.ties.rows):
            value = linear + _log_mean_risks(of_events, self.deaths, self.ties.deaths)
        if isinstance(units, np.ndarray):
            gaps = units[graph.rivals] - units[graph.events]
            odds *= np.exp(np.minimum(gaps, _RANGE))
            value += float(self.deaths @ np.maximum(gaps - _RANGE, 0.0))
        if (terms := self.efron_terms) is None:
            total, lost, variances = _sum_terms(self.deaths, odds)
        else:
            total, *parts = _sum_terms(terms.costs, odds[terms.times] * terms.stretches)
            lost, variances = (np.asarray(np.bincount(terms.times, each), float) for each in parts)
        by_time = self.deaths, self.ties.deaths, lost, variances
        return value + total, RiskSetCurvature(self.sets, risks, *by_time), of_ties

    def _risks(self, scores: Floats) -> tuple[Risks, Floats | float, float]:
        """Also the logarithm of each node's unit, and the linear term of the ties."""
        graph, sums = self.sets.graph, np.empty(self.sets.graph.n_nodes)
        units: Floats | float
        is_in_range, linear, units = exponentials(scores, self.cost, self.ties.cost, sums)
        factors, sums[len(scores) :] = self._ones, 0.0
        if not is_in_range:  # each node is measured by the greatest score in it
            units = np.append(scores, np.full(graph.n_nodes - len(scores), scores.min()))
            carry_maxima(graph.sources, graph.targets, units)
            sums[: len(scores)] = self.cost
            factors = np.exp(units[graph.sources] - units[graph.targets])
        graph.add_up(factors, sums)
        return Risks(sums, factors), units, linear

    @cached_property
    def _ones(self) -> Floats:
        return np.ones(len(self.sets.graph.sources))

    @cached_property
    def _total_deaths(self) -> float:
        return float(self.deaths.sum())

    @cached_property
    def efron_terms(self) -> _Terms | None:
        if self.copies is None:
            return None
        counts = self.sets.per_time(self.copies[self.sets.event_rows]).astype(np.intp)
        if counts.max(initial=1) == 1:
            return None
        times, ends = np.arange(len(counts)).repeat(counts), counts.cumsum()
        left = ends[times] - np.arange(len(times))
        return _Terms(times, (self.deaths / counts)[times], counts[times] / left)


@compiled
def exponentials(
    scores: Floats, cost: Floats, tied_cost: Floats, risks: Floats
) -> tuple[bool, float, float]:
    """Fill in the risks, in units of exp z₀. Return whether all are in range, −Σ cᵢ(zᵢ − z₀) over
    the tied events, and z₀."""
    n_outside, linear, unit = 0, 0.0, scores[0]
    for i in range(scores.size):
        rise = scores[i] - unit
        risks[i] = cost[i] * exp(rise)
        n_outside += (risks[i] < _LEAST_RISK) | (rise > _RANGE)
        linear -= tied_cost[i] * rise
    return n_outside == 0, linear, unit


@compiled
def log_ratios(deaths: Floats, at_risk: Floats, unit: float) -> Floats:
    logs = np.empty(deaths.size)
    for t in range(deaths.size):
        logs[t] = log(deaths[t] / at_risk[t]) - unit
    return logs


@compiled
def _log_mean_risks(risks: Floats, deaths: Floats, tied_deaths: Floats) -> float:
    total = 0.0
    for t in range(risks.size):
        total += tied_deaths[t] * log(risks[t] / deaths[t])
    return total


@compiled
def _sum_terms(costs: Floats, odds: Floats) -> tuple[float, Floats, Floats]:
    """Also each dₖpₖ and dₖpₖ(1 − pₖ), where pₖ is the rivals' share of the term's risk."""
    total, lost, variances = 0.0, np.empty(costs.size), np.empty(costs.size)
    for k in range(costs.size):
        total += costs[k] * log1p(odds[k])
        rest = 1.0 / (1.0 + odds[k])
        lost[k] = costs[k] * odds[k] * rest
        variances[k] = lost[k] * rest
    return total, lost, variances
