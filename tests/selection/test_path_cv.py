"""PathCV against GridSearchCV over the same estimator, and its own rules."""

import os
import threading
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import f1_score, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    PredefinedSplit,
    cross_val_score,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from marginfit import (
    SVC,
    SVR,
    ElasticNet,
    Lasso,
    LinearSVC,
    LogisticRegression,
    MAPClassifier,
    PathCV,
    Ridge,
)
from marginfit.runtime.threads import checkpoint

pytestmark = pytest.mark.filterwarnings("ignore:The best score is at")

CS, ALPHAS = [1.0, 0.05, 20.0], [0.01, 1.0, 0.1]


def assert_matches_grid_search(model, grid, X, y, options, **given):
    ours = PathCV(model, grid, **options).fit(X, y, **given)
    theirs = GridSearchCV(model, grid, **options).fit(X, y, **given)
    order = [ours.cv_results_["params"].index(each) for each in theirs.cv_results_["params"]]
    assert sorted(order) == list(range(len(ours.cv_results_["params"])))
    assert set(ours.cv_results_) >= set(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if key.endswith("test_score") and not key.startswith("rank"):
            assert_allclose(ours.cv_results_[key][order], expected, rtol=1e-4, atol=1e-5)
        elif key.startswith("param_"):
            assert ours.cv_results_[key][order].tolist() == expected.tolist()
    assert ours.best_score_ == pytest.approx(theirs.best_score_, rel=1e-4)
    assert ours.cv_results_["rank_test_score"][ours.best_index_] == 1
    cold = clone(model).set_params(**ours.best_params_).fit(X, y, **_weights(given))
    assert ours.score(X, y) == pytest.approx(theirs.scorer_(cold, X, y), rel=1e-4)
    return ours


def _weights(given):
    return {key: value for key, value in given.items() if key == "sample_weight"}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("model", "grid", "kind", "scoring"),
    [
        (Lasso(), {"alpha": ALPHAS}, "number", None),
        (Ridge(), {"alpha": ALPHAS}, "numbers", "r2"),
        (Ridge(), {"alpha": ALPHAS}, "numbers", "neg_root_mean_squared_error"),
        (ElasticNet(), {"alpha": ALPHAS, "l1_ratio": [0.2, 1]}, "number", "neg_mean_squared_error"),
        (LogisticRegression(), {"C": CS}, "classes", "neg_log_loss"),
        (LogisticRegression(), {"C": CS}, "binary", "roc_auc"),
        (LinearSVC(), {"C": CS, "p": [1.5, 2]}, "classes", make_scorer(f1_score, average="macro")),
        (SVC(), {"C": CS, "gamma": [0.1, "scale"]}, "classes", None),
        (SVC(), [{"C": CS, "p": [2]}, {"C": [2], "kernel": ["linear"]}], "binary", "roc_auc"),
        (SVR(), {"C": CS}, "number", "neg_mean_absolute_error"),
    ],
)
def test_scores_equal_a_grid_search(model, grid, kind, scoring, weighted, make_data):
    X, y = make_data(kind)
    given = {"sample_weight": np.arange(len(y)) % 4.0} if weighted else {}
    model = clone(model).set_params(tol=1e-11)
    assert_matches_grid_search(model, grid, X, y, {"cv": 3, "scoring": scoring}, **given)


def test_groups_and_sparse_rows(make_data):
    X, y = make_data("binary")
    X, options = sp.csr_array(X * (X > 0.0)), {"cv": GroupKFold(3), "scoring": "roc_auc"}
    assert_matches_grid_search(SVC(tol=1e-9), {"C": CS}, X, y, options, groups=np.arange(60) % 7)


def test_a_precomputed_kernel_is_cut_both_ways(make_data):
    X, y = make_data("binary")
    model = SVC(kernel="precomputed", tol=1e-9)
    assert_matches_grid_search(model, {"C": CS}, rbf_kernel(X), y, {"cv": 3})


def test_a_pipeline_on_a_data_frame(make_data, tmp_path):
    X, y = make_data("number")
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(town=["x", "y", "z"] * 20)
    encode = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    steps = [("encode", encode), ("scale", "passthrough"), ("model", Lasso(tol=1e-11))]
    grid = {"model__alpha": ALPHAS, "scale": ["passthrough", None]}
    pipeline = Pipeline(steps, memory=str(tmp_path))
    search = assert_matches_grid_search(pipeline, grid, frame, pd.Series(y), {"cv": 2})
    assert list(search.feature_names_in_) == list(frame)


