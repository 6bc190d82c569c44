"""A fitted model's scores on rows whose answers are known."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from marginfit.estimators.families.base import family_of
from marginfit.runtime.arrays import Floats, Mask
from marginfit.tables.cells.rows import Rows
from marginfit.tables.columns.auxiliary import check_family
from marginfit.tables.columns.preparation import read_weights
from marginfit.tables.columns.ranges import HeldCells
from marginfit.tables.columns.target import UNKNOWN_CLASS
from marginfit.tables.messages import quote, warn
from marginfit.tables.model import TableModel
from marginfit.tables.results.assessment import assess, baseline_prediction


def evaluate(
    model: TableModel, batches: Iterable[Rows], target: str | None = None
) -> dict[str, Any]:
    """``target`` is the column of answers, if it is not named as in training."""
    if family_of(model.estimator).has_events and not model._auxiliary.event:
        raise ValueError("This survival model does not know its event column. Score it in Python.")
    parts, chances, held = [], [], HeldCells(model._schema.columns, model._limits)
    for rows, X in model._encode_batches(batches, held, is_scored=True):
        part, known = _answers_and_predictions(model, rows, X, target)
        parts.append(part)
        if model._target.labels and model._has_probabilities:
            chances.append(model._offset_by(model._read_offset(rows))._probabilities(X)[known])
    values, predicted, weights, shifts, *events = np.hstack(parts)
    y = np.column_stack([values, *events]) if events else values
    offset = shifts if model._auxiliary.exposure or model._auxiliary.offset else None
    if not weights.any():
        raise ValueError(f"{rows.owner} has no row with an answer to score. Use 'predict' on it.")
    guess = (
        baseline_prediction(model.estimator, model._target, y, weights, offset)
        if model._baseline is None
        else model._baseline
    )
    result = assess(
        *(model, y, predicted, guess),
        probabilities=np.vstack(chances) if chances else None,
        weights=weights,
        offset=offset,
        metric=model.summary.get("held_out", {}).get("metric"),
    )
    return result if model._limits is None else result | {"held_cells": held.total}


def _answers_and_predictions(
    model: TableModel, rows: Rows, X: Any, typed: str | None
) -> tuple[Floats, Mask]:
    """The answers, predictions, weights, offsets and any events of the rows that have an answer."""
    name = rows.names.choose(typed) if typed else model._target.name
    if not name:
        raise ValueError("This model does not know its target's name. Give it with --target.")
    if known_format := rows.formats.get(model._target.name):
        rows = replace(rows, formats={**rows.formats, name: known_format})
    y = replace(model._target, name=name).read(rows)
    known = ~np.isnan(y)
    if not known.all():
        warn(f"Rows with no answer are left out; the first has {rows.point_at(name, ~known)}.", "y")
    if model._target.labels and (unknown := y == UNKNOWN_CLASS).any():
        warn(
            f"Labels that the model does not know count as errors; the first is "
            f"{rows.point_at(name, unknown)}.",
            "unknown label",
        )
    check_family(rows, name, y, family_of(model.estimator))
    offset = model._read_offset(rows)
    predicted = model._offset_by(offset)._answers(X)
    if predicted.size != len(y):
        raise ValueError("This model predicts several targets. Score it in Python.")
    weights = np.ones(known.sum())
    if model._weight and model._weight in rows.names:
        weights = read_weights(rows.only(known), model._weight, model._target.spelling)
    elif model._weight:
        warn(f"{rows.owner} has no weights, {quote(model._weight)}, so its rows count equally.")
    found = [y[known], predicted.ravel()[known], weights]
    found.append(0.0 * weights if offset is None else offset[known])
    events = model._auxiliary.read_events(rows.only(known), model._target.spelling)
    return np.vstack(found if events is None else [*found, events]), known
