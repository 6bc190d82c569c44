"""The report's account of an SVM's rows."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from marginfit import SVC, SVR, LinearSVC, LinearSVR, explain

X, Y = load_breast_cancer(return_X_y=True)
X, Y = scale(X[::3, :8]), Y[::3]
SIGNS = 2.0 * Y - 1.0


@pytest.mark.parametrize("p", [1, 1.2, 1.5, 3])
def test_a_linear_svms_multipliers_rebuild_its_weights(p):
    model = LinearSVC(p=p, C=0.5, class_weight="balanced", tol=1e-12).fit(X, Y)
    table = explain(model, X, Y).margins
    assert_allclose(table["margin"], SIGNS * model.decision_function(X), atol=1e-12)
    assert_allclose(table["slack"], np.maximum(1.0 - table["margin"], 0.0), atol=1e-12)
    assert_allclose((table["alpha"] * SIGNS) @ X, model.coef_[0], atol=1e-3)
    assert_allclose(table["cost"], 0.5 * len(Y) / (2 * np.bincount(Y))[Y])
    loose = table[table["slack"] > 1e-3]
    assert_allclose(loose["alpha"], loose["cost"] * p * loose["slack"] ** (p - 1), rtol=1e-3)
    assert not table["alpha"][table["margin"] > 1.001].any()


@pytest.mark.parametrize(
    ("kernel", "rows"),
    [
        ("rbf", X),
        ("rbf", sp.csr_matrix(X)),
        ("linear", X),
        ("precomputed", rbf_kernel(X)),
        (rbf_kernel, X),
    ],
)
def test_a_kernel_svms_rows_are_libsvms(kernel, rows):
    model = SVC(kernel=kernel, probability=True, tol=1e-10).fit(rows, Y)
    table, reference = explain(model, rows, Y).margins, svm.SVC(kernel=kernel, tol=1e-9)
    alpha = np.zeros(len(Y))
    alpha[reference.support_] = abs(sp.csr_array(reference.fit(rows, Y).dual_coef_).toarray()[0])
    assert_allclose(table["alpha"], alpha, atol=1e-3)
    assert_allclose(table["margin"], SIGNS * reference.decision_function(rows), atol=1e-4)


@pytest.mark.parametrize("kind", [SVR, LinearSVR])
def test_a_tube_reports_residuals(kind):
    X, y = load_diabetes(return_X_y=True)
    X, y = scale(X[:150]), y[:150] + 1e4
    model = kind(p=2, C=0.1, epsilon=20.0, tol=1e-12).fit(X, y)
    table = explain(model, X, y).margins
    assert_allclose(table["residual"], y - model.predict(X), atol=1e-8)
    assert_allclose(table["alpha"], 0.2 * np.maximum(table["residual"].abs() - 20, 0), atol=1e-3)


@pytest.mark.parametrize("model", [LinearSVC(p=1), SVC(p=2, gamma=0.05)])
def test_a_wrong_label_has_the_most_slack_and_keeps_its_row_label(model):
    X, y = load_iris(return_X_y=True)
    frame, y = pd.DataFrame(X[:100], index=[f"case {i}" for i in range(100)]), y[:100]
    y[7] = 1
    report = explain(model.fit(frame, y), frame, y)
    assert report.margins["slack"].idxmax() == "case 7"


def test_each_row_is_shown_in_its_hardest_pair():
    X, y = load_iris(return_X_y=True)
    model = SVC(decision_function_shape="ovo").fit(X, y)
    table = explain(model, X, y, class_names="abc").margins
    sides = np.array([[1, 1, np.nan], [-1, np.nan, 1], [np.nan, -1, -1]])
    margins = sides[y] * model.decision_function(X)
    assert_allclose(table["margin"], np.nanmin(margins, axis=1))
    pairs = np.array(["a vs b", "a vs c", "b vs c"])
    assert_array_equal(table["problem"], pairs[np.nanargmin(margins, axis=1)])
    assert_array_equal(table["label"], np.array(list("abc"))[y])


@pytest.mark.parametrize("kind", [SVC, LinearSVC])
def test_rows_and_classes_of_weight_zero_are_left_out(kind):
    X, y = load_iris(return_X_y=True)
    weights = np.arange(150) % 3.0
    model = kind(class_weight={0: 0.0, 1: 1.0, 2: 1.0}).fit(X, y, weights)
    table, kept = explain(model, X, y, weights).margins, (weights > 0) & (y > 0)
    assert_array_equal(table.index, np.flatnonzero(kept))
    assert_allclose(table["margin"], ((2 * y - 3) * model.decision_function(X))[kept])
