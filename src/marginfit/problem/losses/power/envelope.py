"""The Moreau envelope of a power loss: the smooth function of the method of multipliers."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from marginfit.matrix.blockwise import by_rows, kept
from marginfit.problem.losses.base import Expansion
from marginfit.problem.losses.power.loss import PowerLoss, shortfall
from marginfit.problem.losses.power.scalars import log_prox_start, log_prox_step
from marginfit.runtime.arrays import Floats
from marginfit.runtime.elementary import exp, log
from marginfit.runtime.jit import kernel

_BATCH = 256
_MAX_NEWTON_STEPS = 60


@dataclass(frozen=True, slots=True)
class Envelope:
    """min over u of f(u) + Σ σᵢ (uᵢ − zᵢ + βᵢ/σᵢ)² / 2, with σᵢ = stiffness · cᵢ.

    At the optimal multipliers β it has the loss's own minimiser, whatever the stiffness.
    """

    loss: PowerLoss
    stiffness: float
    lean: Floats  # β/σ

    @classmethod
    def around(cls, loss: PowerLoss, multipliers: Floats, stiffness: float) -> Envelope:
        return cls(loss, stiffness, kept(multipliers / (stiffness * loss.cost)))

    def expand(self, scores: Floats) -> Expansion:
        return Expansion.of_rows(*self._terms(scores))

    @by_rows("sum", "rows", "rows")
    def _terms(self, scores: Floats) -> tuple[float, Floats, Floats]:
        loss, duals, curvature = self.loss, np.empty_like(scores), np.empty_like(scores)
        rows = scores, self.lean, loss.lower, loss.upper, loss.cost, duals, curvature
        if loss.p == 1.0:
            value = _expand_box(self.stiffness, *rows)
        else:
            value = _expand_power(loss.p, self.stiffness, *rows, *np.empty((3, _BATCH)))
        return value, duals, curvature


@kernel
def _expand_box(
    stiffness: float,
    z: Floats,
    lean: Floats,
    lower: Floats,
    upper: Floats,
    cost: Floats,
    duals: Floats,
    bend: Floats,
) -> float:
    total = 0.0
    for i in range(z.size):
        step = shortfall(z[i] - lean[i], lower[i], upper[i])
        share = min(stiffness * abs(step), 1.0)
        total += cost[i] * share * (abs(step) - share * (0.5 / stiffness))
        duals[i] = math.copysign(cost[i] * share, step)
        curved = (share < 1.0) & ((share > 0.0) | (lower[i] == upper[i]))
        bend[i] = stiffness * cost[i] if curved else 0.0
    return total


@kernel
def _expand_power(
    p: float,
    stiffness: float,
    z: Floats,
    lean: Floats,
    lower: Floats,
    upper: Floats,
    cost: Floats,
    duals: Floats,
    bend: Floats,
    step: Floats,
    log_v: Floats,
    log_slack: Floats,
) -> float:
    total, log_k = 0.0, math.log(p / stiffness)
    for batch in range((z.size + _BATCH - 1) // _BATCH):
        first = batch * _BATCH
        count = min(_BATCH, z.size - first)
        for t in range(count):
            i = np.uint64(first + t)
            step[t] = shortfall(z[i] - lean[i], lower[i], upper[i])
            log_v[t] = log(abs(step[t]) if step[t] != 0.0 else 1.0)
            log_slack[t] = log_prox_start(log_v[t], log_k, p)
        for _ in range(_MAX_NEWTON_STEPS):  # a whole batch steps together, which vectorises
            moving = 0
            for t in range(count):
                fall = log_prox_step(log_slack[t], log_v[t], log_k, p)
                log_slack[t] -= fall
                moving += fall > 1e-7
            if moving == 0:
                break
        for t in range(count):
            i = np.uint64(first + t)
            slack = exp(log_slack[t])
            rest = exp(log_k + (p - 1.0) * log_slack[t]) if step[t] != 0.0 else 0.0
            sigma, bent = stiffness * cost[i], (p - 1.0) * rest
            total += sigma * rest * (slack / p + 0.5 * rest)
            duals[i] = math.copysign(sigma * rest, step[t])
            bend[i] = sigma * bent / (slack + bent) if bent > 0.0 else 0.0
    return total
