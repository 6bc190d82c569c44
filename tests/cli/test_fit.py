"""``fit``: what it decides, what it reaches, and that its figures are true."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures.orchard import orchard, run
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file, make_circles

import marginfit
from marginfit.io import read_libsvm
from marginfit.tables import limits
from marginfit.tables.columns.encoder import Encoder
from marginfit.tables.recipe import kernel_cost

FIXED = ("-p", 2, "-C", 1)


def test_the_default_recipe(trees):
    found = run("fit", trees, "--json").json()
    assert found["data"]["set_aside"] == {"tree": "row number", "owner": "identifier or free text"}
    assert found["data"]["categorical"] == {"soil": 3, "fenced": 2}
    assert found["data"]["filled"] == {"frost": 12}
    assert found["tuning"]["tuned"] == ["C", "p"]
    assert found["held_out"]["scores"]["accuracy"] > 0.8
    commonest = orchard().bears.value_counts(normalize=True).max()
    assert found["held_out"]["baseline"]["accuracy"] == pytest.approx(commonest)
    assert found["features"][0]["name"] == "girth"
    assert found["certificate"]["converged"]


def test_the_text_tells_it_all_and_nothing_goes_to_standard_error(trees):
    outcome = run("fit", trees, "-p", 1.5, "--penalty", "l1")
    for part in ("tree: row number", "p=1.5", "baseline", "of 7 weights", "converged", "Time"):
        assert part in outcome.out
    assert outcome.err == ""


def test_demo():
    found = run("demo", "-p", 2, "--penalty", "l1", "--json").json()
    assert found["held_out"]["scores"]["accuracy"] > 0.95
    assert found["certificate"]["converged"]


@pytest.mark.parametrize(
    ("flags", "estimator", "settings"),
    [
        ("-p 3 --penalty elasticnet --l1-ratio 0.3", "LinearSVC", {"p": 3, "l1_ratio": 0.3}),
        ("--kernel rbf -p 1.5 --gamma 0.05", "SVC", {"kernel": "rbf", "gamma": 0.05}),
        ("--kernel poly -p 1 --degree 2", "SVC", {"kernel": "poly", "degree": 2}),
        ("--model logistic --penalty l1 --positive", "LogisticRegression", {"positive": True}),
        ("--penalty none", "LogisticRegression", {"penalty": "none"}),
        ("--prior laplace --prior-scale 2", "MAPClassifier", {"prior_scale": 2}),
        ("-p 1 --class-weight YES=3", "LinearSVC", {"class_weight": {"no": 1, "yes": 3}}),
        ("-p 2 -C 0.5,2 --metric roc_auc --folds 3", "LinearSVC", {"p": 2}),
        ("-t girth", "Ridge", {}),
        ("-t girth --penalty l1", "Lasso", {}),
        ("-t girth --model elasticnet --alpha 0.1", "ElasticNet", {"alpha": 0.1}),
        ("-t girth -p 1.5 --epsilon 10", "LinearSVR", {"epsilon": 10}),
        ("-t girth --kernel laplacian -p 2 --epsilon 0", "SVR", {"kernel": "laplacian"}),
        ("-t girth --prior gaussian", "MAPRegressor", {"prior": "gaussian"}),
    ],
)
def test_every_model_is_reached_saved_and_better_than_the_baseline(
    trees, tmp_path, flags, estimator, settings
):
    found = run("fit", trees, *flags.split(), "-o", tmp_path / "m", "--json").json()
    assert found["model"]["estimator"] == estimator
    assert settings.items() <= found["model"]["parameters"].items()
    assert found["certificate"]["converged"]
    key = "r2" if "girth" in flags else "accuracy"
    for result in (found["held_out"], run("evaluate", tmp_path / "m", trees, "--json").json()):
        assert result["scores"][key] > result["baseline"][key] + 0.1
    del found["seconds"], found["saved"]
    assert run("inspect", tmp_path / "m", "--json").json() == found


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-t bearz", "Nearest names: 'bears'"),
        ("-p 0.5", "0.5 is not a finite number from 1"),
        ("-C nan", "not a finite number above 0"),
        ("--gamma 1", "goes with --kernel"),
        ("--kernel rbf --penalty l1", "l2 only"),
        ("--model logistic -p 2", "-p does not apply"),
        ("--model ridge --task classification", "not for classification"),
        ("--model lasso", "'yes' in column 'bears'|'no' in column 'bears'"),
        ("--prior gaussian --penalty l1", "takes the place of a penalty"),
        ("--class-weight maybe=2", "The labels are 'no', 'yes'"),
        ("--metric acuracy", "Nearest names: accuracy"),
        ("--metric neg_log_loss", "cannot score a LinearSVC"),
        ("-o nowhere/m.mfit", "folder is missing"),
        ("--targ bears", "unrecognized arguments"),
    ],
)
def test_a_wrong_flag_is_named(trees, flags, cause):
    message = run("fit", trees, *flags.split()).refusal()
    assert any(part in message for part in cause.split("|"))


def test_the_data_is_never_overwritten(trees):
    assert "overwritten" in run("fit", trees, "-o", trees).refusal()
    assert "No such file" in run("fit", trees.with_name("absent.csv")).refusal()


def test_weights_are_in_the_users_units(write):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"grams": rng.normal(5e3, 1e3, 40), "kind": rng.choice(["a", "b"], 40)})
    frame["price"] = 0.002 * frame.grams + 3.0 * (frame.kind == "b")
    found = run("fit", write(frame), "--alpha", 0, "--json").json()
    weights = {each["name"]: each["weight"] for each in found["features"]}
    assert weights == pytest.approx({"grams": 0.002, "kind = b": 3.0})


def test_a_weight_column_equals_repeated_rows(write):
    frame = orchard()[["frost", "soil", "bears"]].dropna().assign(n=np.resize([1, 3, 0], 108))
    repeated = frame.loc[frame.index.repeat(frame.n)].drop(columns="n")
    flags = ("-t", "bears", "--no-scale", *FIXED, "--json")
    weighted = run("fit", write(frame), "--weight", "n", *flags).json()["certificate"]
    plain = run("fit", write(repeated), *flags).json()["certificate"]
    assert weighted["primal"] == pytest.approx(plain["primal"], rel=2e-6)


def test_preprocessing_is_fitted_inside_each_fold(trees, monkeypatch):
    sizes, fit = [], Encoder.fit
    monkeypatch.setattr(
        Encoder, "fit", lambda self, X, y=None: sizes.append(len(X)) or fit(self, X)
    )
    assert run("fit", trees, "-p", 2, "-C", "1,2", "--jobs", 1).status == 0
    assert sizes == [96] * 5 + [120]


def test_tuning_on_noise_does_not_flatter_the_held_out_score(write):
    accuracies = []
    for seed in range(5):
        frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(40, 10))).add_prefix("x")
        path = write(frame.assign(y=np.resize(["a", "b"], 40)))
        accuracies.append(run("fit", path, "--json").json()["held_out"]["scores"]["accuracy"])
    assert np.mean(accuracies) < 0.55


def test_a_large_file_is_tuned_on_a_sample_and_fitted_whole(write):
    frame = orchard(1000)
    frame.loc[:1, "bears"] = "rarely"
    found = run("fit", write(frame), "-p", 2, "--tune-rows", 100, "--json").json()
    assert (found["tuning"]["rows"], found["held_out"]["rows"]) == (100, 200)
    assert found["data"]["rows"] == 1000
    assert found["held_out"]["scores"]["accuracy"] > 0.8


def test_tiny_tables_and_a_class_of_one_row(write):
    frame = pd.DataFrame({"x": [0.1, 0.2, 5.1, 5.2, 9.5], "y": list("aabbc")})
    outcome = run("fit", write(frame), "--model", "logistic")
    assert outcome.status == 0
    assert "'c' in column 'y', line 6, is the only row of its class" in outcome.err
    assert "at least 4" in run("fit", write(frame[:3])).refusal()


def test_the_same_seed_gives_the_same_file(trees, model, tmp_path):
    assert run("fit", trees, "-p", 2, "-o", tmp_path / "again").status == 0
    assert (tmp_path / "again").read_bytes() == model.read_bytes()


def test_a_kernel_needs_no_scaling_by_hand(tmp_path):
    X, y = make_circles(200, noise=0.05, factor=0.5, random_state=0)
    dump_svmlight_file(X * [1e4, 1e-3], y, str(tmp_path / "rings"), zero_based=False)
    found = run("fit", tmp_path / "rings", "--kernel", "rbf", "--json").json()
    assert found["tuning"]["tuned"] == ["C", "gamma", "p"]
    assert found["held_out"]["scores"]["accuracy"] > 0.97
    assert {each["name"] for each in found["features"]} == {"feature 1", "feature 2"}


@pytest.mark.parametrize("density", [0.05, 0.9])
@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_from_the_shell_equals_the_estimator(tmp_path, density, zero_based):
    X, path = sp.random(150, 40, density, "csr", random_state=0), tmp_path / "data"
    dump_svmlight_file(X, np.resize([-1, 1], 150), str(path), zero_based=zero_based)
    flags = ("-p", 1.5, "-C", 2, "--penalty", "l1", "--no-scale", "--tol", 1e-10)
    assert run("fit", path, *flags, "-o", tmp_path / "m").status == 0
    X, y = read_libsvm(path)
    direct = marginfit.LinearSVC(p=1.5, C=2, penalty="l1", tol=1e-10).fit(X, y)
    loaded = marginfit.load(tmp_path / "m")
    assert_allclose(loaded.decision_function(X), direct.decision_function(X), atol=1e-4)
    assert_array_equal(run("predict", tmp_path / "m", path).frame().prediction, loaded.predict(X))


def test_a_huge_libsvm_index_costs_one_column(tmp_path):
    (tmp_path / "data").write_text(f"1 {limits.LIBSVM_INDEX}:1\n0 1:1\n" * 5)
    assert run("fit", tmp_path / "data", *FIXED, "--json").json()["model"]["weights"] == 2


def test_a_long_kernel_job_is_announced(trees, monkeypatch):
    monkeypatch.setattr(kernel_cost, "_OPERATIONS_PER_SECOND", 1.0)
    outcome = run("fit", trees, "--kernel", "rbf", "--gamma", 1, *FIXED)
    assert "hours" in outcome.err
    assert "leave out --kernel" in outcome.err
    assert "--landmarks" in outcome.err


def test_a_files_text_cannot_drive_the_terminal(write):
    frame = orchard().rename(columns={"girth": "\x1b[2Jgirth"})
    outcome = run("fit", write(frame), *FIXED)
    assert "\\x1b[2Jgirth" in outcome.out
    assert "\x1b" not in outcome.out + outcome.err
