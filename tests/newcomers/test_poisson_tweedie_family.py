"""A new family is a value, its loss and its estimator. All else asks the value what it means."""

from dataclasses import dataclass

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from fixtures.conic import assert_certified
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import xlogy

import marginfit as mf
from marginfit.estimators.families.base import LOG, Targets
from marginfit.estimators.families.deviance import DevianceFamily
from marginfit.estimators.linear.deviance import DevianceModel
from marginfit.problem.losses.base import RowLoss


def half_deviances(y, logs):
    """At the logarithms of the means, for the variance μ + μ^1.5."""
    return integral(y, np.exp(logs / 2)) - y * logs - integral(y, np.sqrt(y)) + xlogy(y, y)


def integral(y, root):
    """Of (μ − y) / variance, but for −y log μ, at the root of μ."""
    return 2 * root + 2 * (y - 1) * np.log1p(root)


@dataclass(frozen=True)
class PoissonTweedieLoss(RowLoss):
    y: np.ndarray
    cost: np.ndarray
    offset: np.ndarray

    def derivatives(self, scores):
        logs = scores + self.offset
        root = np.exp(logs / 2)
        duals = (self.y - root**2) / (1 + root)
        curvature = root * (root**2 + 2 * root + self.y) / (2 * (1 + root) ** 2)
        return self.cost @ half_deviances(self.y, logs), self.cost * duals, self.cost * curvature

    def dual_value(self, duals):
        y, slopes = self.y, duals / self.cost
        below = np.maximum(y - slopes, 0)
        root = (np.sqrt(slopes**2 + 4 * below) - slopes) / 2
        least = integral(y, root) - 2 * xlogy(below, root) - integral(y, np.sqrt(y)) + xlogy(y, y)
        return self.cost @ least - duals @ self.offset

    def dual_domain(self):
        return -np.inf, self.y * self.cost


@dataclass(frozen=True)
class PoissonTweedie(DevianceFamily):
    link = LOG
    targets = Targets("a count of 0 or more", lowest=0.0)
    ratio = "rate_ratio"
    dispersion = 1.0

    def loss(self, y, cost, offset):
        return PoissonTweedieLoss(y, cost, np.zeros(len(y)) if offset is None else offset)

    def deviances(self, y, mean):
        return 2 * half_deviances(y, np.log(mean))

    def standard_deviation(self, mean):
        return np.sqrt(mean + mean**1.5)


class PoissonTweedieRegressor(DevianceModel):
    _family = PoissonTweedie()


class Theirs(sm.families.Poisson):
    """statsmodels finds its weights and their errors from the variance alone."""

    def __init__(self):
        super().__init__()
        self.variance = lambda mean: mean + mean**1.5
        self.variance.deriv = lambda mean: 1 + 1.5 * np.sqrt(mean)

    def _resid_dev(self, y, mean):
        return 2 * half_deviances(y, np.log(mean))


THEIRS = Theirs()


