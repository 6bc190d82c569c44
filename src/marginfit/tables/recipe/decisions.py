"""From held-out scores to a classifier's probabilities, and to its threshold."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from marginfit.estimators.calibration import (
    fit_log_odds,
    fit_temperature,
    log_probabilities,
    score_scale,
)
from marginfit.runtime.arrays import Floats, Indices
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.messages import quote
from marginfit.tables.model import TableModel
from marginfit.tables.recipe.held_out import HeldOut, size_of, training_scores
from marginfit.tables.recipe.settings import Settings
from marginfit.tables.results.class_scores import counts_by_threshold

# A class is rare if it has under this share of an even split: a fifth of the rows, of two classes.
_RARE = 0.4
_SIGNIFICANCE = 0.01
_PARTS = 5
# A temperature that serves only to score some held-out rows is fitted to at most so many scores.
_ENOUGH_SCORES = 100_000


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


def with_decisions(
    model: TableModel, held: HeldOut, encoded: Any, data: Dataset, asked: float | str | None
) -> TableModel:
    """The final model, with a calibration and any threshold from all the held-out rows."""
    calibration = _Calibration.fit(held, model.estimator.class_weight is not None)
    if asked is not None:
        threshold = _threshold(calibration.apply(held), model._positive, asked)
        model = replace(model, _threshold=threshold)
    if calibration.temperature is None:
        return model
    own = training_scores(model.estimator, encoded, data.offset)
    if calibration.shifts is None:
        return replace(model, _temperature=calibration.temperature * size_of(own))
    centre, spread = score_scale(own)
    temperature = spread * calibration.temperature
    shifts = calibration.shifts - centre / temperature
    return replace(model, _temperature=temperature, _shifts=shifts)


def decide_held_out(
    model: TableModel, held: HeldOut, earlier: list[HeldOut], asked: float | str | None
) -> HeldOut:
    """Each row's probabilities and label, by a calibration and a threshold from other rows."""
    predicted, positive = held.predicted.copy(), model._positive
    probabilities = np.empty((len(held.y), len(model._target.labels)))
    is_weighted = model.estimator.class_weight is not None
    for rows, others in _parts(held, earlier):
        calibration = _Calibration.fit(others, is_weighted, _ENOUGH_SCORES)
        part = calibration.apply(held.take(rows))
        predicted[rows], probabilities[rows] = part.predicted, part.probabilities
        if asked is not None:
            threshold = _threshold(calibration.apply(others), positive, asked)
            is_found = probabilities[rows, positive] >= threshold
            predicted[rows] = np.where(is_found, positive, 1 - positive)
    return replace(held, predicted=predicted, probabilities=probabilities)


def _parts(held: HeldOut, earlier: list[HeldOut]) -> Iterator[tuple[Indices, HeldOut]]:
    """Some of the rows, and the predictions that may be used to decide theirs."""
    if earlier:
        yield from ((np.flatnonzero(held.folds == k), each) for k, each in enumerate(earlier))
        return
    parts = held.folds
    if not parts.any() and held.groups is not None:  # there is one fold, so its groups are dealt
        parts = np.unique(held.groups, return_inverse=True)[1]
    if not parts.any():  # or else its rows, class by class
        parts = np.argsort(np.argsort(held.y, kind="stable"))
    parts = parts % _PARTS
    for part in np.unique(parts):
        yield np.flatnonzero(parts == part), held.take(parts != part)


@dataclass(frozen=True, slots=True)
class _Calibration:
    """Log-odds are scores over the temperature or, with shifts, standard scores over it."""

    temperature: float | None = None  # None leaves a model its own probabilities
    shifts: Floats | None = None
    keeps_labels: bool = True

    @classmethod
    def fit(cls, held: HeldOut, is_weighted: bool, most: float = math.inf) -> "_Calibration":
        if held.probabilities is not None and not is_weighted:
            return cls()
        assert held.scores is not None
        assert held.standard_scores is not None
        weights = np.ones(len(held.y)) if held.weights is None else held.weights
        size = int(min(len(held.y), most / held.scores[0].size))
        some = np.sort(np.random.default_rng(0).permutation(len(held.y))[:size])
        plain = cls(fit_temperature(held.scores[some], held.y[some], weights[some]))
        sizes = np.bincount(held.y, weights, minlength=max(held.scores[0].size, 2))
        # One divisor leaves the SVM's own predictions the likeliest, but cannot fit uneven classes.
        if not is_weighted and sizes.min() >= _RARE * sizes.mean():
            return plain
        slope, shifts = fit_log_odds(held.standard_scores, held.y, weights)
        shifted = cls(1.0 / slope, shifts, keeps_labels=is_weighted)
        gains = (shifted._logs(held) - plain._logs(held))[np.arange(len(held.y)), held.y]
        deviance = 2.0 * len(gains) * np.average(gains, weights=weights)
        is_significant = deviance > chdtri(len(sizes) - 1, _SIGNIFICANCE)
        return shifted if is_weighted or is_significant else plain

    def apply(self, held: HeldOut) -> HeldOut:
        if self.temperature is None:
            return held
        logs = self._logs(held)
        predicted = held.predicted if self.keeps_labels else logs.argmax(axis=1)
        return replace(held, predicted=predicted, probabilities=np.exp(logs))

    def _logs(self, held: HeldOut) -> Floats:
        scores: Any = held.scores if self.shifts is None else held.standard_scores
        shifts = 0.0 if self.shifts is None else self.shifts
        return log_probabilities(scores / self.temperature + shifts)


def _threshold(held: HeldOut, positive: int, asked: float | str) -> float:
    rule, value = _parse_threshold(asked)
    if not rule:
        return value
    assert held.probabilities is not None
    chances = held.probabilities[:, positive]
    false, true, levels = counts_by_threshold(held.y == positive, chances, held.weights)
    if rule == "recall":
        chosen = int(np.argmax(true >= value * true[-1] * (1.0 - 1e-12)))
    else:
        chosen = int(np.argmin(false - value * true))
    # Half way to the next row's probability.
    levels = np.concatenate([[1.0], levels[1:], [0.0]])
    return float(levels[chosen : chosen + 2].mean())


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
