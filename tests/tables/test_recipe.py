"""The recipe as a library: a frame and a settings value in, a model out, and nothing printed."""

from dataclasses import replace

import pytest
from fixtures.orchard import orchard, run
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification

import marginfit
from marginfit.cli.arguments import build_parser
from marginfit.cli.options import from_flags
from marginfit.selection.search.run import Search
from marginfit.tables.cells.frames import rows_of_frame
from marginfit.tables.columns.options import ColumnOptions
from marginfit.tables.columns.preparation import prepare
from marginfit.tables.recipe import tuner
from marginfit.tables.recipe.fit import fit_table
from marginfit.tables.recipe.settings import Settings

TREES = orchard()


@pytest.fixture(scope="module")
def data():
    return prepare(rows_of_frame(TREES), ColumnOptions())


def test_a_frame_gives_what_the_shell_gives_and_prints_nothing(data, tmp_path, capfd):
    model = fit_table(data, Settings(model="logistic")).model
    assert capfd.readouterr() == ("", "")
    TREES.to_csv(tmp_path / "trees.csv", index=False)
    assert (
        run("fit", tmp_path / "trees.csv", "--model", "logistic", "-o", tmp_path / "m").status == 0
    )
    shell = marginfit.load(tmp_path / "m")
    assert_allclose(model.predict_proba(TREES), shell.predict_proba(TREES), atol=1e-12)
    assert model.summary["held_out"] == shell.summary["held_out"]


def test_the_defaults_are_those_of_the_flags():
    assert from_flags(Settings, build_parser().parse_args(["fit", "rows.csv"])) == Settings()


def test_one_fold_leads_to_the_strength_that_all_folds_choose(monkeypatch):
    X, y = make_classification(400, 60, n_informative=4, flip_y=0.2, random_state=0)
    monkeypatch.setattr(tuner, "is_large", lambda sample: True)
    model = marginfit.TableClassifier(model="logistic", terms="linear")
    whole = model.fit(X, y).summary_
    monkeypatch.setattr(tuner, "_FEWEST_MINORITY_ROWS", 0)
    near = model.fit(X, y).summary_
    # A fold that points at too weak a penalty is overruled by the others.
    whole_path = Search.whole_path

    def misled(*arguments):
        trials = whole_path(*arguments)
        return [replace(trial, curve=replace(trial.curve, chosen=7)) for trial in trials]

    monkeypatch.setattr(Search, "whole_path", misled)
    far = model.fit(X, y).summary_
    assert whole["model"] == near["model"] == far["model"]
    assert near["tuning"]["trials"] < far["tuning"]["trials"] < whole["tuning"]["trials"]
    assert near["held_out"]["scores"] == pytest.approx(whole["held_out"]["scores"], abs=0.005)


def test_progress_shows_on_a_terminal_but_not_in_python(data, capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    marginfit.TableClassifier(p=2).fit(TREES.drop(columns="bears"), TREES.bears)
    assert capsys.readouterr().err == ""
    fit_table(data, Settings(p=[2.0, 1.5], C=[1.0], folds=3))
    assert {"Tuning:", "Scoring:"} <= set(capsys.readouterr().err.split())
