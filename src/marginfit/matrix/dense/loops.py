"""Loops over a dense array whose offsets are taken off on the fly, so that it is never copied.

``lines`` is C-contiguous: X if X is stored by rows, else Xᵀ. The offsets accordingly run
``along`` each line or ``across`` the lines, and the other of the two is None. Threads share
out the lines or, where those are few and long, the places in them.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import helper
from marginfit.runtime.threads import in_parts, stripe_of
from marginfit.runtime.vectors import own_sum

Centred: TypeAlias = tuple[Array, Floats | None, Floats | None]  # lines, along and across

# Lines with so many places are read four at a time, which keeps more loads in flight.
_LONG_LINE = 256
_TILE_ROWS = 520
_ONE, _FOUR = np.uint64(1), np.uint64(4)


@helper
def entry(lines: Array, along: Floats | None, across: Floats | None, s: Any, k: Any) -> float:
    if along is not None:
        return float(lines[s, k] - along[k])
    if across is not None:
        return float(lines[s, k] - across[s])
    value: float = lines[s, k]
    return value


@helper
def share_of(count: int, length: int, part: int, parts: int) -> tuple[Any, Any, Any, Any]:
    """A part's first line and the end of its lines; and the same for its places in them."""
    zero, (start, stop) = np.uint64(0), stripe_of(max(count, length), part, parts)
    if count >= length:
        return start, stop, zero, np.uint64(length)
    return zero, np.uint64(count), start, stop


@in_parts
def dot_each(
    part: int, parts: int, centred: Centred, vector: Floats, squared: bool, sums: Floats
) -> None:
    """Each line · vector. If the parts have different lines, they share one row of ``sums``."""
    lines, along, across = centred
    start, stop, begin, end = share_of(len(lines), vector.size, part, parts)
    out = sums[part % len(sums)]
    gap = (stop - start) // _FOUR * np.uint64(end - begin >= _LONG_LINE and not squared)
    for s in range(start, start + gap):
        t, u, v = s + gap, s + gap + gap, s + gap + gap + gap
        a = b = c = d = 0.0
        for k in range(begin, end):
            a += entry(lines, along, across, s, k) * vector[k]
            b += entry(lines, along, across, t, k) * vector[k]
            c += entry(lines, along, across, u, k) * vector[k]
            d += entry(lines, along, across, v, k) * vector[k]
        out[s], out[t], out[u], out[v] = a, b, c, d
    for s in range(start + _FOUR * gap, stop):
        total = 0.0
        if squared:
            for k in range(begin, end):
                total += entry(lines, along, across, s, k) ** 2 * vector[k]
        else:
            for k in range(begin, end):
                total += entry(lines, along, across, s, k) * vector[k]
        out[s] = total


@helper
def _next_used(factors: Floats, s: Any, stop: Any) -> Any:
    while s < stop and factors[s] == 0.0:
        s += _ONE
    return s


@in_parts
def add_up(
    part: int, parts: int, centred: Centred, factors: Floats, squared: bool, sums: Floats
) -> None:
    """Σ factors[s] · line s. If the parts have different places, they share one row of ``sums``."""
    lines, along, across = centred
    start, stop, begin, end = share_of(len(lines), lines.shape[1], part, parts)
    out = sums[part % len(sums)]
    for k in range(begin, end):
        out[k] = 0.0
    while end - begin >= _LONG_LINE and not squared:
        s = _next_used(factors, start, stop)
        t = _next_used(factors, s + _ONE, stop)
        u = _next_used(factors, t + _ONE, stop)
        v = _next_used(factors, u + _ONE, stop)
        if v >= stop:
            break
        a, b, c, d, start = factors[s], factors[t], factors[u], factors[v], v + _ONE
        for k in range(begin, end):
            w, x = entry(lines, along, across, s, k), entry(lines, along, across, t, k)
            y, z = entry(lines, along, across, u, k), entry(lines, along, across, v, k)
            out[k] += a * w + b * x + c * y + d * z
    for s in range(start, stop):
        factor = factors[s]
        if factor == 0.0:
            continue
        if squared:
            for k in range(begin, end):
                out[k] += entry(lines, along, across, s, k) ** 2 * factor
        else:
            for k in range(begin, end):
                out[k] += entry(lines, along, across, s, k) * factor


@in_parts
def sums_and_squares(part: int, parts: int, X: Array, offsets: Floats, both: Floats) -> None:
    (start, stop), own = stripe_of(len(X), part, parts), own_sum(both, part)
    sums, squares = own[0], own[1]
    for i in range(start, stop):
        for j in range(offsets.size):
            centred = X[i, j] - offsets[j]
            sums[j] += centred
            squares[j] += centred * centred


