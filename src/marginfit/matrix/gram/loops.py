"""The compiled loops that turn rows into kernel values.

Every kernel is a function of one number, ``t = offset(x) + offset(z) + Σₖ term(xₖ, zₖ)``:
either 2⁻ᵗ (``degree = 0``) or a whole power of t. A pack of *target* rows is turned on its side
into a panel that stays in the first-level cache, and the *source* rows stream past it. Each pack
of values is finished in registers and then either stored in ``out[source, target]`` or, if there
are ``weights``, added to the targets' ``sums``. In a symmetric product each value also counts the
other way round: times ``target_weights``, it is added to ``source_sums``.

The panel has a line for each column, one for the targets' offsets and one for running totals,
which would not fit in the registers beside t.
"""

from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled, helper
from marginfit.runtime.packs import (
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

# The terms of the sum over columns.
PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE = range(3)
# Running totals move to float64 after this many sources, which bounds their rounding.
SOURCES_PER_SUM = 16
EXTRA_PANEL_LINES = 2


@helper
def _finish(t: Pack, degree: int) -> Pack:
    return halved(abs(t)) if degree == 0 else raised(t, degree)  # t < 0 only by rounding


# These two have no branches, or Numba would count references to their arrays in the hot loop.
@helper
def _add_to_totals(panel: Array, values: Pack) -> None:
    line = panel.size - lanes(panel)
    store(panel, line, load(panel, line) + values)


@helper
def _move_totals(panel: Array, sums: Floats, at: int) -> None:
    line = panel.size - lanes(panel)
    add_into(sums, at, load(panel, line))
    store(panel, line, filled(panel, 0.0))


@compiled
def dense_tile(
    term: int, degree: int, factor: float,
    target_values: Array, target_offsets: Array, targets: Indices,
    source_values: Array, source_offsets: Array, sources: Indices,
    weights: Array, panel: Array, sums: Floats, out: Array, out_start: int,
    target_weights: Array, source_sums: Floats,
) -> None:  # fmt: skip
    """Sums for a whole pack of targets stay in registers while a source's columns go by."""
    step, width = lanes(panel), source_values.shape[1]
    for first in range(0, targets.size, step):
        for lane in range(min(step, targets.size - first)):
            row = targets[first + lane]
            for k in range(width):
                panel[k, lane] = factor * target_values[row, k]
            panel[width, lane] = target_offsets[row]
        for s in range(sources.size):
            t = load(panel, width * step) + spread(source_offsets, sources[s])
            start = sources[s] * width
            if term == PRODUCT:
                for k in range(width):
                    t = t + load(panel, k * step) * spread(source_values, start + k)
            elif term == SQUARED_DIFFERENCE:
                for k in range(width):
                    apart = load(panel, k * step) - spread(source_values, start + k)
                    t = t + apart * apart
            else:
                for k in range(width):
                    t = t + abs(load(panel, k * step) - spread(source_values, start + k))
            values = _finish(t, degree)
            if weights.size == 0:
                store(out, s * out.shape[1] + out_start + first, values)
                continue
            _add_to_totals(panel, values * spread(weights, s))
            if s < source_sums.size:
                source_sums[s] += summed(values * load(target_weights, out_start + first))
            if (s + 1) % SOURCES_PER_SUM == 0 or s + 1 == weights.size:
                _move_totals(panel, sums, out_start + first)


@compiled
def sparse_tile(
    term: int, degree: int, factor: float,
    target_values: Array, target_columns: Array, target_starts: Array,
    target_offsets: Array, targets: Indices,
    source_values: Array, source_columns: Array, source_starts: Array,
    source_offsets: Array, sources: Indices,
    weights: Array, panel: Array, sums: Floats, out: Array, out_start: int,
    target_weights: Array, source_sums: Floats, places: Array,
) -> None:  # fmt: skip
    """Only a source's non-zeros cost time, and only the targets' columns have a line in the panel.

    ``places`` says where that line starts. It must come filled with zeros, which is the place of a
    line that stays empty.
    """
    step, width = lanes(panel), panel.shape[0] - EXTRA_PANEL_LINES
    for first in range(0, targets.size, step):
        used, n_lines = min(step, targets.size - first), 1
        for lane in range(used):
            row = targets[first + lane]
            for k in range(target_starts[row], target_starts[row + 1]):
                column = target_columns[k]
                if places[column] == 0:
                    store(panel, n_lines * step, filled(panel, 0.0))
                    places[column], n_lines = n_lines * step, n_lines + 1
                panel[places[column] // step, lane] = factor * target_values[k]
            panel[width, lane] = target_offsets[row]
        for s in range(sources.size):
            row = sources[s]
            t = load(panel, width * step) + spread(source_offsets, row)
            start, stop = source_starts[row], source_starts[row + 1]
            if term == PRODUCT:
                for k in range(start, stop):
                    t = t + load(panel, places[source_columns[k]]) * spread(source_values, k)
            else:  # the offsets hold ‖x‖₁ + ‖z‖₁, the distance if no column were shared
                for k in range(start, stop):
                    x, z = load(panel, places[source_columns[k]]), spread(source_values, k)
                    t = t + (abs(x - z) - abs(x) - abs(z))
            values = _finish(t, degree)
            if weights.size == 0:
                store(out, s * out.shape[1] + out_start + first, values)
                continue
            _add_to_totals(panel, values * spread(weights, s))
            if s < source_sums.size:
                source_sums[s] += summed(values * load(target_weights, out_start + first))
            if (s + 1) % SOURCES_PER_SUM == 0 or s + 1 == weights.size:
                _move_totals(panel, sums, out_start + first)
        for lane in range(used):
            row = targets[first + lane]
            for k in range(target_starts[row], target_starts[row + 1]):
                places[target_columns[k]] = 0


@compiled
def product_tile(
    degree: int, factor: float, products: Array, target_offsets: Array, source_offsets: Array,
    weights: Array, panel: Array, sums: Floats, out: Array, out_start: int,
    target_weights: Array, source_sums: Floats,
) -> None:  # fmt: skip
    """Finish inner products that BLAS has computed, one row for each source."""
    n_sources, n_targets = products.shape
    for run in range(0, n_sources, SOURCES_PER_SUM):
        for first in range(0, n_targets, lanes(products)):
            for s in range(run, min(run + SOURCES_PER_SUM, n_sources)):
                t = load(target_offsets, first) + spread(source_offsets, s)
                t = t + load(products, s * n_targets + first) * factor
                values = _finish(t, degree)
                if weights.size == 0:
                    store(out, s * out.shape[1] + out_start + first, values)
                    continue
                _add_to_totals(panel, values * spread(weights, s))
                if s < source_sums.size:
                    source_sums[s] += summed(values * load(target_weights, out_start + first))
                if (s + 1) % SOURCES_PER_SUM == 0 or s + 1 == weights.size:
                    _move_totals(panel, sums, out_start + first)
