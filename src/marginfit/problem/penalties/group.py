"""The group lasso (Yuan and Lin, 2006), with an L2 part."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from marginfit.problem.penalties.base import Penalty
from marginfit.problem.penalties.norms import Groups
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.jit import compiled


@dataclass(frozen=True)
class GroupPenalty(Penalty):
    """g(w) = Σ l1[g]·‖w_g‖₂ + Σ l2ⱼwⱼ²/2, where w_g is every weight of the columns labelled g.

    Labels run from 0 with no gap, and ``l2`` is the same throughout a group.
    """

    labels: Indices
    l1: Floats
    l2: Floats

    @cached_property
    def is_smooth(self) -> bool:
        return not self.l1.max(initial=0.0) > 0.0

    @cached_property
    def groups(self) -> Groups:
        return Groups(self.l1, None, self.labels)

    @property
    def column_labels(self) -> Indices:
        return self.labels

    @cached_property
    def free_columns(self) -> Indices:
        return np.flatnonzero(((self.l1 == 0.0) & (self._group_l2 == 0.0))[self.labels])

    @property
    def without_l2(self) -> GroupPenalty:
        return GroupPenalty(self.labels, self.l1, 0.0 * self.l2)

    def scaled(self, factor: float) -> GroupPenalty:
        return GroupPenalty(self.labels, factor * self.l1, factor * self.l2)

    def take(self, columns: Indices) -> GroupPenalty:
        labels, is_kept = self.labels[columns], np.zeros(len(self.l1), bool)
        is_kept[labels] = True
        return GroupPenalty(is_kept.cumsum()[labels] - 1, self.l1[is_kept], self.l2[columns])

    def value(self, weights: Floats) -> float:
        sizes = self.groups.norms(weights)
        return float(sizes @ (self.l1 + 0.5 * self._group_l2 * sizes))

    def values(self, points: Floats) -> Floats:
        count, points = len(points), points.reshape(*points.shape[:2], math.prod(points.shape[2:]))
        labels = self.labels + len(self.l1) * np.arange(count)[:, None]
        squares = np.einsum("kjc,kjc->kj", points, points)
        sizes = np.sqrt(np.bincount(labels.ravel(), squares.ravel())).reshape(count, -1)
        return np.asarray(np.vecdot(sizes, self.l1 + 0.5 * self._group_l2 * sizes))

    def prox(self, weights: Floats, steps: Floats) -> Floats:
        sizes = self._spread(self.groups.norms(weights))
        kept = np.maximum(sizes - steps * self._spread(self.l1), 0.0)
        return weights * (kept / np.where(sizes > 0.0, sizes, 1.0))

    def conjugate(
        self, correlations: Floats, weights: Floats, norms: Floats, rounding: float
    ) -> tuple[float, float]:
        """A group over its threshold may give up the rounding of each uⱼ, at |wⱼ| per unit."""
        shape = len(weights), math.prod(weights.shape[1:])
        given = correlations.reshape(shape), weights.reshape(shape), norms, rounding
        return _conjugate(*given, self.labels, self.l1, self._group_l2, np.zeros((5, len(self.l1))))

    def dual_norm(self, correlations: Floats) -> float:
        sizes, is_penalised = self.groups.norms(correlations), self.l1 > 0.0
        return float((sizes[is_penalised] / self.l1[is_penalised]).max(initial=0.0))

    def violations(self, weights: Floats, correlations: Floats) -> Floats:
        excess = self.groups.norms(correlations) - self.l1
        excess /= np.where(excess < 0.0, self.l1, 1.0)
        excess[self.l1 == 0.0] = np.inf
        excess[self.labels[(weights != 0.0).nonzero()[0]]] = np.inf
        return excess.take(self.labels)

    def along(self, weights: Floats, direction: Floats) -> tuple[float, float]:
        slope = self.l1 @ self.groups.growth(weights, direction)
        ridge = self.l2 * direction
        return float(slope + np.vdot(weights, ridge)), float(np.vdot(direction, ridge))

    @cached_property
    def _group_l2(self) -> Floats:
        l2 = np.empty(len(self.l1))
        l2[self.labels] = self.l2 if self.l2.ndim == 1 else self.l2[:, 0]
        return l2

    def _spread(self, by_group: Floats) -> Floats:
        return by_group[self.labels].reshape(-1, *[1] * (self.l2.ndim - 1))


@compiled
def _conjugate(
    correlations: Floats, weights: Floats, norms: Floats, rounding: float,
    labels: Indices, l1: Floats, l2: Floats, sums: Floats,
) -> tuple[float, float]:  # fmt: skip
    """``sums`` is space for five sums over each group."""
    squares, lowest_squares, weight_squares = sums[0], sums[1], sums[2]
    error_products, products = sums[3], sums[4]
    for j in range(labels.size):
        g = labels[j]
        for k in range(weights.shape[1]):
            u, w = abs(correlations[j, k]), abs(weights[j, k])
            error = min(u, rounding * norms[j])
            squares[g] += u * u
            lowest_squares[g] += (u - error) * (u - error)
            weight_squares[g] += w * w
            error_products[g] += error * w
            products[g] += u * w
    scale = 1.0
    for g in range(l1.size):
        least = math.sqrt(lowest_squares[g])
        if (scale * least > l1[g]) & (l2[g] == 0.0) & (l1[g] > 0.0):
            scale = l1[g] / least
    total = 0.0
    for g in range(l1.size):
        size, least = scale * math.sqrt(squares[g]), scale * math.sqrt(lowest_squares[g])
        if (l1[g] == 0.0) & (l2[g] == 0.0):
            total += scale * products[g]
        elif not size <= l1[g]:
            taken = min(max(l1[g] + l2[g] * math.sqrt(weight_squares[g]), least), size)
            given_up = (size - taken) / (size - least) if taken < size else 0.0
            total += scale * error_products[g] * given_up
            # A size that is not finite must spoil the bound.
            total += 0.5 * (taken - l1[g]) ** 2 / l2[g] if l2[g] > 0.0 else 0.0 * size
    return scale, total
