"""Half the deviance of a Tweedie distribution with a log link, from Poisson's to the Gamma.

With a = 1 − q, b = 2 − q for the power q, and u the score less log y, a row's loss is
yᵇ (g(bu)/b − g(au)/a), where g(t) = eᵗ − 1 − t. Neither term is negative, so nothing cancels
however large y is. Where y = 0 the loss is eᵇᶻ/b.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from marginfit.problem.losses.base import Margins, RowLoss
from marginfit.problem.losses.curvature import DiagonalCurvature
from marginfit.problem.losses.slack import log_prox_start, log_prox_step
from marginfit.runtime.arrays import EPSILON, Floats, Mask
from marginfit.runtime.cached import cached_property
from marginfit.runtime.elementary import exp, log, log1p
from marginfit.runtime.jit import helper
from marginfit.runtime.threads import by_rows

_BATCH, _MAX_NEWTON_STEPS = 256, 60
# Below this size, g(t) is summed as a series.
_SMALL, _SERIES = 0.03, tuple(1.0 / math.factorial(k) for k in range(8, 1, -1))
# A perfect fit may miss by this many roundings of a score, whose size counts up to the second.
ROUNDINGS, LARGEST_SCORE = 64.0, 1e3


@dataclass(frozen=True)
class TweedieLoss(RowLoss):
    """u = z − centre. Where y = 0, ``centre`` and ``scale`` are as if y were 1."""

    centre: Floats  # log y, less the row's offset
    scale: Floats  # c yᵇ
    is_positive: Mask
    cost: Floats
    power: float
    target_rounding: float = 0.0

    @classmethod
    def of(cls, targets: Floats, cost: Floats, power: float, offset: Floats | None) -> TweedieLoss:
        sizes = np.where(is_positive := targets > 0.0, targets, 1.0)
        centre = logs = np.log(sizes)
        if offset is not None:
            centre = logs - offset
            logs = np.abs(logs) + np.abs(centre) * is_positive
        rounding = EPSILON * math.sqrt(np.vdot(logs, logs) / len(logs))
        return cls(centre, cost * sizes ** (2.0 - power), is_positive, cost, float(power), rounding)

    def pulls(self, low: float, top: float) -> tuple[float, float]:
        """The sums that pull a common score up and down, which are equal at the best one.

        Measured from the least and the greatest centre, neither sum overflows.
        """
        a, b = 1.0 - self.power, 2.0 - self.power
        rising = self._positive_scale @ np.exp(a * (top - self.centre))
        return float(rising), float(self.scale @ np.exp(b * (low - self.centre)))

    def measured_from(self, origin: float) -> TweedieLoss:
        return replace(self, centre=self.centre - origin)

    def derivatives(self, scores: Floats) -> tuple[float, Floats, Floats]:
        duals, curvature = np.empty_like(scores), np.empty_like(scores)
        a, b = 1.0 - self.power or None, 2.0 - self.power or None  # Numba drops a term of None
        rows = scores, self.centre, self.scale, self.is_positive, duals, curvature
        return _expand(a, b, *rows), duals, curvature

    def dual_value(self, duals: Floats) -> float:
        """Σ β·centre, plus for each row the least that its loss and βu can sum to."""
        rows = duals, self.centre, self.scale, self.is_positive
        if self.power in (1.0, 2.0):
            return _entropy(self.power == 1.0, *rows)
        return _dual_between(1.0 - self.power, 2.0 - self.power, *rows)

    def dual_domain(self) -> tuple[Floats | float, Floats | float]:
        return self._domain

    def distance_to_bound(self, duals: Floats) -> DiagonalCurvature:
        if self.power == 2.0:
            return DiagonalCurvature(self.scale + duals)
        size = -duals if self.power == 1.0 else np.abs(duals)
        return DiagonalCurvature(self._positive_scale + size)

    def lipschitz(self, value: float) -> float:
        """Since eᵗ ≤ 2 g(t) + 4."""
        return 2.0 * value + 4.0 * self._total_scale

    def margins(self, duals: Floats) -> Margins:
        """Only rows with y = 0 may score ever lower (Santos Silva and Tenreyro, 2010)."""
        falls = -sp.eye_array(len(duals), format="csr")
        return Margins(falls, np.where(self.is_positive, np.inf, -duals))

    def highest_perfect_level(self, origin: float) -> float:
        return self._total_scale * (ROUNDINGS * EPSILON * LARGEST_SCORE) ** 2

    def fits_to_rounding(self, scores: Floats, origin: float, centring: float) -> bool:
        size = 1.0 + abs(origin) + centring
        allowed = ROUNDINGS * EPSILON * np.minimum(size + np.abs(self.centre), LARGEST_SCORE)
        return bool((self.is_positive & (np.abs(scores - self.centre) <= allowed)).all())

    @cached_property
    def _total_scale(self) -> float:
        return float(self.scale.sum())

    @cached_property
    def _positive_scale(self) -> Floats:
        return self.scale * self.is_positive

    @cached_property
    def _domain(self) -> tuple[Floats | float, Floats | float]:
        if self.power == 2.0:
            return -self.scale, math.inf
        if self.power == 1.0:
            return -math.inf, self._positive_scale
        return -math.inf, np.where(self.is_positive, math.inf, 0.0)


@helper
def exp_and_rest(t: float) -> tuple[float, float]:
    """eᵗ and g(t)."""
    whole, series = exp(t), 0.0
    for coefficient in _SERIES:
        series = series * t + coefficient
    return whole, series * t * t if abs(t) < _SMALL else whole - 1.0 - t


@helper
def _row(
    a: float | None, b: float | None, u: float, is_positive: bool
) -> tuple[float, float, float]:
    """A row's loss, dual variable and curvature, over its scale."""
    value, dual, curvature = 0.0, -u, 0.0
    if a is not None:
        whole, rest = exp_and_rest(a * u)
        value, dual, curvature = rest * (-1.0 / a), rest - u, -a * whole
    if b is not None:
        whole, rest = exp_and_rest(b * u)
        value = value + rest * (1.0 / b) if is_positive else whole * (1.0 / b)
        dual = dual - rest if is_positive else -whole
        curvature = b * whole + (curvature if is_positive else 0.0)
    return value, dual, curvature


