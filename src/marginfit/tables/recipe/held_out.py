"""Predictions for rows that each fit did not see."""

import warnings
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import Pipeline

from marginfit.estimators.calibration import score_scale
from marginfit.estimators.families.base import family_of
from marginfit.estimators.state import copy_with
from marginfit.estimators.survival.horizon import event_chances
from marginfit.runtime.arrays import Array, Floats, Indices, Mask
from marginfit.runtime.threads import side_by_side, using_cores
from marginfit.selection.search.rows import Split
from marginfit.tables.columns.dataset import Dataset, offset_option
from marginfit.tables.columns.ranges import TrainingRange, outside
from marginfit.tables.messages import count, for_caller
from marginfit.tables.progress import progress
from marginfit.tables.terms.encoder import TermEncoder

_SCALE_ROWS, _SCALE_ROWS_WITH_KERNEL = 50_000, 2_000
_FAR_ABOVE = 10.0  # times the largest target


@dataclass(frozen=True, slots=True)
class HeldOut:
    """Fits differ in the size of their scores, so each fit's are measured by its training rows'."""

    y: Array
    predicted: Array
    weights: Floats | None
    offset: Floats | None
    groups: Indices | None
    folds: Indices  # of each row
    clipped_cells: Indices  # of each row, how many lay outside its fit's training range
    converged: Mask  # for each row, whether its fit did
    scores: Floats | None = None  # a classifier's decision function, over `size_of`
    standard_scores: Floats | None = None  # the same, in the units of `score_scale`
    probabilities: Floats | None = None
    cox_strata: Array | None = None
    chances: Floats | None = None  # of an event within the horizon

    def take(self, rows: Any) -> Self:
        by_row = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{k: each[rows] for k, each in by_row.items() if each is not None})


@dataclass(frozen=True)
class WithTerms:
    """An estimator that is still to be fitted, perhaps from a start, and the terms found for it."""

    encoder: TermEncoder
    estimator: Any


def predict_held_out(fits: list[tuple[Any, Split]], data: Dataset, scale: bool) -> HeldOut:
    """Each of ``fits`` is an estimator to fit, or a pipeline that is fitted on that split."""

    def predict(fold: int) -> dict[str, Array]:
        estimator, (train, test) = fits[fold]
        part = _predict(estimator, data.take(train), data.take(test), scale)
        advance(1)
        return part | {"folds": np.full(len(test), fold)}

    with progress("Scoring", "fits") as advance, warnings.catch_warnings(action="ignore"):
        if isinstance(first := fits[0][0], WithTerms):
            with using_cores(first.estimator.n_jobs):
                parts = side_by_side(predict, range(len(fits)))
        else:
            parts = list(map(predict, range(len(fits))))
    held = np.concatenate([test for _, (_, test) in fits])
    by_row = {name: getattr(data, name) for name in ("weights", "offset", "groups", "cox_strata")}
    found: dict[str, Any] = {k: None if each is None else each[held] for k, each in by_row.items()}
    found |= {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return HeldOut(data.answers[held], **found)


def count_short_fits(held: HeldOut) -> int:
    """How many did not converge, which the user is also told."""
    if n_short := len(np.unique(held.folds[~held.converged])):
        message = (
            f"{count(n_short, 'held-out fit')} did not converge, so the held-out scores may be "
            "off.\nUse a stronger penalty, a looser --tol, or scaled columns."
        )
        warnings.warn(for_caller(message), ConvergenceWarning, stacklevel=2)
    return n_short


def fold_pipeline(estimator: Any, data: Dataset, scale: bool) -> Pipeline:
    """The estimator behind all that is learned anew from each fold's training rows."""
    if isinstance(estimator, WithTerms):
        encoder, estimator = estimator.encoder, estimator.estimator
    else:
        encoder = data.encoder(scale)
    steps = [("encode", encoder), ("model", estimator)]
    if family_of(estimator).link.holds_columns:
        steps.insert(0, ("clip", TrainingRange(data.quantities)))
    return Pipeline(steps)


def for_classes_of(data: Dataset, estimator: Any) -> Any:
    """A fit refuses a weight for a class that its rows lack."""
    if not isinstance(weights := getattr(estimator, "class_weight", None), dict):
        return estimator
    return copy_with(estimator, class_weight={k: weights[k] for k in np.unique(data.y).tolist()})


def plausible_rows(estimator: Any, encoded: Any, data: Dataset) -> Dataset:
    """Without training rows whose own prediction explodes, since a slip would set the range."""
    predicted = estimator.predict(encoded, **offset_option(data.offset))
    is_plausible = predicted <= max(_FAR_ABOVE * data.y.max(), predicted.min())
    return data if is_plausible.all() else data.take(np.flatnonzero(is_plausible))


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
    pipeline, n_classes = estimator, len(train.target.labels)
    if isinstance(pipeline, Pipeline):
        estimator = pipeline[-1]
        is_needed = n_classes or "clip" in pipeline.named_steps
        seen = pipeline[:-1].transform(train.X) if is_needed else None
    else:
        pipeline = fold_pipeline(estimator, train, scale)
        estimator = for_classes_of(train, pipeline[-1])
        seen = pipeline[:-1].fit_transform(train.X)
        estimator.fit(seen, train.answers, **train.fit_options)
    if clipper := pipeline.named_steps.get("clip"):
        clipper.fit(plausible_rows(estimator, seen, train).X)
    X, offset = pipeline[:-1].transform(test.X), offset_option(test.offset)
    clipped_rows = outside(test.X, clipper.limits_)[0] if clipper else np.zeros(0, np.intp)
    found = {
        "predicted": train.target.bounded(estimator.predict(X, **offset), estimator),
        "clipped_cells": np.bincount(clipped_rows, minlength=len(test)),
        "converged": np.full(len(test), estimator.certificate_.converged),
    }
    if test.horizon is not None:
        given = found["predicted"], test.answers, test.cox_strata, test.horizon
        found["chances"] = event_chances(estimator, *given)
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
        if values.ndim == 1:
            values = np.column_stack([-values, values])
        unseen = 0.0 if key == "probabilities" else values.min()
        found[key] = np.full((len(values), n_classes), unseen)
        found[key][:, estimator.classes_] = values
    return found
