"""Dask arrays and frames as input: line their blocks up, check them, and leave them in place."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from marginfit.estimators import inputs
from marginfit.matrix.cluster import active_client, hold_delayed, memory_for_blocks
from marginfit.matrix.row_array import RowArray, apply
from marginfit.matrix.row_blocks import RowBlocks, Survey
from marginfit.matrix.sparse import canonical_copy
from marginfit.runtime.arrays import Array, Floats, Indices

Method = TypeVar("Method", bound=Callable[..., Any])

_MISALIGNED = (
    "The blocks of X and y have different numbers of rows. Take both from the same frame, or "
    "give X known chunk sizes, with to_dask_array(lengths=True) or compute_chunk_sizes()."
)


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def line_up(estimator: Any, X: Any, y: Any, sample_weight: Any) -> tuple[RowArray, Any, Any]:
    """X, y and the checked weights as row arrays with the same blocks, none of them empty."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} needs a target. Call fit(X, y).")
    X = _as_array(estimator, X, reset=True)
    y = _as_column(y)
    if np.isnan(X.shape[0]) and X.numblocks[0] != y.numblocks[0]:
        X.compute_chunk_sizes()
    # Otherwise y, which is cheap to measure, speaks for X until X is read.
    lengths = y.chunks[0] if np.isnan(X.shape[0]) else X.chunks[0]
    if sum(lengths) == 0:
        raise ValueError("X has no rows. Check the files or the filter that it comes from.")
    used = np.flatnonzero(lengths)
    targets = _held(y, "y", lengths, used)
    if sample_weight is None or np.isscalar(sample_weight):
        weights = apply(_constant_weights, targets, sample_weight, trailing=())
    else:
        weights = _held(_as_column(sample_weight), "sample_weight", lengths, used)
        weights = apply(_checked_weights, weights).keep()
    if not weights.max() > 0.0:
        inputs.check_sample_weight(0.0, 1)
    return (
        apply(_checked_block, _blocks_of(X, lengths, used), targets, trailing=X.shape[1:]),
        targets,
        weights,
    )


def check_targets(y: RowArray, *, several: bool) -> Any:
    trailing = y.shape[1:] if several else ()
    return apply(_checked_targets, y, several, trailing=trailing).keep()


def encode_labels(y: RowArray, weights: Any) -> tuple[Array, Any, Floats]:
    """The sorted classes, each row's position among them, and the total weight of each."""
    found = apply(_class_totals, y, weights).collect()
    classes, codes = np.unique(np.concatenate([part[0] for part in found]), return_inverse=True)
    totals = np.bincount(codes, np.concatenate([part[1] for part in found]))
    return classes, apply(_positions, classes, y, trailing=()).keep(), totals.astype(np.float64)


def look_up(table: Array, codes: Any) -> Any:
    return apply(np.take, table, codes)


def drop_unweighted(X: RowArray, targets: Any, weights: Any) -> tuple[RowArray, Any, Any]:
    lengths = tuple(map(int, apply(np.count_nonzero, weights).collect()))
    used = np.flatnonzero(lengths).tolist()
    X, targets, weights = (
        RowArray(lengths, rows.shape[1:], call=(_weighted_rows, [rows, weights])).some_blocks(used)
        for rows in (X, targets, weights)
    )
    return X, targets.keep(), weights.keep()


def store(X: RowArray, *, centre: bool) -> RowBlocks:
    """Check and measure the blocks in one pass. They are kept in memory only if they fit."""
    first = apply(_survey, X.some_blocks([0]), centre).collect()
    if 8.0 * first[0].n_entries / first[0].n_rows * len(X) <= memory_for_blocks():
        X.keep()
    others = range(1, len(X.lengths))
    rest = apply(_survey, X.some_blocks(others), centre).collect() if others else []
    return RowBlocks.of(X, first + rest, centre=centre)


