"""What explain accepts and refuses, and the prior that it finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import marginfit as mf
from marginfit import explain

RAW, Y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X = (RAW - RAW.mean()) / RAW.std()
WINE, CULTIVAR = load_wine(return_X_y=True, as_frame=True)
WINE = (WINE - WINE.mean()) / WINE.std()


@pytest.mark.parametrize(
    "model",
    [
        mf.Ridge(30.0),
        mf.Lasso(2.0, penalty_factor=np.arange(10.0)),
        mf.ElasticNet(2.0),
        mf.LinearSVR(p=2, C=0.01),
        mf.MAPRegressor(tune="both"),
    ],
)
def test_the_implied_prior_and_noise_give_back_the_regression(model):
    weights = np.arange(len(Y)) % 3.0
    report = explain(model.set_params(tol=1e-13).fit(X, Y, weights), X, Y, weights)
    again = mf.MAPRegressor(report.prior, noise_std=report.noise_std, tol=1e-13)
    assert_allclose(again.fit(X, Y, weights).coef_, model.coef_, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "prior", "verdict"),
    [
        (mf.LogisticRegression(C=4.0), mf.Gaussian(2.0), "Exact"),
        (mf.LogisticRegression("l1", C=4.0), mf.Laplace(4.0), "Exact"),
        (mf.MAPClassifier(mf.Laplace(0.5)), mf.Laplace(0.5), "Exact"),
        (mf.LinearSVC(C=0.25), mf.Gaussian(0.5), "Approximate"),
        (mf.SVC(C=4.0), mf.Gaussian(2.0), "Approximate"),
    ],
)
def test_a_classifiers_prior_follows_from_c(model, prior, verdict):
    report = explain(model.fit(WINE, CULTIVAR), WINE, CULTIVAR)
    assert (report.prior, report.noise_std) == (prior, None)
    assert report.notes["prior"].startswith(verdict)


def test_no_penalty_implies_no_prior():
    report = explain(mf.Ridge(0.0).fit(X, Y), X, Y)
    assert (report.prior, report.shrinkage, report.thresholds, report.margins) == (None,) * 4


def test_an_effect_does_not_depend_on_the_columns_units():
    raw, scaled = (explain(mf.Ridge(0.0).fit(each, Y), each, Y).coefficients for each in (RAW, X))
    assert list(raw.index) == list(RAW.columns)
    assert_allclose(raw["effect"], scaled["effect"])
    assert_allclose(raw["effect"], raw["weight"] * RAW.std(ddof=0))


def test_a_pipeline_gives_the_transformed_columns_names():
    encode = make_column_transformer(
        (OneHotEncoder(), ["sex"]), (StandardScaler(), ["bmi"]), verbose_feature_names_out=False
    )
    pipeline = make_pipeline(encode, "passthrough", make_pipeline(StandardScaler(), mf.Ridge()))
    table = explain(pipeline.fit(RAW, Y), RAW, Y).coefficients
    assert list(table.index) == ["sex_1.0", "sex_2.0", "bmi"]
    assert_allclose(table["weight"], pipeline[-1][-1].coef_)


def test_a_step_that_names_nothing_gives_numbered_columns():
    pipeline = make_pipeline(FunctionTransformer(lambda X: np.fliplr(X)), mf.Ridge()).fit(X, Y)
    assert list(explain(pipeline, X, Y).coefficients.index[:2]) == ["x0", "x1"]


@pytest.mark.filterwarnings("ignore:The best score is at")
@pytest.mark.parametrize(
    "search",
    [
        mf.LassoCV(alphas=5, cv=2),
        mf.RidgeCV(),
        mf.LogisticRegressionCV(Cs=3, cv=2),
        mf.PathCV(make_pipeline(StandardScaler(), mf.LinearSVC()), grid=3, cv=2),
        make_pipeline(StandardScaler(), mf.PathCV(mf.SVC(), grid=3, cv=2)),
    ],
    ids=["lasso", "ridge", "logistic", "of a pipeline", "in a pipeline"],
)
def test_a_search_brings_its_path_and_validation_curve(search):
    report = explain(search.fit(WINE, CULTIVAR), WINE, CULTIVAR)
    assert {"path", "validation_curve"} <= set(report.plots)
    assert report.certificate.converged
    assert report.coefficients is None or "alcohol" in report.coefficients.index.get_level_values(
        -1
    )


def test_a_path_can_be_given_and_scikit_learns_search_has_none():
    search = GridSearchCV(mf.Lasso(), {"alpha": [1.0, 2.0]}, cv=2).fit(X, Y)
    assert "path" not in explain(search, X, Y).plots
    assert "path" in explain(search, X, Y, path=mf.fit_path(mf.Lasso(), X, Y, grid=3)).plots


@pytest.mark.parametrize("model", [mf.Lasso(), mf.SVR()])
def test_other_data_than_the_fits_is_flagged(model):
    model.fit(X, Y, np.arange(len(Y)) % 3.0 + 1.0)
    with pytest.warns(UserWarning, match="not the data that the model was fitted on"):
        report = explain(model, X, Y)
    assert "not the data that the model was fitted on" in report.to_html()


def test_the_model_is_left_as_it_was():
    model = mf.LinearSVC(p=1).fit(WINE, CULTIVAR).sparsify()
    before = dict(vars(model))
    explain(model, WINE, CULTIVAR)
    assert vars(model).keys() == before.keys()
    assert all(getattr(model, key) is value for key, value in before.items())


def test_mistakes_name_the_cure():
    lasso, svc = mf.Lasso().fit(X, Y), mf.SVC().fit(WINE, CULTIVAR)
    with pytest.raises(TypeError, match="fitted marginfit estimator"):
        explain(linear_model.Lasso().fit(X, Y), X, Y)
    for unfitted in (mf.Lasso(), mf.LassoCV(), make_pipeline(StandardScaler(), mf.Lasso())):
        with pytest.raises(NotFittedError):
            explain(unfitted, X, Y)
    with pytest.raises(ValueError, match="same order"):
        explain(lasso, X.iloc[:, ::-1], Y)
    with pytest.raises(ValueError, match="y has 2 targets, but the model has 1"):
        explain(lasso, X, np.column_stack([Y, Y]))
    with pytest.raises(ValueError, match="feature_names has 2 names, but the model has 10"):
        explain(lasso, X, Y, feature_names=["a", "b"])
    with pytest.raises(TypeError, match="result of fit_path"):
        explain(lasso, X, Y, path="report.html")
    with pytest.raises(ValueError, match="100 rows, but the model was fitted on 178"):
        explain(svc, WINE[:100], CULTIVAR[:100])
    with pytest.raises(ValueError, match=r"classes \[1, 2, 3\], but"):
        explain(svc, WINE, CULTIVAR + 1)
    with pytest.raises(ValueError, match=r"no plot 'shares'. Use one of \['margins'"):
        explain(svc, WINE, CULTIVAR).plot("shares")
