"""Fits on Dask's local scheduler, which runs the same programs as a cluster."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from fixtures.blocks import (
    EVERY_ESTIMATOR,
    NAMES,
    QUANTITY,
    THREE,
    TWO,
    WEIGHTS,
    X,
    assert_same_optimum,
    dense,
    frame,
    named,
    sparse,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import marginfit as mf


@pytest.mark.parametrize("form", [dense, sparse, frame], ids=named)
@pytest.mark.parametrize(("model", "y"), EVERY_ESTIMATOR, ids=named)
def test_every_estimator_reaches_the_optimum_in_memory(model, y, form):
    assert_same_optimum(clone(model).fit(form(), y, WEIGHTS), X, y, WEIGHTS)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (mf.LinearSVC(p=1), TWO),
        (mf.LinearSVC(p=1.5, penalty="l1", class_weight="balanced"), THREE),
        (mf.LinearSVR(p=1.1, epsilon=0.1), QUANTITY),
        (mf.LogisticRegression(l1_ratio=0.5), THREE),
        (mf.LogisticRegression(C=np.inf, class_weight={"ash": 0, "birch": 2}), THREE),
        (mf.Lasso(0.05, positive=True, fit_intercept=False), QUANTITY),
        (mf.Ridge(0.0), np.column_stack([QUANTITY, TWO])),
    ],
    ids=named,
)
def test_options_reach_the_optimum_in_memory(model, y):
    blocks = dense(chunks=(250, 350))
    assert_same_optimum(clone(model).fit(blocks, dense(y, (100, 500))), X, y)


def test_unknown_chunk_sizes_and_blocks_that_a_filter_empties():
    kept = (np.arange(600) >= 50) & (X[:, 1] > -1.0)
    model = mf.LogisticRegression().fit(dense()[dense(kept)], dense(TWO)[dense(kept)])
    assert_same_optimum(model, X[kept], TWO[kept])


def test_blocks_cut_across_the_columns_and_whole_numbers():
    whole = np.round(X).astype(np.int32)
    model = mf.Ridge().fit(da.from_array(whole, chunks=(200, 4)), QUANTITY, 2.0)
    assert_same_optimum(model, whole, QUANTITY, 2.0)


@pytest.mark.parametrize("kind", ["str", "category", "object"])
def test_columns_of_one_filtered_frame_with_text_labels(kind):
    table = pd.DataFrame(X, columns=NAMES).assign(tree=THREE, weight=WEIGHTS).astype({"tree": kind})
    rows = dd.from_pandas(table, npartitions=4).query("b > -1")
    table = table.query("b > -1")
    model = mf.LogisticRegression().fit(rows[NAMES], rows["tree"], rows["weight"])
    assert_same_optimum(model, table[NAMES], table["tree"], table["weight"])
    assert_array_equal(model.classes_, ["ash", "birch", "cedar"])
    assert_array_equal(model.feature_names_in_, NAMES)
    assert model.score(rows[NAMES], rows["tree"]) == model.score(table[NAMES], table["tree"])


@pytest.mark.parametrize("y", [TWO, THREE], ids=["numbers", "text"])
def test_parquet_files_whose_target_dask_would_cut_otherwise(y, tmp_path):
    table = pd.DataFrame(X, columns=NAMES).assign(y=y)
    dd.from_pandas(table, npartitions=6).to_parquet(tmp_path)
    rows = dd.read_parquet(tmp_path)
    model = mf.LogisticRegression().fit(rows[NAMES], rows["y"])
    assert_same_optimum(model, table[NAMES], y)
    assert model.predict(rows[NAMES]).numblocks == (6,)


def test_more_columns_than_rows():
    wide = np.random.default_rng(1).normal(size=(20, 60))
    model = mf.MAPRegressor().fit(dense(wide, (5, 15)), QUANTITY[:20])
    exact = clone(model).fit(wide, QUANTITY[:20])
    assert_allclose(model.coef_covariance_, exact.coef_covariance_, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "y"), [(mf.MAPRegressor(tune="both"), QUANTITY), (mf.MAPClassifier(), THREE)]
)
def test_evidence_and_covariance_are_those_in_memory(model, y):
    model = clone(model).set_params(tol=1e-12)
    ours, exact = clone(model).fit(dense(chunks=(250, 350)), y), model.fit(X, y)
    assert ours.log_evidence_ == pytest.approx(exact.log_evidence_, rel=1e-6)
    assert_allclose(ours.coef_covariance_, exact.coef_covariance_, atol=1e-7)


@pytest.mark.parametrize(
    ("model", "y", "form"),
    [
        (mf.Lasso(), QUANTITY, sparse),
        (mf.LogisticRegression(), THREE, frame),
        (mf.LinearSVC(penalty="l1"), TWO, dense),
        (mf.MAPClassifier(), TWO, dense),
    ],
    ids=named,
)
def test_a_path_has_the_grid_and_objectives_of_one_in_memory(model, y, form):
    ours = mf.fit_path(model, form(), y, grid=3, sample_weight=WEIGHTS)
    exact = mf.fit_path(model, X, y, grid=3, sample_weight=WEIGHTS)
    assert_allclose(ours.grid, exact.grid, rtol=1e-5)
    for index in range(3):
        assert_same_optimum(ours.estimator(index), X, y, WEIGHTS)
