"""The multinomial loss. Each loop takes a tile of rows at a time, so that exp and log vectorise."""

from dataclasses import dataclass

import numpy as np

from marginfit.problem.losses.base import Expansion, Margins, RowLoss
from marginfit.problem.losses.multinomial.curvature import SoftmaxCurvature
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.elementary import exp, log, log1p
from marginfit.runtime.threads import by_rows
from marginfit.runtime.vectors import contiguous

_TILE = 64
_WORK_PER_SCORE = 8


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

    @property
    def ignores_common_shift(self) -> bool:
        return True

    def expand(self, scores: Floats) -> Expansion:
        value, duals, probabilities = super().expand(scores)
        return Expansion(value, duals, SoftmaxCurvature(self.cost, probabilities.diagonal))

    def derivatives(self, scores: Floats) -> tuple[float, Floats, Floats]:
        """The probabilities stand for the second derivative."""
        duals, shares = np.empty((2, *scores.shape))
        return _expand(contiguous(scores), self.labels, self.cost, duals, shares), duals, shares

    def dual_value(self, duals: Floats) -> float:
        """The entropy Σ cᵢ H(qᵢ)."""
        return _entropy(self.labels, self.cost, contiguous(duals))

    def clip(self, duals: Floats) -> Floats:
        _clip(contiguous(duals), self.labels, self.cost, clipped := np.empty(duals.shape))
        return clipped

    def distance_to_bound(self, duals: Floats) -> SoftmaxCurvature:
        return SoftmaxCurvature(self.cost, self._probabilities(duals))

    def lipschitz(self, value: float) -> float:
        return self.total_cost

    def separates(self, scores: Floats) -> bool:
        own = scores[np.arange(len(scores)), self.labels]
        return int(np.count_nonzero(scores >= own[:, None])) == len(scores)

    def margins(self, duals: Floats) -> Margins:
        """The label's score, less that of each other class."""
        rows, others = np.nonzero(np.arange(self.n_classes) != self.labels[:, None])
        starts = self.n_classes * rows
        pairs = starts + self.labels[rows], starts + others
        return Margins.between(*pairs, duals.size, -duals[rows, others])

    def _probabilities(self, duals: Floats) -> Floats:
        probabilities: Floats = np.divide(duals, -self.cost[:, None], order="C")
        own = np.arange(len(duals)), self.labels
        probabilities[own] = np.maximum(1.0 + probabilities[own], 0.0)
        return probabilities


@by_rows(_WORK_PER_SCORE)
def _expand(scores: Floats, labels: Indices, cost: Floats, duals: Floats, shares: Floats) -> float:
    flat, rests = shares.flat, np.empty(_TILE)
    total, (n_rows, width) = 0.0, scores.shape
    for first in range(0, n_rows, _TILE):
        end = min(first + _TILE, n_rows)
        for t in range(end - first):
            i = np.uint64(first + t)
            top = scores[i, 0]
            for k in range(width):
                top = scores[i, k] if scores[i, k] > top else top
            for k in range(width):
                shares[i, k] = scores[i, k] - top
            total -= cost[i] * shares[i, labels[i]]
        for at in range(np.uint64(first * width), np.uint64(end * width)):
            flat[at] = exp(flat[at])
        for t in range(end - first):
            i = np.uint64(first + t)
            own, others = shares[i, labels[i]], 0.0
            shares[i, labels[i]] = 0.0
            for k in range(width):
                others += shares[i, k]
            # Where the label is not the likeliest class, the loss is too large to mind a rounding.
            rests[t] = others if own == 1.0 else max(others + own - 1.0, 0.0)
            scale = 1.0 / (others + own)
            for k in range(width):
                shares[i, k] *= scale
                duals[i, k] = -cost[i] * shares[i, k]
            shares[i, labels[i]], duals[i, labels[i]] = own * scale, cost[i] * (others * scale)
        for t in range(end - first):
            total += cost[np.uint64(first + t)] * log1p(rests[t])
    return total


@by_rows(_WORK_PER_SCORE)
def _entropy(labels: Indices, cost: Floats, duals: Floats) -> float:
    shares, costs = np.empty(_TILE * duals.shape[1]), np.empty(_TILE * duals.shape[1])
    total, (n_rows, width) = 0.0, duals.shape
    for first in range(0, n_rows, _TILE):
        count = min(_TILE, n_rows - first)
        for t in range(count):
            i, place = np.uint64(first + t), np.uint64(t * width)
            scale = -1.0 / cost[i]
            for k in range(np.uint64(width)):
                shares[place + k], costs[place + k] = max(duals[i, k] * scale, 0.0), cost[i]
        for t in range(count * width):
            total -= costs[t] * shares[t] * log(shares[t])
        for t in range(count):
            shares[t] = min(duals[first + t, labels[first + t]] / cost[first + t], 1.0)
        for t in range(count):
            total -= cost[np.uint64(first + t)] * (1.0 - shares[t]) * log1p(-shares[t])
    return total


@by_rows(3)
def _clip(given: Floats, labels: Indices, cost: Floats, duals: Floats) -> None:
    """The wrong classes get probabilities that sum to at most 1, and the label the rest."""
    for i in range(len(duals)):
        total = 0.0
        for k in range(duals.shape[1]):
            duals[i, k] = 0.0 if (given[i, k] > 0.0) | (k == labels[i]) else given[i, k]
            total -= duals[i, k]
        if total > cost[i]:
            for k in range(duals.shape[1]):
                duals[i, k] *= cost[i] / total
        duals[i, labels[i]] = min(total, cost[i])
