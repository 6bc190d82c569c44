"""Bounds on the weights and offsets on the scores, against a conic solver."""

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fixtures import linear
from fixtures.conic import assert_certified, minimum
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.metrics import get_scorer, log_loss
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import marginfit as mf

LOWER, UPPER = [-np.inf, -0.1, 0.05, -np.inf, 0.2], [0.3, np.inf, np.inf, -0.1, 0.2]
BOUNDS = {"lower_bounds": LOWER, "upper_bounds": UPPER}
MODELS = [
    *((model, 2) for model in linear.one_of_each()),
    (mf.LinearSVC(p=1, penalty="l1"), 2),
    (mf.LinearSVC(p=1), 3),
    (mf.LogisticRegression(l1_ratio=1.0), 3),
]
pytestmark = pytest.mark.filterwarnings("ignore:The best score is at")


def data(n_classes=2):
    X, y = linear.classes(60, 5, n_classes)
    offset = 3.0 + np.random.default_rng(1).normal(size=(60, n_classes))
    return X, y, offset if n_classes > 2 else offset[:, 0]


def goal(model, X, y, weights, offset, coef, intercept):
    """The offset, as columns of ones whose weights are known."""
    free = clone(model).set_params(penalty_factor=np.r_[np.ones(5), np.zeros(len(y))])
    stacked = cp.vstack([coef, offset.reshape(len(y), -1)])
    return linear._objective(free, np.c_[X, np.eye(len(y))], y, weights, stacked, intercept)


def check(model, X, y, weights, offset):
    coef, intercept = np.atleast_2d(model.coef_).T, np.reshape(model.intercept_, (1, -1))
    value = goal(model, X, y, weights, offset, cp.Constant(coef), intercept).value
    w, limits = cp.Variable(coef.shape), []
    if model.lower_bounds is not None:
        assert ((coef.T >= LOWER) & (coef.T <= UPPER)).all()
        limits = [w >= np.maximum(LOWER, -1e3)[:, None], w <= np.minimum(UPPER, 1e3)[:, None]]
    best = minimum(goal(model, X, y, weights, offset, w, cp.Variable(intercept.shape)), limits)
    assert_certified(model.certificate_, value, best, model.tol)


@pytest.mark.parametrize(("storage", "bounds"), [(np.asarray, BOUNDS), (sp.csr_array, {})])
@pytest.mark.parametrize(("model", "n_classes"), MODELS, ids=str)
def test_a_fit_is_optimal(model, n_classes, storage, bounds):
    (X, y, offset), weights = data(n_classes), np.arange(60) % 4 / 2
    model = clone(model).set_params(**bounds).fit(storage(X), y, weights, offset=offset)
    check(model, X, y, weights, offset)
    scores = model.decision_function if is_classifier(model) else model.predict
    assert_allclose(scores(X, offset=offset), scores(X, offset=0) + offset)
    assert "data" not in mf.explain(model, X, y, weights, offset=offset).notes


@pytest.mark.parametrize(("model", "n_classes"), [MODELS[2], MODELS[3], MODELS[-1]], ids=str)
def test_on_dask(model, n_classes):
    (X, y, offset), weights = data(n_classes), np.arange(60) % 4 / 2
    blocks = da.from_array(X, (25, 5)), da.from_array(y, 25)
    model = clone(model).set_params(**BOUNDS).fit(*blocks, weights, offset=da.from_array(offset, 7))
    check(model, X, y, weights, offset)
    assert_allclose(model.predict(blocks[0], offset=offset), model.predict(X, offset=offset))
    assert model.score(*blocks, offset=offset) == pytest.approx(model.score(X, y, offset=offset))


@pytest.mark.parametrize(
    "model",
    [mf.Lasso(), mf.LogisticRegression(l1_ratio=1.0), mf.LinearSVC(p=1, penalty="l1")],
    ids=str,
)
def test_a_path_starts_where_the_first_weight_leaves_its_bound_or_zero(model):
    X, y, offset = data()
    model = clone(model).set_params(**BOUNDS)
    path = mf.fit_path(model, X, y, offset=offset, grid=3)
    nearest = np.clip(0.0, LOWER, UPPER)
    assert_allclose(path.coef[0].ravel(), nearest, atol=1e-7)
    check(path.estimator(2), X, y, None, offset)
    weaker = path.grid[0] * (0.97 if path.parameter == "alpha" else 1.03)
    model.set_params(**{path.parameter: weaker}, tol=1e-10).fit(X, y, offset=offset)
    assert np.abs(model.coef_ - nearest).max() > 1e-4


