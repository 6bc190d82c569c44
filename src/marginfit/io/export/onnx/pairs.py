"""The nodes for `marginfit.estimators.kernel.pairs`: votes, and coupled probabilities."""

import numpy as np

from marginfit.estimators.kernel.pairs import LEAST_PROBABILITY, pair_signs
from marginfit.io.export.onnx.graph import Value
from marginfit.runtime.arrays import EPSILON


def votes(decisions: Value, n_classes: int, *, break_ties: bool) -> Value:
    signs = pair_signs(n_classes).T
    counts = decisions.apply("Greater", 0.0).cast().dot(signs, np.arange(n_classes))
    if not break_ties:
        return counts
    confidence = decisions.dot(signs)
    return counts + confidence / ((confidence.apply("Abs") + 1.0) * 3.0)


def couple(log_odds: Value, n_classes: int) -> Value:
    graph, (first, second) = log_odds.graph, np.triu_indices(n_classes, 1)
    chances = graph.apply("Div", 1.0, (-log_odds).apply("Exp") + 1.0)
    chances = chances.apply("Max", LEAST_PROBABILITY).apply("Min", 1.0 - LEAST_PROBABILITY)
    listed = graph.side_by_side([chances, -chances + 1.0, chances.take([0]) * 0.0])
    places = np.full((n_classes, n_classes), 2 * len(first))
    places[first, second], places[second, first] = np.arange(2 * len(first)).reshape(2, -1)
    wins, losses = listed.take(places), listed.take(places.T)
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
