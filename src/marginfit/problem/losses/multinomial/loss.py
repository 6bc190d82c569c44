"""The multinomial loss. Each loop takes a tile of rows at a time, so that exp and log vectorise."""

from dataclasses import dataclass

import numpy as np

from marginfit.problem.losses.base import Expansion, Margins, RowLoss
from marginfit.problem.losses.multinomial.curvature import SoftmaxCurvature
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.elementary import exp, log, log1p
from marginfit.runtime.jit import helper
from marginfit.runtime.threads import by_rows
from marginfit.runtime.vectors import contiguous

_TILE = 64
_PADDED_TILE = _TILE + 8  # keeps the lines of a tile apart in the cache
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
        value, duals, probabilities = self.derivatives(scores)
        return Expansion(value, duals, SoftmaxCurvature(self.cost, probabilities))

    def value(self, scores: Floats) -> float:
        return _expand(self.labels, self.cost, None, None, contiguous(scores))

    def derivatives(self, scores: Floats) -> tuple[float, Floats, Floats]:
        """The probabilities stand for the second derivative."""
        duals, shares = np.empty(scores.shape), np.empty(scores.shape)
        return _expand(self.labels, self.cost, duals, shares, contiguous(scores)), duals, shares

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
def _expand(
    labels: Indices, cost: Floats, duals: Floats | None, shares: Floats | None, scores: Floats
) -> float:
    """A tile has a line for each class, since a loop over the classes of one row is too short."""
    total, (n_rows, width) = 0.0, scores.shape
    tile = np.empty((width + 3, _PADDED_TILE))
    tops, owns, others = tile[width], tile[width + 1], tile[width + 2]
    for first in range(0, n_rows, _TILE):
        count, run = min(_TILE, n_rows - first), scores[first:]
        own_labels, own_cost = labels[first:], cost[first:]
        for t in range(count):
            tops[t], others[t] = run[t, 0], 0.0
        for k in range(width):
            for t in range(count):
                tile[k, t] = run[t, k]
            for t in range(count):
                tops[t] = tile[k, t] if tile[k, t] > tops[t] else tops[t]
        for k in range(width):
            for t in range(count):
                tile[k, t] = exp(tile[k, t] - tops[t])
        for t in range(count):
            label = np.uint64(own_labels[t])
            total += own_cost[t] * _difference(tops[t], run[t, label])
            owns[t], tile[label, t] = tile[label, t], 0.0
        for k in range(width):
            for t in range(count):
                others[t] += tile[k, t]
        for t in range(count):
            # Where the label is not the likeliest class, the loss is too large to mind a rounding.
            rest = others[t] if owns[t] == 1.0 else max(others[t] + owns[t] - 1.0, 0.0)
            total += own_cost[t] * log1p(rest)
        if duals is not None and shares is not None:
            for t in range(count):
                i, label = np.uint64(first + t), np.uint64(own_labels[t])
                scale, price = 1.0 / (others[t] + owns[t]), cost[i]
                for k in range(width):
                    shares[i, k] = share = tile[k, t] * scale
                    duals[i, k] = -price * share
                shares[i, label], duals[i, label] = owns[t] * scale, price * (others[t] * scale)
    return total


@helper
def _difference(top: float, own: float) -> float:
    """Taken before any sum, which the loop around it would be free to reorder."""
    return top - own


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
