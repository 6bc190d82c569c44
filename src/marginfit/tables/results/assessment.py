"""All the scores of a set of predictions, and whether they show any use over the baseline."""

from typing import Any

import numpy as np

from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.tables.messages import quote, warn
from marginfit.tables.model import TableModel
from marginfit.tables.results.class_scores import (
    by_class,
    class_shares,
    log_losses,
    probability_scores,
)
from marginfit.tables.results.family_scores import family_of
from marginfit.tables.results.metric_score import metric_score
from marginfit.tables.results.scores import compare
from marginfit.tables.results.wording import is_total_off, verdict

# For the main score of each kind of model.
_CURES = {
    "r2": "; try --kernel rbf",
    "balanced_accuracy": "; try --kernel rbf",
    "d2": "",
    "concordance": " and --event",
}
_POOR_RECALL = 0.1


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
) -> dict[str, Any]:
    """``guess`` is the baseline's prediction, and ``metric`` one more score to give."""
    result, labels = compare(model, y, predicted, guess, weights, offset), model._target.labels
    scores, baseline = result["scores"], result["baseline"]
    main = next(key for key in _CURES if key in scores)
    beats = scores[main] > baseline[main]
    guessed, shares = np.full(len(y), guess), None
    if labels:
        y, predicted, guessed = (each.astype(np.intp) for each in (y, predicted, guessed))
        result |= by_class(labels, y, predicted, weights)
        if len(labels) == 2:
            result |= {"positive_class": labels[model._positive], "threshold": model._threshold}
        known = y >= 0 if weights is None else (y >= 0) & (weights > 0.0)
        if probabilities is not None and known.any():
            y, predicted, guessed = y[known], predicted[known], guessed[known]
            probabilities = probabilities[known]
            weights = None if weights is None else weights[known]
            groups = None if groups is None else groups[known]
            own, constant = probability_scores(y, probabilities, weights, model._positive)
            scores |= own
            baseline |= constant
            shares = class_shares(y, len(labels), weights)
            # A gain in a squared or logarithmic loss is second order in the signal, so one
            # standard error of it is as unlikely by chance as two of a gain in accuracy.
            by_loss = _z_score(
                log_losses(y, shares) - log_losses(y, probabilities), weights, groups
            )
            by_hits = _z_score(1.0 * (predicted == y) - (guessed == y), weights, groups)
            beats = by_loss > 1.0 or by_hits > 2.0
    elif family := family_of(model.estimator):
        guessed = family.baseline(guess, np.zeros(len(y)) if offset is None else offset)
        before, after = family.losses(y, guessed), family.losses(y, predicted)
        if before is None or after is None:
            # By chance, a concordance has a standard deviation of 1 / 3√events.
            beats = 3.0 * np.sqrt(y[:, 1].sum()) * (scores[main] - baseline[main]) > 2.0
        else:
            beats = beats and _z_score(before - after, weights, groups) > 1.0
            # A deviance may grow only as the logarithm of a prediction that is far too high.
            beats = beats and not is_total_off(result)
    else:
        guessed = guessed if offset is None else guessed + offset
        errors = np.abs(y - guessed), np.abs(y - predicted)
        gains = (errors[0] ** power - errors[1] ** power for power in (1, 2))
        beats = beats and max(_z_score(each, weights, groups) for each in gains) > 1.0
    if metric and metric not in scores and (shares is not None or not labels):
        scores[metric] = metric_score(metric, y, predicted, probabilities, weights, model._positive)
        baseline[metric] = metric_score(metric, y, guessed, shares, weights, model._positive)
    return result | {"beats_baseline": bool(beats)} | ({"metric": metric} if metric else {})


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


def _z_score(gains: Floats, weights: Floats | None, groups: Indices | None) -> float:
    """The mean gain over its standard error. The rows of a group count as one draw."""
    weights = np.ones(len(gains)) if weights is None else weights
    total = float(weights @ gains)
    deviations = weights * (gains - total / weights.sum())
    error = float(np.linalg.norm(deviations if groups is None else np.bincount(groups, deviations)))
    return total / max(error, 1e-150)
