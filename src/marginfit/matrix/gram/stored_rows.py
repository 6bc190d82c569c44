"""Products with some rows of a matrix in memory. The sums are in float64, whatever it holds."""

from dataclasses import dataclass

import numpy as np

from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled
from marginfit.runtime.threads import in_stripes, sum_of_stripes


@dataclass(frozen=True)
class StoredRows:
    values: Array  # in C order

    def matvec(self, rows: Indices, weights: Floats) -> Floats:
        scores, weights = np.empty(len(rows)), np.array(weights)

        def stripe(start: int, stop: int) -> None:
            _dot_rows(self.values, rows[start:stop], weights, scores[start:stop])

        in_stripes(stripe, len(rows), len(rows) * len(weights))
        return scores

    def rmatvec(self, rows: Indices, duals: Floats) -> Floats:
        def stripe(start: int, stop: int) -> Floats:
            sums = np.zeros(self.values.shape[1])
            _add_rows(self.values, rows[start:stop], duals[start:stop], sums)
            return sums

        return sum_of_stripes(stripe, len(rows), len(rows) * self.values.shape[1])


@compiled
def _dot_rows(values: Array, rows: Indices, weights: Floats, scores: Floats) -> None:
    for r in range(rows.size):
        row, total = values[rows[r]], 0.0
        for k in range(weights.size):
            total += row[k] * weights[k]
        scores[r] = total


@compiled
def _add_rows(values: Array, rows: Indices, duals: Floats, sums: Floats) -> None:
    for r in range(rows.size):
        row, dual = values[rows[r]], duals[r]
        for k in range(sums.size):
            sums[k] += dual * row[k]
