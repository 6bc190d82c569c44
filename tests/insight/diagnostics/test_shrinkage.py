"""The report's account of an L2 penalty, against plain linear algebra."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.preprocessing import scale

from marginfit import ElasticNet, LinearSVC, LogisticRegression, Ridge, explain

X, Y = load_diabetes(return_X_y=True, scaled=False)
WEIGHTS = np.arange(len(Y)) % 3.0


def rebuilt(report):
    return report.directions @ (report.shrinkage["share"] * report.shrinkage["before"])


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("intercept", [True, False])
def test_shrinkage_rebuilds_the_ridge_weights_from_the_unpenalised_ones(form, weights, intercept):
    model = Ridge(500.0, fit_intercept=intercept).fit(form(X), Y, weights)
    report = explain(model, form(X), Y, weights)
    free = linear_model.LinearRegression(fit_intercept=intercept).fit(X, Y, weights)
    ridge = linear_model.Ridge(500.0, fit_intercept=intercept).fit(X, Y, weights)
    assert_allclose(report.coefficients["before"], free.coef_, rtol=1e-7)
    assert_allclose(rebuilt(report), ridge.coef_, rtol=1e-7)
    assert report.notes["shrinkage"].startswith("Exact")


def test_degrees_of_freedom_are_the_trace_of_the_hat_matrix_less_the_free_weights():
    factors = np.arange(10.0)
    model = Ridge(500.0, penalty_factor=factors).fit(X, Y)
    report, A = explain(model, X, Y), np.column_stack([X, np.ones(len(Y))])
    hat = np.linalg.solve(A.T @ A + np.diag([*500.0 * factors, 0.0]), A.T @ A)
    assert report.degrees_of_freedom == pytest.approx(np.trace(hat) - 2.0)
    assert_allclose(rebuilt(report), model.coef_[1:], rtol=1e-7)
    residuals = Y - model.predict(X)
    assert report.noise_std**2 == pytest.approx(residuals @ residuals / (len(Y) - np.trace(hat)))


@pytest.mark.parametrize("shape", [(20, 30), (20, 3000)])
def test_wide_data_is_exact_and_starts_from_the_least_norm_solution(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    model = Ridge(300.0, tol=1e-13).fit(X, y)
    report = explain(model, X, y)
    assert len(report.shrinkage) == shape[0] - 1
    assert_allclose(report.coefficients["before"], np.linalg.lstsq(X - X.mean(axis=0), y)[0])
    assert_allclose(rebuilt(report), model.coef_, atol=1e-9)
    assert "least norm" in report.notes["shrinkage"]


@pytest.mark.parametrize(
    "model", [ElasticNet(5.0, l1_ratio=0.9, tol=1e-13), Ridge(50.0, positive=True, tol=1e-13)]
)
def test_only_the_weights_in_use_are_shrunk(model):
    report = explain(model.fit(scale(X), Y), scale(X), Y)
    assert 0 < np.count_nonzero(model.coef_) < 10
    assert_allclose(rebuilt(report), model.coef_[model.coef_ != 0.0], rtol=1e-6)


def test_several_targets_each_have_their_own_shares():
    targets = np.column_stack([Y, np.log(Y)])
    model = Ridge([10.0, 5000.0]).fit(X, targets)
    report, squares = explain(model, X, targets), np.linalg.svd(X - X.mean(axis=0))[1] ** 2
    for name, alpha in zip(["target 0", "target 1"], model.alpha, strict=True):
        assert_allclose(report.shrinkage.loc[name, "share"], squares / (squares + alpha))
        assert report.prior[name].scale == pytest.approx(report.noise_std[name] / alpha**0.5)


def test_logistic_shrinkage_is_approximate_and_good_under_a_weak_penalty():
    X, y = load_breast_cancer(return_X_y=True)
    X = scale(X[:, [1, 4, 7]])
    model = LogisticRegression(C=10.0, tol=1e-13).fit(X, y)
    free = linear_model.LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-12).fit(X, y)
    report, moved = explain(model, X, y), np.linalg.norm(free.coef_ - model.coef_)
    assert np.linalg.norm(report.coefficients["before"] - free.coef_[0]) < 0.05 * moved
    assert report.notes["shrinkage"].startswith("Approximate")


def test_a_hinge_has_no_spectrum_and_says_so():
    report = explain(LinearSVC(p=1).fit(scale(X), Y > 140), scale(X), Y > 140)
    assert report.shrinkage is None
    assert report.notes["shrinkage"].startswith("Not available: at p = 1")


def test_100_000_columns_get_a_truncated_spectrum_and_a_small_page():
    rng, shape = np.random.default_rng(0), (400, 100_000)
    X = sp.diags_array(1.0 / np.arange(1, 401)) @ sp.random_array(shape, density=3e-4, rng=rng)
    X, y = X.tocsr(), rng.normal(size=400)
    report = explain(Ridge(1e-3, fit_intercept=False).fit(X, y), X, y)
    squares = np.linalg.eigvalsh((X @ X.T).toarray())[::-1]
    assert len(report.shrinkage) == 50
    assert_allclose(report.shrinkage["eigenvalue"][:20], 2.0 * squares[:20], rtol=1e-6)
    assert (report.shrinkage["eigenvalue"] <= 2.0 * squares[:50] * (1.0 + 1e-9)).all()
    # Four probes estimate a trace t with a variance of at most t/2.
    freedom = np.sum(squares / (squares + 1e-3))
    assert report.degrees_of_freedom == pytest.approx(freedom, abs=3.0 * np.sqrt(freedom / 2.0))
    page = report.to_html()
    assert "truncated to the leading 50 directions among 100,000 columns" in page
    assert len(page) < 400_000
