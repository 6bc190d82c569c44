"""Under a log link a prediction is exponential in each number, so those are clipped to a range.

Limits are two rows, the lowest and the highest value, with a column for each of the schema's.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, TransformerMixin

from marginfit.runtime.arrays import Floats, Mask, to_dense
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.columns.text import WithWords, values_of
from marginfit.tables.messages import count, warn

# How far a number may pass either end of its training range, as a share of that range.
_MARGIN = 0.1


def extremes_of(X: Any) -> Floats:
    """Each column's least and greatest value, or NaN. A sparse column's range takes in 0."""
    if sp.issparse(X := values_of(X)):
        least, greatest = (to_dense(each).ravel() for each in (X.min(axis=0), X.max(axis=0)))
        return np.array([np.minimum(least, 0.0), np.maximum(greatest, 0.0)])
    return np.array([np.fmin.reduce(X), np.fmax.reduce(X)])


def limits_of(extremes: Floats, is_clipped: Mask) -> Floats:
    sides = np.array([[-1.0], [1.0]])
    limits = extremes + sides * _MARGIN * (extremes[1] - extremes[0])
    return np.asarray(np.where(is_clipped & ~np.isnan(limits), limits, sides * np.inf))


def clip(X: Any, limits: Floats) -> Any:
    if isinstance(X, WithWords):
        return replace(X, values=clip(X.values, limits))
    if sp.issparse(X):
        return sp.csr_matrix((X.data.clip(*limits[:, X.indices]), X.indices, X.indptr), X.shape)
    return X.clip(*limits)


def outside(X: Any, limits: Floats) -> Any:
    """The rows and the columns of the cells that `clip` moves."""
    X = values_of(X)
    return (abs(clip(X, limits) - X) > 0.0).nonzero()


class TrainingRange(TransformerMixin, BaseEstimator):
    """`clip` as a step of a fold's pipeline, with the limits of that fold's training rows."""

    def __init__(self, is_clipped: Mask) -> None:
        self.is_clipped = is_clipped

    def fit(self, X: Any, y: object = None) -> Self:
        self.limits_ = limits_of(extremes_of(X), self.is_clipped)
        return self

    def transform(self, X: Any) -> Any:
        return clip(X, self.limits_)


@dataclass
class ClippedCells:
    """A running count over the batches of a table."""

    columns: tuple[str, ...]
    limits: Floats | None
    total: int = 0
    first: str = ""

    def add(self, rows: RawRows, X: Any) -> None:
        if self.limits is None:
            return
        in_rows, in_columns = outside(X, self.limits)
        if len(in_rows) and not self.total:
            name, row = self.columns[in_columns[0]], in_rows[0]
            if rows.matrix is None:
                self.first = rows.point_at(name, np.arange(len(rows)) == row)
            else:
                self.first = f"{name}, {rows.locate(int(rows.positions[row]))}"
        self.total += len(in_rows)

    def warn(self) -> None:
        if self.total:
            warn(
                f"Held near the training range: {count(self.total, 'cell')} outside it; the first "
                f"is {self.first}.\nIf that column counts time, fit with it in --time."
            )
