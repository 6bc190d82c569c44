"""Certificates stay true under huge weights and distant origins, judged in exact arithmetic."""

from fractions import Fraction

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import marginfit as mf
from marginfit.runtime.compensated import compensated_dot

may_warn = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
exact = np.vectorize(Fraction, otypes=[object])


@pytest.fixture
def without_extended_precision(monkeypatch):
    """As on Windows and Apple Silicon."""
    for name in ("longdouble", "float128"):
        monkeypatch.setattr(np, name, np.float64, raising=False)


@pytest.mark.parametrize("seed", range(5))
def test_a_compensated_product_has_twice_the_digits(seed):
    random = np.random.default_rng(seed)
    left, right = 1.7e12 + random.normal(size=50), random.normal(size=50)
    right[-1] = -right[:-1].sum()
    high, low = compensated_dot(left, right, 0.0, 0.0)
    error = Fraction(high) + Fraction(low) - exact(left) @ exact(right)
    assert abs(error) < 1e-28 * np.abs(left) @ np.abs(right)


@pytest.mark.parametrize("length", [0, 1, 20])
@pytest.mark.parametrize("further", [(1,), (4, 3)], ids=str)
def test_a_compensated_product_may_have_further_axes_and_starting_terms(further, length):
    random = np.random.default_rng(0)
    left, right = 1.7e12 + random.normal(size=length), random.normal(size=(length, *further))
    right[right > 1.0] = 0.0
    first, second = -np.tensordot(left, right, 1), 1e-3 * random.normal(size=further[-1])
    high, low = compensated_dot(left, np.asfortranarray(right), first, second)
    expected = exact(first) + exact(second) + (exact(right).T * exact(left)).T.sum(axis=0)
    assert_allclose(high, expected.astype(float), rtol=1e-12)
    errors = abs(exact(high) + exact(low) - expected)
    assert (errors <= 1e-28 * np.tensordot(left, abs(right), 1)).all()


@may_warn
@pytest.mark.usefixtures("without_extended_precision")
@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
@pytest.mark.parametrize("seed", range(10))
def test_the_primal_is_that_of_the_returned_model_on_timestamps(seed, storage):
    random = np.random.default_rng(seed)
    X = 1.7e12 + random.normal(size=(40, 4))
    y = (X - 1.7e12) @ random.normal(size=4) + 0.01 * random.normal(size=40)
    for model in (mf.Ridge(alpha=1e-3), mf.Lasso(alpha=1e-4)):
        path = mf.fit_path(model, storage(X), y, grid=[2 * model.alpha, model.alpha])
        for fit in (model.fit(storage(X), y), path.estimator(1)):
            w = exact(fit.coef_)
            squares = sum((exact(y) - exact(X) @ w - Fraction(fit.intercept_)) ** 2)
            if isinstance(fit, mf.Ridge):
                objective = squares + Fraction(fit.alpha) * (w @ w)
            else:
                objective = squares / 80 + Fraction(fit.alpha) * sum(abs(w))
            assert fit.certificate_.primal == pytest.approx(float(objective), rel=1e-9)


@may_warn
@pytest.mark.parametrize("seed", range(4))
def test_unpenalised_timestamps_in_a_softmax_are_certified_as_returned(seed):
    random = np.random.default_rng(seed)
    X, y = 1.7e13 + random.normal(size=(60, 2)), np.arange(60) % 3
    model = mf.LogisticRegression(C=np.inf).fit(X, y)
    scores = exact(X) @ exact(model.coef_.T) + exact(model.intercept_)
    behind = (scores - scores[np.arange(60), y][:, None]).astype(float)
    assert model.certificate_.primal == pytest.approx(np.log(np.exp(behind).sum(1)).sum(), 1e-12)


@may_warn
@pytest.mark.parametrize("weight", [1e13, 1e15, 1e16, 1e30])
@pytest.mark.parametrize("p", [1, 1.5, 2])
@pytest.mark.parametrize("kind", [mf.SVC, mf.LinearSVC, mf.SVR, mf.LinearSVR])
def test_one_heavy_row_excuses_no_other(kind, p, weight):
    X, y = np.array([[-1.0], [1.0], [1.1]]), np.array([0, 1, 1])
    certificate = kind(p=p).fit(X, y, [1.0, weight, 1.0]).certificate_
    assert certificate.dual > 0.0 or not certificate.converged


