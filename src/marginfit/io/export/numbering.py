"""LIBSVM and LIBLINEAR know features and classes by whole numbers only."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from marginfit.io.export.predictor import Predictor
from marginfit.runtime.arrays import Array, Indices
from marginfit.tables.columns.schema import LibsvmSchema
from marginfit.tables.messages import quote

_LISTED = 6


@dataclass(frozen=True)
class Numbering:
    indices: Indices  # of the estimator's columns, rising from at least 1
    labels: Array  # of the classes; none for a regressor
    notes: list[str]  # wherever the numbers are not the user's own

    @classmethod
    def of(cls, model: Predictor) -> Self:
        (indices, on_indices), (labels, on_labels) = _indices(model), _labels(model)
        return cls(indices, labels, [*on_indices, *on_labels])


def line(*items: Any) -> str:
    """Python writes the shortest digits that give back the same float64."""
    return " ".join(str(value) for item in items for value in np.ravel(item).tolist()) + "\n"


def _indices(model: Predictor) -> tuple[Indices, list[str]]:
    schema = None if model.table is None else model.table._schema
    if isinstance(schema, LibsvmSchema):
        note = "The training file's indices count from 0, and the exported ones from 1: add 1."
        return schema.indices + 1 - schema.first_index, [] if schema.first_index else [note]
    indices = np.arange(1, model.width + 1)
    if schema is None:
        return indices, []
    return indices, [
        f"The features are numbered in the model's order: {_key(schema.columns, 1)}. "
        "A row must have no missing value, as an absent index means 0."
    ]


def _labels(model: Predictor) -> tuple[Array, list[str]]:
    if model.decision is None:
        return np.empty(0, np.int32), []
    if not model.family.has_target:  # an outlier and an inlier, whatever a table calls them
        return np.array([-1, 1]), []
    classes, order = model.decision.classes, model.decision.order
    numbers = np.array(classes.tolist())
    if numbers.dtype.kind in "biuf":
        values = numbers.astype(np.float64)
        if ((values == values.round()) & (np.abs(values) < 2**31)).all():
            return values.astype(np.int32), []
    note = f"The labels are written as their positions in classes_: {_key(classes[order], 0)}."
    return np.argsort(order), [note]


def _key(names: Sequence[Any] | Array, first: int) -> str:
    shown = [f"{number} is {quote(name)}" for number, name in enumerate(names[:_LISTED], first)]
    return ", ".join(shown) + ", and so on" * (len(names) > _LISTED)
