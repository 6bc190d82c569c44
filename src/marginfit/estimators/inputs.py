"""Checks of the data that a fit is given: X, the target, and the weights of rows and classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite, check_array, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.matrix.base import Matrix, is_matrix
from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.sparse.matrix import Sparse
from marginfit.runtime.arrays import Array, Floats, Indices, Mask
from marginfit.runtime.cuda import to_host

FLOATS = (np.float64, np.float32)
_PLAIN = (np.ndarray, sp.csr_array, sp.csr_matrix, sp.csc_array, sp.csc_matrix)
# Labels that are whole numbers in a range this short are counted, which beats sorting them.
_COUNTED_RANGE = 1024
_FEW_VALUES = 100_000
_FIT_ON_BLOCKS = "The linear estimators and fit_path then take all the rows, as they are."
_SEVERAL_TARGETS = (
    "Fit a model to each column. Or for successes and failures, give BinomialRegressor "
    "successes / trials as y, and the trials as sample_weight."
)
_SEVERAL_LABELS = (
    "For several labels a row, use LinearSVC, LogisticRegression or RidgeClassifier, and PathCV "
    "to tune them."
)


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def refuse_dask(name: str, X: Any, cure: str = _FIT_ON_BLOCKS) -> None:
    if is_dask(X):
        raise TypeError(
            f"{name} needs all rows in memory, but X is a Dask collection. "
            f"Call .compute() on it, or on a sample of it. {cure}"
        )


def check_features(estimator: Any, X: Any, *, reset: bool, finite: bool = True) -> Any:
    """X as a float array or a CSR or CSC matrix, with its column names recorded or compared.

    One of our own matrices, such as a table model's terms, stays as it is.
    """
    if is_matrix(X):
        validate_data(estimator, np.empty((0, X.shape[1])), reset=reset, skip_check_array=True)
        return X
    check_sparse(X)
    if sp.issparse(X) and hasattr(X, "indptr") and len(X.data) > X.indptr[-1]:
        X = X.copy()  # which drops the unused end that SciPy allows
    if type(X) in _PLAIN and X.ndim == 2 and X.dtype in FLOATS and min(X.shape) > 0:
        # The usual case needs none of the conversions, which take longer than a small fit.
        fitted = vars(estimator)
        if reset:
            fitted["n_features_in_"] = X.shape[1]
            fitted.pop("feature_names_in_", None)
        elif fitted.get("n_features_in_") != X.shape[1] or hasattr(estimator, "feature_names_in_"):
            validate_data(estimator, X, reset=False, skip_check_array=True)
        if finite and not _is_surely_finite(X.data if sp.issparse(X) else X):
            assert_all_finite(X, estimator_name=type(estimator).__name__, input_name="X")
        return X
    refuse_dask(type(estimator).__name__, X)
    # Short integers are exact in float32, at half the memory.
    dtype = X.dtype if isinstance(X, np.ndarray) else np.dtype(np.float64)
    is_short = dtype.kind in "biu" and dtype.itemsize <= 2
    return validate_data(
        estimator,
        X,
        reset=reset,
        accept_sparse=("csr", "csc"),
        dtype=np.float32 if is_short else FLOATS,
        ensure_all_finite=finite,
    )


def store(X: Any, *, centre: bool) -> Matrix:
    """Wrap checked features for the solvers. Their norms show any NaN, at no extra pass."""
    if is_matrix(X):
        return X
    storage: Matrix = Sparse.of(X, centre=centre) if sp.issparse(X) else Dense.of(X, centre=centre)
    if not np.isfinite(storage.squares.sum()):
        values = X.data if sp.issparse(X) else X
        column = int(np.argmin(np.isfinite(storage.squares)))
        if np.isnan(values).any():
            cause, cure = "NaN", "Fill the gaps, for example with SimpleImputer, or drop those rows"
        else:
            cause, cure = "infinity or a value too large to square", "Remove or rescale it"
        raise ValueError(f"Input X contains {cause} (see column {column}). {cure}.")
    return storage


def check_targets(estimator: Any, X: Any, y: Any, *, several: bool = False) -> Floats:
    """Numeric targets in float64: a vector, or with ``several`` also one column per target."""
    y = to_host(y)
    _require_target(estimator, X, y)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fiub"):
        y = check_array(
            y, ensure_2d=False, dtype=np.float64, ensure_all_finite=False, input_name="y"
        )
        y = y if several else _one_column(y, _SEVERAL_TARGETS)
    targets = np.ascontiguousarray(y, dtype=np.float64)
    if not np.isfinite(np.vdot(targets, targets)):
        row = np.abs(targets).reshape(len(targets), -1).max(axis=1).argmax()  # NaN comes first
        raise ValueError(
            f"Input y contains NaN, infinity or a value too large to square{_in(estimator, row)}. "
            "Drop the rows that have no target, or rescale it."
        )
    return targets


def encode_labels(estimator: Any, X: Any, y: Any) -> tuple[Array, Indices]:
    """The sorted classes, and each row's position among them."""
    y = to_host(y)
    _require_target(estimator, X, y)
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "fi":
        low, high = float(y.min()), float(y.max())
        if max(-low, high) < _COUNTED_RANGE and np.array_equal(whole := y.astype(np.intp), y):
            whole -= int(low)
            present = np.bincount(whole) > 0
            classes = (np.flatnonzero(present) + int(low)).astype(y.dtype)
            return classes, (np.cumsum(present) - 1).take(whole)
    y = _one_column(y, _SEVERAL_LABELS)
    if y.dtype.kind in "fO" and (is_missing := _missing_labels(y)).any():
        row = is_missing.argmax()
        raise ValueError(
            f"Input y contains NaN, infinity or missing labels{_in(estimator, row)}. "
            "Drop the rows that have no label."
        )
    try:
        check_classification_targets(y)
        return np.unique(y, return_inverse=True)
    except TypeError as error:
        raise ValueError("y mixes text with numbers. Give all labels the same type.") from error


