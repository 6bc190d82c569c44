"""Which rows are at risk at each event time, and sums over those rows that never subtract.

A row's *rivals* are the rows of its stratum that are at risk at its event and have none then. A row
is a rival at a range of consecutive event times. Adding it to a running sum at its start and taking
it off at its stop would lose every digit once a large risk has left. So the sums form a graph, in
which each node is the sum of disjoint sets of rows. Its size is linear in the rows and times.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from marginfit.runtime.arrays import Array, Floats, Indices, Mask
from marginfit.runtime.cached import cached_property
from marginfit.runtime.jit import compiled

_BLOCK = 32  # times; at least the logarithm of their number


@dataclass(frozen=True)
class RiskSets:
    """Event times are in order of stratum, and then of rising time."""

    times: Floats
    strata: Indices  # of each time
    first: Indices  # each row is a rival at ``times[first:stop]``
    stop: Indices
    event_rows: Indices

    @classmethod
    def of(cls, y: Floats, strata: Indices | None = None) -> RiskSets:
        """``y`` has the columns stop and event, after any start. ``strata`` are numbers from 0.

        A row is at risk after its start, up to and at its stop.
        """
        n_rows, event_rows = len(y), np.flatnonzero(y[:, -1])
        ends = y[:, -2::-1].T.ravel()  # the stops, then any starts
        order = ends.argsort()
        if strata is not None:
            codes = np.tile(strata.astype(np.min_scalar_type(strata.max())), y.shape[1] - 1)
            order = order[codes[order].argsort(kind="stable")]
        is_new = np.diff(ends[order], prepend=-np.inf) != 0.0
        if strata is not None:
            is_new[1:] |= np.diff(codes[order]) != 0
        ranks = np.empty(len(ends), np.intp)
        ranks[order] = is_new.cumsum()
        has_event = np.zeros(len(ends) + 1, bool)
        has_event[ranks[event_rows]] = True
        passed = has_event.cumsum()[ranks]  # the number of event times up to and at each end
        stop, examples = passed[:n_rows], np.empty(np.count_nonzero(has_event), np.intp)
        stop[event_rows] -= 1
        examples[stop[event_rows]] = event_rows
        strata = np.zeros(n_rows, np.intp) if strata is None else strata
        first = passed[n_rows:] if y.shape[1] == 3 else _firsts(strata[examples], strata)
        return cls(ends[examples], strata[examples], first, stop, event_rows)

    @cached_property
    def event_times(self) -> Indices:
        """For each of the ``event_rows``, its place in ``times``."""
        return self.stop[self.event_rows]

    @cached_property
    def rival_rows(self) -> Indices:
        """The rows that are a rival at some time."""
        return np.flatnonzero(self.first < self.stop)

    @cached_property
    def is_opening(self) -> Mask:
        """Whether each time is its stratum's first. The place after the last counts as one."""
        return np.asarray(np.diff(self.strata, prepend=-1, append=-2) != 0)

    def per_time(self, of_events: Floats | None = None) -> Floats:
        """The sum of a number for each event, or their count."""
        return np.asarray(np.bincount(self.event_times, of_events, len(self.times)), np.float64)

    @cached_property
    def graph(self) -> SumGraph:
        n_rows, n_times, rows = len(self.stop), len(self.times), self.rival_rows
        edges, first, stop = _Edges(n_rows), self.first[rows], self.stop[rows]
        rivals, events = edges.new_nodes(n_times), edges.new_nodes(n_times)
        is_late = ~self.is_opening[first]
        if is_late.any():
            edges.to_ranges(rows[is_late], first[is_late], stop[is_late], rivals)
            edges.backwards(rows[~is_late], first[~is_late], stop[~is_late], rivals)
        else:  # each set holds the next
            later = rivals[~self.is_opening[:-1]][::-1]
            edges.add(rows, rivals[stop - 1])
            edges.add(later, later - 1)
        edges.add(self.event_rows, events[self.event_times])
        sources, targets = (np.concatenate(part).astype(np.uint32) for part in edges.parts)
        places = slice(n_rows, n_rows + n_times), slice(n_rows + n_times, n_rows + 2 * n_times)
        return SumGraph(sources, targets, edges.n_nodes, *places)

    def periods(self) -> tuple[Indices, Indices, Indices]:
        """No row is at risk in two periods, so each stratum has at least one. Return each time's
        period, a row of each period, and that row for each row, or itself if it is in none."""
        ends, count = self.stop.copy(), len(self.times)
        ends[self.event_rows] += 1
        rows, partners = np.flatnonzero(self.first < ends), np.arange(len(ends))
        changes = np.bincount(self.first[rows] + 1, None, count + 1)
        n_carried = (changes - np.bincount(ends[rows], None, count + 1)).cumsum()[:-1]
        periods = (n_carried == 0).cumsum() - 1
        examples = np.empty(periods[-1] + 1, np.intp)
        examples[periods[self.event_times]] = self.event_rows
        partners[rows] = examples[periods[self.first[rows]]]
        return periods, examples, partners

    def lowest_events(self, values: Floats) -> Indices:
        """For each of the ``rival_rows``, the event of least value among those that it rivals."""
        graph, order = self.graph, values[self.event_rows].argsort()[::-1]
        places = np.full(graph.n_nodes, -np.inf)
        np.maximum.at(places[graph.rivals], self.event_times[order], np.arange(0.0, len(order)))
        carry_maxima(graph.targets[::-1].copy(), graph.sources[::-1].copy(), places)
        lowest: Indices = self.event_rows[order[places[self.rival_rows].astype(np.intp)]]
        return lowest


