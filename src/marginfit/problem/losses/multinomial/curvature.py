"""The curvature of the multinomial loss, which ties the scores of a row together."""

from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from marginfit.matrix.columns import gram_of_scaled
from marginfit.matrix.design import Design
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.threads import by_rows
from marginfit.runtime.vectors import contiguous

# With up to this many columns, or on a small X, a Gram matrix for each pair of classes is
# mostly overhead.
_FEW_COLUMNS = 16
_TILE_ENTRIES = 2**16


@dataclass(frozen=True)
class SoftmaxCurvature(Curvature):
    """c (diag q − qqᵀ) for each row, where q holds its class probabilities."""

    cost: Floats
    probabilities: Floats

    @property
    def ignores_common_shift(self) -> bool:
        return True

    @property
    def as_covariance(self) -> tuple[Floats, Floats]:
        return self.cost, self.probabilities

    @cached_property
    def diagonal(self) -> Floats:
        _diagonal(self.cost, self.probabilities, diagonal := np.empty(self.probabilities.shape))
        return diagonal

    def apply(self, change: Floats) -> Floats:
        result = np.empty(change.shape, change.dtype)
        _apply(self.cost, self.probabilities, contiguous(change), result)
        return result

    def along(self, duals: Floats, change: Floats) -> tuple[float, float]:
        return _along(self.cost, self.probabilities, contiguous(duals), contiguous(change))

    def hessian(self, design: Design, *, rough: bool = False) -> Floats:
        """Each class's own block is minus the sum of those that tie it to the others."""
        shares = self.probabilities
        width, n_classes = design.n_columns, shares.shape[1]
        blocks = np.zeros((n_classes, width, n_classes, width))
        if width <= _FEW_COLUMNS or shares.size * width <= 2 * _TILE_ENTRIES:
            flat, height = blocks.reshape(width * n_classes, -1), 1 + _TILE_ENTRIES // n_classes
            for first in range(0, len(shares), height):
                rows = slice(first, first + height)
                columns = design.dense_rows(first, rows.stop).T.copy() * np.sqrt(self.cost[rows])
                tile = (shares[rows].T.copy()[:, None] * columns).reshape(len(flat), -1)
                flat -= tile @ tile.T
        else:
            for k, m in combinations(range(n_classes), 2):
                gram = design.gram(self.cost * shares[:, k] * shares[:, m], rough=rough)
                blocks[k, :, m] = blocks[m, :, k] = -gram
        own = np.arange(n_classes)
        blocks[own, :, own] = 0.0
        blocks[own, :, own] = -blocks.sum(axis=0).swapaxes(0, 1)
        return blocks.transpose(1, 0, 3, 2).reshape(width * n_classes, width * n_classes)

    def hessian_of(self, design: Design, entries: Indices, *, rough: bool = False) -> Floats:
        """One Gram matrix for each class, less one of all the columns times their probabilities."""
        columns, classes = np.divmod(entries, self.probabilities.shape[1])
        if design.n_rows * max(len(entries), design.n_columns) <= 2 * _TILE_ENTRIES:
            return self._hessian_of_tile(design.dense_rows(0, design.n_rows), columns, classes)
        places = [np.flatnonzero(classes == k) for k in range(self.probabilities.shape[1])]
        by_class, order = contiguous(self.probabilities.T), np.concatenate(places)
        scaled = [columns[own] for own in places], np.sqrt(self.cost) * by_class
        hessian = np.empty((len(entries),) * 2)
        hessian[np.ix_(order, order)] = -gram_of_scaled(design, *scaled, rough=rough)
        # Each class's own block is taken apart, so that no q(1 − q) cancels when q is near 1.
        for own, shares in zip(places, by_class, strict=True):
            part = design.take_columns(columns[own])
            hessian[np.ix_(own, own)] = part.gram(self.cost * shares * (1.0 - shares), rough=rough)
        return hessian

    def _hessian_of_tile(self, tile: Floats, columns: Indices, classes: Indices) -> Floats:
        """The same in few calls, for a small X."""
        order, by_class = classes.argsort(kind="stable"), self.probabilities.T.copy()
        lines = tile.T[columns[order]] * np.sqrt(self.cost)
        scaled = lines * by_class[classes[order]]
        hessian, back = -(scaled @ scaled.T), order.argsort()
        edges = np.bincount(classes + 1, minlength=len(by_class) + 1).cumsum().tolist()
        for (a, b), rest in zip(pairwise(edges), 1.0 - by_class, strict=True):
            hessian[a:b, a:b] = (scaled[a:b] * rest) @ lines[a:b].T
        return np.asarray(hessian.take(back, axis=0).take(back, axis=1))


@by_rows(2)
def _diagonal(cost: Floats, shares: Floats, diagonal: Floats) -> None:
    for i in range(len(shares)):
        for k in range(shares.shape[1]):
            diagonal[i, k] = cost[i] * shares[i, k] * (1.0 - shares[i, k])


@by_rows(3)
def _apply(cost: Floats, shares: Floats, change: Floats, result: Floats) -> None:
    for i in range(len(change)):
        mean = 0.0
        for k in range(change.shape[1]):
            mean += shares[i, k] * change[i, k]
        for k in range(change.shape[1]):
            result[i, k] = cost[i] * shares[i, k] * (change[i, k] - mean)


@by_rows(3, returns_pair=True)
def _along(cost: Floats, shares: Floats, duals: Floats, change: Floats) -> tuple[float, float]:
    slope, second = 0.0, 0.0
    for i in range(len(change)):
        mean, variance = 0.0, 0.0
        for k in range(change.shape[1]):
            mean += shares[i, k] * change[i, k]
            slope -= duals[i, k] * change[i, k]
        for k in range(change.shape[1]):
            variance += shares[i, k] * (change[i, k] - mean) ** 2
        second += cost[i] * variance
    return slope, second
