"""Each point of a path is the model that a cold fit gives, and derived grids start where due."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from marginfit import (
    SVC,
    SVR,
    ElasticNet,
    Gaussian,
    Laplace,
    Lasso,
    LinearSVC,
    LinearSVR,
    LogisticRegression,
    MAPClassifier,
    MAPRegressor,
    Ridge,
    fit_path,
)

OUTPUTS = ["predict_proba", "decision_function", "predict"]
FACTORS = np.array([0.0, 3.0, 0.5, 1.0, 1.0, 2.0])
L1_MODELS = [
    (Lasso(), "number"),
    (Lasso(), "numbers"),
    (Lasso(fit_intercept=False, positive=True), "number"),
    (ElasticNet(l1_ratio=0.3, penalty_factor=FACTORS), "number"),
    (LogisticRegression(l1_ratio=1.0, class_weight="balanced"), "binary"),
    (LogisticRegression(l1_ratio=0.5, penalty_factor=FACTORS), "classes"),
    (LinearSVC(penalty="l1", p=1.5), "classes"),
    (LinearSVC(penalty="l1", p=1.2, positive=True), "binary"),
    (LinearSVC(penalty="l1", p=1), "binary"),
    (LinearSVR(penalty="elasticnet", epsilon=0.3, penalty_factor=FACTORS), "number"),
    (MAPRegressor(Laplace(2.0), noise_std=3.0), "number"),
]
L2_MODELS = [
    (Ridge(), "numbers"),
    (LogisticRegression(), "classes"),
    (LinearSVC(p=1), "binary"),
    (LinearSVR(p=3), "number"),
    (MAPClassifier(Gaussian(5.0)), "binary"),
]
KERNEL_MODELS = [
    (SVC(), "classes"),
    (SVC(p=1.5, kernel="poly", degree=2), "binary"),
    (SVC(kernel="linear"), "binary"),
    (SVR(p=2), "number"),
]


def label(value):
    return value if isinstance(value, str) else type(value).__name__


@pytest.mark.parametrize(("model", "kind"), L1_MODELS + L2_MODELS + KERNEL_MODELS, ids=label)
def test_each_point_equals_a_cold_fit(model, kind, make_data):
    X, y = make_data(kind)
    model, weights = clone(model).set_params(tol=1e-9), 1.0 + np.arange(len(y)) % 3
    # With an unpenalised column, only the differences of a softmax's scores are unique.
    method = next(name for name in OUTPUTS if hasattr(model, name))
    path = fit_path(model, X, y, grid=4, sample_weight=weights)
    for index, value in enumerate(path.grid):
        warm, certificate = path.estimator(index), path.certificates[index]
        cold = clone(model).set_params(**{path.parameter: value}).fit(X, y, weights)
        assert getattr(warm, path.parameter) == value
        assert certificate.converged
        assert certificate.primal == pytest.approx(cold.certificate_.primal, rel=2e-9)
        assert certificate.dual <= cold.certificate_.primal * (1.0 + 1e-12)
        scores = [getattr(each, method)(X) for each in (warm, cold)]
        assert_allclose(*scores, atol=2e-3 * np.abs(scores[1]).max())
    assert not hasattr(model, "certificate_")


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(("model", "kind"), L1_MODELS, ids=label)
def test_an_l1_grid_starts_where_the_first_weight_enters(model, kind, storage, make_data):
    X, y = make_data(kind)
    weights = np.arange(len(y)) % 4
    path = fit_path(model, storage(X), y, grid=1, sample_weight=weights)
    penalised = slice(None) if model.penalty_factor is None else model.penalty_factor > 0.0
    assert_array_equal(path.coef[0][..., penalised], 0.0)

    weaker = path.grid[0] * (0.995 if path.parameter == "alpha" else 1.005)
    model = clone(model).set_params(tol=1e-10, **{path.parameter: weaker})
    assert np.abs(model.fit(X, y, weights).coef_[..., penalised]).max() > 1e-5


def test_the_hinge_enters_at_the_optimum_of_a_linear_programme(make_data):
    """The larger class sits on the margin, so that the null model has many dual points."""
    X, y = make_data("binary", seed=3)
    signs, alpha = np.where(y == "yes", 1.0, -1.0), cp.Variable(len(y))
    is_optimal = [alpha >= 0, alpha <= 1, signs @ alpha == 0]
    is_optimal.append(cp.sum(alpha) == 2 * min((signs > 0).sum(), (signs < 0).sum()))
    least = cp.Problem(cp.Minimize(cp.norm_inf((X.T * signs) @ alpha)), is_optimal).solve()
    first = fit_path(LinearSVC(penalty="l1", p=1), X, y, grid=1).grid[0]
    assert 0.998 < first * least < 1.0


@pytest.mark.parametrize("units", [1e-4, 1e4])
@pytest.mark.parametrize("shape", [(80, 6), (20, 50)])
def test_an_l2_grid_spans_from_no_model_to_no_penalty(shape, units, make_data):
    X, y = make_data("number", *shape)
    path = fit_path(Ridge(), X * units, y)
    free = linear_model.LinearRegression().fit(X * units, y).coef_
    assert np.linalg.norm(path.coef[0]) < 0.02 * np.linalg.norm(free)
    assert np.linalg.norm(path.coef[-1] - free) < 0.01 * np.linalg.norm(free)


def test_a_grid_keeps_its_order_and_matches_scikit_learn(make_data):
    X, y = make_data("number")
    grid = [0.1, 1.0, 0.01, 0.5, 0.1]
    path = fit_path(Lasso(tol=1e-12), X, y, grid=grid)
    theirs = [linear_model.Lasso(alpha, tol=1e-12).fit(X, y) for alpha in grid]
    assert_array_equal(path.grid, grid)
    assert_allclose(path.coef, [each.coef_ for each in theirs], atol=1e-6)
    assert_allclose(path.intercept, [each.intercept_ for each in theirs], atol=1e-6)


def test_warm_starts_save_iterations(make_data):
    X, y = make_data("binary", 200)
    path = fit_path(LogisticRegression(), X, y)
    warm = sum(path.estimator(index).n_iter_[0] for index in range(len(path)))
    assert warm < 0.7 * sum(LogisticRegression(C=C).fit(X, y).n_iter_[0] for C in path.grid)


def test_a_pipeline_gives_pipelines(make_data):
    X, y = make_data("classes")
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-10))
    path = fit_path(pipeline, X, y, grid=[0.1, 1.0])
    assert path.coef.shape == (2, 3, 6)
    assert_allclose(path.estimator(1).predict_proba(X), pipeline.fit(X, y).predict_proba(X), 1e-3)


def test_a_constant_target_has_a_path_of_zeros(make_data):
    X, y = make_data("number")
    path = fit_path(Lasso(), X, np.full(len(y), 2.5), grid=3)
    assert_array_equal(path.coef, 0.0)
    assert_array_equal(path.intercept, 2.5)


def test_a_point_that_stops_short_says_so(make_data):
    with pytest.warns(ConvergenceWarning):
        path = fit_path(LogisticRegression(max_iter=1), *make_data("binary"), grid=[100.0])
    assert not path.certificates[0].converged


@pytest.mark.parametrize("grid", [[], 0, 0.5, [[1.0]], [-1.0], [np.nan], "auto"])
def test_a_bad_grid_is_refused(grid, make_data):
    with pytest.raises(ValueError, match="is not a grid"):
        fit_path(Lasso(), *make_data("number"), grid=grid)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (linear_model.Lasso(), "marginfit.Lasso"),
        (Lasso(penalty_factor=np.zeros(6)), "penalises no column"),
        (MAPRegressor(tune="scale"), "tune=None"),
    ],
)
def test_a_model_without_a_path_is_refused(model, message, make_data):
    with pytest.raises((TypeError, ValueError), match=message):
        fit_path(model, *make_data("number"))


def test_rare_columns_of_wide_data_do_not_lengthen_an_elastic_net_path():
    rng = np.random.default_rng(0)
    X, rare = rng.normal(size=(60, 80)), 1e-4 * rng.normal(size=(60, 200))
    y = 100.0 * X[:, 0] + rng.normal(size=60)
    grids = [fit_path(ElasticNet(), each, y, grid=3).grid for each in (X, np.hstack([X, rare]))]
    assert_allclose(*grids, rtol=1e-4)
    assert grids[0][-1] < 0.03  # where the L2 part takes about a hundredth off a weight
