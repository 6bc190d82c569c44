"""The derivatives of Cox's loss. The symbols are those of ``loss.py``.

Let a and b be the means of a change v over a time's rivals and over its events, weighted by their
risks. With u = Σ dₖpₖ and w = Σ dₖpₖ(1 − pₖ), the time's part of vᵀDv is

    u·(the rivals' variance) + (d − u)·(the events' variance) + w(a − b)².

A lone event has no variance, so every term is as small as u is.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.losses.cox.risk_sets import RiskSets
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.jit import compiled
from marginfit.runtime.threads import checkpoint

_TILE_ENTRIES = 2**22


class Risks(NamedTuple):
    sums: Floats  # for each node of the graph, in its own unit
    factors: Floats  # for each edge, the ratio of those units


@dataclass(frozen=True)
class RiskSetCurvature(Curvature):
    sets: RiskSets
    risks: Risks
    deaths: Floats  # d
    tied_deaths: Floats  # d, or 0 for a lone event
    lost: Floats  # u
    variances: Floats  # w

    hessian_steps = 8.0

    @cached_property
    def diagonal(self) -> Floats:
        """That of a diagonal matrix which is above D."""
        return self.expected + self.among_events(np.maximum(self.deaths - self.lost, 0.0))

    def weighted(self, weights: Floats) -> RiskSetCurvature:
        """With each time's part multiplied by a number above 0."""
        parts = self.deaths, self.tied_deaths, self.lost, self.variances
        return RiskSetCurvature(self.sets, self.risks, *(weights * part for part in parts))

    def apply(self, change: Floats) -> Floats:
        of_rivals, of_events = self.means(change)
        between = self.variances * (of_rivals - of_events)
        result = self.expected * change - self.among_rivals(self.lost * of_rivals - between)
        result += self._kept_by_row * change
        return result - self.among_events(self._kept * of_events + between)

    def hessian(self, design: Design, *, rough: bool = False) -> Floats:
        if len(self.lost) * design.n_columns > max(design.matrix.n_entries, _TILE_ENTRIES):
            return self._hessian_by_columns(design)  # the means would outgrow a sparse X
        (a, b), u, w = self._means_of_columns(design), self.lost, self.variances
        tied = np.flatnonzero(self._is_tied)
        products = a.T @ ((u - w)[:, None] * a + (2.0 * w)[:, None] * b)
        products += b[tied].T @ ((self._kept - w)[tied, None] * b[tied])
        squares = self.expected + self.among_events(np.where(self._is_tied, self._kept, w))
        return design.gram(squares, rough=rough) - (products + products.T) / 2.0

    def means(self, values: Floats) -> tuple[Floats, Floats]:
        """a and b."""
        (risks, factors), graph, n_rows = self.risks, self.sets.graph, len(values)
        sums = np.zeros(graph.n_nodes)
        np.multiply(values, risks[:n_rows], out=sums[:n_rows])
        graph.add_up(factors, sums)
        of_rivals, of_events = sums[graph.rivals], sums[graph.events]
        return of_rivals * self._inverse_of_rivals, of_events / risks[graph.events]

    def _means_of_columns(self, design: Design) -> tuple[Floats, Floats]:
        graph, columns = self.sets.graph, np.arange(design.n_columns)
        a, b = np.empty((2, len(self.lost), len(columns)))
        step = max(_TILE_ENTRIES // graph.n_nodes, 8)
        for run in (slice(first, first + step) for first in columns[::step]):
            checkpoint()
            X = design.take_columns(columns[run]).dense_rows(0, design.n_rows)
            of_rivals, of_events = np.split(graph.sums_of(X, *self.risks), 2)
            np.multiply(of_rivals, self._inverse_of_rivals[:, None], out=a[:, run])
            np.divide(of_events, self.risks.sums[graph.events, None], out=b[:, run])
        return a, b

    def _hessian_by_columns(self, design: Design) -> Floats:
        hessian = np.eye(design.n_columns)
        for line in hessian:
            checkpoint()
            line[:] = design.rmatvec(self.apply(design.matvec(line)))
        return np.asarray((hessian + hessian.T) / 2.0)

    def among_rivals(self, amounts: Floats) -> Floats:
        """For each row, its part when an amount at each time is shared out by risk."""
        (sums, factors), graph, n_rows = self.risks, self.sets.graph, len(self.sets.stop)
        hazards = np.zeros(graph.n_nodes)
        np.multiply(amounts, self._inverse_of_rivals, out=hazards[graph.rivals])
        graph.hand_down(factors[: len(factors) - len(self.sets.event_rows)], hazards)
        return hazards[:n_rows] * sums[:n_rows]

    def among_events(self, amounts: Floats) -> Floats:
        graph, parts = self.sets.graph, np.zeros(len(self.sets.stop))
        last = slice(len(graph.sources) - len(self.sets.event_rows), None)
        per_risk = amounts / self.risks.sums[graph.events]
        edges = graph.sources[last], self.sets.event_times, self.risks.factors[last]
        _share_out(*edges, self.risks.sums, per_risk, parts)
        return parts

    @cached_property
    def _inverse_of_rivals(self) -> Floats:
        return 1.0 / np.maximum(self.risks.sums[self.sets.graph.rivals], 1e-300)

    @cached_property
    def expected(self) -> Floats:
        """The number of events that each row is expected to have while it is a rival."""
        return self.among_rivals(self.lost)

    @cached_property
    def _is_tied(self) -> Array:
        return self.tied_deaths > 0.0

    @cached_property
    def _kept(self) -> Floats:
        """d − u, or 0 for a lone event."""
        return np.maximum(self.tied_deaths - self.lost, 0.0)

    @cached_property
    def _kept_by_row(self) -> Floats:
        return self.among_events(self._kept)


@compiled
def _share_out(
    rows: Array, times: Indices, factors: Floats, risks: Floats, per_risk: Floats, parts: Floats
) -> None:
    for k in range(rows.size):
        parts[rows[k]] = factors[k] * risks[rows[k]] * per_risk[np.uint64(times[k])]
