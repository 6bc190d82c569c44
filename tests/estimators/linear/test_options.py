"""Each option does what its docstring says."""

import re

import numpy as np
import pytest
from fixtures.linear import (
    assert_solved,
    classes,
    name_of,
    one_of_each,
    scores,
    signal,
    two_classes,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from marginfit import ElasticNet, Lasso, LinearSVC, LinearSVR, LogisticRegression, Ridge

each_model = pytest.mark.parametrize("model", one_of_each(tol=1e-12), ids=name_of)
each_classifier = pytest.mark.parametrize(
    "model", [LinearSVC(tol=1e-12), LogisticRegression(tol=1e-12)], ids=name_of
)


def variant(model, **params):
    return clone(model).set_params(**params)


@each_model
def test_weights_equal_repeated_rows(model):
    X, y = two_classes()
    counts = np.arange(len(y)) % 4
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(scores(model.fit(X, y, counts), X), scores(repeated, X), atol=1e-5)
    assert_allclose(model.certificate_.primal, repeated.certificate_.primal, rtol=1e-11)


@each_classifier
def test_class_weights_multiply_sample_weights(model):
    X, y = classes(90, 4, 3)
    weights = 1.0 + np.arange(90) % 2 + 3 * (y == 0)
    balanced = weights.sum() / (3 * np.bincount(y, weights))
    for given, factors in [({0: 5.0, 2: 0.5}, np.array([5.0, 1.0, 0.5])), ("balanced", balanced)]:
        weighted = variant(model, class_weight=given).fit(X, y, weights)
        assert_solved(weighted, X, y, weights * factors[y])


@each_classifier
def test_a_class_of_no_weight_is_no_class(model):
    X, y = classes(90, 4, 3)
    weighted = variant(model, class_weight={1: 0.0}).fit(X, y)
    assert_array_equal(weighted.classes_, [0, 2])
    assert_allclose(weighted.coef_, model.fit(X[y != 1], y[y != 1]).coef_, atol=1e-5)


def test_a_penalty_factor_of_zero_leaves_a_column_to_least_squares():
    X, y = signal(50, 4)
    model = Lasso(alpha=100.0, penalty_factor=[1, 0, 1, 1]).fit(X, y)
    slope, intercept = np.polyfit(X[:, 1], y, 1)
    assert_allclose([*model.coef_, model.intercept_], [0, slope, 0, 0, intercept], rtol=1e-9)


@each_model
def test_positive_holds_a_falling_column_at_exactly_zero(model):
    X, y = two_classes()
    bounded = variant(model, positive=True).fit(X, y)
    assert model.fit(X, y).coef_.ravel()[1] < 0.0
    assert bounded.coef_.ravel()[1] == bounded.coef_.min() == 0.0
    assert_solved(bounded, X, y)


@pytest.mark.parametrize(
    "model",
    [
        *(LinearSVC(p=p, penalty="l1", C=0.05) for p in (1, 1.2, 1.5, 2, 3)),
        LinearSVR(penalty="l1", C=0.05),
        LogisticRegression(l1_ratio=1, C=0.08),
        Lasso(alpha=0.1),
        ElasticNet(alpha=0.2),
    ],
    ids=repr,
)
def test_l1_zeros_are_exact(model):
    coef = model.fit(*two_classes(200, 30)).coef_.ravel()
    assert coef[0] > 0.0 > coef[1]
    assert np.count_nonzero(coef) < 25
    assert abs(coef[coef != 0.0]).min() > 1e-5


@each_model
def test_a_warm_start_begins_at_the_last_fit_and_ends_at_the_same_optimum(model):
    X, y = two_classes()
    warm = variant(model, warm_start=True).fit(X, y)
    assert np.max(warm.set_params(tol=1e-6).fit(X, y).n_iter_) == 1
    assert_solved(warm.fit(X[:40], y[:40]), X[:40], y[:40])
    assert_solved(warm.fit(X[:, :3], y), X[:, :3], y)


@pytest.mark.parametrize("model", one_of_each(), ids=name_of)
def test_n_jobs_changes_only_rounding_and_a_fit_repeats_exactly(model):
    X, y = classes(12_000, 40, 3)
    alone, shared, again = (variant(model, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3, 3))
    assert_array_equal(shared.coef_, again.coef_)
    assert_allclose(shared.certificate_.primal, alone.certificate_.primal, rtol=model.tol)


@each_model
def test_the_progress_bar_fills_and_ends_at_the_gap(model, capsys):
    X, y = classes(90, 4, 3)
    model.fit(X, y)
    assert capsys.readouterr() == ("", "")
    variant(model, verbose=1).fit(X, y)
    last = capsys.readouterr().err.split("\r")[-1]
    assert last.startswith(f"{name_of(model)}: 100%")
    assert float(re.search(r"gap (\S+)", last)[1]) <= model.tol


def test_an_interval_of_best_intercepts_gives_its_middle():
    nothing = np.zeros((4, 1))
    assert_allclose(LinearSVR().fit(nothing, [0.0, 1.0, 5.0, 100.0]).intercept_, 3.0)
    assert_allclose(LinearSVC(p=1).fit(nothing, [0, 0, 1, 1]).intercept_, 0.0, atol=1e-15)
    inside = LinearSVR(p=1.5, epsilon=9.0).fit(np.eye(4), [0.0, 1.0, 2.0, 7.0])
    assert_allclose(inside.predict(np.eye(4)), 3.5)
    assert inside.certificate_.relative_gap == inside.certificate_.primal == 0.0


@pytest.mark.parametrize("shape", [(40, 6), (8, 30)], ids=str)
def test_ridge_with_no_penalty_gives_the_weights_of_least_norm(shape):
    X, y = signal(*shape)
    X[:, -1] = 3.0 * X[:, 0] - X[:, 1]
    expected = np.linalg.pinv(X - X.mean(axis=0), rtol=1e-12) @ (y - y.mean())
    assert_allclose(Ridge(alpha=0).fit(X, y).coef_, expected, atol=1e-10)


def test_ridge_gives_each_target_its_alpha_and_its_certificate():
    X, y = signal(50, 4)
    Y, alphas = np.column_stack([y, y**2, -y]), [0.1, 1.0, 30.0]
    model, A = Ridge(alpha=alphas).fit(X, Y), X - X.mean(axis=0)
    for coef, alpha, target in zip(model.coef_, alphas, Y.T, strict=True):
        assert_allclose(coef, np.linalg.solve(A.T @ A + alpha * np.eye(4), A.T @ target))
    assert_allclose(model.predict(X).mean(axis=0), Y.mean(axis=0))
    assert_allclose(
        sum(part.primal for part in model.certificate_.parts), model.certificate_.primal
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_regression_with_no_penalty(n_classes):
    X, y = classes(150, 3, n_classes)
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert_solved(model, X, y)
    assert_array_equal(LogisticRegression(penalty=None, C=3.0).fit(X, y).coef_, model.coef_)


def test_unpenalised_multinomial_weights_sum_to_zero_over_the_classes():
    model = LogisticRegression(C=np.inf).fit(*classes(150, 3, 3))
    assert_allclose([*model.coef_.sum(axis=0), model.intercept_.sum()], 0.0, atol=1e-14)


def test_p_overrides_loss():
    X, y = two_classes()
    hinge = LinearSVC(loss="hinge").fit(X, y)
    assert_array_equal(LinearSVC(p=1, loss="squared_hinge").fit(X, y).coef_, hinge.coef_)
    assert not np.allclose(LinearSVC().fit(X, y).coef_, hinge.coef_)


def test_a_warm_start_from_weights_that_were_set_by_hand():
    X, y = two_classes()
    model = Lasso(alpha=0.01, warm_start=True)
    model.coef_ = np.arange(X.shape[1])
    cold = Lasso(alpha=0.01).fit(X, y).certificate_
    assert model.fit(X, y).certificate_.primal == pytest.approx(cold.primal, rel=model.tol)
