"""Any of scikit-learn's scorers, on predictions that are already made."""

import math
import warnings

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from marginfit.runtime.arrays import Array, Floats


def metric_score(
    metric: str,
    y: Array,
    predicted: Array,
    probabilities: Floats | None,
    weights: Floats | None,
    positive: int = 1,
) -> float:
    """NaN where these rows have no such score. Of two classes, it is about ``positive``."""
    if probabilities is not None and not positive:
        y, predicted, probabilities = 1 - y, 1 - predicted, probabilities[:, ::-1]
    answers = (
        _Quantities(predicted) if probabilities is None else _Classes(predicted, probabilities)
    )
    is_weighted = weights is not None and np.ptp(weights) > 0.0 and "max_error" not in metric
    options = {"sample_weight": weights} if is_weighted else {}
    with warnings.catch_warnings(action="ignore"):
        try:
            return float(get_scorer(metric)(answers, None, y, **options))
        except (TypeError, ValueError):
            return math.nan


class _Quantities(RegressorMixin, BaseEstimator):
    def __init__(self, predicted: Array) -> None:
        self.predicted = predicted

    def predict(self, X: None) -> Array:
        return self.predicted


class _Classes(ClassifierMixin, BaseEstimator):
    def __init__(self, predicted: Array, probabilities: Floats) -> None:
        self.predicted, self.probabilities = predicted, probabilities
        self.classes_ = np.arange(probabilities.shape[1])

    def predict(self, X: None) -> Array:
        return self.predicted

    def predict_proba(self, X: None) -> Floats:
        return self.probabilities
