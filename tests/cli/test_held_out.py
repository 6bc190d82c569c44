"""Held-out scores that can be believed, and classes that are rare."""

import numpy as np
import pytest
from fixtures.business import claims, visits
from fixtures.orchard import orchard, read, run
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from marginfit.tables.recipe.splits import draw_folds, tuning_rows


@pytest.mark.parametrize("flags", [["group"], ["time"], ["group", "time"]])
def test_no_split_shares_a_group_or_looks_ahead(write, flags):
    frame = visits()
    data = read(write(frame), **{key: {"group": "patient", "time": "week"}[key] for key in flags})
    chosen = tuning_rows(data, 100, 0)
    assert set(chosen.sample.positions) <= set(chosen.held_out[0])
    for train, test in [*draw_folds(data, 5, 0), chosen.held_out]:
        assert "group" not in flags or not set(frame.patient[train]) & set(frame.patient[test])
        assert "time" not in flags or frame.week[train].max() < frame.week[test].min()


@pytest.mark.parametrize("flags", ["-p 2 --class-weight new=2", "--model logistic"])
def test_a_class_that_earlier_rows_lack_counts_as_missed(write, flags):
    frame = orchard().assign(day=np.arange(120))
    frame.loc[110:, "bears"] = "new"
    held = run("fit", write(frame), "-t", "bears", "--time", "day", *flags.split(), "--json")
    assert held.json()["held_out"]["classes"]["new"]["recall"] == 0.0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda f: f.assign(crop=(f.bears == "yes") * f.girth), "'crop' alone gives"),
        (lambda f: f.assign(sent=f.bears.map({"yes": "a", "no": None})), "'sent' alone gives"),
    ],
)
def test_leaks_are_named(write, change, words):
    frame = change(orchard().drop(columns=["tree", "owner"]))
    assert words in run("fit", write(frame), "-t", "bears", "-p", 2, "-C", 1).err


@pytest.mark.parametrize(
    "flags", ["", "--class-weight balanced -p 2", "--model logistic --class-weight fraud=9"]
)
def test_a_rare_class_gets_true_probabilities(write, tmp_path, flags):
    found = run("fit", write(claims()[0]), *flags.split(), "-o", tmp_path / "m", "--json").json()
    new, chance = claims(seed=1)
    outputs = "--probabilities", "--scores", "--reasons", 1
    answer = (outcome := run("predict", tmp_path / "m", write(new), *outputs)).frame()
    assert "a negative one speaks for 'fraud'" in outcome.err
    assert np.abs(answer.probability_fraud - chance).mean() < 0.25 * chance.mean()
    assert_array_equal(answer.prediction == "ok", answer.score > 0.0)
    assert found["held_out"]["positive_class"] == "fraud"
    assert found["held_out"]["beats_baseline"]
    assert any("--threshold" in text for text in found["warnings"]) == (not flags)


def test_scores_are_scikit_learns(write, tmp_path):
    flags = "--metric", "neg_brier_score", "--model", "logistic", "--threshold", 0.1
    assert "neg_brier_score" in run("fit", write(claims()[0]), *flags, "-o", tmp_path / "m").out
    path = write(new := claims(seed=1)[0])
    answer = run("predict", tmp_path / "m", path, "--probabilities").frame()
    found = run("evaluate", tmp_path / "m", path, "--json").json()
    truth, chance = new.verdict == "fraud", answer.probability_fraud
    assert_array_equal(answer.prediction == "fraud", chance >= 0.1)
    expected = {
        "roc_auc": metrics.roc_auc_score(truth, chance),
        "average_precision": metrics.average_precision_score(truth, chance),
        "log_loss": metrics.log_loss(truth, chance),
        "neg_brier_score": -metrics.brier_score_loss(truth, chance),
    }
    assert {key: found["scores"][key] for key in expected} == pytest.approx(expected)
    assert_allclose(found["confusion"], metrics.confusion_matrix(new.verdict, answer.prediction))
    rates = metrics.precision_recall_fscore_support(truth, chance >= 0.1, average="binary")
    assert tuple(found["classes"]["fraud"].values()) == pytest.approx(rates[:2])


@pytest.mark.parametrize("flags", ["--metric f1 --class-weight balanced -p 2", "--metric recall"])
def test_a_metric_is_about_the_positive_class_whatever_its_name(write, flags):
    frame = claims(800)[0]
    first, second = (
        run("fit", write(each), *flags.split(), "-C", "1e-4,0.01,1", "--json").json()
        for each in (frame, frame.replace({"fraud": "suspect"}))
    )
    assert first["model"] == second["model"]
    assert first["held_out"]["scores"] == pytest.approx(second["held_out"]["scores"], rel=1e-4)


def test_a_metric_on_which_all_settings_tie_does_not_choose(write):
    flags = "fit", write(claims(800)[0]), "--model", "logistic", "-C", "1e-6,0.01", "--json"
    found = run(*flags, "--metric", "f1").json()
    assert (found["model"]["parameters"]["C"], found["tuning"]["metric"]) == (0.01, "neg_log_loss")
    assert found["held_out"]["scores"]["f1"] == 0.0
    assert "Every setting has the same f1" in found["warnings"][0]


def test_numbers_that_are_named_as_codes_are_categories(write):
    path = write(visits().assign(patient=lambda f: f.week % 7).rename(columns={"patient": "zip"}))
    flags = "fit", path, "--alpha", 1, "--json"
    assert "zip" in run(*flags).json()["data"]["categorical"]
    assert "zip" in run(*flags, "--numeric", "zip").json()["data"]["numeric"]


def test_a_threshold_is_chosen_by_recall_or_by_cost(write):
    path = write(claims()[0])

    def held_out(rule):
        return run("fit", path, "-C", 1, "--threshold", rule, "--json").json()["held_out"]

    assert held_out("recall=0.8")["classes"]["fraud"]["recall"] == pytest.approx(0.8, abs=0.03)
    # With true probabilities, flagging pays from a chance of 1 in 11.
    assert held_out("cost=10")["threshold"] == pytest.approx(1 / 11, abs=0.04)
    chosen, high = (np.array(held_out(rule)["confusion"]) for rule in ("cost=10", 0.5))
    assert 10 * chosen[0, 1] + chosen[1, 0] < 10 * high[0, 1] + high[1, 0]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--threshold 5", "not understood"),
        ("--threshold speed=0.5", "not understood"),
        ("-t soil --threshold 0.5", "two classes"),
        ("--positive-class maybe", "not a label"),
        ("--group bears", "is the target"),
        ("--time frost", "is not a time"),
        ("--time soil", "is not a date"),
        ("--time fenced", "is not a date"),
    ],
)
def test_a_wrong_flag_is_named(trees, flags, cause):
    assert cause in run("fit", trees, *flags.split()).refusal()
