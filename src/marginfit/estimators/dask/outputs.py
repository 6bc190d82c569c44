"""Predictions and scores on Dask input, block by block."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from marginfit.estimators.dask.alignment import in_same_order
from marginfit.estimators.dask.blocks import as_column, as_floats, as_matrix
from marginfit.estimators.dask.inputs import check_targets, line_up
from marginfit.estimators.data_block import DataBlock, mean_residual
from marginfit.estimators.inputs import is_dask
from marginfit.estimators.state import copy_with
from marginfit.matrix.dask.partition import reading
from marginfit.matrix.rows import PerRow, Rows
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
        if "offset" in options:
            X, options["offset"] = in_same_order(X, offset=options["offset"])
        has_row_offsets = np.ndim(options.get("offset", 0)) > 0
        rows = _with_offset(X, options.pop("offset")) if has_row_offsets else (X,)
        call = partial(_call, getattr(_unnamed(self), method.__name__), arguments, options)
        example = call(np.zeros((1, X.shape[1])), 0.0 if has_row_offsets else None)
        if isinstance(example, tuple):
            return tuple(_OnBlock(call, part, k).over(*rows) for k, part in enumerate(example))
        return _OnBlock(call, example, None).over(*rows)

    return cast(Method, predict)


def accuracy(estimator: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
    check_is_fitted(estimator)
    data = line_up(estimator, X, y, sample_weight, offset, reset=False)
    hits = data.sum(_hits, data.keep(_predicted, _unnamed(estimator)))
    return hits / data.sum(DataBlock.total_weight)


def r_squared(estimator: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
    """As scikit-learn's: the mean over the targets, of which a constant one scores 1 or 0."""
    data, predicted = predicted_targets(estimator, X, y, sample_weight, offset, several=True)
    mean = mean_residual(data, data.sum(DataBlock.total_weight))
    unexplained, spread = data.sum(_squares, predicted, mean)
    share = np.divide(unexplained, spread, out=1.0 * (unexplained > 0.0), where=spread > 0.0)
    return float(1.0 - share.mean())


def predicted_targets(
    regressor: Any, X: Any, y: Any, sample_weight: Any, offset: Any, *, several: bool
) -> tuple[Rows[DataBlock], PerRow]:
    check_is_fitted(regressor)
    data = line_up(regressor, X, y, sample_weight, offset, reset=False)
    data = check_targets(data, regressor._check_targets, several=several)
    return data, data.keep(_predicted, _unnamed(regressor))


class _OnBlock:
    """One array of a method's result: the whole, or a ``part`` of a tuple."""

    def __init__(self, call: Callable[..., Any], example: Array, part: int | None) -> None:
        self._call, self._empty, self._part = call, example[:0], part

    def __call__(self, block: Any, *offset: Any) -> Any:
        if not block.shape[0]:
            return self._empty
        with using_cores(1):
            result = self._call(as_floats(block), *offset)
        return result if self._part is None else result[self._part]

    def over(self, X: Any, *offset: Any) -> Any:
        if self._empty.ndim == 1:
            return X.map_blocks(self, *offset, drop_axis=1, meta=self._empty)
        chunks = X.chunks[0], self._empty.shape[1:]
        return X.map_blocks(self, *offset, chunks=chunks, meta=self._empty)


def _with_offset(X: Any, offset: Any) -> tuple[Any, Any]:
    """X, and the offset as a matrix with the same blocks of rows."""
    offset = as_column(offset)
    if np.isnan(X.shape[0]):
        X.compute_chunk_sizes()
    if len(offset) != len(X):
        raise ValueError(f"offset has {len(offset)} rows, but X has {len(X)}. Give one for each.")
    return X, (offset[:, None] if offset.ndim == 1 else offset).rechunk((X.chunks[0], -1))


def _call(
    method: Any, arguments: tuple[Any, ...], options: dict[str, Any], block: Any, offset: Any = None
) -> Any:
    options = options if offset is None else options | {"offset": offset}
    return method(block, *arguments, **options)


def _unnamed(estimator: Any) -> Any:
    """A copy for blocks, which have no column names. Those of the whole have been checked."""
    copy = copy_with(estimator)
    vars(copy).pop("feature_names_in_", None)
    return copy


def _predicted(block: DataBlock, estimator: Any) -> Any:
    return _call(estimator.predict, (), {}, reading.get().X, block.offset)


def _hits(block: DataBlock, predicted: Array) -> float:
    from sklearn.metrics import accuracy_score

    if not (weights := block.row_weights).any():
        return 0.0
    return float(accuracy_score(block.targets, predicted, normalize=False, sample_weight=weights))


def _squares(block: DataBlock, predicted: Floats, mean: Floats) -> tuple[Floats, Floats]:
    given = block.targets, predicted, block.residuals() - mean
    y, predicted, spread = (each.reshape(len(each), -1) for each in given)
    if y.shape != predicted.shape:
        raise ValueError(
            f"y has {y.shape[1]} columns, but the model predicts {predicted.shape[1]}. "
            "Give the targets that it was fitted on."
        )
    return block.row_weights @ (y - predicted) ** 2, block.row_weights @ spread**2
