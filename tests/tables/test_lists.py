"""A column of equally long lists of numbers is those numbers."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fixtures.orchard import run
from numpy.testing import assert_allclose

import marginfit

VECTORS = np.random.default_rng(0).normal(size=(120, 4)).astype(np.float32)
VECTORS[[0, 7, 9]] = VECTORS[20, 2] = np.nan
OTHERS = pd.DataFrame({"shop": ["a", "b", "c"] * 40})
Y = np.nansum(VECTORS * [1.0, -2.0, 0.5, 0.0], axis=1) + (OTHERS["shop"] == "a")
SPLIT = OTHERS.assign(**{f"v[{k}]": VECTORS[:, k].astype(float) for k in range(4)})


def frame(kind=np.array):
    cells = [kind(row) for row in VECTORS]
    cells[0], cells[7], cells[9] = None, np.nan, kind(VECTORS[9, :0])
    return OTHERS.assign(v=pd.Series(cells, dtype=object))


def fit(X, **options):
    return marginfit.TableRegressor(alpha=1.0, **options).fit(X, Y.to_numpy())


@pytest.fixture(scope="module")
def model():
    return fit(frame())


@pytest.mark.parametrize(
    "X",
    [
        frame(),
        frame(np.ndarray.tolist),
        frame(tuple),
        pl.DataFrame({"shop": OTHERS["shop"].tolist(), "v": VECTORS}),
    ],
)
def test_lists_give_the_model_of_their_numbers(X, model):
    expected = fit(SPLIT).predict(SPLIT)
    assert_allclose(fit(X).predict(X), expected, atol=1e-9)
    assert_allclose(model.predict(X), expected, atol=1e-9)


def test_rows_with_no_list_at_all(model):
    assert_allclose(model.predict(frame()[:1]), model.predict(frame())[:1])


def test_reasons_name_the_element(model):
    reasons = model.reasons(frame()[1:], 1)
    first = reasons[reasons["reason_1"] == "v[1]"].iloc[0]
    assert float(first["reason_1_value"]) == VECTORS[first.name, 1]


def test_ragged_lists_are_refused_unless_they_are_ignored(model):
    ragged = frame()
    ragged.at[1, "v"] = np.ones(3)
    for call in fit, model.predict:
        with pytest.raises(ValueError, match="'v' has lists of 4 numbers, but one of 3 in row 2"):
            call(ragged)
    with pytest.warns(UserWarning, match="no better than the baseline"):
        assert fit(ragged, ignore="v").summary_["data"]["set_aside"] == {"v": "by request"}


@pytest.mark.parametrize(
    ("X", "message"), [(OTHERS, "no column 'v'"), (OTHERS.assign(v=1.5), "not a list of 4 numbers")]
)
def test_new_rows_need_the_lists(model, X, message):
    with pytest.raises(ValueError, match=message):
        model.predict(X)


@pytest.mark.parametrize("in_folder", [False, True])
def test_parquet_in_the_shell(model, tmp_path, in_folder):
    table, rows = frame().assign(y=Y), tmp_path / "rows"
    if in_folder:
        rows.mkdir()
        table[:50].to_parquet(rows / "1.parquet")
        table[50:].to_parquet(rows / "2.parquet")
    else:
        table.to_parquet(rows)
    options = ["--tune-rows", 40, "--jobs", 1] if in_folder else []
    run("fit", rows, "--alpha", 1e-6, "-o", tmp_path / "model", *options)
    found = run("predict", tmp_path / "model", rows).frame()["prediction"]
    assert_allclose(found, marginfit.load(tmp_path / "model").predict(frame()))
    assert_allclose(found, Y, atol=0.3)