def has_several_columns(y: Any) -> bool:
    try:
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    except ValueError:
        raise ValueError(
            "The rows of y differ in length. Give lists of labels to MultiLabelBinarizer first."
        ) from None
    return len(shape) == 2 and shape[1] > 1


def check_sample_weight(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = np.array(to_host(sample_weight), dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n_rows} rows. "
            "Give one weight per row."
        )
    if not (valid := (weights >= 0.0) & (weights < np.inf)).all():
        row = int(valid.argmin())
        raise ValueError(
            f"sample_weight is {weights[row]} in row {row}, but a weight cannot be negative, NaN "
            "or infinite. Use 0 to leave a row out."
        )
    if not weights.any():
        raise ValueError("Sample weights are all zero. Give at least one row a weight above zero.")
    return weights


def weigh_classes(class_weight: Any, classes: Array, codes: Indices, weights: Floats) -> Floats:
    """One weight per class. ``"balanced"`` counts each row as often as its sample weight."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(codes, weights, len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        balanced: Floats = np.divide(share, totals, out=np.zeros(len(classes)), where=totals > 0.0)
        return balanced
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight={class_weight!r} is unknown. "
            "Use None, 'balanced' or a dict from label to weight."
        )
    labels = classes.tolist()
    # A training fold may lack a class; a key is suspect only if some class has no weight either.
    unknown = [key for key in class_weight if key not in labels]
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown}, which y lacks. Use the labels {labels}.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
    if not ((factors >= 0.0) & (factors < np.inf)).all():
        raise ValueError(
            f"class_weight={class_weight!r} has a negative, NaN or infinite weight. "
            "Use 0 to leave a class out."
        )
    return factors


def weighted_classes(classes: Array, codes: Indices, weights: Floats) -> tuple[Array, Indices]:
    """The classes that have any weight, and the codes renumbered among those."""
    present = (
        np.bincount(codes, weights, len(classes)) > 0.0
        if weights.min() == 0.0
        else np.ones(len(classes), bool)
    )
    if np.count_nonzero(present) < 2:
        among = "" if present.all() else " among the rows whose weight is above zero"
        raise ValueError(
            f"y has only one class{among}: {classes[present].tolist()}. "
            "A classifier needs rows of at least 2 classes; check the target and the split."
        )
    if present.all():
        return classes, codes
    renumbered: Indices = np.cumsum(present, dtype=np.intp)[codes] - 1
    return classes[present], renumbered


def _missing_labels(y: Array) -> Mask:
    if y.dtype.kind == "f":
        return ~np.isfinite(y)
    import pandas as pd  # which is slow to import

    return np.asarray(pd.isna(y))


def _in(estimator: Any, row: Any) -> str:
    """A Dask block comes with no estimator, and its rows do not have the user's numbers."""
    return "" if estimator is None else f", as in row {row}"


def _one_column(y: Any, cure: str) -> Any:
    if has_several_columns(y):
        raise ValueError(f"y should be a 1d array, but it has the shape {np.shape(y)}. {cure}")
    return column_or_1d(y, warn=True)


def _is_surely_finite(values: Array) -> bool:
    """For a few values, which scikit-learn's own check takes far longer to look at."""
    return values.size <= _FEW_VALUES and bool(np.isfinite(values).all())


def _require_target(estimator: Any, X: Any, y: Any) -> None:
    if y is None:
        raise ValueError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None. "
            "Call fit(X, y)."
        )
    if type(y) is np.ndarray and y.shape[:1] == X.shape[:1]:
        return
    try:
        check_consistent_length(X, y)
    except ValueError as error:
        raise ValueError(f"{error}. Give one target for each row of X.") from None
