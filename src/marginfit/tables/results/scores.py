"""How well predictions match the answers, beside a guess that ignores the features."""

import warnings
from typing import Any

import numpy as np
from sklearn import metrics

from marginfit.runtime.arrays import Array, Floats
from marginfit.tables.columns.target import Target
from marginfit.tables.messages import warn


def baseline_prediction(target: Target, y: Array, weights: Floats | None) -> float:
    """The commonest class, or the mean."""
    if target.labels:
        return float(np.bincount(np.maximum(y, 0).astype(np.intp), weights).argmax())
    return float(np.average(y, weights=weights))


def compare(
    target: Target, y: Array, predicted: Array, guess: float, weights: Floats | None
) -> dict[str, Any]:
    measure = _class_scores if target.labels else _quantity_scores
    return {
        "rows": len(y),
        "scores": measure(y, predicted, weights),
        "baseline": measure(y, np.full(len(y), guess), weights),
        "baseline_guess": target.labels[int(guess)] if target.labels else guess,
    }


def warn_if_useless(result: dict[str, Any]) -> None:
    key = "r2" if "r2" in result["scores"] else "balanced_accuracy"
    if result["scores"][key] <= result["baseline"][key]:
        warn(
            "The model does no better than the baseline on held-out rows. Check --target; try "
            "--kernel rbf"
            + ("." if key == "r2" else " or, for a rare class, --class-weight balanced.")
        )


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
