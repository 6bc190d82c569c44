"""Identical rows with the same target are one row with the sum of their costs.

Data made of categories has many, and the work of a kernel fit grows as the square of the rows.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Floats, Indices

# Merging is not worth its trouble on fewer rows, or for a smaller share of repeats.
FEWEST_MERGED, _LEAST_SHARE = 2000, 0.03


def find_duplicates(X: Any) -> Indices | None:
    """For each row, one row that stands for those equal to it. None if few rows repeat."""
    n_rows = X.shape[0]
    if n_rows < FEWEST_MERGED:
        return None
    fingerprints = X @ np.random.default_rng(0).random(X.shape[1]).astype(X.dtype)
    if np.count_nonzero(np.diff(np.sort(fingerprints)) == 0.0) < _LEAST_SHARE * n_rows:
        return None
    _, first, group = np.unique(fingerprints, return_index=True, return_inverse=True)
    # Different rows can share a fingerprint, so each match is checked entry by entry.
    originals: Indices = first[group]
    suspects = np.flatnonzero(originals != np.arange(n_rows))
    unequal = X[suspects] != X[originals[suspects]]
    differs = np.diff(unequal.indptr) > 0 if sp.issparse(unequal) else unequal.any(axis=1)
    originals[suspects[differs]] = suspects[differs]
    return originals


@dataclass(frozen=True)
class Merger:
    """``kept`` lists one row of each group, and ``group`` gives each row's place in that list."""

    whole: PowerLoss
    kept: Indices
    group: Indices

    @classmethod
    def of(cls, originals: Indices, loss: PowerLoss) -> Merger:
        order = np.lexsort([originals, loss.upper, loss.lower])
        is_new = np.zeros(len(order), bool)
        is_new[0] = True
        for key in (originals[order], loss.lower[order], loss.upper[order]):
            is_new[1:] |= key[1:] != key[:-1]
        first = np.empty(len(order), np.intp)
        first[order] = order[is_new][np.cumsum(is_new) - 1]
        return cls(loss, *np.unique(first, return_inverse=True))

    @property
    def loss(self) -> PowerLoss:
        return replace(self.whole.take(self.kept), cost=self.gather(self.whole.cost))

    def gather(self, values: Floats) -> Floats:
        return np.bincount(self.group, values).astype(np.float64, copy=False)

    def split(self, duals: Floats) -> Floats:
        """A group's coefficient, split in proportion to cost. That changes neither bound."""
        cost = self.whole.cost
        return (duals / self.gather(cost))[self.group] * cost
