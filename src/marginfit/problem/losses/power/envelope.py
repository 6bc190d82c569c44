"""The Moreau envelope of a power loss: the smooth function of the method of multipliers."""

import math
from dataclasses import dataclass

import numpy as np

from marginfit.problem.losses.base import Expansion
from marginfit.problem.losses.curvature import DiagonalCurvature
from marginfit.problem.losses.slack import log_prox_start, log_prox_step, shortfall
from marginfit.runtime.arrays import Floats
from marginfit.runtime.elementary import exp, log
from marginfit.runtime.threads import by_rows

_BATCH = 256
_MAX_NEWTON_STEPS = 60


@dataclass(frozen=True, slots=True)
class Envelope:
    """min over u of f(u) + Σ σcᵢ (uᵢ − zᵢ + shiftᵢ)² / 2.

    With a shift of βᵢ/(σcᵢ) for the optimal multipliers β, it has the loss's own minimiser.
    """

    lower: Floats
    upper: Floats
    cost: Floats
    p: float
    sigma: float
    shift: Floats
    sides: tuple[float, float] = (1.0, 1.0)  # factors on f, under and over the interval

    def expand(self, scores: Floats) -> Expansion:
        duals, curvature = np.empty_like(scores), np.empty_like(scores)
        rows = scores, self.shift, self.lower, self.upper, self.cost, duals, curvature
        if self.p == 1.0:
            value = _expand_box(self.sigma, *self.sides, *rows)
        else:
            value = _expand_power(self.p, self.sigma, *self.sides, *rows)
        return Expansion(value, duals, DiagonalCurvature(curvature))


@by_rows(4)
def _expand_box(
    sigma: float,
    under: float,
    over: float,
    z: Floats,
    shift: Floats,
    lower: Floats,
    upper: Floats,
    cost: Floats,
    duals: Floats,
    curvature: Floats,
) -> float:
    total = 0.0
    for i in range(z.size):
        step = shortfall(z[i] - shift[i], lower[i], upper[i])
        side = under if step > 0.0 else over
        share = min(sigma * abs(step), side)
        total += cost[i] * share * (abs(step) - share * (0.5 / sigma))
        duals[i] = math.copysign(cost[i] * share, step)
        curved = (share < side) & ((share > 0.0) | (lower[i] == upper[i]))
        curvature[i] = sigma * cost[i] if curved else 0.0
    return total


@by_rows(60)
def _expand_power(
    p: float,
    sigma: float,
    under: float,
    over: float,
    z: Floats,
    shift: Floats,
    lower: Floats,
    upper: Floats,
    cost: Floats,
    duals: Floats,
    curvature: Floats,
) -> float:
    step, log_v = np.empty(_BATCH), np.empty(_BATCH)
    log_k, log_slack = np.empty(_BATCH), np.empty(_BATCH)
    total, log_under, log_over = 0.0, math.log(under * p / sigma), math.log(over * p / sigma)
    for batch in range((z.size + _BATCH - 1) // _BATCH):
        first = batch * _BATCH
        count = min(_BATCH, z.size - first)
        for t in range(count):
            i = np.uint64(first + t)
            step[t] = shortfall(z[i] - shift[i], lower[i], upper[i])
            log_v[t] = log(abs(step[t]) if step[t] != 0.0 else 1.0)
            log_k[t] = log_under if step[t] > 0.0 else log_over
            log_slack[t] = log_prox_start(log_v[t], log_k[t], p)
        for _ in range(_MAX_NEWTON_STEPS):  # a whole batch steps together, which vectorises
            moving = 0
            for t in range(count):
                fall = log_prox_step(log_slack[t], log_v[t], log_k[t], p)
                log_slack[t] -= fall
                moving += fall > 1e-7
            if moving == 0:
                break
        for t in range(count):
            i = np.uint64(first + t)
            slack = exp(log_slack[t])
            rest = exp(log_k[t] + (p - 1.0) * log_slack[t]) if step[t] != 0.0 else 0.0
            own, rate = sigma * cost[i], (p - 1.0) * rest
            total += own * rest * (slack / p + 0.5 * rest)
            duals[i] = math.copysign(own * rest, step[t])
            curvature[i] = own * rate / (slack + rate) if rate > 0.0 else 0.0
    return total
