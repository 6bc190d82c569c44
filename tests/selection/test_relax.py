"""The relaxed lasso: a blend of an L1 fit and a refit of the columns that it chose."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import marginfit as mf

pytestmark = pytest.mark.filterwarnings("ignore:The best score is at")

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 12))
LINE = X[:, :3].sum(axis=1) + rng.normal(size=120)
SURVIVAL = np.c_[np.exp(-LINE), X[:, -1] < 1]


def test_a_blend_lies_between_the_lasso_and_least_squares_on_its_columns():
    model, lasso = mf.Lasso(0.3, blend=0.25, tol=1e-12).fit(X, LINE), mf.Lasso(0.3, tol=1e-12)
    chosen = lasso.fit(X, LINE).coef_ != 0
    refit = LinearRegression().fit(X[:, chosen], LINE).predict(X[:, chosen])
    assert_allclose(model.predict(X), 0.25 * lasso.predict(X) + 0.75 * refit, atol=1e-5)
    assert_allclose(model._penalised.coef_, lasso.coef_)
    first, second = model.certificate_.parts
    assert first == lasso.certificate_
    assert second.primal == pytest.approx(np.mean((LINE - refit) ** 2) / 2, rel=1e-5)
    assert not hasattr(model.set_params(blend=1).fit(X, LINE), "_penalised")


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (mf.ElasticNet(0.5, feature_groups=np.arange(12) // 2), LINE),
        (mf.Lasso(0.3, upper_bounds=0.9), LINE),
        (mf.MultiTaskLasso(0.5), np.c_[LINE, -LINE]),
        (mf.LinearSVC(penalty="l1", C=0.03), LINE > 0),
        (mf.LinearSVR(penalty="l1", C=0.05), LINE),
        (mf.LogisticRegression(l1_ratio=1, C=0.1), np.digitize(LINE, [-1, 1])),
        (mf.QuantileRegressor(alpha=0.1), LINE),
        (mf.PoissonRegressor(alpha=0.4, l1_ratio=1), np.round(np.exp(LINE / 2))),
        (mf.CoxRegression(0.15, l1_ratio=1), SURVIVAL),
    ],
)
def test_the_refit_is_the_weakly__penalisedmodel_of_the_chosen_columns(model, y):
    model = clone(model).set_params(blend=0, tol=1e-8).fit(X, y)
    chosen = np.atleast_2d(model._penalised.coef_).any(axis=0)
    assert 0 < chosen.sum() < 12
    weak = {"C": 1e6 * model.C} if hasattr(model, "C") else {"alpha": 1e-6 * model.alpha}
    right = clone(model).set_params(blend=1, penalty_factor=np.where(chosen, 1, np.inf), **weak)
    assert_allclose(model.coef_, right.fit(X, y).coef_, atol=2e-3)
    if hasattr(model, "predict_survival"):
        assert_allclose(model.predict_survival(X), right.predict_survival(X), atol=2e-3)


@pytest.mark.parametrize("model", [mf.LogisticRegression("l1"), mf.LinearSVC("l1", "hinge")])
def test_separable_classes_have_a_certified_refit(model):
    search = mf.PathCV(model, grid=4, cv=2, relax=True).fit(X, X[:, 0] + X[:, 1] > 0)
    assert search.cv_results_["max_relative_gap"].max() <= 1e-6


def test_a_refit_has_its_own_theta():
    y = rng.negative_binomial(5, 5 / (5 + np.exp(2 + X[:, 0])))
    model = mf.NegativeBinomialRegressor(alpha=0.5, l1_ratio=1, blend=0).fit(X, y)
    right = mf.NegativeBinomialRegressor(alpha=0).fit(X[:, model.coef_ != 0], y)
    assert model._penalised.theta_ < 0.9 * right.theta_
    assert model.theta_ == pytest.approx(right.theta_, rel=1e-3)
    assert_allclose(model.coef_[model.coef_ != 0], right.coef_, atol=2e-4)


def test_a_search_is_the_grid_search_of_alpha_and_blend(tmp_path):
    model, alphas = make_pipeline(StandardScaler(), mf.Lasso(tol=1e-12)), [5.0, 0.4, 0.02]
    search = mf.PathCV(model, grid=alphas, cv=KFold(3), relax=True).fit(X, LINE)
    grid = [{"lasso__blend": [each], "lasso__alpha": alphas} for each in (1, 0.75, 0.5, 0.25, 0)]
    right = GridSearchCV(model, grid, cv=KFold(3)).fit(X, LINE)
    scores = search.cv_results_["mean_test_score"]
    assert_allclose(scores, right.cv_results_["mean_test_score"], atol=1e-6)
    assert search.best_params_ == right.best_params_
    assert search.gamma_ == right.best_params_["lasso__blend"] < 1
    mf.save(search, tmp_path / "m.mfit")
    assert_allclose(
        (loaded := mf.load(tmp_path / "m.mfit")).predict(X), right.predict(X), atol=1e-6
    )
    report = mf.explain(loaded, X, LINE)
    assert_allclose(report.coefficients["weight"], search.best_estimator_[-1].coef_)
    assert_allclose(report.coefficients["penalised"], report.thresholds["weight"])
    assert "those two fits" in report.to_html()


def test_with_no_column_and_no_intercept_there_is_nothing_to_refit():
    model = mf.Lasso(100, fit_intercept=False, blend=0).fit(X, LINE)
    assert model.certificate_.converged
    assert not model.coef_.any()


@pytest.mark.parametrize(
    ("model", "cause"),
    [(mf.Ridge(), "no L1 penalty"), (mf.SVR(), "chooses none"), (mf.Lasso(blend=0.5), "Drop one")],
)
def test_what_cannot_be_relaxed_is_refused(model, cause):
    with pytest.raises(ValueError, match=cause):
        mf.PathCV(model, relax=True).fit(X, LINE)
