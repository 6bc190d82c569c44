"""The logistic loss, for two classes."""

from dataclasses import dataclass

import numpy as np

from marginfit.matrix.blockwise import by_rows
from marginfit.problem.losses.base import Expansion
from marginfit.problem.losses.curvature import RowCurvature
from marginfit.runtime.arrays import Floats
from marginfit.runtime.elementary import exp, log, log1p
from marginfit.runtime.jit import kernel


@dataclass(frozen=True, slots=True)
class LogisticLoss:
    """f(z) = Σ cᵢ log(1 + exp(−yᵢzᵢ)) for labels y = ±1."""

    signs: Floats
    cost: Floats

    @property
    def score_shape(self) -> tuple[int, ...]:
        return ()

    def value(self, scores: Floats) -> float:
        return self.expand(scores).value

    def expand(self, scores: Floats) -> Expansion:
        return Expansion.of_rows(*self._terms(scores))

    @by_rows("sum", "rows", "rows")
    def _terms(self, scores: Floats) -> tuple[float, Floats, Floats]:
        duals, curvature = np.empty_like(scores), np.empty_like(scores)
        value = _expand(scores, self.signs, self.cost, duals, curvature)
        return value, duals, curvature

    @by_rows("sum")
    def dual_value(self, duals: Floats) -> float:
        """The entropy Σ cᵢ H(αᵢ/cᵢ)."""
        return _entropy(duals, self.cost)

    def clip(self, duals: Floats) -> Floats:
        clipped: Floats = self.signs * np.minimum(np.maximum(duals * self.signs, 0.0), self.cost)
        return clipped

    def room(self, duals: Floats) -> RowCurvature:
        size = np.abs(duals)
        return RowCurvature(size * (1.0 - size / self.cost))

    def separates(self, scores: Floats) -> bool:
        return bool((self.signs * scores).min() > 0.0)

    def shift_to_middle(self, scores: Floats) -> float:
        return 0.0


@kernel
def _expand(z: Floats, signs: Floats, cost: Floats, duals: Floats, bend: Floats) -> float:
    total = 0.0
    for i in range(z.size):
        margin = signs[i] * z[i]
        odds = exp(-abs(margin))
        likelier = 1.0 / (1.0 + odds)
        total += cost[i] * (max(-margin, 0.0) + log1p(odds))
        duals[i] = signs[i] * cost[i] * likelier * (odds if margin > 0.0 else 1.0)
        bend[i] = cost[i] * odds * likelier * likelier
    return total


@kernel
def _entropy(duals: Floats, cost: Floats) -> float:
    total = 0.0
    for i in range(duals.size):
        share = abs(duals[i]) / cost[i]
        rarer = max(min(share, 1.0 - share), 0.0)
        total -= cost[i] * (rarer * log(rarer) + (1.0 - rarer) * log1p(-rarer))
    return total
