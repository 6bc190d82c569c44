"""The compiled loops that turn rows into kernel values.

Every kernel is a function of one number, ``t = offset(x) + offset(z) + Σₖ term(xₖ, zₖ)``:
either 2⁻ᵗ (``degree = 0``) or a whole power of t. A pack of *target* rows is turned on its side
into a panel that stays in the first-level cache, and the *source* rows stream past it in runs.
The panel has a line for the t of each source of a run, one for the targets' offsets, and one for
each column. Threads take packs from a shared counter, and each has its own panel.
"""

import numpy as np

from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import as_variable, compiled, helper, loop_helper
from marginfit.runtime.native import next_task
from marginfit.runtime.packs import (
    PACKS_IN_REGISTERS,
    Pack,
    add_into,
    filled,
    halved,
    lanes,
    load,
    raised,
    spread,
    store,
    summed,
)
from marginfit.runtime.threads import in_parts

# The terms of the sum over columns. Given None, Numba does not compile the other branches.
PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE = None, 1, 2
# The length of a run. Its total then moves to float64, which bounds the rounding.
SOURCES_PER_SUM = 16
_OFFSETS, FIRST_COLUMN = SOURCES_PER_SUM, SOURCES_PER_SUM + 1
# Four sources share each load of the panel, if all their sums fit in the registers.
_TOGETHER = 4 if PACKS_IN_REGISTERS >= 8 else 1
# The panel is filled so many lines at a time, which then stay in the first-level cache.
_LINES_AT_ONCE = 32


@loop_helper
def _finish_run(
    degree: int, panel: Array, start: int, stop: int,
    weights: Array, sums: Floats, out: Array, at: int, mirrored: int,
) -> None:  # fmt: skip
    """Store the run's values in ``out[source, at:]`` or, if there are weights, add to ``sums``.

    In a symmetric product, the first ``mirrored`` sources get the targets' sums in return.
    """
    total = filled(panel, 0.0)
    for s in range(start, stop):
        t = load(panel, (s - start) * lanes(panel))
        values = halved(abs(t)) if degree == 0 else raised(t, degree)  # t < 0 only by rounding
        if weights.size == 0:
            store(out, s * out.shape[1] + at, values)
        else:
            total = total + values * spread(weights, s)
            if s < mirrored:
                sums[np.uintp(s)] += summed(values * load(weights, at))
    if weights.size:
        add_into(sums, at, total)


@helper
def _plus_term(term: int | None, t: Pack, x: Pack, z: Pack) -> Pack:
    if term is None:
        return t + x * z
    return t + ((x - z) * (x - z) if term == SQUARED_DIFFERENCE else abs(x - z))


@in_parts
def dense_tile(
    part: int, parts: int, counter: Indices, panels: Array,
    term: int | None, degree: int, factor: float,
    target_values: Array, target_offsets: Array, targets: Indices,
    source_values: Array, source_offsets: Array, sources: Indices,
    weights: Array, sums: Floats, out: Array, at: int, mirrored: int,
) -> None:  # fmt: skip
    """Sums for a whole pack of targets stay in registers while a source's columns go by."""
    panel, step, width = panels[part], lanes(panels), source_values.shape[1]
    first = step * next_task(counter)
    while first < targets.size:
        for column in range(0, width, _LINES_AT_ONCE):
            for lane in range(step):
                row = np.uintp(targets[min(first + lane, targets.size - 1)])
                panel[_OFFSETS, lane] = target_offsets[row]
                for k in range(column, min(column + _LINES_AT_ONCE, width)):
                    value = factor * target_values[row, np.uintp(k)]
                    panel[np.uintp(FIRST_COLUMN + k), lane] = value
        for start in range(0, sources.size, SOURCES_PER_SUM):
            stop = min(start + SOURCES_PER_SUM, sources.size)
            for s in range(start, stop, _TOGETHER):
                a, b = sources[np.uintp(s)], sources[np.uintp(min(s + 1, stop - 1))]
                c = sources[np.uintp(min(s + 2, stop - 1))]
                d = sources[np.uintp(min(s + 3, stop - 1))]
                offsets = load(panel, _OFFSETS * step)
                t, u = offsets + spread(source_offsets, a), offsets + spread(source_offsets, b)
                v, w = offsets + spread(source_offsets, c), offsets + spread(source_offsets, d)
                for k in range(width):
                    x = load(panel, (FIRST_COLUMN + k) * step)
                    t = _plus_term(term, t, x, spread(source_values, a * width + k))
                    u = _plus_term(term, u, x, spread(source_values, b * width + k))
                    v = _plus_term(term, v, x, spread(source_values, c * width + k))
                    w = _plus_term(term, w, x, spread(source_values, d * width + k))
                store(panel, (s - start) * step, t)
                if _TOGETHER > 1:  # or else the compiler drops these sums altogether
                    store(panel, (s + 1 - start) * step, u)
                    store(panel, (s + 2 - start) * step, v)
                    store(panel, (s + 3 - start) * step, w)
            _finish_run(degree, panel, start, stop, weights, sums, out, at + first, mirrored)
        first = step * next_task(counter)


