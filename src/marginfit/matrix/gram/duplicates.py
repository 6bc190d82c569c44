"""Finds duplicate rows, which data made of categories has many of."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.runtime.arrays import Indices

# Merging is not worth its trouble on fewer rows, or for a smaller share of repeats.
FEWEST_MERGED, _LEAST_SHARE = 2000, 0.03


def find_duplicates(X: Any) -> Indices | None:
    """For each row, one row that stands for those equal to it. None if few rows repeat."""
    n_rows = X.shape[0]
    if n_rows < FEWEST_MERGED:
        return None
    fingerprints = X @ np.random.default_rng(0).random(X.shape[1]).astype(X.dtype)
    _, first, group = np.unique(fingerprints, return_index=True, return_inverse=True)
    if len(first) > (1.0 - _LEAST_SHARE) * n_rows:
        return None
    # Different rows can share a fingerprint, so each match is checked entry by entry.
    originals: Indices = first[group]
    suspects = np.flatnonzero(originals != np.arange(n_rows))
    unequal = X[suspects] != X[originals[suspects]]
    differs = np.diff(unequal.indptr) > 0 if sp.issparse(unequal) else unequal.any(axis=1)
    originals[suspects[differs]] = suspects[differs]
    return originals
