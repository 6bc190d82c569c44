"""Scores on held-out rows, for one model of a path after another.

A scikit-learn scorer checks its input at every call, which takes longer than most fits of a path.
So the commonest scores are computed here, which makes a small search up to three times as fast.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.metrics import check_scoring, get_scorer

from marginfit.estimators import inputs
from marginfit.estimators.families.base import family_of, share_of
from marginfit.estimators.labels import check_indicators, has_labels
from marginfit.estimators.linear.base import LinearRegressor
from marginfit.estimators.offsets import bind_offset, subtract_offset
from marginfit.estimators.progress import warn_caller
from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.estimators.survival.inputs import check_survival, encode_strata
from marginfit.estimators.survival.scores import cross_validated_likelihood, partial_log_likelihood
from marginfit.runtime.arrays import EPSILON, Array, Floats, to_dense
from marginfit.runtime.cuda import to_host
from marginfit.selection.pipelines import bound, final_model, preprocess, with_model
from marginfit.selection.routing import Params, scorer_params
from marginfit.selection.search.held_out import bind_to_rows, with_classes, with_labels
from marginfit.selection.search.rows import SearchRows

Scorer = Callable[[Any], float]

# scikit-learn's scorers of probabilities would take several labels for classes.
_LABEL_SCORES = ("neg_log_loss", "neg_brier_score", "d2_log_loss_score", "d2_brier_score")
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
    if isinstance(scoring, str) and family_of(estimator).has_events:
        raise ValueError(
            f"scoring={scoring!r} is no score for survival times. Leave it out for the partial "
            "likelihood, or for concordance give lambda model, X, y: model.score(X, y)."
        )
    check_scoring(estimator, scoring)
    return scoring if isinstance(scoring, str) else getattr(scoring, "__name__", "score")


def call_scorer(scorer: Any, estimator: Any, X: Any, y: Any, params: Params) -> Any:
    """With the rows' weights, if there are any and the scorer takes them."""
    try:
        return scorer(estimator, X, y, **params)
    except TypeError as error:
        if "sample_weight" not in params or "sample_weight" not in str(error):
            raise
    warn_caller(
        "The scorer takes no sample_weight, so held-out rows count equally although the fits "
        "are weighted. Give it a sample_weight parameter."
    )
    others = {name: value for name, value in params.items() if name != "sample_weight"}
    return scorer(estimator, X, y, **others)


def score_of(estimator: Any, scoring: Any, X: Any, y: Any, given: Params) -> float:
    """What a search's ``score`` returns."""
    is_own = scoring is None and isinstance(final_model(estimator), LinearRegressor)
    scorer = _own_score if is_own else get_scorer(scoring or name_scoring(estimator, None))
    if _scores_labels(final_model(estimator), scoring, y):
        scorer = partial(_label_score, scoring)
    params = scorer_params(estimator, scoring, given)
    check_sparse(y, "y")
    return float(call_scorer(scorer, estimator, X, to_dense(to_host(y)), params))


