"""Choosing the settings that the user left open, and scoring on rows not used to choose them."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from marginfit.runtime.arrays import Floats
from marginfit.selection.path_cv import PathCV
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.progress import Progress
from marginfit.tables.recipe.candidates import Recipe, is_large
from marginfit.tables.recipe.held_out import HeldOut, predict_held_out
from marginfit.tables.recipe.metric import choose_metric, own_scorer
from marginfit.tables.recipe.settings import Settings
from marginfit.tables.recipe.splits import Split, TuningRows, describe_split, draw_folds

_LONE_PATH_POINTS, _LINEAR_POINTS, _KERNEL_POINTS = 20, 12, 8
# Fits that only rank settings need fewer digits than the one that is kept.
_SEARCH_TOL = 1e-4
_STEP = "model__"


@dataclass(frozen=True, slots=True)
class Tuning:
    best: Any  # unfitted
    held_out: HeldOut
    description: dict[str, Any] | None
    search: Any = None  # the one that found the best


@dataclass(frozen=True, slots=True)
class _Trial:
    parameters: dict[str, Any]
    fold_scores: Floats
    search: Any


def tune(
    recipe: Recipe, data: Dataset, chosen: TuningRows, settings: Settings, progress: Progress
) -> Tuning:
    sample, folds = chosen.sample, draw_folds(chosen.sample, settings.folds, settings.seed)
    metric = choose_metric(recipe, sample, folds, settings)
    trials = _search(recipe, sample, folds, metric, settings, progress) if recipe.tuned else []

    def estimator(without_fold: int | None = None) -> Any:
        parameters = _best(trials, without_fold).parameters if trials else {}
        return clone(recipe.estimator).set_params(**parameters)

    if chosen.held_out is None:
        # A search's best score is too optimistic. So each fold is predicted with the settings
        # that did best on the other folds.
        fits = [(estimator(number), fold) for number, fold in enumerate(folds)]
        method = describe_split(data, len(folds), 0)
    else:
        fits = [(estimator(), chosen.held_out)]
        method = describe_split(data, None, len(chosen.held_out[1]))
    held_out = predict_held_out(method, fits, data, settings.scale, progress)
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


def _search(
    recipe: Recipe,
    sample: Dataset,
    folds: list[Split],
    metric: str,
    settings: Settings,
    progress: Progress,
) -> list[_Trial]:
    """A path along the strength for each candidate of one setting after another."""
    points = _LINEAR_POINTS if recipe.candidates or is_large(sample) else _LONE_PATH_POINTS
    values = recipe.strengths or (_KERNEL_POINTS if settings.has_kernel else points)
    rough = clone(recipe.estimator).set_params(tol=max(recipe.estimator.tol, _SEARCH_TOL))
    pipeline = Pipeline([("encode", sample.encoder(settings.scale)), ("model", rough)])

    scoring = None if own_scorer(rough) and not settings.metric else metric

    def path(parameters: dict[str, Any], values: Any = values) -> list[_Trial]:
        grid = {_STEP + key: [value] for key, value in parameters.items()}
        search = PathCV(pipeline, grid, grid=values, scoring=scoring, cv=folds, refit=False)
        results = search.fit(sample.X, sample.answers, **sample.fit_options).cv_results_
        scores = np.column_stack([results[f"split{k}_test_score"] for k in range(len(folds))])
        advance(1)
        return [
            _Trial({key.removeprefix(_STEP): value for key, value in each.items()}, row, search)
            for each, row in zip(results["params"], scores, strict=True)
        ]

    # Only the final fit's warnings concern the user: its certificate is the one that is shown.
    with progress("Tuning", "paths") as advance, warnings.catch_warnings(action="ignore"):
        current = {key: candidates[0] for key, candidates in recipe.candidates.items()}
        trials = path(current)
        for key, candidates in recipe.candidates.items():
            for value in candidates[1:]:
                # A linear SVM's smaller exponents cost more, and often win only by chance.
                if key == "p" and not (settings.p or settings.has_kernel):
                    best = _best(trials)
                    probes = path(current | {key: value}, _neighbours(best))
                    if not _is_clearly_better(_best(probes), best):
                        break
                trials += path(current | {key: value})
            current[key] = _best(trials).parameters[key]
    return trials


def _neighbours(trial: _Trial) -> list[float]:
    """The trial's C, and the next weaker penalty on its path."""
    grid = np.sort(trial.search.validation_curve_.grid)
    return list(grid[grid >= trial.parameters["C"]][:2])


def _is_clearly_better(trial: _Trial, other: _Trial) -> bool:
    gains = trial.fold_scores - other.fold_scores
    return bool(gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains)))


def _best(trials: list[_Trial], without_fold: int | None = None) -> _Trial:
    scores = np.array([trial.fold_scores for trial in trials])
    means = (scores if without_fold is None else np.delete(scores, without_fold, 1)).mean(axis=1)
    if np.isnan(means).all():
        raise ValueError("No setting could be scored. Choose another --metric, or fewer --folds.")
    # Rounding lets ties go to the first trial, which has the strongest penalty.
    return trials[int(np.nanargmax(means.astype(np.float32)))]
