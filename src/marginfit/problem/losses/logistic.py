"""The logistic loss, for two classes."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from marginfit.problem.losses.base import Margins, RowLoss
from marginfit.problem.losses.curvature import DiagonalCurvature
from marginfit.runtime.arrays import Floats
from marginfit.runtime.elementary import exp, log, log1p
from marginfit.runtime.threads import by_rows


@dataclass(frozen=True)
class LogisticLoss(RowLoss):
    """f(z) = Σ cᵢ log(1 + exp(−yᵢzᵢ)) for labels y = ±1."""

    signs: Floats
    cost: Floats

    def derivatives(self, scores: Floats) -> tuple[float, Floats, Floats]:
        duals, curvature = np.empty_like(scores), np.empty_like(scores)
        return _expand(scores, self.signs, self.cost, duals, curvature), duals, curvature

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


@by_rows(12)
def _expand(z: Floats, signs: Floats, cost: Floats, duals: Floats, curvature: Floats) -> float:
    """In three loops, since the processor overlaps the rows of a short one."""
    total = 0.0
    for i in range(z.size):
        curvature[i] = exp(-abs(z[i]))
    for i in range(z.size):
        total += cost[i] * log1p(curvature[i])
    for i in range(z.size):
        margin, odds = signs[i] * z[i], curvature[i]
        likelier = 1.0 / (1.0 + odds)
        total += cost[i] * max(-margin, 0.0)
        duals[i] = signs[i] * cost[i] * likelier * (odds if margin > 0.0 else 1.0)
        curvature[i] = cost[i] * odds * likelier * likelier
    return total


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