@may_warn
@pytest.mark.parametrize("weight", [1e15, 1e16])
def test_a_heavy_class_gives_a_hard_margin_on_its_side(weight):
    X, y = [[-1.0], [1.0]], [0, 1]
    model = mf.SVC(C=10, class_weight={1: weight}, tol=1e-2).fit(X, y)
    assert_allclose(model.decision_function(X), [-1, 1], atol=0.02)


@may_warn
def test_one_huge_target_excuses_no_other():
    X = np.column_stack([np.arange(30) == 0, np.random.default_rng(0).normal(size=30)])
    y = np.r_[1e15, np.arange(29) % 2]
    certificate = mf.Ridge(alpha=0).fit(X, y).certificate_
    assert certificate.dual > 1.0 or not certificate.converged


@pytest.mark.parametrize("n_free", [0, 1])
def test_many_sorted_classes_with_every_weight_dropped_get_their_shares(n_free):
    """Equal terms in long runs make the rounding errors of a sum add up."""
    y = np.repeat(np.arange(12), 1500 + 97 * np.arange(12))
    X = sp.random_array((len(y), 50), density=0.01, rng=0, format="lil")
    X[:, [0]] = (np.arange(len(y)) % 2)[:, None]
    factor = 1.0 * (np.arange(50) >= n_free)
    model = mf.LogisticRegression(l1_ratio=1, C=1e-4, penalty_factor=factor).fit(X.tocsr(), y)
    assert model.certificate_.converged
    assert_allclose(model.predict_proba(X[[0]])[0], np.bincount(y) / len(y), atol=1e-3)


@pytest.mark.parametrize("weight", [1e12, 1e16])
def test_a_heavy_row_on_its_kink_hides_nothing_from_a_kernel_bound(weight):
    gram = np.array([[1.0, 0.1], [0.1, 1.0]])
    model = mf.SVC(kernel="precomputed", C=1e-4).fit(gram, [0, 1], [weight, 1.0])
    beta = exact(model.dual_coef_[0])
    first, second = exact(gram) @ beta + Fraction(model.intercept_[0])
    slack = Fraction(weight) * max(1 + first, 0) + max(1 - second, 0)
    objective = beta @ exact(gram) @ beta / 2 + Fraction(1e-4) * slack
    assert model.certificate_.primal == pytest.approx(float(objective), rel=1e-9)


@may_warn
@pytest.mark.parametrize("storage", [np.array, sp.csr_array, lambda X: da.from_array(X, (100, 3))])
@pytest.mark.parametrize("huge", [1e15, 1e16, 1e20])
@pytest.mark.parametrize(
    "settings", [{}, {"fit_intercept": False}, {"l1_ratio": 1.0}, {"penalty_factor": [0, 1, 1]}]
)
def test_one_huge_cell_excuses_no_correlation(settings, huge, storage):
    """A fill value for missing data, in a row that any positive weight classifies rightly."""
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 3))
    y = 3 * X[:, 0] + random.normal(size=200) > 0
    X[0, 0], y[0] = huge, True
    model = mf.LogisticRegression(max_iter=12, **settings)
    optimum = model.fit(X[1:], y[1:]).certificate_.primal
    assert model.fit(storage(X), y).certificate_.dual <= optimum * (1 + 1e-9)


@may_warn
@pytest.mark.parametrize("width", [(), (2,)])
@pytest.mark.parametrize("level", [1e7, 1e10])
def test_a_target_that_its_offset_nearly_explains_keeps_its_digits(level, width):
    random = np.random.default_rng(0)
    X, offset = random.normal(size=(50, 2)), random.normal(size=(50, *width))
    y = level + offset + 1e-12 * level * random.normal(size=offset.shape)
    model = mf.MultiTaskElasticNet(1.0, l1_ratio=0) if width else mf.ElasticNet(1.0, l1_ratio=0)
    w = exact(model.fit(X, y, offset=offset).coef_.T)
    residuals = exact(y) - exact(offset) - exact(X) @ w - exact(model.intercept_)
    objective = float(np.sum(residuals**2) / 100 + np.sum(w**2) / 2)
    assert model.certificate_.primal == pytest.approx(objective, rel=1e-9, abs=0)
    assert model.certificate_.dual <= objective * (1 + 1e-9)