def visits(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    years = rng.uniform(0.5, 2.0, n_rows)
    root = np.sqrt(years * np.exp(2.5 + X @ [0.8, -0.3, 0.0]))
    return X, rng.negative_binomial(root, 1 / (1 + root)).astype(float), np.log(years)


def frame_of(X, offset):
    return pd.DataFrame(X, columns=["age", "income", "noise"]).assign(years=np.exp(offset))


X, Y, OFFSET = visits(120, seed=0)


def check(model):
    def objective(parts):
        """Of the weights' positive and negative parts, and the intercept."""
        w = parts[:3] - parts[3:6]
        penalty = model.l1_ratio * parts[:6].sum() + (1 - model.l1_ratio) * w @ w / 2
        return half_deviances(Y, X @ w + parts[6] + OFFSET).mean() + model.alpha * penalty

    value = objective(np.r_[model.coef_.clip(0), (-model.coef_).clip(0), model.intercept_])
    bounds = [(0, 5)] * 7
    best = minimize(objective, np.zeros(7), jac="3-point", bounds=bounds, tol=1e-14).fun
    assert_certified(model.certificate_, value, best, model.tol)


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_a_fit(l1_ratio):
    check(PoissonTweedieRegressor(alpha=0.1, l1_ratio=l1_ratio).fit(X, Y, offset=OFFSET))


def test_on_dask():
    blocks = da.from_array(X, (50, 3)), da.from_array(Y, 50)
    model = PoissonTweedieRegressor(alpha=0.1).fit(*blocks, offset=da.from_array(OFFSET, 50))
    check(model)
    score = model.score(*blocks, offset=da.from_array(OFFSET, 50))
    assert score == pytest.approx(model.score(X, Y, offset=OFFSET))


def test_a_path():
    path = mf.fit_path(PoissonTweedieRegressor(l1_ratio=1.0), X, Y, grid=4, offset=OFFSET)
    assert not path.coef[0].any()
    assert path.coef[1].any()
    for index in range(len(path)):
        check(path.estimator(index))


def test_a_search_scores_by_its_deviance():
    train, test = np.arange(80), np.arange(80, 120)
    search = mf.PathCV(PoissonTweedieRegressor(tol=1e-12), grid=[1e-9], cv=[(train, test)])
    search.fit(X, Y, offset=OFFSET)
    fit = sm.GLM(Y[train], sm.add_constant(X[train]), THEIRS, offset=OFFSET[train]).fit()
    means = fit.predict(sm.add_constant(X[test]), offset=OFFSET[test])
    assert search.best_score_ == pytest.approx(-THEIRS.deviance(Y[test], means) / 40, rel=1e-5)


@pytest.mark.parametrize("robust", [False, True])
def test_standard_errors_and_d2(robust):
    glm = sm.GLM(Y, np.c_[X, np.ones(len(Y))], THEIRS, offset=OFFSET)
    theirs = glm.fit(cov_type="HC0" if robust else "nonrobust", tol=1e-12)
    model = PoissonTweedieRegressor(alpha=0, tol=1e-13).fit(X, Y, offset=OFFSET)
    ours = mf.standard_errors(model, X, Y, offset=OFFSET, robust=robust)
    assert_allclose(ours["weight"], theirs.params, rtol=1e-4)
    assert_allclose(ours["standard_error"], theirs.bse, rtol=1e-4)
    d2 = 1 - theirs.deviance / theirs.null_deviance
    assert model.score(X, Y, offset=OFFSET) == pytest.approx(d2)


def test_a_target_that_it_has_no_meaning_for_is_refused():
    y = np.where(np.arange(len(Y)) == 7, -1.0, Y)
    with pytest.raises(ValueError, match=r"row 7.*not a count of 0 or more"):
        PoissonTweedieRegressor().fit(X, y)
    with pytest.raises(ValueError, match="not a count of 0 or more"):
        mf.TableRegressor(model=PoissonTweedieRegressor).fit(frame_of(X, OFFSET), y)


@pytest.fixture(scope="module")
def table():
    X, y, offset = visits(2000, seed=1)
    frame = frame_of(X, offset)
    model = mf.TableRegressor(model=PoissonTweedieRegressor, exposure="years").fit(frame, y)
    theirs = sm.GLM(y, sm.add_constant(X), THEIRS, offset=offset).fit()
    return model, frame, y, theirs


def test_a_table_model(table):
    model, frame, y, theirs = table
    assert model.certificate_.converged
    assert_allclose(model.predict(frame), theirs.fittedvalues, rtol=0.05)
    assert model.summary_["tuning"]["metric"] == "neg_mean_deviance"
    held_out = model.summary_["held_out"]
    assert held_out["beats_baseline"]
    assert held_out["scores"]["mean_deviance"] == pytest.approx(theirs.deviance / 2000, rel=0.01)
    assert held_out["baseline"]["mean_deviance"] == pytest.approx(theirs.null_deviance / 2000)
    d2 = 1 - THEIRS.deviance(y, model.predict(frame)) / theirs.null_deviance
    assert model.score(frame, y) == pytest.approx(d2)


def test_a_far_cell_is_held_near_the_training_range(table):
    model, frame, *_ = table
    with pytest.warns(UserWarning, match="age"):
        far, farther = model.predict(frame.iloc[[0, 0]].assign(age=[100.0, 1000.0]))
    assert far == farther


def test_intervals_cover_both_low_and_high_counts(table):
    X, y, offset = visits(6000, seed=2)
    frame, model = frame_of(X.clip(-3, 3), offset), table[0]
    lower, upper = model.predict_interval(frame, 0.9).T
    is_covered = (lower <= y) & (y <= upper)
    for third in np.array_split(np.argsort(model.predict(frame)), 3):
        assert is_covered[third].mean() == pytest.approx(0.9, abs=0.03)
    assert lower.min() == 0.0


def test_a_report(table, tmp_path):
    model, frame, y, theirs = table
    report = mf.explain(model, frame, y)
    ratios = report.coefficients["rate_ratio"][["age", "income", "noise"]]
    assert_allclose(ratios, np.exp(theirs.params[1:]), rtol=0.01)
    report.to_html(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "rate ratio" in page
    assert "deviance" in page
