"""A fit that stops short says so, and a refusal names the cause and the cure."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures.linear import classes, name_of, objective, one_of_each, optimum, two_classes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

from marginfit import (
    SVR,
    ElasticNet,
    Lasso,
    LinearSVC,
    LinearSVR,
    LogisticRegression,
    PathCV,
    Ridge,
    RidgeCV,
)
from marginfit.problem.certificate import certify

X, Y = two_classes()
X.flags.writeable = Y.flags.writeable = False


def spoiled(array, value):
    copy = array.astype(np.result_type(array, np.array(value)))
    copy[(3, 2)[: array.ndim]] = value
    return copy


@pytest.mark.parametrize(
    "model", [LinearSVC(p=1), LinearSVR(penalty="l1"), LogisticRegression(C=100)], ids=name_of
)
@pytest.mark.parametrize("max_iter", [0, 1, 2])
def test_running_out_of_iterations_warns_and_the_bounds_still_hold(model, max_iter):
    with pytest.warns(ConvergenceWarning, match=f"max_iter={max_iter}: raise") as seen:
        certificate = model.set_params(max_iter=max_iter).fit(X, Y).certificate_
    assert f"gap of {certificate.relative_gap:.2g}," in str(seen[0].message)
    assert seen[0].filename == __file__
    assert not certificate.converged
    assert np.max(model.n_iter_) == max_iter
    assert_allclose(certificate.primal, objective(model, X, Y), rtol=1e-12)
    assert certificate.dual <= optimum(model, X, Y) <= certificate.primal


@pytest.mark.filterwarnings("ignore:.*limits of float64")
@pytest.mark.parametrize("model", [*one_of_each(tol=0), LinearSVC(p=1, tol=0)], ids=name_of)
def test_a_tolerance_of_zero_ends_by_itself(model):
    certificate = model.fit(X, Y).certificate_
    assert certificate.converged == (certificate.relative_gap == 0.0)
    assert certificate.relative_gap < 1e-12


@pytest.mark.parametrize("n_classes", [2, 3])
def test_separable_classes_with_no_penalty_have_no_minimum(n_classes):
    features, labels = classes(30, 3, n_classes)
    features[:, 0] += 20.0 * labels
    with pytest.warns(ConvergenceWarning, match="separable.*Add a penalty"):
        model = LogisticRegression(C=np.inf).fit(features, labels)
    assert not model.certificate_.converged
    assert_array_equal(model.predict(features), labels)


def test_a_perfect_fit_is_converged():
    model = Ridge(alpha=0).fit(X, X @ np.arange(5.0) + 3.0)
    assert model.certificate_.relative_gap == 0.0
    assert_allclose(model.coef_, np.arange(5.0), atol=1e-12)


@pytest.mark.parametrize(
    ("primal", "dual"), [(1.0, 1.1), (1.0, np.nan), (1.0, np.inf), (np.nan, 1.0), (np.inf, np.inf)]
)
def test_unsound_bounds_never_count_as_converged(primal, dual):
    assert not certify(primal, dual, 0.5, "any").converged


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LinearSVC(p=0.5), "p=0.5 .* at least 1.* Use p=1"),
        (LinearSVC(p=np.nan), "p=nan .* Use p=1"),
        (LinearSVR(p="2"), "p='2' .* Use p=1"),
        (LinearSVC(C=0), "C=0 .* Use a small C"),
        (LinearSVC(C=np.inf), "C=inf .* Use a small C"),
        (LogisticRegression(C=-1), "C=-1 .* Use a small C"),
        (LinearSVC(loss="log"), "loss='log' .* Use 'hinge'"),
        (LinearSVC(penalty="l0"), "penalty='l0' .* Use 'l2'"),
        (LogisticRegression(penalty="none"), "penalty='none' .* Use .*None"),
        (LinearSVC(multi_class="crammer_singer"), "not supported.* LogisticRegression"),
        (LinearSVR(epsilon=-1), "epsilon=-1 .* Give the size"),
        (Lasso(alpha=-1), "alpha=-1 .* Use 0"),
        (Ridge(alpha=[1, 2]), "2 values, but y has 1 targets. Give one alpha"),
        (ElasticNet(l1_ratio=2), "l1_ratio=2 .* Use 0"),
        (Ridge(tol=-1), "tol=-1 .* such as 1e-6"),
        (Ridge(max_iter=2.5), "max_iter=2.5 .* Leave it out"),
        (Ridge(n_jobs=0), "n_jobs=0 .* Use None"),
        (Ridge(positive="yes"), "positive='yes' .* Use True"),
        (Ridge(penalty_factor=[1, 1]), "5 columns. Give one number per column"),
        (Ridge(penalty_factor=[1, 1, -1, 1, 1]), "negative.* Use 0"),
        (LinearSVC(class_weight="auto"), "class_weight='auto' .* Use None"),
        (LinearSVC(class_weight={"1": 2}), r"names \['1'\].* Use the labels \[0, 1\]"),
        (LinearSVC(class_weight={1: -2}), "negative.* Use 0"),
    ],
    ids=lambda value: None if isinstance(value, str) else repr(value),
)
def test_a_bad_parameter(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)


@pytest.mark.parametrize("model", [LinearSVC(), Ridge()], ids=name_of)
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((spoiled(X, np.nan), Y), "NaN .see column 2.*SimpleImputer"),
        ((sp.csr_array(spoiled(X, np.nan)), Y), "NaN .see column 2.*SimpleImputer"),
        ((spoiled(X, np.nan), Y, spoiled(np.ones(60), 0.0)), "NaN"),
        ((spoiled(X, np.inf), Y), "infinity.*column 2.* Remove"),
        ((spoiled(X, 1e200), Y), "too large.*column 2.* rescale"),
        ((X, spoiled(Y, np.nan)), "y contains NaN.* Drop the rows"),
        ((X, None), "y is None. Call fit"),
        ((X, Y[1:]), "60, 59.* one target for each row"),
        ((X[:, 0], Y), "(?s)1D array.*Reshape"),
        ((X[:0], Y[:0]), "0 sample.* minimum of 1"),
        ((X, Y, spoiled(np.ones(60), -1.0)), "-1.0 in row 3.* Use 0"),
        ((X, Y, np.ones(3)), "60 rows. Give one weight per row"),
        ((X, Y, np.zeros(60)), "all zero. Give"),
    ],
)
def test_bad_data(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data)


@pytest.mark.parametrize("model", [LinearSVC(), LogisticRegression()], ids=name_of)
@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((np.ones(60),), "only one class: .* check the target"),
        ((Y, Y), "only one class among the rows whose weight"),
        ((np.array(["a", None] * 30, dtype=object),), "missing labels.* Drop"),
        ((X[:, 0],), "continuous.* regression"),
    ],
)
def test_bad_labels(model, data, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, *data)


def test_a_log_loss_that_underflows_to_zero_is_not_converged():
    assert not certify(0.0, 0.0, 0.5, "any").converged


@pytest.mark.parametrize(
    ("model", "cell"),
    [
        (Ridge(), np.nan),
        (Ridge(), np.inf),
        (PathCV(Ridge()), np.nan),
        (PathCV(SVR()), np.nan),
        (RidgeCV(), np.nan),
        (LinearSVC(), np.nan),
        (LinearSVC(), "text"),
        (PathCV(LinearSVC()), "text"),
    ],
    ids=str,
)
def test_a_missing_target_is_named_by_its_row(model, cell):
    y = pd.Series(np.arange(60.0) % 2)
    y = y.astype(str).mask(y.index == 41) if cell == "text" else y.mask(y.index == 41, cell)
    with pytest.raises(ValueError, match=r"in row 41\. Drop the rows"):
        model.fit(X, y)
