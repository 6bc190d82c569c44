"""Products with one row or column of ``Segments``, for use inside kernels."""

import numpy as np

from marginfit.runtime.arrays import Array
from marginfit.runtime.jit import loop_helper


@loop_helper
def dot_segment(
    values: Array, positions: Array | None, start: int, stop: int, vector: Array
) -> float:
    first, total = np.uint64(start), 0.0
    for k in range(first, np.uint64(stop)):
        total += values[k] * vector[k - first if positions is None else positions[k]]
    return total


@loop_helper
def add_segment(
    values: Array, positions: Array | None, start: int, stop: int, factor: float, vector: Array
) -> None:
    first = np.uint64(start)
    for k in range(first, np.uint64(stop)):
        vector[k - first if positions is None else positions[k]] += factor * values[k]
