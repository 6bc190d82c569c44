"""Fits against things known independently: scikit-learn, a conic solver and the KKT conditions."""

import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.kernel import Reference, curved
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels, rbf_kernel

from marginfit import SVC, SVR

pytestmark = pytest.mark.filterwarnings("ignore:Power atom", "ignore:Solution may be inaccurate")

EXPONENTS = [1, 1.01, 1.3, 1.5, 2, 3, 10]
KERNELS = [
    {"kernel": "rbf"},
    {"kernel": "rbf", "gamma": "auto"},
    {"kernel": "linear"},
    {"kernel": "poly", "degree": 2, "coef0": 1.0},
    {"kernel": laplacian_kernel},
]


def dense(values):
    return values.toarray() if sp.issparse(values) else values


@pytest.mark.parametrize("store", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("kernel", KERNELS, ids=["rbf", "auto", "linear", "poly", "callable"])
def test_svc_equals_scikit_learn_at_p_1(kernel, n_classes, store):
    X, target, _ = curved(160)
    y = np.argsort(np.argsort(target + X[:, 2])) * n_classes // len(X)
    X, new = store(X), store(curved(40, seed=1)[0])
    if callable(kernel["kernel"]):
        X, new = dense(X), dense(new)
    given = {**kernel, "C": 2.0, "class_weight": {0: 1.7}}
    ours, theirs = SVC(tol=1e-11, **given).fit(X, y), svm.SVC(tol=1e-7, **given).fit(X, y)

    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_array_equal(ours.predict(new), theirs.predict(new))
    names = ["dual_coef_", "intercept_", "class_weight_", "shape_fit_"]
    for name in names + ["coef_"] * (kernel["kernel"] == "linear"):
        assert type(getattr(ours, name)) is type(getattr(theirs, name))
        assert_allclose(dense(getattr(ours, name)), dense(getattr(theirs, name)), atol=2e-3)
    for shape in ("ovr", "ovo"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=2e-4)


@pytest.mark.parametrize("kernel", KERNELS, ids=["rbf", "auto", "linear", "poly", "callable"])
def test_svr_equals_scikit_learn_at_p_1(kernel):
    X, y, _ = curved(120)
    ours, theirs = (
        SVR(tol=1e-11, **kernel).fit(X, y + 50),
        svm.SVR(tol=1e-7, **kernel).fit(X, y + 50),
    )
    assert_array_equal(ours.support_, theirs.support_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=2e-3)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=2e-4)


def test_p_2_is_a_hard_margin_on_a_raised_diagonal():
    X, _, y = curved(150)
    gram, C = rbf_kernel(X, gamma=0.3), 1.5
    hard = svm.SVC(kernel="precomputed", C=1e6, tol=1e-8).fit(gram + np.eye(150) / (2.0 * C), y)
    ours = SVC(p=2, C=C, gamma=0.3, tol=1e-12).fit(X, y)
    assert_array_equal(ours.support_, hard.support_)
    assert_allclose(ours.dual_coef_, hard.dual_coef_, atol=1e-4)
    assert_allclose(ours.decision_function(X), hard.decision_function(gram), atol=1e-4)


@pytest.mark.parametrize("epsilon", [None, 0.2], ids=["SVC", "SVR"])
@pytest.mark.parametrize("p", EXPONENTS)
def test_bounds_enclose_a_conic_solvers_optimum(p, epsilon):
    X, target, signs = curved(60)
    weights = np.random.default_rng(5).uniform(0.3, 2.0, 60)
    y, model = (signs, SVC()) if epsilon is None else (target, SVR(epsilon=epsilon))
    truth = Reference(rbf_kernel(X, gamma=0.3), y, 2.0 * weights, p, epsilon)
    optimum = truth.optimum()
    for tol in (1e-2, 1e-11):
        model.set_params(p=p, C=2.0, gamma=0.3, tol=tol).fit(X, y, sample_weight=weights)
        truth.confirm_model(model)
        assert model.certificate_.dual <= optimum <= model.certificate_.primal * (1.0 + 1e-6)
    if p > 1:
        duals = truth.duals(model)
        slack = truth.slack(truth.gram @ duals + model.intercept_[0])
        # Near p = 1 a tiny slack sets a large multiplier, so the identity is read backwards there.
        if p < 2:
            assert_allclose((np.abs(duals) / (truth.cost * p)) ** (1 / (p - 1)), slack, atol=1e-4)
        else:
            assert_allclose(np.abs(duals), truth.cost * p * slack ** (p - 1), atol=1e-3)


