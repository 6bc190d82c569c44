"""Intervals, strata and survival curves, for tables in the shell and in Python."""

import numpy as np
import pandas as pd
import pytest
from fixtures.orchard import read, run
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.duration.hazard_regression import PHReg

import marginfit as mf

FLAGS = (
    "-t",
    "stop",
    "--event",
    "died",
    "--start",
    "from",
    "--strata",
    "site",
    "--group",
    "patient",
)
pytestmark = pytest.mark.filterwarnings("ignore:Taken as categories")


def patients(n_rows=150):
    """Those who live long enough are treated, to no effect, and then have a second row."""
    rng = np.random.default_rng(0)
    age, site = rng.normal(60, 10, n_rows), rng.choice(["007", "North", "South"], n_rows)
    end = np.ceil(rng.exponential(200 * np.exp((60 - age) / 15 - (site == "North"))))
    wait, died = np.ceil(rng.exponential(80, n_rows)), 1 * (rng.random(n_rows) < 0.8)
    each = pd.DataFrame({"patient": np.arange(n_rows) + 100, "age": age, "site": site})
    first = {"treated": 0, "from": 0.0, "stop": np.minimum(end, wait), "died": died * (end <= wait)}
    second = {"treated": 1, "from": wait, "stop": end, "died": died}
    table = pd.concat([each.assign(**first), each.assign(**second)[end > wait]])
    return table.sample(frac=1, random_state=0).reset_index(drop=True)


def test_the_shell_fits_scores_and_predicts_as_the_arrays_do(write, tmp_path):
    table, saved, page = patients(), tmp_path / "m.mfit", tmp_path / "r.html"
    X, y, site = table[["age", "treated"]], table[["from", "stop", "died"]], table["site"]
    options = "--ties", "efron", "--penalty", "none", "--tol", 1e-12, "--horizon", 60
    found = run("fit", write(table), *FLAGS, *options, "-o", saved, "--report", page, "--json")
    theirs = PHReg(y["stop"], X, y["died"], y["from"] + 0.5, site, ties="efron").fit()
    weights = {each["name"]: each["weight"] for each in found.json()["features"]}
    assert_allclose([weights["age"], weights["treated"]], theirs.params, rtol=1e-5)
    assert "within a time of 60" in page.read_text(encoding="utf-8")

    model = mf.CoxRegression(0.0, ties="efron", tol=1e-12).fit(X, y, strata=site)
    scores = run("evaluate", saved, write(table), "--json").json()["scores"]
    assert scores["concordance"] == pytest.approx(model.score(X, y, strata=site))
    new = X.assign(site=site.str.upper().str.lstrip("0"))
    curves = run("predict", saved, write(new), "--survival-at", "30,182.5").frame()
    expected = model.predict_survival(X, [30, 182.5], strata=site)
    assert_allclose(curves[["survival_30", "survival_182.5"]], expected, atol=1e-6)

    new.loc[2, "site"] = "Moon"
    refusal = run("predict", saved, write(new), "--survival-at", 30).refusal()
    assert all(words in refusal for words in ("line 4", "'Moon'", "the fit never saw"))


def test_a_table_model_is_tuned_and_explained_with_its_strata():
    X = patients()
    y, settings = X.pop("stop"), {"event": "died", "start": "from", "strata": "site", "folds": 3}
    X.loc[0, "site"] = "lone"  # which one fold's fit never sees
    model = mf.TableRegressor(**settings, penalty="l1", horizon=50).fit(X, y)
    answers, inner = np.c_[X["from"], y, X["died"]], model.model_
    encoded, site = inner.transform(X), X["site"].str.lower()
    assert model.score(X, y) == pytest.approx(inner.estimator.score(encoded, answers, strata=site))
    expected = inner.estimator.predict_survival(encoded, [50], strata=site)
    assert_allclose(model.predict_survival(X, [50]), expected)
    report = mf.explain(model, X, y)
    fitted = mf.explain(inner.estimator, encoded, answers, strata=site, horizon=50).brier_score
    assert "data" not in report.notes
    assert fitted["model"] < report.brier_score["model"] < report.brier_score["baseline"]


def test_a_saved_pipeline_gives_curves_in_the_shell(write, tmp_path):
    table = patients()
    X, y = table[["age", "treated"]], table[["from", "stop", "died"]]
    search = make_pipeline(StandardScaler(), mf.PathCV(mf.CoxRegression(), grid=[0.1], cv=2))
    mf.save(search.fit(X, y), tmp_path / "m.mfit")
    found = run("predict", tmp_path / "m.mfit", write(X), "--survival-at", 30).frame()
    assert_allclose(found[["survival_30"]], search.predict(X, survival_at=[30]))
    mf.save(mf.Ridge().fit(X, table["stop"]), tmp_path / "m.mfit")
    assert "--event" in run("predict", tmp_path / "m.mfit", write(X), "--survival-at", 3).refusal()


@pytest.mark.parametrize(("name", "n_rows"), [("from", 150), ("tstart", 10), ("entry time", 10)])
def test_intervals_with_no_start_are_refused(write, name, n_rows):
    table = patients(n_rows).rename(columns={"from": name})
    assert f"--start {name!r}" in run("fit", write(table), *FLAGS[:4]).refusal()
    with pytest.raises(ValueError, match=f"start={name!r}"):
        mf.TableRegressor(event="died").fit(table.drop(columns="stop"), table["stop"])
    assert name in read(write(table), target="stop", event="died", numeric=[name]).schema.columns


