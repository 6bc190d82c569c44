"""X as solvers see it: the stored columns, then a column of ones if there is an intercept."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from marginfit.matrix.base import Matrix, Segments
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.vectors import add_constant, contiguous, total, with_last_row

_LARGE = 1e4


@dataclass(frozen=True)
class Design:
    matrix: Matrix
    intercept: bool

    @cached_property
    def n_rows(self) -> int:
        return self.matrix.shape[0]

    @cached_property
    def n_features(self) -> int:
        return self.matrix.shape[1]

    @cached_property
    def n_columns(self) -> int:
        return self.n_features + self.intercept

    @cached_property
    def norms(self) -> Floats:
        return np.sqrt(self._with_last(self.matrix.squares, np.float64(self.n_rows)))

    @cached_property
    def has_large_entries(self) -> bool:
        return bool(self.norms.max(initial=0.0) > _LARGE * np.sqrt(self.n_rows))

    @cached_property
    def positive_squares(self) -> Floats:
        """The columns' squared norms, with 1 for an empty column."""
        return np.where(self.norms > 0.0, self.norms**2, 1.0)

    @cached_property
    def _small_copy(self) -> Floats | None:
        return self.matrix.small_copy(ones=self.intercept)

    def matvec(self, weights: Floats) -> Floats:
        if (copy := self._small_copy) is not None:
            scores: Floats = copy.dot(weights)
            return scores
        scores = self.matrix.matvec(weights[: self.n_features])
        if self.intercept:
            add_constant(scores, weights[-1])
        return scores

    def rmatvec(self, duals: Floats) -> Floats:
        if (copy := self._small_copy) is not None:
            correlations: Floats = copy.T.dot(duals)
            return correlations
        features = self.matrix.rmatvec(duals)
        if not self.intercept:
            return features
        return self._with_last(features, _column_sums(duals))

    def matvec_each(self, points: Floats) -> Floats:
        """Xw for each of several weights, along the first axis of both."""
        if (copy := self._small_copy) is not None:
            return np.asarray(points @ copy.T if points.ndim == 2 else copy @ points)
        return _for_each(self.matvec, points)

    def rmatvec_each(self, points: Floats) -> Floats:
        """Xᵀβ, likewise."""
        if (copy := self._small_copy) is not None:
            return np.asarray(points @ copy if points.ndim == 2 else copy.T @ points)
        return _for_each(self.rmatvec, points)

    def gram(self, curvature: Floats, *, rough: bool = False) -> Floats:
        return self.matrix.gram(curvature, ones=self.intercept, rough=rough)

    def gram_diagonal(self, curvature: Floats) -> Floats:
        return self._with_last(self.matrix.gram_diagonal(curvature), curvature.sum(axis=0))

    def take_columns(self, columns: Indices) -> Design:
        """The columns listed, in rising order; the last may be the intercept's."""
        if len(columns) == self.n_columns:
            return self
        intercept = bool(len(columns) and columns[-1] == self.n_features)
        return Design(self.matrix.take_columns(columns[: len(columns) - intercept]), intercept)

    def dense_rows(self, start: int, stop: int) -> Floats:
        if (copy := self._small_copy) is not None:
            return copy[start:stop].copy(order="K")
        rows = self.matrix.dense_rows(start, stop)
        return np.column_stack([rows, np.ones(len(rows))]) if self.intercept else rows

    def scaled_columns(self, columns: Indices, row_scale: Floats) -> Segments:
        """A copy of some columns, with each row multiplied by its scale."""
        has_intercept = bool(len(columns) and columns[-1] == self.n_features)
        features = self.matrix.scaled_columns(columns[: len(columns) - has_intercept], row_scale)
        return features.with_full(row_scale) if has_intercept else features

    def _with_last(self, features: Floats, last: Floats | float) -> Floats:
        return with_last_row(features, last) if self.intercept else features


def _for_each(product: Callable[[Floats], Floats], points: Floats) -> Floats:
    """In one pass over X, with all the points as the columns of one matrix."""
    if len(points) == 1:
        return product(points[0])[None]
    count, length, *shape = points.shape
    found = product(contiguous(points.swapaxes(0, 1)).reshape(length, count * math.prod(shape)))
    return contiguous(found.reshape(len(found), count, *shape).swapaxes(0, 1))


def _column_sums(rows: Floats) -> Floats | float:
    """NumPy's own sum is slow down the columns of a narrow matrix."""
    return total(rows) if rows.ndim == 1 else np.ones(len(rows)) @ rows
