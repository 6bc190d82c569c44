"""Curves and pairs on a folder are those of a fit in memory."""

import numpy as np
import pandas as pd
import pytest
from fixtures.blocks import assert_same_optimum
from fixtures.orchard import run
from numpy.testing import assert_allclose

import marginfit as mf


def write(folder, kind, n):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.uniform(-3, 3, n), "b": rng.choice(["u", "v", "w"], n)})
    rows["c"] = np.where(rng.random(n) < 0.05, np.nan, rng.normal(size=n))
    score = np.sin(2.0 * rows.a) + (rows.b == "u") * rows.c.fillna(0.0)
    noisy = score + 0.4 * rng.normal(size=n)
    answers = {"number": noisy, "count": rng.poisson(np.exp(score))}
    answers |= {"class": np.where(noisy > 0, "x", "y"), "grade": pd.qcut(noisy, 3, list("xyz"))}
    rows["y"] = np.asarray(answers[kind])
    for part in range(2):
        rows.iloc[part * n // 2 : (part + 1) * n // 2].to_parquet(folder / f"{part}.parquet")
    return rows


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("number", ()),
        ("class", ()),
        ("grade", ()),
        ("count", ("--model", "poisson")),
        ("number", ("--terms", "pairs", "--penalty", "l1", "--alpha", 0.002)),
    ],
)
def test_all_rows_are_fitted_to_the_optimum(client, tmp_path, kind, flags):
    (folder := tmp_path / "rows").mkdir()
    rows, saved = write(folder, kind, 2_000), tmp_path / "m.mfit"
    quick = "--scheduler", client.scheduler.address, "--tune-rows", 600, "--folds", 2
    summary = run("fit", folder, *flags, *quick, "-o", saved, "--json").json()
    model = mf.load(saved)
    assert "b" in " ".join(summary["terms"]["pairs"])
    y = pd.factorize(rows.y, sort=True)[0] if kind in ("class", "grade") else rows.y
    assert_same_optimum(model.estimator, model.transform(rows), y)


def test_the_same_rows_give_the_same_predictions(client, tmp_path):
    (folder := tmp_path / "rows").mkdir()
    rows, saved = write(folder, "number", 500), tmp_path / "m.mfit"
    run("fit", folder, "--scheduler", client.scheduler.address, "--folds", 2, "-o", saved)
    in_memory = mf.TableRegressor(folds=2).fit(rows.drop(columns="y"), rows.y)
    assert in_memory.summary_["terms"]["kind"] == "pairs"
    assert_allclose(mf.load(saved).predict(rows), in_memory.predict(rows), atol=2e-3)
