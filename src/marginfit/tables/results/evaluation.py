"""A fitted model's scores on rows whose answers are known."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from marginfit.runtime.arrays import Floats
from marginfit.tables.cells.rows import Rows
from marginfit.tables.columns.dataset import read_weights
from marginfit.tables.columns.target import UNKNOWN_CLASS
from marginfit.tables.messages import quote, warn
from marginfit.tables.model import TableModel
from marginfit.tables.results.scores import baseline_prediction, compare


def evaluate(
    model: TableModel, batches: Iterable[Rows], target: str | None = None
) -> dict[str, Any]:
    """``target`` is the column of answers, if it is not named as in training."""
    parts = []
    for rows, X in model._encode_batches(batches):
        parts.append(_answers_and_predictions(model, rows, X, target))
    y, predicted, weights = np.hstack(parts)
    if not weights.any():
        raise ValueError(f"{rows.owner} has no row with an answer to score. Use 'predict' on it.")
    guess = (
        baseline_prediction(model._target, y, weights)
        if model._baseline is None
        else model._baseline
    )
    return compare(model._target, y, predicted, guess, weights)


def _answers_and_predictions(model: TableModel, rows: Rows, X: Any, typed: str | None) -> Floats:
    """The answers, predictions and weights of the rows that have an answer."""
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
    predicted = model._answers(X)
    if predicted.size != len(y):
        raise ValueError("This model predicts several targets. Score it in Python.")
    weights = np.ones(known.sum())
    if model._weight and model._weight in rows.names:
        weights = read_weights(rows.only(known), model._weight, model._target.spelling)
    elif model._weight:
        warn(f"{rows.owner} has no weights, {quote(model._weight)}, so its rows count equally.")
    return np.vstack([y[known], predicted.ravel()[known], weights])
