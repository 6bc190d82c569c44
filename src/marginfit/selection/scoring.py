"""Scores on held-out rows, for one model of a path after another.

A scikit-learn scorer checks its input at every call, which takes longer than most fits of a path.
So the commonest scores are computed here.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring

from marginfit.estimators import inputs
from marginfit.estimators.progress import warn_caller
from marginfit.runtime.arrays import EPSILON, Array, Floats
from marginfit.selection.held_out import stand_ins
from marginfit.selection.pipelines import final_model, preprocess, with_model
from marginfit.selection.rows import Rows

Scorer = Callable[[Any], float]

_ERROR_SCORES = ("neg_mean_squared_error", "neg_root_mean_squared_error", "r2")


def name_scoring(estimator: Any, scoring: Any) -> str:
    """Check a ``scoring`` parameter, and say what it measures."""
    if scoring is None:
        return "accuracy" if is_classifier(estimator) else "r2"
    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(
            f"scoring={scoring!r} is not one score. Give a name such as 'accuracy', or a function "
            "of (estimator, X, y); for more scores, run cross_validate on best_estimator_."
        )
    check_scoring(estimator, scoring)
    return scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")


def call_scorer(scorer: Any, estimator: Any, rows: Rows) -> float:
    """With the rows' weights, if there are any and the scorer takes them."""
    if rows.weights is not None:
        try:
            return float(scorer(estimator, rows.X, rows.y, sample_weight=rows.weights))
        except TypeError as error:
            if "sample_weight" not in str(error):
                raise
        warn_caller(
            "The scorer takes no sample_weight, so held-out rows count equally although the fits "
            "are weighted. Give it a sample_weight parameter."
        )
    return float(scorer(estimator, rows.X, rows.y))


def held_out_scorer(estimator: Any, task: Any, scoring: Any, test: Rows) -> Scorer:
    """A function of each model that is fitted on the task, behind the fitted preprocessing."""
    if callable(scoring):  # it may look into the pipeline, or at the raw columns
        return lambda fitted: call_scorer(scoring, with_model(estimator, fitted), test)
    model, name = final_model(estimator), name_scoring(estimator, scoring)
    test = Rows(preprocess(estimator, test.X), test.y, test.weights)
    stand_in = stand_ins(model, task, test.X)
    if (measure := _quick_scorer(model, name, test)) is None:
        measure = partial(call_scorer, check_scoring(model, name), rows=test)
    return lambda fitted: measure(stand_in(fitted))


def _quick_scorer(model: Any, name: str, test: Rows) -> Scorer | None:
    X, y = test.X, np.asarray(test.y)
    weights = np.ones(len(y)) if test.weights is None else test.weights
    shares = weights / weights.sum()
    if not is_classifier(model):
        if name not in _ERROR_SCORES:
            return None
        targets = inputs.check_targets(model, y, y, several=True).reshape(len(y), -1)
        from_errors = _error_score(name, targets, shares)
        return lambda fitted: from_errors(
            shares @ (fitted.predict(X).reshape(targets.shape) - targets) ** 2
        )
    labels = y.ravel()
    if name == "accuracy":
        return lambda fitted: float(weights @ (fitted.predict(X) == labels) / weights.sum())
    if name == "neg_log_loss":
        own = labels[:, None] == model.classes_
        return lambda fitted: _log_likelihood(fitted.predict_proba(X), own, shares)
    return None


def _error_score(name: str, targets: Floats, shares: Floats) -> Callable[[Floats], float]:
    """The score as a function of each target's mean squared error."""
    if name == "neg_mean_squared_error":
        return lambda errors: -float(errors.sum()) / len(errors)
    if name == "neg_root_mean_squared_error":
        return lambda errors: -float(np.sqrt(errors).sum()) / len(errors)
    if len(targets) < 2:
        return lambda _: np.nan
    shifted = targets - targets[0]  # so that a constant has no variance at all
    variances = shares @ (shifted - shares @ shifted) ** 2

    def r2(errors: Floats) -> float:
        # As in scikit-learn, a constant target scores 1 if it is met and otherwise 0.
        unexplained = np.divide(errors, variances, out=1.0 * (errors > 0.0), where=variances > 0.0)
        return 1.0 - float(unexplained.sum()) / len(errors)

    return r2


def _log_likelihood(probabilities: Floats, own: Array, shares: Floats) -> float:
    """Clipped as in scikit-learn. A class that the fold never saw has probability zero."""
    given = (probabilities * own).sum(axis=1)
    return float(shares @ np.log(given.clip(EPSILON, 1.0 - EPSILON)))
