"""Dask arrays and frames as input: line their blocks up, check them, and leave them in place."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.estimators import inputs
from marginfit.estimators.dask.alignment import in_step
from marginfit.estimators.dask.blocks import (
    MISALIGNED,
    as_column,
    as_floats,
    as_matrix,
    blocks_of,
    held_column,
)
from marginfit.estimators.offsets import check_offset
from marginfit.matrix.dask.cluster import memory_for_blocks
from marginfit.matrix.dask.matrix import RowBlocks
from marginfit.matrix.dask.row_array import RowArray, apply
from marginfit.matrix.dask.statistics import BlockStatistics
from marginfit.matrix.sparse.matrix import canonical_copy
from marginfit.runtime.arrays import Array, Floats, Indices


def line_up(
    estimator: Any, X: Any, y: Any, sample_weight: Any, offset: Any, *, reset: bool = True
) -> tuple[RowArray, Any, Any, Any]:
    """X, y, the checked weights and any offset as row arrays with the same blocks, none empty."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} needs a target. Call fit(X, y).")
    X = as_matrix(estimator, X, reset=reset)
    X, y, sample_weight, offset = in_step(X, y=y, sample_weight=sample_weight, offset=offset)
    y = as_column(y)
    if np.isnan(X.shape[0]) and X.numblocks[0] != y.numblocks[0]:
        X.compute_chunk_sizes()
    # Otherwise y, which is cheap to measure, speaks for X until X is read.
    lengths = y.chunks[0] if np.isnan(X.shape[0]) else X.chunks[0]
    if sum(lengths) == 0:
        raise ValueError("X has no rows. Check the files or the filter that it comes from.")
    used = np.flatnonzero(lengths)
    targets = held_column(y, "y", lengths, used)
    if sample_weight is None or np.isscalar(sample_weight):
        weights = apply(_constant_weights, targets, sample_weight, trailing=())
    else:
        weights = held_column(as_column(sample_weight), "sample_weight", lengths, used)
        weights = apply(_checked_weights, weights).keep()
    if not weights.max() > 0.0:
        inputs.check_sample_weight(0.0, 1)
    if offset is not None:
        if not np.isscalar(offset):
            offset = held_column(as_column(offset), "offset", lengths, used)
        trailing = getattr(offset, "shape", ())[1:]
        trailing = () if trailing == (1,) else trailing
        offset = apply(_checked_offset, offset, targets, trailing=trailing).keep()
    return (
        apply(_checked_block, blocks_of(X, lengths, used), targets, trailing=X.shape[1:]),
        targets,
        weights,
        offset,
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


def drop_unweighted(X: RowArray, targets: Any, weights: Any, offset: Any) -> tuple[Any, ...]:
    lengths = tuple(map(int, apply(np.count_nonzero, weights).collect()))
    used = np.flatnonzero(lengths).tolist()

    def weighted(rows: RowArray) -> RowArray:
        call = _weighted_rows, [rows, weights]
        return RowArray(lengths, rows.shape[1:], call=call).some_blocks(used)

    kept = (None if each is None else weighted(each).keep() for each in (targets, weights, offset))
    return weighted(X), *kept


def store(X: RowArray, *, centre: bool) -> RowBlocks:
    """The blocks are kept in memory only if they fit. Each is checked when it is first read."""
    known = apply(_measure, X.some_blocks([0]), centre).collect()
    if known[0].n_bytes / known[0].n_rows * len(X) <= memory_for_blocks():
        X.keep()
    statistics = apply(_measure, X, centre).keep_when_computed()
    # Any origin near the data will do for dense columns, so files need no pass just for that.
    if X.is_kept or known[0].is_full is not None:
        first, known = known[0], statistics.collect()
        first.confirm_checksum(known[0].checksum)
    return RowBlocks.of(X, statistics, known, centre=centre)


def _checked_block(block: Any, targets: Array) -> Any:
    if block.shape[0] != len(targets):
        raise ValueError(MISALIGNED)
    block = as_floats(block)
    return canonical_copy(block) if sp.issparse(block) and not block.has_canonical_format else block


def _constant_weights(targets: Array, weight: float | None) -> Floats:
    return inputs.check_sample_weight(weight, len(targets))


def _checked_weights(weights: Array) -> Floats:
    """One block may well have no weight at all."""
    if weights.ndim == 1 and not weights.any():
        return np.zeros(len(weights))
    return inputs.check_sample_weight(weights, len(weights))


def _checked_offset(offset: Any, targets: Array) -> Floats | None:
    return check_offset(offset, len(targets))


def _checked_targets(y: Array, several: bool) -> Floats:
    return inputs.check_targets(None, y, y, several=several)


def _class_totals(y: Array, weights: Floats) -> tuple[Array, Floats]:
    classes, codes = inputs.encode_labels(None, y, y)
    return classes, np.bincount(codes, weights).astype(np.float64)


def _positions(classes: Array, y: Array) -> Indices:
    return np.searchsorted(classes, np.ravel(y))


def _weighted_rows(rows: Any, weights: Floats) -> Any:
    return rows if weights.all() else rows[np.flatnonzero(weights)]


def _measure(block: Any, centre: bool) -> BlockStatistics:
    return BlockStatistics.of(block, inputs.store(block, centre=centre))
