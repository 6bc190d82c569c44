"""The family of Cox's model, which predicts a risk score and has no distribution of times."""

import math
from dataclasses import dataclass
from typing import Any

from marginfit.estimators.families.base import Family, Targets
from marginfit.estimators.survival.scores import concordance, partial_log_likelihood
from marginfit.runtime.arrays import Floats


@dataclass(frozen=True, eq=False)
class Survival(Family):
    strata: Any = None  # of the rows that are to be scored

    targets = Targets("a time of 0 or more", lowest=0.0)
    has_events = True
    ratio = "hazard_ratio"
    is_likelihood = True
    dispersion = 1.0
    main_score = "concordance"

    @property
    def scorer(self) -> Any:
        return partial_log_likelihood

    def best_constant(self, y: Floats, weights: Floats, offset: Floats) -> float:
        return 0.0

    def scores(
        self, y: Floats, predicted: Floats, baseline: Floats, weights: Floats
    ) -> dict[str, float]:
        return {"concordance": concordance(predicted, y, weights, self.strata)}

    def gains_beyond_chance(
        self, y: Floats, predicted: Floats, baseline: Floats, weights: Floats, groups: Any
    ) -> bool:
        """By chance, a concordance has a standard deviation of 1 / 3√events."""
        own, other = (concordance(each, y, weights, self.strata) for each in (predicted, baseline))
        return 3.0 * math.sqrt(y[:, -1].sum()) * (own - other) > 2.0
