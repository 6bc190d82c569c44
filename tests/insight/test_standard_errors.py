"""Standard errors, against statsmodels and against the spread of refits."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel, SelectKBest, VarianceThreshold
from sklearn.pipeline import make_pipeline, make_union

import marginfit as mf

rng = np.random.default_rng(0)
X = rng.normal(size=(150, 3)) * [1.0, 0.01, 30.0] + [0.0, 5.0, 1e4]
OFFSET, WEIGHTS = rng.normal(size=150) / 3, np.arange(150) % 3
COUNTS = rng.poisson(np.exp(0.5 + 0.5 * X[:, 0] + OFFSET)).astype(float)
LOG = sm.families.links.Log()


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(
    ("model", "family", "y"),
    [
        (mf.Ridge(alpha=0), sm.families.Gaussian(), COUNTS),
        (mf.Lasso(alpha=0), sm.families.Gaussian(), COUNTS),
        (mf.LogisticRegression(C=np.inf), sm.families.Binomial(), 1.0 * (COUNTS > 1)),
        (mf.PoissonRegressor(alpha=0), sm.families.Poisson(), COUNTS),
        (
            mf.NegativeBinomialRegressor(alpha=0, theta=1.0),
            sm.families.NegativeBinomial(alpha=1.0),
            COUNTS,
        ),
        (mf.GammaRegressor(alpha=0), sm.families.Gamma(LOG), COUNTS + 0.5),
        (mf.TweedieRegressor(alpha=0, power=1.4), sm.families.Tweedie(LOG, 1.4), COUNTS),
    ],
    ids=lambda each: type(each).__name__,
)
def test_they_are_those_of_statsmodels(model, family, y, robust):
    """A weight of k is k rows."""
    rows = np.repeat(np.arange(150), WEIGHTS)
    glm = sm.GLM(y[rows], np.c_[X, np.ones(150)][rows], family, offset=OFFSET[rows])
    theirs = glm.fit(cov_type="HC0" if robust else "nonrobust", tol=1e-12)
    model = clone(model).set_params(tol=1e-13).fit(X, y, WEIGHTS, offset=OFFSET)
    for given in (X, sp.csr_array(X)):
        ours = mf.standard_errors(model, given, y, WEIGHTS, offset=OFFSET, robust=robust)
        assert_allclose(ours["standard_error"], theirs.bse, rtol=1e-4)
    assert_allclose(ours["weight"], theirs.params, rtol=1e-4)
    if isinstance(family, sm.families.Gaussian) and not robust:
        theirs = glm.fit(use_t=True)
    assert_allclose(ours[["lower", "upper"]], theirs.conf_int(), rtol=1e-3)
    assert_allclose(ours["p_value"], theirs.pvalues, rtol=1e-2)
    assert ours.index.tolist() == ["x0", "x1", "x2", "(intercept)"]


@pytest.mark.parametrize("robust", [False, True])
def test_several_classes(robust):
    """statsmodels measures from the first class, and we from the mean of all."""
    y, Z = np.minimum(COUNTS, 2).astype(int), np.c_[X[:, :1], np.ones(150)]
    theirs = sm.MNLogit(y, Z).fit(disp=0, cov_type="HC0" if robust else "nonrobust")
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(2))
    expected = np.sqrt(np.diag(centring @ theirs.cov_params() @ centring.T))
    model = mf.LogisticRegression(C=np.inf, tol=1e-13).fit(X[:, :1], y)
    ours = mf.standard_errors(model, X[:, :1], y, robust=robust)
    assert_allclose(ours["standard_error"], expected, rtol=1e-4)


@pytest.mark.parametrize("robust", [False, True])
def test_survival(robust):
    y = np.c_[1.0 + np.random.default_rng(1).geometric(1 / (2 + COUNTS)), np.arange(150) % 4 > 0]
    rows = np.repeat(np.arange(150), WEIGHTS)
    model = mf.CoxRegression(alpha=0, tol=1e-12).fit(X, y, WEIGHTS, offset=OFFSET)
    ours = mf.standard_errors(model, X, y, WEIGHTS, offset=OFFSET, robust=robust)
    centred, (times, events) = X[rows] - X.mean(axis=0), y[rows].T
    if not robust:
        expected = sm.PHReg(times, centred, events, offset=OFFSET[rows]).fit().bse
    else:  # the infinitesimal jackknife: how the fit moves with each row's weight
        moves = []
        for row in np.flatnonzero(WEIGHTS):
            nudged = WEIGHTS + 0.01 * (np.arange(150) == row)
            moves.append((clone(model).fit(X, y, nudged, offset=OFFSET).coef_ - model.coef_) / 0.01)
        expected = np.sqrt(WEIGHTS[WEIGHTS > 0] @ np.square(moves))
    assert_allclose(ours["standard_error"], expected, rtol=0.01 if robust else 1e-4)


def test_under_ridge_they_are_the_spread_of_the_shrunk_weights():
    model = mf.Ridge(alpha=100.0).fit(X, COUNTS)
    # The fit is linear in y, so fits of the unit vectors give its whole response to noise.
    response = clone(model).fit(X, np.eye(150))
    freedom = 150 - np.trace(response.predict(X))
    noise = np.sqrt(np.sum((COUNTS - model.predict(X)) ** 2) / freedom)
    expected = noise * np.linalg.norm(np.c_[response.coef_, response.intercept_], axis=0)
    assert_allclose(mf.standard_errors(model, X, COUNTS)["standard_error"], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("model", "columns", "message"),
    [
        (mf.Lasso(0.01), [0, 1], "StabilitySelection"),
        (mf.Lasso(0.01, blend=0), [0, 1], "StabilitySelection"),
        (mf.QuantileRegressor(alpha=0), [0, 1], "At p=1"),
        (mf.LinearSVC(), [0, 1], "robust=True"),
        (mf.LogisticRegression(class_weight="balanced"), [0, 1], "robust=True"),
        (mf.Ridge(upper_bounds=0.0), [0, 1], "on its bound"),
        (mf.Ridge(alpha=0), [0, 1, 0], r"\['x0', 'x2'\]"),
    ],
)
def test_refusals(model, columns, message):
    given = X[:, columns], 1.0 * (COUNTS > 1)
    with pytest.raises(ValueError, match=message):
        mf.standard_errors(model.fit(*given), *given)


def test_a_penalty_leaves_no_p_value():
    found = mf.standard_errors(mf.PoissonRegressor().fit(X, COUNTS), X, COUNTS)
    assert found["p_value"].isna().all()
    assert (found["lower"] < found["weight"]).all()


@pytest.mark.parametrize("robust", [False, True])
def test_the_trials_of_a_share_are_one_row(robust):
    glm = sm.GLM(np.c_[COUNTS, 1 + WEIGHTS], np.c_[X, np.ones(150)], sm.families.Binomial())
    theirs, trials = glm.fit(cov_type="HC0" if robust else "nonrobust"), COUNTS + 1 + WEIGHTS
    model = mf.BinomialRegressor(alpha=0, tol=1e-13).fit(X, COUNTS / trials, trials)
    ours = mf.standard_errors(model, X, COUNTS / trials, trials, robust=robust)
    assert_allclose(ours["standard_error"], theirs.bse, rtol=1e-4)


def test_a_column_that_is_left_out_has_no_row():
    model = mf.Ridge(alpha=0, penalty_factor=[1, 1, np.inf]).fit(X, COUNTS)
    right = mf.standard_errors(mf.Ridge(alpha=0).fit(X[:, :2], COUNTS), X[:, :2], COUNTS)
    assert_allclose(mf.standard_errors(model, X, COUNTS), right, rtol=1e-6)


def test_other_data_is_refused():
    model = mf.PoissonRegressor().fit(X, COUNTS, offset=OFFSET)
    with pytest.raises(ValueError, match="not the data"):
        mf.standard_errors(model, X, COUNTS, offset=0)


@pytest.mark.filterwarnings("ignore:.*no minimum")
@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize("is_reference", [False, True])
@pytest.mark.parametrize(
    ("model", "y"),
    [(mf.LogisticRegression(C=np.inf), COUNTS > 1), (mf.PoissonRegressor(alpha=0), COUNTS)],
)
def test_a_weight_that_grows_without_end_has_no_finite_error(model, y, is_reference, robust):
    """The other weights have the errors of a fit without that level's rows."""
    level, model = np.arange(150) < 12, clone(model).set_params(tol=1e-10)
    given = np.c_[X, level != is_reference], y * ~level
    found = mf.standard_errors(model.fit(*given), *given, robust=robust)["standard_error"]
    rest = mf.standard_errors(model.fit(X[12:], y[12:]), X[12:], y[12:], robust=robust)
    expected = rest["standard_error"].to_numpy()
    assert_allclose(found, [*expected[:3], np.inf, np.inf if is_reference else expected[3]], 1e-3)


