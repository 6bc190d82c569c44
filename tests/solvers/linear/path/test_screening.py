"""Paths of smooth losses: every point is certified, whichever columns the screening kept."""

import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.linear import classes, objective
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from marginfit import Lasso, LinearSVC, LogisticRegression, PoissonRegressor, fit_path
from marginfit.problem.linear.path import Stretch, certify_path
from marginfit.solvers import tuning
from marginfit.solvers.linear import registry
from marginfit.solvers.linear.path import screening

MODELS = [
    (LogisticRegression(l1_ratio=1.0), 2),
    (LogisticRegression(l1_ratio=0.5, positive=True), 2),
    (LogisticRegression(l1_ratio=1.0, fit_intercept=False), 3),
    (LogisticRegression(l1_ratio=0.7), 3),
    (LinearSVC(penalty="l1", p=3), 3),
    (Lasso(), 5),
]


def check(model, X, y, storage=np.asarray):
    path = fit_path(model, storage(X), y, grid=25)
    assert {each.solver for each in path.certificates} == {screening.ScreenedPath.name}
    for index in range(0, 25, 6):
        point, certificate = path.estimator(index), path.certificates[index]
        cold = clone(point).set_params(tol=1e-10).fit(X, y)
        assert certificate.converged
        assert certificate.primal == pytest.approx(objective(point, X, y), rel=1e-11)
        assert certificate.dual <= objective(cold, X, y) * (1.0 + 1e-12)


@pytest.fixture(autouse=True)
def without_the_least_squares_paths(monkeypatch):
    monkeypatch.setattr(registry, "PATH_SOLVERS", [screening.ScreenedPath()])


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(30, 400), (150, 12)])
@pytest.mark.parametrize(("model", "n_classes"), MODELS, ids=repr)
def test_each_point_is_the_optimum(model, n_classes, shape, storage):
    check(model, *classes(*shape, n_classes), storage)


def test_columns_that_the_screening_misses_are_found(monkeypatch):
    monkeypatch.setattr(tuning, "SCREENING_MARGIN", 0.999)
    monkeypatch.setattr(tuning, "FEWEST_SCREENED", 2)
    monkeypatch.setattr(tuning, "SCREENED_PER_USED", 2)
    check(LogisticRegression(l1_ratio=1.0), *classes(30, 400, 2))


def test_a_large_support_goes_to_the_other_solvers(monkeypatch):
    monkeypatch.setattr(tuning, "PATH_HESSIAN_SIDE", 0)
    check(LogisticRegression(l1_ratio=0.5), *classes(30, 400, 2))


def test_a_violation_between_the_points_whose_correlations_are_computed_is_seen():
    X, y = classes(30, 400, 2)
    model, strengths = LogisticRegression(l1_ratio=1.0), np.geomspace(6.0, 3.0, 9)
    (problem,) = model._problems(model._prepare(X, y, None))
    fits = [clone(model).set_params(C=1 / t, tol=1e-12).fit(X, y) for t in strengths]
    path = np.array([problem.join(fit.coef_[0], fit.intercept_[0]) for fit in fits])
    # The fifth point is the optimum of a model that lacks one column.
    left_out = np.arange(400) == np.abs(path[4, :-1]).argmax()
    fit = clone(fits[4]).fit(X * ~left_out, y)
    path[4] = problem.join(fit.coef_[0], fit.intercept_[0])
    path[[0, 1, 2, 3, 5, 6, 7, 8], :-1] *= ~left_out
    stretch = Stretch(strengths, np.arange(401), path, dict.fromkeys(range(9)))
    found, _ = certify_path(problem, stretch, 1e-6, "")
    for solution, fit, strength in zip(found, fits, strengths, strict=True):
        assert solution.certificate.dual <= strength * fit.certificate_.primal * (1 + 1e-12)
    assert not found[4].certificate.converged


def test_a_violator_with_a_small_threshold_is_not_crowded_out(monkeypatch):
    monkeypatch.setattr(tuning, "FEWEST_SCREENED", 20)
    random = np.random.default_rng(0)
    X, common = random.normal(size=(300, 200)), random.normal(size=300)
    X[:, :40] = common[:, None] + 0.05 * X[:, :40]
    y, factor = common + X[:, -1], np.r_[np.ones(199), 0.01]
    path = fit_path(Lasso(penalty_factor=factor), X * factor, y, grid=[0.5, 0.4])
    assert path.coef[:, -1].all()


def test_a_path_whose_objective_is_zero():
    path = fit_path(Lasso(), classes(200, 4, 2)[0], np.full(200, 3.0), grid=[1.0, 0.1])
    np.testing.assert_allclose(path.intercept, 3.0)


def test_a_path_of_groups_whose_first_point_has_no_column():
    X, y = classes(40, 12, 5)
    path = fit_path(Lasso(feature_groups=np.arange(12) // 2, fit_intercept=False), X, y, grid=4)
    assert [coef.any() for coef in path.coef] == [False, True, True, True]


@pytest.mark.parametrize("shape", [(30, 400), (150, 12)])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    MODELS,
    ids=repr,
)
@pytest.mark.parametrize("group_size", [None, 2])
def test_points_between_knots_have_true_bounds(model, n_classes, shape, group_size, monkeypatch):
    X, y = classes(*shape, n_classes)
    model = clone(model).set_params(tol=1e-2)
    if group_size and not model.positive:
        model.set_params(feature_groups=np.arange(shape[1]) // group_size)
    exact = fit_path(clone(model).set_params(tol=1e-9), X, y, grid=60)
    stretches = []

    def spy(problem, stretch, *others):
        stretches.append(stretch)
        return certify_path(problem, stretch, *others)

    monkeypatch.setattr(screening, "certify_path", spy)
    loose = fit_path(model, X, y, grid=exact.grid)
    assert any(len(each.offers) < len(each.strengths) for each in stretches)
    for certificate, best in zip(loose.certificates, exact.certificates, strict=True):
        assert certificate.converged
        assert certificate.dual <= best.primal * (1.0 + 1e-12)
        assert best.dual * (1.0 - 1e-12) <= certificate.primal <= best.primal * (1.0 + 1e-3)
    if model.feature_groups is None:
        for index in range(1, 60, 7):
            value = objective(loose.estimator(index), X, y)
            assert loose.certificates[index].primal == pytest.approx(value, rel=1e-11)


def test_a_start_that_overflows_warns_of_the_gap_alone():
    X, y = classes(40, 4, 3)
    with pytest.warns(ConvergenceWarning) as caught:
        path = fit_path(PoissonRegressor(l1_ratio=1.0, lower_bounds=500.0), X, y, grid=[1.0, 0.1])
    assert {each.category for each in caught} == {ConvergenceWarning}
    assert not any(each.converged for each in path.certificates)
