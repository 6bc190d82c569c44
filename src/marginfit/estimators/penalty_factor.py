"""The check of ``penalty_factor``, and the columns that an infinite one leaves out."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.runtime.arrays import Floats, Indices


def check_penalty_factor(penalty_factor: Any, n_features: int) -> Floats:
    factor = np.asarray(penalty_factor)
    if factor.shape != (n_features,):
        raise ValueError(
            f"penalty_factor has shape {factor.shape}, but X has {n_features} columns. "
            "Give one number per column."
        )
    if not ((factor := factor.astype(np.float64)) >= 0.0).all():
        raise ValueError(
            "penalty_factor has a negative or NaN entry. "
            "Use 0 to leave a column unpenalised, and np.inf to leave it out."
        )
    return factor


def left_out_columns(estimator: Any) -> Indices:
    """Those whose ``penalty_factor`` is infinite."""
    if getattr(estimator, "penalty_factor", None) is None:
        return np.empty(0, np.intp)
    factor = check_penalty_factor(estimator.penalty_factor, estimator.n_features_in_)
    return np.flatnonzero(factor == np.inf)


def emptied(X: Any, columns: Indices) -> Any:
    """With zeros in these columns, so that a fit leaves them out and the others keep their places.

    What is not finite stays, to be refused as in any other column.
    """
    if len(columns) == 0:
        return X
    if not sp.issparse(X):
        X = np.array(X)
        X[:, columns] = np.where(np.isfinite(X[:, columns]), 0.0, X[:, columns])
        return X
    entries = X.tocoo(copy=True)
    entries.data[np.isin(entries.col, columns) & np.isfinite(entries.data)] = 0.0
    entries.eliminate_zeros()
    return entries.asformat(X.format)
