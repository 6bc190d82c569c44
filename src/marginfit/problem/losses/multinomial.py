"""The cross-entropy of a softmax, for three classes or more."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, xlog1py

from marginfit.matrix.blockwise import by_rows
from marginfit.problem.losses.base import Expansion, RowLoss
from marginfit.problem.losses.curvature import SoftmaxCurvature
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.cached import cached_property


@dataclass(frozen=True)
class MultinomialLoss(RowLoss):
    """f(Z) = Σ cᵢ (log Σₖ exp Zᵢₖ − Z at the label). Its dual variables are c (Y − Q).

    The label's probability is always handled as 1 less the others, which keeps the digits of a
    row that is nearly certain.
    """

    labels: Indices
    n_classes: int
    cost: Floats

    @property
    def score_shape(self) -> tuple[int, ...]:
        return (self.n_classes,)

    @cached_property
    def _own(self) -> tuple[Indices, Indices]:
        return np.arange(len(self.labels)), self.labels

    @property
    def ignores_common_shift(self) -> bool:
        return True

    def expand(self, scores: Floats) -> Expansion:
        value, duals, probabilities = super().expand(scores)
        return Expansion(value, duals, SoftmaxCurvature(self.cost, probabilities.diagonal))

    def derivatives(self, scores: Floats) -> tuple[float, Floats, Floats]:
        """The probabilities stand for the second derivative."""
        top = self._own[0], scores.argmax(axis=1)
        behind = scores - scores[top][:, None]
        odds = np.exp(behind)
        odds[top] = 0.0
        rest = np.einsum("ik->i", odds)
        value = float(self.cost @ (np.log1p(rest) - behind[self._own]))
        odds[top] = 1.0
        odds /= (1.0 + rest)[:, None]
        return value, self._duals_of(odds), odds

    def dual_sum(self, duals: Floats) -> float:
        """The entropy Σ cᵢ H(qᵢ)."""
        rivals, total = self._rivals(duals)
        return float(self.cost @ (entr(rivals).sum(axis=1) - xlog1py(1.0 - total, -total)))

    @by_rows("rows")
    def clip(self, duals: Floats) -> Floats:
        return self._duals_of(self._rivals(duals)[0])

    def distance_to_bound(self, duals: Floats) -> SoftmaxCurvature:
        return SoftmaxCurvature(self.cost, self._probabilities(duals))

    def separates(self, scores: Floats) -> bool:
        return self._count_close_rivals(scores) == 0

    def lipschitz(self, value: float) -> float:
        return self.total_cost

    @by_rows("rows")
    def _probabilities(self, duals: Floats) -> Floats:
        probabilities, total = self._rivals(duals)
        probabilities[self._own] = 1.0 - total
        return probabilities

    @by_rows("sum")
    def _count_close_rivals(self, scores: Floats) -> int:
        """How many scores of a wrong class are as high as that of the label."""
        return int(np.count_nonzero(scores >= scores[self._own][:, None])) - len(scores)

    def _rivals(self, duals: Floats) -> tuple[Floats, Floats]:
        """The probabilities of the wrong classes, made valid, and their sum in each row."""
        rivals = np.maximum(duals / -self.cost[:, None], 0.0)
        rivals[self._own] = 0.0
        total = np.einsum("ik->i", rivals)
        rivals /= np.maximum(total, 1.0)[:, None]
        return rivals, np.minimum(total, 1.0)

    def _duals_of(self, probabilities: Floats) -> Floats:
        duals: Floats = probabilities * -self.cost[:, None]
        duals[self._own] = 0.0
        duals[self._own] = -np.einsum("ik->i", duals)
        return duals
