"""A shuffle orders rows differently each time, and each must keep its target, weight and offset."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import marginfit as mf

N_ROWS = 4000
_rng = np.random.default_rng(0)
TABLE = pd.DataFrame(_rng.normal(size=(N_ROWS, 3)), columns=["a", "b", "offset"]).assign(
    key=np.arange(N_ROWS), shop=_rng.integers(20, size=N_ROWS), weight=_rng.uniform(0, 5, N_ROWS)
)
TABLE["y"] = 3.0 * TABLE["a"] + TABLE["offset"] + _rng.normal(size=N_ROWS) / TABLE["weight"]


def in_parts(table):
    return dd.from_pandas(table, npartitions=6)


def merged():
    left, right = TABLE[["key", "a", "b", "weight"]], TABLE[["key", "y", "offset"]]
    return in_parts(left).merge(in_parts(right), on="key")


def fit(rows):
    return mf.Ridge().fit(rows[["a", "b"]], rows["y"], rows["weight"], offset=rows["offset"])


def assert_as_in_memory(rows):
    model, exact = fit(rows), fit(TABLE)
    assert_allclose(model.coef_, exact.coef_, atol=1e-6)
    scores = [
        model.score(each[["a", "b"]], each["y"], each["weight"], offset=each["offset"])
        for each in (rows, TABLE)
    ]
    assert scores[0] == pytest.approx(scores[1])
    predictions = [
        np.sort(np.asarray(model.predict(each[["a", "b"]], offset=each["offset"])))
        for each in (rows, TABLE)
    ]
    assert_allclose(*predictions, atol=1e-9)


@pytest.mark.parametrize("method", ["disk", "tasks"])
@pytest.mark.parametrize(
    "shuffled",
    [merged, lambda: in_parts(TABLE).shuffle("shop"), lambda: in_parts(TABLE).set_index("shop")],
    ids=["merge", "shuffle", "set_index"],
)
def test_columns_of_one_shuffled_frame_stay_in_step(shuffled, method):
    with dask.config.set({"dataframe.shuffle.method": method}):
        assert_as_in_memory(shuffled())


@pytest.mark.parametrize(
    "split",
    [
        lambda rows: (rows[["a"]].to_dask_array(), rows["y"].to_dask_array()),
        lambda rows: (rows[["a"]], rows["y"].compute()),
        lambda rows: (rows[["a"]].persist(), rows["y"]),
    ],
    ids=["arrays", "y computed", "X persisted"],
)
def test_columns_that_were_shuffled_apart_are_refused(split):
    with pytest.raises(ValueError, match="X and y do not come from the same merge or shuffle"):
        mf.Ridge().fit(*split(merged()))


def test_a_frame_that_is_persisted_first_may_be_split_in_any_way():
    rows = merged().persist()
    model = mf.Ridge().fit(rows[["a", "b"]].to_dask_array(), rows["y"].compute())
    assert_allclose(model.coef_, mf.Ridge().fit(TABLE[["a", "b"]], TABLE["y"]).coef_, atol=1e-6)


def test_rows_in_an_unseeded_order_are_refused():
    rows = in_parts(TABLE).map_partitions(lambda part: part.sample(frac=1.0))
    with pytest.raises(ValueError, match="unseeded randomness"):
        fit(rows)


def test_a_merge_on_a_cluster_stays_in_step(client):
    assert_as_in_memory(merged())


def test_a_frame_made_of_delayed_parts_is_taken():
    parts = [dask.delayed(TABLE[start::2]) for start in range(2)]
    assert_as_in_memory(dd.from_delayed(parts, TABLE[:0]))
