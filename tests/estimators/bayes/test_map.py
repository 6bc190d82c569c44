"""The MAP estimators as scikit-learn estimators, and as the penalised models that they equal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_wine
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import marginfit
from marginfit import Gaussian, Laplace, MAPClassifier, MAPRegressor

X, Y = load_diabetes(return_X_y=True)
X = scale(X)
WINE, CULTIVAR = load_wine(return_X_y=True)
WINE = scale(WINE)


@parametrize_with_checks(
    [MAPRegressor(), MAPRegressor(Laplace(), tol=1e-13), MAPClassifier(tol=1e-14)]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("prior", "reference"),
    [
        (Gaussian(4.0), linear_model.Ridge(50.0**2 / 4.0**2)),
        (Laplace(2.0), linear_model.Lasso(50.0**2 / (len(Y) * 2.0), tol=1e-14)),
    ],
)
def test_regression_is_the_penalised_model_of_the_same_strength(prior, reference):
    model = MAPRegressor(prior, noise_std=50.0, tol=1e-13).fit(X, Y)
    assert_allclose(model.coef_, reference.fit(X, Y).coef_, atol=1e-6)
    assert model.intercept_ == pytest.approx(reference.intercept_)


@pytest.mark.parametrize("y", [CULTIVAR, CULTIVAR == 1])
def test_a_gaussian_classifier_is_logistic_regression_with_c_the_variance(y):
    model = MAPClassifier(Gaussian(0.5), tol=1e-13).fit(WINE, y)
    reference = linear_model.LogisticRegression(C=0.25, solver="newton-cg", tol=1e-12).fit(WINE, y)
    assert_allclose(model.predict_proba(WINE), reference.predict_proba(WINE), atol=1e-6)


def test_a_laplace_classifier_balances_each_column_against_its_own_scale():
    scales, y = np.append(np.geomspace(0.02, 2.0, 12), np.inf), CULTIVAR == 1
    model = MAPClassifier(Laplace(scales), tol=1e-13).fit(WINE, y)
    descent, used = WINE.T @ (y - model.predict_proba(WINE)[:, 1]), model.coef_[0] != 0.0
    assert 2 < used.sum() < 13
    assert_allclose(descent[used], np.sign(model.coef_[0, used]) / scales[used], atol=1e-5)
    assert (np.abs(descent[~used]) <= 1.0 / scales[~used]).all()


def test_the_prior_used_counts_the_scale_factor_and_the_penalty_factor():
    factors = np.arange(10.0)
    model = MAPRegressor(Gaussian(2.0), scale_factor=3.0, penalty_factor=factors).fit(X, Y)
    assert_allclose(model.prior_.scale, [np.inf, *(6.0 / np.sqrt(factors[1:]))])
    assert_allclose(MAPRegressor(model.prior_).fit(X, Y).coef_, model.coef_, rtol=1e-6)


@pytest.mark.parametrize("prior", [Gaussian(np.linspace(1.0, 2.0, 10)), Laplace()])
def test_each_point_of_a_path_equals_a_cold_fit(prior):
    model = MAPRegressor(prior, noise_std=50.0, tol=1e-13)
    path = marginfit.fit_path(model, X, Y, grid=5)
    assert np.abs(path.coef[0]).sum() < 0.05 * np.abs(path.coef[-1]).sum()
    for factor, coef in zip(path.grid, path.coef, strict=True):
        cold = clone(model).set_params(scale_factor=factor).fit(X, Y)
        assert_allclose(coef, cold.coef_, atol=1e-4)


def test_a_saved_model_keeps_its_posterior(tmp_path):
    model = MAPRegressor(Gaussian(np.linspace(1.0, 2.0, 10)), tune="both").fit(X, Y)
    marginfit.save(model, tmp_path / "model.mfit")
    loaded = marginfit.load(tmp_path / "model.mfit")
    assert (loaded.prior_, loaded.log_evidence_) == (model.prior_, model.log_evidence_)
    assert_allclose(loaded.predict(X, return_std=True), model.predict(X, return_std=True))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MAPRegressor("laplace"), "is not a prior. Use marginfit.Gaussian"),
        (MAPRegressor(Gaussian([1.0, 2.0])), "2 scales, but X has 13 columns"),
        (MAPRegressor(noise_std=0.0), "noise_std=0.0 .* tune='noise'"),
        (MAPRegressor(scale_factor=-1), "scale_factor=-1 is not"),
        (MAPRegressor(Laplace(), tune="scale"), "needs a Gaussian prior"),
        (MAPRegressor(positive=True, tune="noise"), "positive=False"),
        (MAPClassifier(tune="noise"), "Use None or 'scale'"),
    ],
)
def test_bad_settings_name_the_cure(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(WINE, CULTIVAR)


@pytest.mark.parametrize("prior", [Gaussian(20.0), Laplace(20.0)])
@pytest.mark.parametrize(("noise", "effect"), [(1.0, "narrow"), (40.0, "narrow"), (90.0, "wide")])
def test_a_noise_that_the_residuals_contradict_is_reported(prior, noise, effect):
    with pytest.warns(UserWarning, match=f"noise_std={noise:g}, .* of 5[345].* too {effect}"):
        MAPRegressor(prior, noise_std=noise).fit(X, Y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(8, 2), (300, 5), (40, 30), (20, 200)])
def test_the_true_noise_is_not_reported(shape):
    rng = np.random.default_rng(0)
    for _ in range(10):
        rows = rng.normal(size=shape)
        y = rows @ rng.normal(size=shape[1]) + 3.0 * rng.normal(size=shape[0])
        assert MAPRegressor(noise_std=3.0).fit(rows, y).predict(rows, return_std=True)[1].min() > 3


def test_the_intervals_of_a_saved_search_still_warn(tmp_path):
    search = marginfit.PathCV(MAPRegressor(), grid=[1.0, 10.0]).fit(X, Y)
    marginfit.save(search.best_estimator_, tmp_path / "model.mfit")
    with pytest.warns(UserWarning, match="noise_std=1,"):
        marginfit.load(tmp_path / "model.mfit").predict(X, return_std=True)