@by_rows(8)
def _expand(
    a: float | None, b: float | None, z: Floats, centre: Floats, scale: Floats, is_positive: Mask,
    duals: Floats, curvature: Floats,
) -> float:  # fmt: skip
    total = 0.0
    for i in range(z.size):
        value, dual, second = _row(a, b, z[i] - centre[i], is_positive[i])
        total += scale[i] * value
        duals[i], curvature[i] = scale[i] * dual, scale[i] * second
    return total


@helper
def row_entropy(excess: float, is_positive: bool) -> float:
    """s − (1 + s) log(1 + s), and where y = 0, s − s log s."""
    ratio = max(excess + is_positive, 0.0)
    lost = excess - (ratio - 1.0) if is_positive & (ratio > 0.5) else 0.0  # by rounding 1 + s
    return excess - ratio * log(ratio) - lost


@by_rows(8)
def _entropy(
    is_poisson: bool, duals: Floats, centre: Floats, scale: Floats, is_positive: Mask
) -> float:
    total, sign = 0.0, -1.0 if is_poisson else 1.0
    for i in range(duals.size):
        own = row_entropy(sign * duals[i] / scale[i], is_positive[i])
        total += duals[i] * centre[i] + scale[i] * own
    return total


@by_rows(60)
def _dual_between(
    a: float,
    b: float,
    duals: Floats,
    centre: Floats,
    scale: Floats,
    is_positive: Mask,
) -> float:
    """For 1 < q < 2. The best u solves eᵃᵘ − eᵇᵘ = s, for s = β/scale.

    With ξ = exp(−|u|) that reads ξ + |s| ξʳ = 1, the equation of a power's prox, where r is −a
    for s > 0 and otherwise b.
    """
    total, log_size, exponent, root = 0.0, np.empty(_BATCH), np.empty(_BATCH), np.empty(_BATCH)
    for batch in range((duals.size + _BATCH - 1) // _BATCH):
        first = batch * _BATCH
        count = min(_BATCH, duals.size - first)
        for t in range(count):
            i = np.uint64(first + t)
            log_size[t] = log(abs(duals[i]) / scale[i])
            exponent[t] = 1.0 + (-a if duals[i] > 0.0 else b)
            root[t] = log_prox_start(0.0, log_size[t], exponent[t])
        if a == -b:  # at q = 1.5 it is a quadratic in √ξ
            for t in range(count):
                half = abs(duals[np.uint64(first + t)]) / (2.0 * scale[np.uint64(first + t)])
                root[t] = -2.0 * log1p(half + half * half / (1.0 + math.sqrt(1.0 + half * half)))
        # A whole batch steps together, which vectorises.
        for _ in range(0 if a == -b else _MAX_NEWTON_STEPS):
            moving = 0
            for t in range(count):
                fall = log_prox_step(root[t], 0.0, log_size[t], exponent[t])
                root[t] -= fall
                moving += fall > 1e-5 * -root[t]
            if moving == 0:
                break
        for t in range(count):
            i = np.uint64(first + t)
            u = (root[t] if duals[i] > 0.0 else -root[t]) if is_positive[i] else log_size[t] / b
            total += scale[i] * _row(a, b, u, is_positive[i])[0] + duals[i] * (u + centre[i])
    return total
