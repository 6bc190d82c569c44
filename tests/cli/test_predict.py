"""``predict``, ``evaluate`` and ``inspect``, and a model from the shell used in Python."""

import csv

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fixtures.orchard import orchard, run
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import balanced_accuracy_score

import marginfit
from marginfit.io.data_files import delimited

NEW = orchard(300, seed=1)
FIXED = ("-p", 2, "-C", 1)


def test_the_shell_and_python_agree(model, write):
    written = run("predict", model, write(NEW), "--probabilities", "--scores").frame()
    loaded = marginfit.load(model)
    assert list(written) == ["prediction", "probability_no", "probability_yes", "score"]
    for frame in (NEW, pd.read_csv(write(NEW)), pl.read_csv(write(NEW)), NEW.convert_dtypes()):
        assert_array_equal(loaded.predict(frame), written.prediction)
        assert_allclose(loaded.decision_function(frame), written.score, atol=1e-12)
        assert_allclose(loaded.predict_proba(frame)[:, 1], written.probability_yes, atol=1e-12)
    assert len(loaded.get_feature_names_out()) == loaded.transform(NEW).shape[1]


def test_an_svms_probabilities_agree_with_its_labels_and_with_the_truth(model):
    loaded, fresh = marginfit.load(model), orchard(3000, seed=2)
    probabilities = loaded.predict_proba(fresh)
    assert_array_equal(loaded.classes_[probabilities.argmax(axis=1)], loaded.predict(fresh))
    accuracy = np.mean(loaded.predict(fresh) == fresh.bears)
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)


def test_columns_go_by_name_whatever_the_layout(model, write):
    expected = run("predict", model, write(NEW), "--scores").frame()
    other = NEW[["fenced", "soil", "frost", "girth"]].rename(columns=str.upper).assign(extra=1)
    written = run("predict", model, write(other, sep=";", decimal=","), "--scores").frame()
    pd.testing.assert_frame_equal(written, expected)


def test_one_row_out_for_each_row_in_across_blocks(model, write, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES_PER_COLUMN", 1)
    frame = NEW.assign(tree=[f"{k:05}" for k in range(300)], soil=np.resize(["peat", None], 300))
    frame.loc[7] = None
    outcome = run("predict", model, write(frame), "--keep", "tree,owner", "--scores")
    written = outcome.frame(dtype={"tree": str})
    pd.testing.assert_frame_equal(written[["tree", "owner"]], frame[["tree", "owner"]])
    with pytest.warns(UserWarning, match="'peat'"):
        assert_allclose(written.score, marginfit.load(model).decision_function(frame), atol=1e-12)
    assert outcome.err.count("not seen in training") == 1
    assert "'peat' in column 'soil', line 2" in outcome.err


@pytest.mark.parametrize(
    ("labels", "typed"), [(("+1", "-1"), (1, -1)), (("TRUE", "FALSE"), (True, False))]
)
def test_labels_come_back_as_they_were_written(write, tmp_path, labels, typed):
    path = write(NEW.assign(bears=np.where(NEW.bears == "yes", *labels)))
    assert run("fit", path, *FIXED, "-o", tmp_path / "m").status == 0
    written = run("predict", tmp_path / "m", path).frame(dtype=str).prediction
    assert set(written) == set(labels)
    predicted = marginfit.load(tmp_path / "m").predict(NEW)
    assert_array_equal(predicted, np.where(written == labels[0], *typed), strict=True)


@pytest.mark.parametrize("target", ["first", "last"])
def test_without_a_header_columns_go_by_order(write, tmp_path, target):
    features = NEW[["girth", "frost", "soil"]]
    whole = features.assign(bears=NEW.bears).iloc[:, np.roll(range(4), target == "first")]
    assert (
        run("fit", write(whole, header=False), "-t", target, *FIXED, "-o", tmp_path / "m").status
        == 0
    )
    predicted = marginfit.load(tmp_path / "m").predict(features.to_numpy())
    assert np.mean(predicted == NEW.bears) > 0.8
    for frame in (whole, features, features[:1]):
        written = run("predict", tmp_path / "m", write(frame, header=False)).frame()
        assert_array_equal(written.prediction, predicted[: len(frame)])
    assert "needs 4 or 3" in run("predict", tmp_path / "m", write(NEW, header=False)).refusal()


def test_text_stays_text_in_a_spreadsheet_and_exact_in_parquet(model, write, tmp_path):
    cells = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "-1.5", "-", 'a "b",\nc', "a=b"]
    path = write(NEW[: len(cells)].assign(**{"=name": cells}))
    for name in ("p.csv", "p.parquet"):
        assert run("predict", model, path, "--keep", "=name", "-o", tmp_path / name).status == 0
    with open(tmp_path / "p.csv", newline="", encoding="utf-8") as file:
        column = [row[0] for row in csv.reader(file)]
    assert column == ["'=name", *(f"'{cell}" for cell in cells[:5]), *cells[5:]]
    assert pd.read_parquet(tmp_path / "p.parquet")["=name"].tolist() == cells


