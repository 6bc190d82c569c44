"""Each line for LIBSVM and LIBLINEAR gives the model that their own programs train."""

import numpy as np
import pytest
from fixtures.exported import data, needs_tools, quietly, run_tool, tool, write_rows
from fixtures.orchard import run
from numpy.testing import assert_allclose
from peers.page import evaluate, table, tightened
from sklearn import svm

import marginfit as mf

pytestmark = needs_tools
DATA = {
    "two classes": ["two"],
    "any classes": ["two", "many"],
    "a quantity": ["quantity"],
    "no target": ["two"],
}
OTHERS = {theirs: ours for theirs, ours, _ in table("LIBSVM")}


@pytest.fixture
def train(tmp_path):
    def trained(program, flags, X, y):
        """With the rows in the order of their labels, which the programs then keep."""
        order = np.argsort(y, kind="stable")
        rows = write_rows(tmp_path / "training", X[order], y[order])
        tool(program, "-q", "-e", 1e-10, *flags.split(), rows, tmp_path / "model")
        return tmp_path / "model"

    return trained


def field(model, name):
    (found,) = (row for row in model.read_text().splitlines() if row.startswith(f"{name} "))
    return np.array(found.split()[1:], float)


@pytest.mark.parametrize(("flags", "python", "shell", "kind"), table("svm-train"))
def test_svm_train(flags, python, shell, kind, train, tmp_path):
    for X, y in map(data, DATA[kind]):
        theirs, new = train("svm-train", flags, X, y), 0.9 * X + 0.05
        predicted = run_tool("svm-predict", theirs, write_rows(tmp_path / "new", new))
        ours = [tightened(evaluate(python), 1e-10).fit(X, y)]
        if shell:
            options = "--no-scale", "--folds", 2, "--tol", 1e-10, "-o", tmp_path / "saved"
            assert run("fit", tmp_path / "training", *shell.split(), *options).status == 0
            ours.append(mf.load(tmp_path / "saved"))
        for model in ours:
            found = model.predict(new)
            found = np.where(found == "inlier", 1, -1) if found.dtype == object else found
            assert_allclose(found, predicted, atol=1e-4)
            intercept = getattr(model, "estimator", model).intercept_
            assert_allclose(abs(intercept), abs(field(theirs, "rho")), atol=1e-4)


@pytest.mark.parametrize(("flags", "python", "kind"), table("train"))
def test_liblinear_train(flags, python, kind, train):
    for name in DATA[kind]:
        X, y = data(name)
        theirs = train("liblinear-train", flags, X, y)
        weights = np.loadtxt(theirs.read_text().partition("\nw\n")[2].splitlines())
        bias = field(theirs, "bias")
        scores = np.insert(X, X.shape[1], bias, axis=1)[:, : len(weights)] @ weights
        model = tightened(evaluate(python), 1e-11).fit(X, y)
        ours = model.predict(X) if name == "quantity" else model.decision_function(X)
        assert_allclose(-ours if name == "two" else ours, scores, atol=1e-3)


def test_a_class_weight_counts_in_one_problem_there_and_in_all_here(train):
    X, y = data("many")
    heavy, model = y.min(), mf.LinearSVC(fit_intercept=False, tol=1e-12)
    text = train("liblinear-train", f"-s 2 -w{heavy} 5", X, y).read_text()
    theirs = np.loadtxt(text.partition("\nw\n")[2].splitlines()).T
    options = {"class_weight": {heavy: 5}, "fit_intercept": False, "dual": False, "tol": 1e-12}
    assert_allclose(svm.LinearSVC(**options).fit(X, y).coef_, theirs, atol=1e-4)
    ours = mf.LinearSVC(**options).fit(X, y).coef_
    for label, their_row, our_row in zip(np.unique(y), theirs, ours, strict=True):
        model.set_params(class_weight={True: 5 if label == heavy else 1}).fit(X, y == label)
        assert_allclose(model.coef_[0], their_row, atol=1e-4)
        model.set_params(class_weight=None).fit(X, y == label, np.where(y == heavy, 5, 1))
        assert_allclose(model.coef_[0], our_row, atol=1e-4)
    assert np.abs(ours - theirs).max() > 0.01


def test_every_other_line_has_a_test_below():
    flags = ["-t 4", "-t 3", "-b 1", "-v 5"]
    assert list(OTHERS) == [*(f"svm-train {flag}" for flag in flags), "svm-scale -l -1 -u 1"]


def test_a_precomputed_kernel(train):
    X, y = data("many")
    gram = (X @ X.T / 5 + 1) ** 2
    order = np.argsort(y, kind="stable")
    rows = train("svm-train", "", X, y).with_name("gram")
    with rows.open("w") as file:
        for number, row in enumerate(order, 1):
            cells = (f"{k}:{value}" for k, value in enumerate([number, *gram[row, order]]))
            print(y[row], *cells, file=file)
    tool("svm-train", "-q", "-e", 1e-10, "-t", 4, rows, theirs := rows.with_name("model"))
    model = tightened(evaluate(OTHERS["svm-train -t 4"]), 1e-10).fit(gram, y)
    assert_allclose(-model.intercept_, field(theirs, "rho"), atol=1e-4)


def test_what_is_refused():
    with pytest.raises(ValueError, match="convex"):
        evaluate(OTHERS["svm-train -t 3"]).fit(*data("two"))
    with pytest.raises(ValueError, match="LogisticRegression"):
        mf.LinearSVC(multi_class="crammer_singer").fit(*data("many"))


def test_probabilities_are_close(train, tmp_path):
    X, y = data("two")
    theirs, rows = train("svm-train", "-b 1", X, y), write_rows(tmp_path / "new", X)
    ours = evaluate(OTHERS["svm-train -b 1"]).fit(X, y).predict_proba(X)
    assert_allclose(ours, run_tool("svm-predict", theirs, rows, probabilities=True)[1], atol=0.1)


def test_folds_of_one_row_give_the_same_accuracy(tmp_path):
    X, y = (each[20:60] for each in data("two"))
    printed = tool("svm-train", "-q", "-v", 40, write_rows(tmp_path / "rows", X, y))
    ours = quietly(evaluate, OTHERS["svm-train -v 5"].replace("5", "40"), X=X, y=y)
    assert 100 * ours == pytest.approx(float(printed.split()[-1].rstrip("%")))


def test_svm_scale(tmp_path):
    X, y = data("two", scaled=False)
    line, rows = "svm-scale -l -1 -u 1", write_rows(tmp_path / "rows", X, y)
    rows.write_text(tool(*line.split(), rows))
    theirs = mf.io.read_libsvm(rows)[0].toarray()
    assert_allclose(evaluate(OTHERS[line]).fit_transform(X), theirs, atol=1e-6)