@pytest.mark.parametrize("seed", range(24))
def test_random_problems_are_truly_certified(seed):
    random = np.random.default_rng(seed)
    n_rows, width = random.choice([3, 40, 700]), random.choice([1, 6, 110])
    X = random.normal(size=(n_rows, width)) * (random.random((n_rows, width)) < 0.6)
    X[-1] = X[0]
    target = X[:, 0] + random.normal(size=n_rows)
    kernel = {"gamma": 10.0 ** random.uniform(-1, 0.5) / width, "degree": 2, "coef0": 1.0}
    name, p = random.choice(["rbf", "laplacian", "poly"]), random.choice(EXPONENTS)
    C, epsilon = 10.0 ** random.uniform(-3, 2), random.choice([None, 0.0, 0.3])
    y = target if epsilon is not None else np.where(target >= np.median(target), 1.0, -1.0)
    model = SVC() if epsilon is None else SVR(epsilon=epsilon)
    model.set_params(kernel=name, p=p, C=C, tol=random.choice([1e-3, 1e-7]), **kernel)
    model.fit(sp.csc_array(X) if seed % 2 else X, y)
    gram = pairwise_kernels(X, metric=name, filter_params=True, **kernel)
    Reference(gram, y, C, p, epsilon).confirm_model(model)


@pytest.mark.parametrize(("p", "width", "cache_size"), [(1, 4, 200), (1.5, 4, 200), (1, 100, 20)])
def test_thousands_of_rows_are_certified_alike_on_any_cores(p, width, cache_size):
    X, _, y = curved(4200, width)
    X[:, 4:] *= 0.05
    one, two = (SVC(p=p, gamma=0.3, cache_size=cache_size, n_jobs=n).fit(X, y) for n in (1, 2))
    Reference(rbf_kernel(X, gamma=0.3), y, 1.0, p).confirm_model(two)
    assert_allclose(one.decision_function(X), two.decision_function(X), atol=0.05)
    assert_array_equal(two.dual_coef_, two.fit(X, y).dual_coef_)


@pytest.mark.parametrize(("p", "epsilon"), [(1, None), (3, None), (1, 0.1)])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_repeated_rows_are_certified_as_they_were_given(store, p, epsilon):
    X, target, signs = curved(2100, 3)
    X, weights = np.round(X), np.random.default_rng(0).uniform(0.5, 2.0, 2100)
    y, model = (signs, SVC()) if epsilon is None else (np.round(target), SVR(epsilon=epsilon))
    model.set_params(p=p, gamma=0.3, tol=1e-6, warm_start=True)
    for C in (0.5, 1.0):
        model.set_params(C=C).fit(store(X), y, weights)
    Reference(rbf_kernel(X, gamma=0.3), y, weights, p, epsilon).confirm_model(model)


def test_an_interval_of_intercepts_gives_its_middle():
    X, y = np.array([[0.0], [1.0], [3.0], [7.0]]), np.array([-1, -1, 1, 1])
    model = SVC(C=0.01, gamma=0.1).fit(X, y)
    scores = model.decision_function(X) - model.intercept_
    ends = (-1.0 - scores[:2]).max(), (1.0 - scores[2:]).min()
    assert model.intercept_[0] == pytest.approx(np.mean(ends))


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
def test_a_timestamp_in_sparse_rows_gives_the_model_of_dense_ones(kernel):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 2, (80, 3)), 1.7e12 + rng.normal(size=80)])
    y = X[:, 0] + np.sin(X[:, 3] - 1.7e12)
    dense, sparse = (
        SVR(kernel=kernel, gamma=0.5, tol=1e-9).fit(store(X), y)
        for store in (np.asarray, sp.csr_array)
    )
    assert sparse.certificate_.converged
    for rows in (X, X[:1]):
        assert_allclose(sparse.predict(sp.csr_array(rows)), dense.predict(rows), atol=1e-6)
