"""Each storage's products equal NumPy's, on both sides of each size where its method changes."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.design import Design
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


@pytest.mark.parametrize("width", [5, 300])
def test_a_remembered_product_survives_changes_to_either_array(width):
    X = np.random.default_rng(0).normal(size=(9, width))
    matrix, weights = Dense.of(X, centre=False), np.ones(width)
    matrix.matvec(weights)[:] = 0.0  # the product as it is first found
    matrix.matvec(weights)[:] = 0.0  # and as it is remembered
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


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(7, 50), (1, 33_000), (31, 1100), (128, 600), (129, 300)])
def test_the_gram_matrix_of_centred_rows(shape, order):
    X = np.asarray(np.random.default_rng(0).normal(size=shape), order=order)
    X += (offsets := np.linspace(-1e6, 1e6, shape[1]))
    scale, centred = np.linspace(0.0, 1.0, shape[1]), X - offsets
    with using_cores(2):
        found = Dense(X, offsets).row_gram(scale)
    assert_allclose(found, centred * scale @ centred.T, atol=1e-10)


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize(
    ("shape", "is_sparse"), [((20, 7), False), ((301, 140), False), ((60, 30), True)]
)
def test_products_with_several_points(shape, is_sparse, intercept):
    random = np.random.default_rng(0)
    X = random.normal(3.0, size=shape) * (random.random(shape) < 0.3)
    matrix = Sparse.of(sp.csr_array(X), centre=True) if is_sparse else Dense.of(X, centre=True)
    whole = np.column_stack([X - matrix.offsets, np.ones((len(X), int(intercept)))])
    for columns in (np.arange(whole.shape[1]), np.arange(shape[1], whole.shape[1])):
        design, part = Design(matrix, intercept).take_columns(columns), whole[:, columns]
        for count, *scores in [(1,), (5,), (1, 3), (5, 3)]:
            weights = random.normal(size=(count, len(columns), *scores))
            duals = random.normal(size=(count, len(X), *scores))
            assert_allclose(design.matvec_each(weights), [part @ w for w in weights], atol=1e-10)
            assert_allclose(design.rmatvec_each(duals), [part.T @ b for b in duals], atol=1e-10)


def test_a_factor_that_threads_share():
    X = np.random.default_rng(0).normal(size=(1100, 1030))
    gram = X.T @ X
    with using_cores(2):
        assert_allclose(upper_factor(gram), np.linalg.cholesky(gram).T, atol=1e-10)
        gram[-3, -3] = 0.0
        assert upper_factor(gram) is None
