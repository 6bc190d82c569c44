"""The power hinge and the power tube: one loss, the p-th power of a distance to an interval."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from marginfit.matrix.blockwise import by_rows, each_block
from marginfit.problem.losses.base import Expansion
from marginfit.problem.losses.curvature import RowCurvature
from marginfit.problem.losses.power.scalars import unusual, usual_marginal, usual_slack_at
from marginfit.runtime.arrays import EPSILON, Floats, Indices
from marginfit.runtime.elementary import power
from marginfit.runtime.jit import helper, kernel

# A flat stretch of intercepts is looked for among this many of the nearest kinks.
_NEARBY_KINKS = 128
# A perfect fit may miss by this many roundings of a score. In usual targets, a score counts as at
# most the first of these, and its columns' origins as at most the second.
_ROUNDINGS, _WIDEST_SPREAD, _FARTHEST_ORIGIN = 64.0, 100.0, 1e4


@dataclass(frozen=True)
class PowerLoss:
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
    def score_shape(self) -> tuple[int, ...]:
        return ()

    @cached_property
    def is_least_squares(self) -> bool:
        return self.p == 2.0 and np.array_equal(self.lower, self.upper)

    @cached_property
    def is_hinge(self) -> bool:
        return math.isinf(self.lower[0]) or math.isinf(self.upper[0])

    @cached_property
    def shared_interval(self) -> tuple[float, float]:
        """The ends of the scores that suit every row; they are crossed if there is none."""
        return float(self.lower.max()), float(self.upper.min())

    @cached_property
    def extent(self) -> float:
        """The size of the scores that the loss asks for."""
        return 1.0 if self.is_hinge else float(max(-self.lower.min(), self.upper.max()))

    @cached_property
    def typical_slack(self) -> float:
        """The mean slack at scores of zero, which sets the scale of the problem."""
        return 1.0 if self.is_hinge else float(self.slack(0.0 * self.cost).mean()) or 1.0

    def sides(self) -> list[tuple[Floats, Floats]]:
        """The loss as a sum of hinges: (signs, ends), with slacks max(0, sign · (end − z))."""
        if self.is_hinge:
            is_floor = np.isfinite(self.lower)
            return [(2.0 * is_floor - 1.0, np.where(is_floor, self.lower, self.upper))]
        ones = np.ones_like(self.cost)
        return [(ones, self.lower), (-ones, self.upper)]

    def narrowed(self, margin: float) -> PowerLoss:
        """With both ends of each interval moved inwards, where it is wide enough."""
        inset = np.where(self.upper - self.lower > 4.0 * margin, margin, 0.0)
        return PowerLoss(self.lower + inset, self.upper - inset, self.cost, self.p)

    def take(self, rows: Indices) -> PowerLoss:
        return PowerLoss(self.lower[rows], self.upper[rows], self.cost[rows], self.p)

    def slack(self, scores: Floats) -> Floats:
        slack: Floats = np.maximum(np.maximum(self.lower - scores, scores - self.upper), 0.0)
        return slack

    def value(self, scores: Floats) -> float:
        return self.expand(scores).value

    def expand(self, scores: Floats) -> Expansion:
        return Expansion.of_rows(*self._terms(scores))

    @by_rows("sum", "rows", "rows")
    def _terms(self, scores: Floats) -> tuple[float, Floats, Floats]:
        duals, curvature = np.empty_like(scores), np.empty_like(scores)
        value = _expand(
            self.p, unusual(self.p), scores, self.lower, self.upper, self.cost, duals, curvature
        )
        return value, duals, curvature

    @by_rows("sum")
    def dual_value(self, duals: Floats) -> float:
        """Σ βᵢ·(the end of the interval that it pulls towards) − φᵢ(|βᵢ|)."""
        return _dual_value(self.p, unusual(self.p), duals, self.lower, self.upper, self.cost)

    @by_rows("rows")
    def clip(self, duals: Floats) -> Floats:
        clipped = np.empty_like(duals)
        _clip(self.p, duals, self.lower, self.upper, self.cost, clipped)
        return clipped

    def room(self, duals: Floats) -> RowCurvature:
        if self.is_least_squares:
            return RowCurvature(self.cost)
        # Zero is an edge of the domain for a hinge, and a kink of the dual for a tube.
        size = np.abs(duals)
        return RowCurvature(np.minimum(size, self.cost - size) if self.p == 1.0 else size)

    def highest_perfect_level(self, target_offset: float) -> float:
        """No fit with a higher value passes ``fits_to_rounding``."""
        size = 4.0 * abs(target_offset) + 2.0 * _FARTHEST_ORIGIN * self.extent
        return float(self.cost.sum() * np.float64(EPSILON * size) ** self.p)

    def fits_to_rounding(self, scores: Floats, target_offset: float, origin: float) -> bool:
        """Whether each row's slack is within the rounding of its own score, whatever it costs.

        A score is as large as its target, or as the usual one; an outlier excuses no other row.
        ``origin`` is the size of the terms that centring the columns took out of it.
        """
        middle, usual = 0.0, 1.0
        if not self.is_hinge:
            targets = np.concatenate(each_block(_some_targets, self.lower, self.upper))
            apart = np.abs(targets - (middle := float(np.median(targets))))
            usual = float(np.median(apart[apart > 0.0])) if apart.any() else self.extent
            usual = min(self.extent, _WIDEST_SPREAD * usual) or self.extent
        rounding = _ROUNDINGS * usual + min(2.0 * origin, _FARTHEST_ORIGIN * usual)
        return self._count_misfits(middle, target_offset, rounding, scores) == 0

    @by_rows("sum")
    def _count_misfits(self, middle: float, offset: float, rounding: float, scores: Floats) -> int:
        nearest = np.clip(scores, self.lower, self.upper)
        own = np.maximum(_ROUNDINGS * np.abs(nearest - middle), rounding)
        allowed = EPSILON * (own + 2.0 * np.abs(nearest + offset))
        return len(scores) - int(np.count_nonzero(np.abs(scores - nearest) <= allowed))

    def shift_to_middle(self, scores: Floats) -> float:
        if self.is_least_squares:
            return 0.0
        starts, ends = self.lower - scores, self.upper - scores
        if (low := starts.max()) <= (high := ends.min()):
            return float(low + high) / 2.0 if math.isfinite(low + high) else 0.0
        if self.p > 1.0:
            return 0.0
        # At p = 1 the loss is piecewise linear in the shift, and each kink adds cᵢ to its slope.
        sides = [(signs, ends - scores) for signs, ends in self.sides()]
        parts = [part for _, kinks in sides for part in each_block(_nearest, self.cost, kinks)]
        reach = min(part[0] for part in parts)
        kinks, rises = (np.concatenate([part[k] for part in parts]) for k in (1, 2))
        near = np.flatnonzero(np.abs(kinks) <= reach)
        near = near[np.argsort(kinks[near])]
        rising = sum(self.cost @ ((at < -reach) & (signs < 0.0)) for signs, at in sides)
        falling = sum(self.cost @ ((at >= -reach) & (signs > 0.0)) for signs, at in sides)
        slopes = rising - falling + np.cumsum(rises[near])[:-1]
        flat = np.flatnonzero(np.abs(slopes) <= 32.0 * EPSILON * falling)
        return float(kinks[near[flat[0]]] + kinks[near[flat[-1] + 1]]) / 2.0 if flat.size else 0.0


def _some_targets(lower: Floats, upper: Floats) -> Floats:
    stride = 1 + len(lower) // 1000
    return (lower[::stride] + upper[::stride]) / 2.0


def _nearest(cost: Floats, kinks: Floats) -> tuple[float, Floats, Floats]:
    """A distance from zero, every distinct kink within it, and the total cost of each."""
    distance, reach = np.abs(kinks), math.inf
    if len(kinks) > _NEARBY_KINKS:
        reach = np.partition(distance, _NEARBY_KINKS)[_NEARBY_KINKS]
    near = np.flatnonzero(distance <= reach)
    distinct, which = np.unique(kinks[near], return_inverse=True)
    return reach, distinct, np.bincount(which, cost[near]).astype(np.float64)


@helper
def shortfall(score: float, lower: float, upper: float) -> float:
    """The signed step from a score to its interval."""
    return min(max(score, lower), upper) - score


@kernel
def _expand(
    p: float,
    unusual_p: float | None,
    z: Floats,
    lower: Floats,
    upper: Floats,
    cost: Floats,
    duals: Floats,
    bend: Floats,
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
        bend[i] = p * (p - 1.0) * cost[i] * ratio if is_curved else 0.0
    return total


@kernel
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


@kernel
def _clip(p: float, duals: Floats, lower: Floats, upper: Floats, cost: Floats, out: Floats) -> None:
    reach = 1.0 if p == 1.0 else math.inf
    for i in range(duals.size):
        box = reach * cost[i]
        least = -box if upper[i] < math.inf else 0.0
        most = box if lower[i] > -math.inf else 0.0
        out[i] = min(max(duals[i], least), most)
