"""Loops over compressed rows or columns. Indices are unsigned, which spares wrap-around checks."""

from typing import Any, TypeAlias

import numpy as np

from marginfit.matrix.segments import add_sparse, dot_sparse
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled, helper
from marginfit.runtime.threads import by_rows, in_parts, stripe_of
from marginfit.runtime.vectors import own_sum

Arrays: TypeAlias = tuple[Array, Array, Array]  # values, positions and starts

_ONE, _TWO, _THREE, _FOUR = (np.uint64(k) for k in range(1, 5))
# Beginning a segment takes as long as this many of its entries (columns of 20 Newsgroups).
_SEGMENT_WORK = 8


@helper
def _boundary(starts: Array, part: int, parts: int) -> int:
    low, high = 0, starts.size - 1
    goal = (np.intp(starts[high]) + _SEGMENT_WORK * high) * part // parts
    while low < high:
        middle = (low + high) // 2
        if np.intp(starts[middle]) + _SEGMENT_WORK * middle < goal:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def _share(starts: Array, part: int, parts: int) -> tuple[Any, Any]:
    """A part's first segment, and the one after its last. Parts are equal in work."""
    return np.uint64(_boundary(starts, part, parts)), np.uint64(_boundary(starts, part + 1, parts))


@in_parts
def count_disorder(part: int, parts: int, positions: Array, starts: Array, limit: int) -> float:
    """How many entries fail to rise within their segment, or infinity if one is out of bounds."""
    (start, stop), disorder = _share(starts, part, parts), 0
    for s in range(start, stop):
        segment = positions[starts[s] : starts[s + _ONE]]
        falls = 0
        for k in range(segment.size - 1):
            falls += segment[k + 1] <= segment[k]
        for k in range(0 if falls else max(segment.size - 1, 0), segment.size):
            if segment[k] >= limit:
                return np.inf
        disorder += falls
    return disorder


@in_parts
def dot_each(
    part: int, parts: int, segments: Arrays, vector: Floats, squared: bool, out: Floats
) -> None:
    """out[s] = segment s · vector."""
    values, positions, starts = segments
    start, stop = _share(starts, part, parts)
    for s in range(start, stop):
        total = 0.0
        if squared:
            for k in range(starts[s], starts[s + _ONE]):
                total += np.float64(values[k]) ** 2 * vector[positions[k]]
        else:
            total = dot_sparse(values, positions, starts[s], starts[s + _ONE], vector)
        out[s] = total


@in_parts
def add_up(
    part: int, parts: int, segments: Arrays, factors: Floats, squared: bool, sums: Floats
) -> None:
    """Σ factors[s] · segment s."""
    values, positions, starts = segments
    (start, stop), out = _share(starts, part, parts), own_sum(sums, part)
    for s in range(start, stop):
        factor = factors[s]
        if factor == 0.0:
            continue
        if squared:
            for k in range(starts[s], starts[s + _ONE]):
                out[positions[k]] += np.float64(values[k]) ** 2 * factor
        else:
            add_sparse(values, positions, starts[s], starts[s + _ONE], factor, out)


@in_parts
def outer_products(
    part: int, parts: int, segments: Arrays, factors: Floats, run: int, runs: int, sums: Floats
) -> None:
    """The lower triangle of Σ factors[s] · segment s ⊗ segment s, over one run of segments."""
    values, positions, starts = segments
    (start, stop), out = _share(starts, run * parts + part, runs * parts), own_sum(sums, part)
    for s in range(start, stop):
        factor = factors[s]
        if factor == 0.0:
            continue
        first, end = starts[s], starts[s + _ONE]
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


