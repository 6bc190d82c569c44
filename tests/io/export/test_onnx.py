"""onnxruntime gives what the model's own methods give."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures.exported import (
    ORDER_MODELS,
    assert_same_in_onnx,
    data,
    new_orders,
    order_model,
    quietly,
    run_onnx,
    wines,
    with_shifts,
    write_rows,
)
from fixtures.models import examples
from fixtures.orchard import run
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

import marginfit as mf

FIXTURES = Path(__file__).parents[2] / "fixtures"


def exportable(cases):
    refused = ("SVC, precomputed", "StabilitySelection", "Pipeline", "ColumnTransformer")
    return [case for name, case in cases.items() if not name.startswith(refused)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def test_every_estimator(path):
    for model, X in exportable(examples()):
        assert_same_in_onnx(model, X, path)


@pytest.mark.parametrize("terms", [False, True])
@pytest.mark.parametrize("kind", ORDER_MODELS)
def test_dates_curves_and_pairs(kind, terms, path):
    assert_same_in_onnx(order_model(kind, terms), new_orders(), path)


def test_the_calendar_of_four_centuries(path):
    days = pd.date_range("1800", "2200", freq="131h")
    X = new_orders().sample(len(days), replace=True, random_state=0).assign(when=days)
    assert_same_in_onnx(order_model("identity", False), X, path)


def test_a_list_is_one_input(path):
    X, y = data("quantity")
    X = pd.DataFrame({"first": X[:, 0], "others": list(X[:, 1:])})
    assert_same_in_onnx(mf.TableRegressor(alpha=1, folds=2).fit(X, y), X, path)


@pytest.mark.parametrize("version", [1, 2])
def test_files_of_every_release(version, path):
    stem = FIXTURES / f"version-{version}"
    for model, X, columns in exportable(mf.load(f"{stem}-estimators.mfit")):
        assert_same_in_onnx(model, pd.DataFrame(X, columns=columns) if columns else X, path)
    assert run("export", f"{stem}-command.mfit", "-o", path).status == 0
    found, then = (
        run_onnx(path, pd.read_csv(f"{stem}-new.csv")),
        pd.read_csv(f"{stem}-predictions.csv"),
    )
    assert found["prediction"].tolist() == then.pop("prediction").tolist()
    assert np.allclose(found["probabilities"], then, rtol=1e-9, atol=0)


@pytest.mark.parametrize("classes", ["two", "many"])
@pytest.mark.parametrize(
    "model",
    [
        mf.LogisticRegression(),
        mf.RidgeClassifier(),
        mf.LinearSVC(p=1.5, probability=True),
        mf.LinearSVC(probability=True, class_weight={1: 4}),
        mf.SVC(p=1.5),
        mf.SVC(break_ties=True, kernel="linear"),
        mf.SVC(kernel="poly", coef0=0.5, decision_function_shape="ovo"),
        mf.SVC(kernel="laplacian", probability=True, decision_function_shape="ovo"),
        mf.SVC(probability=True, class_weight={1: 4}),
        mf.NuSVC(nu=0.6),
    ],
    ids=repr,
)
def test_classifiers(model, classes, path):
    X, y = data(classes)
    assert_same_in_onnx(model.fit(X[::2], y[::2]), X, path)


@pytest.mark.parametrize(
    "model",
    [mf.SVR(p=1.5), mf.SVR(epsilon=100), mf.NuSVR(kernel="linear"), mf.TweedieRegressor(power=0)],
    ids=repr,
)
def test_regressors(model, path):
    X, y = data("quantity")
    assert_same_in_onnx(model.fit(X[::2], y[::2]), X, path)


def test_a_narrow_kernel_far_from_the_origin_keeps_its_digits(path):
    X, y = data("quantity")
    X = X[:, :2] + np.where(np.arange(len(X)) % 2, 1e4, 0)[:, None]
    model = mf.SVR(gamma=2.0).fit(X, y)
    assert_same_in_onnx(model, X[:4] + 0.1, path)


@pytest.mark.parametrize("width", [2, 40])
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_rows_in_several_batches_of_which_the_last_is_short(kernel, width, path):
    X = np.random.default_rng(0).normal(size=(701, width))
    X[:9] += 100 * (kernel == "rbf")  # too far for the matrix product
    model = mf.SVR(kernel=kernel, degree=5, gamma=0.5 / width).fit(X[:300], np.sin(9 * X[:300, 0]))
    assert_same_in_onnx(model, X + 0.01, path)
    assert_same_in_onnx(model, X[:1], path)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_does_not_grow_as_rows_times_support_vectors(path):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    mf.export(mf.SVR(epsilon=0).fit(X, np.sin(9 * X[:, 0])), path)
    program = f"""
