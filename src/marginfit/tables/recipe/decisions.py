"""From held-out scores to a classifier's probabilities, and to its threshold."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from marginfit.estimators.calibration import fit_log_odds, fit_temperature, score_scale
from marginfit.estimators.linear.logistic import log_probabilities
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.messages import quote
from marginfit.tables.model import TableModel
from marginfit.tables.recipe.held_out import HeldOut, size_of, training_scores
from marginfit.tables.recipe.settings import Settings
from marginfit.tables.results.class_scores import counts_by_threshold

# A class is rare if it has under this share of an even split: a fifth of the rows, of two classes.
_RARE = 0.4
_SIGNIFICANCE = 0.01


def positive_class(data: Dataset, settings: Settings) -> int:
    """Of two, the class to be found. Flags that need one are checked here, before any tuning."""
    labels, spelling = data.target.labels, data.target.spelling
    if len(labels) != 2:
        if settings.threshold is not None or settings.positive_class is not None:
            raise ValueError(
                "--threshold and --positive-class are for a target of two classes. Leave them out"
                + (", or see --class-weight." if labels else ".")
            )
        return 1
    _parse_threshold(0.5 if settings.threshold is None else settings.threshold)
    if settings.positive_class is not None:
        code = spelling.code_by_key(labels).get(spelling.key(str(settings.positive_class)))
        if code is None:
            raise ValueError(
                f"--positive-class {quote(settings.positive_class)} is not a label. "
                f"They are {quote(labels[0])} and {quote(labels[1])}."
            )
        return code
    if data.target.classes.dtype != object or labels[1].lower() in ("yes", "y", "t"):
        return 1
    first, second = np.bincount(data.y, data.weights)
    return int(second <= first)


def calibrate(
    model: TableModel, held: HeldOut, encoded: Any, data: Dataset
) -> tuple[TableModel, HeldOut]:
    """The final model and the held-out rows, each with probabilities that are true to the data."""
    is_weighted = model.estimator.class_weight is not None
    if held.probabilities is not None and not is_weighted:
        return model, held
    assert held.scores is not None
    assert held.standard_scores is not None
    weights = np.ones(len(held.y)) if held.weights is None else held.weights
    own = training_scores(model.estimator, encoded, data.offset)
    temperature = fit_temperature(held.scores, held.y, weights)
    logs, sizes = log_probabilities(held.scores / temperature), np.bincount(data.y, data.weights)
    # One divisor leaves the SVM's own predictions the likeliest, but cannot fit uneven classes.
    if is_weighted or sizes.min() < _RARE * sizes.mean():
        slope, shifts = fit_log_odds(held.standard_scores, held.y, weights)
        shifted = log_probabilities(slope * held.standard_scores + shifts)
        gains = (shifted - logs)[np.arange(len(held.y)), held.y]
        deviance = 2.0 * len(gains) * np.average(gains, weights=weights)
        if is_weighted or deviance > chdtri(len(sizes) - 1, _SIGNIFICANCE):
            centre, spread = score_scale(own)
            shifts = shifts - slope * centre / spread
            predicted = held.predicted if is_weighted else shifted.argmax(axis=1)
            return (
                replace(model, _temperature=spread / slope, _shifts=shifts),
                replace(held, predicted=predicted, probabilities=np.exp(shifted)),
            )
    model = replace(model, _temperature=temperature * size_of(own))
    return model, replace(held, probabilities=np.exp(logs))


def with_threshold(
    model: TableModel, held: HeldOut, asked: float | str
) -> tuple[TableModel, HeldOut]:
    assert held.probabilities is not None
    (rule, value), positive = _parse_threshold(asked), model._positive
    chances = held.probabilities[:, positive]
    if rule:
        false, true, levels = counts_by_threshold(held.y == positive, chances, held.weights)
        if rule == "recall":
            chosen = int(np.argmax(true >= value * true[-1] * (1.0 - 1e-12)))
        else:
            chosen = int(np.argmin(false - value * true))
        # Half way to the next row's probability.
        levels = np.concatenate([[1.0], levels[1:], [0.0]])
        value = float(levels[chosen : chosen + 2].mean())
    predicted = np.where(chances >= value, positive, 1 - positive)
    return replace(model, _threshold=value), replace(held, predicted=predicted)


def _parse_threshold(asked: float | str) -> tuple[str, float]:
    rule, _, number = str(asked).rpartition("=")
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    is_valid = {"": value < 1.0, "recall": value <= 1.0, "cost": value < math.inf}
    if not (value > 0.0 and is_valid.get(rule)):
        raise ValueError(
            f"--threshold {quote(asked)} is not understood. Give a probability such as 0.05, a "
            "wanted recall=0.8, or cost=10 if a miss costs as much as ten false alarms."
        )
    return rule, value
