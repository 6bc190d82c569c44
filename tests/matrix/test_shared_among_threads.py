"""Work that is divided in another way once there are many threads."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from marginfit.matrix.columns import gram_of_scaled
from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.design import Design
from marginfit.matrix.sparse.matrix import Sparse
from marginfit.runtime import vectors
from marginfit.runtime.threads import using_cores


@pytest.fixture(autouse=True)
def eight_threads(eight_cores):
    with using_cores(8):
        yield


def uneven(shape):
    """With empty rows and columns, and some that are nearly full."""
    rng = np.random.default_rng(0)
    chances = np.outer(*(rng.random(side) ** 2 * (rng.random(side) < 0.9) for side in shape))
    return rng.normal(size=shape) * (rng.random(shape) < chances)


def test_a_large_gram_matrix_is_held_once():
    X = np.random.default_rng(0).normal(size=(3000, 1100))
    matrix = Dense.of(X, centre=False)
    Dense.of(X[:, :200].copy(), centre=False).gram(np.ones(len(X)), ones=False, rough=False)
    tracemalloc.start()
    gram = matrix.gram(np.ones(len(X)), ones=False, rough=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(gram, X.T @ X, atol=1e-10)
    assert peak < X.nbytes + 2 * gram.nbytes


@pytest.mark.parametrize("shape", [(6000, 200), (900, 1000)], ids=str)
@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
def test_sparse_copies_and_gram(form, shape):
    X = uneven(shape)
    matrix, columns = Sparse.of(form(X), centre=False), np.arange(3, shape[1])
    for found, expected in [(matrix.rows, sp.csr_array(X)), (matrix.columns, sp.csc_array(X))]:
        for name in ("data", "indices", "indptr"):
            assert_array_equal(getattr(found.matrix, name), getattr(expected, name))
    assert_array_equal(matrix.take_columns(columns).dense_rows(0, len(X)), X[:, columns])
    for scale in (np.linspace(1.0, 2.0, len(X)), np.arange(len(X)) % 2.0):
        values, positions, starts = matrix.scaled_columns(columns, scale)
        copy = sp.csc_array((values, positions.astype(int), starts), (len(X), len(columns)))
        assert_array_equal(copy.toarray(), X[:, columns] * scale[:, None])
        assert_allclose(matrix.gram(scale, ones=False, rough=False), X.T * scale @ X, atol=1e-11)


@pytest.mark.parametrize("form", [np.asfortranarray, np.ascontiguousarray, sp.csc_array])
def test_gram_of_columns_with_scales_of_their_own(form):
    X, scales = uneven((9000, 20)), np.random.default_rng(1).random((3, 9000))
    matrix = Sparse.of(form(X), centre=True) if form is sp.csc_array else Dense(form(X), X[0])
    design = Design(matrix, intercept=True)
    columns = [np.array([0, 5, 20]), np.array([], int), np.arange(21)]
    whole = design.dense_rows(0, len(X))
    Z = np.hstack([whole[:, own] * row[:, None] for own, row in zip(columns, scales, strict=True)])
    assert_allclose(gram_of_scaled(design, columns, scales, rough=False), Z.T @ Z, atol=1e-9)


def test_long_vectors():
    a, b, c = np.random.default_rng(0).normal(size=(3, 100_003))
    assert vectors.dot(a, b) == pytest.approx(a @ b)
    assert vectors.total(a) == pytest.approx(a.sum())
    assert vectors.count_unequal(a, np.maximum(a, b)) == np.count_nonzero(b > a)
    assert_array_equal(vectors.product(a, b), a * b)
    assert_array_equal(vectors.clipped(a, -0.5, abs(b)), np.clip(a, -0.5, abs(b)))
    assert_allclose(vectors.plus(a, 0.3, b), a + 0.3 * b, atol=1e-14)
    assert_allclose(vectors.minus_product(a, b, c), a - b * c, atol=1e-14)
    assert_array_equal(vectors.with_last_row(a, 2.0), np.append(a, 2.0))
    expected = 0.5 * a - 2.0 * b + 7.0
    vectors.update(a, 0.5, -2.0, b)
    vectors.add_constant(a, 7.0)
    assert_allclose(a, expected, atol=1e-14)
    turned = a[:99_990].reshape(99, -1).T
    assert vectors.contiguous(turned).flags.c_contiguous
    assert_array_equal(vectors.contiguous(turned), turned)
