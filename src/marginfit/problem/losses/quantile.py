"""The pinball loss, and its powers: a slack whose two sides differ in cost."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from marginfit.problem.losses.curvature import DiagonalCurvature
from marginfit.problem.losses.power.envelope import Envelope
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Floats, Mask
from marginfit.runtime.cached import cached_property


@dataclass(frozen=True)
class QuantileLoss(PowerLoss):
    """f(z) = Σ cᵢ·side·|yᵢ − zᵢ|ᵖ, where side is τ if y > z and otherwise 1 − τ.

    ``lower`` and ``upper`` are both y. On either side it is a ``PowerLoss`` with that side's cost.
    """

    quantile: float

    @property
    def is_symmetric(self) -> bool:
        return False

    @property
    def is_quadratic(self) -> bool:
        return False

    def hinges(self) -> list[tuple[Floats, Floats, Floats]]:
        ones, (least, most) = np.ones_like(self.cost), self._box
        return [(ones, self.lower, most), (-ones, self.upper, -least)]

    def envelope(self, sigma: float, shift: Floats) -> Envelope:
        sides = self.quantile, 1.0 - self.quantile
        return replace(super().envelope(sigma, shift), sides=sides)

    def narrowed(self, margin: float) -> QuantileLoss:
        return self

    def derivatives(self, scores: Floats) -> tuple[float, Floats, Floats]:
        return self._on_side(scores < self.lower).derivatives(scores)

    def dual_value(self, duals: Floats) -> float:
        return self._on_side(duals > 0.0).dual_value(duals)

    def clip(self, duals: Floats) -> Floats:
        return np.clip(duals, *self._box) if self.p == 1.0 else duals

    def distance_to_bound(self, duals: Floats) -> DiagonalCurvature:
        least, most = self._box
        room = np.minimum(duals - least, most - duals) if self.p == 1.0 else np.abs(duals)
        return DiagonalCurvature(room)

    def _on_side(self, is_under: Mask) -> PowerLoss:
        side = np.where(is_under, self.quantile, 1.0 - self.quantile)
        return PowerLoss(self.lower, self.upper, side * self.cost, self.p)

    @cached_property
    def _box(self) -> tuple[Floats, Floats]:
        return -(1.0 - self.quantile) * self.cost, self.quantile * self.cost
