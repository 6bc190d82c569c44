"""The score that tuning maximises."""

import difflib
import warnings
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import get_scorer, get_scorer_names

from marginfit.estimators.families.base import family_of
from marginfit.runtime.arrays import Floats
from marginfit.selection.search.rows import Split
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.target import Target
from marginfit.tables.recipe.candidates import Recipe, has_dominant_class
from marginfit.tables.recipe.settings import Settings
from marginfit.tables.recipe.splits import stratified_order
from marginfit.tables.results.metric_score import metric_score

_TRIAL_ROWS = 50


class UselessMetricError(ValueError):
    """The metric cannot rank the candidates."""


def check_defined(metric: str, scores: Floats) -> None:
    """``scores`` has a line for each candidate, and a column for each fold."""
    if np.isnan(scores).any(axis=1).all():  # as a fold of one class has no ROC AUC
        raise UselessMetricError(f"Some fold has too few rows or classes to be scored by {metric}.")


def check_varies(metric: str, scores: Floats, sample: Dataset, settings: Settings) -> None:
    """A rare class that no setting predicts has an f1 of 0, and the strongest penalty would win."""
    all_tie = len(scores) > 1 and not np.ptp(scores, axis=0).any()
    if all_tie and settings.metric and has_dominant_class(sample):
        raise UselessMetricError(f"Every setting has the same {metric}.")


def choose_metric(
    recipe: Recipe, sample: Dataset, folds: list[Split], settings: Settings, positive: int
) -> tuple[str, Any]:
    """Its name, and the ``scoring`` of a search."""
    if metric := settings.metric:
        if sample.target.never_negative:
            return metric, bounded_scoring(metric, sample.target)
        return metric, metric if positive else _of_first_class(metric)
    if own := family_of(recipe.estimator).scorer:
        return own.__name__, own  # that of its field, such as the deviance
    metric = _usual_metric(recipe, sample, folds, settings)
    return metric, metric


def _usual_metric(recipe: Recipe, sample: Dataset, folds: list[Split], settings: Settings) -> str:
    if not sample.target.labels:
        return "neg_root_mean_squared_error"
    if settings.class_weight:
        return "balanced_accuracy"
    n_classes = len(sample.target.labels)
    in_every_fold = all(
        len(np.unique(sample.y[rows])) == n_classes for fold in folds for rows in fold
    )
    is_logistic = hasattr(recipe.estimator, "predict_proba")
    if is_logistic and in_every_fold:
        return "neg_log_loss"
    if has_dominant_class(sample):
        return "roc_auc" if n_classes == 2 and in_every_fold else "balanced_accuracy"
    return "accuracy"


def _of_first_class(metric: str) -> Any:
    """scikit-learn's scorers, such as f1, are about the second of two classes."""

    def score(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        if hasattr(model, "predict_proba"):
            probabilities = model.predict_proba(X)
        else:  # only their order counts, since a metric that needs more has been refused
            probabilities = expit(model.decision_function(X)[:, None] * [-1.0, 1.0])
        return metric_score(metric, y, model.predict(X), probabilities, sample_weight, 0)

    score.__name__ = metric
    return score


def bounded_scoring(metric: str, target: Target) -> Any:
    """Of predictions that keep to the target's bounds, as the model's will."""

    def score(model: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        return metric_score(metric, y, target.bounded(model.predict(X), model), None, sample_weight)

    score.__name__ = metric
    return score


def check_metric(metric: str, recipe: Recipe, sample: Dataset, settings: Settings) -> None:
    if metric not in get_scorer_names():
        nearest = difflib.get_close_matches(metric, get_scorer_names(), cutoff=0.0)
        raise ValueError(f"--metric {metric} is unknown. Nearest names: {', '.join(nearest)}.")
    # scikit-learn's scorers do not say what they need, so this one is tried on a few rows.
    few = sample.take(stratified_order(sample, 0)[: _TRIAL_ROWS + 2 * len(sample.target.labels)])
    X = few.encoder(settings.scale).fit_transform(few.X)
    with warnings.catch_warnings(action="ignore"):
        fitted = clone(recipe.estimator).fit(X, few.y)
        bounded = bounded_scoring(metric, few.target)
        if few.target.never_negative and np.isfinite(bounded(fitted, X, few.y)):
            return
        try:
            get_scorer(metric)(fitted, X, few.y)
        except (AttributeError, ValueError) as error:
            raise ValueError(
                f"--metric {metric} cannot score a {type(fitted).__name__} on this target. Choose "
                f"another, or another --model.\n{error}"
            ) from None
