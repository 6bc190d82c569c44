"""Folds whose training rows, held-out rows or both lack a class."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import marginfit as mf

pytestmark = pytest.mark.filterwarnings(
    "ignore:The best score is at", "ignore::sklearn.exceptions.UndefinedMetricWarning"
)

CLASSES, CS = np.array(["alarm", "busy", "calm"]), [0.1, 1.0]
CODES = np.r_[np.arange(40) % 2 + 1, np.arange(40) % 3, np.arange(20) % 2]
X, Y = np.random.default_rng(0).normal(size=(100, 3)) + np.eye(3)[CODES], CLASSES[CODES]
BLOCKS = np.arange(100).reshape(5, 20)
FOLDS = [(BLOCKS[a], BLOCKS[b]) for a, b in [(0, 1), (1, 2), (2, 0), (0, 4), (2, 3)]]


def log_loss(own, shares):
    return np.log(shares[own].clip(np.finfo(float).eps)).mean()


def one_against_rest(own, shares):
    held = np.flatnonzero(own.any(axis=0))
    return np.mean([metrics.roc_auc_score(own[:, k], shares[:, k]) for k in held])


@pytest.mark.parametrize(
    ("scoring", "expected"),
    [
        ("neg_log_loss", log_loss),
        (
            metrics.make_scorer(
                metrics.log_loss, greater_is_better=False, response_method="predict_proba"
            ),
            log_loss,
        ),
        ("neg_brier_score", lambda own, shares: -np.square(own - shares).sum(axis=1).mean()),
        ("roc_auc_ovr", one_against_rest),
        ("top_k_accuracy", lambda own, shares: np.mean(shares.argmin(axis=1) != own.argmax(1))),
    ],
)
def test_an_unseen_class_has_no_probability_and_may_have_a_weight(scoring, expected):
    model, table = mf.LogisticRegression(tol=1e-12), []
    for train, test in FOLDS:
        weights, shares = np.where(Y[train] == "alarm", 5.0, 1.0), np.zeros((20, 3))
        for C in CS:
            fitted = clone(model).set_params(C=C).fit(X[train], Y[train], weights)
            shares[:, np.isin(CLASSES, fitted.classes_)] = fitted.predict_proba(X[test])
            table.append(expected(Y[test, None] == CLASSES, shares))
    table, options = np.reshape(table, (5, 2)), {"cv": FOLDS, "scoring": scoring}
    tuned = mf.LogisticRegressionCV(Cs=CS, class_weight={"alarm": 5}, tol=1e-12, **options)
    assert_allclose(tuned.fit(X, Y).scores_[:, 0], table, rtol=1e-5)
    pipeline = make_pipeline(FunctionTransformer(), model.set_params(class_weight={"alarm": 5}))
    search = mf.PathCV(pipeline, grid=CS, **options).fit(X, Y)
    assert_allclose(search.cv_results_["mean_test_score"], table.mean(axis=0), rtol=1e-5)
    assert search.best_estimator_[-1].class_weight == {"alarm": 5}


@pytest.mark.parametrize("scoring", ["neg_brier_score", "d2_log_loss_score", "roc_auc_ovo"])
def test_a_calibrated_svm_is_scored_on_such_folds(scoring):
    model = mf.SVC(probability=True, class_weight={"alarm": 5})
    search = mf.PathCV(model, grid=CS, cv=FOLDS, scoring=scoring).fit(X, Y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


@pytest.mark.parametrize("label", [0, 1])
def test_held_out_rows_of_one_class_in_two(label):
    y, test = np.sign(CODES), np.flatnonzero(label == CODES)[:5]
    folds, model = [(np.arange(50, 100), test)], mf.LogisticRegression(tol=1e-12)
    search = mf.PathCV(model, grid=[1.0], cv=folds, scoring="neg_brier_score").fit(X, y)
    shares = model.fit(X[50:], y[50:]).predict_proba(X[test])[:, label]
    assert search.best_score_ == pytest.approx(-np.mean((1.0 - shares) ** 2), rel=1e-5)


def test_a_score_of_labels_is_left_as_it_is():
    model, (train, test) = mf.LinearSVC(tol=1e-12), FOLDS[0]
    search = mf.PathCV(model, grid=[1.0], cv=FOLDS[:1], scoring="f1_macro").fit(X, Y)
    predicted = model.fit(X[train], Y[train]).predict(X[test])
    assert search.best_score_ == metrics.f1_score(Y[test], predicted, average="macro")


def test_a_misspelt_class_is_still_refused():
    search = mf.PathCV(mf.SVC(class_weight={"alarn": 5}), grid=CS, cv=FOLDS, refit=False)
    with pytest.raises(ValueError, match="alarn"):
        search.fit(X, Y)