def _own_score(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Unlike the scorer named "r2", a model's own gives the null model the offset too."""
    return float(final_model(estimator).score(preprocess(estimator, X), y, sample_weight))


def held_out_scorer(
    estimator: Any, task: Any, scoring: Any, train: SearchRows, test: SearchRows
) -> Scorer:
    """A function of each model that is fitted on the task, behind the fitted preprocessing."""
    scorer = _scorer(estimator, task, scoring, train, test)
    if (constants := train.constant_labels(final_model(estimator))) is None:
        return scorer
    return lambda fit: scorer(with_labels(fit, constants))


def _scorer(estimator: Any, task: Any, scoring: Any, train: SearchRows, test: SearchRows) -> Scorer:
    if scoring is partial_log_likelihood:
        return _survival_scorer(estimator, task, train, test)
    if callable(scoring):  # it may look into the pipeline, or at the raw columns
        return lambda fit: _score_fold(
            scoring, estimator, test, bound(fit, test.offset, test.strata)
        )
    model, name = final_model(estimator), name_scoring(estimator, scoring)
    test = replace(test, X=preprocess(estimator, test.X))
    if scoring is None and name == "r2" and test.offset is not None:  # as in the model's ``score``
        y = inputs.check_targets(model, np.asarray(test.y), test.y, several=True)
        test = replace(test, y=subtract_offset(y, test.offset), offset=np.zeros(len(y)))
    bind = bind_to_rows(model, task, test.X)
    if (measure := _quick_scorer(model, name, test)) is None:
        measure = partial(_score_fold, get_scorer(name), model, test)
    return lambda fitted: measure(bind_offset(bind(fitted), test.offset))


def _survival_scorer(estimator: Any, task: Any, train: SearchRows, test: SearchRows) -> Scorer:
    model, parts = final_model(estimator), (train, test)
    y = np.vstack([check_survival(rows.y, len(rows)) for rows in parts])
    weights = [inputs.check_sample_weight(rows.score_weights, len(rows)) for rows in parts]
    labels = [rows.strata for rows in parts if rows.strata is not None]
    strata = encode_strata(np.concatenate(labels) if labels else None, len(y))
    likelihood = cross_validated_likelihood(
        y, strata, np.concatenate(weights), len(train), model.ties
    )
    binds = [bind_to_rows(model, task, preprocess(estimator, rows.X)) for rows in parts]

    def score(fitted: Any) -> float:
        pairs = zip(binds, parts, strict=True)
        risks = [bind(fitted).predict(rows.X, offset=rows.offset) for bind, rows in pairs]
        return likelihood(np.concatenate(risks))

    return score


def _score_fold(scorer: Any, estimator: Any, test: SearchRows, fitted: Any) -> float:
    """A scorer takes the classes from the model and from y, and either may lack one here."""

    def score(model: Any, **options: Any) -> float:
        params = test.score_params | options
        value = call_scorer(scorer, with_model(estimator, model), test.X, test.y, params)
        defined = np.asarray(value)[~np.isnan(value)]
        return float(defined.mean()) if defined.size else np.nan

    classes, absent = test.classes, test.absent_classes
    if classes is None or (len(fitted.classes_) == len(classes) and not absent):
        return score(fitted)
    whole = with_classes(fitted, classes)
    if not absent:
        return score(whole)

    def given_labels(**options: Any) -> float:
        with config_context(enable_metadata_routing=True):  # or a scorer takes no arguments
            return score(whole, labels=classes, **options)

    # ``labels`` would change scores such as macro F1, so only those that need it get it. A mean
    # over classes, such as one-against-rest AUC, is taken over those that have a score.
    attempts = [partial(score, whole), partial(given_labels), partial(given_labels, average=None)]
    if set(classes.tolist()) <= {*absent, *fitted.classes_.tolist()}:
        attempts.append(partial(score, fitted))
    errors = []
    for attempt in attempts:
        try:
            if not np.isnan(value := attempt()):
                return value
        except (TypeError, ValueError) as error:
            errors.append(error)
    if len(errors) < len(attempts):
        return np.nan
    errors[0].add_note(
        f"A fold's held-out rows lack the classes {absent}. Use stratified folds, or a scorer "
        "that takes labels."
    )
    raise errors[0]


def _quick_scorer(model: Any, name: str, test: SearchRows) -> Scorer | None:
    X, y = test.X, np.asarray(test.y)
    weights = np.ones(len(y)) if test.score_weights is None else test.score_weights
    shares = weights / weights.sum()
    if not is_classifier(model):
        if name not in _ERROR_SCORES:
            return None
        targets = inputs.check_targets(model, y, y, several=True).reshape(len(y), -1)
        from_errors = _error_score(name, targets, shares)
        return lambda fitted: from_errors(
            shares @ (fitted.predict(X).reshape(targets.shape) - targets) ** 2
        )
    if _scores_labels(model, name, y):
        return lambda fitted: _label_score(name, fitted, X, y, weights)
    if y.ndim == 2:
        return None
    if name == "accuracy":
        return lambda fitted: float(weights @ (fitted.predict(X) == y) / weights.sum())
    if name == "neg_log_loss":
        own = y[:, None] == model.classes_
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


def _scores_labels(model: Any, scoring: Any, y: Any) -> bool:
    return scoring in _LABEL_SCORES and hasattr(model, "predict_proba") and has_labels(model, y)


def _label_score(name: str, fitted: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """From the mean loss over the rows and the labels."""
    predicted = fitted.predict_proba(X)
    labels = check_indicators(y, len(predicted))
    weights = inputs.check_sample_weight(sample_weight, len(labels))

    def mean_loss(chances: Floats) -> float:
        given = np.where(labels, chances, 1.0 - chances).clip(EPSILON)
        losses = (1.0 - given) ** 2 if "brier" in name else -np.log(given)
        return float(np.average(losses.mean(axis=1), weights=weights))

    if name.startswith("neg_"):
        return -mean_loss(predicted)
    return 1.0 - share_of(mean_loss(predicted), mean_loss(weights @ labels / weights.sum()))


def _log_likelihood(probabilities: Floats, own: Array, shares: Floats) -> float:
    """Clipped as in scikit-learn. A class that the fold never saw has probability zero."""
    given = (probabilities * own).sum(axis=1)
    return float(shares @ np.log(given.clip(EPSILON, 1.0 - EPSILON)))
