"""The logistic loss, for two classes."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from marginfit.problem.losses.base import Margins, RowLoss
from marginfit.problem.losses.curvature import DiagonalCurvature
from marginfit.runtime.arrays import Floats
from marginfit.runtime.cached import cached_property
from marginfit.runtime.elementary import exp, log, log1p
from marginfit.runtime.jit import helper
from marginfit.runtime.threads import by_rows


@dataclass(frozen=True)
class LogisticLoss(RowLoss):
    """f(z) = Σ cᵢ log(1 + exp(−yᵢzᵢ)) for labels y = ±1."""

    signs: Floats
    cost: Floats

    def derivatives(self, scores: Floats) -> tuple[float, Floats, Floats]:
        duals, curvature = np.empty_like(scores), np.empty_like(scores)
        value = _expand(self._has_one_cost, scores, self.signs, self.cost, duals, curvature)
        return value, duals, curvature

    def value(self, scores: Floats) -> float:
        space = np.empty_like(scores)
        return _expand(self._has_one_cost, scores, self.signs, self.cost, None, space)

    def dual_value(self, duals: Floats) -> float:
        """The entropy Σ cᵢ H(αᵢ/cᵢ)."""
        return _entropy(duals, self.cost)

    def clip(self, duals: Floats) -> Floats:
        _clip(duals, self.signs, self.cost, clipped := np.empty_like(duals))
        return clipped

    def distance_to_bound(self, duals: Floats) -> DiagonalCurvature:
        size = np.abs(duals)
        return DiagonalCurvature(size * (1.0 - size / self.cost))

    def lipschitz(self, value: float) -> float:
        return self.total_cost

    def separates(self, scores: Floats) -> bool:
        return bool((self.signs * scores).min() > 0.0)

    def margins(self, duals: Floats) -> Margins:
        return Margins(sp.diags_array(self.signs, format="csr"), self.signs * duals)

    @cached_property
    def _has_one_cost(self) -> bool:
        return not np.count_nonzero(self.cost != self.cost[:1])


@by_rows(12)
def _expand(
    has_one_cost: bool, z: Floats, signs: Floats, cost: Floats,
    duals: Floats | None, curvature: Floats,
) -> float:  # fmt: skip
    """In several loops, since the processor overlaps the rows of a short one.

    Four rows of the same cost share a logarithm.
    """
    total, odds = 0.0, curvature
    for i in range(z.size):
        odds[i] = exp(-abs(z[i]))
        total += cost[i] * max(-signs[i] * z[i], 0.0)
    gap = np.uint64(z.size // 4 if has_one_cost else 0)
    for i in range(gap):
        j, k, m = i + gap, i + gap + gap, i + gap + gap + gap
        total += cost[i] * log1p(
            _compound(_compound(odds[i], odds[j]), _compound(odds[k], odds[m]))
        )
    for i in range(np.uint64(4) * gap, np.uint64(z.size)):
        total += cost[i] * log1p(odds[i])
    if duals is not None:
        for i in range(z.size):
            likelier = 1.0 / (1.0 + odds[i])
            duals[i] = signs[i] * cost[i] * likelier * (odds[i] if signs[i] * z[i] > 0.0 else 1.0)
            curvature[i] = cost[i] * odds[i] * likelier * likelier
    return total


@helper
def _compound(first: float, second: float) -> float:
    """(1 + first)(1 + second) − 1, which keeps the digits of tiny terms."""
    return first + second + first * second


@by_rows(12)
def _entropy(duals: Floats, cost: Floats) -> float:
    total = 0.0
    for i in range(duals.size):
        share = abs(duals[i]) / cost[i]
        rarer = max(min(share, 1.0 - share), 0.0)
        total -= cost[i] * (rarer * log(rarer) + (1.0 - rarer) * log1p(-rarer))
    return total


@by_rows(2)
def _clip(duals: Floats, signs: Floats, cost: Floats, clipped: Floats) -> None:
    """Each α = βy lies between 0 and the cost."""
    for i in range(duals.size):
        clipped[i] = signs[i] * min(max(signs[i] * duals[i], 0.0), cost[i])
