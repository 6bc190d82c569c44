"""Loops over compressed rows or columns. Indices are unsigned, which spares wrap-around checks."""

from typing import TypeAlias

import numpy as np

from marginfit.matrix.segments import add_sparse, dot_sparse
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled

Arrays: TypeAlias = tuple[Array, Array, Array]  # values, positions and starts
Span: TypeAlias = tuple[int, int]  # the first segment, and the one after the last

_ONE, _TWO, _THREE, _FOUR = (np.uint64(k) for k in range(1, 5))


@compiled
def count_disorder(positions: Array, starts: Array, limit: int, start: int, stop: int) -> int:
    """How many entries fail to rise within their segment, or −1 if one lies out of bounds."""
    disorder = 0
    for s in range(start, stop):
        segment = positions[starts[s] : starts[s + 1]]
        falls = 0
        for k in range(segment.size - 1):
            falls += segment[k + 1] <= segment[k]
        for k in range(0 if falls else max(segment.size - 1, 0), segment.size):
            if segment[k] >= limit:
                return -1
        disorder += falls
    return disorder


@compiled
def dot_each(segments: Arrays, vector: Floats, squared: bool, out: Floats, span: Span) -> None:
    """out[s] = segment s · vector, for a stripe of segments."""
    values, positions, starts = segments
    for s in range(max(span[0], 0), span[1]):
        total = 0.0
        if squared:
            for k in range(starts[s], starts[s + 1]):
                total += np.float64(values[k]) ** 2 * vector[positions[k]]
        else:
            total = dot_sparse(values, positions, starts[s], starts[s + 1], vector)
        out[s] = total


@compiled
def add_up(segments: Arrays, factors: Floats, squared: bool, out: Floats, span: Span) -> None:
    """out += Σ factors[s] · segment s, over a stripe of segments."""
    values, positions, starts = segments
    for s in range(max(span[0], 0), span[1]):
        factor = factors[s]
        if factor == 0.0:
            continue
        if squared:
            for k in range(starts[s], starts[s + 1]):
                out[positions[k]] += np.float64(values[k]) ** 2 * factor
        else:
            add_sparse(values, positions, starts[s], starts[s + 1], factor, out)


@compiled
def add_outer_products(segments: Arrays, factors: Floats, out: Floats, span: Span) -> None:
    """Add Σ factors[s] · segment s ⊗ segment s to the lower triangle of ``out``."""
    values, positions, starts = segments
    for s in range(max(span[0], 0), span[1]):
        factor = factors[s]
        if factor == 0.0:
            continue
        first, end = starts[s], starts[s + 1]
        if (end - first) & _ONE:
            out[positions[first], positions[first]] += factor * values[first] * values[first]
        # Two rows of the triangle at a time share each load of a position and a value.
        for a in range(first + ((end - first) & _ONE), end, _TWO):
            upper, lower = out[positions[a]], out[positions[a + _ONE]]
            upper_factor, lower_factor = factor * values[a], factor * values[a + _ONE]
            for b in range(first, a + _ONE):
                j, value = positions[b], values[b]
                upper[j] += upper_factor * value
                lower[j] += lower_factor * value
            lower[positions[a + _ONE]] += lower_factor * values[a + _ONE]


@compiled
def fill_rows(
    segments: Arrays, crosswise: Arrays, factors: Floats, out: Floats, first: int, step: int
) -> None:
    """Some rows of the same triangle, each from the segments that have its position."""
    values, positions, starts = segments
    cross_values, cross_positions, cross_starts = crosswise
    for j in range(np.uint64(first), np.uint64(cross_starts.size - 1), np.uint64(step)):
        row = out[j]
        for a in range(cross_starts[j], cross_starts[j + _ONE]):
            s = cross_positions[a]
            factor, b = factors[s] * cross_values[a], starts[s]
            while factor != 0.0:
                row[positions[b]] += factor * values[b]
                if positions[b] >= j:
                    break
                b += _ONE


@compiled
def mirror_lower_triangle(out: Floats) -> None:
    for first in range(0, len(out), 16):  # a strip's rows stay in the cache
        for k in range(min(first + 16, len(out))):
            for j in range(max(first, k + 1), min(first + 16, len(out))):
                out[k, np.uint64(j)] = out[np.uint64(j), k]


@compiled
def copy_scaled(segments: Arrays, chosen: Indices, scale: Floats, copy: Arrays) -> None:
    """Copy the chosen segments times ``scale``, less the entries that become zero."""
    values, positions, starts = segments
    new_values, new_positions, new_starts = copy
    filled = np.uint64(0)
    for t in range(chosen.size):
        for k in range(starts[chosen[t]], starts[chosen[t] + 1]):
            value = values[k] * scale[positions[k]]
            new_values[filled], new_positions[filled] = value, positions[k]
            filled += np.uint64(value != 0.0)
        new_starts[t + 1] = filled


@compiled
def count_positions(positions: Array, counts: Indices) -> None:
    """``np.bincount``, without its copy of the positions."""
    for position in positions:
        counts[position] += 1


@compiled
def dot_each_block(segments: Arrays, block: Array, out: Array, span: Span) -> None:
    """out[s] += segment s · block, four entries at a time to pay for the short inner loop."""
    values, positions, starts = segments
    kind = out.dtype.type
    for s in range(max(span[0], 0), span[1]):
        k, end = starts[s], starts[s + 1]
        while k + _FOUR <= end:
            a, b = kind(values[k]), kind(values[k + _ONE])
            c, d = kind(values[k + _TWO]), kind(values[k + _THREE])
            p, q = positions[k], positions[k + _ONE]
            r, t = positions[k + _TWO], positions[k + _THREE]
            for m in range(out.shape[1]):
                out[s, m] += a * block[p, m] + b * block[q, m] + c * block[r, m] + d * block[t, m]
            k += _FOUR
        while k < end:
            a, p = kind(values[k]), positions[k]
            for m in range(out.shape[1]):
                out[s, m] += a * block[p, m]
            k += _ONE


@compiled
def outer_products_times(
    segments: Arrays, factors: Floats, block: Array, sums: Array, out: Array, span: Span
) -> None:
    """out += Σ factors[s] · (segment s ⊗ segment s) · block, with ``sums`` as a row of space."""
    values, positions, starts = segments
    kind, width = out.dtype.type, out.shape[1]
    for s in range(max(span[0], 0), span[1]):
        first, end = starts[s], starts[s + 1]
        for m in range(width):
            sums[m] = 0.0
        for k in range(first, end, _TWO):
            n = min(k + _ONE, end - _ONE)
            a, b, p, q = kind(values[k]), kind(values[n] * (n > k)), positions[k], positions[n]
            for m in range(width):
                sums[m] += a * block[p, m] + b * block[q, m]
        for k in range(first, end):
            a, p = kind(values[k] * factors[s]), positions[k]
            for m in range(width):
                out[p, m] += a * sums[m]
