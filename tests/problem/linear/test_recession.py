"""A problem with no minimum says so, and one with a minimum does not."""

import warnings

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import linprog
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import marginfit as mf

MODELS = {
    "logistic": mf.LogisticRegression(C=np.inf),
    "softmax": mf.LogisticRegression(C=np.inf),
    "poisson": mf.PoissonRegressor(alpha=0),
    "tweedie": mf.TweedieRegressor(power=1.5, alpha=0),
    "cox": mf.CoxRegression(alpha=0),
}


def target(family, random, signal, lacking):
    """The rows ``lacking`` get no last class, no count or no event."""
    if family == "cox":
        times = np.ceil(20 * random.exponential(np.exp(-signal)))
        return np.c_[times, (random.random(len(signal)) < 0.7) & ~lacking]
    if family in ("poisson", "tweedie"):
        return random.poisson(np.exp(signal.clip(max=5))) * ~lacking
    cuts = [0.0] if family == "logistic" else [-0.7, 0.7]
    return np.minimum(np.digitize(random.logistic(signal), cuts), len(cuts) - lacking)


def levels(family, n_levels, per_level, lacking):
    """A column for each level but the first, then a number."""
    random, codes = np.random.default_rng(0), np.arange(n_levels * per_level) % n_levels
    number = random.normal(size=len(codes))
    X = sp.hstack([sp.eye_array(n_levels, format="csr")[codes][:, 1:], number[:, None]], "csr")
    return X, target(family, random, number / 2, codes == lacking)


def alarms(fit, *data, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit(*data, **options)
    return [str(each.message) for each in caught if "no minimum" in str(each.message)]


@pytest.mark.parametrize("lacking", [0, 3], ids=["reference level", "own column"])
@pytest.mark.parametrize("tol", [1e-2, 1e-6])
@pytest.mark.parametrize("family", MODELS)
def test_a_level_that_lacks_an_outcome(family, tol, lacking):
    (X, y), model = levels(family, 6, 60, lacking), clone(MODELS[family]).set_params(tol=tol)
    named = r"\(see column 2\)" if lacking else ""
    for given in (X, X.toarray()):
        with pytest.warns(ConvergenceWarning, match=f"no minimum.*{named}.*Add a penalty"):
            model.fit(given, y)


@pytest.mark.parametrize("family", ["logistic", "softmax"])
def test_on_dask(family):
    X, y = levels(family, 3, 60, 0)
    assert alarms(clone(MODELS[family]).fit, da.from_array(X.toarray(), (100, -1)), y)


@pytest.mark.parametrize("lacking", [0, 7, None])
@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_among_thousands_of_levels(family, lacking):
    X, y = levels(family, 2100, 40, lacking)
    assert len(alarms(clone(MODELS[family]).fit, X, y)) == (lacking is not None)


@pytest.mark.parametrize("family", MODELS)
def test_a_path_warns_once(family):
    X, y = levels(family, 4, 60, 2)
    model = type(MODELS[family])(l1_ratio=1.0, penalty_factor=[1, 0, 1, 1])
    model.set_params(**{"power": 1.5} if family == "tweedie" else {})
    assert len(alarms(mf.fit_path, model, X, y, grid=[0.5, 0.1, 0.05])) == 1


@pytest.mark.parametrize("family", MODELS)
def test_only_a_bound_in_the_way_leaves_a_minimum(family):
    (X, y), model = levels(family, 4, 60, 2), clone(MODELS[family])
    assert alarms(model.set_params(upper_bounds=5.0).fit, X, y)
    assert not alarms(model.set_params(lower_bounds=-50.0).fit, X, y)


def test_one_huge_cell_is_no_separation():
    X, y = levels("logistic", 4, 60, None)
    X, y[0] = X.toarray(), 1
    X[0, -1] = 1e12
    assert not alarms(clone(MODELS["logistic"]).fit, X, y)


@pytest.mark.parametrize("delay", [1.0, 1e-3])
@pytest.mark.parametrize("family", ["logistic", "poisson", "cox"])
def test_rows_that_only_a_difference_of_timestamps_singles_out(family, delay):
    random, is_late = np.random.default_rng(0), np.arange(300) < 30
    sent = 1.7e9 + random.uniform(0, 3e7, 300)
    y = target(family, random, np.zeros(300), is_late)
    assert alarms(clone(MODELS[family]).fit, np.c_[sent, sent + delay * is_late], y)


def has_no_minimum(family, X, y):
    """By one linear programme over all rows, or all pairs of them."""
    X, level = np.c_[X, np.ones(len(X))], np.zeros((0, X.shape[1] + 1))
    if family == "cox":
        rising = np.vstack([X[i] - X[y[:, 0] >= y[i, 0]] for i in np.flatnonzero(y[:, 1])])
    elif family in ("poisson", "tweedie"):
        rising, level = -X[y == 0], X[y > 0]
    else:
        classes = np.eye(len(np.unique(y)))
        own = classes[np.unique(y, return_inverse=True)[1]]
        rising = np.array([np.kron(x, a - b) for x, a in zip(X, own, strict=True) for b in classes])
        level = rising[:0]
    rules = -rising, np.zeros(len(rising)), level, np.zeros(len(level))
    return linprog(-rising.sum(axis=0), *rules, bounds=(-1, 1)).fun < -1e-6


def small_table(family, seed):
    random = np.random.default_rng(seed)
    n, d = random.integers(12, 60), random.integers(1, 7)
    X = random.integers(-2, 3, (n, d)) * (random.random((n, d)) < random.uniform(0.03, 0.8, d))
    X[:2, 0] = 0
    lacking = (X[:, 0] != 0) & (seed % 2 == 1)
    X[:, 0] = np.abs(X[:, 0]) if seed % 4 == 1 else X[:, 0]
    X = X @ (np.eye(d) + np.triu(random.integers(-1, 2, (d, d)), 1))
    y = target(family, random, X @ random.normal(size=d), lacking)
    y[:2] = [[1, 1], [2, 1]] if family == "cox" else [0, 1]
    return X, y, X * 10.0 ** random.integers(-3, 4, d) + random.choice([0, 0, 1024], d)


@pytest.mark.parametrize("family", MODELS)
def test_small_tables_agree_with_a_linear_programme(family):
    answers = set()
    for seed in range(20):
        X, y, in_other_units = small_table(family, seed)
        answers.add(expected := has_no_minimum(family, X, y))
        assert bool(alarms(clone(MODELS[family]).fit, in_other_units, y)) == expected, seed
    assert answers == {False, True}
