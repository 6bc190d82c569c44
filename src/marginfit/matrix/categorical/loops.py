"""Loops over ``codes``, which has a row for each row of X and a column for each block.

``values`` has the same shape, or is None if every entry is 1; Numba then drops its products.
"""

from typing import Any

import numpy as np

from marginfit.matrix.sparse.loops import Arrays
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled, helper
from marginfit.runtime.threads import in_parts, stripe_of
from marginfit.runtime.vectors import own_sum


@helper
def _entry(values: Floats | None, i: Any, block: int) -> float:
    if values is None:
        return 1.0
    return float(values[i, block])


@compiled
def find_neighbours(positions: Array, starts: Array, previous: Indices) -> None:
    """For each column, the last one before it that shares a row with it."""
    for i in range(starts.size - 1):
        for k in range(starts[i] + np.uint64(1), starts[i + 1]):
            before = np.intp(positions[k - np.uint64(1)])
            if before > previous[positions[k]]:
                previous[positions[k]] = before


@in_parts
def encode(
    part: int, parts: int, rows: Arrays, tables: Arrays, codes: Array, values: Floats | None
) -> None:
    entries, positions, starts = rows
    block_of, code_of, blanks = tables
    for i in range(len(codes) * part // parts, len(codes) * (part + 1) // parts):
        if starts[i + 1] - starts[i] < blanks.size:
            for block in range(blanks.size):
                codes[i, block] = blanks[block]
        for k in range(starts[i], starts[i + 1]):
            codes[i, block_of[positions[k]]] = code_of[positions[k]]
            if values is not None:
                values[i, block_of[positions[k]]] = entries[k]


@in_parts
def gather(
    part: int, parts: int, codes: Array, values: Floats | None, weights: Floats, out: Floats
) -> None:
    """Four rows at a time, as each has only a few blocks."""
    one, (start, stop) = np.uint64(1), stripe_of(len(codes), part, parts)
    last = stop - one
    for i in range(start, stop, np.uint64(4)):
        j = min(i + one, last)
        k = min(j + one, last)
        m = min(k + one, last)
        a = b = c = d = 0.0
        for block in range(codes.shape[1]):
            a += weights[codes[i, block]] * _entry(values, i, block)
            b += weights[codes[j, block]] * _entry(values, j, block)
            c += weights[codes[k, block]] * _entry(values, k, block)
            d += weights[codes[m, block]] * _entry(values, m, block)
        out[i], out[j], out[k], out[m] = a, b, c, d


@in_parts
def scatter(
    part: int, parts: int, codes: Array, values: Floats | None, factors: Floats, sums: Floats
) -> None:
    (start, stop), out = stripe_of(len(codes), part, parts), own_sum(sums, part)
    for i in range(start, stop):
        factor = factors[i]
        if factor != 0.0:
            for a in range(codes.shape[1]):
                out[codes[i, a]] += factor * _entry(values, i, a)


@in_parts
def scatter_pairs(
    part: int, parts: int, codes: Array, values: Floats | None, factors: Floats, sums: Floats
) -> None:
    """Each row's products of one block with an earlier one."""
    (start, stop), out = stripe_of(len(codes), part, parts), own_sum(sums, part)
    for i in range(start, stop):
        if factors[i] != 0.0:
            for a in range(1, codes.shape[1]):
                row, factor = codes[i, a], factors[i] * _entry(values, i, a)
                for b in range(a):
                    out[row, codes[i, b]] += factor * _entry(values, i, b)
