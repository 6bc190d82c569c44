"""A fit always ends, and its certificate tells the truth, however hard the problem."""

import numpy as np
import pytest
from fixtures.kernel import Reference, curved
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel, sigmoid_kernel

from marginfit import SVC, SVR, LinearSVC, fit_path


@pytest.mark.parametrize("p", [1.0, 1.5])
@pytest.mark.parametrize("cache_size", [200, 25, 1])
def test_a_path_is_certified_whatever_it_can_store(cache_size, p):
    X, _, y = curved(2100, 40)
    X[:200], y[:150] = X[200:400], y[200:350]
    model = SVC(gamma=0.02, p=p, cache_size=cache_size)
    path, gram = fit_path(model, X, y, grid=[0.1, 1.0, 30.0]), rbf_kernel(X, gamma=0.02)
    for index, C in enumerate(path.grid):
        Reference(gram, y, C, p).confirm_model(path.estimator(index))


@pytest.mark.parametrize("p", [1, 1.5])
def test_linear_kernel_in_raw_units_reaches_the_optimum(p):
    X, _, y = curved(200)
    X = X * [1e4, 1.0, 30.0, 1e3] + [5e4, 0.0, 100.0, 1e9]
    model = SVC(kernel="linear", p=p, tol=1e-6).fit(X, y)
    slack = np.maximum(1.0 - y * model.decision_function(X), 0.0)
    objective = np.sum(model.coef_**2) / 2.0 + np.sum(slack**p)
    assert objective == pytest.approx(LinearSVC(p=p, tol=1e-9).fit(X, y).certificate_.dual, 2e-6)


@pytest.mark.parametrize(("n_rows", "p"), [(100, 1), (100, 2), (1500, 1)])
def test_polynomial_kernel_on_uncentred_columns_reaches_the_optimum(n_rows, p):
    X, _, y = curved(n_rows, 2)
    X = 2.0 * X + [8.0, 12.0]
    model = SVC(kernel="poly", gamma=1.0, coef0=1.0, p=p, tol=1e-4).fit(X, y)
    Reference(polynomial_kernel(X, gamma=1.0), y, 1.0, p).confirm_model(model)


def test_duplicate_rows_share_out_coefficients_that_are_not_a_dual_point():
    random = np.random.default_rng(0)
    X = random.normal(3.0, size=(1800, 2))
    y = np.sign(X[:, 0] - X[:, 1] + random.normal(size=len(X)))
    X, y = np.r_[X, X[:400]], np.r_[y, y[:400]]
    model = SVC(kernel="poly", degree=2, gamma=1.0, coef0=1.0, p=3, C=1e7).fit(X, y)
    coef, gram = model.dual_coef_[0], polynomial_kernel(model.support_vectors_, None, 2, 1.0)
    slack = np.maximum(1.0 - y * model.decision_function(X), 0.0)
    assert (coef * y[model.support_] < 0.0).any()
    objective = coef @ gram @ coef / 2.0 + 1e7 * np.sum(slack**3)
    assert objective == pytest.approx(model.certificate_.primal, rel=1e-9)


@pytest.mark.parametrize("p", [1, 2])
def test_a_huge_C_gives_the_hard_margin(p):
    X, _, y = curved(120)
    model = SVC(C=1e12, p=p, gamma=1.0).fit(X, y)
    Reference(rbf_kernel(X, gamma=1.0), y, 1e12, p).confirm_model(model)


def test_the_bound_is_for_the_intercept_as_rounded_at_a_distant_origin():
    X, y, _ = curved(80)
    far = 2.0**36
    model = SVR(gamma=0.3).fit(X, y + far)
    truth = Reference(rbf_kernel(X, gamma=0.3), (y + far) - far, 1.0, 1.0, 0.1)
    primal = truth.primal(truth.duals(model), model.intercept_[0] - far)
    assert model.certificate_.primal == pytest.approx(primal, rel=1e-12)


def test_a_hopeless_problem_ends_and_names_the_cause():
    X, _, y = curved(100, 3)
    with pytest.warns(ConvergenceWarning, match="Kernel values reach.*Scale the columns"):
        model = SVC(kernel="poly", gamma=1.0, degree=4).fit(1e3 * X + 1e4, y)
    assert not model.certificate_.converged
    assert model.fit_status_ == 1


@pytest.mark.parametrize("max_iter", [0, 1])
def test_a_spent_budget_warns_with_true_bounds(max_iter):
    X, y, _ = curved(600)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = SVR(C=100.0, gamma=0.3, max_iter=max_iter).fit(X, y)
    truth = Reference(rbf_kernel(X, gamma=0.3), y, 100.0, 1.0, 0.1)
    primal = truth.primal(truth.duals(model), model.intercept_[0])
    assert model.certificate_.primal == pytest.approx(primal)
    assert model.n_iter_ == max_iter


def with_one_negative_eigenvalue(X):
    values, vectors = np.linalg.eigh(rbf_kernel(X, gamma=0.3))
    values[0] = -1e-5
    return (vectors * values) @ vectors.T


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize(
    "spoil",
    [
        with_one_negative_eigenvalue,
        sigmoid_kernel,
        lambda X: -rbf_kernel(X),
        lambda X: rbf_kernel(X) + 0.01 * np.triu(np.ones(len(X)), 1),
    ],
)
def test_an_indefinite_kernel_is_never_certified(spoil, p):
    X, _, y = curved(80)
    for kernel, data in [("precomputed", spoil(X)), (lambda A, _: spoil(A), X)]:
        with pytest.warns(ConvergenceWarning, match="not positive semidefinite"):
            model = SVC(kernel=kernel, p=p, tol=0.5).fit(data, y)
        assert not model.certificate_.converged
        assert model.certificate_.dual == 0.0


def test_a_negative_coef0_is_not_certified():
    X, _, y = curved(80)
    with pytest.warns(ConvergenceWarning, match="coef0"):
        SVC(kernel="poly", coef0=-1.0).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("dtype", "dent", "C"), [(np.float32, 1e-5, 1e3), (np.float64, 5e-10, 1e6)]
)
def test_negative_eigenvalues_that_pass_for_rounding_are_charged(dtype, dent, C):
    X, _, y = curved(100, 2)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    dented = (X @ X.T - dent * np.eye(100)).astype(dtype)
    certificate = SVC(kernel="precomputed", C=C).fit(dented, y).certificate_
    assert certificate.dual <= LinearSVC(p=1, C=C, tol=1e-9).fit(X, y).certificate_.primal


def test_a_singular_kernel_rounded_to_float32_is_still_certified():
    X, _, y = curved(200)
    X = X.astype(np.float32)
    assert SVC(kernel="precomputed").fit(X @ X.T, y).certificate_.converged
