"""Dask arrays and frames as input: line their blocks up, check them, and leave them in place."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.estimators import inputs
from marginfit.estimators.dask.alignment import in_same_order
from marginfit.estimators.dask.blocks import (
    MISALIGNED,
    as_column,
    as_floats,
    as_matrix,
    held_column,
    sources_of,
)
from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.offsets import check_offset
from marginfit.estimators.penalty_factor import emptied, left_out_columns
from marginfit.matrix.dask.cluster import memory_for_blocks
from marginfit.matrix.dask.matrix import BlockMatrix
from marginfit.matrix.dask.partition import reading
from marginfit.matrix.dask.partitions import Partitions
from marginfit.matrix.dask.statistics import BlockStatistics, common_offsets
from marginfit.matrix.design import Design
from marginfit.matrix.sparse.matrix import canonical_copy
from marginfit.runtime.arrays import Array, Floats, Indices

Data = Partitions[DataBlock]


def line_up(
    estimator: Any, X: Any, y: Any, sample_weight: Any, offset: Any, *, reset: bool = True
) -> Data:
    """A block for each partition that has rows, with checked weights and offsets. X is not read."""
    if y is None:
        raise ValueError(f"{type(estimator).__name__} needs a target. Call fit(X, y).")
    X = as_matrix(estimator, X, reset=reset)
    X, y, sample_weight, offset = in_same_order(X, y=y, sample_weight=sample_weight, offset=offset)
    y = as_column(y)
    if np.isnan(X.shape[0]) and X.numblocks[0] != y.numblocks[0]:
        X.compute_chunk_sizes()
    # Otherwise y, which is cheap to measure, speaks for X until X is read.
    lengths = y.chunks[0] if np.isnan(X.shape[0]) else X.chunks[0]
    if sum(lengths) == 0:
        raise ValueError("X has no rows. Check the files or the filter that it comes from.")
    used = np.flatnonzero(lengths)
    columns = [
        held_column(as_column(given), name, lengths, used)
        if np.ndim(given)
        else [given] * len(used)
        for name, given in {"y": y, "sample_weight": sample_weight, "offset": offset}.items()
    ]
    first_rows = np.cumsum([0, *lengths])[used].tolist()
    check = partial(_checked_x, left_out_columns(estimator))
    data = Partitions.of(sources_of(X, used), check, _checked_block, *columns, first_rows)
    if not data.sum(DataBlock.total_weight) > 0.0:
        inputs.check_sample_weight(0.0, 1)  # which raises the same error as in memory
    return data


def check_targets(
    data: Data, check: Callable[[Floats, Floats, int], None], *, several: bool
) -> Data:
    """``check`` is given a block's targets and weights, and the number of its first row."""
    data = data.map(_with_checked_targets, several)
    data.each(_check_range, check)
    return data


def weigh_labels(data: Data, class_weight: Any) -> tuple[Array, Floats, Data]:
    """The classes that have weight, their weights, and blocks with positions among them."""
    found = data.each(_class_totals)
    labels, codes = np.unique(np.concatenate([part[0] for part in found]), return_inverse=True)
    totals = np.bincount(codes, np.concatenate([part[1] for part in found])).astype(np.float64)
    each = np.arange(len(labels))  # as if each class were one row
    factors = inputs.weigh_classes(class_weight, labels, each, totals)
    classes, positions = inputs.weighted_classes(labels, each, totals * factors)
    positions = positions.astype(np.min_scalar_type(-len(classes)))  # workers hold one a row
    data = data.map(_with_positions, labels, positions, factors)
    return classes, factors[np.searchsorted(labels, classes)], data


def with_design(data: Data, *, intercept: bool) -> Data:
    """Without the rows of weight zero. X is held only if it fits, and checked when first read."""
    n_rows = sum(lengths := data.each(count_weighted))
    data = data.take_partitions(np.flatnonzero(lengths).tolist()).take_rows(_weighted_rows)
    measure = partial(_measure, intercept)
    known = first = data.take_partitions([0]).each(_statistics, measure)
    data = _held_if_small(data, first[0], n_rows)
    # Any origin near the data will do for dense columns, so files need no pass just for that.
    if not data.is_reread or first[0].is_full is not None:
        known = data.each(_statistics, measure)
        first[0].confirm(known[0].checksum)
    offsets = common_offsets(known) if intercept else np.zeros_like(known[0].offsets)
    growth = n_rows / sum(each.n_rows for each in known)
    n_entries = growth * sum(each.n_entries for each in known)
    gram_work = growth * sum(each.gram_work for each in known)
    data = data.map(_with_design, offsets, measure, intercept)
    return data.sized(n_rows, offsets, (n_entries, gram_work), intercept=intercept)


def held_if_small(data: Data, n_rows: int) -> Data:
    """For blocks whose X is only ever found by ``read_checked``."""
    (first,) = data.take_partitions([0]).each(_statistics, partial(_measure, False))
    return _held_if_small(data, first, n_rows)


def read_checked() -> Any:
    """In a task, its block's X. The values are checked when they are first read."""
    reading.get().statistics(partial(_measure, False))
    return reading.get().X


def _held_if_small(data: Data, first: BlockStatistics, n_rows: int) -> Data:
    return data.held() if first.n_bytes / first.n_rows * n_rows <= memory_for_blocks() else data


def _checked_x(left_out: Indices, n_rows: int, block: Any) -> Any:
    if block.shape[0] != n_rows:
        raise ValueError(MISALIGNED)
    block = emptied(as_floats(block), left_out)
    return canonical_copy(block) if sp.issparse(block) and not block.has_canonical_format else block


def _checked_block(y: Array, sample_weight: Any, offset: Any, first_row: int) -> DataBlock:
    if np.ndim(sample_weight) == 1 and not sample_weight.any():  # other blocks may have weight
        weights = np.zeros(len(y))
    else:
        weights = inputs.check_sample_weight(sample_weight, len(y))
    no_design: Any = None  # until ``with_design``
    return DataBlock(no_design, y, weights, check_offset(offset, len(y)), first_row)


def _with_checked_targets(block: DataBlock, several: bool) -> DataBlock:
    y = block.targets
    return replace(block, targets=inputs.check_targets(None, y, y, several=several))


def _check_range(block: DataBlock, check: Callable[[Floats, Floats, int], None]) -> None:
    check(block.targets, block.row_weights, block.first_row)


def _class_totals(block: DataBlock) -> tuple[Array, Array]:
    classes, codes = inputs.encode_labels(None, block.targets, block.targets)
    return classes, np.bincount(codes, block.row_weights)


def _with_positions(
    block: DataBlock, labels: Array, positions: Indices, factors: Floats
) -> DataBlock:
    codes = np.searchsorted(labels, np.ravel(block.targets))
    return replace(block, targets=positions[codes], row_weights=block.row_weights * factors[codes])


def count_weighted(block: DataBlock) -> int:
    return int(np.count_nonzero(block.row_weights))


def _weighted_rows(block: DataBlock) -> tuple[Indices, DataBlock]:
    places = np.flatnonzero(block.row_weights)
    return places, block.take(places)


def _measure(centre: bool, X: Any) -> BlockStatistics:
    return BlockStatistics.of(X, inputs.store(X, centre=centre))


def _statistics(_: DataBlock, measure: Any) -> BlockStatistics:
    return reading.get().statistics(measure)


def _with_design(block: DataBlock, offsets: Floats, measure: Any, intercept: bool) -> DataBlock:
    shape = len(block.targets), len(offsets)
    matrix = BlockMatrix(shape, offsets, measure, np.arange(len(offsets)))
    return replace(block, design=Design(matrix, intercept))
