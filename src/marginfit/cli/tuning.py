"""Choosing the settings that the user left open, and scoring on rows that had no say in them."""

import difflib
import warnings
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline

from marginfit.cli import console
from marginfit.cli.draws import Draw, Split, deal_folds, shuffled
from marginfit.cli.recipe import Recipe, has_kernel
from marginfit.io.dataset import Dataset
from marginfit.runtime.arrays import Array, Floats
from marginfit.selection.path_cv import PathCV

_LONE_PATH_POINTS, _LINEAR_POINTS, _KERNEL_POINTS = 20, 12, 8
# Fits that only rank settings need fewer digits than the one that is kept.
_SEARCH_TOL = 1e-4
_TRIAL_ROWS = 50
_STEP = "model__"


@dataclass(frozen=True, slots=True)
class HeldOut:
    method: str
    y: Array
    predicted: Array
    scores: Floats | None  # a classifier's decision function
    weights: Floats | None


@dataclass(frozen=True, slots=True)
class Tuning:
    best: Any  # unfitted
    held_out: HeldOut
    description: dict[str, Any] | None
    search: Any = None  # the one that found the best


@dataclass(frozen=True, slots=True)
class _Trial:
    settings: dict[str, Any]
    fold_scores: Floats
    search: Any


def tune(recipe: Recipe, data: Dataset, draw: Draw, options: Namespace) -> Tuning:
    sample, metric = draw.sample, _metric(recipe, draw.sample, options)
    folds = deal_folds(sample, options.folds, options.seed)
    trials = _search(recipe, sample, folds, metric, options) if recipe.tuned else []

    def estimator(without_fold: int | None = None) -> Any:
        settings = _best(trials, without_fold).settings if trials else {}
        return clone(recipe.estimator).set_params(**settings)

    if draw.split is None:
        # The best score of a search flatters it. So each fold is predicted with the settings
        # that did best on the other folds.
        fits = [(estimator(number), fold) for number, fold in enumerate(folds)]
        held_out = _predict_held_out(f"{len(folds)}-fold cross-validation", fits, data, options)
    else:
        method = f"{len(draw.split[1]):,} rows drawn at random"
        held_out = _predict_held_out(method, [(estimator(), draw.split)], data, options)
    if not trials:
        return Tuning(estimator(), held_out, None)
    search = _best(trials).search
    description = {
        "tuned": recipe.tuned,
        "metric": metric,
        "trials": len(trials),
        "folds": len(folds),
        "rows": len(sample),
    }
    return Tuning(estimator(), held_out, description, search)


def _metric(recipe: Recipe, sample: Dataset, options: Namespace) -> str:
    if options.metric:
        _check_metric(options.metric, recipe, sample, options)
        return str(options.metric)
    if not sample.target.labels:
        return "neg_root_mean_squared_error"
    if options.class_weight:
        return "balanced_accuracy"
    in_every_fold = np.bincount(sample.y).min() >= options.folds
    is_logistic = hasattr(recipe.estimator, "predict_proba")
    return "neg_log_loss" if is_logistic and in_every_fold else "accuracy"


def _check_metric(metric: str, recipe: Recipe, sample: Dataset, options: Namespace) -> None:
    if metric not in get_scorer_names():
        nearest = difflib.get_close_matches(metric, get_scorer_names(), cutoff=0.0)
        raise ValueError(f"--metric {metric} is unknown. Nearest names: {', '.join(nearest)}.")
    # scikit-learn's scorers do not say what they need, so this one is tried on a few rows.
    few = sample.take(shuffled(sample, 0)[: _TRIAL_ROWS + 2 * len(sample.target.labels)])
    X = few.encoder(options.scale).fit_transform(few.X)
    with warnings.catch_warnings(action="ignore"):
        fitted = clone(recipe.estimator).fit(X, few.y)
        try:
            get_scorer(metric)(fitted, X, few.y)
        except (AttributeError, ValueError) as error:
            raise ValueError(
                f"--metric {metric} cannot score a {type(fitted).__name__} on this target. Choose "
                f"another, or another --model.\n{error}"
            ) from None


def _search(
    recipe: Recipe, sample: Dataset, folds: list[Split], metric: str, options: Namespace
) -> list[_Trial]:
    """A path along the strength for each candidate of one setting after another."""
    points = _LINEAR_POINTS if recipe.candidates else _LONE_PATH_POINTS
    values = recipe.strengths or (_KERNEL_POINTS if has_kernel(options) else points)
    rough = clone(recipe.estimator).set_params(tol=max(recipe.estimator.tol, _SEARCH_TOL))
    pipeline = Pipeline([("encode", sample.encoder(options.scale)), ("model", rough)])

    def path(settings: dict[str, Any]) -> list[_Trial]:
        grid = {_STEP + key: [value] for key, value in settings.items()}
        search = PathCV(pipeline, grid, grid=values, scoring=metric, cv=folds, refit=False)
        results = search.fit(sample.X, sample.y, sample.weights).cv_results_
        scores = np.column_stack([results[f"split{k}_test_score"] for k in range(len(folds))])
        bar.update()
        return [
            _Trial({key.removeprefix(_STEP): value for key, value in each.items()}, row, search)
            for each, row in zip(results["params"], scores, strict=True)
        ]

    # Only the final fit's warnings concern the user: its certificate is the one that is shown.
    with console.progress("Tuning", "paths") as bar, warnings.catch_warnings(action="ignore"):
        current = {key: candidates[0] for key, candidates in recipe.candidates.items()}
        trials = path(current)
        for key, candidates in recipe.candidates.items():
            for value in candidates[1:]:
                trials += path(current | {key: value})
            current[key] = _best(trials).settings[key]
    return trials


def _best(trials: list[_Trial], without_fold: int | None = None) -> _Trial:
    scores = np.array([trial.fold_scores for trial in trials])
    means = (scores if without_fold is None else np.delete(scores, without_fold, 1)).mean(axis=1)
    if np.isnan(means).all():
        raise ValueError("No setting could be scored. Choose another --metric, or fewer --folds.")
    # Rounding lets ties go to the first trial, which has the strongest penalty.
    return trials[int(np.nanargmax(means.astype(np.float32)))]


def _predict_held_out(
    method: str, fits: list[tuple[Any, Split]], data: Dataset, options: Namespace
) -> HeldOut:
    predicted, scores = [], []
    with console.progress("Scoring", "fits") as bar, warnings.catch_warnings(action="ignore"):
        for estimator, (train, test) in fits:
            encoder, rows = data.encoder(options.scale), data.take(train)
            estimator.fit(encoder.fit_transform(rows.X), rows.y, sample_weight=rows.weights)
            X = encoder.transform(data.X[test])
            predicted.append(estimator.predict(X))
            if data.target.labels:
                scores.append(estimator.decision_function(X))
            bar.update()
    held = np.concatenate([test for _, (_, test) in fits])
    weights = None if data.weights is None else data.weights[held]
    all_scores = np.concatenate(scores) if scores else None
    return HeldOut(method, data.y[held], np.concatenate(predicted), all_scores, weights)
