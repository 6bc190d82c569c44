"""``LinearSVC(probability=True)`` against the probabilities that made the data."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import marginfit as mf


def rows(n_classes, n=4000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3))
    truth = softmax(X[:, :n_classes] + np.array([3.0, 0.0, 1.0])[:n_classes], axis=1)
    return X, (rng.random((n, 1)) > truth.cumsum(axis=1)).sum(axis=1), truth


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"class_weight": "balanced"}, {"C": 1e-5}])
def test_probabilities_are_true_and_predictions_follow_them(n_classes, options, tmp_path):
    X, y, truth = rows(n_classes)
    model = mf.LinearSVC(probability=True, **options).fit(X, y)
    found = model.predict_proba(X)
    assert np.abs(found - truth).mean() < 0.03
    assert_allclose(found.mean(axis=0), np.bincount(y) / len(y), atol=0.005)
    weights = 1.0 / np.bincount(y) if "class_weight" in options else 1.0
    assert_array_equal(model.predict(X), (found * weights).argmax(axis=1))
    logs = np.log(found)
    assert_allclose(
        model.decision_function(X), logs if n_classes > 2 else logs @ [-1, 1], atol=1e-9
    )
    assert_array_equal(model.coef_, mf.LinearSVC(**options).fit(X, y).coef_)
    mf.save(model, tmp_path / "model")
    assert_array_equal(mf.load(tmp_path / "model").predict(X), model.predict(X))


def test_a_path_a_frame_and_sparse_rows_are_calibrated_alike():
    X, y, _ = rows(2, 300)
    model = mf.LinearSVC(probability=True)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(
        mf.fit_path(model, X, y, grid=[0.1, 1]).estimator(1).predict_proba(X), expected, atol=1e-3
    )
    for form in (sp.csc_array(X), pd.DataFrame(X, columns=list("abc"))):
        assert_allclose(model.fit(form, y).predict_proba(form), expected, atol=1e-3)


def test_switching_it_off_gives_the_svm_again():
    X, y, _ = rows(2, 300)
    model = mf.LinearSVC(probability=True).fit(X, y).set_params(probability=False).fit(X, y)
    assert not hasattr(model, "predict_proba")
    assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_)
