"""How well risk scores order the times until an event."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from marginfit.estimators.inputs import check_sample_weight
from marginfit.estimators.survival.inputs import check_survival, encode_strata, strata_for
from marginfit.estimators.survival.task import rows_and_loss
from marginfit.problem.losses.cox.risk_sets import RiskSets
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.jit import compiled, loop_helper


def concordance(scores: Floats, y: Any, sample_weight: Any, strata: Any = None) -> float:
    """Harrell's C, or NaN if no row outlasts an event.

    A pair is an event and a row of its stratum that is at risk then and has no event then. It
    counts with the product of its weights. Equal scores count as half right.
    """
    y, weights = check_survival(y, len(scores)), check_sample_weight(sample_weight, len(scores))
    sets = RiskSets.of(y, encode_strata(strata, len(scores)))
    distinct, ranks = np.unique(scores, return_inverse=True)
    rivals, events = (rows[weights[rows] > 0.0] for rows in (sets.rival_rows, sets.event_rows))
    # At each time, rivals leave, then others enter, and then its events are compared with them.
    steps = np.concatenate([sets.stop[rivals], sets.first[rivals], sets.stop[events]])
    signs = np.repeat([-1.0, 1.0, 0.0], [len(rivals), len(rivals), len(events)])
    order = steps.argsort(kind="stable")
    rows = np.concatenate([rivals, rivals, events])[order]
    right, pairs = _count_pairs(
        signs[order], ranks[rows], weights[rows], np.zeros(len(distinct) + 1)
    )
    return min(max(right / pairs, 0.0), 1.0) if pairs > 0.0 else math.nan


def partial_log_likelihood(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """A scorer: that of these rows alone, less its saturated value, per unit of weight."""
    scores, model = estimator.predict(X), estimator
    while hasattr(model, "steps"):
        model = model[-1]
    y, weights = check_survival(y, len(scores)), check_sample_weight(sample_weight, len(scores))
    strata = encode_strata(strata_for(model, None), len(scores))
    return _log_likelihood_of(y, strata, weights, weights.sum(), model.ties)(scores)


def cross_validated_likelihood(
    y: Floats, strata: Indices | None, weights: Floats, n_train: int, ties: str
) -> Callable[[Floats], float]:
    """A fold's score, from the risk scores of its training rows and then of its held-out rows.

    It is the partial log-likelihood of all those rows less that of the training rows, per unit of
    held-out weight (Verweij and van Houwelingen, 1993). Held-out rows are so compared with the
    training rows too, and a fold may be a single row.
    """
    total, in_training = weights[n_train:].sum(), np.arange(len(y)) < n_train
    of_all = _log_likelihood_of(y, strata, weights, total, ties)
    of_training = _log_likelihood_of(y, strata, weights * in_training, total, ties)
    return lambda scores: of_all(scores) - of_training(scores)


def _log_likelihood_of(
    y: Floats, strata: Indices | None, weights: Floats, total: float, ties: str
) -> Callable[[Floats], float]:
    if not weights @ y[:, -1]:
        return lambda _: 0.0
    rows, loss = rows_and_loss(y, strata, weights, total, ties)
    return lambda scores: -loss.value(scores[rows])


@loop_helper
def _weight_below(tree: Floats, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank &= rank - 1
    return total


@compiled
def _count_pairs(
    signs: Floats, ranks: Indices, weights: Floats, tree: Floats
) -> tuple[float, float]:
    """Rivals wait in a Fenwick tree by the ranks of their scores. A sign of 0 marks an event."""
    right, pairs, waiting, n_waiting = 0.0, 0.0, 0.0, 0.0
    for k in range(signs.size):
        if signs[k] != 0.0:
            node = ranks[k] + 1
            while node < tree.size:
                tree[node] += signs[k] * weights[k]
                node += node & -node
            waiting, n_waiting = waiting + signs[k] * weights[k], n_waiting + signs[k]
        elif n_waiting > 0.0:
            lower = _weight_below(tree, ranks[k]) + _weight_below(tree, ranks[k] + 1)
            right, pairs = right + 0.5 * weights[k] * lower, pairs + weights[k] * waiting
    return right, pairs
