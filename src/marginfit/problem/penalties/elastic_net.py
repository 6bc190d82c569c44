"""The elastic net within bounds, of which L1, L2 and no penalty at all are special cases."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from marginfit.problem.penalties.base import Penalty
from marginfit.problem.penalties.norms import Groups, free_correlation, interval, is_in_use
from marginfit.runtime.arrays import EPSILON, Floats, Indices, Mask
from marginfit.runtime.cached import cached_property
from marginfit.runtime.jit import compiled
from marginfit.runtime.threads import by_rows, count_parts, in_parts, stripe_of


@dataclass(frozen=True)
class ElasticNetPenalty(Penalty):
    """g(w) = Σ l1ⱼ|wⱼ| + l2ⱼwⱼ²/2 for bounds[0] ≤ w ≤ bounds[1], all in the weights' shape."""

    l1: Floats
    l2: Floats
    bounds: Floats | None = None

    @cached_property
    def is_smooth(self) -> bool:
        return self.bounds is None and not self.l1.max() > 0.0

    @cached_property
    def groups(self) -> Groups:
        bounds = None if self.bounds is None else self.bounds.reshape(2, -1)
        return Groups(self.l1.ravel(), bounds)

    @cached_property
    def free_columns(self) -> Indices:
        l1, l2 = (each if each.ndim == 1 else each[:, 0] for each in (self.l1, self.l2))
        return np.flatnonzero((l1 == 0.0) & (l2 == 0.0))

    @property
    def column_labels(self) -> Indices:
        return np.arange(len(self.l2))

    def whole_groups(self, columns: Indices) -> Indices:
        return columns

    @property
    def without_l2(self) -> ElasticNetPenalty:
        return ElasticNetPenalty(self.l1, 0.0 * self.l2, self.bounds)

    def scaled(self, factor: float) -> ElasticNetPenalty:
        return ElasticNetPenalty(factor * self.l1, factor * self.l2, self.bounds)

    def take(self, columns: Indices) -> ElasticNetPenalty:
        bounds = None if self.bounds is None else self.bounds.take(columns, axis=1)
        return ElasticNetPenalty(self.l1[columns], self.l2[columns], bounds)

    def clip(self, weights: Floats) -> Floats:
        """A step to a bound may end a rounding error short of it, and is completed."""
        if self.bounds is None:
            return weights
        (lower, upper), rounding = self.bounds, 4.0 * EPSILON * np.abs(weights)
        weights = np.where(weights - rounding <= lower, lower, weights)
        return np.where(weights + rounding >= upper, upper, weights)

    def at_bounds(self, weights: Floats) -> tuple[Mask, Mask] | None:
        if self.bounds is None:
            return None
        return weights <= self.bounds[0], weights >= self.bounds[1]

    def value(self, weights: Floats) -> float:
        return _value(weights.ravel(), self.l1.ravel(), self.l2.ravel())

    def values(self, points: Floats) -> Floats:
        sizes = np.abs(points).reshape(len(points), -1)
        return np.asarray(np.vecdot(sizes, self.l1.ravel() + sizes * (0.5 * self.l2.ravel())))

    def prox(self, weights: Floats, steps: Floats) -> Floats:
        return self.clip(np.sign(weights) * np.maximum(np.abs(weights) - steps * self.l1, 0.0))

    def conjugate(
        self, correlations: Floats, weights: Floats, norms: Floats, rounding: float
    ) -> tuple[float, float]:
        """Within its rounding each uⱼ is taken to be the value that suits ``weights`` best, and
        the difference times |wⱼ| is added."""
        norms = norms if weights.ndim == 1 else np.repeat(norms, weights.shape[1])
        given = correlations.ravel(), weights.ravel(), norms, self.l2.ravel()
        return _conjugate(rounding, *given, self.groups.l1, self.groups.bounds)

    def dual_norm(self, correlations: Floats) -> float:
        (l1, bounds, _), u = self.groups, correlations.ravel()
        if bounds is not None:
            u = np.where(np.where(u > 0.0, bounds[1] > 0.0, bounds[0] < 0.0), u, 0.0)
        return float((np.abs(u[l1 > 0.0]) / l1[l1 > 0.0]).max(initial=0.0))

    def violations(self, weights: Floats, correlations: Floats) -> Floats:
        (l1, bounds, _), found = self.groups, np.empty(weights.size)
        given = weights.ravel(), correlations.ravel(), l1, bounds
        _violations(count_parts(4 * found.size), *given, found)
        if weights.ndim == 1:
            return found
        return np.asarray(found.reshape(weights.shape).T.copy().max(axis=0))  # short rows are slow

    def along(self, weights: Floats, direction: Floats) -> tuple[float, float]:
        return _along(weights.ravel(), direction.ravel(), self.l1.ravel(), self.l2.ravel())


