"""A cell means at ``predict`` what it meant at ``fit``.

Each model here predicts the number in its one column, so a prediction shows how a cell was read.
"""

import datetime
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from fixtures.orchard import run
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

import marginfit
from marginfit.io import read_libsvm

AMOUNTS = 137.5 * np.arange(40)
SWAPPED = str.maketrans(",.", ".,")
WAYS = {
    "plain": "{}".format,
    "thousands commas": "{:,}".format,
    "decimal commas": lambda x: str(x).translate(SWAPPED),
    "thousands points": lambda x: f"{x:,}".translate(SWAPPED),
    "percent": lambda x: f"{100 * x}%",
    "dollars": lambda x: f" US${x:,.2f} " if x else " US$ -   ",
    "accounts": lambda x: f" {x:,.2f} " if x else " -   ",
    "durations": lambda x: str(pd.Timedelta(seconds=x)),
}


@pytest.fixture
def fit(tmp_path):
    def fitted(cells, *flags, values=AMOUNTS, kind="csv"):
        frame = pd.DataFrame({"x": cells, "y": values})
        getattr(frame, f"to_{kind}")(tmp_path / f"rows.{kind}", index=False)
        flags = "--task", "regression", "--penalty", "none", "-o", tmp_path / "m", *flags
        run("fit", tmp_path / f"rows.{kind}", *flags, "--json").json()
        return tmp_path / "m"

    return fitted


@pytest.fixture
def predict(write):
    return lambda model, cells, *flags, **layout: run(
        "predict", model, write(pd.DataFrame({"k": "a", "x": cells}), **layout), *flags
    )