@in_parts
def tile_from_rows(
    part: int, parts: int, X: Array, offsets: Floats, rows: Indices, roots: Floats, tile: Array
) -> None:
    start, stop = stripe_of(rows.size, part, parts)
    for t in range(start, stop):
        row, root = X[rows[t]], roots[t]
        for j in range(offsets.size):
            tile[t, j] = (row[j] - offsets[j]) * root


@in_parts
def tile_from_columns(
    part: int, parts: int, Xt: Array, offsets: Floats, rows: Indices, roots: Floats, tile: Array
) -> None:
    unbroken = rows[-1] - rows[0] == rows.size - 1
    start, stop = stripe_of(offsets.size, part, parts)
    for j in range(start, stop):
        offset = offsets[j]
        if unbroken:
            run = Xt[j, rows[0] :]
            for t in range(rows.size):
                tile[j, t] = (run[t] - offset) * roots[t]
        else:
            for t in range(rows.size):
                tile[j, t] = (Xt[j, max(rows[t], 0)] - offset) * roots[t]


@in_parts
def scale_columns(
    part: int, parts: int, Xt: Array, offsets: Floats, columns: Indices,
    scales: Floats, scale_of: Indices, first_row: int, out: Array,
) -> None:  # fmt: skip
    """Some rows of column ``columns[m]`` times ``scales[scale_of[m]]``. One past X's holds 1s."""
    start, stop = stripe_of(columns.size, part, parts)
    for m in range(start, stop):
        scale = scales[scale_of[m], first_row:]
        if columns[m] == offsets.size:
            for t in range(out.shape[1]):
                out[m, t] = scale[t]
        else:
            run, offset = Xt[columns[m], first_row:], offsets[columns[m]]
            for t in range(out.shape[1]):
                out[m, t] = (run[t] - offset) * scale[t]


@in_parts
def copy_part(part: int, parts: int, lines: Array, chosen: Indices, axis: int, out: Array) -> None:
    """``lines.take(chosen, axis)``."""
    start, stop = stripe_of(len(out), part, parts)
    for s in range(start, stop):
        if axis == 0:
            line = lines[chosen[s]]
            for k in range(out.shape[1]):
                out[s, k] = line[k]
        else:
            for k in range(out.shape[1]):
                out[s, k] = lines[s, np.uint64(chosen[k])]


@in_parts
def narrow_gram(
    part: int, parts: int, Xt: Array, along: Floats | None, across: Floats | None,
    curvature: Floats, width: int, kind: Any, sums: Floats,
) -> None:  # fmt: skip
    """XᵀDX, in floats of this ``kind``, where BLAS would be slow.

    A column of ones follows those of X, up to ``width``. A tile has a multiple of three lines.
    """
    tile, roots = np.empty((sums.shape[2], _TILE_ROWS), kind), np.empty(_TILE_ROWS)
    out = own_sum(sums, part)
    start, stop = curvature.size * part // parts, curvature.size * (part + 1) // parts
    for j in range(width, len(tile)):
        for t in range(tile.shape[1]):
            tile[j, t] = 0.0
    zero = tile.dtype.type(0.0)
    for first in range(start, stop, tile.shape[1]):
        count, run_curvature = min(tile.shape[1], stop - first), curvature[first:]
        for t in range(count):
            tile[width - 1, t] = roots[t] = math.sqrt(max(run_curvature[t], 0.0))
        for j in range(len(Xt)):
            for t in range(count):
                tile[j, t] = entry(Xt, along, across, j, np.uint64(first + t)) * roots[t]
        for j in range(0, width, 3):
            for k in range(0, j + 1, 3):
                u, v = tile[j : j + 3], tile[k : k + 3]
                a = b = c = d = e = f = g = h = i = zero
                for t in range(count):
                    x, y, z = v[0, t], v[1, t], v[2, t]
                    a, b, c = a + u[0, t] * x, b + u[0, t] * y, c + u[0, t] * z
                    d, e, f = d + u[1, t] * x, e + u[1, t] * y, f + u[1, t] * z
                    g, h, i = g + u[2, t] * x, h + u[2, t] * y, i + u[2, t] * z
                block = a, b, c, d, e, f, g, h, i
                for m in range(9):
                    out[j + m // 3, k + m % 3] += block[m]
    for j in range(width):
        for k in range(j):
            out[k, j] = out[j, k]
