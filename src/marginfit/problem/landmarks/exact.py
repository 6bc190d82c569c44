"""A lower bound on the exact kernel problem, from a dual point of the problem on landmarks.

The two have the same domain and equalities, so only the quadratic term differs: it is βᵀKβ/2.
"""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from marginfit.matrix.gram.base import Gram
from marginfit.matrix.rows import PerRow
from marginfit.problem.block import Block
from marginfit.problem.landmarks.matrix import matrix_of, stack, worst_errors
from marginfit.problem.landmarks.problem import LandmarkProblem
from marginfit.runtime.arrays import Floats, Indices

_TILE_ROWS = 4096


def exact_lower_bound(problem: LandmarkProblem, duals: PerRow, intercept: float) -> float:
    """At the best multiple from 0 to 1 of some feasible dual variables."""
    rows = problem.rows
    square = rows.sum(_own_square, duals)
    for first_row in rows.each(_first_row)[:-1]:
        (support,) = filter(None, rows.each(_support_if_at, first_row, duals))
        square += 2.0 * rows.sum(_product_if_after, first_row, duals, *support)
    imbalance = abs(intercept * rows.sum(Block.total, duals))

    def negated_bound(scale: float) -> float:
        value = rows.sum(Block.dual_value, duals, scale)
        return float(scale**2 * square / 2.0 + scale * imbalance - value)

    # On a logarithmic scale, since under a large C the best multiple can be tiny.
    best = minimize_scalar(lambda log: negated_bound(np.exp(log)), bounds=(-40.0, 0.0))
    return -min(float(best.fun), negated_bound(1.0))


def _first_row(block: Block) -> int:
    return matrix_of(block).source.first_row


def _support(block: Block, duals: Floats) -> tuple[Any, Floats]:
    places = np.flatnonzero(duals)
    return matrix_of(block).X(places), duals[places]


def _support_if_at(block: Block, first_row: int, duals: Floats) -> tuple[Any, Floats] | None:
    return _support(block, duals) if _first_row(block) == first_row else None


def _own_square(block: Block, duals: Floats) -> float:
    if not duals.any():
        return 0.0
    X, duals = _support(block, duals)
    each = np.arange(len(duals))
    return _product(matrix_of(block).source.kernel.matrix(X).exact, duals, each, each)


def _product_if_after(block: Block, first_row: int, duals: Floats, Z: Any, others: Floats) -> float:
    if _first_row(block) <= first_row or not (duals.any() and len(others)):
        return 0.0
    X, duals = _support(block, duals)
    gram, both = matrix_of(block).source.kernel.matrix(stack([Z, X])).exact, np.r_[others, duals]
    tiles = np.array_split(np.arange(len(others)), 1 + len(others) // _TILE_ROWS)
    return sum(_product(gram, both, tile, np.arange(len(others), len(both))) for tile in tiles)


def _product(gram: Gram, duals: Floats, sources: Indices, targets: Indices) -> float:
    """At least β[sources] @ K[sources, targets] @ β[targets]."""
    sums = gram.apply(sources, duals[sources], targets)
    errors = worst_errors(gram.rounding, sources, duals[sources], targets)
    return float(sums @ duals[targets] + errors @ np.abs(duals[targets]))
