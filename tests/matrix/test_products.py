"""Each storage's products equal NumPy's, on both sides of each size where its method changes."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.sparse.matrix import Sparse
from marginfit.runtime.threads import using_cores
from marginfit.solvers.linear.direct.cholesky import upper_factor


def check(matrix, X):
    random, (n_rows, width) = np.random.default_rng(1), X.shape
    X, curvature = X - matrix.offsets, random.random(n_rows) * (random.random(n_rows) < 0.8)
    with using_cores(2):
        for trailing in [(), (1,), (2,), (7,)]:
            weights, duals = (
                random.normal(size=(width, *trailing)),
                random.normal(size=(n_rows, *trailing)),
            )
            assert_allclose(matrix.matvec(weights), X @ weights, atol=1e-10)
            assert_allclose(matrix.rmatvec(duals), X.T @ duals, atol=1e-10)
        assert_allclose(matrix.gram_diagonal(curvature), curvature @ X**2, atol=1e-10)
        for ones in (False, True):
            whole = np.column_stack([X, np.ones(n_rows)]) if ones else X
            for rough, error in ((False, 1e-10), (True, 1e-2)):
                found = matrix.gram(curvature, ones=ones, rough=rough)
                assert_allclose(found, whole.T * curvature @ whole, atol=error)
                assert_allclose(found, found.T, atol=0.0)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(50, 7), (5001, 8), (1100, 61), (301, 140)])
def test_dense(shape, order):
    X = np.asarray(np.random.default_rng(0).normal(3.0, size=shape), order=order)
    check(Dense.of(X, centre=True), X)


def test_a_large_array_has_its_norms_from_the_pass_that_centres_it():
    X = np.random.default_rng(0).normal(size=(7100, 300))
    X[:, 0], X[0, 1], X[5, 2] = 0.1, 1e12, 1e12
    X[:, 3] += 1.7e9
    with using_cores(2):
        matrix = Dense.of(X, centre=True)
    assert_allclose(matrix.squares, ((X - matrix.offsets) ** 2).sum(axis=0), rtol=1e-9)


def test_a_remembered_product_survives_changes_to_either_array():
    X = np.random.default_rng(0).normal(size=(9, 300))
    matrix, weights = Dense.of(X, centre=False), np.ones(300)
    matrix.matvec(weights)[:] = 0.0
    assert_allclose(matrix.matvec(weights), X @ weights)
    weights[0] = 2.0
    assert_allclose(matrix.matvec(weights), X @ weights)


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize("shape", [(900, 30), (200, 850)])
def test_sparse(shape, form):
    X = sp.random_array(shape, density=0.05, format=form, rng=np.random.default_rng(0))
    matrix, scale = Sparse.of(X, centre=True), np.linspace(0.0, 1.0, shape[1])
    check(matrix, X := X.toarray())
    assert_allclose(matrix.row_gram(scale), X * scale @ X.T, atol=1e-12)


def test_a_factor_that_threads_share():
    X = np.random.default_rng(0).normal(size=(1100, 1030))
    gram = X.T @ X
    with using_cores(2):
        assert_allclose(upper_factor(gram), np.linalg.cholesky(gram).T, atol=1e-10)
        gram[-3, -3] = 0.0
        assert upper_factor(gram) is None