def as_version_1(path):
    """Without what version 2 added."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"]) | {"version": 1}
    del document["model"]["parameters"]["schema"]["parameters"]["formats"]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("way", "cells", "expected", "warning"),
    [
        ("thousands commas", ["1,234", "1.234"], [1234, 1.234], ""),
        ("thousands points", ["1,234", "1.234"], [1.234, 1234], ""),
        ("decimal commas", ["1.234"], [1234], ""),
        ("thousands points", ["1,234.5", "7"], [1234.5, 7], ""),
        ("plain", ["1,234", "2,5"], [1.234, 2.5], "unlike training"),
        ("percent", ["25%", "(5%)"], [0.25, -0.05], ""),
        ("percent", ["0.25", "30%"], [0.25, 0.3], "'0.25' in column 'x', line 2, has no % sign"),
        (
            "dollars",
            ["$1,200", "US$ -", "-", "($5)", "-US$ 3", "$(.5)"],
            [1200, 0, 0, -5, -3, -0.5],
            "",
        ),
        ("accounts", ["-", "12,34,567"], [0, 1234567], ""),
        ("plain", ["-", "1"], [np.median(AMOUNTS), 1], ""),
        ("durations", ["0:01:40", "1 day, 0:00:01", "2 days"], [100, 86401, 172800], ""),
        ("durations", ["90"], [90], "read as seconds"),
    ],
)
def test_cells_are_read_as_in_training(fit, predict, way, cells, expected, warning):
    # A target that is never negative would have its predictions stop at 0.
    outcome = predict(fit(list(map(WAYS[way], AMOUNTS)), values=AMOUNTS - 100), cells)
    assert_allclose(outcome.frame().prediction + 100, expected, rtol=1e-6, atol=1e-6)
    assert warning in outcome.err
    assert bool(outcome.err) == bool(warning)


@pytest.mark.parametrize(
    ("way", "cells", "cause"),
    [
        ("thousands commas", ["1,234", "2,5"], "'1,234' in column 'x', line 2, may mark"),
        ("plain", ["1.234", "2,5"], "'1.234' in column 'x', line 2, may mark"),
        ("plain", ["0.5", "25%"], "'25%' in column 'x', line 3, differs from its column"),
        ("percent", ["25", "30%"], "'25' in column 'x', line 2, differs from its column"),
        ("dollars", ["€5"], "'€5' in column 'x'"),
    ],
)
def test_a_cell_that_contradicts_training_is_not_guessed_at(fit, predict, way, cells, cause):
    assert cause in predict(fit(list(map(WAYS[way], AMOUNTS))), cells).refusal()


def test_a_percentage_among_fractions_is_one_more(fit, predict):
    outcome = predict(fit(AMOUNTS / 1e4, values=AMOUNTS / 1e4), ["0.5", "25%"])
    assert_allclose(outcome.frame().prediction, [0.5, 0.25], rtol=1e-6)
    assert "'25%' in column 'x', line 3, has a % sign" in outcome.err


def test_a_flag_is_stored_and_can_be_overruled(fit, predict):
    model = fit(
        [f"1.{100 + k * k // 2}" for k in range(40)],
        "--decimal",
        "comma",
        values=1100 + np.arange(40) ** 2 // 2,
    )
    assert_allclose(marginfit.load(model).predict(pd.DataFrame({"x": ["2.500"]})), 2500)
    assert_allclose(
        marginfit.load(model).predict(pd.DataFrame({"x": [2.125, "2.125"]})),
        [2.125, 2125],
        rtol=1e-6,
    )
    assert_allclose(predict(model, ["2.500"], sep=";").frame().prediction, 2500)
    assert_allclose(
        predict(model, ["2.500"], "--decimal", "point").frame().prediction, 2.5, rtol=1e-6
    )


def test_the_target_is_read_as_in_training(fit, write):
    model = fit(AMOUNTS, values=list(map(WAYS["thousands points"], AMOUNTS)))
    for name in ("y", "other"):
        path = write(pd.DataFrame({"x": [1234, 2000], name: ["1.234", "2.000"]}))
        assert run("evaluate", model, path, "-t", name, "--json").json()["scores"]["mae"] < 1e-6


@pytest.mark.parametrize("flags", [(), ("--categorical", "x")])
def test_durations_have_one_unit(fit, flags, tmp_path):
    seconds = np.resize([60, 3600, 90_000], 42)
    waits = pd.to_timedelta(seconds, unit="s")
    model = fit(waits.as_unit("ns"), *flags, values=seconds, kind="parquet")
    for unit in ("s", "ms", "us"):
        found = marginfit.load(model).predict(pd.DataFrame({"x": waits.as_unit(unit)}))
        assert_allclose(found, seconds, rtol=1e-6)


def test_durations_in_a_workbook(fit, tmp_path):
    book = openpyxl.Workbook()
    for cell in ("x", datetime.timedelta(minutes=2), datetime.timedelta(hours=30)):
        book.active.append([cell])
    book.save(tmp_path / "new.xlsx")
    model = fit(pd.to_timedelta(AMOUNTS, unit="s"), kind="parquet")
    assert_allclose(run("predict", model, tmp_path / "new.xlsx").frame().prediction, [120, 108_000])


def test_durations_are_refused_where_training_had_numbers(fit):
    with pytest.raises(ValueError, match="has durations in column 'x'"):
        marginfit.load(fit(AMOUNTS)).predict(pd.DataFrame({"x": pd.to_timedelta([1], unit="s")}))


@pytest.mark.parametrize("flags", [(), ("--categorical", "x")])
@pytest.mark.parametrize("codes", [["1", "01", "001"], ["07", "7", "1" * 30, "1" * 29 + "2"]])
def test_codes_that_differ_in_any_digit_stay_apart(fit, predict, codes, flags):
    model = fit(np.resize(codes, 36), *flags, values=np.resize(np.arange(len(codes)), 36))
    assert_allclose(predict(model, codes).frame().prediction, range(len(codes)), atol=1e-6)
    assert "not seen in training" in predict(model, ["0001", "007"]).err


def test_a_code_that_lost_its_zeros_is_found_if_only_one_fits(fit):
    model = fit(["007", "012"] * 20, "--categorical", "x", values=[1, 2] * 20)
    assert_allclose(marginfit.load(model).predict(pd.DataFrame({"x": [7, 12]})), [1, 2])


def test_classes_that_differ_in_leading_zeros(write, tmp_path):
    frame = pd.DataFrame({"x": AMOUNTS, "y": ["01"] * 20 + ["1"] * 20})
    assert run("fit", write(frame), "-p", 2, "-C", 9, "-o", tmp_path / "m").status == 0
    assert_array_equal(marginfit.load(tmp_path / "m").predict(frame), frame.y)


def test_a_version_1_model_reads_cells_as_it_did(fit, predict):
    model = as_version_1(fit(list(map(WAYS["dollars"], AMOUNTS))))
    outcome = predict(model, ["-", "$2,5", "1,234"])
    assert_allclose(outcome.frame().prediction, [np.median(AMOUNTS), 2.5, 1.234], rtol=1e-6)
    assert "may mark decimals" in predict(model, ["1,234"]).refusal()
    marginfit.save(marginfit.load(model), model)
    with pytest.warns(UserWarning, match="knows no unit for them, and reads ms"):
        ticks = marginfit.load(model).predict(pd.DataFrame({"x": np.array([5], "timedelta64[ms]")}))
    assert_allclose(ticks, 5, rtol=1e-6)


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm_columns_do_not_shift(tmp_path, zero_based):
    def dump(name, X, zero_based=zero_based):
        dump_svmlight_file(X, X @ weights, str(tmp_path / name), zero_based=zero_based)
        return tmp_path / name

    weights, X = [1.0, 10.0, 100.0, 1000.0], np.random.default_rng(0).integers(0, 4, (40, 4))
    train, inner = dump("train", X), dump("inner", np.array([[0, 2, 3, 0]]))
    marginfit.save(marginfit.Ridge(alpha=0).fit(*read_libsvm(train)), bare := tmp_path / "bare")
    outcome = run("predict", bare, train)
    assert_allclose(outcome.frame().prediction, X @ weights, atol=1e-6)
    assert not outcome.err
    assert "--first-index" in run("predict", bare, inner).err
    told = "--first-index", int(not zero_based)
    assert_allclose(run("predict", bare, inner, *told).frame().prediction, 320)

    model = tmp_path / "m"
    assert run("fit", train, "--alpha", 0, "-o", model).status == 0
    assert_allclose(run("predict", model, inner).frame().prediction, 320)
    for matrix in (read_libsvm(inner)[0], read_libsvm(inner, 4)[0], [[0, 2, 3, 0]]):
        assert_allclose(marginfit.load(model).predict(matrix), 320)
    other = dump("other", X, not zero_based)
    assert "--first-index" in run("predict", model, other).err
    found = run("predict", model, other, "--first-index", int(zero_based)).frame().prediction
    assert_allclose(found, X @ weights, atol=1e-6)
