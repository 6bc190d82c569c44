"""The negative binomial and binomial families, beside statsmodels and their own likelihoods."""

import pickle

import dask.array as da
import mpmath
import numpy as np
import onnxruntime
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import marginfit as mf
from marginfit.problem.losses.binomial import BinomialLoss

rng = np.random.default_rng(0)
X, OFFSET = rng.normal(size=(300, 4)), rng.normal(size=300) / 2
MEANS = np.exp(1.0 + X @ [0.8, -0.3, 0.0, 0.0] + OFFSET)
COUNTS = rng.negative_binomial(2.0, 2.0 / (2.0 + MEANS)).astype(float)
TRIALS = rng.integers(1, 12, 300)
SHARES = rng.binomial(TRIALS, MEANS / (3 + MEANS)) / TRIALS
WITH_ONES = np.c_[X, np.ones(300)]


def log_likelihood(y, mean, theta):
    return stats.nbinom.logpmf(y, theta, theta / (theta + mean)).mean()


@pytest.mark.parametrize("score", [-2000.0, -30.0, -1e-3, 1e-7, 0.5, 40.0, 900.0])
@pytest.mark.parametrize("outcomes", [(0, 3), (3, 0), (2, 5), (1e12, 1e12), (3, 1e12), (4, 1e-8)])
def test_the_loss_keeps_its_digits(score, outcomes):
    loss = BinomialLoss.of(*np.array(outcomes, float)[:, None], np.ones(1), 0.0)
    z = loss.centre + score
    value, duals, curvature = loss.derivatives(z)
    with mpmath.workprec(4000):
        a, b = map(mpmath.mpf, outcomes)
        odds = mpmath.exp((z - loss.centre)[0]) * (a / b if a and b else 1)
        p, n = odds / (1 + odds), a + b
        right = sum(k * mpmath.log(k / (n * share)) for k, share in ((a, p), (b, 1 - p)) if k)
        expected = [float(each) for each in (right, a - n * p, n * p * (1 - p))]
    assert_allclose([value, duals[0], curvature[0]], expected, rtol=1e-11)
    attained = value + duals @ z
    size = value + abs(duals[0]) * (1 + abs(z[0]))
    assert loss.dual_value(loss.clip(duals)) == pytest.approx(attained, abs=1e-12 * size)


def test_theta_and_the_weights_are_those_of_statsmodels():
    theirs = sm.NegativeBinomial(COUNTS, WITH_ONES, offset=OFFSET).fit(method="newton", disp=0)
    model = mf.NegativeBinomialRegressor(alpha=0, tol=1e-13).fit(X, COUNTS, offset=OFFSET)
    assert model.certificate_.converged
    assert_allclose([*model.coef_, model.intercept_, 1 / model.theta_], theirs.params, atol=1e-6)


def test_a_given_theta_gives_its_glm():
    family = sm.families.NegativeBinomial(alpha=1 / 0.7)
    theirs = sm.GLM(COUNTS, WITH_ONES, family, offset=OFFSET).fit(tol=1e-12)
    model = mf.NegativeBinomialRegressor(theta=0.7, alpha=0, tol=1e-13)
    model.fit(X, COUNTS, offset=OFFSET)
    assert model.theta_ == 0.7
    assert_allclose([*model.coef_, model.intercept_], theirs.params, atol=1e-6)
    assert model.certificate_.primal == pytest.approx(theirs.deviance / 600)
    d2 = 1 - theirs.deviance / theirs.null_deviance
    assert model.score(X, COUNTS, offset=OFFSET) == pytest.approx(d2)


def test_under_a_penalty_theta_maximises_the_penalised_likelihood():
    def objective(v):
        return 0.3 * v[2:] @ v[2:] / 2 - log_likelihood(COUNTS, np.exp(X @ v[2:] + v[1]), v[0] ** 2)

    right = optimize.minimize(objective, np.ones(6), jac="3-point", tol=1e-10).x
    model = mf.NegativeBinomialRegressor(alpha=0.3, tol=1e-13).fit(X, COUNTS)
    assert_allclose([model.theta_**0.5, model.intercept_, *model.coef_], right, atol=1e-5)
    fixed = mf.NegativeBinomialRegressor(alpha=0.3, theta=model.theta_).fit(X, COUNTS)
    assert fixed.certificate_.dual <= model.certificate_.primal <= fixed.certificate_.primal + 1e-12


@pytest.mark.parametrize("size", [1.0, 1e4])
def test_counts_without_overdispersion_give_poissons_model(size):
    y = np.round(size * MEANS + np.sqrt(size * MEANS) * np.sin(np.arange(300)) / 2)
    model = mf.NegativeBinomialRegressor(alpha=0, tol=1e-9).fit(X, y, offset=OFFSET)
    assert model.theta_ == pytest.approx(1e8 * y.mean())
    poisson = mf.PoissonRegressor(alpha=0, tol=1e-9).fit(X, y, offset=OFFSET)
    assert_allclose(model.coef_, poisson.coef_, atol=1e-5)


@pytest.mark.parametrize("theta", [None, 2.0])
def test_each_point_of_a_path_is_the_lone_fit(theta):
    model = mf.NegativeBinomialRegressor(theta=theta, l1_ratio=1, tol=1e-11)
    path = mf.fit_path(model, X, COUNTS, grid=5, offset=OFFSET)
    assert not path.coef[0].any()
    assert model.set_params(alpha=0.99 * path.grid[0]).fit(X, COUNTS, offset=OFFSET).coef_.any()
    for point in map(path.estimator, range(1, 5)):
        model.set_params(alpha=point.alpha).fit(X, COUNTS, offset=OFFSET)
        assert point.get_params() == model.get_params()
        assert_allclose([point.theta_, *point.coef_], [model.theta_, *model.coef_], atol=1e-4)


