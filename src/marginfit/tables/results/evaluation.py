"""A fitted model's scores on rows whose answers are known."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from marginfit.estimators.families.base import family_of
from marginfit.runtime.arrays import Floats
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.columns.answers import check_family, read_weights
from marginfit.tables.columns.target import UNKNOWN_CLASS
from marginfit.tables.messages import quote, warn
from marginfit.tables.model import TableModel
from marginfit.tables.results.assessment import assess, baseline_prediction


def evaluate(
    model: TableModel, batches: Iterable[RawRows], target: str | None = None
) -> dict[str, Any]:
    """``target`` is the column of answers, if it is not named as in training."""
    if family_of(model.estimator).has_events and not model._auxiliary.event:
        raise ValueError("This survival model does not know its event column. Score it in Python.")
    clipped = model._clipped_cells()
    parts = []
    for rows, X in model._read_batches(batches, clipped, is_scored=True):
        parts.append(_rows_with_answers(model, rows, model._encode(X), target))
    found = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    y, weights, offset = found["y"], found["weights"], found.get("offset")
    if "events" in found:
        y = np.column_stack([found[key] for key in ("starts", "y", "events") if key in found])
    if not weights.any():
        raise ValueError(f"{rows.owner} has no row with an answer to score. Use 'predict' on it.")
    model._auxiliary.check_has_event(found.get("events"))
    if (guess := model._baseline) is None:
        guess = baseline_prediction(model.estimator, model._target, y, weights, offset)
    result = assess(
        model,
        y,
        found["predicted"],
        guess,
        probabilities=found.get("probabilities"),
        weights=weights,
        offset=offset,
        strata=found.get("cox_strata"),
        metric=model.summary.get("held_out", {}).get("metric"),
    )
    return result if model._limits is None else result | {"held_cells": clipped.total}


def _rows_with_answers(
    model: TableModel, rows: RawRows, X: Any, typed: str | None
) -> dict[str, Floats]:
    """Their answers, predictions and weights, any probabilities, and the auxiliary columns."""
    name = rows.names.choose(typed) if typed else model._target.name
    if not name:
        raise ValueError("This model does not know its target's name. Give it with --target.")
    rows = rows.with_format_of(model._target.name, name)
    y = replace(model._target, name=name).read(rows)
    y = model._auxiliary.as_shares(rows, y, model._target.spelling)
    known = ~np.isnan(y)
    if not known.all():
        warn(f"Rows with no answer are left out; the first has {rows.point_at(name, ~known)}.", "y")
    if model._target.labels and (unknown := y == UNKNOWN_CLASS).any():
        warn(
            f"Labels that the model does not know count as errors; the first is "
            f"{rows.point_at(name, unknown)}.",
            "unknown label",
        )
    check_family(rows, name, y, model._scored_family)
    moved = model._with_offset_of(rows)
    predicted = moved._answers(X)
    if predicted.size != len(y):
        raise ValueError("This model predicts several targets. Score it in Python.")
    answered, spelling = rows.only(known), model._target.spelling
    found = {"y": y[known], "weights": np.ones(known.sum())}
    found["predicted"] = predicted.ravel()[known].astype(np.float64)
    if model._weight and model._weight in rows.names:
        found["weights"] = read_weights(answered, model._weight, spelling)
    elif model._weight:
        warn(f"{rows.owner} has no weights, {quote(model._weight)}, so its rows count equally.")
    beside = model._auxiliary.read(answered, spelling, y[known])
    found |= {name: values for name, values in beside.items() if values is not None}
    if model._target.labels and model._has_probabilities:
        found["probabilities"] = moved._probabilities(X)[known]
    return found
