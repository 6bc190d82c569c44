"""The same numbers give the same model in whatever form they come, and are left as they were."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from fixtures.linear import name_of, one_of_each, scores, two_classes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from marginfit import LinearSVC, LinearSVR, LogisticRegression, Ridge

each_model = pytest.mark.parametrize("model", one_of_each(tol=1e-12), ids=name_of)
NAMES = ["age", "mass", "height", "pulse", "dose"]


def whole_numbers():
    """Every type holds these exactly, and a fifth of them are zero."""
    X, y = two_classes()
    return np.round(2.0 * X), y


def with_wide_indices(matrix):
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def backwards(matrix, copies):
    """Each row or column in falling order, and each entry split into equal parts."""
    ends = zip(matrix.indptr, matrix.indptr[1:], strict=False)
    order = np.concatenate([np.arange(stop - 1, start - 1, -1) for start, stop in ends])
    order = order.repeat(copies)
    parts = matrix.data[order] / copies, matrix.indices[order], matrix.indptr * copies
    return type(matrix)(parts, shape=matrix.shape)


FORMS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "float32": lambda X: X.astype(np.float32),
    "int8": lambda X: X.astype(np.int8),
    "int64": lambda X: X.astype(np.int64),
    "lists": np.ndarray.tolist,
    "csr": sp.csr_matrix,
    "csc": sp.csc_array,
    "coo": sp.coo_array,
    "csr of integers": lambda X: sp.csr_array(X.astype(np.int32)),
    "csr, 64-bit": lambda X: with_wide_indices(sp.csr_array(X)),
    "csc, 64-bit": lambda X: with_wide_indices(sp.csc_array(X)),
    "csr, unsorted": lambda X: backwards(sp.csr_array(X), 1),
    "csr, repeated": lambda X: backwards(sp.csr_array(X), 2),
    "csc, repeated": lambda X: backwards(sp.csc_matrix(X), 2),
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES).astype({"age": int}),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES),
}


def contents(X):
    return pickle.dumps((X.data, X.indices, X.indptr) if hasattr(X, "indptr") else X)


@each_model
@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_model_and_is_not_modified(model, form):
    X, y = whole_numbers()
    weights = np.arange(len(y)) % 3 * (form != "rows") + 1.0
    given, targets = FORMS[form](X), y.astype(float)
    before = contents(given), contents(targets), contents(weights)
    predicted = scores(clone(model).fit(given, targets, weights), given)
    assert (contents(given), contents(targets), contents(weights)) == before
    assert_allclose(predicted, scores(model.fit(X, y, weights), X), atol=1e-5)


@each_model
@pytest.mark.parametrize("form", FORMS)
def test_rows_can_be_left_out_of_any_form(model, form):
    X, y = whole_numbers()
    weighted = clone(model).fit(FORMS[form](X), y, np.arange(len(y)) >= 9)
    assert_allclose(weighted.coef_, model.fit(X[9:], y[9:]).coef_, atol=1e-5)


@each_model
def test_a_read_only_memory_map(model, tmp_path):
    X, y = two_classes(80, 40)
    np.save(tmp_path / "X.npy", X)
    np.save(tmp_path / "y.npy", y.astype(float))
    mapped = [np.load(tmp_path / name, mmap_mode="r") for name in ("X.npy", "y.npy")]
    assert_allclose(clone(model).fit(*mapped).coef_, model.fit(X, y).coef_, atol=1e-5)


@pytest.mark.parametrize("form", ["pandas", "polars"])
def test_column_names_are_kept_and_compared(form):
    X, y = whole_numbers()
    frame = FORMS[form](X)
    model = Ridge().fit(frame, frame["dose"] + y)
    assert_array_equal(model.feature_names_in_, NAMES)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[NAMES[::-1]])


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_a_refit_without_column_names_forgets_the_old_columns(storage):
    X, y = two_classes(30, 3)
    model = Ridge().fit(pd.DataFrame(X, columns=list("abc")), y).fit(storage(X[:, :2]), y)
    assert not hasattr(model, "feature_names_in_")
    assert model.n_features_in_ == 2
    with pytest.raises(ValueError, match="expecting 2 features"):
        model.predict(X)


@pytest.mark.parametrize("model", [LinearSVC(), LogisticRegression()], ids=name_of)
@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-7, 3], [2.0, 5e6]], ids=str)
@pytest.mark.parametrize("wrap", [np.array, list, pd.Series, pd.Categorical, pl.Series])
def test_labels_of_any_type_come_back(model, labels, wrap):
    X, y = two_classes()
    named = clone(model).fit(X, wrap([labels[code] for code in y]))
    assert named.classes_.tolist() == labels
    assert_array_equal(named.predict(X), np.array(labels)[model.fit(X, y).predict(X)])


@pytest.mark.parametrize(
    "model", [*one_of_each(), LinearSVC(p=1), LinearSVR(p=1), LinearSVC(penalty="l1")], ids=repr
)
@pytest.mark.parametrize("store", [np.array, sp.csr_array])
def test_raw_units_converge_like_scaled_ones(model, store):
    """With penalty factors that undo the units, the two problems are the same."""
    X, y = two_classes(300, 4)
    units, origin = np.array([1e7, 1e-5, 1.0, 300.0]), [1.7e9, 0.0, 0.0, 5e3]
    penalty = getattr(model, "penalty", "")
    if penalty == "elasticnet" or name_of(model) == "ElasticNet":
        model = clone(model).set_params(l1_ratio=1.0)
    is_l1 = penalty == "l1" or getattr(model, "l1_ratio", 0) == 1.0
    raw = clone(model).set_params(penalty_factor=units ** (1 if is_l1 else 2))
    raw.fit(store(X * units + origin), y)
    assert_allclose(raw.certificate_.primal, model.fit(X, y).certificate_.primal, rtol=2e-6)
    assert np.max(raw.n_iter_) <= 2 * np.max(model.n_iter_) + 1
    assert clone(model).fit(store(X * units + origin), y).certificate_.converged


@pytest.mark.parametrize("model", one_of_each(), ids=name_of)
def test_sparse_input_is_never_made_dense(model):
    X = sp.random_array((5000, 20_000), density=2e-4, format="csr", rng=0)
    y = np.arange(5000) % 2
    model.fit(X, y)  # so that compiling is not counted
    tracemalloc.start()
    try:
        model.fit(X, y).predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5000 * 20_000 * 8 / 50
