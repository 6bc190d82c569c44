"""Counts, amounts, quantiles and survival from the shell."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from fixtures.orchard import read, run
from numpy.testing import assert_allclose
from sklearn import metrics

import marginfit

OTHERS = ["claims", "cost", "years", "days", "status", "known"]


def policies(n_rows=400):
    rng = np.random.default_rng(0)
    age, region = rng.uniform(18, 80, n_rows), rng.choice(["north", "south", "east"], n_rows)
    years = rng.uniform(0.1, 3.0, n_rows)
    rate = np.exp(1.0 - 0.02 * age + 0.8 * (region == "south"))
    claims = rng.poisson(rate * years)
    columns = {
        "age": age,
        "region": region,
        "colour": rng.choice(["red", "green", "blue", "grey"], n_rows),
        "miles": np.where(np.arange(n_rows) % 20 == 0, np.nan, rng.normal(size=n_rows)),
        "claims": claims,
        "cost": claims * rng.gamma(5.0, 100.0, n_rows),
        "years": years,
        "days": rng.exponential(100.0 / rate),
        "status": rng.choice(["lapsed", "lapsed", "active"], n_rows),
        "known": np.log(years),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("flags", ["--model poisson", "--quantile 0.7", "--event event"])
def test_a_lead_within_chance_does_not_beat_the_baseline(write, tmp_path, flags):
    """On its own training rows, a model of noise always scores a little better."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=300), "event": 1, "y": rng.gamma(2.0, size=300)})
    run("fit", write(table), *flags.split(), "--alpha", 1e-3, "-o", tmp_path / "m")
    found = run("evaluate", tmp_path / "m", write(table), "--json").json()
    main = next(iter(found["scores"]))
    assert found["scores"][main] > found["baseline"][main]
    assert not found["beats_baseline"]
    table["y"] *= np.exp(table.x / 2)
    found = run("fit", write(table), *flags.split(), "--alpha", 1e-3, "--json").json()
    assert found["held_out"]["beats_baseline"]


def only(*kept):
    return policies().drop(columns=[name for name in OTHERS if name not in kept])


@pytest.mark.parametrize(
    ("target", "flags", "power"),
    [("claims", (), 1.0), ("cost", ("--power", 1.3), 1.3), ("days", ("--model", "gamma"), 2.0)],
)
def test_exposure_scales_each_prediction(write, tmp_path, target, flags, power):
    table, saved = only(target, "years"), tmp_path / "model.mfit"
    flags += ("-t", target, "--exposure", "years", "-o", saved)
    summary = run("fit", write(table), *flags, "--json").json()
    assert "deviance" in summary["tuning"]["metric"]
    assert "years" not in summary["data"]["numeric"]
    model = marginfit.load(saved)
    predicted = run("predict", saved, write(table)).frame()["prediction"]
    assert_allclose(predicted, model.predict(table.assign(years=1.0)) * table["years"])
    age = next(each for each in summary["features"] if each["name"] == "age")
    older = model.predict(table.assign(age=table["age"] + 1))
    assert_allclose(older / predicted, age["rate_ratio"])

    found = run("evaluate", saved, write(table), "--json").json()
    y, years = table[target], table["years"]
    rate = (y * years ** (1 - power)).sum() / (years ** (2 - power)).sum()
    for key, guess in (("scores", predicted), ("baseline", rate * years)):
        expected = metrics.mean_tweedie_deviance(y, guess, power=power)
        assert found[key]["mean_deviance"] == pytest.approx(expected)
    assert "rate ratio" in run("inspect", saved).out
    assert "1 in every row" in run("predict", saved, write(table.drop(columns="years"))).refusal()


def test_an_offset_is_the_logarithm_of_an_exposure(write, tmp_path):
    flags = "-t", "claims", "--model", "poisson", "--penalty", "none", "--json"
    exposed = run("fit", write(only("claims", "years")), "--exposure", "years", *flags).json()
    page = "--report", tmp_path / "page.html"
    offset = run("fit", write(only("claims", "known")), "--offset", "known", *flags, *page).json()
    assert offset["held_out"]["scores"] == pytest.approx(exposed["held_out"]["scores"])
    assert offset["held_out"]["scores"]["d2"] > 0.2
    assert not offset["warnings"]


def test_a_quantile_covers_its_share(write):
    held = run("fit", write(only("days")), "--quantile", 0.8, "--json").json()["held_out"]
    assert held["scores"]["coverage"] == pytest.approx(0.8, abs=0.03)
    assert np.mean(policies()["days"] <= held["baseline_guess"]) == 0.8
    assert held["scores"]["pinball_loss"] < held["baseline"]["pinball_loss"]


def test_survival(write, tmp_path):
    table, saved = only("days", "status"), tmp_path / "model.mfit"
    flags = "-t", "days", "--event", "status=Lapsed", "-o", saved, "--report", tmp_path / "r.html"
    printed = run("fit", write(table), *flags)
    assert (printed.err, "hazard ratio" in printed.out) == ("", True)
    model, y = marginfit.load(saved), np.c_[table["days"], table["status"] == "lapsed"]
    found = run("evaluate", saved, write(table), "--json").json()
    expected = model.estimator.score(model.transform(table), y)
    assert found["scores"]["concordance"] == pytest.approx(expected)
    assert expected > 0.6 > found["baseline"]["concordance"] == 0.5


def test_the_time_flag_is_not_taken_for_the_survival_time(write):
    table = write(only("days", "status")[["days", "status", "age"]])
    outcome = run("fit", table, "--time", "days", "--event", "status=lapsed")
    assert "Pass --target 'days'" in outcome.refusal()


