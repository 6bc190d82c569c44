"""What is to be explained: the model inside any pipeline or search, its data, and their names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from marginfit.estimators.inputs import refuse_dask
from marginfit.estimators.kernel.base import KernelModel
from marginfit.estimators.kernel.inputs import count_rows
from marginfit.estimators.linear.base import LinearModel
from marginfit.estimators.offsets import offset_for
from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.runtime.arrays import Array
from marginfit.runtime.cuda import to_host
from marginfit.selection.pipelines import last_step, transformers


@dataclass(frozen=True)
class Subject:
    """``X`` is what ``model`` itself sees. A kernel's inputs need not have ``columns``."""

    model: LinearModel | KernelModel
    X: Any
    y: Any
    sample_weight: Any
    offset: Any
    columns: pd.Index
    rows: pd.Index
    classes: Array | None
    search: Any
    strata: Any = None
    horizon: Any = None

    @classmethod
    def of(
        cls,
        model: Any,
        X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any,
        feature_names: Sequence[Any] | None,
        class_names: Sequence[Any] | None,
        caller: str = "explain",
    ) -> Subject:
        refuse_dask(caller, X, "What is said of the penalty holds only for all the rows.")
        check_sparse(X)
        X, y, sample_weight = map(to_host, (X, y, sample_weight))
        indexed = [each for each in (X, y) if isinstance(each, pd.DataFrame | pd.Series)]
        rows = indexed[0].index.to_flat_index() if indexed else pd.RangeIndex(count_rows(X))
        names, search = _own_names(X), None
        while not isinstance(model, LinearModel | KernelModel):
            if not (isinstance(model, Pipeline) or _is_search(model)):
                if hasattr(model, "fit"):
                    check_is_fitted(model)
                raise TypeError(
                    f"{caller} cannot read a {type(model).__name__}. Give it a fitted marginfit "
                    "estimator, or a Pipeline or refitted search that ends in one."
                )
            if isinstance(model, Pipeline):
                X, names = _transform(model, X, names)
                model = last_step(model)
            else:
                model, search = model.best_estimator_, model
        check_is_fitted(model)
        offset = offset_for(model, offset)
        width = getattr(model, "n_features_in_", 0)
        if names is None or len(names) != width:
            names = getattr(model, "feature_names_in_", [f"x{j}" for j in range(width)])
        columns = pd.Index(_checked("feature_names", feature_names, names), name="column")
        classes = getattr(model, "classes_", None)
        if classes is not None:
            if getattr(model, "multilabel_", False) and len(_own_names(y) or ()) == len(classes):
                classes = list(y.columns)
            classes = _checked("class_names", class_names, classes)
        return cls(model, X, y, sample_weight, offset, columns, rows, classes, search)

    def output_names(self, count: int) -> list[str]:
        """What each row of weights, or each separate problem, is about."""
        if self.classes is None:
            names = _own_names(self.y)
            if names is None or len(names) != count:  # a time and an event are one target
                return [f"target {k}" for k in range(count)]
            return list(map(str, names))
        if count == 1:
            return [str(self.classes[1])]
        if isinstance(self.model, LinearModel):
            return list(map(str, self.classes))
        first, second = (self.classes[codes] for codes in np.triu_indices(len(self.classes), 1))
        return [f"{one} vs {other}" for one, other in zip(first, second, strict=True)]


def _is_search(model: Any) -> bool:
    return hasattr(model, "best_estimator_")


def _own_names(table: Any) -> list[Any] | None:
    return list(table.columns) if hasattr(table, "columns") else None


def _transform(pipeline: Pipeline, X: Any, names: Any) -> tuple[Any, Any]:
    for step in transformers(pipeline):
        X = step.transform(X)
        if hasattr(step, "get_feature_names_out"):
            # A step that was fitted on a table knows its own inputs.
            given = None if hasattr(step, "feature_names_in_") or names is None else names
            names = step.get_feature_names_out(given and [str(name) for name in given]).tolist()
        else:
            names = _own_names(X)
    return X, names


def _checked(parameter: str, given: Sequence[Any] | None, default: Sequence[Any] | Array) -> Array:
    if given is not None and len(given) != len(default):
        raise ValueError(
            f"{parameter} has {len(given)} names, but the model has {len(default)}. "
            "Give one for each, in the model's order, or leave it out."
        )
    return np.fromiter(default if given is None else given, dtype=object)
