"""Counts, costs, quantiles and the ridge classifier."""

import warnings

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures.conic import assert_certified, minimum
from fixtures.linear import classes, name_of
from numpy.testing import assert_allclose
from scipy.special import xlogy
from sklearn import linear_model, metrics
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold

import marginfit as mf

MODELS = [
    mf.PoissonRegressor(alpha=0.05),
    mf.GammaRegressor(alpha=0.05),
    mf.TweedieRegressor(alpha=0.05, power=1.3),
    mf.QuantileRegressor(alpha=0.02, quantile=0.8),
    mf.QuantileRegressor(alpha=0.02, quantile=0.3, p=1.25),
    mf.QuantileRegressor(alpha=0.02, quantile=0.9, p=2),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=name_of)
pytestmark = pytest.mark.filterwarnings("ignore:The best score is at")


def data(model=None, n_rows=80):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(n_rows, 5)), rng.normal(size=n_rows) / 2
    y = rng.poisson(np.exp(0.3 + 0.6 * X[:, 0] - 0.4 * X[:, 1] + offset)).astype(float)
    y += 0.5 * isinstance(model, mf.GammaRegressor)
    return X, y, np.arange(n_rows) % 4 / 2, offset


def goal(model, X, y, weights, offset, w, b):
    z = X @ w + b + offset
    if isinstance(model, mf.QuantileRegressor):
        over, under = (cp.power(cp.pos(r), model.p) for r in (y - z, z - y))
        losses = model.quantile * over + (1 - model.quantile) * under
    elif isinstance(model, mf.PoissonRegressor):
        losses = cp.exp(z) - cp.multiply(y, z) + xlogy(y, y) - y
    elif isinstance(model, mf.GammaRegressor):
        losses = z - np.log(y) + cp.multiply(y, cp.exp(-z)) - 1
    else:
        a, b = 1 - model.power, 2 - model.power
        losses = y**b / (a * b) + cp.multiply(-y / a, cp.exp(a * z)) + cp.exp(b * z) / b
    penalty = model.l1_ratio * cp.norm1(w) + (1 - model.l1_ratio) * cp.sum_squares(w) / 2
    return weights @ losses / weights.sum() + model.alpha * penalty


def check(model, *given):
    value = goal(model, *given, cp.Constant(model.coef_), model.intercept_).value
    best = minimum(goal(model, *given, cp.Variable(len(model.coef_)), cp.Variable()))
    assert_certified(model.certificate_, value, best, model.tol)


@each_model
@pytest.mark.parametrize(
    ("l1_ratio", "storage"), [(0.0, np.asarray), (0.5, sp.csr_array), (1.0, np.asarray)]
)
def test_a_fit_is_optimal(model, l1_ratio, storage):
    X, y, weights, offset = given = data(model)
    model = clone(model).set_params(l1_ratio=l1_ratio)
    check(model.fit(storage(X), y, weights, offset=offset), *given)


@pytest.mark.parametrize("model", MODELS[:4], ids=name_of)
def test_on_dask(model):
    X, y, weights, offset = given = data(model)
    blocks = da.from_array(X, (50, 5)), da.from_array(y, 50)
    model = clone(model).set_params(l1_ratio=0.5).fit(*blocks, weights, offset=offset)
    check(model, *given)
    assert_allclose(model.predict(blocks[0], offset=offset), model.predict(X, offset=offset))
    assert model.score(*blocks, offset=offset) == pytest.approx(model.score(X, y, offset=offset))


@pytest.mark.parametrize("model", MODELS[:4], ids=name_of)
def test_paths_searches_reports_and_files(model, tmp_path):
    X, y, weights, offset = given = data(model)
    model = clone(model).set_params(l1_ratio=1.0)
    search = mf.PathCV(model, grid=4, cv=KFold(2)).fit(X, y, weights, offset=offset)
    assert not search.path_.coef[0].any()
    check(search.best_estimator_, *given)

    part = clone(search.best_estimator_).set_params(tol=1e-10)
    part.fit(X[40:], y[40:], weights[40:], offset=offset[40:])
    held_out = y[:40], part.predict(X[:40], offset=offset[:40])
    if isinstance(model, mf.QuantileRegressor):
        loss = metrics.mean_pinball_loss(*held_out, sample_weight=weights[:40], alpha=0.8)
    else:
        power = model._family.power
        loss = metrics.mean_tweedie_deviance(*held_out, sample_weight=weights[:40], power=power)
    found = search.cv_results_["split0_test_score"][search.best_index_]
    assert found == pytest.approx(-loss, rel=1e-3)

    report = mf.explain(search, X, y, weights, offset=offset)
    assert "data" not in report.notes
    assert report.margins is None
    assert ("rate_ratio" in report.coefficients) != isinstance(model, mf.QuantileRegressor)
    mf.save(search, tmp_path / "model")
    assert_allclose(mf.load(tmp_path / "model").predict(X, offset=0), search.predict(X, offset=0))
    selector = mf.StabilitySelection(model, n_picks=1, n_subsamples=4, grid=8)
    assert selector.fit(X, y, offset=offset).frequencies_.argmax() == 0


