"""Choosing the settings that the user left open, and scoring on rows not used to choose them."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from marginfit.selection.search.curve import ValidationCurve
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.messages import warn
from marginfit.tables.progress import Progress, silent
from marginfit.tables.recipe.candidates import Recipe, choose_recipe, has_dominant_class
from marginfit.tables.recipe.held_out import HeldOut, predict_held_out
from marginfit.tables.recipe.metric import check_metric, choose_metric
from marginfit.tables.recipe.settings import Settings
from marginfit.tables.recipe.splits import Split, TuningRows, describe_split, draw_folds
from marginfit.tables.recipe.trials import Trial, Trials, all_tie, best_trial

_FOLDS_OF_THE_PAST, _FEWEST_PAST_ROWS = 3, 10


@dataclass(frozen=True, slots=True)
class Tuning:
    best: Any  # unfitted
    method: str
    held_out: HeldOut
    # For classes in time: what each fold's own tuning predicted for the rows before that fold.
    earlier: list[HeldOut]
    description: dict[str, Any] | None = None
    curve: ValidationCurve | None = None  # of the path that the best lies on


@dataclass(frozen=True, slots=True)
class _Search:
    recipe: Recipe
    sample: Dataset
    folds: list[Split]
    metric: str
    trials: list[Trial]

    def best(self, without_fold: int | None = None) -> Any:
        parameters = best_trial(self.trials, without_fold).parameters if self.trials else {}
        return clone(self.recipe.estimator).set_params(**parameters)

    def fits(self) -> list[tuple[Any, Split]]:
        """The best score is too optimistic, so each fold gets what did best on the others."""
        fits = []
        for number, fold in enumerate(self.folds):
            known = best_trial(self.trials, number).fits if self.trials else []
            fits.append((known[number] if known else self.best(number), fold))
        return fits


def tune(
    recipe: Recipe,
    data: Dataset,
    chosen: TuningRows,
    settings: Settings,
    positive: int,
    progress: Progress,
) -> Tuning:
    sample, folds = chosen.sample, draw_folds(chosen.sample, settings.folds, settings.seed)
    if settings.metric:
        check_metric(settings.metric, recipe, sample, settings)
    search, pasts = _search(recipe, sample, folds, settings, positive, progress), []
    method = describe_split(data, len(folds), 0)
    if chosen.held_out is not None:
        fits = [(search.best(), chosen.held_out)]
        pasts = [] if data.times is None else [search]
        method = describe_split(data, None, len(chosen.held_out[1]))
    elif data.times is None:
        fits = search.fits()
    else:  # the other folds hold later rows, so each period's settings are chosen anew
        with progress("Tuning", "periods") as advance:
            for train, _ in folds:
                pasts.append(_search_past(data.take(train), settings, positive))
                advance(1)
        fits = [(past.best(), fold) for past, fold in zip(pasts, folds, strict=True)]
    held_out = predict_held_out(fits, data, settings.scale, progress)
    earlier = [
        predict_held_out(past.fits(), past.sample, settings.scale, silent)
        for past in (pasts if data.target.labels else ())
    ]
    if not (trials := search.trials):
        return Tuning(search.best(), method, held_out, earlier)
    description = {
        "tuned": recipe.tuned,
        "metric": search.metric,
        "trials": len(trials),
        "folds": len(folds),
        "rows": len(sample),
        "not_converged": sum(trial.n_short for trial in trials),
    }
    return Tuning(search.best(), method, held_out, earlier, description, best_trial(trials).curve)


def _search(
    recipe: Recipe,
    sample: Dataset,
    folds: list[Split],
    settings: Settings,
    positive: int,
    progress: Progress = silent,
) -> _Search:
    metric, scoring = choose_metric(recipe, sample, folds, settings, positive)
    trials = Trials(recipe, sample, folds, scoring, settings).run(progress) if recipe.tuned else []
    if settings.metric and has_dominant_class(sample) and all_tie(trials):
        # A rare class that no setting predicts has an f1 of 0, and the strongest penalty would win.
        usual, scoring = choose_metric(recipe, sample, folds, replace(settings, metric=None), 1)
        if usual != metric:
            warn(f"Every setting has the same {metric}, so the model is tuned by {usual}.")
            metric, trials = usual, Trials(recipe, sample, folds, scoring, settings).run(progress)
    return _Search(recipe, sample, folds, metric, trials)


def _search_past(past: Dataset, settings: Settings, positive: int) -> _Search:
    """The whole recipe, grids and kernel width included, on the rows before one period.

    Those may be too few for the user's metric, for periods of their own, or for any folds.
    """
    with warnings.catch_warnings(action="ignore"):
        recipe, usual = choose_recipe(settings, past), replace(settings, metric=None)
        attempts = (settings, True), (usual, True), (usual, False)
        for each, in_time in attempts if len(past) >= _FEWEST_PAST_ROWS else ():
            with suppress(ValueError):
                folds = draw_folds(past, _FOLDS_OF_THE_PAST, settings.seed, in_time)
                return _search(recipe, past, folds, each, positive)
    return _Search(recipe, past, [(np.arange(len(past)),) * 2], "", [])
