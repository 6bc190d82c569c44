"""A weighted sample of the rows of any blocks, brought into memory."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from marginfit.matrix.rows import PerRow, Rows
from marginfit.problem.landmarks.matrix import matrix_of, stack
from marginfit.runtime.arrays import Floats

Describe = Callable[..., tuple[Any, ...]]

_MOST_RISES, _NEAR_ENOUGH = 10, 0.9


class Sample(NamedTuple):
    """Each row stands for ``counts`` rows. ``values`` has what else was asked of each."""

    X: Any
    counts: Floats
    values: list[Any]


def draw(
    rows: Rows[Any], importance: PerRow, size: float, seed: int, describe: Describe, *arguments: Any
) -> Sample:
    """About so many rows in proportion to their importance, or all that have any.

    ``describe(block, *arguments)`` gives arrays with an entry for each of a block's rows.
    """
    rate = _rate(rows, importance, size)
    parts = rows.each(_drawn, importance, rate, seed, describe, *arguments)
    X, counts, *values = zip(*parts, strict=True)
    return Sample(stack(X), np.concatenate(counts), list(map(np.concatenate, values)))


def total_and_count(_: Any, values: Floats) -> tuple[float, int]:
    return float(values.sum()), int(np.count_nonzero(values))


def _rate(rows: Rows[Any], importance: PerRow, size: float) -> float:
    """The chance per unit of importance. It rises until it makes up for rows that are certain."""
    total, count = rows.sum(total_and_count, importance)
    if count <= size:
        return np.inf
    rate = size / total
    for _ in range(_MOST_RISES):
        n_certain, rest = rows.sum(_certain_and_rest, importance, rate)
        if not 0.0 < rate * rest < _NEAR_ENOUGH * size - n_certain:
            break
        rate = (size - n_certain) / rest
    return rate


def _certain_and_rest(_: Any, importance: Floats, rate: float) -> tuple[int, float]:
    is_certain = rate * importance >= 1.0
    return int(np.count_nonzero(is_certain)), float(importance @ ~is_certain)


def _drawn(
    block: Any, importance: Floats, rate: float, seed: int, describe: Describe, *arguments: Any
) -> tuple[Any, ...]:
    matrix, places = matrix_of(block), np.flatnonzero(importance)
    chances = np.minimum(rate * importance[places], 1.0)
    random = np.random.default_rng([seed, matrix.source.first_row])
    is_drawn = random.random(len(importance))[places] < chances
    places = places[is_drawn]
    values = (each[places] for each in describe(block, *arguments))
    return matrix.X(places), 1.0 / chances[is_drawn], *values