@by_rows(2)
def _value(weights: Floats, l1: Floats, l2: Floats) -> float:
    total = 0.0
    for j in range(weights.size):
        total += abs(weights[j]) * (l1[j] + 0.5 * l2[j] * abs(weights[j]))
    return total


@compiled
def _conjugate(
    rounding: float, correlations: Floats, weights: Floats, norms: Floats,
    l2: Floats, l1: Floats, bounds: Floats | None,
) -> tuple[float, float]:  # fmt: skip
    scale = 1.0
    for j in range(weights.size):
        lower, upper = interval(bounds, j)
        size, limit = abs(correlations[j]), l1[j] + rounding * norms[j]
        is_open = (upper if correlations[j] > 0.0 else -lower) == math.inf
        if (size * scale > limit) & (l2[j] == 0.0) & (l1[j] > 0.0) & is_open:
            scale = limit / size
    total = 0.0
    for j in range(weights.size):
        lower, upper = interval(bounds, j)
        w, u = weights[j], scale * correlations[j]
        suits = l2[j] * w + (math.copysign(l1[j], w) if w != 0.0 else 0.0)
        taken = min(max(suits, u - rounding * norms[j]), u + rounding * norms[j])
        if (l1[j] == 0.0) & (l2[j] == 0.0):
            taken = u if w == (upper if u > 0.0 else lower) else 0.0
        excess = math.copysign(max(abs(taken) - l1[j], 0.0), taken)
        if bounds is None:
            own = 0.5 * excess * excess / l2[j] if l2[j] > 0.0 else 0.0
        else:
            best = min(max(excess / l2[j] if excess != 0.0 else 0.0, lower), upper)
            best = best if abs(best) < math.inf or l2[j] > 0.0 else min(max(0.0, lower), upper)
            own = best * (taken - 0.5 * l2[j] * best) - l1[j] * abs(best)
        total += abs((u - taken) * w) + own
    return scale, total


@in_parts
def _violations(
    part: int, parts: int,
    weights: Floats, correlations: Floats, l1: Floats, bounds: Floats | None, found: Floats,
) -> None:  # fmt: skip
    start, stop = stripe_of(found.size, part, parts)
    for j in range(start, stop):
        excess = free_correlation(correlations[j], bounds, j) - l1[j]
        violation = excess if excess > 0.0 else excess / (l1[j] + 1e-300)
        found[j] = np.inf if is_in_use(weights[j], l1[j], bounds, j) else violation


@by_rows(2, returns_pair=True)
def _along(weights: Floats, step: Floats, l1: Floats, l2: Floats) -> tuple[float, float]:
    slope, curvature = 0.0, 0.0
    for j in range(step.size):
        w, moved = weights[j], weights[j] + step[j]
        growth = math.copysign(1.0, w) * step[j] if w * moved > 0.0 else abs(moved) - abs(w)
        slope += l1[j] * growth + l2[j] * w * step[j]
        curvature += l2[j] * step[j] * step[j]
    return slope, curvature
