"""The cross-entropy of a softmax, for three classes or more."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import entr, xlog1py

from marginfit.matrix.blockwise import by_rows
from marginfit.problem.losses.base import Expansion
from marginfit.problem.losses.curvature import SoftmaxCurvature
from marginfit.runtime.arrays import Floats, Indices


@dataclass(frozen=True)
class MultinomialLoss:
    """f(Z) = Σ cᵢ (log Σₖ exp Zᵢₖ − Z at the label). The pull is c (Y − Q), with Q ≥ 0.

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

    def value(self, scores: Floats) -> float:
        return self.expand(scores).value

    def expand(self, scores: Floats) -> Expansion:
        value, duals, probabilities = self._terms(scores)
        return Expansion(value, duals, SoftmaxCurvature(self.cost, probabilities))

    @by_rows("sum", "rows", "rows")
    def _terms(self, scores: Floats) -> tuple[float, Floats, Floats]:
        top = self._own[0], scores.argmax(axis=1)
        behind = scores - scores[top][:, None]
        odds = np.exp(behind)
        odds[top] = 0.0
        rest = np.einsum("ik->i", odds)
        value = float(self.cost @ (np.log1p(rest) - behind[self._own]))
        odds[top] = 1.0
        odds /= (1.0 + rest)[:, None]
        return value, self._pull_of(odds), odds

    @by_rows("sum")
    def dual_value(self, duals: Floats) -> float:
        """The entropy Σ cᵢ H(qᵢ)."""
        rivals, total = self._rivals(duals)
        return float(self.cost @ (entr(rivals).sum(axis=1) - xlog1py(1.0 - total, -total)))

    @by_rows("rows")
    def clip(self, duals: Floats) -> Floats:
        return self._pull_of(self._rivals(duals)[0])

    def room(self, duals: Floats) -> SoftmaxCurvature:
        return SoftmaxCurvature(self.cost, self._probabilities(duals))

    def separates(self, scores: Floats) -> bool:
        return self._count_close_rivals(scores) == 0

    def shift_to_middle(self, scores: Floats) -> float:
        return 0.0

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

    def _pull_of(self, probabilities: Floats) -> Floats:
        duals: Floats = probabilities * -self.cost[:, None]
        duals[self._own] = 0.0
        duals[self._own] = -np.einsum("ik->i", duals)
        return duals
