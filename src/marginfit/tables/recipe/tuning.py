"""Choosing the settings that the user left open, and scoring on rows not used to choose them."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marginfit.selection.search.curve import ValidationCurve
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.messages import warn
from marginfit.tables.progress import Progress, silent
from marginfit.tables.recipe.candidates import Recipe, choose_recipe, has_dominant_class
from marginfit.tables.recipe.held_out import HeldOut, predict_held_out
from marginfit.tables.recipe.link import choose_link
from marginfit.tables.recipe.metric import check_metric, choose_metric
from marginfit.tables.recipe.settings import Settings
from marginfit.tables.recipe.splits import TuningRows, describe_split, draw_folds
from marginfit.tables.recipe.tuner import Tuner

_FOLDS_OF_THE_PAST, _FEWEST_PAST_ROWS = 3, 10


@dataclass(frozen=True, slots=True)
class Tuning:
    best: Any  # unfitted
    method: str
    held_out: HeldOut
    # For classes in time: what each fold's own tuning predicted for the rows before that fold.
    earlier: list[HeldOut]
    description: dict[str, Any] | None
    curve: ValidationCurve | None  # of the path that the best lies on


def tune(
    recipe: Recipe,
    data: Dataset,
    chosen: TuningRows,
    n_rows: int,
    settings: Settings,
    positive: int,
    progress: Progress,
) -> Tuning:
    """``n_rows`` are those of the final fit."""
    sample, folds = chosen.sample, draw_folds(chosen.sample, settings.folds, settings.seed)
    if settings.metric:
        check_metric(settings.metric, recipe, sample, settings)
    tuner = Tuner(recipe, sample, folds, settings, n_rows if n_rows > len(sample) else None)
    tuner, fits = choose_link(_tuned(tuner, positive, progress), progress)
    pasts = []
    method = describe_split(data, len(folds), 0)
    if chosen.held_out is not None:
        fits = [(tuner.best_estimator(len(chosen.held_out[0])), chosen.held_out)]
        pasts = [] if data.times is None else [tuner]
        method = describe_split(data, None, len(chosen.held_out[1]))
    elif data.times is not None:  # other folds hold later rows, so each period chooses anew
        with progress("Tuning", "periods") as advance:
            for train, _ in folds:
                pasts.append(_tuned_on_past(data.take(train), settings, positive))
                advance(1)
        fits = [(past.best_estimator(), fold) for past, fold in zip(pasts, folds, strict=True)]
    held_out = predict_held_out(fits, data, settings.scale, progress)
    earlier = [
        predict_held_out(past.fold_estimators(), past.sample, settings.scale, silent)
        for past in (pasts if data.target.labels else ())
    ]
    return Tuning(tuner.best_estimator(), method, held_out, earlier, tuner.summary(), tuner.curve())


def _tuned(tuner: Tuner, positive: int, progress: Progress = silent) -> Tuner:
    recipe, sample, folds, settings = tuner.recipe, tuner.sample, tuner.folds, tuner.settings
    metric, scoring = choose_metric(recipe, sample, folds, settings, positive)
    tuner.run(metric, scoring, progress)
    if settings.metric and has_dominant_class(sample) and tuner.all_tie():
        # A rare class that no setting predicts has an f1 of 0, and the strongest penalty would win.
        usual, scoring = choose_metric(recipe, sample, folds, replace(settings, metric=None), 1)
        if usual != metric:
            warn(f"Every setting has the same {metric}, so the model is tuned by {usual}.")
            tuner.run(usual, scoring, progress)
    return tuner


def _tuned_on_past(past: Dataset, settings: Settings, positive: int) -> Tuner:
    """The whole recipe, grids and kernel width included, on the rows before one period.

    Those may be too few for the user's metric, for periods of their own, or for any folds.
    """
    with warnings.catch_warnings(action="ignore"):
        recipe, usual = choose_recipe(settings, past), replace(settings, metric=None)
        if len(past) >= _FEWEST_PAST_ROWS:
            for each, in_time in (settings, True), (usual, True), (usual, False):
                with suppress(ValueError):
                    folds = draw_folds(past, _FOLDS_OF_THE_PAST, settings.seed, in_time)
                    return choose_link(_tuned(Tuner(recipe, past, folds, each), positive))[0]
    all_rows = np.arange(len(past))
    return Tuner(recipe, past, [(all_rows, all_rows)], settings)
