"""From a classifier's raw scores to its decision function, its probabilities and its label."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import logit

from marginfit.estimators.families.base import LOGIT, family_of
from marginfit.estimators.kernel.svc import SVC
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.tables.model import TableModel

_CERTAIN_LOG_ODDS = 54 * np.log(2.0)  # from here on a probability rounds to 1


class Affine(NamedTuple):
    """``slope · score + shift``. The slope is above 0, and the shift may differ by class."""

    slope: float = 1.0
    shift: Any = 0.0

    def plus(self, shift: Any) -> "Affine":
        return Affine(self.slope, self.shift + shift)

    @property
    def bias(self) -> Floats:
        """The shift in the units of the raw scores."""
        return np.atleast_1d(self.shift / self.slope)


@dataclass(frozen=True)
class Decision:
    """Affine maps of the raw scores: one score for two classes, and otherwise one for each class.

    Where pairs of classes vote, the raw scores are those of ``SVC._class_scores``.
    """

    classes: Array  # in the order of the raw scores
    order: Indices  # the positions among those of the classes that the user sees, in their order
    scores: Affine  # gives the decision function
    log_odds: Affine | None
    winner: Affine  # the highest wins; of two classes, the second wins above 0
    scores_are_log_probabilities: bool = False
    is_multilabel: bool = False  # each score then decides its own label, as of two classes

    @classmethod
    def of_estimator(cls, estimator: Any) -> Self | None:
        """None for a regressor."""
        if not (family := family_of(estimator)).has_target:
            return cls(np.array([-1, 1]), np.arange(2), Affine(), None, Affine())
        if not hasattr(estimator, "classes_"):
            return None
        classes, order = estimator.classes_, np.arange(len(estimator.classes_))
        if not len(getattr(estimator, "probA_", ())):
            log_odds = Affine() if family.link is LOGIT else None
            is_multilabel = getattr(estimator, "multilabel_", False)
            return cls(classes, order, Affine(), log_odds, Affine(), is_multilabel=is_multilabel)
        is_coupled = isinstance(estimator, SVC) and len(classes) > 2
        odds = Affine() if is_coupled else Affine(-float(estimator.probA_[0]), estimator.probB_)
        weights = estimator._decision_weights
        logs = np.zeros(len(classes)) if weights is None else np.log(weights)
        winner = odds.plus(np.diff(logs) if len(classes) == 2 else logs)
        return cls(classes, order, odds, odds, winner, len(classes) > 2 and not is_coupled)

    def under(self, table: TableModel) -> Self:
        """With a table model's labels, calibration and threshold. Its SVM is not calibrated."""
        scores, log_odds, winner = self.scores, self.log_odds, self.winner
        if table._temperature is not None:
            shifts = 0.0 if table._shifts is None else table._shifts
            log_odds = Affine(1.0 / table._temperature, shifts)
            if table._follows_probabilities:
                scores = winner = log_odds
        if table._threshold is not None:
            assert log_odds is not None
            least = min(logit(table._threshold), _CERTAIN_LOG_ODDS)
            winner = log_odds.plus(-least if table._positive else least)
        return replace(
            self, classes=table.classes_, scores=scores, log_odds=log_odds, winner=winner
        )

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2 and not self.is_multilabel

    @property
    def names_the_likeliest(self) -> bool:
        """Whether there are probabilities, and no threshold or class weight overrules them."""
        return self.log_odds is not None and not np.any(self.winner.bias - self.log_odds.bias)
