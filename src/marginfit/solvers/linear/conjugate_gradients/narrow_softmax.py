"""Conjugate gradients for a softmax on few columns, where the scores outweigh X.

A direction need not be exact, so products with the Hessian are taken in float32, a tile of rows
at a time, and no array of all the scores is written. Each class's own block preconditions them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.threads import checkpoint, in_stripes, sum_of_stripes
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.conjugate_gradients.method import ConjugateGradientStep
from marginfit.solvers.linear.conjugate_gradients.preconditioners import (
    Preconditioner,
    with_common_shift,
)
from marginfit.solvers.linear.model import Model, Step, StepRule
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.workspace import Workspace

_MOST_COLUMNS, _TILE_SCORES = 64, 2**16
# Just under the cost of plain conjugate gradients, so that it replaces them but not Cholesky.
_SHARE = 0.9
# With many classes it replaces Cholesky too, unless the table is tiny (parts of letter).
_MANY_CLASSES, _SHARE_IF_MANY = 8, 0.2
# Smaller probabilities would make slow subnormal numbers.
_LEAST_SHARE = 1e-15
_ROUNDING = 1e-6
# With more products in a step, float32 is too rough and float64 takes over.
_MOST_PRODUCTS = 100


class NarrowSoftmax(NewtonSolver):
    name = "conjugate gradients in float32"
    robustness = Robustness.FIRST_ORDER

    def accepts(self, problem: LinearProblem) -> bool:
        design, loss = problem.design, problem.loss
        is_softmax = bool(loss.score_shape) and loss.ignores_common_shift
        is_narrow = design.is_local and design.n_columns <= _MOST_COLUMNS
        return is_softmax and is_narrow and problem.penalty.is_smooth

    def cost(self, problem: LinearProblem) -> float:
        share = _SHARE_IF_MANY if problem.loss.score_shape[0] >= _MANY_CLASSES else _SHARE
        return share * costs.iterations(problem, tuning.PRODUCT_OVERHEAD)

    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule:
        return _NarrowStep(problem.design, problem.loss.score_shape[0])


class _Tile(NamedTuple):
    """Each row of X is a column here."""

    values: Array
    shares: Array
    weighted: Array  # the shares times the cost
    likeliest: Indices  # places in ``shares.ravel()``


class _NarrowStep(ConjugateGradientStep):
    def __init__(self, design: Design, n_classes: int) -> None:
        super().__init__()
        height, self._norms = 64 + _TILE_SCORES // n_classes, np.sqrt(design.positive_squares)
        self._runs = [slice(first, first + height) for first in range(0, design.n_rows, height)]
        self._values = [
            _turned(design.dense_rows(run.start, min(run.stop, design.n_rows)) / self._norms)
            for run in self._runs
        ]
        self._work = design.n_rows * n_classes * design.n_columns / tuning.HESSIAN_SPEEDUP * 2.0

    def step(self, model: Model) -> Step | None:
        assert model.curvature.as_covariance is not None
        cost, probabilities = model.curvature.as_covariance
        self._unit, self._count = float(cost.max()), 0

        def tile(index: int) -> _Tile:
            given = probabilities[run := self._runs[index]]
            shares, likeliest = _turned(given), given.argmax(axis=1)
            shares *= shares > _LEAST_SHARE
            weighted = shares * (cost[run] / self._unit).astype(np.float32)
            places = likeliest * len(given) + np.arange(len(given))
            return _Tile(self._values[index], shares, weighted, places)

        stripes = in_stripes(lambda a, b: [*map(tile, range(a, b))], len(self._runs), self._work)
        self._tiles = [each for stripe in stripes for each in stripe]
        step = super().step(model)
        self._tiles = []
        return step if self._count <= _MOST_PRODUCTS else None

    def hessian_times(self, model: Model, search: Floats) -> tuple[Floats, None]:
        self._count += 1
        size = float(np.abs(scaled := search * self._norms[:, None]).max())
        weights = _turned(scaled / size)

        def product(tile: _Tile) -> Array:
            change = weights @ tile.values
            change -= change.take(tile.likeliest)  # so that nothing cancels in a certain row
            change -= np.einsum("ki,ki->i", tile.shares, change)
            change *= tile.weighted
            return np.asarray(tile.values @ change.T)

        return self._total(product) * (size * self._norms[:, None]), None

    def new_preconditioner(self, model: Model) -> Preconditioner:
        width, ridge = len(self._norms), model.ridge().T / self._norms**2
        first, second = np.triu_indices(width)

        def triangles(tile: _Tile) -> Array:
            curvature = tile.weighted * (1.0 - tile.shares)
            return np.asarray(curvature @ (tile.values[first] * tile.values[second]).T)

        blocks, own = np.empty((len(ridge), width, width)), np.arange(width)
        blocks[:, first, second] = blocks[:, second, first] = self._total(triangles)
        blocks[:, own, own] += _ROUNDING * blocks[:, own, own] + ridge
        try:
            roots = np.linalg.inv(np.linalg.cholesky(blocks)) / self._norms
        except np.linalg.LinAlgError:
            return super().new_preconditioner(model)
        inverses = roots.mT @ roots

        def solve(residual: Floats) -> Floats:
            return np.ascontiguousarray((inverses @ residual.T[:, :, None])[:, :, 0].T)

        return Preconditioner(with_common_shift(solve, model), width / 2.0)

    def _total(self, of: Callable[[_Tile], Array]) -> Floats:
        def stripe(start: int, stop: int) -> Floats:
            total = of(self._tiles[start]).astype(np.float64)
            for tile in self._tiles[start + 1 : stop]:
                checkpoint()
                total += of(tile)
            return total

        return self._unit * sum_of_stripes(stripe, len(self._tiles), self._work)


def _turned(rows: Floats) -> Array:
    return np.ascontiguousarray(rows.T, np.float32)
