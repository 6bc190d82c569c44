"""A message names the flag in the shell, and the parameter in Python."""

import ast
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from fixtures.orchard import orchard, run

import marginfit as mf
from marginfit import tables
from marginfit.tables.messages import for_caller, naming_parameters

TREES = orchard()
X, Y = TREES.drop(columns="bears"), TREES.bears
FLAG = re.compile(r"(?<![\w-])(--[a-z]|-[pC]\b)")


def texts_with_flags():
    """Every string in the code of ``tables`` that has a flag, docstrings aside."""
    for path in Path(tables.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
            if is_text and node not in docstrings and FLAG.search(node.value):
                yield path.name, node.value


def test_every_flag_in_a_message_becomes_something_that_python_has():
    known = {*mf.TableClassifier().get_params(), *mf.TableRegressor().get_params()}
    known |= {"y", "sample_weight", "predict_proba", "predict_interval", "read_libsvm"}
    known |= {"predict_survival"}
    only_in_the_shell = {"first_index", "nu"}
    skipped = ("messages.py", "estimators.py")  # the table of words, and documentation
    texts = [text for file, text in texts_with_flags() if file not in skipped]
    assert len(texts) > 60
    for text in texts:
        assert for_caller(text) == text
        with naming_parameters():
            reworded = for_caller(text)
        assert not FLAG.search(reworded), reworded
        assert set(re.findall(r"`(\w+)[`=]", reworded)) <= known | only_in_the_shell, reworded


@pytest.mark.parametrize(
    ("options", "flags", "in_python", "in_the_shell"),
    [
        ({"time": "soil"}, "--time soil", "name a `date_format`", "name a --date-format"),
        ({"gamma": 1}, "--gamma 1", "`kernel='rbf'`, poly", "--kernel rbf, poly"),
        ({"model": "logistic", "p": 2}, "--model logistic -p 2", "`p` does not", "-p does not"),
        ({"model": "ridge"}, "--model ridge --task classification", "`model='ridge'`", "--model"),
        ({"group_levels": True}, "--group-levels", "`penalty='l1'`", "--group-levels goes"),
        ({"threshold": "high"}, "--threshold high", "`threshold='high'`", "--threshold 'high'"),
        ({"positive_class": "x"}, "--positive-class x", "`positive_class='x'`", "--positive-class"),
        ({"metric": "aucc"}, "--metric aucc", "`metric` aucc", "--metric aucc"),
        ({"class_weight": "x=1"}, "--class-weight x=1", "`class_weight='x=1'`", "--class-weight"),
        ({"date_format": "%d"}, "--date-format %d", "`date_format='%d'`", "--date-format '%d'"),
    ],
)
def test_an_error_speaks_to_its_caller(options, flags, in_python, in_the_shell, tmp_path):
    with pytest.raises(ValueError, match=re.escape(in_python)) as raised:
        mf.TableClassifier(**options).fit(X, Y)
    assert not FLAG.search(str(raised.value))
    TREES.to_csv(tmp_path / "trees.csv", index=False)
    assert in_the_shell in run("fit", tmp_path / "trees.csv", *flags.split()).refusal()


def test_warnings_name_parameters_and_leave_the_users_text_alone(monkeypatch):
    monkeypatch.setattr("marginfit.solvers.budget.Budget.allows_step", lambda _: False)
    leaky = X.assign(**{"it's --time": Y})
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = mf.TableClassifier(model="logistic", C=1, folds=2).fit(leaky, Y)
    said = " ".join(str(each.message) for each in caught)
    for words in ('Column "it\'s --time" alone', "pass it to `ignore`", "a looser `tol`"):
        assert words in said
        assert words in " ".join(model.summary_["warnings"])


def test_new_rows_are_refused_in_pythons_words():
    model = mf.TableClassifier(p=2, C=1, folds=2).fit(X, Y)
    faulty = X.assign(girth=np.resize(["1.5", "2.5", "wide"], len(X)))
    calls = (model.predict, model.predict_proba, model.reasons, model.model_.transform)
    for call in (*calls, lambda rows: mf.explain(model, rows, Y)):
        with pytest.raises(ValueError, match="`missing='WORD'`"):
            call(faulty)


@pytest.mark.filterwarnings("ignore:The model does no better")
def test_a_summary_and_a_report_in_python_have_no_flags(tmp_path):
    twice = TREES.assign(plot=np.arange(len(X)) // 4, copy=Y).iloc[[*range(len(X))] * 2]
    twice.to_csv(tmp_path / "trees.csv", index=False)
    flags = "-t", "bears", "--group", "plot", "-p", 2, "-C", 1, "-o", tmp_path / "model"
    assert "--independent-rows" in run("fit", tmp_path / "trees.csv", *flags).out
    rows, y = twice.drop(columns="bears"), twice.bears
    with pytest.warns(UserWarning, match="alone gives"):
        model = mf.TableClassifier(group="plot", p=2, C=1).fit(rows, y)
    assert not FLAG.search(str(model.summary_))
    page = mf.explain(mf.load(tmp_path / "model"), rows, y).to_html()
    assert not re.search("--ignore|--independent-rows", page)
