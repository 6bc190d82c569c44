"""Each shape of problem reaches the optimum, by whichever solver the registry chooses."""

import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.linear import assert_solved, classes, objective, optimum, signal, two_classes
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone

from marginfit import (
    CoxRegression,
    ElasticNet,
    Lasso,
    LinearSVC,
    LinearSVR,
    LogisticRegression,
    Ridge,
)
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.interior_point.method import InteriorPoint
from marginfit.solvers.linear.interior_point.screened import ScreenedInteriorPoint
from marginfit.solvers.linear.solve import solve


def text(shape=(700, 3000), density=0.003):
    """Many short rows over more columns still, so that no factorisation pays."""
    X = sp.random_array(shape, density=density, format="csr", rng=0)
    return X, (X @ np.random.default_rng(0).normal(size=shape[1]) > 0.2).astype(int)


def wide():
    return two_classes(25, 300)


def three_classes():
    return classes(90, 6, 3)


CASES = [
    (LinearSVC(p=3), two_classes),
    (LogisticRegression(), three_classes),
    (LinearSVC(p=1), two_classes),
    (LinearSVR(p=1.2, epsilon=0.1), two_classes),
    (Ridge(), wide),
    (LinearSVC(p=1), wide),
    (LogisticRegression(), wide),
    (Ridge(alpha=0), lambda: (np.tile(signal(40, 3)[0], 2), signal(40, 3)[1])),
    (Lasso(alpha=0.01), wide),
    (ElasticNet(alpha=1e-3), text),
    (LinearSVC(p=1, penalty="l1"), wide),
    (LogisticRegression(l1_ratio=1, C=5), wide),
    (LogisticRegression(l1_ratio=0.5), three_classes),
    (LinearSVC(p=1), text),
    (LinearSVC(p=2.5), text),
    (LinearSVR(p=2, epsilon=0.1), text),
    (LogisticRegression(), lambda: text((1200, 5000), 0.001)),
]


@pytest.mark.parametrize(("model", "data"), CASES, ids=lambda x: getattr(x, "__name__", x))
def test_a_fit_reaches_the_optimum(model, data):
    X, y = data()
    assert_solved(model.fit(X, y), X, y)


def test_many_classes():
    X, y = classes(400, 120, 8)
    model = LogisticRegression().fit(X, y)
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=2e-3)
    model.coef_, model.intercept_ = peer.coef_, peer.intercept_
    assert model.certificate_.dual <= objective(model, X, y) <= model.certificate_.primal + 1e-9


@pytest.mark.parametrize("kind", ["softmax", "cox"])
def test_sparse_counts_take_few_steps_without_a_hessian(kind, monkeypatch):
    """Their columns are far from centred, and so all correlate."""
    monkeypatch.setattr("marginfit.solvers.tuning.MAX_FACTOR_SIDE", 0)
    rng = np.random.default_rng(0)
    X = rng.poisson(rng.uniform(0.1, 4.0, 40), (300, 40)).astype(float)
    z = X[:, :3].sum(axis=1) / 2.0 + rng.normal(size=300)
    model, y = LogisticRegression(l1_ratio=1, C=0.3), z.argsort().argsort() // 100
    if kind == "cox":
        model, y = CoxRegression(0.01, positive=True), np.c_[np.exp(-z), np.ones(300)]
    model.set_params(max_iter=60).fit(sp.csr_array(X), y)
    assert model.certificate_.converged
    monkeypatch.undo()
    assert_allclose(model.coef_, clone(model).set_params(tol=1e-10).fit(X, y).coef_, atol=5e-3)


def test_ridge_on_dependent_columns_takes_few_steps():
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(20)[rng.integers(0, 20, 2500)] for _ in range(15)])
    X[:, 0] += 1e-4 * rng.normal(size=2500)
    model = Ridge(1e-5).fit(X, X[:, 1] + rng.normal(size=2500))
    assert model.certificate_.converged
    assert model.n_iter_[0] < 8


def test_one_against_the_rest_on_dense_rows_that_are_mostly_zero():
    rng = np.random.default_rng(0)
    X = rng.random((300, 260)) * (rng.random((300, 260)) < 0.2)
    X[:, 0] += 1000.0
    y = X[:, 1:4].argmax(axis=1)
    model = LinearSVC(C=0.1).fit(X, y)
    for k, part in enumerate(model.certificate_.parts):
        alone = LinearSVC(C=0.1, tol=1e-10).fit(X, y == k)
        assert part.converged
        assert part.dual <= alone.certificate_.primal <= part.primal * (1.0 + 1e-9)
        assert_allclose(model.decision_function(X)[:, k], alone.decision_function(X), atol=5e-3)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_an_interior_point_on_the_side_of_the_rows_keeps_its_digits_at_a_kink(l1_ratio):
    X, y = text((150, 900), 0.03)
    model = LinearSVR(p=1, epsilon=0.1, C=100, penalty="elasticnet", l1_ratio=l1_ratio)
    (problem,) = model._problems(model._prepare(X, y, None))
    found = solve(problem, 1e-10, Budget(100), only=InteriorPoint.name).certificate
    assert found.converged
    assert found.primal == pytest.approx(optimum(model, X, y), rel=1e-7)


@pytest.mark.parametrize("p", [1.0, 1.5, 2.0, 3.0])
def test_a_weak_l1_penalty_with_more_columns_in_doubt_than_a_factor_holds(p, monkeypatch):
    X, y = text((120, 900), 0.03)
    monkeypatch.setattr("marginfit.solvers.tuning.MAX_FACTOR_SIDE", 120)
    model = LinearSVR(p=p, epsilon=0.1, C=100, penalty="l1")
    (problem,) = model._problems(model._prepare(X, y, None))
    found = solve(problem, 1e-6, Budget(200), only=ScreenedInteriorPoint.name).certificate
    best = optimum(model, X, y)
    assert found.converged
    assert found.dual <= best * (1.0 + 1e-12)
    assert found.primal == pytest.approx(best, rel=2e-6)
