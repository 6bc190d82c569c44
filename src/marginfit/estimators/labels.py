"""A target with several labels a row: a matrix of 0 and 1, with a column for each label."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import get_tags

from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.inputs import has_several_columns, weigh_classes
from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.runtime.arrays import Floats, Mask


def has_labels(model: Any, y: Any) -> bool:
    """Whether y has several columns, and the classifier takes those as labels."""
    return has_several_columns(y) and get_tags(model).classifier_tags.multi_label


def check_indicators(y: Any, n_rows: int, first_row: int = 0) -> Mask:
    """Stored by columns."""
    check_sparse(y, "y")
    values = y.toarray() if sp.issparse(y) else np.asarray(y)
    if len(values) != n_rows:
        raise ValueError(f"y has {len(values)} rows, but X has {n_rows}. Give one for each.")
    if values.dtype.kind not in "biuf":  # pandas' NA equals nothing, and has no truth value
        values = np.frompyfunc(_number_or_text, 1, 1)(values)
    is_present = np.asfortranarray(values == 1)
    if not (is_valid := is_present | (values == 0)).all():
        row, label = np.argwhere(~is_valid)[0]
        raise ValueError(
            f"y is {values[row, label]} in row {first_row + row} of {name_label(y, label)}. With "
            "several columns it holds only 0 and 1, as from MultiLabelBinarizer. For classes that "
            "exclude each other, give one column."
        )
    return is_present


def with_checked_labels(block: DataBlock) -> DataBlock:
    return replace(
        block, targets=check_indicators(block.targets, len(block.targets), block.first_row)
    )


def label_totals(labels: Mask, weights: Floats) -> Floats:
    """For each label, the weight of the rows without it and of those with it."""
    return np.array([np.bincount(column, weights, 2) for column in labels.T], np.float64)


def check_labels_vary(y: Any, totals: Floats) -> None:
    if not totals.all():
        label, is_present = np.argwhere(totals == 0.0)[0]
        raise ValueError(
            f"In y, {name_label(y, label)} {'never occurs' if is_present else 'is in every row'}, "
            "so nothing can be learned about it. Drop that column, or add rows that have it "
            "and rows that do not, with a weight above 0."
        )


def weigh_labels(class_weight: Any, totals: Floats) -> Floats:
    """For each label, the weights of its classes 0 and 1."""
    both = np.arange(2)
    factors = np.array([weigh_classes(class_weight, both, both, each) for each in totals])
    if not factors.all():
        raise ValueError(f"class_weight={class_weight!r} leaves one class. Give weights above 0.")
    return factors


def cost_of_label(block: DataBlock, label: int, factors: Floats) -> Floats:
    return np.asarray(block.row_weights * factors[block.targets[:, label].astype(np.intp)])


def name_label(y: Any, index: int) -> str:
    return f"label {y.columns[int(index)]!r}" if hasattr(y, "columns") else f"label {index}"


def _number_or_text(cell: Any) -> Any:
    return cell if isinstance(cell, int | float | np.number | np.bool_) else repr(cell)
