"""L1 models in SelectFromModel, and stability selection."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import lars_path

from marginfit import (
    SVC,
    CoxRegression,
    ElasticNetCV,
    Lasso,
    LassoCV,
    LinearSVC,
    LinearSVR,
    LogisticRegression,
    LogisticRegressionCV,
    PathCV,
    Ridge,
    StabilitySelection,
)
from marginfit.selection.correlated import correlated_groups
from marginfit.selection.search.rows import SearchRows


@pytest.mark.filterwarnings("ignore:The best score is at")
@pytest.mark.parametrize(
    ("model", "kind", "threshold"),
    [
        (Lasso(alpha=0.1), "number", None),
        (LassoCV(alphas=10), "number", None),
        (ElasticNetCV(alphas=10, l1_ratio=1.0), "number", None),
        (LinearSVC(penalty="l1", C=0.05), "classes", None),
        (LinearSVR(penalty="l1", C=0.1), "number", None),
        (LogisticRegression(l1_ratio=1.0, C=0.3), "binary", None),
        (LogisticRegressionCV(l1_ratios=[1.0], Cs=[0.1, 0.3]), "binary", None),
        (PathCV(Lasso(), grid=10), "number", 1e-5),
    ],
)
def test_select_from_model_keeps_the_weights_that_are_not_zero(model, kind, threshold, make_data):
    selector = SelectFromModel(model, threshold=threshold).fit(*make_data(kind, 120, 20))
    support = selector.get_support()
    assert_array_equal(support, np.atleast_2d(selector.estimator_.coef_).any(axis=0))
    assert support[:3].all()
    assert not support.all()


@pytest.mark.parametrize(
    ("model", "kind"), [(Lasso(), "number"), (LogisticRegression(l1_ratio=1.0), "binary")]
)
def test_the_true_columns_are_stable(model, kind, make_data):
    X, y = make_data(kind, 300, 40)
    frame = pd.DataFrame(X).add_prefix("c")
    selector = StabilitySelection(model, n_subsamples=30, threshold=0.85).fit(frame, y)
    assert list(selector.get_feature_names_out()) == ["c0", "c1", "c2"]
    assert selector.frequencies_.sum() == pytest.approx(np.ceil(np.sqrt(0.8 * 40)))


def test_votes_go_to_the_first_columns_of_the_exact_lasso_path(make_data):
    X, y = make_data("number", 50, 12)
    selector = StabilitySelection(Lasso(tol=1e-10), n_picks=4, n_subsamples=6, grid=300)
    votes = np.zeros(12)
    for half in selector._halves(SearchRows(X, y, None)):
        assert len(half) == 25
        _, _, coefs = lars_path(X[half] - X[half].mean(0), y[half] - y[half].mean(), method="lasso")
        votes[np.argsort((coefs != 0.0).argmax(axis=1))[:4]] += 1
    assert_array_equal(selector.fit(X, y).frequencies_, votes / 6)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_near_copies_that_split_their_votes_are_kept_together(storage):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(200, 30))
    y = X[:, 0] + X[:, 1] + rng.normal(size=200)
    X[:, [0, 7]] = X[:, [0]] * [1.0, -1.0] + 0.02 * rng.normal(size=(200, 2))
    options = {"n_picks": 2, "threshold": 0.9, "n_subsamples": 40}
    blind = StabilitySelection(Lasso(), min_correlation=None, **options).fit(storage(X), y)
    assert_array_equal(blind.get_support(indices=True), [1])
    selector = StabilitySelection(Lasso(), **options).fit(storage(X), y)
    assert_array_equal(selector.groups_, [[0, 7]])
    assert selector.group_frequencies_[0] >= 0.9 > selector.frequencies_[[0, 7]].max()
    assert_array_equal(selector.get_support(indices=True), [0, 1, 7])


def test_the_bound_on_false_picks_holds_on_noise():
    rng, model = np.random.default_rng(0), Lasso(penalty_factor=np.arange(41) > 0)
    selector, false = StabilitySelection(model, n_picks=4, n_subsamples=10, grid=8), []
    for _ in range(5):
        selector.fit(rng.normal(size=(60, 41)), rng.normal(size=60))
        assert selector.false_picks_bound_ == pytest.approx(4**2 / (0.2 * 40))
        false.append(selector.get_support()[1:].sum())
    assert np.mean(false) <= selector.false_picks_bound_
    assert selector.set_params(threshold=0.5).false_picks_bound_ == np.inf


def test_a_row_of_no_weight_is_no_row(make_data):
    X, y = make_data("classes")
    selector = StabilitySelection(LogisticRegression(l1_ratio=1.0), n_subsamples=4, grid=5)
    expected = selector.fit(X[10:], y[10:]).frequencies_
    assert_array_equal(selector.fit(X, y, sample_weight=np.arange(60) >= 10).frequencies_, expected)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("model", [Lasso(), CoxRegression(l1_ratio=1.0)])
def test_a_columns_mean_wins_it_no_vote(model, storage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = X @ [1.0, 0.4, 0.0] + 0.5 * rng.normal(size=400)
    y = y if isinstance(model, Lasso) else np.column_stack([np.exp(y), np.ones(400)])
    selector = StabilitySelection(model, n_picks=1, grid=[0.01], n_subsamples=4)
    X[:, 1] += 5.0
    assert_array_equal(selector.fit(storage(X), y).frequencies_, [1, 0, 0])


def test_rows_of_little_weight_win_a_column_no_vote():
    X, is_light = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) < 40
    y = X @ [1.0, 0.4]
    X[is_light, 1] *= 30.0
    selector = StabilitySelection(Lasso(), n_picks=1, grid=[0.01], n_subsamples=4)
    selector.fit(X, y, sample_weight=np.where(is_light, 1e-6, 1.0))
    assert_array_equal(selector.frequencies_, [1, 0])


def test_halves_keep_groups_whole_and_may_lack_a_weighted_class(make_data):
    (X, y), groups = make_data("binary"), np.arange(60) // 6
    y[[0, 1, 2, 7]] = ["odd", "few", "few", "odd"]
    y[[12, 13]] = "odd"
    model = LinearSVC(penalty="l1", class_weight={"few": 2.0, "odd": 3.0})
    selector = StabilitySelection(model, n_subsamples=4, grid=5, n_picks=2)
    assert selector.fit(X, y, groups=groups).frequencies_.sum() == 2.0
    for half in selector._halves(SearchRows(X, y), groups):
        assert sorted(np.bincount(groups[half], minlength=10)) == [0] * 5 + [6] * 5


def test_a_chain_of_neighbours_is_not_one_group():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(500, 40)).cumsum(axis=1), np.ones(500)])
    groups = correlated_groups(X, np.arange(41), 0.9)
    assert len(groups) > 3
    assert all(np.corrcoef(X[:, group].T).min() >= 0.9 for group in groups)


def test_unpenalised_columns_and_rare_classes(make_data):
    X, y = make_data("binary")
    y[0] = "odd"
    model = LinearSVC(penalty="l1", penalty_factor=[1, 1, 1, 1, 1, 0])
    selector = StabilitySelection(model, n_picks=1, n_subsamples=4).fit(X, y)
    assert selector.frequencies_[5] == 1.0
    assert selector.frequencies_.sum() == 2.0


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (Ridge(), {}, "no L1 penalty"),
        (SVC(), {}, "not a linear model"),
        (Lasso(), {"threshold": 60}, "not a share"),
        (Lasso(), {"n_picks": 0}, "not a whole number"),
    ],
)
def test_bad_options_name_the_cure(model, options, message, make_data):
    with pytest.raises((TypeError, ValueError), match=message):
        StabilitySelection(model, **options).fit(*make_data("classes"))
