"""The data of a search."""

from __future__ import annotations

from collections.abc import Mapping, Set, Sized
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin, is_classifier
from sklearn.utils import indexable

from marginfit.estimators.families.base import family_of
from marginfit.estimators.folds import find_originals
from marginfit.estimators.inputs import (
    check_sample_weight,
    check_targets,
    encode_labels,
    refuse_dask,
)
from marginfit.estimators.kernel.inputs import count_rows
from marginfit.estimators.labels import (
    check_indicators,
    check_labels_vary,
    has_labels,
    label_totals,
)
from marginfit.estimators.linear.base import LinearRegressor
from marginfit.estimators.offsets import check_offset
from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.estimators.survival.inputs import check_labels, check_survival, number_labels
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cuda import to_host
from marginfit.selection.pipelines import final_model, last_step, prepare
from marginfit.selection.routing import Params, route

Split = tuple[Indices, Indices]

_CONSUMERS = ("estimator", "cv", "scoring")
_PER_ROW = ("y", "weights", "offset", "strata", "step_params", "score_params", "codes", "survival")


@dataclass(frozen=True, slots=True)
class SearchRows:
    """X and y in the user's own containers, so that a pipeline still sees its column names."""

    X: Any
    y: Any
    weights: Floats | None = None
    offset: Floats | None = None
    strata: Array | None = None  # of Cox's model
    step_params: Params = field(default_factory=dict)
    score_params: Params = field(default_factory=dict)
    split_params: Params = field(default_factory=dict)
    classes: Array | None = None  # those of all the rows, for a classifier
    codes: Indices | None = None  # each row's position among them
    survival: Floats | None = None  # for Cox's model: any stratum's number, and the columns of y

    @classmethod
    def of(cls, search: Any, X: Any, y: Any, metadata: Params) -> SearchRows:
        """What a search's ``fit`` was given, checked and routed."""
        estimator, cv, scoring = (getattr(search, name, None) for name in _CONSUMERS)
        routed = route(type(search).__name__, estimator, metadata, cv, scoring)
        if y is None:
            raise ValueError(
                f"{type(search).__name__} requires y to be passed, but the target y is None. "
                "Call fit(X, y)."
            )
        refuse_dask(type(search).__name__, X)
        check_sparse(X)
        check_sparse(y, "y")
        X, y = indexable(to_host(X), to_host(y))
        n_rows, score_params = count_rows(X), dict(routed.scorer)
        weights = None if routed.weights is None else check_sample_weight(routed.weights, n_rows)
        if "sample_weight" in score_params:
            given = score_params["sample_weight"]
            score_params["sample_weight"] = check_sample_weight(given, n_rows)
        model = last_step(estimator)
        has_classes = is_classifier(search if estimator is None else estimator)
        if has_classes and model is not None and has_labels(model, y):
            given, y, has_classes = y, check_indicators(y, n_rows), False
            check_labels_vary(given, label_totals(y, check_sample_weight(weights, n_rows)))
        classes, codes = encode_labels(search, np.empty(n_rows), y) if has_classes else (None, None)
        if classes is not None:
            y = y if np.ndim(y) == 1 else classes[codes]
        elif isinstance(search if model is None else model, RegressorMixin):
            # Rows still have the user's numbers.
            check_targets(search, np.empty(n_rows), y, several=True)
            if isinstance(model, LinearRegressor):
                model._check_targets(y, weights)
        offset = check_offset(routed.offset, n_rows)
        survival = check_survival(y, n_rows) if family_of(model).has_events else None
        if (strata := routed.strata) is not None and survival is not None:
            strata = check_labels("strata", strata, n_rows)
            survival = np.column_stack([number_labels("strata", strata, n_rows)[1], survival])
        params = routed.preprocessing, score_params, routed.splitter
        return cls(X, y, weights, offset, strata, *params, classes, codes, survival)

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
        sizes = np.bincount(self.codes, minlength=len(self.classes))
        return list(self.classes[sizes == 0].tolist())

    @property
    def fold_strata(self) -> Array | None:
        """What folds should share out: the classes, or the events that have weight."""
        if self.survival is None:
            return self.codes
        has_weight = check_sample_weight(self.weights, len(self)) > 0.0
        return has_weight * (1 + self.survival[:, -1].astype(np.intp))

    def originals(self) -> Indices:
        """For each row, the first one that it is a duplicate of, or itself."""
        if self.codes is not None:
            return find_originals(self.X, self.codes, has_classes=True)
        y = np.asarray(self.y, np.float64) if self.survival is None else self.survival
        y = y if self.offset is None else np.column_stack([y, self.offset])
        return find_originals(self.X, y, has_classes=False)

    def take(self, rows: Indices, columns: Indices | None = None) -> SearchRows:
        """Some rows; of a precomputed kernel, also some columns."""
        X, n_rows = _take(self.X, rows), len(self)
        if columns is not None:
            X = np.asarray(X)[:, columns]

        def of_rows(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: _of_rows(each, rows, n_rows) for name, each in value.items()}
            return _of_rows(value, rows, n_rows)

        return replace(self, X=X, **{name: of_rows(getattr(self, name)) for name in _PER_ROW})

    def held_out(self, rows: Indices, columns: Indices | None) -> SearchRows:
        """Some rows to score. A class that has no weight at all is in no model, and in no score."""
        if self.classes is None or self.codes is None or self.score_weights is None:
            return self.take(rows, columns)
        has_weight = np.bincount(self.codes, self.score_weights) > 0.0
        has_weight |= np.bincount(self.codes, self.weights) > 0.0
        codes = has_weight.cumsum()[self.codes] - 1
        kept = rows[has_weight[self.codes[rows]]]
        return replace(self, classes=self.classes[has_weight], codes=codes).take(kept, columns)

    def prepare(self, estimator: Any) -> Any:
        """The task of an estimator that is ours to change."""
        model, absent = final_model(estimator), self.absent_classes
        # A fit takes a weight for a class that it lacks for a misspelling. In a fold it is not.
        if absent and isinstance(model.class_weight, Mapping):
            given = model.class_weight.items()
            model.class_weight = {label: weight for label, weight in given if label not in absent}
        y, offset = self.y, self.offset
        if absent and offset is not None and offset.shape[1:] == np.asarray(self.classes).shape:
            raise ValueError(
                f"offset has a column for each class, but a fold's training rows lack {absent}. "
                "Use stratified folds, or drop those classes' rows and their columns of offset."
            )
        if (constants := self.constant_labels(model)) is not None:
            varying = np.flatnonzero(constants == 0.0).squeeze()  # one alone is two classes
            y = y[:, varying]
            offset = offset if offset is None or offset.ndim == 1 else offset[:, varying]
        return prepare(estimator, self.X, y, self.weights, offset, self.strata, self.step_params)

    def constant_labels(self, model: Any) -> Floats | None:
        """If some of several labels do not vary in these rows: −1 if absent, 1 if in all, or 0."""
        if not (is_classifier(model) and has_labels(model, self.y)):
            return None
        occurs = label_totals(self.y, check_sample_weight(self.weights, len(self))) > 0.0
        return None if occurs.all() else occurs @ np.array([-1.0, 1.0])


def _of_rows(value: Any, rows: Indices, n_rows: int) -> Any:
    """Its entries for these rows, if it has one for each."""
    is_listed = isinstance(value, Sized) and not isinstance(value, str | Mapping | Set)
    shape = value.shape if hasattr(value, "shape") else (len(value),) if is_listed else ()
    return _take(value, rows) if shape[:1] == (n_rows,) else value


def _take(values: Any, rows: Indices) -> Any:
    if isinstance(values, list | tuple | range):
        return [values[row] for row in rows]
    if isinstance(values, np.ndarray) or not hasattr(values, "take"):  # also sparse, and polars
        return values[rows]
    return values.take(rows)  # pandas and Arrow
