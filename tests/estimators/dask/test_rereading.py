"""An X that is too large to hold is made again, block by block, at each pass."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.blocks import (
    EVERY_ESTIMATOR,
    THREE,
    WEIGHTS,
    X,
    assert_same_optimum,
    dense,
    logistic_objective,
    named,
    sparse,
)
from sklearn.base import clone

import marginfit as mf

N_BLOCKS, HEIGHT = 10, 20_000


@pytest.fixture(scope="module")
def tall():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(N_BLOCKS * HEIGHT, 3)) + np.array([0.0, 5.0, -2.0])
    return X, (X @ [1.0, -0.5, 0.0] + rng.logistic(size=len(X)) > -2.0).astype(int)


def watched(X, change=lambda block, count: block):
    """X in blocks, and a list that gains an entry whenever one of them is made."""
    made = []

    def make(block):
        made.append(len(block))
        return change(block, len(made))

    return dense(X, (HEIGHT,) * N_BLOCKS).map_blocks(make, meta=X[:0]), made


@pytest.mark.parametrize(
    ("model", "y"), [*EVERY_ESTIMATOR, (mf.LogisticRegression(), THREE)], ids=named
)
def test_every_estimator_reaches_the_optimum_in_memory(model, y, memory_for):
    memory_for(0)
    assert_same_optimum(clone(model).fit(sparse(), y, WEIGHTS), X, y, WEIGHTS)


def test_an_x_that_fits_is_made_once(tall):
    blocks, made = watched(tall[0])
    mf.LogisticRegression().fit(blocks, tall[1])
    assert len(made) <= N_BLOCKS + 1  # the first block is measured beforehand


def test_a_start_from_a_sample_leaves_few_passes(tall, memory_for):
    X, y = tall
    memory_for(X.nbytes / 5)
    blocks, made = watched(X)
    model = mf.LogisticRegression().fit(blocks, y)
    assert_same_optimum(model, X, y)
    assert model.certificate_.primal == pytest.approx(logistic_objective(model, X, y), rel=1e-12)
    assert len(made) == 2 * N_BLOCKS + 2  # one block is measured, and one is the sample


def test_least_squares_takes_two_passes(tall, memory_for):
    X, y = tall
    memory_for(0)
    blocks, made = watched(X)
    assert_same_optimum(mf.Ridge().fit(blocks, y), X, y)
    assert len(made) == 2 * N_BLOCKS + 1


def test_each_further_newton_step_takes_one_pass(tall, memory_for):
    X, y = tall
    memory_for(X.nbytes / 5)
    blocks, made = watched(X)
    model = mf.LogisticRegression(tol=1e-13).fit(blocks, y)
    assert model.certificate_.converged
    assert len(made) <= (2 * model.n_iter_[0] + 1) * N_BLOCKS + 2


@pytest.mark.parametrize("model", [mf.LogisticRegression(), mf.Ridge(), mf.Lasso()], ids=named)
@pytest.mark.parametrize("row", [5, 4 * HEIGHT + 1, 7 * HEIGHT + 5])
def test_a_gap_in_any_block_is_named(model, row, tall, memory_for):
    X, y = tall[0].copy(), tall[1]
    X[row, 1] = np.nan
    memory_for(X.nbytes / 5)
    with pytest.raises(ValueError, match=r"NaN \(see column 1\)"):
        clone(model).fit(watched(X)[0], y)


@pytest.mark.parametrize(
    "model", [mf.LogisticRegression(), mf.Ridge(0.0), mf.Lasso(0.01)], ids=named
)
def test_a_first_block_unlike_the_others_still_gives_the_optimum(model, tall, memory_for):
    X, y = tall[0].copy(), tall[1]
    X[:, 0] += 1e9 + 1e4 * np.arange(len(X))  # as a time stamp does
    X[:HEIGHT, 2] = 0.0
    memory_for(X.nbytes / 5)
    assert_same_optimum(clone(model).fit(watched(X)[0], y), X, y)


@pytest.mark.parametrize("model", [mf.LogisticRegression(), mf.LinearSVC(penalty="l1")], ids=named)
def test_rows_sorted_by_class_leave_the_sample_with_one(model, tall, memory_for):
    X, y = (values[np.argsort(tall[1])] for values in tall)
    memory_for(X.nbytes / 5)
    assert_same_optimum(clone(model).fit(watched(X)[0], y), X, y)


def test_blocks_that_change_between_passes_get_no_certificate(tall, memory_for):
    memory_for(0)
    blocks, _ = watched(tall[0], lambda block, count: block[::-1] if count > 15 else block)
    with pytest.raises(ValueError, match="changed between two passes"):
        mf.LogisticRegression().fit(blocks, tall[1])


def test_scaling_by_constants_does_not_force_x_into_memory(tall, memory_for):
    X, y = tall
    memory_for(0)
    blocks, made = watched(X)
    model = mf.Ridge().fit(blocks / X.std(axis=0), y)
    assert_same_optimum(model, X / X.std(axis=0), y)
    assert len(made) >= 2 * N_BLOCKS


def test_blocks_that_share_work_do_it_once(tall, memory_for):
    X, y = tall
    memory_for(0)
    blocks, made = watched(X)
    model = mf.Ridge().fit(blocks / blocks.std(axis=0), y)
    assert_same_optimum(model, X / X.std(axis=0), y)
    assert len(made) == N_BLOCKS


def test_a_path_with_unpenalised_columns_has_the_grid_of_one_in_memory(tall, memory_for):
    X, y = (part[: N_BLOCKS * 100] for part in tall)
    memory_for(0)
    model = mf.LogisticRegression(l1_ratio=1.0, penalty_factor=[0, 0, 1])
    path = mf.fit_path(model, dense(X, (100,) * N_BLOCKS), y, grid=2)
    assert path.grid == pytest.approx(mf.fit_path(model, X, y, grid=2).grid, rel=1e-4)
    assert_same_optimum(path.estimator(1), X, y)


@pytest.mark.parametrize(
    "model", [mf.LinearSVR(), mf.LinearSVC(p=1, C=30), mf.LinearSVC(p=1, penalty="l1")], ids=named
)
def test_a_fit_of_many_steps_reaches_the_optimum(model, tall, memory_for):
    X, y = (part[:600] for part in tall)
    memory_for(0)
    assert_same_optimum(clone(model).fit(dense(X, (200,) * 3), y), X, y)


def test_sparse_blocks_after_a_dense_one_keep_their_zeros(tall, memory_for):
    X, y = tall[0][:900].copy(), tall[1][:900]
    X[300::2, 1] = 0.0
    later = dense(X[300:], (300, 300)).map_blocks(sp.csr_array, meta=X[:0])
    memory_for(0)
    model = mf.Ridge().fit(da.concatenate([dense(X[:300], (300,)), later]), y)
    assert_same_optimum(model, X, y)
