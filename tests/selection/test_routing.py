"""Weights and groups reach the same places as in scikit-learn's searches."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import marginfit as mf

pytestmark = pytest.mark.filterwarnings("ignore:The best score is at")

GROUPS, WEIGHTS, ALPHAS = np.arange(60) % 12, 0.2 + np.arange(60) % 7.0, [10.0, 0.1]


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def scaled_ridge():
    return Pipeline([("scale", StandardScaler()), ("model", mf.Ridge(tol=1e-12))])


def assert_same_search(pipeline, X, y, options, **given):
    grid = {next(name for name in pipeline.get_params() if name.endswith("l__alpha")): ALPHAS}
    ours, theirs = (
        kind(pipeline, grid, **options).fit(X, y, **given) for kind in (mf.PathCV, GridSearchCV)
    )
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)), rtol=1e-6)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-6)


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("steps", [["model"], ["scale"], ["scale", "model"]])
def test_prefixed_weights_reach_their_steps_alone(steps, is_nested, make_data):
    X, y = make_data("number")
    pipeline = Pipeline([("inner", scaled_ridge())]) if is_nested else scaled_ridge()
    given = {f"{'inner__' * is_nested}{step}__sample_weight": list(WEIGHTS) for step in steps}
    assert_same_search(pipeline, X, y, {"cv": 3}, **given)
    path = mf.fit_path(pipeline, X, y, grid=[1.0], **given)
    assert_allclose(path.estimator(0).predict(X), pipeline.fit(X, y, **given).predict(X), rtol=1e-6)


def test_prefixed_groups_reach_a_search_within_the_pipeline(make_data):
    picker = SelectFromModel(mf.LassoCV(alphas=[1.0, 0.3], cv=GroupKFold(2)))
    pipeline = Pipeline([("pick", picker), ("model", mf.Ridge(tol=1e-12))])
    given = {"groups": GROUPS, "pick__groups": pd.Series(GROUPS, index=np.arange(60)[::-1])}
    assert_same_search(pipeline, *make_data("number"), {"cv": GroupKFold(3)}, **given)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize(
    ("scale", "model", "score"),
    [(True, True, True), (False, True, False), (True, "other", "other")],
)
def test_requests_decide_who_gets_weights(scale, model, score, make_data):
    X, y = make_data("number")
    pipeline = scaled_ridge()
    pipeline[0].set_fit_request(sample_weight=scale)
    pipeline[1].set_fit_request(sample_weight=model)
    scorer = make_scorer(mean_absolute_error, greater_is_better=False)
    options = {"cv": GroupKFold(3), "scoring": scorer.set_score_request(sample_weight=score)}
    weights = {"sample_weight": WEIGHTS} | ({"other": WEIGHTS**2} if model == "other" else {})
    given = {"groups": GROUPS, **weights}
    assert_same_search(pipeline, X, y, options, **given)
    ours, theirs = (
        cross_validate(
            kind(pipeline, {"model__alpha": ALPHAS}, **options),
            X,
            y,
            params=given,
            cv=GroupKFold(2),
        )["test_score"]
        for kind in (mf.PathCV, GridSearchCV)
    )
    assert_allclose(ours, theirs, rtol=1e-6)
    path = mf.fit_path(pipeline, X, y, grid=[1.0], **weights)
    assert_allclose(path.estimator(0).predict(X), pipeline.fit(X, y, **weights).predict(X), 1e-6)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("name", ["groups", "site"])
@pytest.mark.parametrize(
    ("search", "kind"),
    [
        (mf.LassoCV(alphas=3), "number"),
        (mf.ElasticNetCV(alphas=3), "number"),
        (mf.RidgeCV(), "number"),
        (mf.LogisticRegressionCV(Cs=3), "binary"),
        (mf.PathCV(mf.Lasso(), grid=3), "number"),
    ],
)
def test_a_nested_search_gets_the_groups_that_its_splitter_asks_for(search, kind, name, make_data):
    X, y = make_data(kind)
    direct = clone(search).set_params(cv=GroupKFold(3))
    inner = clone(search).set_params(cv=GroupKFold(3).set_split_request(groups=name))
    inner.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
    scale = StandardScaler(with_mean=False, with_std=False).set_fit_request(sample_weight=False)
    options = {"return_estimator": True, "return_indices": True, "error_score": "raise"}
    given = {name: GROUPS, "sample_weight": WEIGHTS}
    result = cross_validate(make_pipeline(scale, inner), X, y, cv=2, params=given, **options)
    for fitted, rows in zip(result["estimator"], result["indices"]["train"], strict=True):
        direct.fit(X[rows], y[rows], WEIGHTS[rows], groups=GROUPS[rows])
        assert_allclose(fitted[-1].validation_curve_.mean, direct.validation_curve_.mean)


@pytest.mark.usefixtures("routing")
def test_only_weights_need_a_request(make_data):
    X, y = make_data("number")
    for search in (mf.RidgeCV(), mf.PathCV(mf.Ridge(), grid=2)):
        result = cross_validate(search, X, y, cv=GroupKFold(2), params={"groups": GROUPS})
        assert result["test_score"].min() > 0.5
        with pytest.raises(UnsetMetadataPassedError):
            cross_validate(search, X, y, params={"sample_weight": WEIGHTS})
        assert (
            search.set_fit_request(groups=True).get_metadata_routing().consumes("fit", ["groups"])
        )


@pytest.mark.usefixtures("routing")
def test_stability_selection_takes_weights_and_groups_on_request(make_data):
    X, y = make_data("number")
    selector = mf.StabilitySelection(mf.Lasso(), n_picks=4, n_subsamples=6)
    pipeline = make_pipeline(selector, mf.Ridge().set_fit_request(sample_weight=True))
    plain = clone(selector).fit(X, y).frequencies_
    with pytest.warns(UserWarning, match="sample_weight"):
        assert_array_equal(pipeline.fit(X, y, sample_weight=WEIGHTS)[0].frequencies_, plain)
    expected = clone(selector).fit(X, y, sample_weight=WEIGHTS, groups=GROUPS).frequencies_
    assert (expected != plain).any()
    selector.set_fit_request(groups=True).estimator.set_fit_request(sample_weight=True)
    pipeline.fit(X, y, sample_weight=WEIGHTS, groups=GROUPS)
    assert_array_equal(pipeline[0].frequencies_, expected)


@pytest.mark.parametrize("name", ["weights", "modle__sample_weight", "model__weights"])
def test_metadata_that_nothing_takes_is_refused(name, make_data):
    with pytest.raises(TypeError, match=f"got '{name}', which nothing"):
        mf.PathCV(scaled_ridge()).fit(*make_data("number"), **{name: WEIGHTS})
    search = mf.PathCV(scaled_ridge(), grid=1).fit(*make_data("number"))
    with pytest.raises(TypeError, match=f"got '{name}', which nothing"):
        search.score(*make_data("number"), **{name: WEIGHTS})


@pytest.mark.parametrize(
    ("table", "column"),
    [(pd.DataFrame, pd.Series), (pl.DataFrame, pl.Series), (pa.table, pa.array)],
)
def test_folds_are_cut_from_any_container_by_numbers_or_masks(table, column, make_data):
    X, y = make_data("binary")
    folds = [(side == GROUPS % 2, side != GROUPS % 2) for side in (0, 1)]
    search = mf.PathCV(make_pipeline(StandardScaler(), mf.LinearSVC()), grid=3, cv=folds)
    expected = search.fit(X.tolist(), y.tolist(), standardscaler__sample_weight=WEIGHTS).best_score_
    frame = table(dict(zip("abcdef", X.T, strict=True)))
    search.fit(frame, column(y), standardscaler__sample_weight=column(WEIGHTS))
    assert search.best_score_ == pytest.approx(expected)
