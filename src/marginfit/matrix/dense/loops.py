"""Loops over a dense array whose offsets are taken off on the fly, so that it is never copied.

``lines`` is C-contiguous: X if X is stored by rows, else Xᵀ. The offsets accordingly run
``along`` each line or ``across`` the lines, and the other argument is None.
"""

from typing import Any

from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled, helper


@helper
def entry(lines: Array, along: Floats | None, across: Floats | None, s: Any, k: Any) -> float:
    if along is not None:
        return float(lines[s, k] - along[k])
    if across is not None:
        return float(lines[s, k] - across[s])
    value: float = lines[s, k]
    return value


@compiled
def dot_each(
    lines: Array,
    along: Floats | None,
    across: Floats | None,
    vector: Floats,
    squared: bool,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """out[s] = line s · vector, for a stripe of lines."""
    for s in range(max(start, 0), stop):
        total = 0.0
        if squared:
            for k in range(vector.size):
                total += entry(lines, along, across, s, k) ** 2 * vector[k]
        else:
            for k in range(vector.size):
                total += entry(lines, along, across, s, k) * vector[k]
        out[s] = total


@compiled
def add_up(
    lines: Array,
    along: Floats | None,
    across: Floats | None,
    factors: Floats,
    squared: bool,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """out += Σ factors[s] · line s, over a stripe of lines."""
    for s in range(max(start, 0), stop):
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
    tile: Floats,
    out: Floats,
    start: int,
    stop: int,
) -> None:
    """Add XᵀDX over a stripe of rows to ``out``, where BLAS would be slow.

    The lines of ``tile`` beyond the columns of X hold ones up to ``width``, then zeros up to a
    multiple of four.
    """
    for first in range(start, stop, tile.shape[1]):
        count = min(tile.shape[1], stop - first)
        run_curvature = curvature[first:]
        for j in range(offsets.size):
            run, offset = Xt[j, first:], offsets[j]
            for t in range(count):
                tile[j, t] = run[t] - offset
        for j in range(width):
            for k in range(0, j + 1, 4):
                a = b = c = d = 0.0
                own, four = tile[j], tile[k : k + 4]
                for t in range(count):
                    weighted = run_curvature[t] * own[t]
                    a += weighted * four[0, t]
                    b += weighted * four[1, t]
                    c += weighted * four[2, t]
                    d += weighted * four[3, t]
                out[j, k] += a
                out[j, k + 1] += b
                out[j, k + 2] += c
                out[j, k + 3] += d
    for j in range(width):
        for k in range(j):
            out[k, j] = out[j, k]
