"""One-hot columns stored by their levels give what the same matrix gives as a dense array."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.base import clone

import marginfit as mf
from marginfit.estimators.inputs import store
from marginfit.matrix.categorical import matrix as module
from marginfit.matrix.categorical.matrix import Categorical, as_categorical

rng = np.random.default_rng(0)
N = 1000
HOT = [np.eye(width)[rng.integers(width, size=N)] for width in (3, 40, 5)]
# The last block lacks a level, as after drop="first", and one level never occurs.
ONES = np.column_stack([HOT[0], HOT[1], np.zeros(N), HOT[2][:, 1:]])
MIXED = np.column_stack([rng.normal(size=N) + 1e3, ONES, rng.poisson(1.0, N)])
COUNTS = rng.poisson(np.exp(ONES @ rng.normal(size=ONES.shape[1]) / 2))


@pytest.fixture(autouse=True)
def _however_small(monkeypatch):
    monkeypatch.setattr(module, "_FEWEST_ENTRIES", 0)
    monkeypatch.setattr(module, "_FEWEST_COLUMNS", 0)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("X", [ONES, MIXED], ids=["ones", "mixed"])
def test_products(X, kind):
    whole = as_categorical(store(kind(X), centre=True))
    columns, d = np.arange(1, X.shape[1], 2), rng.random(N) * (rng.random(N) < 0.8)
    X = X - whole.offsets
    for matrix, A in ((whole, X), (whole.take_columns(columns), X[:, columns])):
        assert isinstance(matrix, Categorical)
        W, B, ones = rng.normal(size=(A.shape[1], 2)), rng.normal(size=(N, 2)), np.ones((N, 1))
        for w, b in ((W, B), (W[:, 0].copy(), B[:, 0].copy()), (W, np.asfortranarray(B))):
            assert_allclose(matrix.matvec(w), A @ w, atol=1e-9)
            assert_allclose(matrix.rmatvec(b), A.T @ b, atol=1e-9)
        for full in (A, np.hstack([A, ones])):
            gram = matrix.gram(d, ones=full is not A, rough=False)
            assert_allclose(gram, full.T @ (d[:, None] * full), atol=1e-9)
        assert_allclose(matrix.squares, (A**2).sum(axis=0))
        assert_allclose(matrix.dense_rows(3, 9), A[3:9])


def test_other_sparse_data_is_left_alone():
    X = sp.random_array((N, 60), density=0.1, format="csr", rng=0)
    assert not isinstance(as_categorical(store(X, centre=True)), Categorical)


@pytest.mark.parametrize(
    "model",
    [
        mf.PoissonRegressor(alpha=1e-3),
        mf.PoissonRegressor(alpha=1e-3, fit_intercept=False),
        mf.PoissonRegressor(alpha=0.0),
        mf.PoissonRegressor(alpha=1e-2, l1_ratio=1.0),
        mf.LinearSVR(),
        mf.Ridge(),
    ],
    ids=str,
)
def test_fits(model):
    stored, dense = (clone(model).fit(X, COUNTS) for X in (sp.csr_array(MIXED), MIXED))
    assert stored.certificate_.dual <= dense.certificate_.primal * (1 + 1e-12)
    assert stored.certificate_.primal == pytest.approx(dense.certificate_.primal, rel=2e-6)


def test_a_path():
    model = mf.PoissonRegressor(l1_ratio=1.0)
    paths = [mf.fit_path(model, X, COUNTS, grid=8) for X in (sp.csc_array(ONES), ONES)]
    assert_allclose(*([each.primal for each in path.certificates] for path in paths), rtol=2e-6)
