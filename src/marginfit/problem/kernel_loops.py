"""The compiled loops that turn rows into kernel values.

Every kernel is a function of one number, ``t = offset(x) + offset(z) + Σₖ term(xₖ, zₖ)``:
either 2⁻ᵗ (``degree = 0``) or a whole power of t. A pack of *target* rows is turned on its side
into a panel that stays in the first-level cache, and the *source* rows stream past it. Each pack
of values is finished in registers and then either stored in ``out[source, target]`` or, if there
are ``weights``, added to the targets' ``sums`` without ever reaching memory.
"""

from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import helper, kernel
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
)

# The terms of the sum over columns.
PRODUCT, SQUARED_DIFFERENCE, ABSOLUTE_DIFFERENCE = range(3)
# Sums move from registers to float64 after this many sources, which bounds their rounding.
SOURCES_PER_SUM = 16


@helper
def _finish(t: Pack, degree: int) -> Pack:
    # A distance is negative only by rounding.
    return halved(abs(t)) if degree == 0 else raised(t, degree)


@kernel
def dense_tile(
    term: int, degree: int, factor: float,
    target_values: Array, target_offsets: Array, targets: Indices,
    source_values: Array, source_offsets: Array, sources: Indices,
    weights: Array, panel: Array, sums: Floats, out: Array, out_start: int,
) -> None:  # fmt: skip
    """Sums for a whole pack of targets stay in registers while a source's columns go by."""
    step, width = lanes(panel), source_values.shape[1]
    for first in range(0, targets.size, step):
        for lane in range(step):
            row = targets[min(first + lane, targets.size - 1)]
            for k in range(width):
                panel[k, lane] = factor * target_values[row, k]
            panel[width, lane] = target_offsets[row]
        for run in range(0, sources.size, SOURCES_PER_SUM):
            total = filled(panel, 0.0)
            for s in range(run, min(run + SOURCES_PER_SUM, sources.size)):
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
                if weights.size:
                    total = total + _finish(t, degree) * spread(weights, s)
                else:
                    store(out, s * out.shape[1] + out_start + first, _finish(t, degree))
            if weights.size:
                add_into(sums, out_start + first, total)


@kernel
def sparse_tile(
    term: int, degree: int, factor: float,
    target_values: Array, target_columns: Array, target_starts: Indices,
    target_offsets: Array, targets: Indices,
    source_values: Array, source_columns: Array, source_starts: Indices,
    source_offsets: Array, sources: Indices,
    weights: Array, panel: Array, sums: Floats, out: Array, out_start: int,
) -> None:  # fmt: skip
    """Only a source's non-zeros cost time. The panel must come filled with zeros."""
    step, width = lanes(panel), panel.shape[0] - 1
    for first in range(0, targets.size, step):
        used = min(step, targets.size - first)
        for lane in range(used):
            row = targets[first + lane]
            for k in range(target_starts[row], target_starts[row + 1]):
                panel[target_columns[k], lane] = factor * target_values[k]
            panel[width, lane] = target_offsets[row]
        for run in range(0, sources.size, SOURCES_PER_SUM):
            total = filled(panel, 0.0)
            for s in range(run, min(run + SOURCES_PER_SUM, sources.size)):
                row = sources[s]
                t = load(panel, width * step) + spread(source_offsets, row)
                start, stop = source_starts[row], source_starts[row + 1]
                if term == PRODUCT:
                    for k in range(start, stop):
                        t = t + load(panel, source_columns[k] * step) * spread(source_values, k)
                else:  # the offsets hold ‖x‖₁ + ‖z‖₁, the distance if no column were shared
                    for k in range(start, stop):
                        x, z = load(panel, source_columns[k] * step), spread(source_values, k)
                        t = t + (abs(x - z) - abs(x) - abs(z))
                if weights.size:
                    total = total + _finish(t, degree) * spread(weights, s)
                else:
                    store(out, s * out.shape[1] + out_start + first, _finish(t, degree))
            if weights.size:
                add_into(sums, out_start + first, total)
        for lane in range(used):
            row = targets[first + lane]
            for k in range(target_starts[row], target_starts[row + 1]):
                panel[target_columns[k], lane] = 0.0


@kernel
def product_tile(
    degree: int, factor: float, products: Array, target_offsets: Array, source_offsets: Array,
    weights: Array, sums: Floats, out: Array, out_start: int,
) -> None:  # fmt: skip
    """Finish inner products that BLAS has computed, one row for each source."""
    n_sources, n_targets = products.shape
    for run in range(0, n_sources, SOURCES_PER_SUM):
        for first in range(0, n_targets, lanes(products)):
            total = filled(products, 0.0)
            for s in range(run, min(run + SOURCES_PER_SUM, n_sources)):
                t = load(target_offsets, first) + spread(source_offsets, s)
                value = _finish(t + load(products, s * n_targets + first) * factor, degree)
                if weights.size:
                    total = total + value * spread(weights, s)
                else:
                    store(out, s * out.shape[1] + out_start + first, value)
            if weights.size:
                add_into(sums, out_start + first, total)
