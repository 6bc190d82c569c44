"""The Gram matrix of a training set: in float64 for the certificate, and at speed for solvers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marginfit.matrix.gram.base import READING_WORK, Gram
from marginfit.matrix.gram.definiteness import indefiniteness
from marginfit.matrix.gram.points import Layout
from marginfit.matrix.gram.stored import Stored
from marginfit.runtime.arrays import EPSILON, Array, Floats, Indices
from marginfit.runtime.packs import whole_packs

# A single fit reads most of a matrix of up to this many rows, and of any sparse X.
_MOSTLY_READ = 12_000
_MOST_KEPT_ENTRIES = 1_000_000
_DIAGONAL_BLOCK = 64


@dataclass(frozen=True)
class KernelMatrix:
    """Solvers use ``fast``, which may round coarsely. The bounds come from ``exact``.

    The fields after ``indefiniteness`` tell what is known of the rows. ``originals`` gives, for
    each, one row that stands for all those equal to it. ``X`` is kept only if it is small.
    """

    exact: Gram
    fast: Gram
    diagonal: Floats
    indefiniteness: float
    originals: Indices | None = None
    X: Any = None
    layout: Layout | None = None
    has_sparse_rows: bool = False

    @classmethod
    def of(cls, exact: Gram, fast: Gram | None = None, epsilon: float = EPSILON) -> KernelMatrix:
        """Of any Gram matrix. ``epsilon`` is the precision of the data that it was made from."""
        rows = np.arange(len(exact.rounding.size))
        parts = np.array_split(rows, 1 + len(rows) // _DIAGONAL_BLOCK)
        diagonal = np.concatenate([exact.block(part, part).diagonal() for part in parts])
        return cls(exact, fast or exact, diagonal, indefiniteness(exact, diagonal, epsilon))

    @classmethod
    def given(cls, matrix: Array) -> KernelMatrix:
        """A matrix that the user computed, in float32 or float64."""
        stored = Stored(np.ascontiguousarray(matrix, dtype=np.float64))
        return cls.of(stored, epsilon=float(np.finfo(matrix.dtype).eps)).with_rows(matrix)

    @property
    def semidefinite(self) -> bool:
        """To within rounding."""
        return self.indefiniteness < np.inf

    def with_rows(self, X: Any) -> KernelMatrix:
        return replace(self, X=X) if X.shape[0] * X.shape[1] <= _MOST_KEPT_ENTRIES else self

    def kept_whole(self, memory: float, *, reused: bool) -> KernelMatrix:
        """With all of ``fast`` stored, if it fits in so many bytes and that saves time.

        It is ``reused`` if several problems will read it: pairs of classes, or values of C.
        """
        fast, rows = self.fast, np.arange(len(self.diagonal))
        is_slow = fast.work > (2.0 if reused else 4.0) * READING_WORK
        is_mostly_read = reused or self.has_sparse_rows or len(rows) <= _MOSTLY_READ
        if not (is_slow and is_mostly_read):
            return self
        if whole_packs(len(rows)) ** 2 * fast.block(rows[:1], rows[:1]).itemsize > memory:
            return self
        stored = Stored.copy_of(fast, rows)
        return replace(self, fast=stored, exact=stored if fast is self.exact else self.exact)

    def kept_for_path(self, memory: float) -> KernelMatrix:
        """For many values of C. If float64 values fit, every certificate can read them too."""
        if self.fast.work <= READING_WORK:
            return self
        in_float64 = replace(self, fast=self.exact)
        kept = in_float64.kept_whole(memory, reused=False)
        return self.kept_whole(memory, reused=True) if kept is in_float64 else kept

    def fast_sums(
        self, sources: Indices, weights: Floats, targets: Indices
    ) -> tuple[Floats, Floats]:
        """``fast.apply``, and a worst-case bound on the error of each sum."""
        # Each sign is summed apart, which gives |weights| @ K at no extra cost.
        positive, negative = weights > 0.0, weights < 0.0
        above = self.fast.apply(sources[positive], weights[positive], targets)
        below = self.fast.apply(sources[negative], -weights[negative], targets)
        errors = self.fast.rounding.worst_errors(sources, weights, targets, above + below)
        return above - below, errors