def test_robust_survival_errors_keep_x_sparse():
    """Copies of the rows, which span many runs of them, are the same as weights."""
    random, copies = np.random.default_rng(0), np.repeat(np.arange(2000), 20)
    features = sp.random_array((2000, 100), density=0.03, rng=0, format="csr")
    y = np.c_[random.integers(1, 300, 2000), random.random(2000) < 0.7]
    model, weights = mf.CoxRegression(alpha=0.01), np.full(2000, 20.0)
    expected = mf.standard_errors(
        model.fit(features, y, weights), features, y, weights, robust=True
    )
    features, y = features[copies], y[copies]
    tracemalloc.start()
    try:
        found = mf.standard_errors(model, features, y, robust=True)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_allclose(found, expected, rtol=1e-8)
    assert peak < 8 * 40_000 * 100 / 2


def test_groups_give_statsmodels_clustered_errors():
    groups = np.arange(150) % 30
    theirs = sm.GLM(COUNTS, np.c_[X, np.ones(150)], sm.families.Poisson())
    theirs = theirs.fit(cov_type="cluster", cov_kwds={"groups": groups})
    model = mf.PoissonRegressor(alpha=0, tol=1e-12).fit(X, COUNTS)
    found = mf.standard_errors(model, X, COUNTS, groups=groups.astype(str))
    assert_allclose(found["standard_error"], theirs.bse, rtol=1e-5)
    with pytest.raises(ValueError, match="one label in groups"):
        mf.standard_errors(model, X, COUNTS, groups=np.zeros(150))


