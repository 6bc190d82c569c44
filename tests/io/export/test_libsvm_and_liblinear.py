"""The real svm-predict and liblinear-predict give the model's own answers."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures.exported import assert_close, data, needs_tools, quietly, run_tool, tool, write_rows
from fixtures.orchard import run
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import marginfit as mf

pytestmark = [needs_tools, pytest.mark.filterwarnings("error::UserWarning")]
PROGRAMS = {"libsvm": "svm-predict", "liblinear": "liblinear-predict"}
PRINTED = {"rtol": 1e-5, "atol": 2e-7}  # probabilities have six digits, and LIBSVM's stop at 1e-7


@pytest.fixture
def served(tmp_path):
    def serve(model, format, X, **options):
        mf.export(model, tmp_path / "model", format=format)
        rows = write_rows(tmp_path / "rows", X)
        return run_tool(PROGRAMS[format], tmp_path / "model", rows, **options)

    return serve


def scaled(model):
    return make_pipeline(StandardScaler(), model)


@pytest.mark.parametrize("classes", ["two", "many"])
@pytest.mark.parametrize(
    ("format", "model"),
    [
        ("libsvm", mf.SVC(p=1.5)),
        ("libsvm", mf.SVC(p=2, kernel="poly", degree=2, coef0=1.0)),
        ("libsvm", scaled(mf.SVC(p=1.5, kernel="linear"))),
        ("libsvm", mf.NuSVC(nu=0.6)),
        ("liblinear", scaled(mf.LinearSVC(p=1.5))),
        ("liblinear", mf.LinearSVC(p=1.5, penalty="l1", C=1e-9, fit_intercept=False)),  # all ties
        ("liblinear", scaled(mf.LinearSVC(probability=True, class_weight={1: 4}))),
        ("liblinear", scaled(mf.RidgeClassifier())),
    ],
    ids=repr,
)
def test_labels(format, model, classes, served):
    X, y = data(classes, scaled=not hasattr(model, "steps"))
    model.fit(X[::2], y[::2])
    assert_array_equal(served(model, format, X), model.predict(X))


@pytest.mark.parametrize(
    ("format", "model"),
    [
        ("libsvm", mf.SVR(p=1.5)),
        ("libsvm", mf.SVR(epsilon=100)),  # no support vectors
        ("libsvm", scaled(mf.NuSVR(kernel="linear"))),
        ("liblinear", scaled(mf.LinearSVR(p=1.5))),
        ("liblinear", scaled(mf.SVR(kernel="linear"))),
        ("liblinear", scaled(mf.Lasso(0.01))),
    ],
    ids=repr,
)
def test_quantities(format, model, served):
    X, y = data("quantity", scaled=not hasattr(model, "steps"))
    assert_close(served(model.fit(X, y), format, X), model.predict(X))


def test_outliers_among_sparse_rows(served):
    X = sp.csr_array(np.maximum(data("two")[0], 0.0))
    model, new = mf.OneClassSVM(nu=0.3).fit(X[::2]), 0.9 * X[1::2] + 0.1 * X[:-1:2]
    new = new[np.abs(model.decision_function(new)) > 1e-9]  # rows of zeros lie on the boundary
    assert_array_equal(served(model, "libsvm", new), model.predict(new))


@pytest.mark.parametrize(
    ("format", "model", "classes"),
    [
        ("libsvm", mf.SVC(p=1.5, probability=True), "two"),
        ("liblinear", mf.LinearSVC(p=1.5, probability=True), "two"),
        ("liblinear", mf.LinearSVC(p=1.5, probability=True), "many"),
        ("liblinear", mf.LogisticRegression(), "two"),
        ("liblinear", mf.LogisticRegression(l1_ratio=1), "many"),
    ],
    ids=repr,
)
def test_probabilities(format, model, classes, served):
    X, y = data(classes)
    model.fit(X, y)
    X = np.vstack([X, 30 * X[:9]])
    labels, probabilities = served(model, format, X, probabilities=True)
    assert_allclose(probabilities, model.predict_proba(X), **PRINTED)
    assert_array_equal(labels, model.predict(X))
    assert_array_equal(served(model, format, X), labels)


def test_coupled_probabilities_to_the_tolerance_of_libsvms_own_iteration(served):
    X, y = data("many")
    model = mf.SVC(probability=True).fit(X, y)
    with pytest.warns(UserWarning, match="Pass -b 1"):
        _, probabilities = served(model, "libsvm", X, probabilities=True)
    assert_allclose(probabilities, model.predict_proba(X), atol=0.005)


def test_only_tied_votes_differ_under_break_ties(served):
    X, y = data("many")
    model = mf.SVC(break_ties=True).fit(X[::4], y[::4])
    with pytest.warns(UserWarning, match="votes of the pairs tie"):
        differs = served(model, "libsvm", X) != model.predict(X)
    votes = np.sort(model.decision_function(X).round(), axis=1)
    assert differs.any()
    assert (votes[differs, -1] == votes[differs, -2]).all()


def test_text_labels_become_positions(served):
    X, y = data("two")
    model = mf.LinearSVC().fit(X, np.array(["malignant", "benign"])[y])
    with pytest.warns(UserWarning, match="0 is 'benign', 1 is 'malignant'"):
        positions = served(model, "liblinear", X).astype(int)
    assert_array_equal(model.classes_[positions], model.predict(X))


def fit_and_export(folder, rows, format, flags):
    saved, exported = folder / "model.mfit", folder / f"model.{format}"
    assert run("fit", rows, "--folds", 2, "-C", 1, *flags.split(), "-o", saved).status == 0
    outcome = run("export", saved, "-o", exported)
    assert (outcome.status, outcome.out) == (0, "")
    return run("predict", saved, rows, "--probabilities").frame(), exported, outcome.err


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("format", "flags"),
    [
        ("liblinear", "-p 1.5"),
        ("liblinear", "--model logistic --threshold 0.9"),
        ("libsvm", "--kernel rbf --gamma 0.2 -p 1.5 --threshold 0.9"),
        ("libsvm", "--kernel poly --degree 2 -p 1.5 --class-weight 0=5"),
    ],
)
def test_the_commands_model_of_a_file_that_skips_indices(format, flags, sparse, tmp_path):
    X, y = data("two", scaled=False)
    X = np.insert(X * (np.quantile(X, 0.8 * sparse, axis=0) <= X), [0, 2, 2], 0.0, axis=1)
    rows = write_rows(tmp_path / "rows", X, y)
    ours, exported, notes = fit_and_export(tmp_path, rows, format, flags)
    if format == "libsvm":
        assert f"svm-scale -r {exported}.range" in notes
        assert "without -b 1" in notes
        rows.write_text(tool("svm-scale", "-r", f"{exported}.range", rows))
    assert_array_equal(run_tool(PROGRAMS[format], exported, rows), ours.pop("prediction"))
    if "logistic" in flags:  # LIBLINEAR cannot hold both the threshold and the probabilities
        assert "L2R_LR" not in exported.read_text()
    else:
        found = run_tool(PROGRAMS[format], exported, rows, probabilities=True)[1]
        assert_allclose(found, ours, atol=1e-4)  # svm-scale writes six digits


def test_a_table_of_numbers_and_a_file_that_counts_from_0(tmp_path):
    X, y = data("many", scaled=False)
    frame = pd.DataFrame(X, columns=list("abcde")).assign(digit=y)
    frame.assign(a=frame.a.where(frame.index > 20)).to_csv(tmp_path / "table.csv", index=False)
    dump_svmlight_file(X, y, str(tmp_path / "from-0"), zero_based=True)
    for name, note in [("table.csv", "1 is 'a', 2 is 'b'"), ("from-0", "add 1")]:
        flags = "-p 1.5 --task classification"
        ours, exported, notes = fit_and_export(tmp_path, tmp_path / name, "liblinear", flags)
        assert note in notes
        found = run_tool("liblinear-predict", exported, write_rows(tmp_path / "rows", X))
        assert_array_equal(found[21:], ours.prediction[21:])


def test_a_range_file_of_an_earlier_model_is_pointed_out(tmp_path):
    X, y = data("two")
    with pytest.warns(UserWarning, match="svm-scale -r"):
        mf.export(scaled(mf.SVC()).fit(X + 1, y), tmp_path / "model.libsvm")
    with pytest.warns(UserWarning, match="not for this model"):
        mf.export(mf.SVC().fit(X, y), tmp_path / "model.libsvm")


@pytest.mark.parametrize("scale", ["", "--no-scale"])
def test_indices_that_training_never_had(scale, tmp_path):
    X, y = data("two")
    rows = write_rows(tmp_path / "rows", np.insert(X, 2, 0.0, axis=1), y)
    flags = f"--kernel rbf --gamma 0.2 -p 1 {scale}"
    ours, exported, notes = fit_and_export(tmp_path, rows, "libsvm", flags)
    if scale:
        assert "leave them out of new rows" in notes
    else:
        write_rows(rows, np.insert(X, [2, 6], 10 * X[:, :2], axis=1))
        rows.write_text(tool("svm-scale", "-r", f"{exported}.range", rows))
    assert_array_equal(run_tool("svm-predict", exported, rows), ours.prediction)


@pytest.mark.parametrize("classes", ["two", "many"])
def test_each_weight_ends_in_a_space_as_the_ports_of_liblinear_need(classes, tmp_path):
    X, y = data(classes)
    model = mf.LinearSVC().fit(X, y)
    mf.export(model, path := tmp_path / "model.liblinear")
    *weights, rest = path.read_text().partition("\nw\n")[2].replace("\n", "").split(" ")
    assert not rest
    assert_allclose(np.array(weights, float), np.vstack([model.coef_.T, model.intercept_]).ravel())


@pytest.mark.parametrize("distance", [1e6, -1e9])
def test_svm_scale_spends_no_digits_on_the_distance_from_zero(distance, tmp_path):
    X, y = data("quantity")
    X = X[:, :3] + distance
    model = make_pipeline(StandardScaler(with_mean=False), mf.SVR()).fit(X, y)
    with pytest.warns(UserWarning, match="svm-scale -r"):
        mf.export(model, exported := tmp_path / "model.libsvm")
    rows = write_rows(tmp_path / "rows", X)
    rows.write_text(tool("svm-scale", "-r", f"{exported}.range", rows))
    assert_allclose(run_tool("svm-predict", exported, rows), model.predict(X), atol=1e-4)


def test_a_model_for_which_six_digits_are_too_few_is_pointed_out(tmp_path):
    X, y = data("quantity")
    model = make_pipeline(StandardScaler(with_mean=False), mf.SVR(kernel="poly", degree=1, gamma=1))
    quietly(model.fit, X[:, :3] + 1e3, y)
    with pytest.warns(UserWarning, match="svm-scale") as caught:
        mf.export(model, tmp_path / "model.libsvm")
    assert "six digits" in str(caught[-1].message)