def test_a_late_fault_leaves_the_old_output(model, write, tmp_path):
    path, output = write(NEW.assign(girth=[*NEW.girth[:-1], "thin"])), tmp_path / "p.csv"
    output.write_text("old")
    assert (
        "'thin' in column 'girth', line 301" in run("predict", model, path, "-o", output).refusal()
    )
    assert output.read_text() == "old"
    assert len(run("predict", model, path, "--missing", "thin").frame()) == 300


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_row_of_totals_and_an_empty_column_are_announced(model, write, monkeypatch, command):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES_PER_COLUMN", 1)
    assert run(command, model, write(NEW)).err == ""
    totals = pd.concat([NEW, NEW[["girth", "frost"]].sum().to_frame().T])
    outcome = run(command, model, write(totals))
    assert "line 302, holds the totals" in outcome.err
    assert bool(outcome.status) == (command == "evaluate")
    for name in ("frost", "soil"):
        warning = run(command, model, write(NEW.assign(**{name: None}))).err
        assert f"no value that the model can use in column {name!r}" in warning


def test_refusals(model, trees, write, tmp_path):
    renamed = write(NEW.rename(columns={"girth": "girht"}))
    assert "no column 'girth'. Nearest names: 'girht'" in run("predict", model, renamed).refusal()
    assert "no header" in run("predict", model, write(NEW, header=False)).refusal()
    assert "not a marginfit model" in run("predict", trees, model).refusal()
    assert "overwritten" in run("predict", model, trees, "-o", model).refusal()
    assert "no column 'bears'" in run("evaluate", model, write(NEW.iloc[:, :-1])).refusal()
    (tmp_path / "svm").write_text("1 1:2\n")
    assert "fitted on a table" in run("predict", model, tmp_path / "svm").refusal()


def test_evaluate_counts_new_labels_as_errors_and_skips_missing_ones(model, write):
    frame = NEW.assign(bears=["maybe", None, *NEW.bears[2:].str.upper()])
    found = run("evaluate", model, write(frame), "--json").json()
    hits = marginfit.load(model).predict(NEW)[2:] == NEW.bears[2:]
    assert (found["rows"], len(found["warnings"])) == (299, 2)
    assert found["scores"]["accuracy"] == pytest.approx(hits.sum() / 299)
    assert found["baseline_guess"] == orchard().bears.mode()[0]


def test_inspect_prints_what_fit_did(model):
    text = run("inspect", model).out
    assert all(part in text for part in ("LinearSVC", "owner: identifier", "girth", "converged"))


def test_a_model_from_python_works_in_the_shell(write, tmp_path):
    X = NEW[["girth", "tree"]]
    estimator = marginfit.LogisticRegression().fit(X, NEW.bears)
    marginfit.save(estimator, path := tmp_path / "m")
    assert_array_equal(run("predict", path, write(NEW)).frame().prediction, estimator.predict(X))
    scores = run("evaluate", path, write(NEW), "-t", "bears", "--json").json()["scores"]
    expected = balanced_accuracy_score(NEW.bears, estimator.predict(X))
    assert scores["balanced_accuracy"] == pytest.approx(expected)
    assert "girth" in run("inspect", path).out

    X, y = X.to_numpy() / 1000, NEW.girth.to_numpy() / 1000
    marginfit.save(estimator := marginfit.SVR().fit(X, y), path)
    dump_svmlight_file(X, y, str(tmp_path / "svm"), zero_based=False)
    for data in (tmp_path / "svm", write(pd.DataFrame(X), header=False)):
        assert_allclose(run("predict", path, data).frame().prediction, estimator.predict(X))
    assert "no probabilities" in run("predict", path, data, "--probabilities").refusal()