def test_a_search_compares_values_of_theta_by_their_likelihood():
    train, test = np.arange(200), np.arange(200, 300)
    grid = {"theta": [0.1, 2.0, 100.0], "alpha": [0.01]}
    search = mf.PathCV(mf.NegativeBinomialRegressor(), grid, cv=[(train, test)])
    search.fit(X, COUNTS, offset=OFFSET)
    assert search.best_params_["theta"] == 2.0
    fold = mf.NegativeBinomialRegressor(**search.best_params_)
    fold.fit(X[train], COUNTS[train], offset=OFFSET[train])
    right = log_likelihood(COUNTS[test], fold.predict(X[test], offset=OFFSET[test]), 2.0)
    assert search.best_score_ == pytest.approx(right, rel=1e-4)


def test_shares_give_the_glm_of_their_trials():
    outcomes = np.c_[SHARES, 1 - SHARES] * TRIALS[:, None]
    theirs = sm.GLM(outcomes, WITH_ONES, sm.families.Binomial(), offset=OFFSET).fit(tol=1e-12)
    model = mf.BinomialRegressor(alpha=0, tol=1e-13).fit(X, SHARES, TRIALS, offset=OFFSET)
    assert_allclose(model.predict(X, offset=OFFSET), theirs.fittedvalues, rtol=1e-5)
    assert model.certificate_.primal == pytest.approx(theirs.deviance / 2 / TRIALS.sum())
    d2 = 1 - theirs.deviance / theirs.null_deviance
    assert model.score(X, SHARES, TRIALS, offset=OFFSET) == pytest.approx(d2)


CASES = [(mf.NegativeBinomialRegressor, COUNTS), (mf.BinomialRegressor, SHARES)]


@pytest.mark.parametrize(("kind", "y"), CASES)
def test_on_dask(kind, y):
    blocks = [da.from_array(each, 110) for each in (X, y, TRIALS, OFFSET)]
    model = kind(alpha=0.01, tol=1e-12).fit(*blocks[:3], offset=blocks[3])
    right = kind(alpha=0.01, tol=1e-12).fit(X, y, TRIALS, offset=OFFSET)
    assert_allclose(model.coef_, right.coef_, atol=1e-5)
    score = right.score(X, y, TRIALS, offset=OFFSET)
    assert model.score(*blocks[:3], offset=blocks[3]) == pytest.approx(score, rel=1e-5)


@pytest.mark.parametrize(("kind", "y"), CASES)
def test_saved_and_exported(kind, y, tmp_path):
    model = kind(alpha=0.01).fit(X, y)
    mf.save(model, tmp_path / "m.mfit")
    for copy in mf.load(tmp_path / "m.mfit"), pickle.loads(pickle.dumps(model)):
        assert copy.score(X, y) == model.score(X, y)
    mf.export(model, tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (found,) = session.run(None, {session.get_inputs()[0].name: 10 * X})
    assert_allclose(found.ravel(), model.predict(10 * X), rtol=1e-9)
    with pytest.raises(ValueError, match="onnx or weights"):
        mf.export(model, tmp_path / "m.txt", format="liblinear")


@pytest.mark.parametrize(("kind", "y"), CASES)
def test_a_level_with_only_zeros_is_named(kind, y):
    with pytest.warns(ConvergenceWarning, match="always 0.*column 4"):
        kind(alpha=0).fit(np.c_[X, (y == 0) & (X[:, 3] > 0)], y)
    with pytest.warns(ConvergenceWarning, match="Every y is 0"):
        kind().fit(X, 0 * y)


def test_bad_input_names_its_cause():
    with pytest.raises(ValueError, match=r"row 7.*more successes than trials.*sample_weight"):
        mf.BinomialRegressor().fit(X, np.where(np.arange(300) == 7, 1.2, SHARES))
    with pytest.raises(ValueError, match=r"row 7.*cannot be negative"):
        mf.NegativeBinomialRegressor().fit(X, np.where(np.arange(300) == 7, -1, COUNTS))
    for theta in (0, np.inf, "auto"):
        with pytest.raises(ValueError, match="None to estimate it"):
            mf.NegativeBinomialRegressor(theta=theta).fit(X, COUNTS)


class OfAnyTarget(mf.BinomialRegressor):
    """scikit-learn's checks have no tag for a target that lies from 0 to 1."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, _as_shares(y), sample_weight)

    def score(self, X, y, sample_weight=None):
        return super().score(X, _as_shares(y), sample_weight)


def _as_shares(y):
    if y is None or np.iscomplexobj(y := np.asarray(y)) or not np.isfinite(y.astype(float)).all():
        return y
    return expit(y.astype(float))


@parametrize_with_checks([mf.NegativeBinomialRegressor(), OfAnyTarget()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", [mf.BinomialRegressor(), mf.PathCV(mf.BinomialRegressor())])
def test_columns_of_successes_and_failures_get_the_cure(model):
    with pytest.raises(
        ValueError, match="successes / trials as y, and the trials as sample_weight"
    ):
        model.fit(np.eye(6), np.arange(12).reshape(6, 2))
