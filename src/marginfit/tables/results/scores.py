"""How well predictions match the answers, beside a guess that ignores the features."""

import warnings
from typing import Any

import numpy as np
from sklearn import metrics

from marginfit.runtime.arrays import Array, Floats
from marginfit.tables.columns.target import Target
from marginfit.tables.model import TableModel
from marginfit.tables.results.family_scores import family_of


def baseline_prediction(
    estimator: Any, target: Target, y: Array, weights: Floats | None, offset: Floats | None
) -> float:
    """The commonest class, or the best constant for the estimator's loss: usually the mean."""
    if target.labels:
        return float(np.bincount(np.maximum(y, 0).astype(np.intp), weights).argmax())
    offset = np.zeros(len(y)) if offset is None else offset
    if family := family_of(estimator):
        return family.guess(np.ascontiguousarray(y), _shares(weights, len(y)), offset)
    return float(np.average(y - offset, weights=weights))


def compare(
    model: TableModel, y: Array, predicted: Array, guess: float,
    weights: Floats | None, offset: Floats | None,
) -> dict[str, Any]:  # fmt: skip
    labels, is_moved = model._target.labels, offset is not None and not model._target.labels
    offset = offset if offset is not None and is_moved else np.zeros(len(y))
    if family := family_of(model.estimator):
        baseline, shares = family.baseline(guess, offset), _shares(weights, len(y))
        found = [family.scores(y, each, baseline, shares) for each in (predicted, baseline)]
    else:
        measure = _class_scores if labels else _quantity_scores
        guesses = np.full(len(y), guess)
        found = [measure(y - offset, each, weights) for each in (predicted - offset, guesses)]
    return {
        "rows": len(y),
        "scores": found[0],
        "baseline": found[1],
        "baseline_guess": labels[int(guess)] if labels else guess,
    } | ({"baseline_has_offset": True} if is_moved else {})


def _shares(weights: Floats | None, n_rows: int) -> Floats:
    return np.full(n_rows, 1.0 / n_rows) if weights is None else weights / weights.sum()


def _class_scores(y: Array, predicted: Array, weights: Floats | None) -> dict[str, float]:
    y, predicted = y.astype(np.intp), predicted.astype(np.intp)
    with warnings.catch_warnings(action="ignore"):  # a file need not hold every class
        return {
            "accuracy": float(metrics.accuracy_score(y, predicted, sample_weight=weights)),
            "balanced_accuracy": float(
                metrics.balanced_accuracy_score(y, predicted, sample_weight=weights)
            ),
        }


def _quantity_scores(y: Array, predicted: Array, weights: Floats | None) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore"):  # one row has no R²
        return {
            "rmse": float(metrics.root_mean_squared_error(y, predicted, sample_weight=weights)),
            "mae": float(metrics.mean_absolute_error(y, predicted, sample_weight=weights)),
            "r2": float(metrics.r2_score(y, predicted, sample_weight=weights)),
        }