def test_features_that_are_only_small_or_so_named_are_no_start(write):
    table = patients().query("treated == 0").drop(columns="from")
    table = table.assign(
        dose=table["age"] / 100, start=table["age"], entry_year=table["age"] + 1950
    )
    assert len(read(write(table), target="stop", event="died").schema.columns) >= 5


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("from", 1e6, "is not before the row's stop"),
        ("from", None, "is not a time"),
        ("site", None, "names no stratum"),
    ],
)
def test_a_bad_cell_is_pointed_at(write, column, cell, message):
    table = patients()
    table.loc[5, column] = cell
    refusal = run("fit", write(table), *FLAGS).refusal()
    assert message in refusal
    assert "line 7" in refusal


@pytest.mark.parametrize("flags", ["--start from", "--strata site", "--ties efron", "--horizon 5"])
def test_the_flags_of_survival_need_an_event(write, flags):
    assert "--event" in run("fit", write(patients()), "-t", "stop", *flags.split()).refusal()


@pytest.mark.parametrize("prefix", ["", "P"])
def test_the_subject_of_the_intervals_is_no_feature(write, prefix):
    table = patients().drop(columns="site")
    table["clinic_id"] = table["patient"] % 25  # an identifier too, but of rows that overlap
    table["patient"] = prefix + table["patient"].astype(str)
    options = {"target": "stop", "event": "died", "start": "from"}
    assert set(read(write(table), **options).schema.columns) == {"age", "treated", "clinic_id"}
    assert "patient" in read(write(table), **options, categorical=["patient"]).schema.columns

    X = table.drop(columns=["clinic_id", "stop"])
    model = mf.TableRegressor(event="died", start="from", penalty="none").fit(X, table["stop"])
    theirs = PHReg(table["stop"], X[["age", "treated"]], X["died"], X["from"] + 0.5).fit()
    found = mf.standard_errors(model, X, table["stop"])
    assert_allclose(found["weight"], theirs.params, atol=2e-3)
    assert model.summary_["data"]["identifiers"] == ["patient"]


def test_a_list_of_strata_is_refused(write):
    refusal = run("fit", write(patients()), *FLAGS[:6], "--strata", "site,treated").refusal()
    assert "join them" in refusal


@pytest.mark.parametrize("flag", ["--strata", "--group", "--offset", "--weight"])
def test_a_second_column_does_not_replace_the_first(write, flag):
    result = run("fit", write(patients()), *FLAGS[:6], flag, "site", flag, "treated")
    assert f"{flag}: takes one column" in result.err


def test_times_as_dates_or_durations(write):
    X = patients()
    days = pd.to_timedelta(X.pop("stop"), "D")
    dated = X.assign(stop=pd.Timestamp("2020-01-01") + days)
    assert "line 2, is a date. Give the time since" in run("fit", write(dated), *FLAGS).refusal()
    model = mf.TableRegressor(event="died", start="from", penalty="none")
    with pytest.raises(ValueError, match="only 'stop' holds durations"):
        model.fit(X, days)
    X["from"] = pd.to_timedelta(X["from"], "D")
    with pytest.warns(UserWarning, match="count in seconds"):
        model.fit(X, days)
    with pytest.raises(ValueError, match="in seconds"):
        model.predict_survival(X, [pd.Timedelta(30, "D")])
    with pytest.raises(ValueError, match="Put any column of events"):
        model.fit(X, X[["age", "died"]])


def test_rows_with_no_event_are_not_scored(write, tmp_path):
    table, saved = patients(), tmp_path / "m.mfit"
    flags = *FLAGS[:3], "died=1", *FLAGS[4:], "--penalty", "none"
    run("fit", write(table), *flags, "-o", saved)
    respelled = table.assign(died=np.where(table["died"], "dead", "alive"))
    assert "Mark events with '1'" in run("evaluate", saved, write(respelled)).refusal()


def test_a_stratified_estimator_has_no_curves_in_the_shell(write, tmp_path):
    table, saved = patients(), tmp_path / "m.mfit"
    X, y = table[["age", "treated"]], table[["from", "stop", "died"]]
    mf.save(mf.CoxRegression().fit(X, y, strata=table["site"]), saved)
    assert "Predict in Python" in run("predict", saved, write(table), "--survival-at", 3).refusal()


def test_the_ratios_of_levels_say_how_to_compare_them(write, tmp_path):
    flags = *FLAGS[:6], "--penalty", "none", "--report", tmp_path / "r.html"
    assert "divide their ratios" in run("fit", write(patients()), *flags).out
    assert "divide their ratios" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "divide" not in run("fit", write(patients()), *flags, "--strata", "site").out


def test_the_baseline_with_an_offset_is_that_offset(write):
    table = patients()
    table["known"] = table["age"] / 15
    printed = run("fit", write(table), *FLAGS, "--offset", "known", "--penalty", "none").out
    assert "the baseline ranks rows by their offset" in " ".join(printed.split())