def over_blocks(method: Method) -> Method:
    """Let a method that predicts return a lazy Dask array when it is given Dask input."""

    @wraps(method)
    def predict(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(self, X)
        check_is_fitted(self)
        X = _as_array(self, X, reset=False)
        unnamed = object.__new__(type(self))  # the names are checked, and blocks have none
        vars(unnamed).update({k: v for k, v in vars(self).items() if k != "feature_names_in_"})
        on_block = _OnBlock(getattr(unnamed, method.__name__), X.shape[1])
        if on_block.empty.ndim == 1:
            return X.map_blocks(on_block, drop_axis=1, meta=on_block.empty)
        chunks = X.chunks[0], on_block.empty.shape[1:]
        return X.map_blocks(on_block, chunks=chunks, meta=on_block.empty)

    return cast(Method, predict)


class _OnBlock:
    def __init__(self, method: Callable[[Any], Array], n_columns: int) -> None:
        self._method, self.empty = method, method(np.zeros((1, n_columns)))[:0]

    def __call__(self, block: Any) -> Array:
        return self._method(_as_floats(block)) if block.shape[0] else self.empty


class _Recipe:
    """How to make one block. It runs inside each task, so X never travels and is never held."""

    def __init__(self, graph: dict[Any, Any], key: Any) -> None:
        self._graph, self._key = graph, key

    def make(self) -> Any:
        from dask.local import get_sync

        return get_sync(self._graph, self._key)


def _as_array(estimator: Any, X: Any, *, reset: bool) -> Any:
    """A two-dimensional Dask array with whole rows in each block. Its columns are checked."""
    import pandas as pd

    if X.ndim != 2:
        raise ValueError(f"X has {X.ndim} dimensions, not 2. Give it rows and columns.")
    if hasattr(X, "columns"):
        if text := [name for name, kind in X.dtypes.items() if kind.kind not in "fiub"]:
            raise ValueError(f"The columns {text} are not numeric. Encode them, or drop them.")
        validate_data(
            estimator, pd.DataFrame(columns=X.columns), reset=reset, skip_check_array=True
        )
        if not set(X.dtypes) <= {np.dtype(np.float32)}:
            X = X.astype(np.float64)
        return X.to_dask_array()
    validate_data(estimator, np.empty((0, X.shape[1])), reset=reset, skip_check_array=True)
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X.copy()


def _as_column(values: Any) -> Any:
    """A Dask array of known chunks."""
    import dask.array as da

    if not is_dask(values):
        return da.from_array(np.asarray(values), chunks=-1)
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array(lengths=True)
    return values.copy().compute_chunk_sizes() if np.isnan(values.shape[0]) else values


def _held(column: Any, name: str, lengths: tuple[int, ...], used: Indices) -> RowArray:
    if column.shape[0] != sum(lengths):
        raise ValueError(
            f"{name} has {column.shape[0]} rows, but X has {sum(lengths)}. Give one for each row."
        )
    sizes = tuple(int(lengths[index]) for index in used)
    blocks = column.rechunk((sizes, *column.shape[1:])).to_delayed().ravel().tolist()
    return RowArray(sizes, column.shape[1:], blocks=hold_delayed(blocks))


def _blocks_of(X: Any, lengths: tuple[int, ...], used: Indices) -> RowArray:
    """Blocks that are made independently, as from files, can be made again at each pass."""
    from dask import compute, delayed
    from dask.optimization import cull
    from distributed.client import futures_of

    blocks, sizes = X.to_delayed().ravel(), tuple(int(lengths[index]) for index in used)
    if np.isnan(X.shape[0]) and any(compute(*(b.shape[0] for b in np.delete(blocks, used)))):
        raise ValueError(_MISALIGNED)
    blocks = blocks[used].tolist()
    if not (active_client() and futures_of(X)):
        graph = dict(blocks[0].__dask_graph__())
        graphs = [cull(graph, [block.key])[0] for block in blocks]
        if sum(map(len, graphs)) == len(set().union(*graphs)):
            recipes = (_Recipe(own, block.key) for own, block in zip(graphs, blocks, strict=True))
            held = hold_delayed([delayed(recipe, traverse=False) for recipe in recipes])
            return apply(_Recipe.make, RowArray(sizes, X.shape[1:], blocks=held))
    return RowArray(sizes, X.shape[1:], blocks=hold_delayed(blocks))


def _as_floats(block: Any) -> Any:
    block = sp.csr_array(block.tocsr()) if hasattr(block, "tocsr") else block
    return check_array(
        block, "csr", dtype=(np.float64, np.float32), ensure_all_finite=False, ensure_min_samples=0
    )


def _checked_block(block: Any, targets: Array) -> Any:
    if block.shape[0] != len(targets):
        raise ValueError(_MISALIGNED)
    block = _as_floats(block)
    return canonical_copy(block) if sp.issparse(block) and not block.has_canonical_format else block


def _constant_weights(targets: Array, weight: float | None) -> Floats:
    return inputs.check_sample_weight(weight, len(targets))


def _checked_weights(weights: Array) -> Floats:
    """One block may well have no weight at all."""
    if weights.ndim == 1 and not weights.any():
        return np.zeros(len(weights))
    return inputs.check_sample_weight(weights, len(weights))


def _checked_targets(y: Array, several: bool) -> Floats:
    return inputs.check_targets(None, y, y, several=several)


def _class_totals(y: Array, weights: Floats) -> tuple[Array, Floats]:
    classes, codes = inputs.encode_labels(None, y, y)
    return classes, np.bincount(codes, weights).astype(np.float64)


def _positions(classes: Array, y: Array) -> Indices:
    return np.searchsorted(classes, np.ravel(y))


def _weighted_rows(rows: Any, weights: Floats) -> Any:
    return rows if weights.all() else rows[np.flatnonzero(weights)]


def _survey(block: Any, centre: bool) -> Survey:
    return Survey.of(block, inputs.store(block, centre=centre))
