"""One against one: a problem for each pair of classes, and how their answers are put together.

Pairs are in scikit-learn's order, (0, 1), (0, 2), ..., (1, 2), ..., and a positive decision
value speaks for the first class of its pair. With only two classes it speaks for the second.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from marginfit.estimators.kernel.task import Part
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Array, Floats, Indices

# Pairwise probabilities are kept this far from 0 and 1, as in LIBSVM.
LEAST_PROBABILITY = 1e-7


def pair_problems(
    codes: Indices, weights: Floats, n_classes: int, C: float, p: float
) -> list[Part]:
    rows_by_class = [np.flatnonzero(codes == code) for code in range(n_classes)]
    parts = []
    for first, second in combinations(range(n_classes), 2):
        rows = np.concatenate([rows_by_class[first], rows_by_class[second]])
        positive, negative = (second, first) if n_classes == 2 else (first, second)
        loss = _hinge(codes[rows] == positive, C * weights[rows], p)
        parts.append(Part(rows, loss, on_block=partial(_pair_on_block, positive, negative, C, p)))
    return parts


def _pair_on_block(
    positive: int, negative: int, C: float, p: float, codes: Array, weights: Floats
) -> Part:
    rows = np.flatnonzero(((codes == positive) | (codes == negative)) & (weights > 0.0))
    return Part(rows, _hinge(codes[rows] == positive, C * weights[rows], p))


def _hinge(is_positive: Array, cost: Floats, p: float) -> PowerLoss:
    return PowerLoss.hinge(np.where(is_positive, 1.0, -1.0), cost, p)


def table_places(codes: Indices, parts: Sequence[Part]) -> list[tuple[Indices, Indices]]:
    """Where each pair's duals lie in a table with a column per row and a line per *other* class."""
    places = []
    for part in parts:
        own = codes[part.rows]
        places.append((np.where(own == own[0], own[-1] - 1, own[0]), part.rows))
    return places


def count_votes(decisions: Floats, n_classes: int) -> tuple[Floats, Floats]:
    """Each class's votes, and the sum of the decision values in its favour."""
    signs = pair_signs(n_classes)
    # Class k is second k times, and wins those pairs unless the first does.
    return (signs @ (decisions.T > 0.0)).T + np.arange(n_classes), (signs @ decisions.T).T


@lru_cache(maxsize=1)
def pair_signs(n_classes: int) -> Any:
    """For each class, 1 at the pairs where it is first and −1 where it is second."""
    first, second = np.triu_indices(n_classes, 1)
    identity = sp.eye_array(n_classes, format="csr")
    return (identity[first] - identity[second]).T


def couple(log_odds: Floats, n_classes: int) -> Floats:
    """Class probabilities from those of the pairs: the second method of Wu, Lin and Weng (2004).

    It minimises Σ (rⱼᵢpᵢ − rᵢⱼpⱼ)² subject to Σp = 1, which is one linear system per row.
    """
    first, second = np.triu_indices(n_classes, 1)
    wins = np.zeros((len(log_odds), n_classes, n_classes))
    wins[:, first, second] = expit(log_odds).clip(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY)
    wins[:, second, first] = 1.0 - wins[:, first, second]
    # Adding a matrix of ones changes nothing where Σp = 1, and makes the system definite.
    system: Array = 1.0 - wins * wins.transpose(0, 2, 1)
    system[:, range(n_classes), range(n_classes)] += np.square(wins).sum(axis=1)
    shares = np.linalg.solve(system, np.ones((len(log_odds), n_classes, 1)))[..., 0]
    shares = np.maximum(shares, np.finfo(np.float64).eps * shares.max(axis=1, keepdims=True))
    probabilities: Floats = shares / shares.sum(axis=1, keepdims=True)
    return probabilities
