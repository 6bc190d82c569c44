"""All the scores of a set of predictions, and whether they show any use over the baseline."""

from typing import Any

import numpy as np

from marginfit.estimators.families.base import family_of, z_score
from marginfit.estimators.survival.family import Survival
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.tables.columns.target import Target
from marginfit.tables.messages import quote, warn
from marginfit.tables.model import TableModel
from marginfit.tables.results import class_scores
from marginfit.tables.results.metric_score import metric_score
from marginfit.tables.results.wording import is_total_off, verdict

# For the main score of each kind of model.
_CURES = {
    "d2": "",
    "concordance": " and --event",
    "r2": "; try --kernel rbf",
    "balanced_accuracy": "; try --kernel rbf",
}
_POOR_RECALL = 0.1


def baseline_prediction(
    estimator: Any, target: Target, y: Array, weights: Floats | None, offset: Floats | None
) -> float:
    """The commonest class, or the best prediction without features, at an offset of 0."""
    if target.labels:
        return float(np.bincount(np.maximum(y, 0).astype(np.intp), weights).argmax())
    weights = np.ones(len(y)) if weights is None else weights
    offset = np.zeros(len(y)) if offset is None else offset
    family = family_of(estimator)
    return float(family.link.mean(family.best_constant(np.ascontiguousarray(y), weights, offset)))


def assess(
    model: TableModel,
    y: Array,
    predicted: Array,
    guess: float,
    *,
    probabilities: Floats | None,
    weights: Floats | None,
    offset: Floats | None,
    metric: str | None,
    groups: Indices | None = None,
    strata: Array | None = None,
) -> dict[str, Any]:
    """``guess`` is the baseline's prediction, and ``metric`` one more score to give."""
    result: dict[str, Any] = {"rows": len(y)} | ({"metric": metric} if metric else {})
    if model._target.labels:
        codes = y.astype(np.intp), predicted.astype(np.intp), int(guess)
        return result | _assess_classes(model, *codes, probabilities, weights, groups, metric)
    family = model._scored_family if strata is None else Survival(strata)
    weights = np.ones(len(y)) if weights is None else weights
    guessed = np.full(len(y), guess)
    if offset is not None:
        guessed = family.link.mean(family.link.score(guessed) + offset)
        result["baseline_has_offset"] = True
    scores = family.scores(y, predicted, guessed, weights)
    baseline = family.scores(y, guessed, guessed, weights)
    if metric and metric not in scores:
        scores[metric] = metric_score(metric, y, predicted, None, weights)
        baseline[metric] = metric_score(metric, y, guessed, None, weights)
    result |= {"scores": scores, "baseline": baseline, "baseline_guess": guess}
    beats = (
        scores[family.main_score] > baseline[family.main_score]
        and family.gains_beyond_chance(y, predicted, guessed, weights, groups)
        and not is_total_off(result)  # a deviance may grow only as the logarithm of such an error
    )
    return result | {"beats_baseline": beats}


def _assess_classes(
    model: TableModel,
    y: Indices,
    predicted: Indices,
    guess: int,
    probabilities: Floats | None,
    weights: Floats | None,
    groups: Indices | None,
    metric: str | None,
) -> dict[str, Any]:
    labels, positive = model._target.labels, model._positive
    scores = class_scores.accuracies(y, predicted, weights)
    baseline = class_scores.accuracies(y, np.full(len(y), guess), weights)
    result = class_scores.by_class(labels, y, predicted, weights)
    result |= {"scores": scores, "baseline": baseline, "baseline_guess": labels[guess]}
    if len(labels) == 2:
        result |= {"positive_class": labels[positive], "threshold": model._threshold}
    weights = np.ones(len(y)) if weights is None else weights
    known = (y >= 0) & (weights > 0.0)
    if probabilities is None or not known.any():
        beats = scores["balanced_accuracy"] > baseline["balanced_accuracy"]
        return result | {"beats_baseline": beats}

    y, predicted = y[known], predicted[known]
    probabilities, weights = probabilities[known], weights[known]
    groups = None if groups is None else groups[known]
    guessed, shares = np.full(len(y), guess), class_scores.class_shares(y, len(labels), weights)
    own, constant = class_scores.probability_scores(y, probabilities, shares, weights, positive)
    scores |= own
    baseline |= constant
    if metric and metric not in scores:
        scores[metric] = metric_score(metric, y, predicted, probabilities, weights, positive)
        baseline[metric] = metric_score(metric, y, guessed, shares, weights, positive)
    # A gain in a squared or logarithmic loss is second order in the signal, so one standard error
    # of it is as unlikely by chance as two of a gain in accuracy.
    in_loss = class_scores.log_losses(y, shares) - class_scores.log_losses(y, probabilities)
    in_hits = 1.0 * (predicted == y) - (guessed == y)
    beats = z_score(in_loss, weights, groups) > 1.0 or z_score(in_hits, weights, groups) > 2.0
    return result | {"beats_baseline": beats}


def warn_if_useless(result: dict[str, Any]) -> None:
    if not result["beats_baseline"]:
        cure = next(cure for key, cure in _CURES.items() if key in result["scores"])
        warn(f"{verdict(result)} Check --target{cure}.")
    elif "threshold" in result and result["threshold"] is None:
        for label, found in result["classes"].items():
            if found["recall"] is not None and found["recall"] < _POOR_RECALL:
                warn(
                    f"The predictions find {found['recall']:.0%} of {quote(label)}, although "
                    "the probabilities tell them apart.\nChoose a --threshold, such as "
                    "recall=0.8 or cost=10, or rank rows by 'predict --probabilities'."
                )
