"""A model that was fitted with an offset needs one, and its null model has it too."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from fixtures import linear
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.metrics import mean_poisson_deviance, mean_tweedie_deviance, r2_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import marginfit as mf

RANDOM = np.random.default_rng(0)
X, OFFSET, WEIGHTS = RANDOM.normal(size=(90, 3)), RANDOM.normal(size=90), RANDOM.integers(0, 3, 90)
AMOUNT = RANDOM.gamma(5.0, np.exp(0.4 * X[:, 0] + OFFSET) / 5.0)
SURVIVAL = np.column_stack([1.0 / AMOUNT, np.arange(90) % 3 > 0])
METHODS = (
    *("predict", "predict_proba", "predict_log_proba", "decision_function"),
    *("predict_survival", "predict_cumulative_hazard"),
)
MODELS = [
    *(mf.LogisticRegression(), mf.LinearSVC(probability=True), mf.RidgeClassifier()),
    *(mf.MAPClassifier(), mf.MAPRegressor(tune="both"), mf.Lasso(0.1), mf.LinearSVR()),
    *(mf.QuantileRegressor(), mf.PoissonRegressor(), mf.TweedieRegressor(), mf.CoxRegression()),
    *(mf.LassoCV(alphas=2), mf.RidgeCV([1.0]), mf.LogisticRegressionCV(Cs=[1.0])),
    mf.PathCV(make_pipeline(StandardScaler(), mf.GammaRegressor()), grid=[0.1]),
]


def target_of(model):
    if isinstance(model, mf.CoxRegression):
        return SURVIVAL
    return AMOUNT > 1.0 if is_classifier(model) else AMOUNT


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_every_method_asks_for_the_offset_also_after_storing(model, tmp_path):
    y = target_of(model)
    model = clone(model).fit(X, y, offset=OFFSET)
    mf.save(model, tmp_path / "model")
    for each in (model, pickle.loads(pickle.dumps(model)), mf.load(tmp_path / "model")):
        for method in (getattr(each, name) for name in METHODS if hasattr(each, name)):
            with pytest.raises(ValueError, match=r"fitted with an offset.*offset=0"):
                method(X)
            assert_allclose(method(X, offset=0), method(X, offset=np.zeros(90)))
        with pytest.raises(ValueError, match="fitted with an offset"):
            each.score(X, y)
    for function in (mf.explain, mf.standard_errors):
        with pytest.raises(ValueError, match="fitted with an offset"):
            function(model, X, y)
    assert len(model.fit(X, y).predict(X)) == 90


def test_the_points_of_a_path_and_named_scorers_ask_too():
    path = mf.fit_path(mf.PoissonRegressor(l1_ratio=1.0), X, AMOUNT, offset=OFFSET, grid=4)
    for index in range(4):
        with pytest.raises(ValueError, match="fitted with an offset"):
            path.estimator(index).predict(X)
    options = {"scoring": "neg_mean_poisson_deviance", "error_score": "raise"}
    with pytest.raises(ValueError, match="PathCV"):
        cross_val_score(mf.PoissonRegressor(), X, AMOUNT, params={"offset": OFFSET}, **options)


@pytest.mark.parametrize("power", [0.0, 1.0, 1.5, 2.0])
@pytest.mark.parametrize("wrap", [np.asarray, lambda rows: da.from_array(rows, chunks=40)])
def test_the_null_model_has_the_offset(power, wrap):
    model = mf.TweedieRegressor(power=power, alpha=0.01, tol=1e-12)
    null = clone(model).fit(0.0 * X, AMOUNT, WEIGHTS, offset=OFFSET)
    model.fit(X, AMOUNT, WEIGHTS, offset=OFFSET)
    left, whole = (
        mean_tweedie_deviance(AMOUNT, each, sample_weight=WEIGHTS, power=power)
        for each in (model.predict(X, offset=OFFSET), null.predict(X, offset=OFFSET))
    )
    found = model.score(wrap(X), wrap(AMOUNT), wrap(WEIGHTS), offset=wrap(OFFSET))
    assert found == pytest.approx(1.0 - left / whole)


@pytest.mark.parametrize("offset", [OFFSET, np.column_stack([OFFSET, -OFFSET])])
def test_several_targets_and_dask(offset):
    rows, rest = linear.signal(90, 3)
    rest = np.column_stack([rest, AMOUNT])
    y, blocks = rest + offset.reshape(90, -1), da.from_array(rows, chunks=40)
    model, expected = mf.Ridge().fit(rows, y, offset=offset), mf.Ridge().fit(rows, rest)
    for each in (rows, blocks):
        assert model.score(each, y, offset=offset) == pytest.approx(expected.score(rows, rest))
        assert_allclose(model.predict(each, offset=0), expected.predict(rows))
        assert_allclose(model.predict(each, offset=offset), expected.predict(rows) + y - rest)
        with pytest.raises(ValueError, match="fitted with an offset"):
            model.predict(each)


@pytest.mark.parametrize(
    ("model", "scoring", "measure"),
    [
        (mf.Ridge(), None, lambda y, found, offset: r2_score(y - offset, found - offset)),
        (mf.Ridge(), "r2", lambda y, found, _: r2_score(y, found)),
        (
            mf.PoissonRegressor(tol=1e-12),
            "neg_mean_poisson_deviance",
            lambda y, found, _: -mean_poisson_deviance(y, found),
        ),
    ],
)
def test_a_search_scores_with_the_held_out_offset(model, scoring, measure):
    search = mf.PathCV(model, grid=[1.0], scoring=scoring).fit(X, AMOUNT, offset=OFFSET)
    train, test = next(KFold().split(X))
    fitted = clone(model).fit(X[train], AMOUNT[train], offset=OFFSET[train])
    expected = measure(AMOUNT[test], fitted.predict(X[test], offset=OFFSET[test]), OFFSET[test])
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(expected, rel=1e-5)
    whole = measure(AMOUNT, search.predict(X, offset=OFFSET), OFFSET)
    assert search.score(X, AMOUNT, offset=OFFSET) == pytest.approx(whole)


def test_an_offset_for_each_class_names_the_class_that_a_fold_lacks():
    y = np.where(np.arange(len(X)) < 3, "rare", np.where(X[:, 0] > 0.0, "high", "low"))
    search = mf.PathCV(mf.LogisticRegression(), grid=[1.0], cv=KFold(3))
    with pytest.raises(ValueError, match=r"training rows lack \['rare'\]"):
        search.fit(X, y, offset=X[:, :3])
    assert search.fit(X, y, offset=OFFSET).best_score_ > 0.8


@pytest.mark.filterwarnings("ignore:The model does no better")
def test_a_table_models_offset_does_not_pass_for_skill():
    frame = pd.DataFrame({"noise": X[:, 0], "known": 100.0 * OFFSET})
    y = 100.0 * OFFSET + X[:, 1]
    model = mf.TableRegressor(offset="known", alpha=1.0).fit(frame, y)
    expected = r2_score(X[:, 1], model.predict(frame) - frame["known"], sample_weight=WEIGHTS)
    assert model.score(frame, y, WEIGHTS) == pytest.approx(expected)
    assert model.summary_["held_out"]["scores"]["r2"] < 0.1
