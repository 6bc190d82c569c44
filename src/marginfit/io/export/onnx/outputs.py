"""The nodes for what a model's methods return, from its raw scores."""

from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from marginfit.estimators.families.base import LOG, LOGIT
from marginfit.io.export.decision import Affine, Decision
from marginfit.io.export.onnx.graph import Value
from marginfit.io.export.predictor import Predictor


class Classified(NamedTuple):
    codes: Value  # a vector of positions among the classes, or a matrix of 0 and 1
    scores: Value  # a matrix, even of one column
    probabilities: Value | None
    by_pair: Value | None = None  # the decision function in the shape "ovo", if that was asked for


def regress(raw: Value, model: Predictor) -> Value:
    link = model.family.link
    if link is LOGIT:
        return _logistic(raw)
    mean = raw.apply("Exp") if link is LOG else raw
    mean = mean if model.floor is None else mean.apply("Max", model.floor)
    return mean if model.ceiling is None else mean.apply("Min", model.ceiling)


def classify(raw: Value, model: Predictor, decision: Decision) -> Classified:
    if model.has_pairs:
        return _classify_by_pairs(raw, model, decision)
    if decision.is_multilabel:
        codes = raw.apply("Greater", 0.0).cast(TensorProto.INT64)
        return Classified(codes, raw, decision.log_odds and _logistic(raw))
    if not decision.is_binary:
        return _classify_many(raw, raw, decision)
    codes = _mapped(decision.winner, raw).apply("Greater", 0.0).cast(TensorProto.INT64).reshape()
    scores = _mapped(decision.scores, raw)
    probabilities = None
    if decision.log_odds is not None:
        both = _mapped(decision.log_odds, raw) * np.array([-0.5, 0.5])[decision.order]
        probabilities = _log_softmax(both).apply("Exp")
    return Classified(codes, scores if decision.order[1] else -scores, probabilities)


def _classify_many(raw: Value, for_label: Value, decision: Decision) -> Classified:
    codes = _mapped(decision.winner, for_label).apply("ArgMax", axis=1, keepdims=0)
    scores, probabilities = _mapped(decision.scores, raw), None
    if decision.scores_are_log_probabilities:
        scores = _log_softmax(scores)
    if decision.log_odds is not None:
        logarithms = _log_softmax(_mapped(decision.log_odds, raw))
        probabilities = logarithms.apply("Exp").take(decision.order)
    return Classified(codes, scores.take(decision.order), probabilities)


def _classify_by_pairs(raw: Value, model: Predictor, decision: Decision) -> Classified:
    estimator, n_classes = model.estimator, len(decision.classes)
    scores, by_pair = raw.take(np.arange(n_classes)), None
    if estimator.decision_function_shape == "ovo":
        by_pair = raw.take(n_classes + np.arange(len(estimator.intercept_)))
    # What breaks a tie is under a third of a vote.
    for_label = scores if estimator.probA_.size or estimator.break_ties else scores.apply("Round")
    return _classify_many(scores, for_label, decision)._replace(by_pair=by_pair)


def _mapped(affine: Affine, scores: Value) -> Value:
    scores = scores if affine.slope == 1.0 else scores * affine.slope
    return scores + affine.shift if np.any(affine.shift) else scores


def _logistic(scores: Value) -> Value:
    """Spelled out, since a runtime's Sigmoid may lose the digits of a small result."""
    return ((-scores).apply("Exp") + 1.0).apply("Reciprocal")


def _log_softmax(scores: Value) -> Value:
    """Spelled out, since not every runtime has Softmax in float64."""
    shifted = scores - scores.max()
    return shifted - shifted.apply("Exp").sum().apply("Log")
