"""Probabilities for a linear SVM, from its scores on rows that it was not fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from marginfit.estimators import inputs
from marginfit.estimators.calibration import fit_log_odds, score_scale
from marginfit.estimators.offsets import check_offset
from marginfit.runtime.arrays import Floats, Indices

_FOLDS = 5


@dataclass(frozen=True, slots=True)
class Calibrator:
    """The rows that have weight. They count by their sample weights alone."""

    X: Any
    codes: Indices
    weights: Floats
    offset: Floats | None
    class_weights: Floats

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> "Calibrator":
        X = inputs.check_features(model, X, reset=False)
        labels, codes = inputs.encode_labels(model, X, y)
        weights = inputs.check_sample_weight(sample_weight, len(codes))
        factors = inputs.weigh_classes(model.class_weight, labels, codes, weights)
        kept, offset = np.flatnonzero(weights * factors[codes]), check_offset(offset, len(codes))
        present, codes = np.unique(codes[kept], return_inverse=True)
        offset = None if offset is None else offset[kept]
        return cls(X[kept], codes, weights[kept], offset, factors[present])

    def fit(self, model: Any) -> tuple[float, Floats]:
        """The slope and the shifts that turn the fitted model's scores into log-odds."""
        everything = np.arange(len(self.codes))
        scores = self._scores(model, everything)
        centre, spread = score_scale(scores)
        standard = (scores - centre) / spread
        seed = 0 if model.random_state is None else model.random_state
        order = np.lexsort([check_random_state(seed).permutation(len(everything)), self.codes])
        order = order[np.bincount(self.codes)[self.codes[order]] > 1]  # no fit may lack a class
        plain = clone(model).set_params(probability=False, class_weight=None, verbose=0)
        for fold in range(min(_FOLDS, len(order))):
            test = order[fold::_FOLDS]
            train = np.delete(everything, test)
            weights = self.weights[train] * self.class_weights[self.codes[train]]
            offset = None if self.offset is None else self.offset[train]
            fitted = clone(plain).fit(self.X[train], self.codes[train], weights, offset=offset)
            middle, width = score_scale(self._scores(fitted, train))
            standard[test] = (self._scores(fitted, test) - middle) / width
        slope, shifts = fit_log_odds(standard, self.codes, self.weights)
        return slope / spread, shifts - slope * centre / spread

    def _scores(self, model: Any, rows: Indices) -> Floats:
        scores: Floats = self.X[rows] @ model.coef_.T + model.intercept_
        if self.offset is not None:
            scores = scores + self.offset[rows].reshape(len(rows), -1)
        return scores[:, 0] if scores.shape[1] == 1 else scores
