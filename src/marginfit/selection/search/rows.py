"""The data of a search, and its folds."""

from __future__ import annotations

from collections.abc import Mapping, Set, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import check_cv
from sklearn.utils import indexable

from marginfit.estimators.inputs import check_sample_weight, encode_labels, refuse_dask
from marginfit.estimators.kernel.inputs import count_rows
from marginfit.estimators.linear.base import LinearRegressor
from marginfit.estimators.offsets import check_offset
from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.selection.pipelines import last_step
from marginfit.selection.routing import Params, Routed

Split = tuple[Indices, Indices]


@dataclass(frozen=True, slots=True)
class Rows:
    """X and y in the user's own containers, so that a pipeline still sees its column names."""

    X: Any
    y: Any
    weights: Floats | None = None
    step_params: Params = field(default_factory=dict)
    score_params: Params = field(default_factory=dict)
    classes: Array | None = None  # those of all the rows, for a classifier
    codes: Indices | None = None  # each row's position among them
    offset: Floats | None = None

    @classmethod
    def of(cls, search: Any, X: Any, y: Any, routed: Routed, *, has_classes: bool) -> Rows:
        if y is None:
            raise ValueError(
                f"{type(search).__name__} requires y to be passed, but the target y is None. "
                "Call fit(X, y)."
            )
        refuse_dask(type(search).__name__, X)
        check_sparse(X)
        check_sparse(y, "y")
        X, y = indexable(X, y)
        n_rows, score_params = count_rows(X), dict(routed.scorer)
        weights = None if routed.weights is None else check_sample_weight(routed.weights, n_rows)
        if "sample_weight" in score_params:
            score_params["sample_weight"] = check_sample_weight(
                routed.scorer["sample_weight"], n_rows
            )
        classes, codes = encode_labels(search, np.empty(n_rows), y) if has_classes else (None, None)
        if classes is not None:
            y = y if np.ndim(y) == 1 else classes[codes]
        elif isinstance(model := last_step(getattr(search, "estimator", None)), LinearRegressor):
            model._check_targets(y, weights)  # while rows still have the user's numbers
        offset = check_offset(routed.offset, n_rows)
        return cls(X, y, weights, routed.preprocessing, score_params, classes, codes, offset)

    def __len__(self) -> int:
        return count_rows(self.X)

    @property
    def score_weights(self) -> Floats | None:
        return self.score_params.get("sample_weight")

    @property
    def absent_classes(self) -> list[Any]:
        """Those of all the rows that these lack."""
        if self.classes is None or self.codes is None:
            return []
        return list(
            self.classes[np.bincount(self.codes, minlength=len(self.classes)) == 0].tolist()
        )

    def take(self, rows: Indices, columns: Indices | None = None) -> Rows:
        """Some rows; of a precomputed kernel, also some columns."""
        X, n_rows = _take(self.X, rows), count_rows(self.X)
        if columns is not None:
            X = np.asarray(X)[:, columns]
        weights = None if self.weights is None else self.weights[rows]
        codes = None if self.codes is None else self.codes[rows]
        step_params, score_params = (
            {
                name: _take(each, rows) if _length(each) == n_rows else each
                for name, each in params.items()
            }
            for params in (self.step_params, self.score_params)
        )
        y, offset = _take(self.y, rows), None if self.offset is None else self.offset[rows]
        return Rows(X, y, weights, step_params, score_params, self.classes, codes, offset)

    def class_weight(self, given: Any) -> Any:
        """A fit takes a weight for a class that it lacks for a misspelling. In a fold it is not."""
        if not isinstance(given, Mapping):
            return given
        absent = self.absent_classes
        return {label: weight for label, weight in given.items() if label not in absent}

    def splits(self, cv: Any, estimator: Any, params: Params) -> list[Split]:
        """Drawn once, so that every candidate meets the same folds."""
        splitter = check_cv(cv, self.y, classifier=is_classifier(estimator))
        others = {name: value for name, value in params.items() if name != "groups"}
        drawn = splitter.split(self.X, self.y, params.get("groups"), **others)
        numbers = np.arange(count_rows(self.X))  # a split may also be a pair of masks
        splits = [(numbers[np.asarray(a)], numbers[np.asarray(b)]) for a, b in drawn]
        if not splits:
            raise ValueError(
                f"cv={cv!r} gave no folds. A generator can be used only once: "
                "give a list of (train, test) pairs, or a splitter such as KFold."
            )
        for number, split in enumerate(splits):
            for weights, rows in zip((self.weights, self.score_weights), split, strict=True):
                if weights is not None and not weights[rows].any():
                    raise ValueError(
                        f"In fold {number}, the training or the held-out rows have sample weights "
                        "that are all zero. Drop the rows of weight zero, or shuffle the folds."
                    )
        return splits


def _length(value: Any) -> int | None:
    """None for what cannot hold an entry for each row."""
    if shape := getattr(value, "shape", None):
        return int(shape[0])
    is_column = isinstance(value, Sized) and not isinstance(value, str | Mapping | Set | np.ndarray)
    return len(value) if is_column else None


def _take(values: Any, rows: Indices) -> Any:
    if isinstance(values, list | tuple | range):
        return [values[row] for row in rows]
    if isinstance(values, np.ndarray) or not hasattr(values, "take"):  # also sparse, and polars
        return values[rows]
    return values.take(rows)  # pandas and Arrow