def test_small_counts_are_not_taken_for_classes_in_silence(write):
    counts = np.repeat([0, 1, 2, 3], [60, 28, 9, 3])
    table = write(pd.DataFrame({"x": np.cos(np.arange(100)), "claims": counts}))
    assert "may be counts or classes" in run("fit", table).refusal()
    assert run("fit", table, "--model", "logistic", "-C", 1).status == 0
    with warnings.catch_warnings(action="error"):
        read(table, task="classification")


def test_one_class_flags_the_unusual_rows(write, tmp_path):
    table, saved = only("years"), tmp_path / "model.mfit"
    flags = "--model", "one-class", "--nu", 0.1, "-o", saved, "--report", tmp_path / "r.html"
    summary = run("fit", write(table), *flags, "--json").json()
    assert (summary["data"]["numeric"], summary["warnings"]) == (["age", "miles", "years"], [])
    # New rows are flagged more often than the training rows, many of which lie on the boundary.
    assert (
        summary["held_out"]["baseline"]["flagged"]
        == 0.1
        < summary["held_out"]["scores"]["flagged"]
        < 0.25
    )
    assert "rows flagged" in run("inspect", saved).out
    table.loc[0, "age"] = 500.0
    found = run("predict", saved, write(table), "--scores").frame()
    assert (
        found["prediction"].tolist() == np.where(found["score"] < 0, "outlier", "inlier").tolist()
    )
    assert found["score"].idxmin() == 0
    labelled = write(table.assign(truth=found["prediction"]))
    assert (
        run("evaluate", saved, labelled, "-t", "truth", "--json").json()["scores"]["accuracy"] == 1
    )


def test_a_category_is_kept_or_dropped_whole(write, tmp_path):
    flags = "-t", "claims", "--exposure", "years", "--penalty", "l1", "--group-levels"
    saved, table = tmp_path / "model.mfit", write(only("claims", "years"))
    assert run("fit", table, *flags, "--alpha", "0.1,0.12", "-o", saved).status == 0
    model = marginfit.load(saved)
    kept = model.get_feature_names_out()[model.estimator.coef_ != 0]
    assert kept.tolist() == ["age", "region = east", "region = north", "region = south"]


def test_a_folder_is_fitted_with_the_offsets_of_all_rows(write, tmp_path):
    distributed, table = pytest.importorskip("distributed"), only("claims", "years")
    (folder := tmp_path / "parts").mkdir()
    table.to_parquet(folder / "all.parquet", row_group_size=200)
    flags = "-t", "claims", "--exposure", "years", "--ignore", "miles", "--penalty", "none"
    with distributed.LocalCluster(1, processes=False, dashboard_address=None) as cluster:
        on_cluster = "--scheduler", cluster.scheduler_address, "--tune-rows", 100
        blocks = run("fit", folder, *flags, *on_cluster, "-o", tmp_path / "blocks", "--json").json()
    whole = run("fit", write(table), *flags, "-o", tmp_path / "whole", "--json").json()
    far, models = table.assign(age=900.0), (tmp_path / "blocks", tmp_path / "whole")
    held = (run("predict", each, write(far)).err for each in models)
    assert len(set(held)) == 1  # the limits are those of all rows, and not the sample's
    assert blocks["certificate"]["primal"] == pytest.approx(whole["certificate"]["primal"], 1e-5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-t known --model poisson", "column 'known'.* is not a count"),
        ("-t claims --model gamma", "--model tweedie allows 0"),
        ("-t days --exposure claims", "column 'claims'.* not an exposure above 0"),
        ("-t days --exposure years --model ridge", "--exposure is for --model poisson"),
        ("-t days --exposure days", "two roles"),
        ("-t days --model cox", "needs --event"),
        ("-t days --event status", "status=dead"),
        ("-t days --event status=gone", "marks no event"),
        ("-t days --model poisson --quantile 0.9", "goes with --model quantile"),
        ("-t days --model one-class", "takes no --target"),
        ("-t days --nu 0.1", "goes with --model one-class"),
        ("-t days --group-levels", "goes with --penalty l1"),
        ("-t region --offset known", "of two classes"),
    ],
)
def test_refusals(write, flags, message):
    assert re.search(message, run("fit", write(policies()), *flags.split()).refusal())


@pytest.mark.parametrize("nu", [0.01, 0.05, 0.3])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear"])
def test_one_class_flags_at_most_nu_of_rows_that_repeat(write, tmp_path, nu, kernel):
    path = write(policies()[["region", "colour"]])
    flags = "--model", "one-class", "--nu", nu, "--kernel", kernel, "--folds", 2
    assert run("fit", path, *flags, "-o", tmp_path / "m").status == 0
    assert (run("predict", tmp_path / "m", path).frame().prediction == "outlier").mean() <= nu


@pytest.mark.parametrize("flags", ["-t claims --model poisson", "-t days --event status=lapsed"])
def test_the_report_has_the_terminals_ratios(write, tmp_path, flags):
    table = only("claims") if "poisson" in flags else only("days", "status")
    page = tmp_path / "page.html"
    outcome = run("fit", write(table), *flags.split(), "--alpha", 0.01, "--report", page)
    printed = re.search(r"^ +age .* (\S+)$", outcome.out, re.MULTILINE)[1]
    assert float(printed) == pytest.approx(np.exp(-0.02), abs=0.01)
    assert page.read_text().count(f">{printed}<") == 2  # among the drivers, and the weights
