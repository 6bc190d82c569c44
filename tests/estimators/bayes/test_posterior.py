"""Covariance, predictive deviations and evidence, against closed forms and quadrature."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.linalg import null_space
from scipy.special import expit, log_expit
from sklearn.base import clone
from sklearn.linear_model import BayesianRidge

from marginfit import Gaussian, Laplace, MAPClassifier, MAPRegressor

SHAPES = pytest.mark.parametrize("shape", [(40, 6), (12, 30)], ids=["tall", "wide"])
NOISE = 0.7


def regression(shape):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) + 1.0) * (rng.random(shape) < 0.7)
    X[:, 1] += 5.0
    y = X @ rng.normal(size=shape[1]) + 3.0 + NOISE * rng.normal(size=shape[0])
    return X, y, rng.uniform(0.5, 2.0, shape[1])


def classification(shape, n_classes):
    X, y, scales = regression(shape)
    noisy = y + np.random.default_rng(1).normal(scale=0.5 * y.std(), size=len(y))
    return X, (stats.rankdata(noisy).astype(int) - 1) * n_classes // len(y), scales


def with_ones(X):
    return np.column_stack([X, np.ones(len(X))])


@SHAPES
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_regression_covariance_and_deviations_equal_their_closed_forms(shape, form):
    X, y, scales = regression(shape)
    scales[0] = np.inf
    model = MAPRegressor(Gaussian(scales), noise_std=NOISE, tol=1e-13).fit(form(X), y)
    A, new = with_ones(X), np.random.default_rng(2).normal(size=(5, shape[1]))
    covariance = np.linalg.inv(A.T @ A / NOISE**2 + np.diag([*scales**-2.0, 0.0]))
    assert_allclose(model.coef_covariance_, covariance[:-1, :-1], atol=1e-10)
    mean, deviation = model.predict(form(new), return_std=True)
    assert_allclose(mean, with_ones(new) @ covariance @ A.T @ y / NOISE**2, atol=1e-6)
    assert_allclose(deviation**2, np.diag(with_ones(new) @ covariance @ with_ones(new).T) + 0.49)


@SHAPES
def test_regression_evidence_is_the_normal_density_of_y(shape):
    X, y, scales = regression(shape)
    normal = stats.multivariate_normal(cov=X * scales**2 @ X.T + NOISE**2 * np.eye(len(y)))
    model = MAPRegressor(Gaussian(scales), noise_std=NOISE, fit_intercept=False, tol=1e-13)
    assert model.fit(X, y).log_evidence_ == pytest.approx(normal.logpdf(y), rel=1e-10)
    peak = model.set_params(fit_intercept=True).fit(X, y).intercept_
    over_b = integrate.quad(lambda b: normal.pdf(y - b), peak - 99, peak + 99, epsabs=0.0)[0]
    assert model.log_evidence_ == pytest.approx(np.log(over_b), rel=1e-9)


@SHAPES
@pytest.mark.parametrize("n_classes", [2, 3])
def test_classifier_posterior_equals_the_laplace_approximation(shape, n_classes):
    X, y, scales = classification(shape, n_classes)
    model = MAPClassifier(Gaussian(scales), tol=1e-13).fit(X, y)
    A, shares, n_scores = with_ones(X), model.predict_proba(X), len(model.coef_)
    bends = [(np.diag(q) - np.outer(q, q))[-n_scores:, -n_scores:] for q in shares]
    precision = sum(np.kron(bend, np.outer(a, a)) for bend, a in zip(bends, A, strict=True))
    precision += np.diag(np.tile([*scales**-2.0, 0.0], n_scores))
    covariance, is_weight = np.linalg.pinv(precision), np.tile([*scales, 0.0], n_scores) > 0.0
    of_weights = covariance[np.ix_(is_weight, is_weight)]
    assert_allclose(model.coef_covariance_, of_weights, atol=1e-8)
    rows = np.kron(np.eye(n_scores) - (n_scores > 1) / n_scores, A[:1])
    deviations = model.decision_function(X[:1], return_std=True)[1]
    assert_allclose(deviations.ravel() ** 2, np.diag(rows @ covariance @ rows.T), rtol=1e-7)
    peak = np.log(shares[np.arange(len(y)), y]).sum()
    peak += stats.norm.logpdf(model.coef_, scale=scales).sum()
    volume = np.linalg.slogdet(2.0 * np.pi * of_weights)[1] / 2.0
    assert model.log_evidence_ == pytest.approx(peak + volume, rel=1e-7)


def test_classifier_evidence_is_near_the_integral_that_it_approximates():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    signs = np.where(rng.random(300) < expit(x), 1.0, -1.0)
    model = MAPClassifier(Gaussian(2.0), fit_intercept=False).fit(x[:, None], signs)

    def joint(w):
        return np.exp(log_expit(signs * x * w).sum()) * stats.norm.pdf(w, scale=2.0)

    integral = integrate.quad(joint, -1.0, 3.0, epsabs=0.0)[0]
    assert model.log_evidence_ == pytest.approx(np.log(integral), abs=0.01)


def test_a_weight_of_k_is_k_copies_of_the_row():
    X, y, _ = regression((40, 6))
    counts = np.arange(40) % 3
    weighted = MAPRegressor(tune="both").fit(X, y, counts)
    copied = MAPRegressor(tune="both").fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert weighted.log_evidence_ == pytest.approx(copied.log_evidence_)
    assert_allclose(weighted.coef_covariance_, copied.coef_covariance_, rtol=1e-5)


@pytest.mark.parametrize("units", [1e-6, 1.0, 1e6])
def test_tuning_both_agrees_with_bayesian_ridge_in_any_units(units):
    X, y, _ = regression((40, 6))
    model = MAPRegressor(tune="both").fit(X * units, y)
    # A flat intercept leaves the part of the data that is orthogonal to a constant.
    contrasts = null_space(np.ones((1, 40))).T
    flat = dict.fromkeys(["alpha_1", "alpha_2", "lambda_1", "lambda_2"], 0.0)
    reference = BayesianRidge(fit_intercept=False, tol=1e-12, **flat)
    reference.fit(contrasts @ X, contrasts @ y)
    assert model.noise_std_ == pytest.approx(reference.alpha_**-0.5, rel=1e-5)
    assert model.prior_.scale * units == pytest.approx(reference.lambda_**-0.5, rel=1e-5)


@pytest.mark.parametrize(
    ("model", "data", "free", "fixed"),
    [
        (MAPRegressor(tune="scale"), regression((12, 30)), "scale_factor", "noise_std"),
        (MAPRegressor(tune="noise"), regression((40, 6)), "noise_std", "scale_factor"),
        (MAPClassifier(tune="scale"), classification((40, 6), 2), "scale_factor", None),
        (MAPClassifier(tune="scale"), classification((40, 6), 3), "scale_factor", None),
    ],
)
def test_no_other_value_has_more_evidence_than_the_tuned_one(model, data, free, fixed):
    X, y, scales = data
    model = clone(model).set_params(prior=Gaussian(scales), tol=1e-12).fit(X, y)
    assert fixed is None or getattr(model, f"{fixed}_") == 1.0
    assert_allclose(model.prior_.scale, scales * model.scale_factor_)
    for factor in (0.01, 0.5, 0.99, 1.01, 2.0, 100.0):
        other = clone(model).set_params(tune=None, **{free: factor * getattr(model, f"{free}_")})
        assert other.fit(X, y).log_evidence_ < model.log_evidence_


@pytest.mark.filterwarnings("error")
def test_the_evidence_of_separable_classes_has_a_peak():
    X, y, _ = classification((12, 30), 2)
    X[:, :5] += 3.0 * y[:, None]
    model = MAPClassifier(tune="scale").fit(X, y)
    assert model.score(X, y) == 1.0
    wider = MAPClassifier(model.prior_, scale_factor=100.0).fit(X, y)
    assert wider.log_evidence_ < model.log_evidence_ < 0.0


def test_a_peak_at_the_end_of_the_search_is_reported():
    X, y, _ = regression((40, 6))
    with pytest.warns(UserWarning, match="can fit y exactly"):
        MAPRegressor(tune="both").fit(X, X[:, 0])
    unrelated = y - with_ones(X) @ np.linalg.lstsq(with_ones(X), y)[0]
    with pytest.warns(UserWarning, match="say nothing about y"):
        MAPRegressor(tune="both").fit(X, unrelated)
    with pytest.raises(ValueError, match="y is constant"):
        MAPRegressor(tune="both").fit(X, np.ones(40))


@pytest.mark.parametrize(
    ("prior", "X", "reason"),
    [
        (Laplace(), np.eye(4), "needs a Gaussian prior"),
        (Gaussian(np.inf), np.arange(8.0).reshape(4, 2), "columns are dependent"),
        (Gaussian(), sp.eye_array(6000, format="csr"), "over 25,000,000 numbers"),
    ],
)
def test_a_model_without_a_posterior_fits_and_says_why(prior, X, reason):
    model = MAPRegressor(prior).fit(X, np.arange(X.shape[0]) ** 2.0)
    assert model.certificate_.converged
    with pytest.raises(AttributeError, match=reason):
        _ = model.coef_covariance_
    with pytest.raises(ValueError, match=reason):
        model.predict(X, return_std=True)
