"""Ridge by a sketch and a rounded copy agrees with the closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model

from marginfit import Ridge
from marginfit.estimators.inputs import store
from marginfit.matrix.dense.rounded_rows import RoundedRows
from marginfit.matrix.design import Design
from marginfit.runtime.threads import using_cores
from marginfit.solvers import ranking
from marginfit.solvers.linear.conjugate_gradients.method import ConjugateGradients
from marginfit.solvers.linear.conjugate_gradients.sketch import Sketch


def table(n_rows, width=40):
    """Correlated columns far from zero, in many units; one is constant and one nearly empty."""
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, width)) + random.normal(size=(n_rows, 1))
    y = X @ random.normal(size=width) + random.normal(size=n_rows) + 7.0
    X = X * np.geomspace(1e-3, 3.0, width) + 50.0
    X[:, 3], X[:, 4] = 2.0, np.arange(n_rows) == n_rows - 1
    return X, y, random.integers(1, 4, n_rows).astype(float)


@pytest.fixture
def sketch_first(monkeypatch):
    ranked = ranking.ranked
    monkeypatch.setattr(
        ranking, "ranked", lambda *given: [ConjugateGradients(Sketch), *ranked(*given)]
    )


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(("n_rows", "fold"), [(2, 1), (63, 5), (129, 2), (12_001, 7)])
@pytest.mark.usefixtures("eight_cores")
def test_rounded_products_are_close(n_rows, fold, intercept):
    X, _, weights = table(n_rows)
    design = Design(store(X, centre=intercept), intercept)
    Z = design.dense_rows(0, n_rows) * np.sqrt(weights)[:, None]
    norms = np.linalg.norm(Z, axis=0)
    vector = np.random.default_rng(1).normal(size=len(norms)) / np.where(norms, norms, 1.0)
    with using_cores(3):
        product = RoundedRows(design, np.sqrt(weights), fold).gram_times(vector)
    assert (abs(product - Z.T @ (Z @ vector)) <= 1e-3 * norms).all()


@pytest.mark.parametrize("cores", [1, 3])
def test_the_sketch_keeps_every_length_within_a_factor(cores):
    X = table(20_000)[0]
    design = Design(store(np.delete(X, 3, axis=1), centre=True), True)
    with using_cores(cores):
        folded = RoundedRows(design, np.ones(len(X)), 20).sketch
    triangle = np.linalg.qr(design.dense_rows(0, len(X)), mode="r")
    stretches = np.linalg.svd(folded @ np.linalg.inv(triangle), compute_uv=False)
    assert 0.7 < stretches.min() < stretches.max() < 1.3


@pytest.mark.usefixtures("sketch_first")
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("tol", [1e-2, 1e-10])
@pytest.mark.parametrize("intercept", [False, True])
def test_it_encloses_the_closed_form(intercept, tol, dtype):
    X, y, weights = table(3001)
    X = (X - 50.0 * (not intercept) * (X[0] > 10.0)).astype(dtype)
    settings = {"alpha": 2.0, "fit_intercept": intercept}
    ours = Ridge(tol=tol, **settings).fit(X, y, weights)
    X = X.astype(np.float64)
    exact = linear_model.Ridge(solver="svd", **settings).fit(X, y, weights)
    value, best = (
        weights @ (y - m.predict(X)) ** 2 + 2.0 * m.coef_ @ m.coef_ for m in (ours, exact)
    )
    assert Sketch.name in ours.certificate_.solver
    assert ours.certificate_.dual <= best * (1.0 + 1e-12)
    assert value <= best * (1.0 + tol)
    assert_allclose(ours.certificate_.primal, value, rtol=1e-10)


@pytest.mark.usefixtures("sketch_first")
@pytest.mark.parametrize(("of_X", "of_y"), [(1e25, 1.0), (1e-25, 1.0), (1.0, 1e45), (1.0, 1e-50)])
def test_sizes_beyond_float32_still_converge(of_X, of_y):
    X, y, _ = table(3001)
    scaled = Ridge(alpha=of_X**2, tol=1e-10).fit(X * of_X, y * of_y)
    assert scaled.certificate_.converged
    assert_allclose(scaled.coef_ * of_X / of_y, linear_model.Ridge().fit(X, y).coef_, atol=1e-3)
