"""Targets that are never negative: predictions stop at 0, and the default tries a log link."""

from dataclasses import replace
from typing import Any

import numpy as np

import marginfit
from marginfit.estimators.families.base import IDENTITY, Family
from marginfit.runtime.arrays import Floats
from marginfit.selection.search.rows import Split
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.recipe.held_out import predict_held_out
from marginfit.tables.recipe.metric import bounded_scoring
from marginfit.tables.recipe.settings import Settings
from marginfit.tables.recipe.tuner import Tuner
from marginfit.tables.results.metric_score import metric_score

# Of the convex losses with a log link, Poisson's is the nearest to the squared error. But its
# dispersion is 1, which would give an amount false standard errors. Tweedie's is estimated.
_POWER = 1.01
# Times the largest target. One odd row's exponential would swamp any total, but a trend may grow.
_CEILING, _CEILING_WITH_TREND = 2.0, 10.0
# From here on, one fold's scores are steady enough to find the best stretch of a path.
_QUICK_ROWS = 2_000
NO_SCORE = -1e100  # such as a deviance at a prediction of 0
# Any of these says which model is meant.
_MODEL_SETTINGS = (
    *("named_model", "kernel", "penalty", "prior"),
    *("p", "C", "alpha", "epsilon"),
)


def with_bounds(data: Dataset, settings: Settings, targets: Floats) -> Dataset:
    """A target that is never negative is marked, and gets a ceiling if a log link is to be tried.

    An offset is in the units of the target, so it rules that link out.
    """
    family = settings.family or Family()
    if data.target.labels or family.has_events or family.link is not IDENTITY or targets.min() < 0:
        return data
    target = replace(data.target, never_negative=True)
    if data.offset is None and not any(getattr(settings, name) for name in _MODEL_SETTINGS):
        factor = _CEILING_WITH_TREND if _tells_time(data) else _CEILING
        target = replace(target, ceiling=factor * float(targets.max()))
    return replace(data, target=target)


def with_lower_ceiling(data: Dataset) -> Dataset:
    """For curves, which are level beyond the training range: the largest target itself."""
    if not data.target.ceiling or _tells_time(data):
        return data
    return replace(data, target=replace(data.target, ceiling=data.target.ceiling / _CEILING))


def log_link_estimator(ridge: Any, sample: Dataset, folds: list[Split]) -> Any:
    """The rival to least squares, or None if no log link is to be tried."""
    if not (sample.target.ceiling and all(sample.y[train].any() for train, _ in folds)):
        return None
    shared = {name: getattr(ridge, name) for name in ("positive", "tol", "n_jobs")}
    return marginfit.TweedieRegressor(power=_POWER, **shared)


def choose_link(tuner: Tuner) -> tuple[Tuner, list[tuple[Any, Split]]]:
    """The winning link's tuner; and for each fold, a fit with the link that wins on the others."""
    sample, folds = tuner.sample, tuner.folds
    if not (estimator := log_link_estimator(tuner.recipe.estimator, sample, folds)):
        return tuner, tuner.fold_estimators()
    recipe = replace(tuner.recipe, estimator=estimator)
    rival = replace(tuner, recipe=recipe, is_quick=len(sample) >= _QUICK_ROWS)
    rival.run(tuner.metric, bounded_scoring(tuner.metric, sample.target))
    gains = _fold_scores(rival) - _fold_scores(tuner)
    winners = [rival if wins(np.delete(gains, fold)) else tuner for fold in range(len(folds))]
    fits = [winner.fold_estimators()[fold] for fold, winner in enumerate(winners)]
    return rival if wins(gains) else tuner, fits


def _tells_time(data: Dataset) -> bool:
    """Whether a column is a date, or a number that is no quantity, such as a year."""
    n_numbers = sum(role.kind == "numeric" for role in data.roles)
    return any(role.date for role in data.roles) or n_numbers > data.quantities.sum()


def _fold_scores(tuner: Tuner) -> Floats:
    """By the tuner's metric, of the predictions that a user would get."""
    held = predict_held_out(tuner.fold_estimators(), tuner.sample, tuner.settings.scale)
    parts = (held.take(held.folds == fold) for fold in range(len(tuner.folds)))
    scores = [metric_score(tuner.metric, p.y, p.predicted, None, p.weights) for p in parts]
    return np.nan_to_num(scores, nan=NO_SCORE)


def standard_error(gains: Floats) -> float:
    return float(gains.std(ddof=1) / np.sqrt(len(gains))) if len(gains) > 1 else 0.0


def wins(gains: Floats) -> bool:
    """Whether the folds' mean gain is over its standard error."""
    return bool(gains.mean() > standard_error(gains))
