"""A block of rows as a linear estimator has checked them, before they are given a loss."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marginfit.estimators.offsets import check_width
from marginfit.matrix.design import Design
from marginfit.matrix.rows import Rows
from marginfit.runtime.arrays import Array, Floats, Indices


@dataclass(frozen=True)
class DataBlock:
    design: Design
    targets: Array  # numbers, positions in ``classes_``, or a column for each label
    row_weights: Floats
    offset: Floats | None  # added to the scores: a vector, or a column for each
    first_row: int = 0  # its number among the user's rows, for messages

    def take(self, rows: Indices) -> DataBlock:
        """It leaves the design as it is."""
        offset = None if self.offset is None else self.offset[rows]
        return DataBlock(self.design, self.targets[rows], self.row_weights[rows], offset)

    def total_weight(self) -> float:
        return float(self.row_weights.sum())

    def cost(self, factor: float) -> Floats:
        return self.row_weights if factor == 1.0 else factor * self.row_weights

    def signs(self, code: int) -> Floats:
        """+1 for the rows of one class, or with one label, and −1 for the rest."""
        is_own = self.targets[:, code] if self.targets.ndim == 2 else self.targets == code
        signs: Floats = 2.0 * is_own - 1.0
        return signs

    def offset_of(self, index: int = 0, n_scores: int = 1) -> Floats | None:
        """That of one class or target, which may share it with the others."""
        if self.offset is None:
            return None
        check_width(self.offset, n_scores)
        return self.offset if self.offset.ndim == 1 else self.offset[:, index]

    def one_target(self, index: int, count: int) -> DataBlock:
        targets = self.targets if self.targets.ndim == 1 else self.targets[:, index]
        return replace(self, targets=targets, offset=self.offset_of(index, count))

    def one_class(self, code: int, index: int, count: int) -> DataBlock:
        return replace(self, targets=self.signs(code), offset=self.offset_of(index, count))

    def residuals(self) -> Floats:
        """The targets less the offset."""
        return self.targets if self.offset is None else self.targets - self._offset_by_target()

    def centred(self, mean: Floats | float) -> DataBlock:
        """With targets that are less their offset and this mean.

        What rounding takes from the first difference is put back after the second (Knuth's sum).
        """
        left = self.residuals()
        if self.offset is None:
            return replace(self, targets=left - mean)
        taken = self.targets - left
        lost = (self.targets - (left + taken)) + (taken - self._offset_by_target())
        return replace(self, targets=(left - mean) + lost, offset=None)

    def _offset_by_target(self) -> Floats:
        assert self.offset is not None
        return self.offset[:, np.newaxis] if self.offset.ndim < self.targets.ndim else self.offset


def mean_residual(rows: Rows[DataBlock], total_weight: float) -> Any:
    """Measured from the first value, so that a constant is its own mean exactly."""
    first = rows.each(_first_residual)[0]
    return first + rows.sum(_weighted_sum_from, first) / total_weight


def _first_residual(block: DataBlock) -> Any:
    return block.take(np.arange(1)).residuals()[0]


def _weighted_sum_from(block: DataBlock, origin: Any) -> Any:
    return block.row_weights @ (block.residuals() - origin)
