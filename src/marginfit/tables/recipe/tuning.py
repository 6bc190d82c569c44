"""Choosing the settings that the user left open, and scoring on rows not used to choose them."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marginfit.selection.search.curve import ValidationCurve
from marginfit.selection.search.rows import Split
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.ranges import extremes_of
from marginfit.tables.columns.target import Target
from marginfit.tables.columns.text import values_of
from marginfit.tables.messages import warn
from marginfit.tables.progress import progress
from marginfit.tables.recipe.candidates import Recipe, choose_recipe
from marginfit.tables.recipe.held_out import HeldOut, predict_held_out
from marginfit.tables.recipe.link import choose_link
from marginfit.tables.recipe.metric import UselessMetricError, check_metric, choose_metric
from marginfit.tables.recipe.settings import Settings
from marginfit.tables.recipe.splits import TuningRows, describe_split, draw_folds, stratified_order
from marginfit.tables.recipe.term_choice import names_penalty, terms_to_try
from marginfit.tables.recipe.term_tuner import TermTuner
from marginfit.tables.recipe.terms import TermSearch
from marginfit.tables.recipe.tuner import Tuner

_FOLDS_OF_THE_PAST, _FEWEST_PAST_ROWS = 3, 10


@dataclass(frozen=True, slots=True)
class Tuning:
    best: Any  # unfitted, and perhaps `WithTerms`
    target: Target  # with the bounds that suit it
    method: str
    held_out: HeldOut
    # For classes in time: what each fold's own tuning predicted for the rows before that fold.
    earlier: list[HeldOut]
    description: dict[str, Any] | None
    terms: dict[str, Any]
    curve: ValidationCurve | None  # of the path that the best lies on


def tune(
    recipe: Recipe,
    data: Dataset,
    chosen: TuningRows,
    n_rows: int,
    settings: Settings,
    positive: int,
) -> Tuning:
    """``n_rows`` are those of the final fit."""
    sample, folds = chosen.sample, draw_folds(chosen.sample, settings.folds, settings.seed)
    if settings.metric:
        check_metric(settings.metric, recipe, sample, settings)
    untuned = Tuner(recipe, sample, folds, settings, n_rows if n_rows > len(sample) else None)
    if chosen.held_out and terms_to_try(settings, sample) != "linear":
        untuned.extremes = extremes_of(values_of(data.X)[chosen.held_out[0]])
    try:
        tuner, fits, terms = _chosen(untuned, positive)
    except UselessMetricError as error:
        if not settings.metric:
            raise
        warn(f"{error} The model is tuned as it is without --metric.")
        untuned.settings = settings = replace(settings, metric=None)
        tuner, fits, terms = _chosen(untuned, positive)
    data = replace(data, target=tuner.sample.target)
    pasts = []
    method = describe_split(data, len(folds), 0)
    if chosen.held_out is not None:
        fits = [(tuner.best_estimator(len(chosen.held_out[0])), chosen.held_out)]
        pasts = [] if data.times is None else [tuner]
        method = describe_split(data, None, len(chosen.held_out[1]))
    elif data.times is not None:  # other folds hold later rows, so each period chooses anew
        settings = _for_periods(settings, terms["kind"], data)
        with progress("Tuning", "periods") as advance:
            for train, _ in folds:
                pasts.append(_tuned_on_past(data.take(train), settings, positive))
                advance(1)
        fits = [(past.best_estimator(), fold) for past, fold in zip(pasts, folds, strict=True)]
    held_out = predict_held_out(fits, data, settings.scale)
    earlier = [
        predict_held_out(past.fold_estimators(), past.sample, settings.scale)
        for past in (pasts if data.target.labels else ())
    ]
    best, description = tuner.best_estimator(), tuner.summary()
    if data.times is not None and chosen.held_out and isinstance(tuner, TermSearch | TermTuner):
        # The sample lacks the latest rows, and a curve would be level over values new to those.
        of_all_times = data.take(stratified_order(data, settings.seed)[: len(sample)])
        best = tuner.found_anew(of_all_times, extremes_of(data.X))
    return Tuning(best, data.target, method, held_out, earlier, description, terms, tuner.curve())


def _chosen(
    tuner: Tuner, positive: int
) -> tuple[Tuner | TermSearch, list[tuple[Any, Split]], dict[str, Any]]:
    """The search that holds the best model; a fit for each fold; and how the terms were chosen."""
    settings, terms = tuner.settings, {"kind": "linear"}
    if (asked := terms_to_try(settings, tuner.sample)) != "linear":
        found = TermSearch(tuner, asked, positive).run()
        terms = {"kind": found.kind} | found.gains()
    if terms["kind"] == "linear":
        return *choose_link(_tuned(tuner, positive)), terms
    # The evidence does not tell the strength for another penalty, nor for another θ than its own.
    if names_penalty(settings) or hasattr(tuner.recipe.estimator, "theta"):
        tuner = _tuned(TermTuner.of(tuner, found), positive)
        return tuner, tuner.fold_estimators(), terms
    return found, found.fold_estimators(), terms


def _for_periods(settings: Settings, kind: str, data: Dataset) -> Settings:
    """The periods' scores calibrate the final model, so they are of the same estimator."""
    if kind == "linear":
        return replace(settings, terms="linear")
    is_default = bool(data.target.labels) and not names_penalty(settings)
    return replace(settings, model="logistic") if is_default else settings


def _tuned(tuner: Tuner, positive: int) -> Tuner:
    given = tuner.recipe, tuner.sample, tuner.folds, tuner.settings
    return tuner.run(*choose_metric(*given, positive))


def _tuned_on_past(past: Dataset, settings: Settings, positive: int) -> Tuner | TermSearch:
    """The whole recipe, grids and kernel width included, on the rows before one period.

    Those may be too few for the user's metric, for periods of their own, or for any folds.
    """
    with warnings.catch_warnings(action="ignore"):
        recipe, usual = choose_recipe(settings, past), replace(settings, metric=None)
        if len(past) >= _FEWEST_PAST_ROWS:
            for each, in_time in (settings, True), (usual, True), (usual, False):
                with suppress(ValueError):
                    folds = draw_folds(past, _FOLDS_OF_THE_PAST, settings.seed, in_time)
                    return _chosen(Tuner(recipe, past, folds, each), positive)[0]
    all_rows = np.arange(len(past))
    return Tuner(recipe, past, [(all_rows, all_rows)], settings)