@dataclass(frozen=True)
class SumGraph:
    """Edges in an order in which a node is complete before it is read. The first nodes are the
    rows. The last edges lead from each event's row to the sum of the events at its time."""

    sources: Array
    targets: Array
    n_nodes: int
    rivals: slice  # the nodes that sum each time's rivals
    events: slice  # and its events

    def add_up(self, factors: Floats, values: Floats) -> None:
        """Add each edge's source, times its factor, to its target."""
        _add_up(self.sources, self.targets, factors, values)

    def sums_of(self, X: Floats, risks: Floats, factors: Floats) -> Floats:
        """Σ rᵢxᵢ over each time's rivals, and then over each time's events."""
        sums = np.zeros((self.n_nodes - len(X), X.shape[1]))
        _add_up_rows(self.sources, self.targets, factors, risks, np.ascontiguousarray(X), sums)
        return sums[: self.events.stop - len(X)]

    def hand_down(self, factors: Floats, values: Floats) -> None:
        """The transpose of ``add_up``, on as many of the first edges as there are factors."""
        _hand_down(self.sources, self.targets, factors, values)


def _firsts(strata_of_times: Indices, strata: Indices) -> Indices:
    counts = np.bincount(strata_of_times, minlength=strata.max() + 1)
    firsts: Indices = (counts.cumsum() - counts)[strata]
    return firsts


class _Edges:
    """Builds a graph. Most methods make each source reach ``targets[first:stop]``, by one route."""

    def __init__(self, n_nodes: int) -> None:
        self.n_nodes = n_nodes
        self.parts: tuple[list[Indices], list[Indices]] = [], []

    def new_nodes(self, count: int) -> Indices:
        self.n_nodes += count
        return np.arange(self.n_nodes - count, self.n_nodes)

    def add(self, sources: Indices, targets: Indices) -> None:
        self.parts[0].append(sources)
        self.parts[1].append(targets)

    def to_ranges(self, sources: Indices, first: Indices, stop: Indices, targets: Indices) -> None:
        """A range is cut at its roundest place, as in a disjoint sparse table. That takes up to
        log T nodes for each time, so where times are many, whole blocks have their own table."""
        left = right = _roundest(first, stop)
        if len(targets) * np.log2(len(targets)) > 2 * len(sources):
            up, down = -(-first // _BLOCK), stop // _BLOCK
            is_long, blocks = up < down, self.new_nodes(-(-len(targets) // _BLOCK))
            left, right = np.where(is_long, [up * _BLOCK, down * _BLOCK], left)
            long, up, down = sources[is_long], up[is_long], down[is_long]
            self.forwards(long, up, middle := _roundest(up, down), blocks)
            self.backwards(long, middle, down, blocks)
            self.add(blocks.repeat(_BLOCK)[: len(targets)], targets)
        self.forwards(sources, first, left, targets)
        self.backwards(sources, right, stop, targets)

    def forwards(self, sources: Indices, first: Indices, stop: Indices, targets: Indices) -> None:
        """Ranges with the same stop share one running sum."""
        is_used, places = first < stop, np.arange(len(targets) + 1)
        sources, first, stop = sources[is_used], first[is_used], stop[is_used]
        lengths = np.zeros_like(places)
        np.maximum.at(lengths, stop, stop - first)
        nodes, stops = self.new_nodes(int(lengths.sum())), places.repeat(lengths)
        shifts = lengths.cumsum() - places  # from a place among the targets to one among the nodes
        self.add(sources, nodes[first + shifts[stop]])
        reached = np.arange(len(nodes)) - shifts[stops]
        left = stops - reached - 1
        # The sums advance side by side, so that no addition waits for the one before.
        inner = nodes[(-left).argsort(kind="stable")[: np.count_nonzero(left)]]
        self.add(inner, inner + 1)
        self.add(nodes, targets[reached])

    def backwards(self, sources: Indices, first: Indices, stop: Indices, targets: Indices) -> None:
        self.forwards(sources, len(targets) - stop, len(targets) - first, targets[::-1])


def _roundest(first: Indices, stop: Indices) -> Indices:
    """The multiple of the highest power of two, above ``first`` and up to ``stop``."""
    bits = np.frexp(first ^ stop)[1] - 1
    roundest: Indices = stop >> bits << bits
    return roundest


@compiled
def _add_up(sources: Array, targets: Array, factors: Floats, values: Floats) -> None:
    for edge in range(sources.size):
        values[targets[edge]] += factors[edge] * values[sources[edge]]


@compiled
def _add_up_rows(
    sources: Array, targets: Array, factors: Floats, risks: Floats, X: Floats, sums: Floats
) -> None:
    """``sums`` has a line for each node but the rows."""
    n_rows = np.uint64(len(X))
    for edge in range(sources.size):
        source, target, factor = sources[edge], targets[edge] - n_rows, factors[edge]
        if source < n_rows:
            factor *= risks[source]
            for j in range(X.shape[1]):
                sums[target, j] += factor * X[source, j]
        else:
            for j in range(X.shape[1]):
                sums[target, j] += factor * sums[source - n_rows, j]


@compiled
def _hand_down(sources: Array, targets: Array, factors: Floats, values: Floats) -> None:
    for k in range(factors.size):
        edge = np.uint64(factors.size - 1 - k)
        values[sources[edge]] += factors[edge] * values[targets[edge]]


@compiled
def carry_maxima(sources: Array, targets: Array, values: Floats) -> None:
    """Raise each target to the greatest value that reaches it."""
    for edge in range(sources.size):
        values[targets[edge]] = max(values[targets[edge]], values[sources[edge]])
