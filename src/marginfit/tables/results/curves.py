"""The little of the held-out predictions that a model keeps, for its intervals and its report."""

import numpy as np

from marginfit.runtime.arrays import Array, Floats
from marginfit.tables.results.class_scores import counts_by_threshold

_CURVE_POINTS, _BINS, _ROWS_PER_BIN, _SCATTERED = 200, 10, 20, 400


def class_curves(
    y: Array, probabilities: Floats, weights: Floats | None, code: int
) -> dict[str, Floats]:
    """For one class against the rest; none if the rows are all on one side."""
    is_positive, chances = y == code, probabilities[:, code]
    if is_positive.all() or not is_positive.any():
        return {}
    false, true, _ = counts_by_threshold(is_positive, chances, weights)
    along = false / false[-1] + true / true[-1]
    kept = np.unique(np.searchsorted(along, np.linspace(0.0, 2.0, _CURVE_POINTS)))
    counts = {"class": np.array([float(code)]), "false": false[kept], "true": true[kept]}
    return counts | _group_means(is_positive, chances, weights)


def quantity_curves(y: Floats, predicted: Floats, weights: Floats | None) -> dict[str, Floats]:
    rows = np.random.default_rng(0).permutation(len(y))[:_SCATTERED]
    return {"predicted": predicted[rows], "observed": y[rows]} | _group_means(y, predicted, weights)


def _group_means(y: Array, predicted: Floats, weights: Floats | None) -> dict[str, Floats]:
    """Of equal groups of rows, in the order of their predictions."""
    weights = np.ones(len(y)) if weights is None else weights
    bins = np.array_split(np.argsort(predicted), np.clip(len(y) // _ROWS_PER_BIN, 2, _BINS))
    return {
        key: np.array([np.average(each[rows], weights=weights[rows]) for rows in bins])
        for key, each in (("said", predicted), ("happened", y))
    }
