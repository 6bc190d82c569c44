"""A loss of the scores plus known offsets: f(z + o), whose dual value is that of f, less β·o."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from marginfit.problem.losses.base import Expansion, Loss, Margins
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import EPSILON, Floats


def with_offset(loss: Loss, offset: Floats) -> Loss:
    """``offset`` has the shape of the scores, or one column that they all share."""
    if (slacks := loss.slacks) is None:
        return OffsetLoss(loss, offset)
    moved = replace(cast(Any, slacks), lower=slacks.lower - offset, upper=slacks.upper - offset)
    return cast(Loss, moved)


@dataclass(frozen=True)
class OffsetLoss(Loss):
    inner: Loss
    offset: Floats

    @property
    def cost(self) -> Floats:  # type: ignore[override]
        return self.inner.cost

    @property
    def score_shape(self) -> tuple[int, ...]:
        return self.inner.score_shape

    @property
    def is_quadratic(self) -> bool:
        return self.inner.is_quadratic

    @property
    def has_diagonal_curvature(self) -> bool:
        return self.inner.has_diagonal_curvature

    @property
    def ignores_common_shift(self) -> bool:
        return self.inner.ignores_common_shift

    @property
    def has_conjugate(self) -> bool:
        return self.inner.has_conjugate

    def expand(self, scores: Floats) -> Expansion:
        return self.inner.expand(scores + self.offset)

    def value(self, scores: Floats) -> float:
        return self.inner.value(scores + self.offset)

    def profile(self, scores: Floats) -> tuple[float, Floats] | None:
        return None if self.has_conjugate else self.inner.profile(scores + self.offset)

    def dual_value(self, duals: Floats) -> float:
        shift = float((duals * self.offset).sum())
        return self.inner.dual_value(duals) - shift - self._rounding(duals)

    def clip(self, duals: Floats) -> Floats:
        return self.inner.clip(duals)

    def distance_to_bound(self, duals: Floats) -> Curvature:
        return self.inner.distance_to_bound(duals)

    def cancellation(self, scores: Floats) -> float:
        rounding = self._rounding(self.expand(scores).duals)
        return self.inner.cancellation(scores + self.offset) + rounding

    def lipschitz(self, value: float) -> float:
        return self.inner.lipschitz(value)

    def take_rows(self, take: Callable[[Any], Any]) -> Self | None:
        part = self.inner.take_rows(take)
        return None if part is None else replace(self, inner=part, offset=take(self.offset))

    def separates(self, scores: Floats) -> bool:
        """Large multiples of the scores outgrow any offset."""
        return self.inner.separates(scores)

    def margins_near(self, duals: Floats, scores: Floats, change: Floats | None) -> Margins | None:
        return self.inner.margins_near(duals, scores + self.offset, change)

    def _rounding(self, duals: Floats) -> float:
        """What the loss moves by when each row's score is rounded to its offset's last digit."""
        moves = duals * self.offset
        return 2.0 * EPSILON * math.sqrt(np.vdot(moves, moves))
