"""A classifier's ranking and probabilities, and how it does on each class."""

import warnings
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score, balanced_accuracy_score, confusion_matrix_at_thresholds

from marginfit.runtime.arrays import EPSILON, Array, Floats, Mask

_MOST_CONFUSED_CLASSES = 50


def accuracies(y: Array, predicted: Array, weights: Floats | None) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore"):  # a file need not hold every class
        plain = accuracy_score(y, predicted, sample_weight=weights)
        balanced = balanced_accuracy_score(y, predicted, sample_weight=weights)
    return {"accuracy": float(plain), "balanced_accuracy": float(balanced)}


def counts_by_threshold(
    is_positive: Mask, chances: Floats, weights: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """False and true positives as the threshold falls from above all rows; and the thresholds."""
    _, false, _, true, levels = confusion_matrix_at_thresholds(
        is_positive.view(np.int8), chances, pos_label=1, sample_weight=weights
    )
    return np.append(0.0, false), np.append(0.0, true), np.append(np.inf, levels)


def log_losses(y: Array, probabilities: Floats) -> Floats:
    """Each row's log loss."""
    return np.asarray(-np.log(probabilities[np.arange(len(y)), y].clip(EPSILON)))


def class_shares(y: Array, n_classes: int, weights: Floats | None) -> Floats:
    """The baseline's probabilities, for each row."""
    sizes = np.bincount(y, weights, minlength=n_classes)
    return np.broadcast_to(sizes / sizes.sum(), (len(y), n_classes))


def probability_scores(
    y: Array, probabilities: Floats, baseline: Floats, weights: Floats, positive: int
) -> tuple[dict[str, float], dict[str, float]]:
    """The model's and the baseline's. Of several classes, each is ranked against the rest."""
    ranked = [positive] if probabilities.shape[1] == 2 else range(probabilities.shape[1])
    ranked = [code for code in ranked if 0.0 < baseline[0, code] < 1.0]
    own, guessed = {}, {}
    if ranked:
        areas = [_areas(y == code, probabilities[:, code], weights) for code in ranked]
        own["roc_auc"], own["average_precision"] = np.mean(areas, axis=0).tolist()
        guessed = {"roc_auc": 0.5, "average_precision": float(baseline[0, ranked].mean())}
    for scores, each in ((own, probabilities), (guessed, baseline)):
        scores["log_loss"] = float(np.average(log_losses(y, each), weights=weights))
    return own, guessed


def _areas(is_positive: Mask, chances: Floats, weights: Floats | None) -> tuple[float, float]:
    false, true, _ = counts_by_threshold(is_positive, chances, weights)
    recall, precision = true / true[-1], true[1:] / (true + false)[1:]
    return float(np.trapezoid(recall, false / false[-1])), float(np.diff(recall) @ precision)


def by_class(
    labels: tuple[str, ...], y: Array, predicted: Array, weights: Floats | None
) -> dict[str, Any]:
    """A row whose label is unknown, and so negative, counts against the class predicted for it."""
    size = len(labels)
    cells = np.bincount((y + 1) * size + predicted, weights, minlength=(size + 1) * size)
    said, table = cells.reshape(-1, size).sum(axis=0), cells.reshape(-1, size)[1:]
    classes = {
        label: {
            "precision": float(hits / n_said) if n_said else None,
            "recall": float(hits / n_true) if n_true else None,
        }
        for label, hits, n_said, n_true in zip(
            labels, table.diagonal(), said, table.sum(axis=1), strict=True
        )
    }
    return {
        "classes": classes,
        "confusion": table.tolist() if size <= _MOST_CONFUSED_CLASSES else None,
    }
