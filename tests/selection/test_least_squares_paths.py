"""Least-squares paths are exact between their knots, and certified together."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone

from marginfit import ElasticNet, Lasso, fit_path
from marginfit.problem.bounds import Bounds
from marginfit.problem.linear.path import Stretch, certify_path
from marginfit.solvers.linear import registry
from marginfit.solvers.linear.path.screening import ScreenedPath


@pytest.fixture(autouse=True)
def as_the_only_solver_of_paths(monkeypatch):
    monkeypatch.setattr(registry, "PATH_SOLVERS", [ScreenedPath()])


def objective(model, X, y, weights):
    factor = 1.0 if model.penalty_factor is None else model.penalty_factor
    sizes, share = np.abs(model.coef_), model.l1_ratio
    penalty = np.sum(factor * (share * sizes + (1.0 - share) * sizes**2 / 2.0))
    errors = np.average((y - X @ model.coef_ - model.intercept_) ** 2, weights=weights)
    return errors / 2.0 + model.alpha * penalty


@pytest.mark.parametrize("storage", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("shape", [(25, 2500), (120, 30)])
@pytest.mark.parametrize(
    "model",
    [Lasso(), Lasso(positive=True), Lasso(fit_intercept=False), ElasticNet(l1_ratio=0.9)],
    ids=repr,
)
def test_every_point_is_the_optimum_of_its_own_objective(model, shape, storage, make_data):
    X, y = make_data("number", *shape)
    X[:, 4], X[:, 5] = X[:, 0], 0.0
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 2.0, len(y))
    model = clone(model).set_params(penalty_factor=np.r_[1.0, rng.uniform(1, 2, shape[1] - 1)])
    path = fit_path(model, storage(X), y, grid=80, sample_weight=weights)
    assert {each.solver for each in path.certificates} == {ScreenedPath.name}
    for index in [*range(0, 80, 13), 79]:
        point, certificate = path.estimator(index), path.certificates[index]
        cold = clone(point).set_params(tol=1e-11).fit(X, y, weights)
        assert certificate.primal == pytest.approx(objective(point, X, y, weights), rel=1e-12)
        assert certificate.primal <= cold.certificate_.dual * (1.0 + model.tol)
        assert certificate.dual <= objective(cold, X, y, weights) * (1.0 + 1e-12)


def test_the_lasso_path_is_that_of_least_angle_regression(make_data):
    X, y = make_data("number", 40, 300)
    path = fit_path(Lasso(), X, y, grid=20)
    for alpha, coef in zip(path.grid[1:], path.coef[1:], strict=True):
        assert_allclose(coef, linear_model.LassoLars(alpha).fit(X, y).coef_, atol=1e-8)


def test_a_support_far_larger_than_the_rows_is_certified(make_data):
    X, y = make_data("number", 40, 900)
    path = fit_path(ElasticNet(l1_ratio=0.02), X, y, grid=12)
    assert np.count_nonzero(path.coef[-1]) > 400
    assert all(each.converged for each in path.certificates)


def test_a_grid_may_repeat_a_value_and_end_without_a_penalty(make_data):
    X, y = make_data("number")
    path = fit_path(Lasso(), X, y, grid=[0.1, 0.0, 1.0, 0.1])
    assert_allclose(path.coef[0], path.coef[3], atol=1e-12)
    assert_allclose(path.coef[1], linear_model.LinearRegression().fit(X, y).coef_, atol=1e-8)


@pytest.mark.parametrize("error", [0.0, 1e-4, 1e-2, 0.3])
@pytest.mark.parametrize("model", [Lasso(), ElasticNet(positive=True)], ids=repr)
def test_a_batch_gets_the_bounds_of_single_fits_for_any_weights(model, error, make_data):
    X, y = make_data("number", 30, 50)
    strengths, rng = np.array([1.0, 0.2, 0.05]), np.random.default_rng(1)
    (problem,) = model._problems(model._prepare(X, y, rng.uniform(0.5, 2.0, len(y))))
    fits = [clone(model).set_params(alpha=t).fit(X, y, problem.loss.cost) for t in strengths]
    path = np.array([problem.join(fit.coef_, fit.intercept_) for fit in fits])
    path += error * rng.normal(size=path.shape) * (path != 0.0)
    stretch = Stretch(strengths, np.arange(51), path, dict.fromkeys(range(3)))
    found, _ = certify_path(problem, stretch, 1e-6, "")
    for t, weights, solution in zip(strengths, path, found, strict=True):
        bounds = Bounds(replace(problem, penalty=problem.penalty.scaled(t)), 1e-6)
        point = bounds.offer_primal(weights)
        bounds.offer_dual(problem.loss.expand(point.scores).duals, point.weights)
        assert solution.certificate.primal == pytest.approx(bounds.primal.value, rel=1e-12)
        assert solution.certificate.dual == pytest.approx(bounds.dual.value, rel=1e-10)
        assert solution.certificate.converged == bounds.converged
    assert all(each.certificate.converged for each in found) == (error == 0.0)
