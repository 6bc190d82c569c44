"""Each class's own block of the Hessian as a preconditioner, for a softmax on few columns.

There the scores outweigh X. A direction need not be exact, so products with the Hessian are taken
in float32, a tile of rows at a time, and no array of all the scores is written.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled
from marginfit.runtime.threads import checkpoint, in_stripes, sum_of_stripes
from marginfit.runtime.vectors import contiguous
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.conjugate_gradients.preconditioner import (
    Preconditioner,
    with_common_shift,
)
from marginfit.solvers.linear.model import Model

_TILE_SCORES = 2**16
# Smaller probabilities would make slow subnormal numbers.
_LEAST_PROBABILITY = 1e-15
_FLOAT32_JITTER = 1e-6


class _Tile(NamedTuple):
    """Each row of X is a column here."""

    values: Array
    probabilities: Array
    cost: Array
    likeliest: Indices  # each row's class


class SoftmaxBlocks(Preconditioner):
    name = "in float32"
    robustness = Robustness.FIRST_ORDER
    most_products, rounds_products = 100, True

    def __init__(self) -> None:
        self._values: dict[int, Array] = {}  # by their first row

    @staticmethod
    def accepts(problem: LinearProblem) -> bool:
        design, loss = problem.design, problem.loss
        is_softmax = bool(loss.score_shape) and loss.ignores_common_shift
        return (
            is_softmax
            and problem.rows.in_memory is not None
            and design.n_columns <= tuning.MOST_TILED_COLUMNS
        )

    @staticmethod
    def cost(problem: LinearProblem) -> float:
        return costs.passes(problem, tuning.PASSES_IF_TILED)

    def right_side(self, model: Model) -> Floats:
        assert model.curvature.as_covariance is not None
        design, (cost, probabilities) = model.design, model.curvature.as_covariance
        self._norms, self._unit = np.sqrt(design.positive_squares), float(cost.max())
        self._work = 2.0 * probabilities.size * design.n_columns / tuning.HESSIAN_SPEEDUP
        height = 64 + _TILE_SCORES // probabilities.shape[1]
        firsts = range(0, design.n_rows, height)

        def tile(first: int) -> _Tile:
            end = min(first + height, design.n_rows)
            if first not in self._values:
                self._values[first] = _transposed(design.dense_rows(first, end) / self._norms)
            own = np.empty((probabilities.shape[1], end - first), np.float32)
            likeliest = np.empty(end - first, np.intp)
            _transpose_probabilities(probabilities[first:end], own, likeliest)
            own_cost = (cost[first:end] / self._unit).astype(np.float32)
            return _Tile(self._values[first], own, own_cost, likeliest)

        self._tiles: list[_Tile] = []  # the last step's go before the new ones come
        for stripe in in_stripes(lambda a, b: [*map(tile, firsts[a:b])], len(firsts), self._work):
            self._tiles += stripe
        return super().right_side(model)

    def build(self, model: Model) -> float:
        width, ridge = len(self._norms), self._ridge.T / self._norms**2
        by_class, own = contiguous(model.curvature.diagonal.T), np.arange(width)
        blocks = np.array([model.design.gram(each, rough=True) for each in by_class])
        blocks /= np.outer(self._norms, self._norms)
        blocks[:, own, own] += _FLOAT32_JITTER * blocks[:, own, own] + ridge
        roots = np.linalg.inv(np.linalg.cholesky(blocks)) / self._norms
        self._inverses, self._l2 = roots.mT @ roots, model.l2
        return width / 2.0

    def apply(self, residual: Floats) -> Floats:
        common = residual.mean(axis=1, keepdims=True)
        solved = self._inverses @ (residual - common).T[:, :, None]
        return with_common_shift(np.ascontiguousarray(solved[:, :, 0].T), common, self._l2)

    def hessian_times(self, model: Model, search: Floats) -> tuple[Floats, None]:
        scaled = search * self._norms[:, None]
        size = float(np.abs(scaled).max())
        weights = _transposed(scaled / size)

        def product(tile: _Tile) -> Array:
            change = weights @ tile.values
            _apply_curvature(tile, change, np.empty((2, len(tile.cost)), np.float32))
            return np.asarray(tile.values @ change.T)

        return self._total(product) * (size * self._norms[:, None]) + self._ridge * search, None

    def _total(self, of: Callable[[_Tile], Array]) -> Floats:
        def stripe(start: int, stop: int) -> Floats:
            total = of(self._tiles[start]).astype(np.float64)
            for tile in self._tiles[start + 1 : stop]:
                checkpoint()
                total += of(tile)
            return total

        return self._unit * sum_of_stripes(stripe, len(self._tiles), self._work)


def _transposed(rows: Floats) -> Array:
    return np.ascontiguousarray(rows.T, np.float32)


@compiled
def _transpose_probabilities(probabilities: Floats, out: Array, likeliest: Indices) -> None:
    for i in range(len(probabilities)):
        best, largest = 0, 0.0
        for k in range(len(out)):
            share = probabilities[i, k]
            out[k, i] = share if share > _LEAST_PROBABILITY else 0.0
            best = k if share > largest else best
            largest = max(share, largest)
        likeliest[i] = best


@compiled
def _apply_curvature(tile: _Tile, change: Array, space: Array) -> None:
    """In place. Changes are measured from the likeliest, so nothing cancels in a certain row."""
    origins, means, (_, shares, cost, likeliest) = space[0], space[1], tile
    for i in range(cost.size):
        origins[i], means[i] = change[np.uint64(likeliest[i]), i], 0.0
    for k in range(len(change)):
        for i in range(cost.size):
            change[k, i] = moved = change[k, i] - origins[i]
            means[i] += shares[k, i] * moved
    for k in range(len(change)):
        for i in range(cost.size):
            change[k, i] = (change[k, i] - means[i]) * (shares[k, i] * cost[i])
