"""Predictions and scores on Dask input, block by block."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from marginfit.estimators.dask.blocks import as_floats, as_matrix
from marginfit.estimators.dask.inputs import check_targets, line_up
from marginfit.estimators.inputs import is_dask
from marginfit.estimators.state import copy_with
from marginfit.matrix.dask.row_array import RowArray, apply, total
from marginfit.runtime.arrays import Array, Floats
from marginfit.runtime.threads import using_cores

Method = TypeVar("Method", bound=Callable[..., Any])


def over_blocks(method: Method) -> Method:
    """Let a method that predicts return lazy Dask arrays when it is given Dask input."""

    @wraps(method)
    def predict(self: Any, X: Any, *arguments: Any, **options: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *arguments, **options)
        check_is_fitted(self)
        X = as_matrix(self, X, reset=False)
        call = partial(_call, getattr(_unnamed(self), method.__name__), arguments, options)
        example = call(np.zeros((1, X.shape[1])))
        if isinstance(example, tuple):
            return tuple(_OnBlock(call, part, k).over(X) for k, part in enumerate(example))
        return _OnBlock(call, example, None).over(X)

    return cast(Method, predict)


def accuracy(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    predicted, y, weights = _predicted(estimator, X, y, sample_weight)
    return float(total(_hits, predicted, y, weights) / weights.sum())


def r_squared(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """As scikit-learn's: the mean over the targets, of which a constant one scores 1 or 0."""
    predicted, y, weights = _predicted(estimator, X, y, sample_weight)
    y = check_targets(y, several=True)
    origin = y[0]
    mean = origin + total(np.dot, weights, y - origin) / weights.sum()
    unexplained, spread = total(_squares, predicted, y, mean, weights)
    share = np.divide(unexplained, spread, out=1.0 * (unexplained > 0.0), where=spread > 0.0)
    return float(1.0 - share.mean())


class _OnBlock:
    """One array of a method's result: the whole, or a ``part`` of a tuple."""

    def __init__(self, call: Callable[[Any], Any], example: Array, part: int | None) -> None:
        self._call, self._empty, self._part = call, example[:0], part

    def __call__(self, block: Any) -> Any:
        if not block.shape[0]:
            return self._empty
        with using_cores(1):
            result = self._call(as_floats(block))
        return result if self._part is None else result[self._part]

    def over(self, X: Any) -> Any:
        if self._empty.ndim == 1:
            return X.map_blocks(self, drop_axis=1, meta=self._empty)
        return X.map_blocks(self, chunks=(X.chunks[0], self._empty.shape[1:]), meta=self._empty)


def _call(method: Any, arguments: tuple[Any, ...], options: dict[str, Any], block: Any) -> Any:
    return method(block, *arguments, **options)


def _unnamed(estimator: Any) -> Any:
    """A copy for blocks, which have no column names. Those of the whole have been checked."""
    copy = copy_with(estimator)
    vars(copy).pop("feature_names_in_", None)
    return copy


def _predicted(estimator: Any, X: Any, y: Any, sample_weight: Any) -> tuple[RowArray, Any, Any]:
    check_is_fitted(estimator)
    X, y, weights = line_up(estimator, X, y, sample_weight, reset=False)
    return apply(_unnamed(estimator).predict, X), y, weights


def _hits(predicted: Array, y: Array, weights: Floats) -> float:
    from sklearn.metrics import accuracy_score

    if not weights.any():
        return 0.0
    return float(accuracy_score(y, predicted, normalize=False, sample_weight=weights))


def _squares(predicted: Floats, y: Floats, mean: Floats, weights: Floats) -> Floats:
    y, predicted = y.reshape(len(y), -1), predicted.reshape(len(y), -1)
    if y.shape != predicted.shape:
        raise ValueError(
            f"y has {y.shape[1]} columns, but the model predicts {predicted.shape[1]}. "
            "Give the targets that it was fitted on."
        )
    return np.array([weights @ (y - predicted) ** 2, weights @ (y - mean) ** 2])
