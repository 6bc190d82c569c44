"""The elastic-net penalty, of which L1, L2 and no penalty at all are special cases."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.runtime.jit import helper, kernel


@dataclass(frozen=True)
class Penalty:
    """g(w) = Σ l1ⱼ|wⱼ| + l2ⱼwⱼ²/2, and infinite where a ``positive`` weight is below zero.

    Each array has the shape of the weights, which end with the intercept if there is one.
    """

    l1: Floats
    l2: Floats
    positive: Mask

    @classmethod
    def of(cls, l1: float, l2: float, factor: Floats, positive: Mask) -> Penalty:
        return cls(l1 * factor, l2 * factor, positive)

    @cached_property
    def is_smooth(self) -> bool:
        return not (self.l1.max() > 0.0 or self.is_bounded)

    @cached_property
    def is_bounded(self) -> bool:
        return bool(self.positive.any())

    @cached_property
    def free_columns(self) -> Indices:
        """The columns with no penalty, each of which is an equality constraint of the dual."""
        free = (self.l1 == 0.0) & (self.l2 == 0.0)
        return np.flatnonzero(free if free.ndim == 1 else free[:, 0])

    def on(self, columns: Indices) -> Penalty:
        return Penalty(self.l1[columns], self.l2[columns], self.positive[columns])

    def clip(self, weights: Floats) -> Floats:
        """The nearest weights that respect ``positive``."""
        if not self.is_bounded:
            return weights
        return np.where(self.positive & (weights < 0.0), 0.0, weights)

    def value(self, weights: Floats) -> float:
        return _value(weights.ravel(), self.l1.ravel(), self.l2.ravel())

    def conjugate(
        self, sums: Floats, weights: Floats, norms: Floats, rounding: float
    ) -> tuple[float, float]:
        """The largest s ≤ 1 that puts s·u in the domain of g*, and g*(s·u), for u = ``sums``.

        Each uⱼ is known only to within ``rounding`` times its column's norm. Within that it is
        taken to be the value that suits ``weights`` best, and the difference is charged at wⱼ
        per unit. Unpenalised columns must already meet their constraints.
        """
        norms = norms if sums.ndim == 1 else np.repeat(norms, sums.shape[1])
        own = self.l1.ravel(), self.l2.ravel(), self.positive.ravel()
        return _conjugate(rounding, sums.ravel(), weights.ravel(), norms, *own)

    def conjugates(self, sums: Floats, path: Floats, norms: Floats, rounding: Floats) -> Floats:
        """``conjugate`` for each row of a path, as a row of scales and a row of values."""
        found, own = np.empty((2, len(path))), (self.l1, self.l2, self.positive)
        _conjugates(rounding, sums.copy(), path.copy(), norms, *own, found)
        return found


@helper
def pressure(sum_: float, positive: bool) -> float:
    """How hard the loss pushes a weight away from zero, in the directions that it may go."""
    return sum_ if positive else abs(sum_)


@kernel
def _value(weights: Floats, l1: Floats, l2: Floats) -> float:
    total = 0.0
    for j in range(weights.size):
        total += abs(weights[j]) * (l1[j] + 0.5 * l2[j] * abs(weights[j]))
    return total


@kernel
def _conjugate(
    rounding: float,
    sums: Floats,
    weights: Floats,
    norms: Floats,
    l1: Floats,
    l2: Floats,
    positive: Mask,
) -> tuple[float, float]:
    scale = 1.0
    for j in range(sums.size):
        push, bound = pressure(sums[j], positive[j]), l1[j] + rounding * norms[j]
        if (push * scale > bound) & (l2[j] == 0.0) & (l1[j] > 0.0):
            scale = bound / push
    total = 0.0
    for j in range(sums.size):
        w, u = weights[j], scale * sums[j]
        suits = l2[j] * w + (math.copysign(l1[j], w) if w != 0.0 else 0.0)
        taken = min(max(suits, u - rounding * norms[j]), u + rounding * norms[j])
        taken = 0.0 if (l1[j] == 0.0) & (l2[j] == 0.0) else taken
        excess = max(pressure(taken, positive[j]) - l1[j], 0.0)
        total += (u - taken) * w + (0.5 * excess * excess / l2[j] if l2[j] > 0.0 else 0.0)
    return scale, total


@kernel
def _conjugates(
    rounding: Floats, sums: Floats, path: Floats, norms: Floats,
    l1: Floats, l2: Floats, positive: Mask, found: Floats,
) -> None:  # fmt: skip
    for k in range(len(path)):
        scale, value = _conjugate(rounding[k], sums[k], path[k], norms, l1, l2, positive)
        found[0, k], found[1, k] = scale, value
