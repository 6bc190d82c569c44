"""Predictions for rows that each fit did not see."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from marginfit.estimators.calibration import score_scale
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.tables.columns.dataset import Dataset, offset_option
from marginfit.tables.progress import Progress
from marginfit.tables.recipe.splits import Split

_SCALE_ROWS, _SCALE_ROWS_WITH_KERNEL = 50_000, 2_000


@dataclass(frozen=True, slots=True)
class HeldOut:
    """Fits differ in the size of their scores, so each fit's are measured by its training rows'."""

    method: str
    y: Array
    predicted: Array
    weights: Floats | None
    offset: Floats | None
    groups: Indices | None
    scores: Floats | None = None  # a classifier's decision function, over `size_of`
    standard_scores: Floats | None = None  # the same, in the units of `score_scale`
    probabilities: Floats | None = None


def predict_held_out(
    method: str, fits: list[tuple[Any, Split]], data: Dataset, scale: bool, progress: Progress
) -> HeldOut:
    """Each of ``fits`` is an estimator to fit, or a pipeline that is fitted on that split."""
    parts = []
    with progress("Scoring", "fits") as advance, warnings.catch_warnings(action="ignore"):
        for estimator, (train, test) in fits:
            parts.append(_predict(estimator, data.take(train), data.take(test), scale))
            advance(1)
    held = np.concatenate([test for _, (_, test) in fits])
    by_row = {name: getattr(data, name) for name in ("weights", "offset", "groups")}
    found: dict[str, Any] = {k: None if each is None else each[held] for k, each in by_row.items()}
    found |= {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return HeldOut(method, data.answers[held], **found)


def training_scores(estimator: Any, X: Any, offset: Floats | None) -> Floats:
    """Of enough of the rows to tell their mean and spread."""
    most = _SCALE_ROWS_WITH_KERNEL if hasattr(estimator, "support_") else _SCALE_ROWS
    if X.shape[0] > most:
        rows = np.sort(np.random.default_rng(0).choice(X.shape[0], most, replace=False))
        X, offset = X[rows], None if offset is None else offset[rows]
    return np.asarray(estimator.decision_function(X, **offset_option(offset)))


def size_of(scores: Floats) -> float:
    return float(np.sqrt(np.mean(scores**2))) or 1.0


def _predict(estimator: Any, train: Dataset, test: Dataset, scale: bool) -> dict[str, Array]:
    encoder, n_classes = train.encoder(scale), len(train.target.labels)
    if isinstance(estimator, Pipeline):
        encoder, estimator = estimator
        seen = encoder.transform(train.X) if n_classes else None
    else:
        if n_classes and isinstance(weights := estimator.class_weight, dict):
            estimator.class_weight = {code: weights[code] for code in np.unique(train.y).tolist()}
        estimator.fit(seen := encoder.fit_transform(train.X), train.answers, **train.fit_options)
    X, offset = encoder.transform(test.X), offset_option(test.offset)
    found = {"predicted": estimator.predict(X, **offset)}
    if not n_classes:
        return found
    scores = estimator.decision_function(X, **offset)
    own = training_scores(estimator, seen, train.offset)
    centre, spread = score_scale(own)
    by_class = {"scores": scores / size_of(own), "standard_scores": (scores - centre) / spread}
    if hasattr(estimator, "predict_proba"):
        by_class["probabilities"] = estimator.predict_proba(X, **offset)
    if len(estimator.classes_) == n_classes:
        return found | by_class
    for key, values in by_class.items():  # earlier rows, or other groups, may lack a class
        values = values[:, None] * [-1.0, 1.0] if values.ndim == 1 else values
        found[key] = np.full(
            (len(values), n_classes), 0.0 if key == "probabilities" else values.min()
        )
        found[key][:, estimator.classes_] = values
    return found
