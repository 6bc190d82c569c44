"""Products with one row or column of ``Segments``, for use inside compiled loops.

Sparse loops are unrolled by hand: the compiler leaves them waiting on one running sum.
"""

from typing import Any

import numpy as np

from marginfit.runtime.arrays import Array
from marginfit.runtime.jit import helper, loop_helper

_ONE, _TWO, _THREE, _FOUR = (np.uint64(k) for k in range(1, 5))


@helper
def dot_sparse(values: Array, positions: Array, start: int, stop: int, vector: Array) -> float:
    k, end = np.uint64(start), np.uint64(stop)
    a = b = c = d = 0.0
    while k + _FOUR <= end:
        a += values[k] * vector[positions[k]]
        b += values[k + _ONE] * vector[positions[k + _ONE]]
        c += values[k + _TWO] * vector[positions[k + _TWO]]
        d += values[k + _THREE] * vector[positions[k + _THREE]]
        k += _FOUR
    while k < end:
        a += values[k] * vector[positions[k]]
        k += _ONE
    return (a + b) + (c + d)


@helper
def add_sparse(
    values: Array, positions: Array, start: int, stop: int, factor: float, vector: Array
) -> None:
    """The positions in a segment are distinct, so four can be read before any is written."""
    k, end = np.uint64(start), np.uint64(stop)
    while k + _FOUR <= end:
        p, q, r, s = positions[k], positions[k + _ONE], positions[k + _TWO], positions[k + _THREE]
        a = vector[p] + factor * values[k]
        b = vector[q] + factor * values[k + _ONE]
        c = vector[r] + factor * values[k + _TWO]
        d = vector[s] + factor * values[k + _THREE]
        vector[p], vector[q], vector[r], vector[s] = a, b, c, d
        k += _FOUR
    while k < end:
        vector[positions[k]] += factor * values[k]
        k += _ONE


@loop_helper
def dot_segment(
    values: Array, positions: Array | None, start: int, stop: int, vector: Array
) -> float:
    if positions is not None:
        return dot_sparse(values, positions, start, stop, vector)
    first, total = np.uint64(start), 0.0
    for k in range(vector.size):
        total += values[first + np.uint64(k)] * vector[k]
    return total


@loop_helper
def add_segment(
    values: Array, positions: Array | None, start: int, stop: int, factor: float, vector: Array
) -> None:
    if positions is not None:
        add_sparse(values, positions, start, stop, factor, vector)
    else:
        first = np.uint64(start)
        for k in range(vector.size):
            vector[k] += factor * values[first + np.uint64(k)]


@helper
def position(positions: Array | None, first: Any, k: Any) -> Any:
    """Where entry k lies in the segment that begins at ``first``."""
    return k - first if positions is None else np.uint64(positions[k])
