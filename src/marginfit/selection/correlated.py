"""Groups of columns that are near copies of each other."""

from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from marginfit.estimators.inputs import store
from marginfit.matrix.design import Design
from marginfit.runtime.arrays import EPSILON, Floats, Indices

_ROUNDING = 1024.0 * EPSILON


def correlated_groups(
    X: Any, columns: Indices, least: float, weights: Floats | None = None
) -> list[Indices]:
    """Sets of two or more of these columns, in which every pair has |correlation| ≥ ``least``.

    Every pair, since a chain of neighbours could join columns that have nothing in common.
    """
    if len(columns) < 2:
        return []
    weights = np.ones(X.shape[0]) if weights is None else weights
    gram = Design(store(X[:, columns], centre=True), intercept=True).gram(weights)
    covariance = gram[:-1, :-1] - np.outer(gram[-1, :-1], gram[-1, :-1] / weights.sum())
    varies = covariance.diagonal() > _ROUNDING * gram.diagonal()[:-1]
    spread = np.sqrt(np.where(varies, covariance.diagonal(), np.inf))
    distance = np.maximum(1.0 - np.abs(covariance / spread / spread[:, None]), 0.0)
    tree = linkage(squareform(distance, checks=False), method="complete")
    labels = fcluster(tree, 1.0 - least + _ROUNDING, criterion="distance")
    shared = np.flatnonzero(np.bincount(labels) > 1)
    return sorted((columns[labels == label] for label in shared), key=lambda group: group[0])