def test_a_ratio_is_what_one_more_unit_multiplies():
    X, y, _, _ = data()
    rows = np.array([np.zeros(5), np.eye(5)[0]])
    report = mf.explain(model := mf.PoissonRegressor().fit(X, y), X, y)
    before, after = model.predict(rows)
    assert report.coefficients["rate_ratio"].iloc[0] == pytest.approx(after / before)
    assert "rate ratio" in report.to_html()
    report = mf.explain(model := mf.LogisticRegression().fit(X, y > 1), X, y > 1)
    before, after = np.divide(*model.predict_proba(rows).T[::-1])
    assert report.coefficients["odds_ratio"].iloc[0] == pytest.approx(after / before)


@pytest.mark.parametrize("power", [0.0, 1.0, 1.5, 2.0])
def test_tweedie_models_are_scikit_learns(power):
    X, y, weights, _ = data(mf.GammaRegressor())
    ours, theirs = (
        library.TweedieRegressor(power=power, alpha=0.1, tol=1e-12).fit(X, y, weights)
        for library in (mf, linear_model)
    )
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-4)
    assert ours.score(X, y, weights) == pytest.approx(theirs.score(X, y, weights), abs=1e-6)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_ridge_classifier_is_scikit_learns(n_classes):
    X, y = classes(60, 5, n_classes)
    ours, theirs = (
        library.RidgeClassifier(2.0, class_weight={0: 3.0}).fit(X, y)
        for library in (mf, linear_model)
    )
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-8)
    assert_allclose(ours.intercept_, theirs.intercept_, strict=True)
    on_blocks = clone(ours).fit(da.from_array(X, (25, 5)), y)
    assert_allclose(on_blocks.coef_, ours.coef_, atol=1e-8)
    assert "data" not in mf.explain(mf.PathCV(ours, grid=3).fit(X, y), X, y).notes


@pytest.mark.parametrize("power", [1.0, 1.5, 2.0])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_raw_units_change_only_the_units_of_the_fit(power, unit):
    X, y, _, offset = data(mf.GammaRegressor())
    model, raw = mf.TweedieRegressor(power=power, alpha=0.0, tol=1e-12), 1e6 * X + 1e9
    with warnings.catch_warnings(action="error"):
        expected = clone(model).fit(X, y, offset=offset).predict(X, offset=offset)
        model.fit(raw, unit * y, offset=offset + 900.0)
        assert_allclose(model.predict(raw, offset=offset + 900.0), unit * expected, rtol=1e-5)


@pytest.mark.parametrize("power", [1.0, 1.5, 2.0])
def test_a_perfect_fit_converges(power):
    X = data()[0]
    for alpha, y in ((1.0, np.full(80, 7.0)), (0.0, np.exp(X[:, 0] + 3.0))):
        assert_allclose(mf.TweedieRegressor(power=power, alpha=alpha).fit(X, y).predict(X), y)


@pytest.mark.parametrize("power", [1.0, 1.5])
@pytest.mark.parametrize("first_column", [0, 1], ids=["own column", "reference level"])
def test_a_level_of_zero_counts_has_no_minimum(power, first_column):
    X, y, _, _ = data()
    levels = np.arange(80) % 3
    X, y = np.c_[np.eye(3)[levels][:, first_column:], X], y * (levels > 0)
    model = mf.TweedieRegressor(power=power, alpha=0.0)
    for given in (X, sp.csr_array(X), da.from_array(X, (50, -1))):
        with pytest.warns(ConvergenceWarning, match="no minimum.*column 0"):
            model.fit(given, y)
    factor = np.arange(X.shape[1]) > 2
    with pytest.warns(ConvergenceWarning, match="no minimum"):
        mf.fit_path(clone(model).set_params(penalty_factor=factor), X, y, grid=[1.0, 0.1])
    assert clone(model).set_params(alpha=0.01).fit(X, y).certificate_.converged
    assert clone(model).set_params(lower_bounds=-3, upper_bounds=3).fit(X, y).certificate_.converged


def test_zeros_on_both_sides_of_a_column_leave_a_minimum():
    X, y, _, _ = data()
    X = np.c_[X, (y == 0) * X[:, 4]]
    assert mf.PoissonRegressor(alpha=0.0).fit(X, y).certificate_.converged
    with pytest.warns(ConvergenceWarning, match="Every y is 0"):
        mf.PoissonRegressor().fit(X, 0 * y)


@pytest.mark.parametrize(
    ("model", "bad", "message"),
    [
        (mf.PoissonRegressor(), -1.0, "y is -1 in row 57.*negative"),
        (mf.GammaRegressor(), 0.0, "y is 0 in row 57.*TweedieRegressor"),
        (mf.TweedieRegressor(power=3), 1.0, "no convex loss"),
        (mf.TweedieRegressor(power=0, link="log"), 1.0, "link='log' with power=0"),
        (mf.QuantileRegressor(quantile=1), 1.0, "between 0 and 1"),
    ],
)
def test_refusals(model, bad, message):
    X, y, weights, _ = data(mf.GammaRegressor())
    y[57] = bad
    for given in (pd.DataFrame(X), da.from_array(X, (50, 5))):
        with pytest.raises(ValueError, match=message):
            model.fit(given, y, weights)


def test_a_search_names_a_bad_row_by_its_place_in_the_data():
    X, y, _, _ = data()
    y[57] = -1.0
    for search in (mf.PathCV, mf.StabilitySelection):
        with pytest.raises(ValueError, match="in row 57"):
            search(mf.PoissonRegressor(l1_ratio=1.0), grid=[0.1]).fit(X, y)
