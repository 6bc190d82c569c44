"""Every product of every storage, against NumPy on the centred dense array."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from marginfit.estimators.inputs import store
from marginfit.runtime.threads import using_cores

FORMS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "csr": sp.csr_array,
    "csc": sp.csc_array,
}
# The last two are large enough to be divided among threads.
SHAPES = [(1, 1), (37, 5), (9, 70), (300, 41), (20_001, 45), (45, 6001)]


@pytest.fixture(params=SHAPES, ids=str, scope="module")
def X(request):
    rng = np.random.default_rng(0)
    values = rng.normal(size=request.param) * (rng.random(request.param) < 0.6)
    values[:, 0] += 100.0
    return values.astype(np.float32).astype(np.float64)


@pytest.fixture(params=[(form, centre) for form in FORMS for centre in (False, True)], ids=str)
def pair(request, X, eight_cores):
    form, centre = request.param
    with using_cores(3):
        storage = store(FORMS[form](X), centre=centre)
        yield storage, X - storage.offsets


def assert_close(actual, expected, precision=1e-13):
    assert_allclose(actual, expected, rtol=0.0, atol=precision * max(abs(expected).max(), 100.0))


def test_products_with_vectors_and_matrices(pair):
    (storage, A), rng = pair, np.random.default_rng(1)
    for extra in [(), (3,)]:
        w, u = rng.normal(size=(A.shape[1], *extra)), rng.normal(size=(len(A), *extra)).clip(0)
        assert_close(storage.matvec(w), A @ w)
        assert_close(storage.rmatvec(u), A.T @ u, 1e-12)
        assert_close(storage.gram_diagonal(u), (A**2).T @ u)
    assert_close(storage.squares, np.array([math.fsum(column) for column in (A**2).T]))


@pytest.mark.parametrize("share_curved", [0.1, 1.0])
def test_gram(pair, share_curved):
    (storage, A), rng = pair, np.random.default_rng(2)
    storage, A = storage.take_columns(np.arange(A.shape[1])[:300]), A[:, :300]
    d = rng.random(len(A)) * (rng.random(len(A)) < share_curved)
    with_ones = np.column_stack([A, np.ones(len(A))])
    assert_close(storage.gram(d, ones=False, rough=False), A.T * d @ A)
    assert_close(storage.gram(d, ones=True, rough=False), with_ones.T * d @ with_ones)
    assert_close(storage.gram(d, ones=True, rough=True), with_ones.T * d @ with_ones, 1e-5)


def test_parts(pair):
    storage, A = pair
    columns = np.arange(0, A.shape[1], 2)
    assert_close(storage.take_columns(columns).dense_rows(0, len(A)), A[:, columns])
    if len(A) <= 300:
        scale = np.linspace(0.0, 2.0, A.shape[1])
        assert_close(storage.row_gram(scale), A * scale @ A.T)