@compiled
def product_tile(
    degree: int, factor: float, products: Array, target_offsets: Array, source_offsets: Array,
    skipped: int, panel: Array, weights: Array, sums: Floats, out: Array, at: int, mirrored: int,
) -> None:  # fmt: skip
    """Finish inner products that BLAS has computed, for the sources after those ``skipped``."""
    (n_sources, n_targets), step = products.shape, lanes(panel)
    for start in range(0, n_sources, SOURCES_PER_SUM):
        stop = min(start + SOURCES_PER_SUM, n_sources)
        for first in range(0, n_targets, step):
            for s in range(start, stop):
                t = load(target_offsets, first) + spread(source_offsets, s)
                store(panel, (s - start) * step, t + load(products, s * n_targets + first) * factor)
            begin, end = skipped + start, skipped + stop
            _finish_run(degree, panel, begin, end, weights, sums, out, at + first, mirrored)


@helper
def _extent(starts: Array, row: int) -> tuple[int, int]:
    return as_variable(starts[np.uintp(row)]), as_variable(starts[np.uintp(row + 1)])


@helper
def _plus_entry(
    term: int | None, t: Pack, panel: Array, places: Array, columns: Array, values: Array, k: int
) -> Pack:
    """For one non-zero of a source."""
    x = load(panel, FIRST_COLUMN * lanes(panel) + places[columns[np.uintp(k)]])
    z = spread(values, k)
    if term is None:
        return t + x * z
    # The offsets hold ‖x‖₁ + ‖z‖₁, the distance if no column were shared.
    return t + (abs(x - z) - abs(x) - abs(z))


@in_parts
def sparse_tile(
    part: int, parts: int, counter: Indices, panels: Array,
    term: int | None, degree: int, factor: float,
    target_values: Array, target_columns: Array, target_starts: Array,
    target_offsets: Array, targets: Indices,
    source_values: Array, source_columns: Array, source_starts: Array,
    source_offsets: Array, sources: Indices, all_places: Array,
    weights: Array, sums: Floats, out: Array, at: int, mirrored: int,
) -> None:  # fmt: skip
    """Only a source's non-zeros cost time, and only the targets' columns have a line in the panel.

    ``places`` says where that line starts, after the first. It must come filled with zeros, which
    is the place of a line that stays empty.
    """
    panel, places, step = panels[part], all_places[part], lanes(panels)
    empty = FIRST_COLUMN * step
    store(panel, empty, filled(panel, 0.0))
    first = step * next_task(counter)
    while first < targets.size:
        used, n_lines = min(step, targets.size - first), 1
        store(panel, _OFFSETS * step, filled(panel, 0.0))
        for lane in range(used):
            row = targets[first + lane]
            panel[_OFFSETS, lane] = target_offsets[row]
            for k in range(target_starts[row], target_starts[row + 1]):
                column = target_columns[k]
                if places[column] == 0:
                    store(panel, empty + n_lines * step, filled(panel, 0.0))
                    places[column], n_lines = n_lines * step, n_lines + 1
                panel[FIRST_COLUMN + places[column] // step, lane] = factor * target_values[k]
        for start in range(0, sources.size, SOURCES_PER_SUM):
            stop = min(start + SOURCES_PER_SUM, sources.size)
            # Two sources at a time, so that neither waits for its own last sum, if both sums fit.
            for s in range(start, stop, 2):
                a, b = sources[np.uintp(s)], sources[np.uintp(min(s + 1, stop - 1))]
                offsets = load(panel, _OFFSETS * step)
                t, u = offsets + spread(source_offsets, a), offsets + spread(source_offsets, b)
                i, i_end = _extent(source_starts, a)
                j, j_end = _extent(source_starts, b)
                both = min(i_end - i, j_end - j) if _TOGETHER > 1 else 0
                for k in range(both):
                    t = _plus_entry(term, t, panel, places, source_columns, source_values, i + k)
                    u = _plus_entry(term, u, panel, places, source_columns, source_values, j + k)
                for k in range(i + both, i_end):
                    t = _plus_entry(term, t, panel, places, source_columns, source_values, k)
                for k in range(j + both, j_end):
                    u = _plus_entry(term, u, panel, places, source_columns, source_values, k)
                store(panel, (s - start) * step, t)
                store(panel, (s + 1 - start) * step, u)
            _finish_run(degree, panel, start, stop, weights, sums, out, at + first, mirrored)
        for lane in range(used):
            row = targets[first + lane]
            for k in range(target_starts[row], target_starts[row + 1]):
                places[target_columns[k]] = 0
        first = step * next_task(counter)
