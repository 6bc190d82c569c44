"""The nodes for `marginfit.estimators.kernel.pairs`: votes, and coupled probabilities."""

from typing import Any

import numpy as np

from marginfit.estimators.kernel.pairs import LEAST_PROBABILITY
from marginfit.io.export.onnx.graph import Value
from marginfit.runtime.arrays import EPSILON


def class_scores(decisions: Value, estimator: Any) -> Value:
    """A column for each class and then, if ``decision_function`` shows them, one for each pair."""
    n_classes = len(estimator.classes_)
    if estimator.probA_.size:
        log_odds = decisions * -estimator.probA_ - estimator.probB_
        scores = _couple(log_odds, n_classes).apply("Log")
    else:
        is_first = decisions.apply("Greater", 0.0).cast()
        votes = _by_class(is_first, -is_first + 1.0, n_classes).sum(2, keepdims=False)
        confidence = _by_class(decisions, -decisions, n_classes).sum(2, keepdims=False)
        scores = votes + confidence / ((confidence.apply("Abs") + 1.0) * 3.0)
    if estimator.decision_function_shape != "ovo":
        return scores
    if estimator.probA_.size:
        first, second = np.triu_indices(n_classes, 1)
        decisions = scores.take(first) - scores.take(second)
    return scores.graph.side_by_side([scores, decisions])


def count_columns(estimator: Any) -> int:
    shows_pairs = estimator.decision_function_shape == "ovo"
    return len(estimator.classes_) + (len(estimator.intercept_) if shows_pairs else 0)


def _by_class(of_first: Value, of_second: Value, n_classes: int) -> Value:
    """For each row, a matrix of each class's value against each other, with a diagonal of 0."""
    first, second = np.triu_indices(n_classes, 1)
    listed = of_first.graph.side_by_side([of_first, of_second, of_first.take([0]) * 0.0])
    places = np.full((n_classes, n_classes), 2 * len(first))
    places[first, second], places[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    return listed.take(places)


def _couple(log_odds: Value, n_classes: int) -> Value:
    chances = log_odds.graph.apply("Div", 1.0, (-log_odds).apply("Exp") + 1.0)
    chances = chances.apply("Max", LEAST_PROBABILITY).apply("Min", 1.0 - LEAST_PROBABILITY)
    wins = _by_class(chances, -chances + 1.0, n_classes)
    losses = wins.apply("Transpose", perm=[0, 2, 1])
    system = (wins * wins).sum() * np.eye(n_classes) - wins * losses + 1.0
    shares = _solve_for_ones(system, n_classes)
    shares = shares.apply("Max", shares.max() * EPSILON)
    return shares / shares.sum()


def _solve_for_ones(system: Value, size: int) -> Value:
    """ONNX has no solver. This is Gauss–Jordan, with no pivoting as each system is definite."""
    ones = system.take([0], axis=2) * 0.0 + 1.0
    table = system.graph.apply("Concat", system, ones, axis=2)
    for k, unit in enumerate(np.eye(size)):
        row = table.take([k])
        factors = table.take([k], axis=2) - unit[:, None]
        table = table - factors * (row / row.take([k], axis=2))
    return table.take(size, axis=2)
