"""Whether a linear model's strongest features would be the same on other rows."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import clone

from marginfit.runtime.arrays import Floats, Indices, to_dense
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.recipe.splits import draw_folds, stratified_order

_DRAWS, _MOST_ROWS, _MOST_WORK, _TOL = 5, 20_000, 20_000_000, 1e-4


def weights_on_halves(
    estimator: Any, data: Dataset, encoded: Any, n_rows: int, columns: Indices
) -> Floats:
    """For each random half of the rows, the weights of ``columns`` in each row of ``coef_``.

    A half is weighted to count as all ``n_rows``, so that the penalty is as strong as it was.
    """
    work = np.atleast_2d(to_dense(estimator.coef_)).shape[0] * encoded.size / len(data)
    rows = stratified_order(data, 0)[: int(np.clip(_MOST_WORK / work, 2_000, _MOST_ROWS))]
    sample, found = data.take(rows), []
    model = clone(estimator).set_params(tol=max(estimator.tol, _TOL), n_jobs=None)
    for seed in range(_DRAWS):
        for train, _ in draw_folds(sample, 2, seed, in_time=False):
            half = sample.take(train)
            if data.target.labels and len(np.unique(half.y)) < len(data.target.labels):
                continue
            weights = (1.0 if half.weights is None else half.weights) * n_rows / len(half)
            options = half.fit_options | {"sample_weight": np.broadcast_to(weights, len(half))}
            with warnings.catch_warnings(action="ignore"):
                model.fit(encoded[rows[train]], half.answers, **options)
            found.append(np.atleast_2d(model.coef_)[:, columns])
    return np.array(found)
