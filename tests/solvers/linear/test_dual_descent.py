import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.linear import optimum
from sklearn.preprocessing import normalize

from marginfit import LinearSVC, LinearSVR
from marginfit.solvers import ranking
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.dual_descent.method import DualDescent


def near_duplicates():
    """Each row has a copy that differs a little and has another target."""
    rng = np.random.default_rng(0)
    rows = normalize(sp.random_array((60, 500), density=0.03, rng=rng))
    changes = normalize(sp.random_array((60, 500), density=0.02, rng=rng))
    return sp.vstack([rows, rows + 0.03 * changes], format="csr"), rng.normal(size=120)


@pytest.mark.parametrize(("is_dense", "l1_ratio"), [(False, 0.0), (True, 0.0), (False, 0.5)])
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(("p", "epsilon"), [(1, 0.0), (1, 0.2), (1.5, 0.1), (2, 0.0)])
def test_momentum_solves_near_duplicate_rows_in_few_epochs(
    p, epsilon, fit_intercept, is_dense, l1_ratio, monkeypatch
):
    monkeypatch.setattr(ranking, "ranked", lambda *_: [DualDescent()])
    (X, y), C = near_duplicates(), 1000.0
    model = LinearSVR(C=C, p=p, epsilon=epsilon, fit_intercept=fit_intercept, max_iter=250)
    model.set_params(penalty="elasticnet", l1_ratio=l1_ratio)
    certificate = model.fit(X.toarray() if is_dense else X, y).certificate_

    w, b = cp.Variable(X.shape[1]), cp.Variable() if fit_intercept else 0.0
    slacks = cp.pos(cp.abs(y - X @ w - b) - epsilon)
    penalty = (1 - l1_ratio) * cp.sum_squares(w) / 2 + l1_ratio * cp.norm1(w)
    objective = penalty + C * cp.sum(cp.power(slacks, p))
    best = cp.Problem(cp.Minimize(objective)).solve(cp.CLARABEL)
    assert certificate.converged
    assert certificate.dual <= best * (1 + 1e-8)
    assert certificate.primal == pytest.approx(best, rel=2e-6)


def test_momentum_leaves_the_estimate_of_the_gap_finite(monkeypatch):
    monkeypatch.setattr(ranking, "ranked", lambda *_: [DualDescent()])
    monkeypatch.setattr(Budget, "show", lambda _, gap: gaps.append(gap))
    X, gaps = np.random.default_rng(0).normal(size=(300, 40)), []
    assert LinearSVC(p=2).fit(X, X[:, 0] > 0).certificate_.converged
    assert len(gaps) > 30
    assert np.isfinite(gaps).all()


@pytest.mark.parametrize(("p", "tol"), [(1, 1e-6), (2, 1e-6), (1, 1e-10)])
def test_rows_too_large_for_the_cache_give_the_optimum_for_their_exact_values(p, tol, monkeypatch):
    monkeypatch.setattr(ranking, "ranked", lambda *_: [DualDescent()])
    monkeypatch.setattr("marginfit.matrix.dense.matrix._CACHED_ARRAY", 0)
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 40)), rng.integers(0, 2, 200)
    model = LinearSVC(C=0.01, p=p, tol=tol, max_iter=250)
    best, certificate = optimum(model, X, y), model.fit(X + 1e4, y).certificate_
    assert certificate.converged
    assert certificate.dual <= best * (1 + 1e-8)
    assert certificate.primal == pytest.approx(best, rel=2e-6)
