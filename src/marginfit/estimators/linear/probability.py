"""Probabilities for a linear SVM, from its scores on rows that it was not fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from marginfit.estimators import inputs
from marginfit.estimators.calibration import N_FOLDS, fit_log_odds, score_scale
from marginfit.estimators.folds import deal_folds, find_originals, shuffled_ranks
from marginfit.estimators.linear.relaxation import relax
from marginfit.estimators.offsets import check_offset
from marginfit.estimators.progress import warn_of_short_fits
from marginfit.runtime.arrays import Floats, Indices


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
        originals = find_originals(self.X, self.codes, has_classes=True)
        ranks = shuffled_ranks(originals, model.random_state)
        dealt = np.flatnonzero(np.bincount(self.codes)[self.codes] > 1)  # no fit may lack a class
        folds, certificates = deal_folds(self.codes[dealt], ranks[dealt], N_FOLDS), []
        plain = clone(model).set_params(probability=False, class_weight=None, verbose=0)
        for fold in np.unique(folds):
            test = dealt[folds == fold]
            train = np.delete(everything, test)
            weights = self.weights[train] * self.class_weights[self.codes[train]]
            offset = None if self.offset is None else self.offset[train]
            fitted = clone(plain)
            task = fitted._prepare(self.X[train], self.codes[train], weights, offset)
            certificates.append(
                relax(fitted._solve(task, quiet=True), task, quiet=True).certificate_
            )
            middle, width = score_scale(self._scores(fitted, train))
            standard[test] = (self._scores(fitted, test) - middle) / width
        warn_of_short_fits("the calibration's", certificates)
        slope, shifts = fit_log_odds(standard, self.codes, self.weights)
        return slope / spread, shifts - slope * centre / spread

    def _scores(self, model: Any, rows: Indices) -> Floats:
        scores: Floats = self.X[rows] @ model.coef_.T + model.intercept_
        if self.offset is not None:
            scores = scores + self.offset[rows].reshape(len(rows), -1)
        return scores[:, 0] if scores.shape[1] == 1 else scores
