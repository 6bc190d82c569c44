"""The power hinge and the power tube: one loss, the p-th power of a distance to an interval."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from marginfit.problem.losses.base import RowLoss, SlackLoss
from marginfit.problem.losses.curvature import DiagonalCurvature
from marginfit.problem.losses.power.envelope import Envelope
from marginfit.problem.losses.slack import (
    shortfall,
    unusual,
    usual_marginal,
    usual_slack_at,
)
from marginfit.runtime.arrays import EPSILON, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.elementary import power
from marginfit.runtime.threads import by_rows

# Below this exponent, the curvature near a zero slack is too steep for Newton's method alone.
_SMOOTH_EXPONENT = 1.4
# A perfect fit may miss by this many roundings of a score. In usual targets, a score counts as at
# most the first of these, and its columns' origins as at most the second.
_ROUNDINGS, _WIDEST_SPREAD, _FARTHEST_ORIGIN = 64.0, 100.0, 1e4


@dataclass(frozen=True)
class PowerLoss(RowLoss, SlackLoss):
    """f(z) = Σ cᵢ ξᵢᵖ, where the slack ξᵢ is the distance from zᵢ to [lowerᵢ, upperᵢ]."""

    lower: Floats
    upper: Floats
    cost: Floats
    p: float

    @classmethod
    def hinge(cls, signs: Floats, cost: Floats, p: float) -> PowerLoss:
        """max(0, 1 − yz)ᵖ for labels y = ±1."""
        far = signs * math.inf
        return cls(np.minimum(far, 1.0), np.maximum(far, -1.0), cost, float(p))

    @classmethod
    def tube(cls, targets: Floats, epsilon: float, cost: Floats, p: float) -> PowerLoss:
        """max(0, |y − z| − ε)ᵖ."""
        return cls(targets - epsilon, targets + epsilon, cost, float(p))

    @property
    def slacks(self) -> PowerLoss:
        return self

    @property
    def is_symmetric(self) -> bool:
        return True

    @property
    def is_smooth(self) -> bool:
        return self.p >= _SMOOTH_EXPONENT

    @cached_property
    def is_quadratic(self) -> bool:
        return self.p == 2.0 and np.array_equal(self.lower, self.upper)

    @cached_property
    def is_hinge(self) -> bool:
        return math.isinf(self.lower[0]) or math.isinf(self.upper[0])

    @cached_property
    def shared_interval(self) -> tuple[float, float]:
        return float(self.lower.max()), float(self.upper.min())

    @cached_property
    def extent(self) -> float:
        """The size of the scores that the loss asks for."""
        return 1.0 if self.is_hinge else float(max(-self.lower.min(), self.upper.max()))

    @cached_property
    def typical_slack(self) -> float:
        return 1.0 if self.is_hinge else float(self.slack(0.0 * self.cost).mean()) or 1.0

    def hinges(self) -> list[tuple[Floats, Floats, Floats]]:
        if self.is_hinge:
            is_floor = np.isfinite(self.lower)
            return [(2.0 * is_floor - 1.0, np.where(is_floor, self.lower, self.upper), self.cost)]
        ones = np.ones_like(self.cost)
        return [(ones, self.lower, self.cost), (-ones, self.upper, self.cost)]

    def envelope(self, sigma: float, shift: Floats) -> Envelope:
        return Envelope(self.lower, self.upper, self.cost, self.p, sigma, shift)

    def lipschitz(self, value: float) -> float:
        """By Hölder's inequality."""
        return float(self.p * self.total_cost ** (1.0 / self.p) * value ** (1.0 - 1.0 / self.p))

    def narrowed(self, margin: float) -> PowerLoss:
        inset = np.where(self.upper - self.lower > 4.0 * margin, margin, 0.0)
        return PowerLoss(self.lower + inset, self.upper - inset, self.cost, self.p)

    def take(self, rows: Indices) -> PowerLoss:
        return PowerLoss(self.lower[rows], self.upper[rows], self.cost[rows], self.p)

    def slack(self, scores: Floats) -> Floats:
        slack: Floats = np.maximum(np.maximum(self.lower - scores, scores - self.upper), 0.0)
        return slack

    def worst_value(self, scores: Floats, errors: Floats) -> float:
        """With each score at the worse end of its error."""
        slack = np.maximum(self.slack(scores + errors), self.slack(scores - errors))
        return float(self.cost @ slack**self.p)

    def derivatives(self, scores: Floats) -> tuple[float, Floats, Floats]:
        duals, curvature = np.empty_like(scores), np.empty_like(scores)
        value = _expand(
            self.p, unusual(self.p), scores, self.lower, self.upper, self.cost, duals, curvature
        )
        return value, duals, curvature

    def dual_value(self, duals: Floats) -> float:
        """Σ βᵢ·(the end of the interval on its side) − φᵢ(|βᵢ|)."""
        return _dual_value(self.p, unusual(self.p), duals, self.lower, self.upper, self.cost)

    def clip(self, duals: Floats) -> Floats:
        clipped = np.empty_like(duals)
        _clip(self.p, duals, self.lower, self.upper, self.cost, clipped)
        return clipped

    def distance_to_bound(self, duals: Floats) -> DiagonalCurvature:
        if self.is_quadratic:
            return DiagonalCurvature(self.cost)
        # Zero is an edge of the domain for a hinge, and a kink of the dual for a tube.
        size = np.abs(duals)
        return DiagonalCurvature(np.minimum(size, self.cost - size) if self.p == 1.0 else size)

    def highest_perfect_level(self, origin: float) -> float:
        size = 4.0 * abs(origin) + 2.0 * _FARTHEST_ORIGIN * self.extent
        return float(self.total_cost * np.float64(EPSILON * size) ** self.p)

    def fits_to_rounding(self, scores: Floats, origin: float, centring: float) -> bool:
        """A score is as large as its target, or as the usual one: an outlier excuses no other."""
        middle, usual = 0.0, 1.0
        if not self.is_hinge:
            stride = 1 + len(scores) // 1000
            targets = (self.lower[::stride] + self.upper[::stride]) / 2.0
            apart = np.abs(targets - (middle := float(np.median(targets))))
            usual = float(np.median(apart[apart > 0.0])) if apart.any() else self.extent
            usual = min(self.extent, _WIDEST_SPREAD * usual) or self.extent
        rounding = _ROUNDINGS * usual + min(2.0 * centring, _FARTHEST_ORIGIN * usual)
        nearest = np.clip(scores, self.lower, self.upper)
        own = np.maximum(_ROUNDINGS * np.abs(nearest - middle), rounding)
        allowed = EPSILON * (own + 2.0 * np.abs(nearest + origin))
        return bool((np.abs(scores - nearest) <= allowed).all())


