"""The weights in groups, under a sum of norms. In an L1 norm each weight is a group of one."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.runtime.jit import compiled, helper


class Groups(NamedTuple):
    """h(w) = Σ l1[g]·‖w_g‖₂, where w_g is every weight of the columns labelled g.

    With no labels, each entry of ``weights.ravel()`` is a group. Only such groups can have bounds,
    bounds[0, g] ≤ w_g ≤ bounds[1, g]. Numba drops a loop's tests of those where there are none.
    """

    l1: Floats
    bounds: Floats | None = None
    labels: Indices | None = None

    @property
    def are_singletons(self) -> bool:
        return self.labels is None

    def norms(self, values: Floats) -> Floats:
        """The Euclidean norm of each group."""
        if self.labels is None:
            return np.abs(values.ravel())
        return np.sqrt(self._dots(values, values))

    def growth(self, weights: Floats, step: Floats) -> Floats:
        """Of each group's norm, without the cancellation that would hide a short step."""
        moved = weights + step
        both = self.norms(weights) + self.norms(moved)
        return self._dots(step, weights + moved) / np.where(both > 0.0, both, 1.0)

    def ratios(self, weights: Floats, correlations: Floats, strength: float) -> Floats:
        """Each group's correlation over its threshold times ``strength``; infinity if in use."""
        if self.labels is not None:
            weights, correlations = self._dots(weights, weights), self.norms(correlations)
        found = np.empty(len(self.l1))
        _ratios(strength, weights.ravel(), correlations.ravel(), self.l1, self.bounds, found)
        return found

    def subset(self, is_chosen: Mask, entries_per_column: int) -> tuple[Indices, Groups]:
        """The entries of some groups, and those groups as they divide these entries."""
        chosen = is_chosen.nonzero()[0]
        if self.labels is None:
            bounds = None if self.bounds is None else self.bounds.take(chosen, axis=1)
            return chosen, Groups(self.l1[chosen], bounds)
        labels = self.labels.repeat(entries_per_column)
        entries = is_chosen[labels].nonzero()[0]
        return entries, Groups(self.l1[chosen], None, chosen.searchsorted(labels[entries]))

    def _dots(self, first: Floats, second: Floats) -> Floats:
        if self.labels is None:
            return first.ravel() * second.ravel()
        found = np.zeros(len(self.l1))
        _add_products(self.labels, first.ravel(), second.ravel(), found)
        return found


@helper
def interval(bounds: Floats | None, j: int) -> tuple[float, float]:
    if bounds is None:
        return -np.inf, np.inf
    return bounds[0, j], bounds[1, j]


@helper
def is_in_use(weight: float, l1: float, bounds: Floats | None, j: int) -> bool:
    """Whether a weight is off zero, or has nothing to hold it there."""
    lower, upper = interval(bounds, j)
    return (weight != 0.0) | ((l1 == 0.0) & (lower < 0.0) & (upper > 0.0))


@helper
def free_correlation(correlation: float, bounds: Floats | None, j: int) -> float:
    """The size of a zero weight's correlation, in the directions that it may go."""
    if bounds is None:
        return abs(correlation)
    up = correlation if bounds[1, j] > 0.0 else -np.inf
    down = -correlation if bounds[0, j] < 0.0 else -np.inf
    return max(up, down)


@compiled
def _ratios(
    strength: float, weights: Floats, correlations: Floats, l1: Floats, bounds: Floats | None,
    found: Floats,
) -> None:  # fmt: skip
    for g in range(found.size):
        ratio = free_correlation(correlations[g], bounds, g) / (strength * l1[g] + 1e-300)
        found[g] = np.inf if is_in_use(weights[g], l1[g], bounds, g) else min(ratio, 1e300)


@compiled
def _add_products(labels: Indices, first: Floats, second: Floats, sums: Floats) -> None:
    if first.size == labels.size:
        for j in range(labels.size):
            sums[np.uint64(labels[j])] += first[j] * second[j]
        return
    width = first.size // labels.size
    for j in range(labels.size):
        for k in range(np.uint64(j * width), np.uint64((j + 1) * width)):
            sums[np.uint64(labels[j])] += first[k] * second[k]
