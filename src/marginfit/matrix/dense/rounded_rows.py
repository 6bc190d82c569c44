"""A dense X with its rows scaled and rounded to int16, whose products read a quarter as much."""

import numpy as np

from marginfit.matrix.design import Design
from marginfit.runtime.arrays import Array, Floats
from marginfit.runtime.jit import compiled
from marginfit.runtime.threads import in_parts, in_stripes
from marginfit.runtime.vectors import own_sum, summed

# So many rows share their columns' units. They are read twice, so they must fit in the cache.
_RUN = 64
# Each column of a run is scaled to this norm, so no entry overflows. An empty one counts as tiny.
_NORM, _LEAST_SQUARE = 32_000.0, 1e-36
# On average, rounding adds this share to the diagonal of ZᵀZ.
ROUNDING_SHARE = _RUN / (12.0 * _NORM**2)


class RoundedRows:
    """Z = diag(roots)·X, for a design stored by rows. Only ZᵀZ matters, so rows take random signs.

    ``sketch`` is made in the same pass. Each of its rows adds up ``fold`` distant rows of Z.
    """

    def __init__(self, design: Design, roots: Floats, fold: int) -> None:
        stored, (n_rows, width) = design.matrix.stored_rows(), (design.n_rows, design.n_columns)
        assert stored is not None
        X = stored.values.reshape(design.matrix.shape)
        roots = roots * np.random.default_rng(0).choice([-1.0, 1.0], n_rows)
        self._rows = np.empty((n_rows, width), np.int16)
        self._units = np.empty((-(-n_rows // _RUN), width), np.float32)
        self.sketch = np.zeros((-(-n_rows // fold), width), np.float32)

        def stripe(start: int, stop: int) -> None:
            rows = slice(start * _RUN * fold, stop * _RUN * fold)
            given = X[rows], design.matrix.offsets, roots[rows]
            space = np.empty((_RUN, width), np.float32), np.empty(width, np.float32)
            units, sketch = self._units[start * fold :], self.sketch[start * _RUN : stop * _RUN]
            _round_and_fold(*given, *space, self._rows[rows], units, sketch)

        # A stripe ends where both a run and a row of the sketch do.
        in_stripes(stripe, -(-len(self._units) // fold), X.size)

    def gram_times(self, vector: Floats) -> Floats:
        """ZᵀZ·vector, to about four digits."""
        given = self._rows, self._units, vector
        return summed(_gram_times, self._rows.size / 4.0, vector.shape, *given)


@compiled
def _round_and_fold(
    X: Array,
    offsets: Floats,
    roots: Floats,
    run: Array,
    scales: Array,
    rows: Array,
    units: Array,
    sketch: Array,
) -> None:
    for first in range(0, len(X), _RUN):
        count = min(_RUN, len(X) - first)
        scales[:] = _LEAST_SQUARE
        for t in range(count):
            given, root, folded = X[first + t], roots[first + t], sketch[(first + t) % len(sketch)]
            run[t, -1] = root  # an intercept's, or else overwritten
            for j in range(offsets.size):
                run[t, j] = (given[j] - offsets[j]) * root
            for j in range(scales.size):
                scales[j] += run[t, j] * run[t, j]
                folded[j] += run[t, j]
        unit = units[first // _RUN]
        for j in range(scales.size):
            unit[j] = np.sqrt(scales[j]) / np.float32(_NORM)
            scales[j] = np.float32(1.0) / unit[j]
        for t in range(count):
            rounded = rows[first + t]
            for j in range(scales.size):
                rounded[j] = np.int32(np.rint(run[t, j] * scales[j]))


@in_parts
def _gram_times(
    part: int, parts: int, rows: Array, units: Array, vector: Floats, all_sums: Floats
) -> None:
    """One loop reads a row and adds the one before, so that memory is never idle."""
    zero, out = np.float32(0.0), own_sum(all_sums, part)
    scaled, sums = np.empty(vector.size, np.float32), np.empty(vector.size, np.float32)
    for k in range(len(units) * part // parts, len(units) * (part + 1) // parts):
        run, factor = rows[k * _RUN : (k + 1) * _RUN], zero
        for j in range(vector.size):
            scaled[j], sums[j] = vector[j] * units[k, j], zero
        for t in range(len(run) + 1):
            row, before, score = run[min(t, len(run) - 1)], run[max(t - 1, 0)], zero
            for j in range(vector.size):
                score += np.float32(row[j]) * scaled[j]
                sums[j] += np.float32(before[j]) * factor
            factor = score
        for j in range(vector.size):
            out[j] += np.float64(sums[j]) * units[k, j]