@by_rows(4)
def _expand(
    p: float,
    unusual_p: float | None,
    z: Floats,
    lower: Floats,
    upper: Floats,
    cost: Floats,
    duals: Floats,
    curvature: Floats,
) -> float:
    total = 0.0
    for i in range(z.size):
        step = shortfall(z[i], lower[i], upper[i])
        slack = abs(step)
        share = usual_marginal(slack, p) if unusual_p is None else power(slack, p - 1.0)
        total += cost[i] * share * slack
        duals[i] = math.copysign(p * cost[i] * share, step)
        # Least squares keeps its curvature where a residual is exactly zero.
        is_curved = (p > 1.0) & ((slack > 0.0) | ((p == 2.0) & (lower[i] == upper[i])))
        ratio = 1.0 if p == 2.0 else share / slack
        curvature[i] = p * (p - 1.0) * cost[i] * ratio if is_curved else 0.0
    return total


@by_rows(4)
def _dual_value(
    p: float, unusual_p: float | None, duals: Floats, lower: Floats, upper: Floats, cost: Floats
) -> float:
    total = 0.0
    for i in range(duals.size):
        low, high, size = lower[i], upper[i], abs(duals[i])
        share = size / (cost[i] * p)
        slack = usual_slack_at(share, p) if unusual_p is None else power(share, 1.0 / (p - 1.0))
        total += duals[i] * (low if duals[i] > 0.0 else high if duals[i] < 0.0 else 0.0)
        total -= (1.0 - 1.0 / p) * size * slack
    return total


@by_rows(2)
def _clip(p: float, duals: Floats, lower: Floats, upper: Floats, cost: Floats, out: Floats) -> None:
    reach = 1.0 if p == 1.0 else math.inf
    for i in range(duals.size):
        box = reach * cost[i]
        least = -box if upper[i] < math.inf else 0.0
        most = box if lower[i] > -math.inf else 0.0
        out[i] = min(max(duals[i], least), most)
