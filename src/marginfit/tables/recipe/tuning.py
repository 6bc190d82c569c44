"""Choosing the settings that the user left open, and scoring on rows not used to choose them."""

from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import clone

from marginfit.selection.search.curve import ValidationCurve
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.messages import warn
from marginfit.tables.progress import Progress
from marginfit.tables.recipe.candidates import Recipe, has_dominant_class
from marginfit.tables.recipe.held_out import HeldOut, predict_held_out
from marginfit.tables.recipe.metric import choose_metric
from marginfit.tables.recipe.settings import Settings
from marginfit.tables.recipe.splits import TuningRows, describe_split, draw_folds
from marginfit.tables.recipe.trials import Trials, all_tie, best_trial


@dataclass(frozen=True, slots=True)
class Tuning:
    best: Any  # unfitted
    held_out: HeldOut
    description: dict[str, Any] | None = None
    curve: ValidationCurve | None = None  # of the path that the best lies on


def tune(
    recipe: Recipe,
    data: Dataset,
    chosen: TuningRows,
    settings: Settings,
    positive: int,
    progress: Progress,
) -> Tuning:
    sample, folds = chosen.sample, draw_folds(chosen.sample, settings.folds, settings.seed)
    metric, scoring = choose_metric(recipe, sample, folds, settings, positive)
    trials = Trials(recipe, sample, folds, scoring, settings).run(progress) if recipe.tuned else []
    if settings.metric and has_dominant_class(sample) and all_tie(trials):
        # A rare class that no setting predicts has an f1 of 0, and the strongest penalty would win.
        usual, scoring = choose_metric(recipe, sample, folds, replace(settings, metric=None), 1)
        if usual != metric:
            warn(f"Every setting has the same {metric}, so the model is tuned by {usual}.")
            metric, trials = usual, Trials(recipe, sample, folds, scoring, settings).run(progress)

    def estimator(without_fold: int | None = None) -> Any:
        parameters = best_trial(trials, without_fold).parameters if trials else {}
        return clone(recipe.estimator).set_params(**parameters)

    if chosen.held_out is None:
        # A search's best score is too optimistic. So each fold is predicted with the settings
        # that did best on the other folds.
        fits = []
        for number, fold in enumerate(folds):
            known = best_trial(trials, number).fits if trials else []
            fits.append((known[number] if known else estimator(number), fold))
        method = describe_split(data, len(folds), 0)
    else:
        fits = [(estimator(), chosen.held_out)]
        method = describe_split(data, None, len(chosen.held_out[1]))
    held_out = predict_held_out(method, fits, data, settings.scale, progress)
    if not trials:
        return Tuning(estimator(), held_out)
    description = {
        "tuned": recipe.tuned,
        "metric": metric,
        "trials": len(trials),
        "folds": len(folds),
        "rows": len(sample),
    }
    return Tuning(estimator(), held_out, description, best_trial(trials).curve)