@in_parts
def fill_rows(
    part: int, parts: int, segments: Arrays, crosswise: Arrays, factors: Floats,
    run: int, runs: int, out: Floats,
) -> None:  # fmt: skip
    """Some rows of the same triangle, each from the segments that have its position."""
    values, positions, starts = segments
    cross_values, cross_positions, cross_starts = crosswise
    first, step = np.uint64(run * parts + part), np.uint64(runs * parts)
    for j in range(first, np.uint64(cross_starts.size - 1), step):
        row = out[j]
        for a in range(cross_starts[j], cross_starts[j + _ONE]):
            s = cross_positions[a]
            factor, b = factors[s] * cross_values[a], starts[s]
            while factor != 0.0:
                row[positions[b]] += factor * values[b]
                if positions[b] >= j:
                    break
                b += _ONE


@in_parts
def mirror_lower_triangle(part: int, parts: int, out: Floats) -> None:
    for first in range(16 * part, len(out), 16 * parts):  # a strip's rows stay in the cache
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


@in_parts
def copy_whole(
    part: int, parts: int, segments: Arrays, chosen: Indices, scale: Floats | None, copy: Arrays
) -> None:
    """Copy the chosen segments times any ``scale``. The copy has its starts already."""
    values, positions, starts = segments
    new_values, new_positions, new_starts = copy
    start, stop = _share(new_starts, part, parts)
    for t in range(start, stop):
        first, new_first = starts[chosen[t]], np.uint64(new_starts[t])
        for k in range(starts[chosen[t] + 1] - first):
            new_positions[new_first + k] = position = positions[first + k]
            if scale is None:
                new_values[new_first + k] = values[first + k]
            else:
                new_values[new_first + k] = values[first + k] * scale[position]


@in_parts
def count_positions(part: int, parts: int, positions: Array, sums: Indices) -> None:
    """``np.bincount``, without its copy of the positions."""
    (start, stop), counts = stripe_of(positions.size, part, parts), own_sum(sums, part)
    for k in range(start, stop):
        counts[positions[k]] += 1


@in_parts
def transpose(part: int, parts: int, segments: Arrays, filled: Indices, copy: Arrays) -> None:
    """The copy has its starts already. ``filled`` begins as those, and ends as its ends."""
    values, positions, starts = segments
    new_values, new_positions, new_starts = copy
    least, limit = _share(new_starts, part, parts)
    for s in range(starts.size - 1):
        k, end = starts[s], starts[s + 1]
        above = end if least else k
        while k < above:  # a binary search for the part's first position
            middle = (k + above) // _TWO
            k, above = (middle + _ONE, above) if positions[middle] < least else (k, middle)
        while k < end and positions[k] < limit:
            place = np.uint64(filled[positions[k]])
            new_values[place], new_positions[place] = values[k], s
            filled[positions[k]] += 1
            k += _ONE


@in_parts
def dot_each_block(part: int, parts: int, segments: Arrays, block: Array, out: Array) -> None:
    """out[s] = segment s · block, four entries at a time to pay for the short inner loop."""
    values, positions, starts = segments
    (start, stop), kind = _share(starts, part, parts), out.dtype.type
    for s in range(start, stop):
        k, end = starts[s], starts[s + _ONE]
        for m in range(out.shape[1]):
            out[s, m] = 0.0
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


@in_parts
def outer_products_times(
    part: int, parts: int, segments: Arrays, factors: Floats, block: Array, all_sums: Array
) -> None:
    """Σ factors[s] · (segment s ⊗ segment s) · block."""
    values, positions, starts = segments
    (start, stop), out = _share(starts, part, parts), own_sum(all_sums, part)
    kind, width, sums = out.dtype.type, out.shape[1], np.empty(out.shape[1], out.dtype)
    for s in range(start, stop):
        first, end = starts[s], starts[s + _ONE]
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


@by_rows(2)
def copy_rows(factor: float, given: Array, out: Array) -> None:
    """Times a factor, and cut or padded with zeros to the width of ``out``."""
    for i in range(len(out)):
        for m in range(min(given.shape[1], out.shape[1])):
            out[i, m] = factor * given[i, m]
        for m in range(given.shape[1], out.shape[1]):
            out[i, m] = 0.0
