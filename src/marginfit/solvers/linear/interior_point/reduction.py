"""A problem on sparse data, cut down to the rows and columns that are in doubt.

Columns far from entering are left out, and so are rows well inside their interval. At p = 1 the
loss is linear in the rows well outside it, so those on one side are merged into their mean.
"""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.columns import matrix_of_columns
from marginfit.matrix.design import Design
from marginfit.matrix.sparse.compressed import Compressed
from marginfit.matrix.sparse.matrix import Sparse
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats, Indices, Mask

_SPARE_PLACES = 50
# A dual variable this near to its bound, as a share of the largest, counts as on it.
_SETTLED = 1e-3


class Reduction:
    def __init__(
        self, whole: LinearProblem, weights: Floats, duals: Floats,
        column_places: float, row_places: float, spare: int = _SPARE_PLACES,
    ) -> None:  # fmt: skip
        """It keeps so many columns for each one in use, and so many rows for each of those."""
        design, loss, groups = whole.design, whole.loss.slacks, whole.penalty.groups
        assert loss is not None
        assert groups is not None
        self._whole, self._loss, scores = whole, loss, design.matvec(weights)
        # A long column's correlation has further to move.
        correlations = design.rmatvec(duals if duals.any() else loss.expand(scores).duals)
        distance = (groups.l1 - np.abs(correlations)) / design.positive_squares**0.25
        is_used = (weights != 0.0) | (groups.l1 == 0.0)
        self.columns = _nearest(distance, is_used, column_places, spare)
        self._sides, self._outer_duals = self._sides_of(scores), loss.expand(scores).duals
        distance = np.minimum(np.abs(scores - loss.lower), np.abs(scores - loss.upper))
        is_free = self._sides != 0.0
        if loss.p == 1.0:
            is_free = np.abs(duals - self._outer_duals) > _SETTLED * np.abs(duals).max()
        self._rows = _nearest(distance, is_free, row_places, spare)
        self._outer_duals[self._rows] = 0.0
        self.problem, self._sums = self._reduced()
        self.weights, self.duals = weights[self.columns], self._sums @ duals

    def restore(self, weights: Floats, duals: Floats) -> tuple[Floats, Floats]:
        """A point of the reduced problem, as one of the whole."""
        all_weights = self._whole.zero_weights()
        all_weights[self.columns] = weights
        return all_weights, self._loss.cost * (self._sums.T @ (duals / self.problem.loss.cost))

    def is_mistaken(self, weights: Floats, duals: Floats) -> bool:
        """Whether a point of the whole problem needs a row or a column that is not here."""
        scores, correlations = self._whole.design.matvec(weights), self._whole.design.rmatvec(duals)
        violations = self._whole.penalty.violations(weights, correlations)
        has_crossed = np.delete(self._sides_of(scores) != self._sides, self._rows)
        return bool(has_crossed.any() or (np.delete(violations, self.columns) > 0.0).any())

    def _sides_of(self, scores: Floats) -> Floats:
        sides: Floats = 1.0 * (scores > self._loss.upper) - (scores < self._loss.lower)
        return sides

    def _reduced(self) -> tuple[LinearProblem, Any]:
        """With the matrix that sums the rows which go into each new one."""
        design, cost, count = self._whole.design, self._loss.cost, len(self._rows)
        sides = [np.flatnonzero(side * self._outer_duals > 0.0) for side in (1.0, -1.0)]
        sides = [side for side in sides if len(side)]
        sources = np.concatenate([self._rows, *sides])
        starts = np.cumsum([0, *[1] * count, *map(len, sides)])
        sums = sp.csr_array((np.ones(len(sources)), sources, starts), (len(starts) - 1, len(cost)))
        means = sp.csr_array(sums * cost / (sums @ cost)[:, None])
        features = self.columns[: len(self.columns) - design.intercept]
        segments = design.matrix.scaled_columns(features, 1.0 * (sums.sum(axis=0) > 0.0))
        matrix = cast(Sparse, matrix_of_columns([segments], len(cost))).columns.matrix
        stored = Compressed((means.tocsc() @ matrix).sorted_indices())
        loss = replace(cast(Any, self._loss.take_rows(means.__matmul__)), cost=sums @ cost)
        part = Design(Sparse(stored, np.zeros(len(features))), design.intercept)
        return LinearProblem.in_memory(part, loss, self._whole.penalty.take(self.columns)), sums


def _nearest(distance: Floats, is_needed: Mask, places: float, spare: int) -> Indices:
    count = int(min(places * max(int(is_needed.sum()), 1) + spare, len(distance)))
    return np.sort(np.argpartition(np.where(is_needed, -np.inf, distance), count - 1)[:count])
