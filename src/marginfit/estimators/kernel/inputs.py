"""Checks of what only kernel machines are given: the kernel, its parameters and its matrix."""

from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from marginfit.estimators import inputs, parameters
from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.matrix.sparse.matrix import canonical_copy
from marginfit.problem.kernel.functions import Kernel
from marginfit.runtime.arrays import Array, Floats, to_dense
from marginfit.runtime.cuda import check_device, to_host

_NAMES = ("rbf", "poly", "linear", "laplacian", "precomputed")
_KERNELS_ON_DASK = "To fit all the rows, give SVC or SVR n_landmarks, such as 1000."
_ENTRIES_AT_ONCE = 2**17


def _check_kernel_name(kernel: Any) -> None:
    if isinstance(kernel, str) and kernel == "sigmoid":
        raise ValueError(
            "kernel='sigmoid' is not positive semidefinite, so its problem is not convex and has "
            "no certificate. Use kernel='rbf', which behaves much like it."
        )
    if not callable(kernel):
        parameters.check_choice("kernel", kernel, _NAMES)


def check_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """X as a dense array or a tidy CSR matrix. A callable kernel gets whatever the user gave."""
    if reset:
        _check_kernel_name(estimator.kernel)
    inputs.refuse_dask(type(estimator).__name__, X, _KERNELS_ON_DASK)
    X = to_host(X)
    if callable(estimator.kernel):
        check_sparse(X)
        return validate_data(estimator, X, reset=reset, skip_check_array=True)
    X = inputs.check_features(estimator, X, reset=reset)
    if estimator.kernel == "precomputed":
        if sp.issparse(X):
            raise TypeError("A sparse precomputed kernel is not supported. Pass X.toarray().")
        if reset and X.shape[0] != X.shape[1]:
            raise ValueError(
                f"A precomputed kernel must be a square matrix, but X has shape {X.shape}. "
                "Pass the kernel between all training rows, or choose kernel='rbf'."
            )
    if sp.issparse(X) and not (X.format == "csr" and X.has_canonical_format):
        return canonical_copy(X.tocsr())
    return X


def count_rows(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def call_kernel(kernel: Any, X: Any, Z: Any) -> Array:
    values = kernel(X, Z)
    check_sparse(values, "kernel(X, Z)")
    matrix: Array = check_array(to_dense(values), dtype=inputs.FLOATS, input_name="kernel(X, Z)")
    if matrix.shape != (expected := (count_rows(X), count_rows(Z))):
        raise ValueError(
            f"kernel(X, Z) returned shape {matrix.shape} instead of {expected}. "
            "It must compare every row of X with every row of Z."
        )
    return matrix


def state_kernel(estimator: Any, X: Any, weights: Floats, variance: float | None = None) -> Kernel:
    """The kernel with all its numbers settled. Parameters that it does not use are checked too.

    ``variance`` is that of all the entries, where X is only a sample.
    """
    _check_kernel_name(estimator.kernel)
    gamma, degree, coef0 = estimator.gamma, estimator.degree, estimator.coef0
    if isinstance(gamma, str):
        parameters.check_choice("gamma", gamma, ("scale", "auto"))
    else:
        parameters.check_not_negative("gamma", gamma, "Use 'scale' to take it from the data.")
    if not isinstance(degree, Integral) or int(degree) < 0:
        raise ValueError(f"degree={degree!r} is not a whole number of at least 0. Try 2 or 3.")
    if not (parameters.is_number(coef0) and np.isfinite(coef0)):
        raise ValueError(f"coef0={coef0!r} is not a finite number. Try 0 or 1.")
    device = check_device(estimator.device)
    name = "callable" if callable(estimator.kernel) else estimator.kernel
    if name in ("linear", "precomputed", "callable"):
        return Kernel(name, device=device)
    if isinstance(gamma, str):
        if gamma == "auto":
            variance = 1.0
        elif variance is None:
            variance = entry_variance(X, weights / weights.sum())
        gamma = 1.0 / (X.shape[1] * variance) if variance > 0.0 else 1.0
    return Kernel(name, float(gamma), int(degree), float(coef0), device)


def entry_variance(X: Any, shares: Floats) -> float:
    """Of all entries of X together, with each row counted by its share."""
    n_rows, width = X.shape
    with np.errstate(over="ignore", invalid="ignore"):
        if sp.issparse(X):
            counts, values = np.diff(X.indptr), X.data.astype(np.float64)
            entry_shares = np.repeat(shares, counts) / width
            mean = entry_shares @ values
            share_of_zeros = 1.0 - shares @ counts / width
            variance = entry_shares @ (values - mean) ** 2 + share_of_zeros * mean**2
        else:
            # Measured from one entry, so that a constant X has no variance at all.
            origin, step = np.float64(X[shares.argmax(), 0]), 1 + _ENTRIES_AT_ONCE // width
            runs = [slice(start, start + step) for start in range(0, n_rows, step)]
            mean = origin + sum((shares[run] @ (X[run] - origin)).mean() for run in runs)
            variance = sum((shares[run] @ (X[run] - mean) ** 2).mean() for run in runs)
    if not np.isfinite(variance):
        raise ValueError("Input X contains a value too large to square. Remove or rescale it.")
    return float(variance)
