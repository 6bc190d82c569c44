"""A kernel machine on landmarks whose rows are on Dask. Only samples of them reach the client."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marginfit.estimators.dask.inputs import Data, held_if_small, read_checked
from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.kernel.inputs import entry_variance, state_kernel
from marginfit.estimators.kernel.landmarks.task import (
    LandmarkTask,
    check_kernel,
    draw_candidates,
)
from marginfit.estimators.kernel.task import Part
from marginfit.matrix.dask.partition import reading
from marginfit.matrix.design import Design
from marginfit.problem.block import Block
from marginfit.problem.kernel.functions import Kernel
from marginfit.problem.landmarks.matrix import LandmarkMatrix, Source
from marginfit.problem.landmarks.problem import LandmarkProblem
from marginfit.runtime.arrays import Floats


@dataclass
class DaskTask(LandmarkTask):
    """The fields that it inherits describe a sample of the rows, and ``data`` has them all."""

    data: Any = None
    n_rows: int = 0

    @classmethod
    def of_blocks(
        cls, estimator: Any, data: Data, class_weights: Floats | None, n_landmarks: int, seed: int
    ) -> DaskTask:
        n_rows = data.sum(_count_rows)
        data = held_if_small(data.map(_with_source), n_rows)
        variance = _pooled_variance(data.each(_moments, class_weights))
        candidates = draw_candidates(data, n_landmarks, seed)
        X, counts, (_, targets, weights) = candidates
        kernel = check_kernel(state_kernel(estimator, X, weights, variance))
        weights = counts * weights  # each candidate stands for so many rows
        sample = X, np.arange(len(counts)), targets, weights, weights
        task = cls(*sample, kernel, None, 0.0, n_landmarks=n_landmarks, seed=seed)
        task.data, task.n_rows, task.candidates = data, n_rows, candidates
        return task

    @property
    def shape(self) -> tuple[int, ...]:
        return self.n_rows, self.X.shape[1]

    @property
    def mean_weight(self) -> float:
        return float(self.row_weights.sum()) / self.n_rows

    def problem(self, part: Part) -> LandmarkProblem:
        landmarks, counts = self.landmarks, self.data.each(_count_rows_of, part.on_block)
        rows = self.data.take_partitions(np.flatnonzero(counts).tolist())
        rows = rows.map(_with_loss, part.on_block, landmarks.kernel, landmarks.rows)
        # With no columns to its name, no solver asks the blocks for products ahead of need.
        rows = rows.sized(sum(counts), np.empty(0), (0.0, 0.0), intercept=True)
        rows.design.matrix.skips_rows = True
        return LandmarkProblem(rows, landmarks, part.origin)

    def for_each(self, parts: Sequence[Part], job: Any) -> list[Any]:
        """One problem keeps every worker busy."""
        return [job(index) for index in range(len(parts))]


class _OnPartition(Source):
    def read(self) -> Source:
        """The products of one task share it."""
        source = Source(read_checked(), self.kernel, self.landmarks)
        shared: Source = reading.get().matrices.setdefault(id(self.landmarks), source)
        return shared


def _count_rows(block: DataBlock) -> int:
    return len(block.targets)


def _count_rows_of(block: DataBlock, on_block: Any) -> int:
    return len(on_block(block.targets, block.row_weights).rows)


def _with_source(block: DataBlock) -> DataBlock:
    """Rows can be drawn from it, though there are no landmarks yet."""
    source = _OnPartition(None, Kernel("linear"), None, first_row=block.first_row)
    matrix = LandmarkMatrix(source, np.arange(len(block.targets)))
    return replace(block, design=Design(matrix, intercept=True))


def _with_loss(block: DataBlock, on_block: Any, kernel: Kernel, landmarks: Any) -> Block:
    part = on_block(block.targets, block.row_weights)
    source = _OnPartition(None, kernel, landmarks, first_row=block.first_row)
    return Block(Design(LandmarkMatrix(source, part.rows), intercept=True), part.loss)


def _moments(block: DataBlock, class_weights: Floats | None) -> tuple[float, float, float]:
    """The total sample weight, and the mean and variance of X's entries."""
    X, weights = read_checked(), block.row_weights
    if not weights.any():
        return 0.0, 0.0, 0.0
    weights = weights if class_weights is None else weights / class_weights[block.targets]
    shares = weights / weights.sum()
    return weights.sum(), (shares @ X).mean(), entry_variance(X, shares)


def _pooled_variance(moments: list[tuple[float, float, float]]) -> float:
    weights, means, variances = np.array(moments).T
    means -= means[weights.argmax()]
    between = (means - np.average(means, weights=weights)) ** 2
    return float(np.average(variances + between, weights=weights))
