"""Two timestamps whose difference carries the signal. That difference is exact, so a fit on it
and the first timestamp is the same problem, in columns that are far from dependent."""

import warnings
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.optimize import nnls
from sklearn.base import clone

import marginfit as mf

may_warn = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FAMILIES = {
    "logistic": (mf.LogisticRegression(), lambda r, z: z + r.logistic(size=len(z)) > 0),
    "softmax": (mf.LogisticRegression(), lambda r, z: np.digitize(r.logistic(z), [-1, 1])),
    "poisson": (mf.PoissonRegressor(), lambda r, z: r.poisson(np.exp(z))),
    "gamma": (mf.GammaRegressor(), lambda r, z: r.exponential(np.exp(z))),
    "tweedie": (mf.TweedieRegressor(power=1.5), lambda r, z: r.poisson(np.exp(z))),
    "cox": (mf.CoxRegression(), lambda r, z: np.c_[r.exponential(np.exp(-z)), z > -np.inf]),
    "ridge": (mf.Ridge(), lambda r, z: r.normal(z)),
    "lasso": (mf.Lasso(alpha=0.01), lambda r, z: r.normal(z)),
    "hinge": (mf.LinearSVC(p=1), lambda r, z: r.normal(z) > 0),
    "squared hinge": (mf.LinearSVC(p=2), lambda r, z: r.normal(z) > 0),
    "quantile": (mf.QuantileRegressor(alpha=0.01), lambda r, z: r.normal(z)),
}


def timestamps(family, latency, n=1500, unit=1.0, **settings):
    """A model that penalises only a third column, the two forms of X, and y."""
    random, (model, target) = np.random.default_rng(0), FAMILIES[family]
    sent = unit * (1.7e9 + random.uniform(0, 3e7, n))
    received, other = sent + unit * latency * random.exponential(size=n), random.normal(size=n)
    y = target(random, 0.5 * ((received - sent) / (unit * latency) - 1 + other))
    model = clone(model).set_params(**{"penalty_factor": [0, 0, 1]} | settings)
    return model, np.c_[sent, received, other], np.c_[sent, received - sent, other], y


def assert_same_optimum(model, reference):
    found, known = model.certificate_, reference.certificate_
    assert found.converged
    assert known.converged
    assert found.dual <= known.primal * (1 + 1e-9)
    assert known.dual <= found.primal * (1 + 1e-9)


@pytest.mark.parametrize("latency", [1e-1, 1e-3, 2e-5])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_reaches_the_optimum(family, latency):
    model, X, plain, y = timestamps(family, latency)
    assert_same_optimum(model.fit(X, y), reference := clone(model).fit(plain, y))
    assert_allclose(model.coef_[..., 1], reference.coef_[..., 1], atol=0.02 / latency)


@pytest.mark.parametrize(
    ("family", "storage"),
    [
        ("logistic", sp.csr_array),
        ("softmax", sp.csc_array),
        ("poisson", partial(da.from_array, chunks=(800, 3))),
    ],
)
def test_so_does_every_storage(family, storage):
    model, X, plain, y = timestamps(family, 1e-4)
    assert_same_optimum(model.fit(storage(X), y), clone(model).fit(plain, y))


@may_warn
@pytest.mark.parametrize("family", ["logistic", "poisson", "ridge"])
def test_the_bound_holds_for_a_few_last_digits_of_uncentred_columns(family):
    model, X, plain, y = timestamps(family, 2e-6, fit_intercept=False)
    reached = clone(model).fit(plain, y).certificate_.primal
    assert model.fit(X, y).certificate_.dual <= reached * (1 + 1e-6)


@pytest.mark.parametrize("family", ["logistic", "poisson", "cox"])
def test_so_does_each_point_of_a_path(family):
    model, X, plain, y = timestamps(family, 1e-4, l1_ratio=1)
    paths = [mf.fit_path(model, each, y, grid=[0.1, 0.03, 0.01]) for each in (X, plain)]
    for k in range(3):
        assert_same_optimum(paths[0].estimator(k), paths[1].estimator(k))


@pytest.mark.parametrize("family", ["logistic", "poisson", "ridge", "lasso"])
def test_nanoseconds_make_the_default_penalty_vanish(family):
    model, X, plain, y = timestamps(family, 2e-5, unit=1e9, penalty_factor=None)
    reference = clone(model).fit(plain, y).certificate_
    found = model.fit(X, y).certificate_
    assert found.primal == pytest.approx(reference.primal, rel=1e-5)
    assert found.dual <= reference.primal * (1 + 1e-6)


