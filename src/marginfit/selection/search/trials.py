"""What a search tries, what it finds, and which of two results is better."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.base import clone

from marginfit.problem.certificate import Certificate
from marginfit.runtime.arrays import Floats
from marginfit.selection.pipelines import model_prefix
from marginfit.selection.search.curve import ROUNDING, ValidationCurve, first_best


@dataclass(frozen=True, slots=True)
class Candidate:
    """An unfitted estimator, and the values of C or alpha to try it at."""

    estimator: Any
    grid: Floats
    setting: Mapping[str, Any] = field(default_factory=dict)  # what tells it from the others
    blends: Sequence[float] = ()  # to try at each value, in a relaxed search

    def variants(self) -> list[Candidate]:
        """One for each blend, or else itself."""
        name = f"{model_prefix(self.estimator)}blend"
        settings = [{name: blend} for blend in self.blends]
        return [
            Candidate(clone(self.estimator).set_params(**each), self.grid, {**self.setting, **each})
            for each in settings
        ] or [self]


@dataclass(frozen=True, slots=True)
class Fit:
    """One model of a path. ``estimator`` is None unless the search keeps it."""

    estimator: Any
    certificate: Certificate
    score: float
    fit_seconds: float
    score_seconds: float


@dataclass(frozen=True, slots=True, eq=False)
class Trial:
    """One value of one candidate's grid, fitted on each fold."""

    candidate: Candidate
    curve: ValidationCurve  # of the whole path
    position: int  # in the grid
    fits: Sequence[Fit]

    @property
    def value(self) -> float:
        return float(self.candidate.grid[self.position])

    @property
    def scores(self) -> Floats:
        return np.array([fit.score for fit in self.fits])

    def beats(self, other: Trial) -> bool:
        """Whether its gain over the same folds is more than one standard error."""
        gains = self.scores - other.scores
        return bool(gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains)))


def best_trial(
    trials: Sequence[Trial], without_fold: int | None = None, rounding: float = ROUNDING
) -> Trial:
    """The first whose mean score is the highest, to within the share ``rounding``."""
    scores = np.array([trial.scores for trial in trials])
    if without_fold is not None:
        scores = np.delete(scores, without_fold, axis=1)
    means = scores.mean(axis=1)
    if np.isnan(means).all():
        raise ValueError(
            "Every candidate has a score of NaN on some fold. Use fewer folds, so that each "
            "has several rows and every class, or another scoring."
        )
    return trials[first_best(means, rounding)]
