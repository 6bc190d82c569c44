"""Negative binomial counts, successes among trials and the relaxed lasso, for raw tables."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from fixtures.orchard import run
from numpy.testing import assert_allclose
from scipy.special import expit

import marginfit as mf


def clinics(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    age, size = rng.uniform(20, 80, n_rows), rng.choice([5, 30, 400], n_rows)
    mean = size * np.exp(0.02 * age - 2)
    visits = rng.negative_binomial(3, 3 / (3 + mean))
    cured = rng.binomial(size, expit(2 - 0.05 * age))
    return pd.DataFrame({"age": age, "size": size, "visits": visits, "cured": cured})


def test_negative_binomial_counts(write, tmp_path):
    table, flags = clinics().drop(columns="cured"), ["--exposure", "size", "--penalty", "none"]
    files = ["-o", tmp_path / "m", "--report", tmp_path / "r.html"]
    found = run(
        "fit", write(table), "--model", "negative-binomial", *flags, *files, "--json"
    ).json()
    right = smf.negativebinomial("visits ~ age", table, exposure=table["size"]).fit(disp=0)
    assert 1 / found["model"]["parameters"]["theta"] == pytest.approx(right.params["alpha"], 1e-3)
    assert found["features"][0]["rate_ratio"] == pytest.approx(np.exp(right.params["age"]), 1e-4)
    new = clinics(3000, seed=1)
    ends = run("predict", tmp_path / "m", write(new), "--interval", 0.9).frame()
    assert new["visits"].between(ends["lower"], ends["upper"]).mean() == pytest.approx(
        0.9, abs=0.04
    )


def test_successes_among_trials(write, tmp_path):
    table, flags = clinics().drop(columns="visits"), ["--trials", "size", "--penalty", "none"]
    table.loc[3, ["size", "cured"]] = 0
    files = ["-o", tmp_path / "m", "--report", tmp_path / "r.html"]
    found = run("fit", write(table), *flags, *files, "--json").json()
    formula, used = "cured + I(size - cured) ~ age", table.drop(index=3)
    right = smf.glm(formula, used, family=sm.families.Binomial()).fit()
    assert found["features"][0]["odds_ratio"] == pytest.approx(np.exp(right.params["age"]), 1e-4)
    scores = run("evaluate", tmp_path / "m", write(table), "--json").json()["scores"]
    assert scores["mean_deviance"] == pytest.approx(right.deviance / table["size"].sum())
    model = mf.load(tmp_path / "m")
    assert_allclose(model.predict(used[["age"]]), right.fittedvalues, rtol=1e-3)
    errors = mf.standard_errors(model, table, table["cured"])["standard_error"]
    assert_allclose(errors, right.bse.iloc[::-1], rtol=1e-3)
    new = clinics(3000, seed=1)
    ends = run("predict", tmp_path / "m", write(new), "--interval", 0.9).frame()
    is_covered = (new["cured"] / new["size"]).between(ends["lower"], ends["upper"])
    assert_allclose(is_covered.groupby(new["size"]).mean(), 0.9, atol=0.05)


def test_trials_from_a_folder_and_from_python(tmp_path):
    table = clinics().drop(columns="visits")
    (tmp_path / "parts").mkdir()
    for k in range(2):
        table[k::2].to_parquet(tmp_path / "parts" / f"{k}.parquet", index=False)
    run("fit", tmp_path / "parts", "--trials", "size", "--alpha", 0.01, "-o", tmp_path / "m")
    X, y = table.drop(columns="cured"), table["cured"]
    model = mf.TableRegressor(trials="size", alpha=0.01).fit(X, y)
    assert_allclose(mf.load(tmp_path / "m").predict(X), model.predict(X), rtol=1e-3)
    given = model.model_.transform(X), y / X["size"], X["size"]
    assert model.score(X, y) == pytest.approx(model.model_.estimator.score(*given))


@pytest.mark.parametrize(
    ("cured", "flags", "words"),
    [
        (1000, "--trials size", "line 9.*more successes than trials"),
        (0.5, "--trials size", "line 9.*--model binomial --weight 'size'"),
        (1, "--model binomial", "not a share.*--trials"),
        (1, "--trials size --weight age", "leave out --weight"),
        (1, "--trials size --model poisson", "--trials is for --model binomial"),
        (1, "--trials size --relax --penalty l1 --terms curves", "not go with --relax"),
        (1, "--trials size --relax", "--relax goes with --penalty l1"),
    ],
)
def test_refusals(write, cured, flags, words):
    table = clinics(40).astype(float)
    table.loc[7, "cured"] = cured
    assert re.search(words, run("fit", write(table), *flags.split()).refusal())


def test_relax_keeps_fewer_columns_and_shrinks_them_less(write, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100, 40))).add_prefix("x")
    table["y"] = table["x0"] + table["x1"] + rng.normal(size=100)
    words = "fit", write(table), "--penalty", "l1", "--json"
    plain, relaxed = run(*words).json(), run(*words, "--relax", "--report", tmp_path / "r").json()
    assert relaxed["model"]["parameters"]["blend"] < 1
    assert relaxed["certificate"]["converged"]
    assert relaxed["certificate"]["problem"] == "relaxed"
    assert "blends an L1 fit with its refit" in (tmp_path / "r").read_text()
    assert relaxed["model"]["weights_kept"] < plain["model"]["weights_kept"]
    assert relaxed["features"][0]["weight"] > plain["features"][0]["weight"]
