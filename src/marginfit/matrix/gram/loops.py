"""The compiled loops that turn rows into kernel values.

Every kernel is a function of one number, ``t = offset(x) + offset(z) + Σₖ term(xₖ, zₖ)``:
either 2⁻ᵗ (``degree = 0``) or a whole power of t. A pack of *target* rows is turned on its side
into a panel that stays in the first-level cache, and the *source* rows stream past it in runs.
The panel has a line for the t of each source of a run, one for the targets' offsets, and one for
each column.
"""

from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled, loop_helper
from marginfit.runtime.packs import (
    PACKS_IN_REGISTERS,
    add_into,
    filled,
    halved,
    lanes,
    load,
    raised,
    spread,
    store,
)

# The terms of the sum over columns. Given None, Numba does not compile the other branches.
PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE = None, 1, 2
# The length of a run. Its total then moves to float64, which bounds the rounding.
SOURCES_PER_SUM = 16
_OFFSETS, FIRST_COLUMN = SOURCES_PER_SUM, SOURCES_PER_SUM + 1
# Two sources share each load of the panel, if the sums of both fit in the registers.
_IN_TWOS = PACKS_IN_REGISTERS >= 4


@loop_helper
def _finish_run(
    degree: int, panel: Array, start: int, stop: int,
    weights: Array, sums: Floats, out: Array, at: int,
) -> None:  # fmt: skip
    """Store the run's values in ``out[source, at:]`` or, if there are weights, add to ``sums``."""
    total = filled(panel, 0.0)
    for s in range(start, stop):
        t = load(panel, (s - start) * lanes(panel))
        values = halved(abs(t)) if degree == 0 else raised(t, degree)  # t < 0 only by rounding
        if weights.size == 0:
            store(out, s * out.shape[1] + at, values)
        else:
            total = total + values * spread(weights, s)
    if weights.size:
        add_into(sums, at, total)


@compiled
def dense_tile(
    term: int | None, degree: int, factor: float,
    target_values: Array, target_offsets: Array, targets: Indices,
    source_values: Array, source_offsets: Array, sources: Indices,
    panel: Array, weights: Array, sums: Floats, out: Array, at: int,
) -> None:  # fmt: skip
    """Sums for a whole pack of targets stay in registers while a source's columns go by."""
    step, width = lanes(panel), source_values.shape[1]
    for first in range(0, targets.size, step):
        for lane in range(step):
            row = targets[min(first + lane, targets.size - 1)]
            panel[_OFFSETS, lane] = target_offsets[row]
            for k in range(width):
                panel[FIRST_COLUMN + k, lane] = factor * target_values[row, k]
        for start in range(0, sources.size, SOURCES_PER_SUM):
            stop = min(start + SOURCES_PER_SUM, sources.size)
            for s in range(start, stop, 2 if _IN_TWOS else 1):
                one, other = sources[s], sources[min(s + 1, stop - 1)]
                t = load(panel, _OFFSETS * step) + spread(source_offsets, one)
                u = load(panel, _OFFSETS * step) + spread(source_offsets, other)
                one, other = one * width, other * width
                if term is None:
                    for k in range(width):
                        x = load(panel, (FIRST_COLUMN + k) * step)
                        t = t + x * spread(source_values, one + k)
                        u = u + x * spread(source_values, other + k)
                elif term == SQUARED_DIFFERENCE:
                    for k in range(width):
                        x = load(panel, (FIRST_COLUMN + k) * step)
                        y = x - spread(source_values, one + k)
                        z = x - spread(source_values, other + k)
                        t, u = t + y * y, u + z * z
                else:
                    for k in range(width):
                        x = load(panel, (FIRST_COLUMN + k) * step)
                        t = t + abs(x - spread(source_values, one + k))
                        u = u + abs(x - spread(source_values, other + k))
                store(panel, (s - start) * step, t)
                if _IN_TWOS:  # or else the compiler drops u altogether
                    store(panel, (s + 1 - start) * step, u)
            _finish_run(degree, panel, start, stop, weights, sums, out, at + first)


@compiled
def product_tile(
    degree: int, factor: float, products: Array, target_offsets: Array, source_offsets: Array,
    skipped: int, panel: Array, weights: Array, sums: Floats, out: Array, at: int,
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
            _finish_run(degree, panel, begin, end, weights, sums, out, at + first)


@compiled
def sparse_tile(
    term: int | None, degree: int, factor: float,
    target_values: Array, target_columns: Array, target_starts: Array,
    target_offsets: Array, targets: Indices,
    source_values: Array, source_columns: Array, source_starts: Array,
    source_offsets: Array, sources: Indices, places: Array,
    panel: Array, weights: Array, sums: Floats, out: Array, at: int,
) -> None:  # fmt: skip
    """Only a source's non-zeros cost time, and only the targets' columns have a line in the panel.

    ``places`` says where that line starts, after the first. It must come filled with zeros, which
    is the place of a line that stays empty.
    """
    step = lanes(panel)
    empty = FIRST_COLUMN * step
    store(panel, empty, filled(panel, 0.0))
    for first in range(0, targets.size, step):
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
            for s in range(start, stop):
                row = sources[s]
                t = load(panel, _OFFSETS * step) + spread(source_offsets, row)
                if term is None:
                    for k in range(source_starts[row], source_starts[row + 1]):
                        x = load(panel, empty + places[source_columns[k]])
                        t = t + x * spread(source_values, k)
                else:  # the offsets hold ‖x‖₁ + ‖z‖₁, the distance if no column were shared
                    for k in range(source_starts[row], source_starts[row + 1]):
                        x = load(panel, empty + places[source_columns[k]])
                        z = spread(source_values, k)
                        t = t + (abs(x - z) - abs(x) - abs(z))
                store(panel, (s - start) * step, t)
            _finish_run(degree, panel, start, stop, weights, sums, out, at + first)
        for lane in range(used):
            row = targets[first + lane]
            for k in range(target_starts[row], target_starts[row + 1]):
                places[target_columns[k]] = 0
