"""A `Family` says what a model means. Tables, searches, reports and exports ask it."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from marginfit.estimators import inputs
from marginfit.runtime.arrays import Floats, Indices, Mask

# The names of exp(weight), each with what one unit more of a column multiplies by it.
RATIOS = {"rate_ratio": "prediction", "odds_ratio": "odds", "hazard_ratio": "hazard"}


@dataclass(frozen=True)
class Link:
    score: Callable[[Any], Any]  # of a mean
    mean: Callable[[Any], Any]  # of a score
    slope: Callable[[Any], Any]  # of the mean against the score, at a mean
    holds_columns: bool = False  # near their training range, in a table model


IDENTITY = Link(np.asarray, np.asarray, np.ones_like)
LOG = Link(np.log, np.exp, np.asarray, holds_columns=True)  # or one far cell swamps any total
LOGIT = Link(logit, expit, lambda mean: mean * (1.0 - mean))


@dataclass(frozen=True)
class Targets:
    """The values of y that a family has a meaning for."""

    words: str = "a number"
    lowest: float = -math.inf
    highest: float = math.inf
    includes_lowest: bool = True

    def outside(self, y: Floats) -> Mask:
        is_low = y < self.lowest if self.includes_lowest else y <= self.lowest
        return is_low | (y > self.highest)


class Family:
    """By itself, the family of least squares and of SVMs, whose score is their prediction.

    The ``baseline`` of these methods is the prediction of the best model with no features.
    """

    link: Link = IDENTITY
    targets: Targets = Targets()
    has_target: bool = True
    has_events: bool = False  # whether y is a time, and whether an event ended it
    has_trials: bool = False  # whether a weight counts the trials of one row, and not its copies
    ratio: str | None = None  # a key of RATIOS
    is_likelihood: bool = False  # whether the loss is a multiple of minus the log-likelihood
    dispersion: float | None = None  # None is for Pearson's estimate
    has_canonical_link: bool = True  # so that the loss's curvature is Fisher's information
    main_score: str = "r2"  # a key of `scores`
    scorer_name: str | None = None  # of minus `mean_loss`, if searches are to maximise that

    @property
    def scorer(self) -> Any:
        """What a search scores by, unless it is told otherwise. None is accuracy or R²."""
        return self.scorer_name and _MeanLoss(self, self.scorer_name)

    def check_targets(self, y: Floats, weights: Floats, first_row: int = 0) -> None:
        """A row of weight 0 is no row, and may hold anything."""
        if (is_outside := self.targets.outside(y) & (weights > 0.0)).any():
            row = is_outside.argmax()
            raise ValueError(
                f"y is {y[row]:g} in row {first_row + row}, which is out of the valid range: "
                f"{self.why_invalid(y[row])}"
            )

    def why_invalid(self, value: float) -> str:
        return f"it is not {self.targets.words}. Correct or drop such rows."

    def standard_deviation(self, mean: Floats) -> Floats:
        """Of y around each mean, at a dispersion of 1: the root of the variance function."""
        return np.ones_like(mean)

    def information(self, scores: Floats) -> Floats:
        """Fisher's, of one row at each score, at a dispersion of 1."""
        mean = self.link.mean(scores)
        return np.asarray((self.link.slope(mean) / self.standard_deviation(mean)) ** 2)

    def mean_loss(self, y: Floats, predicted: Floats, weights: Floats) -> float:
        return float(np.average((y - predicted) ** 2, weights=weights))

    def best_constant(self, y: Floats, weights: Floats, offset: Floats) -> float:
        """The score, before each row's offset, of the best model with no features."""
        return float(np.average(y - offset, weights=weights))

    def scores(
        self, y: Floats, predicted: Floats, baseline: Floats, weights: Floats
    ) -> dict[str, float]:
        """Those that a table model reports."""
        from sklearn.metrics import r2_score  # which is slow to import

        with warnings.catch_warnings(action="ignore"):  # one row has no R²
            r2 = r2_score(y - baseline, predicted - baseline, sample_weight=weights)
        return {
            "rmse": math.sqrt(self.mean_loss(y, predicted, weights)),
            "mae": float(np.average(np.abs(y - predicted), weights=weights)),
            "r2": float(r2),
        }

    def gains_beyond_chance(
        self, y: Floats, predicted: Floats, baseline: Floats, weights: Floats, groups: Any
    ) -> bool:
        before, after = np.abs(y - baseline), np.abs(y - predicted)
        gains = before - after, before**2 - after**2
        return any(z_score(each, weights, groups) > 1.0 for each in gains)


@dataclass(frozen=True)
class Normal(Family):
    """Least squares with a known variance, or with a scorer of its own."""

    dispersion: float | None = None
    scorer_name: str | None = None


@dataclass(frozen=True)
class LogOdds(Family):
    """Classes, whose scores are log-odds or the inputs of a softmax."""

    ratio: str | None
    link = LOGIT
    is_likelihood = True
    dispersion = 1.0


class Novelty(Family):
    has_target = False


def family_of(model: Any) -> Family:
    """Of an estimator, or of the one in which a pipeline or a fitted search ends."""
    if hasattr(model, "best_estimator_"):
        return family_of(model.best_estimator_)
    if hasattr(model, "steps"):
        return family_of(model[-1])
    return getattr(model, "_family", Family())


def z_score(gains: Floats, weights: Floats, groups: Indices | None) -> float:
    """The mean gain over its standard error. The rows of a group count as one draw."""
    total = float(weights @ gains)
    deviations = weights * (gains - total / weights.sum())
    if groups is not None:
        deviations = np.bincount(groups, deviations)
    return total / max(float(np.linalg.norm(deviations)), 1e-150)


def share_of(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else math.nan


@dataclass(frozen=True)
class _MeanLoss:
    family: Family
    __name__: str

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        predicted = estimator.predict(X)
        y = inputs.check_targets(estimator, predicted, y)
        weights = inputs.check_sample_weight(sample_weight, len(y))
        return -self.family.mean_loss(y, predicted, weights)