@pytest.mark.parametrize("scoring", ["neg_log_loss", get_scorer("neg_log_loss")])
def test_a_search_splits_the_offset_with_the_rows(scoring):
    X, y, offset = data()
    pipeline = make_pipeline(StandardScaler(), mf.LogisticRegression(tol=1e-12))
    search = mf.PathCV(pipeline, grid=[1.0], cv=KFold(3), scoring=scoring).fit(X, y, offset=offset)
    train, test = next(KFold(3).split(X))
    pipeline.fit(X[train], y[train], logisticregression__offset=offset[train])
    expected = -log_loss(y[test], pipeline.predict_proba(X[test], offset=offset[test]))
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(expected, rel=1e-5)
    whole = -log_loss(y, search.predict_proba(X, offset=offset))
    assert search.score(X, y, offset=offset) == pytest.approx(whole)


@pytest.mark.parametrize(
    "model",
    [
        mf.LassoCV(alphas=5, **BOUNDS),
        mf.RidgeCV(scoring="neg_mean_squared_error"),
        mf.RidgeCV(cv=3, scoring="neg_mean_squared_error", **BOUNDS),
        mf.MAPRegressor(tune="both"),
    ],
    ids=linear.name_of,
)
def test_in_least_squares_an_offset_comes_off_the_target(model):
    (X, y), offset = linear.signal(60, 5), data()[2]
    moved, plain = clone(model).fit(X, y + offset, offset=offset), clone(model).fit(X, y)
    assert_allclose(moved.predict(X, offset=offset), plain.predict(X) + offset, rtol=1e-6)
    assert moved.score(X, y + 2.0, offset=2.0) == pytest.approx(plain.score(X, y))


def test_stability_selection_takes_an_offset_and_always_picks_what_cannot_be_zero():
    X, y = linear.signal(60, 5)
    model = mf.Lasso(lower_bounds=[-9, -9, -9, -9, 0.01])
    selector = mf.StabilitySelection(model, n_picks=1, n_subsamples=4).fit(X, y, offset=X[:, 0])
    assert selector.frequencies_.tolist() == [0, 1, 0, 0, 1]


def test_scikit_learn_routes_an_offset():
    (X, y), offset = linear.signal(60, 5), data()[2]
    with config_context(enable_metadata_routing=True):
        model = mf.Ridge().set_fit_request(offset=True).set_score_request(offset=True)
        search = mf.PathCV(model, grid=[1.0]).set_score_request(offset=True)
        found = [cross_val_score(m, X, y, params={"offset": offset}) for m in (model, search)]
    assert_allclose(*found)


@pytest.mark.parametrize("model", [mf.LassoCV(alphas=20), mf.RidgeCV(np.geomspace(0.1, 100, 20))])
def test_one_standard_error_takes_a_stronger_penalty(model):
    X, y = linear.signal(60, 5)
    best, simple = (clone(model).set_params(rule=rule).fit(X, y) for rule in ("min", "1se"))
    curve = best.validation_curve_
    good = curve.mean >= curve.mean[curve.chosen] - curve.standard_error[curve.chosen]
    assert simple.alpha_ == curve.grid[good].max() > best.alpha_


@pytest.mark.parametrize(
    ("model", "offset", "message"),
    [
        (mf.Lasso(lower_bounds=[0, 2, 0, 0, 0], upper_bounds=1), None, "column 'b' are crossed"),
        (mf.Lasso(positive=True, upper_bounds=-1), None, "crossed: positive=True"),
        (mf.Lasso(lower_bounds=[0, 1]), None, "X has 5 columns"),
        (mf.Lasso(upper_bounds=[0, 1, None, 1, 1]), None, "nan for column 'c'.*Use inf"),
        (mf.RidgeCV(lower_bounds=0), None, "Leave-one-out .* lower_bounds"),
        (mf.MAPClassifier(upper_bounds=1, tune="scale"), None, "no bounds"),
        (mf.Lasso(), np.r_[0, 0, -np.inf, np.zeros(57)], "-inf in row 2"),
        (mf.LassoCV(), np.zeros(59), "X has 60 rows"),
        (mf.LinearSVC(), np.zeros((60, 2)), "offset has 2 columns"),
        (mf.PathCV(mf.SVC()), np.zeros(60), "SVC takes no offset"),
    ],
)
def test_refusals(model, offset, message):
    X, y, _ = data()
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(pd.DataFrame(X, columns=list("abcde")), y, offset=offset)
