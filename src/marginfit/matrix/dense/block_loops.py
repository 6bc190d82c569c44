"""Products of a dense array with several vectors at once, laid out as in ``loops``.

BLAS would need a centred copy, and with few vectors it spends most of its time on packing. Blocks
that overhang the end repeat its last line or vector.
"""

import numpy as np

from marginfit.matrix.dense.loops import Centred, entry, share_of
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.threads import in_parts

# The vectors come as columns. A run of them at a time is turned into the rows of a ``tile``.
RUN = 1024
_PADDED_RUN = RUN + 16  # keeps a tile's rows apart in the cache


@in_parts
def dot_each(part: int, parts: int, centred: Centred, vectors: Array, sums: Array) -> None:
    """out[s, k] = line s · vectors[:, k]. Two lines meet five vectors."""
    lines, along, across = centred
    first_line, end_line, begin, end = share_of(len(lines), len(vectors), part, parts)
    start, stop = int(np.intp(first_line)), int(np.intp(end_line))
    tile, out = np.empty((vectors.shape[1], _PADDED_RUN), vectors.dtype), sums[part % len(sums)]
    for s in range(start, stop):
        for k in range(out.shape[1]):
            out[s, k] = 0.0
    last, zero = vectors.shape[1] - 1, out.dtype.type(0.0)
    for first in range(begin, end, np.uint64(RUN)):
        count = min(np.uint64(RUN), end - first)
        for i in range(count):
            for k in range(last + 1):
                tile[k, i] = vectors[first + i, k]
        for s in range(max(start, 0), stop, 2):
            t = min(s + 1, stop - 1)
            for k in range(0, last + 1, 5):
                a, b, c = tile[k], tile[min(k + 1, last)], tile[min(k + 2, last)]
                d, e = tile[min(k + 3, last)], tile[min(k + 4, last)]
                sa = sb = sc = sd = se = ta = tb = tc = td = te = zero
                for i in range(count):
                    x = entry(lines, along, across, s, first + i)
                    z = entry(lines, along, across, t, first + i)
                    sa, sb, sc = sa + x * a[i], sb + x * b[i], sc + x * c[i]
                    ta, tb, tc = ta + z * a[i], tb + z * b[i], tc + z * c[i]
                    sd, se, td, te = sd + x * d[i], se + x * e[i], td + z * d[i], te + z * e[i]
                upper, lower = (sa, sb, sc, sd, se), (ta, tb, tc, td, te)
                for m in range(min(5, last + 1 - k)):
                    out[s, k + m] += upper[m]
                    out[t, k + m] += lower[m] if t > s else zero


@in_parts
def add_up(
    part: int, parts: int, lines: Array, along: Floats | None, across: Floats | None,
    all_chosen: Indices, factors: Array, sums: Array,
) -> None:  # fmt: skip
    """out[:, k] = Σ factors[s, k] · line s over the chosen lines. Four lines meet two vectors."""
    start, stop, begin, end = share_of(all_chosen.size, lines.shape[1], part, parts)
    chosen, out = all_chosen[start:stop], sums[part % len(sums)]
    last, width, zero = chosen.size - 1, factors.shape[1], out.dtype.type(0.0)
    tile = np.empty((width + width % 2, _PADDED_RUN), factors.dtype)
    for first in range(begin, end, np.uint64(RUN)):
        count = min(np.uint64(RUN), end - first)
        for k in range(len(tile)):
            for i in range(count):
                tile[k, i] = zero
        for m in range(0, last + 1, 4):
            s, t = chosen[m], chosen[min(m + 1, last)]
            u, v = chosen[min(m + 2, last)], chosen[min(m + 3, last)]
            for k in range(0, width, 2):
                n, upper, lower = min(k + 1, width - 1), tile[k], tile[k + 1]
                a, e = factors[s, k], factors[s, n]
                b, f = (factors[t, k], factors[t, n]) if m + 1 <= last else (zero, zero)
                c, g = (factors[u, k], factors[u, n]) if m + 2 <= last else (zero, zero)
                d, h = (factors[v, k], factors[v, n]) if m + 3 <= last else (zero, zero)
                for i in range(count):
                    j = first + i
                    w, x = entry(lines, along, across, s, j), entry(lines, along, across, t, j)
                    y, z = entry(lines, along, across, u, j), entry(lines, along, across, v, j)
                    upper[i] += a * w + b * x + c * y + d * z
                    lower[i] += e * w + f * x + g * y + h * z
        for i in range(count):
            for k in range(width):
                out[first + i, k] = tile[k, i]
