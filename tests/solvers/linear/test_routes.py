"""Each shape of problem takes its own route through the solvers, and reaches the optimum."""

import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.linear import assert_solved, classes, objective, signal, two_classes
from numpy.testing import assert_allclose
from sklearn import linear_model

from marginfit import ElasticNet, Lasso, LinearSVC, LinearSVR, LogisticRegression, Ridge


def text(shape=(700, 3000), density=0.003):
    """Many short rows over more columns still, so that no factorisation pays."""
    X = sp.random_array(shape, density=density, format="csr", rng=0)
    return X, (X @ np.random.default_rng(0).normal(size=shape[1]) > 0.2).astype(int)


def wide():
    return two_classes(25, 300)


def three_classes():
    return classes(90, 6, 3)


ROUTES = [
    ("Newton (Cholesky)", LinearSVC(p=3), two_classes),
    ("Newton (Cholesky)", LogisticRegression(), three_classes),
    ("Newton with multipliers (Cholesky)", LinearSVC(p=1), two_classes),
    ("Newton with multipliers (Cholesky)", LinearSVR(p=1.2, epsilon=0.1), two_classes),
    ("on the rows", Ridge(), wide),
    ("on the rows", LinearSVC(p=1), wide),
    ("on the rows", LogisticRegression(), wide),
    ("SVD", Ridge(alpha=0), lambda: (np.tile(signal(40, 3)[0], 2), signal(40, 3)[1])),
    ("working sets", Lasso(alpha=0.01), wide),
    ("working sets", ElasticNet(alpha=1e-3), text),
    ("working sets", LinearSVC(p=1, penalty="l1"), wide),
    ("working sets", LogisticRegression(l1_ratio=1, C=5), wide),
    ("working sets", LogisticRegression(l1_ratio=0.5), three_classes),
    ("dual coordinate descent", LinearSVC(p=1), text),
    ("dual coordinate descent", LinearSVC(p=2.5), text),
    ("dual coordinate descent", LinearSVR(p=2, epsilon=0.1), text),
    ("conjugate gradients", LogisticRegression(), lambda: text((1200, 5000), 0.001)),
]


@pytest.mark.parametrize(
    ("route", "model", "data"), ROUTES, ids=lambda x: getattr(x, "__name__", x)
)
def test_a_route_reaches_the_optimum(route, model, data):
    X, y = data()
    assert route in model.fit(X, y).certificate_.solver
    assert_solved(model, X, y)


def test_many_classes_by_conjugate_gradients():
    X, y = classes(400, 120, 8)
    model = LogisticRegression().fit(X, y)
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y)
    assert "conjugate gradients" in model.certificate_.solver
    assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=2e-3)
    model.coef_, model.intercept_ = peer.coef_, peer.intercept_
    assert model.certificate_.dual <= objective(model, X, y) <= model.certificate_.primal + 1e-9