@may_warn
@pytest.mark.parametrize(
    "bounds", [{"lower_bounds": [-np.inf, 0, 0]}, {"upper_bounds": [0, 1e9, 9]}]
)
@pytest.mark.parametrize("family", ["logistic", "poisson", "ridge"])
def test_bounds_that_the_optimum_meets_leave_it_as_it_is(family, bounds):
    model, X, plain, y = timestamps(family, 1e-4)
    reference = clone(model).fit(plain, y)
    assert_same_optimum(model.set_params(**bounds).fit(X, y), reference)


@may_warn
@pytest.mark.parametrize("family", ["logistic", "cox"])
def test_one_late_row_hides_nothing(family):
    model, X, plain, y = timestamps(family, 1e-4, n=20_000)
    late = y.argmax() if y.ndim == 1 else y[:, 0].argmin()
    X[late, 1] += 1e5
    plain[late, 1] = X[late, 1] - X[late, 0]
    reached = clone(model).fit(plain, y).certificate_.primal
    assert model.fit(X, y).certificate_.dual <= reached * (1 + 1e-9)


@pytest.mark.parametrize("family", ["logistic", "softmax", "poisson", "cox", "ridge"])
def test_dependent_columns_change_nothing(family):
    """Every level beside the intercept, a copy, and degrees in Kelvin beside Celsius."""
    model, _, plain, y = timestamps(family, 1.0, penalty_factor=None)
    model.set_params(**{"C": np.inf} if "C" in model.get_params() else {"alpha": 0})
    levels, celsius = pd.get_dummies(np.arange(len(y)) % 4, dtype=float), 10 * plain[:, 2]
    few = np.c_[celsius, plain[:, 1], levels.iloc[:, 1:]]
    many = np.c_[celsius, celsius + 273.15, plain[:, 1], plain[:, 1], levels]
    found, reference = model.fit(many, y).certificate_, clone(model).fit(few, y).certificate_
    assert found.converged
    assert found.primal == pytest.approx(reference.primal, rel=2e-6)


def test_weights_that_cannot_be_negative_need_no_independent_columns():
    places, random = np.linspace(0, 1, 200), np.random.default_rng(0)
    X = np.exp(-(((places[:, None] - places[::4]) / 0.15) ** 2))
    y = X[:, 10] + 2 * X[:, 30] + 0.05 * random.normal(size=200)
    model = mf.Ridge(alpha=0, positive=True, fit_intercept=False).fit(X, y)
    assert model.certificate_.primal == pytest.approx(nnls(X, y)[1] ** 2, rel=2e-6)


@pytest.mark.parametrize("delay", [1e3, 1e7])
@pytest.mark.parametrize(("family", "sure"), [("logistic", 1), ("poisson", 0), ("cox", [1e3, 0])])
def test_a_few_rows_that_are_fitted_exactly_do_not_hide_the_dependence(family, sure, delay):
    """They arrive far later, or sooner, than the rest, and have the target that this predicts."""
    model, X, plain, y = timestamps(family, 2e-5, n=8000)
    X[:3, 1] += delay if family == "logistic" else -delay
    y[:3] = sure
    without_them = clone(model).fit(plain, y, sample_weight=np.arange(len(y)) >= 3)
    with warnings.catch_warnings():
        if delay > 1e3:  # their scores of 1e11 may keep the gap open, but there is a minimum
            warnings.filterwarnings("ignore", ".* stopped at")
        found = model.fit(X, y).certificate_
    assert found.dual <= without_them.certificate_.primal


@pytest.mark.parametrize("intercept", [False, True])
def test_many_levels_do_not_hide_small_timestamps(intercept):
    _, X, plain, y = timestamps("ridge", 2e-5, n=8000, unit=2.0**-40)
    levels = sp.eye_array(1600, format="csr")[np.arange(len(y)) % 1600][:, int(intercept) :]
    model = mf.Ridge(alpha=0, fit_intercept=intercept, max_iter=8)
    with warnings.catch_warnings(action="ignore"):
        found, known = (model.fit(sp.hstack([levels, x]), y).certificate_ for x in (X, plain))
    assert found.dual <= known.primal * (1 + 1e-9)