def test_copies_of_a_row_in_one_group_count_once():
    y, twice = np.minimum(COUNTS, 2), np.tile(np.arange(150), 2)
    model = mf.LogisticRegression(C=np.inf, tol=1e-12)
    expected = mf.standard_errors(model.fit(X, y), X, y, robust=True)
    found = mf.standard_errors(model.fit(X[twice], y[twice]), X[twice], y[twice], groups=twice)
    factor = 150 / 149 * 299 / (300 - 2 * (X.shape[1] + 1))  # two of three scores are free
    assert_allclose(found["standard_error"], expected["standard_error"] * factor**0.5, rtol=1e-4)


@pytest.mark.parametrize("selector", [SelectFromModel(mf.Lasso(0.01)), SelectKBest(k=1)])
def test_columns_that_a_step_chose_by_y_are_refused(selector):
    for step in (selector, make_union(selector)):
        model = make_pipeline(step, mf.PoissonRegressor(alpha=0)).fit(X, COUNTS)
        with pytest.raises(ValueError, match="chose the columns on these rows"):
            mf.standard_errors(model, X, COUNTS)
    model = make_pipeline(VarianceThreshold(), mf.PoissonRegressor(alpha=0)).fit(X, COUNTS)
    assert_allclose(mf.standard_errors(model, X, COUNTS), mf.standard_errors(model[-1], X, COUNTS))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (mf.PoissonRegressor(alpha=0), COUNTS),
        (mf.PoissonRegressor(alpha=0.5), COUNTS),
        (mf.LogisticRegression(C=np.inf), COUNTS.clip(0, 2)),
        (mf.CoxRegression(alpha=0), np.c_[1 / (1 + COUNTS), WEIGHTS > 0]),
    ],
)
def test_tol_leaves_no_weight_far_from_its_optimum(model, y):
    """With a million rows, a gap within tol can be worth a standard error."""
    copies = np.full(len(X), 1e4)
    best = clone(model).set_params(tol=1e-13).fit(X, y, copies)
    right = mf.standard_errors(best, X, y, copies)
    short = clone(model).set_params(tol=1e-4).fit(X, y, copies)
    misses = mf.standard_errors(short, X, y, copies)["weight"] - right["weight"]
    assert (abs(misses) <= 0.06 * right["standard_error"]).all()