import numpy, onnxruntime, re
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
session = onnxruntime.InferenceSession({str(path)!r})
before = peak()
session.run(None, dict(X=numpy.ones((20_000, 2))))
print(peak() - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", program])) < 40_000  # kB, of 160,000


@pytest.mark.parametrize("width", [1, 6])
def test_scalers_and_an_imputer(width, path):
    X, y = data("two", scaled=False)
    X = np.where(np.arange(len(X))[:, None] % 9 == np.arange(width), np.nan, X[:, :width])
    scalers = MinMaxScaler((-1, 3)), SimpleImputer(), RobustScaler(), MaxAbsScaler()
    inner = make_pipeline(StandardScaler(with_mean=False), mf.LogisticRegression())
    assert_same_in_onnx(make_pipeline(*scalers, "passthrough", inner).fit(X, y), X, path)


@pytest.mark.parametrize(
    "labels",
    [[False, True], [-1.0, 2.0], np.array([3, 200], np.uint8), np.array(["é", "=1"], object)],
)
def test_labels_keep_their_values(labels, path):
    X, y = data("two")
    assert_same_in_onnx(mf.LogisticRegression().fit(X, np.asarray(labels)[y]).sparsify(), X, path)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_rows_that_the_model_refuses_get_no_label(value, path):
    X, y = data("two")
    mf.export(mf.SVC().fit(X, y), path)
    with pytest.raises(Exception, match="infinite, or is NaN"):
        run_onnx(path, np.vstack([X, np.full(X.shape[1], value)]))


def new_wines():
    new = wines()
    new["hue"] += 0.003  # some training rows lie on the boundary, where rounding decides
    new.loc[1:6, "strength"] = ["rosé", "LIGHT", "Très Fort", "NA", "?", "-999"]
    new.loc[[8, 9, 10], "dark"] = ["maybe", None, "Yes"]
    new.loc[12, "hue"] = np.nan  # which training never lacked
    return new


@pytest.mark.parametrize(
    ("target", "flags"),
    [
        ("cultivar", "-p 1.5 -C 1"),
        ("cultivar", "--model logistic -C 1 --class-weight barbera=9"),
        ("cultivar", "--kernel rbf --gamma 0.3 -p 1.5 -C 1"),
        ("dark", "--model logistic -C 1 --threshold 0.1 --positive-class no"),
        ("dark", "--kernel poly --degree 2 -p 1 -C 1 --threshold recall=0.95"),
        ("dark", "-p 2 -C 1 --class-weight yes=5 --offset hue"),
        ("hue", "--kernel rbf --gamma 0.3 -p 2 -C 1 --epsilon 0.1 --no-scale"),
        ("hue", "--model lasso --alpha 0.001"),
        ("hue", "--model one-class"),
        ("hue", "--model cox --event dark --alpha 0.1"),
        ("ash", "--model gamma --exposure hue --alpha 0.1"),
    ],
)
def test_tables_with_gaps_and_unseen_categories(target, flags, tmp_path, path):
    wines().to_csv(table := tmp_path / "wines.csv", index=False)
    saved, options = tmp_path / "model.mfit", ["--folds", 2, "--missing=-999", *flags.split()]
    options += [] if "one-class" in flags else ["--target", target]
    assert run("fit", table, *options, "-o", saved).status == 0
    new = new_wines().drop(12) if " hue" in flags else new_wines()
    found = assert_same_in_onnx(mf.load(saved), new, path)
    assert np.flatnonzero(found["unseen"]).tolist() == ([1] if "dark" in target + flags else [1, 8])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_table_classifier_keeps_its_own_order_of_classes(n_classes, kernel, path):
    frame = wines()
    y = frame.pop("cultivar").replace({"barbera": "Grignolino"} if n_classes == 2 else {})
    gamma = {"gamma": 0.1} if kernel == "rbf" else {}
    model = mf.TableClassifier(kernel=kernel, p=1, C=0.05, folds=2, **gamma)
    quietly(model.fit, frame, y)
    assert model.classes_.tolist() != model.model_.classes_.tolist()
    assert_same_in_onnx(with_shifts(model), new_wines(), path)


def test_a_model_of_a_libsvm_file_takes_its_matrix(tmp_path, path):
    X, y = data("two", scaled=False)
    X = sp.hstack([X * (np.quantile(X, 0.8, axis=0) < X), sp.csr_array((len(X), 2)), X[:, :1]])
    rows = write_rows(tmp_path / "rows", X, y)
    assert run("fit", rows, "-p", 2, "-C", 1, "-o", tmp_path / "model.mfit").status == 0
    assert_same_in_onnx(mf.load(tmp_path / "model.mfit"), mf.io.read_libsvm(rows)[0], path)
