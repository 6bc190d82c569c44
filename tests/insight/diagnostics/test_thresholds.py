"""The report's account of an L1 penalty."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import load_diabetes, load_wine
from sklearn.preprocessing import scale

from marginfit import ElasticNet, Lasso, LinearSVC, LogisticRegression, explain

X, Y = load_diabetes(return_X_y=True, scaled=False)
WINE, CULTIVAR = load_wine(return_X_y=True)
WINE = scale(WINE)


def cut(table):
    excess = np.maximum(table["freed"].abs() - table["threshold"], 0.0)
    return np.sign(table["freed"]) * excess * table["share"]


@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("weights", [None, np.arange(len(Y)) % 3.0])
@pytest.mark.parametrize("l1_ratio", [1.0, 0.9])
def test_thresholds_rebuild_the_lassos_zeros_and_weights(form, weights, l1_ratio):
    model = ElasticNet(20.0, l1_ratio=l1_ratio, tol=1e-13).fit(form(X), Y, weights)
    table = explain(model, form(X), Y, weights).thresholds
    reference = linear_model.ElasticNet(20.0, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**5)
    expected = reference.fit(X, Y, weights).coef_
    assert 0 < np.count_nonzero(expected) < 10
    assert_array_equal(cut(table) == 0.0, expected == 0.0)
    assert_array_equal(table["dropped"], expected == 0.0)
    assert_allclose(cut(table), expected, atol=1e-6)
    assert_allclose(
        table["threshold"], 20.0 * l1_ratio / np.cov(X.T, aweights=weights, ddof=0).diagonal()
    )


def test_a_freed_weight_is_the_best_one_with_the_others_held_still():
    model = Lasso(20.0).fit(X, Y)
    for column, freed in enumerate(explain(model, X, Y).thresholds["freed"]):
        rest = Y - X @ model.coef_ + X[:, column] * model.coef_[column]
        assert freed == pytest.approx(np.polyfit(X[:, column], rest, 1)[0])


@pytest.mark.parametrize(
    "make",
    [
        lambda factors: Lasso(0.05, penalty_factor=factors, tol=1e-12),
        lambda factors: Lasso(0.05, penalty_factor=factors, positive=True, tol=1e-12),
        lambda factors: LogisticRegression("l1", C=0.1, penalty_factor=factors, tol=1e-12),
        lambda factors: LinearSVC("l1", p=1, C=0.05, penalty_factor=factors, tol=1e-10),
    ],
)
def test_a_column_enters_when_its_penalty_falls_to_its_nearness(make):
    y = CULTIVAR == 1
    nearness = explain(make(None).fit(WINE, y), WINE, y).thresholds["nearness"].to_numpy()
    column = np.nanargmax(nearness)
    assert 0.0 < nearness[column] <= 1.0
    for step, enters in ((1.01, False), (0.99, True)):
        factors = np.where(np.arange(13) == column, step * nearness[column], 1.0)
        assert (make(factors).fit(WINE, y).coef_.ravel()[column] != 0.0) == enters


@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
def test_each_class_has_its_own_thresholds(kind):
    model = kind("l1", C=0.1, tol=1e-13).fit(WINE, CULTIVAR)
    table = explain(model, WINE, CULTIVAR, class_names="abc").thresholds
    assert_allclose(cut(table).loc["b"], model.coef_[1], atol=1e-6)
    assert_array_equal(cut(table) == 0.0, model.coef_.ravel() == 0.0)


def test_constant_and_unpenalised_columns_have_plain_entries():
    padded = np.column_stack([X, np.full(len(Y), 0.1)])
    model = Lasso(20.0, penalty_factor=[0.0] + [1.0] * 10).fit(padded, Y)
    table = explain(model, padded, Y).thresholds
    assert (table["threshold"].iloc[0], table["dropped"].iloc[0]) == (0.0, False)
    assert table[["freed", "threshold", "nearness"]].iloc[-1].tolist() == [0.0, np.inf, 0.0]
