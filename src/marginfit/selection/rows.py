"""The data of a search, and its folds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing, indexable

from marginfit.estimators.inputs import check_sample_weight, refuse_dask
from marginfit.estimators.kernel.inputs import count_rows
from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.runtime.arrays import Array, Floats

Split = tuple[Array, Array]


@dataclass(frozen=True, slots=True)
class Rows:
    """X and y in the user's own containers, so that a pipeline still sees its column names."""

    X: Any
    y: Any
    weights: Floats | None

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, sample_weight: Any) -> Rows:
        if y is None:
            raise ValueError(
                f"{type(estimator).__name__} requires y to be passed, but the target y is None. "
                "Call fit(X, y)."
            )
        refuse_dask(type(estimator).__name__, X)
        check_sparse(X)
        check_sparse(y, "y")
        X, y = indexable(X, y)
        if sample_weight is None:
            return cls(X, y, None)
        return cls(X, y, check_sample_weight(sample_weight, count_rows(X)))

    def take(self, rows: Array, columns: Array | None = None) -> Rows:
        """Some rows; of a precomputed kernel, also some columns."""
        X = _take(self.X, rows)
        if columns is not None:
            X = np.asarray(X)[:, columns]
        return Rows(X, _take(self.y, rows), None if self.weights is None else self.weights[rows])

    def splits(self, cv: Any, estimator: Any, groups: Any) -> list[Split]:
        """Drawn once, so that every candidate meets the same folds."""
        splitter = check_cv(cv, self.y, classifier=is_classifier(estimator))
        splits = [(np.asarray(a), np.asarray(b)) for a, b in splitter.split(self.X, self.y, groups)]
        if not splits:
            raise ValueError(
                f"cv={cv!r} gave no folds. A generator can be used only once: "
                "give a list of (train, test) pairs, or a splitter such as KFold."
            )
        for number, split in enumerate(splits):
            if self.weights is not None and not all(self.weights[rows].any() for rows in split):
                raise ValueError(
                    f"In fold {number}, the training or the held-out rows have sample weights "
                    "that are all zero. Drop the rows of weight zero, or shuffle the folds."
                )
        return splits


def _take(values: Any, rows: Array) -> Any:
    return values[rows] if type(values) is np.ndarray else _safe_indexing(values, rows)