def test_preprocessing_never_sees_the_held_out_rows():
    """Columns that are picked with the help of all rows would predict even pure noise."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 2000)), np.arange(60) % 2
    picker, model = SelectKBest(k=15), LogisticRegression()
    assert PathCV(model, grid=3).fit(picker.fit_transform(X, y), y).best_score_ > 0.85
    assert PathCV(make_pipeline(picker, model), grid=3).fit(X, y).best_score_ < 0.65


def test_a_scoring_function_gets_the_whole_pipeline(make_data):
    def sparsity(pipeline, X, y):
        return -np.count_nonzero(pipeline[-1].coef_) + 10.0 * pipeline.score(X, y)

    pipeline, options = make_pipeline(StandardScaler(), Lasso(tol=1e-11)), {"scoring": sparsity}
    assert_matches_grid_search(pipeline, {"lasso__alpha": ALPHAS}, *make_data("number"), options)
    with pytest.warns(UserWarning, match="takes no sample_weight"):
        PathCV(pipeline, grid=2, **options).fit(*make_data("number"), np.ones(60))


@pytest.mark.parametrize(("model", "kind"), [(Lasso(), "number"), (LinearSVC(), "binary")])
def test_one_standard_error_takes_the_strongest_penalty_in_reach(model, kind, make_data):
    X, y = make_data(kind, n_columns=20, seed=1)
    search = PathCV(model, rule="1se").fit(X, y)
    results = pd.DataFrame(search.cv_results_)
    folds = results.filter(regex=r"split\d")
    best = results.mean_test_score.idxmax()
    in_reach = results.mean_test_score >= results.mean_test_score[best] - folds.loc[best].sem()
    assert search.best_index_ == in_reach.idxmax() < best
    assert search.best_estimator_ is search.path_.estimator(search.best_index_)
    assert_allclose(search.validation_curve_.standard_error, folds.sem(axis=1), atol=1e-12)


def test_each_candidate_derives_its_own_grid(make_data):
    search = PathCV(ElasticNet(), {"l1_ratio": [0.25, 1.0]}, grid=4, cv=2).fit(*make_data("number"))
    alphas = search.cv_results_["param_alpha"]
    assert alphas[0] == pytest.approx(4.0 * alphas[4])


@pytest.mark.parametrize(
    ("grid", "advice"), [([1.0, 2.0, 0.5], "smaller"), ([1e-3, 1e-2, 1e-4], "larger")]
)
def test_a_best_value_at_the_edge_warns(grid, advice, make_data):
    X, y = make_data("number", n_columns=30)
    with pytest.warns(UserWarning, match=f"edge of the grid.*{advice} values of alpha") as seen:
        PathCV(Lasso(), grid=grid).fit(X, y)
    assert seen[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        PathCV(Lasso(), grid=[1e-3, 0.1, 2.0]).fit(X, y)


@pytest.mark.parametrize("kind", [LogisticRegression, MAPClassifier])
def test_fits_that_stop_short_warn_once(kind, make_data):
    with pytest.warns(ConvergenceWarning, match="of PathCV's 12 fits") as seen:
        search = PathCV(kind(max_iter=1), grid=[1, 50]).fit(*make_data("binary"))
    assert [each.filename for each in seen] == [__file__]
    assert search.cv_results_["max_relative_gap"].min() > 1e-6


@pytest.fixture
def always_threads(monkeypatch):
    monkeypatch.setattr("marginfit.selection.search.parallel._WORTH_THREADS", 1)
    monkeypatch.setattr("marginfit.selection.search.parallel._WORTH_THREADS_IF_TRACED", 1)


@pytest.mark.usefixtures("always_threads")
def test_threads_and_processes_agree(make_data):
    X, y = make_data("number")
    search = PathCV(Lasso(), {"fit_intercept": [True, False]}, grid=5, n_jobs=2)
    alone = clone(search).set_params(n_jobs=1).fit(X, y).cv_results_["mean_test_score"]
    assert_array_equal(search.fit(X, y).cv_results_["mean_test_score"], alone)
    with joblib.parallel_config(backend="loky"):
        assert_array_equal(search.fit(X, y).cv_results_["mean_test_score"], alone)
        search.set_params(scoring=lambda *_: os.getpid()).fit(X, y)
    assert os.getpid() not in search.cv_results_["split0_test_score"]


@pytest.mark.usefixtures("always_threads")
def test_an_interrupt_stops_the_other_threads(make_data):
    started, stopped = threading.Event(), threading.Event()

    def scorer(*_):
        if threading.current_thread() is threading.main_thread():
            assert started.wait(60)
            raise KeyboardInterrupt
        started.set()
        try:
            while True:
                checkpoint()  # as a solver does between its steps
        finally:
            stopped.set()

    with pytest.raises(KeyboardInterrupt):
        PathCV(Lasso(), grid=2, scoring=scorer, n_jobs=2).fit(*make_data("number"))
    assert stopped.wait(60)


def test_without_a_refit_there_is_a_choice_but_no_model(make_data, capsys):
    X, y = make_data("number")
    search = PathCV(Lasso(), grid=3, verbose=1).fit(X, y)
    assert "6/6" in capsys.readouterr().err
    chosen = search.best_params_
    assert search.set_params(refit=False).fit(X, y).best_params_ == chosen
    with pytest.raises(AttributeError, match="refit=True"):
        search.predict(X)


def test_it_nests_inside_cross_validation(make_data):
    scores = cross_val_score(PathCV(SVC(), grid=3, cv=2), *make_data("binary"), scoring="roc_auc")
    assert scores.mean() > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "best"}, "'min' or '1se'"),
        ({"grid": [1.0], "param_grid": {"alpha": [1.0]}}, "Drop one"),
        ({"scoring": ["r2", "explained_variance"]}, "not one score"),
        ({"scoring": "r_2"}, "r_2"),
        ({"cv": iter(())}, "gave no folds"),
        ({"cv": LeaveOneOut(), "grid": 1}, "NaN on some fold"),
        ({"cv": KFold(2), "n_jobs": 0}, "not a number of cores"),
    ],
)
def test_bad_options_name_the_cure(options, message, make_data):
    with pytest.raises(ValueError, match=message):
        PathCV(Lasso(), **options).fit(*make_data("number"))


def test_rows_of_no_weight_have_no_bearing_on_held_out_kernel_scores(make_data):
    X, y = make_data("number")
    weights, folds = 1.0 * (np.arange(60) > 0), [(np.arange(40), np.arange(40, 60))]
    search = PathCV(SVR(gamma=0.1), grid=[1.0, 3.0], cv=folds)
    expected = search.fit(X, y, weights).cv_results_["mean_test_score"]
    X[0] = 1e30
    assert search.fit(X, y, weights).cv_results_["mean_test_score"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("given", "param_grid"),
    [
        ({"alpha": 20.0}, {"C": [0.5, 0.6]}),
        ({"C": 20.0}, {"alpha": [0.5, 0.6]}),
        ({}, {"C": [0.5, 0.6], "alpha": [20.0]}),
    ],
)
def test_a_search_refuses_both_c_and_alpha(given, param_grid, make_data):
    search = PathCV(LogisticRegression(l1_ratio=1.0, **given), param_grid)
    with pytest.raises(ValueError, match="Both C and alpha"):
        search.fit(*make_data("binary"))


@pytest.mark.parametrize("scoring", ["f1_macro", "neg_brier_score", "roc_auc", "neg_log_loss"])
def test_a_class_with_no_weight_counts_in_no_score(scoring):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(90, 3)), np.arange(90) % 3
    X[:, 0] += y
    kept, folds = y != 1, np.arange(90) // 30

    def scores(rows, weights):
        cv = PredefinedSplit(folds[rows])
        search = PathCV(LogisticRegression(tol=1e-10), grid=CS, cv=cv, scoring=scoring)
        return search.fit(X[rows], y[rows], weights).cv_results_["mean_test_score"]

    assert_allclose(scores(slice(None), 1.0 * kept), scores(kept, None), rtol=1e-5)


def test_refitting_the_best_pipeline_leaves_the_path_alone():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 3)), rng.normal(size=40)
    search = PathCV(make_pipeline(StandardScaler(), Ridge()), grid=ALPHAS).fit(X, y)
    before = [search.path_.estimator(k).predict(X) for k in range(3)]
    search.best_estimator_.fit(5.0 + 10.0 * X, y)
    assert_array_equal([search.path_.estimator(k).predict(X) for k in range(3)], before)
