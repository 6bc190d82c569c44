"""``marginfit evaluate``: the scores of a saved model on rows whose answers are known."""

from argparse import Namespace
from dataclasses import replace

import numpy as np

from marginfit.cli import console, wording
from marginfit.cli.files import model_and_rows
from marginfit.cli.scores import compare, trivial_guess
from marginfit.io.dataset import read_weights
from marginfit.io.messages import quote, warn
from marginfit.io.rows import Rows
from marginfit.io.table_model import TableModel
from marginfit.io.target import UNKNOWN_CLASS
from marginfit.runtime.arrays import Floats


def run(options: Namespace) -> None:
    with model_and_rows(options) as (model, batches):
        y, predicted, weights = np.hstack([_judge(model, rows, options.target) for rows in batches])
    if not weights.any():
        raise ValueError(f"{options.file} has no row with an answer to score. Use 'predict' on it.")
    guess = trivial_guess(model._target, y, weights) if model._baseline is None else model._baseline
    result = compare(model._target, y, predicted, guess, weights)
    if options.json:
        console.show_json(result | {"warnings": options.warnings})
    else:
        console.show(wording.describe_evaluation(result))


def _judge(model: TableModel, rows: Rows, typed: str | None) -> Floats:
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
    predicted = model._answers(model._encode(rows))
    if predicted.size != len(y):
        raise ValueError("This model predicts several targets. Score it in Python.")
    weights = np.ones(known.sum())
    if model._weight and model._weight in rows.names:
        weights = read_weights(rows.only(known), model._weight, model._target.spelling)
    elif model._weight:
        warn(f"{rows.owner} has no weights, {quote(model._weight)}, so its rows count equally.")
    return np.vstack([y[known], predicted.ravel()[known], weights])
