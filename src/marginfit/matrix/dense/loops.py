"""Loops over a dense array whose offsets are taken off on the fly, so that it is never copied.

``lines`` is C-contiguous: X if X is stored by rows, else Xᵀ. The offsets accordingly run
``along`` each line or ``across`` the lines, and the other of the two is None.
"""

import math
from typing import Any, TypeAlias

from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled, helper

Centred: TypeAlias = tuple[Array, Floats | None, Floats | None]  # lines, along and across
Span: TypeAlias = tuple[int, int]  # a start and a stop


@helper
def entry(lines: Array, along: Floats | None, across: Floats | None, s: Any, k: Any) -> float:
    if along is not None:
        return float(lines[s, k] - along[k])
    if across is not None:
        return float(lines[s, k] - across[s])
    value: float = lines[s, k]
    return value


@compiled
def dot_each(centred: Centred, vector: Floats, squared: bool, out: Floats, span: Span) -> None:
    """out[s] = line s · vector, for a stripe of lines."""
    lines, along, across = centred
    for s in range(max(span[0], 0), span[1]):
        total = 0.0
        if squared:
            for k in range(vector.size):
                total += entry(lines, along, across, s, k) ** 2 * vector[k]
        else:
            for k in range(vector.size):
                total += entry(lines, along, across, s, k) * vector[k]
        out[s] = total


@compiled
def add_up(centred: Centred, factors: Floats, squared: bool, out: Floats, span: Span) -> None:
    """out += Σ factors[s] · line s, over a stripe of lines."""
    lines, along, across = centred
    for s in range(max(span[0], 0), span[1]):
        factor = factors[s]
        if factor == 0.0:
            continue
        if squared:
            for k in range(out.size):
                out[k] += entry(lines, along, across, s, k) ** 2 * factor
        else:
            for k in range(out.size):
                out[k] += entry(lines, along, across, s, k) * factor


@compiled
def add_sums_and_squares(X: Array, offsets: Floats, sums: Floats, squares: Floats) -> None:
    for i in range(len(X)):
        for j in range(offsets.size):
            centred = X[i, j] - offsets[j]
            sums[j] += centred
            squares[j] += centred * centred


@compiled
def tile_from_rows(X: Array, offsets: Floats, rows: Indices, roots: Floats, tile: Array) -> None:
    for t in range(rows.size):
        row, root = X[rows[t]], roots[t]
        for j in range(offsets.size):
            tile[t, j] = (row[j] - offsets[j]) * root


@compiled
def tile_from_columns(
    Xt: Array, offsets: Floats, rows: Indices, roots: Floats, tile: Array
) -> None:
    unbroken = rows[-1] - rows[0] == rows.size - 1
    for j in range(offsets.size):
        offset = offsets[j]
        if unbroken:
            run = Xt[j, rows[0] :]
            for t in range(rows.size):
                tile[j, t] = (run[t] - offset) * roots[t]
        else:
            for t in range(rows.size):
                tile[j, t] = (Xt[j, max(rows[t], 0)] - offset) * roots[t]


@compiled
def narrow_gram(
    Xt: Array,
    offsets: Floats,
    curvature: Floats,
    width: int,
    tile: Array,
    roots: Floats,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """Add XᵀDX over a stripe of rows to ``out``, in the type of ``tile``, where BLAS would be slow.

    A column of ones follows those of X, up to ``width``. The other lines of ``tile``, up to a
    multiple of three, hold zeros.
    """
    zero = tile.dtype.type(0.0)
    for first in range(start, stop, tile.shape[1]):
        count, run_curvature = min(tile.shape[1], stop - first), curvature[first:]
        for t in range(count):
            tile[width - 1, t] = roots[t] = math.sqrt(max(run_curvature[t], 0.0))
        for j in range(offsets.size):
            run, offset = Xt[j, first:], offsets[j]
            for t in range(count):
                tile[j, t] = (run[t] - offset) * roots[t]
        for j in range(0, width, 3):
            for k in range(0, j + 1, 3):
                u, v = tile[j : j + 3], tile[k : k + 3]
                a = b = c = d = e = f = g = h = i = zero
                for t in range(count):
                    x, y, z = v[0, t], v[1, t], v[2, t]
                    a, b, c = a + u[0, t] * x, b + u[0, t] * y, c + u[0, t] * z
                    d, e, f = d + u[1, t] * x, e + u[1, t] * y, f + u[1, t] * z
                    g, h, i = g + u[2, t] * x, h + u[2, t] * y, i + u[2, t] * z
                sums = a, b, c, d, e, f, g, h, i
                for m in range(9):
                    out[j + m // 3, k + m % 3] += sums[m]
    for j in range(width):
        for k in range(j):
            out[k, j] = out[j, k]
