"""The rows × landmarks matrix of kernel values, as the X of a linear problem."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, cast

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.base import Matrix
from marginfit.matrix.gram.base import READING_WORK, Gram, Rounding, sparse_apply
from marginfit.matrix.gram.matrix import KernelMatrix
from marginfit.matrix.gram.stored_rows import StoredRows
from marginfit.problem.kernel.functions import Kernel
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cached import cached_property


@dataclass(frozen=True)
class Source:
    """Some rows X and the landmarks. Values may be stored in so many bytes of ``memory``."""

    X: Any
    kernel: Kernel
    landmarks: Any
    memory: float = 0.0
    first_row: int = 0  # the number of its first row among the user's

    def read(self) -> Source:
        """On Dask, a subclass finds X in the task that asks."""
        return self

    @cached_property
    def stacked(self) -> KernelMatrix:
        """Of the landmarks followed by X."""
        return self.kernel.matrix(stack([self.landmarks, self.X]))

    @cached_property
    def stored(self) -> StoredRows | None:
        """The fast values, if they fit and reading them is faster than computing them."""
        fast, landmarks = self.stacked.fast, np.arange(self.landmarks.shape[0])
        size = self.X.shape[0] * fast.block(landmarks[:1], landmarks).nbytes
        if size > self.memory or fast.work <= 2.0 * READING_WORK:
            return None
        rows = len(landmarks) + np.arange(self.X.shape[0])
        return StoredRows(np.ascontiguousarray(fast.block(rows, landmarks)))


@dataclass(frozen=True)
class LandmarkMatrix(Matrix):
    """K[some ``rows`` of the source, landmarks]."""

    source: Source
    rows: Indices
    is_rough: bool = False  # whether its products may be in float32
    skips_rows = True
    offsets, n_entries = np.empty(0), 0  # its solvers read neither

    @property
    def shape(self) -> tuple[int, int]:  # type: ignore[override]
        return len(self.rows), self.source.landmarks.shape[0]

    def X(self, places: Indices) -> Any:
        """Some of its rows, as the user gave them."""
        return self.source.read().X[self.rows[places]]

    def take_rows(self, places: Indices) -> LandmarkMatrix:
        return replace(self, rows=self.rows[places])

    def matvec(self, weights: Floats) -> Floats:
        if self.is_rough and (stored := self.source.read().stored):
            return stored.matvec(self.rows, weights)
        return self._gram.apply(self._landmarks, weights, self._places)

    def rmatvec(self, duals: Floats) -> Floats:
        if self.is_rough and (stored := self.source.read().stored):
            return stored.rmatvec(self.rows[duals != 0.0], duals[duals != 0.0])
        return sparse_apply(self._gram, self._places, duals, self._landmarks)

    def dense_rows(self, start: int, stop: int) -> Array:
        return self._gram.block(self.shape[1] + self.rows[start:stop], self._landmarks)

    def take_columns(self, columns: Indices) -> NoReturn:
        raise TypeError("A model on landmarks has a weight for each of them.")

    def matvec_errors(self, weights: Floats) -> Floats:
        return likely_errors(self._gram.rounding, self._landmarks, weights, self._places)

    def rmatvec_errors(self, duals: Floats) -> Floats:
        return worst_errors(self._gram.rounding, self._places, duals, self._landmarks)

    @property
    def _gram(self) -> Gram:
        stacked = self.source.read().stacked
        return stacked.fast if self.is_rough else stacked.exact

    @property
    def _landmarks(self) -> Indices:
        return np.arange(self.shape[1])

    @property
    def _places(self) -> Indices:
        return self.shape[1] + self.rows


def matrix_of(block: Any) -> LandmarkMatrix:
    return cast(LandmarkMatrix, block.design.matrix)


def likely_errors(
    rounding: Rounding, sources: Indices, weights: Floats, targets: Indices
) -> Floats:
    """Of each entry of weights @ K: several standard deviations, if no two sources are equal."""
    terms = weights * rounding.size[sources]
    of_values = np.sqrt(terms**2 @ rounding.roundoffs[sources] * rounding.roundoffs[targets])
    of_sums = math.sqrt(len(terms)) / 4.0 * np.abs(terms.cumsum()).max()
    errors: Floats = rounding.unit * rounding.size[targets] * (of_values + of_sums)
    return errors


def worst_errors(rounding: Rounding, sources: Indices, weights: Floats, targets: Indices) -> Floats:
    """The same for any sources. Those that are equal have equal errors, which add up."""
    terms = np.abs(weights) * rounding.size[sources]
    of_targets = rounding.roundoffs[targets] + math.sqrt(len(terms))
    total = terms @ rounding.roundoffs[sources] + terms.sum() * of_targets
    errors: Floats = rounding.unit * rounding.size[targets] * total
    return errors


def stack(parts: Sequence[Any]) -> Any:
    """Rows under rows. They are sparse if any of them are."""
    if any(map(sp.issparse, parts)):
        return sp.vstack([sp.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)
