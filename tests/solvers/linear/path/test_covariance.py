"""Tall least-squares paths are certified from XᵀDX, as truly as from X."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.linear import objective, signal
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone

from marginfit import ElasticNet, Lasso, LinearSVR, fit_path
from marginfit.problem.bounds import Bounds
from marginfit.problem.linear.moments import Moments
from marginfit.solvers.linear import registry
from marginfit.solvers.linear.path.covariance import CovariancePath

MODELS = [Lasso(), Lasso(fit_intercept=False), ElasticNet(), LinearSVR(p=2, penalty="l1")]


@pytest.fixture(autouse=True)
def as_the_only_solver_of_paths(monkeypatch):
    monkeypatch.setattr(registry, "PATH_SOLVERS", [CovariancePath()])


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_each_point_is_the_optimum(model, storage):
    X, y = signal(300, 12)
    X[:, 4], X[:, 5], X[:, 6] = X[:, 0], 0.0, 30.0 * X[:, 6] + 100.0
    weights = np.random.default_rng(0).uniform(0.5, 2.0, len(y))
    model = clone(model).set_params(penalty_factor=np.linspace(1.0, 2.0, 12))
    path = fit_path(model, storage(X), y, grid=16, sample_weight=weights)
    assert {each.solver for each in path.certificates} == {CovariancePath.name}
    for index in range(0, 16, 5):
        point, certificate = path.estimator(index), path.certificates[index]
        cold = clone(point).set_params(tol=1e-11).fit(X, y, weights)
        assert certificate.converged
        assert certificate.primal == pytest.approx(objective(point, X, y, weights), rel=1e-11)
        assert certificate.dual <= objective(cold, X, y, weights)


def test_the_lasso_path_is_that_of_least_angle_regression():
    X, y = signal(200, 15)
    path = fit_path(Lasso(), X, y, grid=20)
    for alpha, coef in zip(path.grid[1:], path.coef[1:], strict=True):
        exact = linear_model.LassoLars(alpha).fit(X, y).coef_
        assert_allclose(coef, exact, atol=1e-10)
        assert ((coef == 0.0) == (exact == 0.0)).all()


@pytest.mark.parametrize("error", [0.0, 1e-4, 1e-2, 0.3])
@pytest.mark.parametrize("model", MODELS[:3], ids=repr)
def test_any_weights_get_true_bounds(model, error):
    (X, y), strengths = signal(100, 8), np.array([0.5, 0.1, 0.01])
    (problem,) = model._problems(model._prepare(X, y, None))
    fits = [clone(model).set_params(alpha=t, tol=1e-13).fit(X, y) for t in strengths]
    path = np.array([problem.join(fit.coef_, fit.intercept_) for fit in fits])
    path += error * np.random.default_rng(1).normal(size=path.shape)
    found = Moments(problem).certified(strengths, path, 1e-6, "")
    for t, fit, weights, solution in zip(strengths, fits, path, found, strict=True):
        bounds = Bounds(replace(problem, penalty=problem.penalty.scaled(t)), 1e-6)
        assert solution.certificate.primal == pytest.approx(bounds.offer_primal(weights).value)
        assert solution.certificate.dual <= fit.certificate_.primal
    assert all(each.certificate.converged for each in found) == (error == 0.0)


@pytest.mark.parametrize("error", [0.0, 1e-3, 0.3])
@pytest.mark.parametrize("l1_ratio", [0.3, 1.0])
def test_the_dual_bound_under_penalty_factors_is_that_of_the_residuals(l1_ratio, error):
    (X, y), factors, strengths = signal(100, 8), np.geomspace(0.1, 10.0, 8), np.array([0.5, 0.01])
    model = ElasticNet(l1_ratio=l1_ratio, penalty_factor=factors, tol=1e-13)
    (problem,) = model._problems(model._prepare(X, y, None))
    fits = [clone(model).set_params(alpha=t).fit(X, y) for t in strengths]
    coefs = [fit.coef_ for fit in fits] + error * np.random.default_rng(1).normal(size=(2, 8))
    path = np.array([problem.join(coef, np.mean(y - X @ coef)) for coef in coefs])
    found = Moments(problem).certified(strengths, path, 1e-9, "")
    for t, coef, solution in zip(strengths, coefs, found, strict=True):
        residuals = y - X @ coef - np.mean(y - X @ coef)
        sizes, l1 = abs(X.T @ residuals) / len(y), t * l1_ratio * factors
        if l1_ratio == 1.0:
            scale, conjugate = min(1.0, (l1 / sizes).min()), 0.0
        else:
            l2 = t * (1.0 - l1_ratio) * factors
            scale, conjugate = 1.0, np.sum(np.maximum(sizes - l1, 0.0) ** 2 / (2.0 * l2))
        dual = np.mean(scale * residuals * (y - scale * residuals / 2.0)) - conjugate
        assert solution.certificate.dual == pytest.approx(max(dual, 0.0), rel=1e-8)
        assert solution.certificate.converged == (error == 0.0)


def exact_objective(model, X, y):
    X, y, coef = (np.vectorize(Fraction)(each) for each in (X, y, model.coef_))
    residuals = y - X @ coef - Fraction(float(model.intercept_))
    return float(residuals @ residuals / (2 * len(y)) + Fraction(model.alpha) * abs(coef).sum())


def test_a_column_too_like_another_for_the_sums_is_left_to_solvers_that_read_the_rows():
    X, hidden = signal(60, 3)[0], np.random.default_rng(5).normal(size=60)
    X[:, 1] = X[:, 0] + 1e-8 * hidden
    path = fit_path(Lasso(tol=1e-3), X, X[:, 2] + hidden, grid=[0.1, 1e-3, 1e-10])
    assert [each.solver == CovariancePath.name for each in path.certificates] == [True, True, False]
    assert exact_objective(path.estimator(2), X, X[:, 2] + hidden) < 0.03


def test_the_rounding_of_a_distant_intercept_is_counted():
    X, y = signal(60, 3)
    X += 1e12
    path = fit_path(Lasso(tol=1e-3), X, y, grid=[0.1, 0.01])
    for index, certificate in enumerate(path.certificates):
        assert certificate.solver == CovariancePath.name
        value = exact_objective(path.estimator(index), X, y)
        assert certificate.primal >= value * (1.0 - 1e-13)
