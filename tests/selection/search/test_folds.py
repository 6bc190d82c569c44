"""The folds that a search or a calibration draws itself."""

import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import KFold, LeaveOneGroupOut, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

import marginfit as mf
from marginfit.estimators.folds import find_originals

pytestmark = pytest.mark.filterwarnings("ignore:The best score is at")
RANDOM = np.random.default_rng(0)
SOURCE = RANDOM.permutation(np.repeat(np.arange(60), 4))
FIRST = np.unique(SOURCE, return_index=True)[1][SOURCE]
NOISE, AMOUNT = RANDOM.normal(size=(60, 70))[SOURCE], RANDOM.normal(size=60)[SOURCE]
LABELS = SOURCE % 2
WORDS = [" ".join(f"word{k}" for k in np.flatnonzero(row > 1.0)) for row in NOISE]


@pytest.mark.parametrize(
    "X",
    [
        *(NOISE, NOISE[:, :2], np.asfortranarray(NOISE), NOISE.astype(np.float32), NOISE > 0.0),
        *(sp.coo_array(NOISE), np.where(NOISE > 1.0, np.nan, NOISE), NOISE.tolist(), WORDS),
        pd.DataFrame(NOISE[:, :3]).assign(words=WORDS, level=pd.Categorical(SOURCE % 3)),
    ],
)
def test_duplicates_are_found_in_any_container(X):
    assert_array_equal(find_originals(X, LABELS, has_classes=True), FIRST)


def test_rows_that_repeat_by_chance_or_rarely_or_differ_are_their_own():
    random = np.random.default_rng(1)
    levels, answers = random.integers(30, size=600), random.integers(2, size=(600, 12))
    iris, species = load_iris(return_X_y=True)
    for X, y in [
        (np.eye(30)[levels], levels % 2),
        (np.vander(levels / 30.0, 6), answers[:, 0]),
        (answers, answers[:, 0]),
        (np.column_stack([1e30 * np.eye(30)[levels].repeat(4, 1), np.arange(600)]), levels % 2),
        *((iris, species), (iris[:, :2], species), (iris[:, 2:], species)),
    ]:
        assert_array_equal(find_originals(X, y, has_classes=True), np.arange(len(y)))


@pytest.mark.parametrize(
    ("model", "X"),
    [
        (mf.SVC(), NOISE),
        (mf.LogisticRegression(), NOISE),
        (make_pipeline(CountVectorizer(), mf.LinearSVC()), WORDS),
    ],
)
def test_duplicates_do_not_pass_for_skill_unless_a_splitter_parts_them(model, X):
    search = mf.PathCV(model, grid=[10.0])
    with pytest.warns(UserWarning, match="180 rows are duplicates"):
        assert search.fit(X, LABELS).best_score_ < 0.7
    assert search.set_params(cv=StratifiedKFold()).fit(X, LABELS).best_score_ > 0.9


def test_groups_stay_together_with_no_splitter():
    X = NOISE + 1e-3 * np.random.default_rng(2).normal(size=NOISE.shape)
    for model, y, most in ((mf.SVC(), LABELS, 0.7), (mf.Ridge(), AMOUNT, 0.1)):
        assert mf.PathCV(model, grid=[10.0]).fit(X, y, groups=SOURCE).best_score_ < most


def test_distinct_rows_get_scikit_learns_folds():
    X, y = load_iris(return_X_y=True)
    for model, cv in ((mf.RidgeClassifier(), StratifiedKFold()), (mf.Ridge(), KFold())):
        own, given = (mf.PathCV(model, grid=[1.0], cv=each).fit(X, y) for each in (None, cv))
        assert own.best_score_ == given.best_score_


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_leave_one_out_leaves_out_a_rows_duplicates_too(scoring):
    X, weights = NOISE[:, :20], 1.0 + np.arange(240) % 3
    model = mf.RidgeCV([2.0], scoring=scoring, store_cv_results=True, tol=1e-12)
    with pytest.warns(UserWarning, match="duplicates"):
        model.fit(X, AMOUNT, weights)
    ridge, cv = mf.Ridge(2.0, tol=1e-12), list(LeaveOneGroupOut().split(X, groups=SOURCE))
    predicted = cross_val_predict(ridge, X, AMOUNT, cv=cv, params={"sample_weight": weights})
    expected = predicted if scoring else weights * (predicted - AMOUNT) ** 2
    assert_allclose(model.cv_results_[:, 0], expected, atol=1e-5)
    assert_allclose(model.coef_, ridge.fit(X, AMOUNT, weights).coef_, atol=1e-6)


@pytest.mark.parametrize("kind", [mf.SVC, mf.LinearSVC])
def test_duplicates_do_not_make_probabilities_confident(kind):
    model = kind(C=10.0, probability=True).fit(NOISE, LABELS)
    new = np.random.default_rng(3).normal(size=(200, 70))
    assert np.abs(model.predict_proba(new) - 0.5).mean() < 0.1


def test_a_class_of_one_row_and_its_copies_is_in_every_fit():
    y = SOURCE == 0
    assert mf.LinearSVC(probability=True).fit(NOISE, y).predict_proba(NOISE[y])[0, 1] > 0.5


def test_duplicates_go_to_the_same_half():
    selector = mf.StabilitySelection(mf.Lasso(), n_subsamples=6)
    own, given = (clone(selector).fit(NOISE, AMOUNT, groups=each) for each in (None, FIRST))
    assert_array_equal(own.frequencies_, given.frequencies_)


@pytest.mark.parametrize(
    ("model", "whose"),
    [
        (mf.SVC(probability=True, max_iter=0), "the calibration's 5"),
        (mf.LinearSVC(probability=True, max_iter=0), "the calibration's 5"),
        (mf.StabilitySelection(mf.Lasso(max_iter=0), n_subsamples=4), "StabilitySelection's"),
        (mf.PathCV(mf.LinearSVC(max_iter=0), grid=[1.0], refit=False), "PathCV's 5"),
        (mf.LassoCV(alphas=[0.01], max_iter=0), "LassoCV's 6"),
        (mf.LogisticRegressionCV(Cs=[1.0], max_iter=0), "LogisticRegressionCV's 6"),
    ],
)
def test_one_warning_counts_the_held_out_fits_that_stop_short(model, whose):
    X, y = load_iris(return_X_y=True)
    with warnings.catch_warnings(record=True, action="always", category=ConvergenceWarning) as said:
        model.fit(X, y == 1)
    assert sum(f"of {whose}" in str(each.message) for each in said) == 1
