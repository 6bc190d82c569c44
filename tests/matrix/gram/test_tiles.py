"""Kernel values, however they are computed or kept, against scikit-learn's."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

from marginfit.matrix.gram.stored import Stored
from marginfit.problem.kernel.functions import Kernel
from marginfit.runtime.threads import using_cores

N_ROWS = 613
SOURCES, TARGETS = np.arange(3, N_ROWS, 2), np.arange(N_ROWS)[::-1][5:].copy()


def build(name, storage, *, spread=1.0):
    random = np.random.default_rng(0)
    width = {"narrow": 7, "wide": 130, "sparse": 40, "mostly unused columns": 20_000}[storage]
    if storage in ("narrow", "wide"):
        X = random.normal(size=(N_ROWS, width)) / np.sqrt(width)
        X[0] *= 30.0
    else:
        X = sp.random_array((N_ROWS, width), density=5 / width, format="csr", rng=random)
    given = {"gamma": 0.4 * spread, "degree": 3, "coef0": 1.0}
    gram = pairwise_kernels(X, metric=name, filter_params=True, **given)
    return Kernel(name, **given).matrix(X), gram


@pytest.mark.parametrize("storage", ["narrow", "wide", "sparse", "mostly unused columns"])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "poly"])
def test_blocks_and_sums_match_and_float32_keeps_its_bound(name, storage):
    matrix, gram = build(name, storage)
    weights = np.random.default_rng(1).normal(size=len(SOURCES))
    block = gram[np.ix_(SOURCES, TARGETS)]
    with using_cores(2):
        assert_allclose(matrix.exact.block(SOURCES, TARGETS), block, rtol=1e-11, atol=1e-13)
        assert_allclose(matrix.exact.block(TARGETS, TARGETS), gram[np.ix_(TARGETS, TARGETS)], 1e-10)
        assert_allclose(matrix.exact.apply(SOURCES, weights, TARGETS), weights @ block, 1e-9, 1e-11)
        rough, bound = matrix.fast_sums(SOURCES, weights, TARGETS)
    assert matrix.fast.dtype == np.float32
    assert (np.abs(rough - weights @ block) <= bound).all()
    assert np.median(bound) < 1e-3 * np.median(np.abs(weights) @ np.abs(block))


@pytest.mark.parametrize("storage", ["narrow", "wide", "sparse"])
@pytest.mark.parametrize("name", ["rbf", "laplacian", "poly"])
def test_a_symmetric_product_matches_on_any_number_of_threads(name, storage):
    matrix, gram = build(name, storage)
    weights = np.random.default_rng(1).normal(size=len(TARGETS))
    sums = weights @ gram[np.ix_(TARGETS, TARGETS)]
    alone = matrix.exact.apply(TARGETS, weights, TARGETS)
    assert_allclose(alone, sums, 1e-9, 1e-11)
    with using_cores(3):
        assert (matrix.exact.apply(TARGETS, weights, TARGETS) == alone).all()


@pytest.mark.parametrize("spread", [1e-3, 10.0, 300.0])
def test_float32_bound_holds_for_one_source_at_any_gamma(spread):
    matrix, gram = build("rbf", "narrow", spread=spread)
    for source in (0, 1, 2):
        rough, bound = matrix.fast_sums(np.array([source]), np.array([-3.0]), TARGETS)
        assert (np.abs(rough + 3.0 * gram[source, TARGETS]) <= bound).all()


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_one_long_sparse_row_loosens_only_its_own_float32_bound(name):
    random = np.random.default_rng(0)
    X = random.random((600, 3000)) * (random.random((600, 3000)) < 0.003)
    X[:2] = random.random((2, 3000)) / 300.0
    matrix = Kernel(name, 0.3).matrix(sp.csr_array(X))
    gram, rows = pairwise_kernels(X, metric=name, gamma=0.3), np.arange(600)
    for source in (0, 2):
        rough, bound = matrix.fast_sums(np.array([source]), np.array([1.0]), rows)
        assert (np.abs(rough - gram[source]) <= bound).all()
    assert np.median(bound) < 1e-5


@pytest.mark.parametrize("name", ["rbf", "poly"])
def test_thousands_of_columns_give_the_same_values(name):
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(N_ROWS, 2100)) / 45.0, random.normal(size=len(SOURCES))
    given = {"gamma": 0.4, "degree": 3, "coef0": 1.0}
    matrix = Kernel(name, **given).matrix(X)
    gram = pairwise_kernels(X, metric=name, filter_params=True, **given)
    sums, square = weights @ gram[np.ix_(SOURCES, TARGETS)], gram[np.ix_(TARGETS, TARGETS)]
    with using_cores(2):
        assert_allclose(matrix.exact.block(TARGETS, TARGETS), square, 1e-11)
        assert_allclose(matrix.exact.apply(SOURCES, weights, TARGETS), sums, 1e-9, 1e-11)
        assert_allclose(matrix.exact.apply(TARGETS, sums, TARGETS), sums @ square, 1e-9, 1e-11)
        rough, bound = matrix.fast_sums(SOURCES, weights, TARGETS)
    assert (np.abs(rough - sums) <= bound).all()


def test_distances_survive_a_column_of_timestamps():
    X = np.random.default_rng(2).normal(size=(90, 3))
    X[:, 0] += 1.7e9 + 1e5 * (np.arange(90) % 3)
    rows = np.arange(90)
    block = Kernel("rbf", 0.5).matrix(X).exact.block(rows, rows)
    assert_allclose(block, np.exp(-0.5 * cdist(X, X, "sqeuclidean")), atol=1e-9)


@pytest.mark.parametrize("is_copy", [False, True])
def test_stored_values_match(is_copy):
    matrix, gram = build("rbf", "wide")
    rows, random = np.arange(N_ROWS), np.random.default_rng(3)
    kept = Stored.copy_of(matrix.exact, rows) if is_copy else Stored(gram)
    for n_sources, n_targets in [(50, 500), (60, 30), (200, 400), (0, 300), (41, 593), (64, 64)]:
        sources = random.choice(rows[: n_sources + 60], n_sources, replace=False)
        targets, weights = random.choice(rows, n_targets), random.normal(size=n_sources)
        block = gram[np.ix_(sources, targets)]
        assert_allclose(kept.block(sources, targets), block, atol=1e-12)
        assert_allclose(kept.apply(sources, weights, targets), weights @ block, atol=1e-11)


def test_a_stored_float32_matrix_keeps_the_bound_of_its_tiles():
    matrix, gram = build("rbf", "wide")
    kept = matrix.kept_whole(1e9, reused=True)
    weights = np.random.default_rng(1).normal(size=len(SOURCES))
    rough, bound = kept.fast_sums(SOURCES, weights, TARGETS)
    assert kept.fast is not matrix.fast
    assert (np.abs(rough - weights @ gram[np.ix_(SOURCES, TARGETS)]) <= bound).all()
