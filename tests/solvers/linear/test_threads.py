"""Solvers that take other steps on several threads reach the same optimum, repeatably."""

import numpy as np
import pytest
import scipy.sparse as sp

from marginfit import ElasticNet, LinearSVC, LinearSVR, LogisticRegression

pytestmark = pytest.mark.usefixtures("eight_cores")


def check_against_one_thread(model, X, y):
    serial = model.set_params(n_jobs=1).fit(X, y).certificate_
    coef = model.set_params(n_jobs=4).fit(X, y).coef_
    assert model.certificate_.converged
    assert model.certificate_.primal == pytest.approx(serial.primal, rel=2 * model.tol)
    assert np.array_equal(model.fit(X, y).coef_, coef)


@pytest.mark.parametrize(
    "model", [LinearSVC(C=0.01, p=1), LinearSVR(C=0.001, epsilon=0.9)], ids=str
)
def test_many_dense_rows_that_rest(model):
    rng = np.random.default_rng(0)
    y = rng.choice([-1.0, 1.0], 6000)
    check_against_one_thread(model, rng.normal(size=(6000, 500)) + 0.1 * y[:, None], y)


@pytest.mark.parametrize("share_in_common", [0.0, 0.9])
def test_many_sparse_columns_in_use(share_in_common):
    """Threads that move correlated columns overshoot, and their sweep must be undone."""
    rng = np.random.default_rng(0)
    X = sp.random_array((3000, 2400), density=0.1, rng=rng, format="csr")
    X += sp.vstack([np.ones((30, 2400)) * 30.0 * share_in_common, sp.csr_array((2970, 2400))])
    model = ElasticNet(alpha=0.02, penalty_factor=rng.uniform(1.0, 2.0, 2400))
    check_against_one_thread(model, X, X @ rng.normal(size=2400))


def test_a_preconditioner_for_each_class():
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=3000)
    X = rng.normal(size=(3000, 200)) + 0.2 * rng.normal(size=(6, 200))[y]
    check_against_one_thread(LogisticRegression(), X, y)
