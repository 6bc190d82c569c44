"""Products of a dense array with several vectors at once, laid out as in ``loops``.

BLAS would need a centred copy, and with few vectors it spends most of its time on packing. Blocks
that overhang the end repeat its last line or vector.
"""

import numpy as np

from marginfit.matrix.dense.loops import entry
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled

# The vectors are read, or written, in runs that stay in the cache.
_RUN = 1024


@compiled
def dot_each(
    lines: Array, along: Floats | None, across: Floats | None,
    vectors: Array, out: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """out[s, k] += line s · vectors[k], for a stripe of lines. Two lines meet five vectors."""
    last, zero = len(vectors) - 1, out.dtype.type(0.0)
    for first in range(0, lines.shape[1], _RUN):
        run = range(np.uint64(first), np.uint64(min(first + _RUN, lines.shape[1])))
        for s in range(max(start, 0), stop, 2):
            t = min(s + 1, stop - 1)
            for k in range(0, last + 1, 5):
                a, b, c = vectors[k], vectors[min(k + 1, last)], vectors[min(k + 2, last)]
                d, e = vectors[min(k + 3, last)], vectors[min(k + 4, last)]
                sa = sb = sc = sd = se = ta = tb = tc = td = te = zero
                for i in run:
                    x, z = entry(lines, along, across, s, i), entry(lines, along, across, t, i)
                    sa, sb, sc = sa + x * a[i], sb + x * b[i], sc + x * c[i]
                    ta, tb, tc = ta + z * a[i], tb + z * b[i], tc + z * c[i]
                    sd, se, td, te = sd + x * d[i], se + x * e[i], td + z * d[i], te + z * e[i]
                upper, lower = (sa, sb, sc, sd, se), (ta, tb, tc, td, te)
                for m in range(min(5, last + 1 - k)):
                    out[s, k + m] += upper[m]
                    out[t, k + m] += lower[m] if t > s else zero


@compiled
def add_up(
    lines: Array, along: Floats | None, across: Floats | None,
    chosen: Indices, factors: Array, out: Array, start: int, stop: int,
) -> None:  # fmt: skip
    """out[k] += Σ factors[s, k] · line s, between two places in the ``chosen`` lines.

    Four lines meet two vectors, so ``out`` must have an even number.
    """
    last, count, zero = chosen.size - 1, factors.shape[1], out.dtype.type(0.0)
    for first in range(start, stop, _RUN):
        run = range(np.uint64(first), np.uint64(min(first + _RUN, stop)))
        for m in range(0, last + 1, 4):
            s, t = chosen[m], chosen[min(m + 1, last)]
            u, v = chosen[min(m + 2, last)], chosen[min(m + 3, last)]
            for k in range(0, count, 2):
                n, upper, lower = min(k + 1, count - 1), out[k], out[k + 1]
                a, e = factors[s, k], factors[s, n]
                b, f = (factors[t, k], factors[t, n]) if m + 1 <= last else (zero, zero)
                c, g = (factors[u, k], factors[u, n]) if m + 2 <= last else (zero, zero)
                d, h = (factors[v, k], factors[v, n]) if m + 3 <= last else (zero, zero)
                for i in run:
                    w, x = entry(lines, along, across, s, i), entry(lines, along, across, t, i)
                    y, z = entry(lines, along, across, u, i), entry(lines, along, across, v, i)
                    upper[i] += a * w + b * x + c * y + d * z
                    lower[i] += e * w + f * x + g * y + h * z
