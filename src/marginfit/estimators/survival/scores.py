"""How well risk scores order the times until an event."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from marginfit.estimators.inputs import check_sample_weight
from marginfit.estimators.survival.inputs import check_survival
from marginfit.problem.losses.cox import CoxLoss, falling_order
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.jit import compiled, loop_helper


def concordance(scores: Floats, y: Any, sample_weight: Any) -> float:
    """Harrell's C, or NaN if no row outlasts an event.

    A pair counts with the product of its weights if one row has an event and the other outlasts
    it, or is censored at the same time. Equal scores count as half right.
    """
    y, weights = check_survival(y, len(scores)), check_sample_weight(sample_weight, len(scores))
    order = falling_order(y)
    distinct, ranks = np.unique(scores[order], return_inverse=True)
    times, events = y[order].T.copy()
    right, pairs = _count_pairs(times, events, ranks, weights[order], np.zeros(len(distinct) + 1))
    return right / pairs if pairs > 0.0 else math.nan


def partial_log_likelihood(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """A scorer: Breslow's on these rows alone, less its saturated value, per unit of weight."""
    scores = estimator.predict(X)
    y, weights = check_survival(y, len(scores)), check_sample_weight(sample_weight, len(scores))
    return _log_likelihood_of(y, weights / weights.sum())(scores)


def cross_validated_likelihood(
    y: Floats, weights: Floats, n_train: int
) -> Callable[[Floats], float]:
    """A fold's score, from the risk scores of its training rows and then of its held-out rows.

    It is the partial log-likelihood of all those rows less that of the training rows, per unit of
    held-out weight (Verweij and van Houwelingen, 1993). Held-out rows are so compared with the
    training rows too, and a fold may be a single row.
    """
    shares = weights / weights[n_train:].sum()
    of_all = _log_likelihood_of(y, shares)
    of_training = _log_likelihood_of(y[:n_train], shares[:n_train])
    return lambda scores: of_all(scores) - of_training(scores[:n_train])


def _log_likelihood_of(y: Floats, weights: Floats) -> Callable[[Floats], float]:
    order = np.flatnonzero(weights)
    order = order[falling_order(y[order])]
    loss = CoxLoss.of(y[order, 0], y[order, 1], weights[order])
    return lambda scores: -loss.value(scores[order] - scores[order].mean())


@loop_helper
def _weight_below(tree: Floats, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank &= rank - 1
    return total


@compiled
def _count_pairs(
    times: Floats, events: Floats, ranks: Indices, weights: Floats, tree: Floats
) -> tuple[float, float]:
    """The rows that outlast an event come before it, and wait in a Fenwick tree by their ranks."""
    right, pairs, waiting, added = 0.0, 0.0, 0.0, 0
    for i in range(times.size):
        if events[i] > 0.0:
            while added < i and (times[added] > times[i] or events[added] == 0.0):
                node = ranks[added] + 1
                while node < tree.size:
                    tree[node] += weights[added]
                    node += node & -node
                waiting, added = waiting + weights[added], added + 1
            lower = _weight_below(tree, ranks[i]) + _weight_below(tree, ranks[i] + 1)
            right, pairs = right + 0.5 * weights[i] * lower, pairs + weights[i] * waiting
    return right, pairs
