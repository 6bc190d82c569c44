"""A fit always ends, and its certificate tells the truth, however hard the problem."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel, sigmoid_kernel

from marginfit import SVC, SVR, LinearSVC, fit_path
from marginfit.matrix.gram.cache import Stored
from marginfit.matrix.gram.definiteness import indefiniteness
from marginfit.matrix.gram.matrix import KernelMatrix
from marginfit.problem.kernel import KernelProblem
from marginfit.problem.kernels import Kernel
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel.solve import solve_kernel


def in_float32(kernel, X, y, C, p):
    matrix = KernelMatrix.computed(kernel, X)
    loss = PowerLoss.hinge(y, np.full(len(y), C), p)
    return KernelProblem(replace(matrix, fast=matrix.exact.in_float32()), np.arange(len(y)), loss)


@pytest.mark.parametrize("p", [1.0, 1.5])
@pytest.mark.parametrize(
    ("kernel", "shift", "C", "tol"),
    [(Kernel("rbf", 0.3), 0.0, 300.0, 1e-9), (Kernel("poly", 1.0, 2, 1.0), 6.0, 1.0, 1e-5)],
)
def test_float32_tiles_that_are_too_coarse_leave_the_certificate_true(
    curved, reference, kernel, shift, C, tol, p
):
    X, _, y = curved(300)
    X += shift
    gram = rbf_kernel(X, gamma=0.3) if kernel.name == "rbf" else polynomial_kernel(X, X, 2, 1.0)
    problem, truth = in_float32(kernel, X, y, C, p), reference(gram, y, C, p)
    solution = solve_kernel(problem, tol, Budget(1000), None)
    truth.confirm(solution.duals, solution.intercept, solution.certificate, tol)
    rough = problem.fast_scores(solution.duals)
    blurred = solution.duals @ rough / 2.0 + problem.loss.value(rough + solution.intercept)
    assert abs(blurred / solution.certificate.primal - 1.0) > tol


@pytest.mark.parametrize("seed", range(4))
def test_the_judge_is_not_misled_by_any_pull_or_hint(curved, reference, seed):
    X, _, y = curved(200, seed=seed)
    random = np.random.default_rng(seed)
    duals = 3.0 * random.normal(size=200) * (random.random(200) < 0.3)
    problem = in_float32(Kernel("rbf", 0.3), X, y, 2.0, 1.0)
    solution = problem.judge(duals, 1e-4, "", hint=5.0 * random.normal())
    truth, certificate = reference(rbf_kernel(X, gamma=0.3), y, 2.0), solution.certificate
    assert not certificate.converged
    assert certificate.primal == pytest.approx(
        truth.primal(solution.duals, solution.intercept), 1e-13
    )
    assert certificate.dual <= max(truth.dual(solution.duals), 0.0)


@pytest.mark.parametrize("p", [1.0, 1.5])
@pytest.mark.parametrize("cache_size", [200, 25, 1])
def test_a_path_is_certified_whatever_it_can_store(curved, reference, cache_size, p):
    X, _, y = curved(2100, 40)
    X[:200], y[:150] = X[200:400], y[200:350]
    model = SVC(gamma=0.02, p=p, cache_size=cache_size)
    path, gram = fit_path(model, X, y, grid=[0.1, 1.0, 30.0]), rbf_kernel(X, gamma=0.02)
    for index, C in enumerate(path.grid):
        reference(gram, y, C, p).confirm_model(path.estimator(index))


@pytest.mark.parametrize("p", [1, 1.5])
def test_linear_kernel_in_raw_units_reaches_the_optimum(curved, p):
    X, _, y = curved(200)
    X = X * [1e4, 1.0, 30.0, 1e3] + [5e4, 0.0, 100.0, 1e9]
    model = SVC(kernel="linear", p=p, tol=1e-6).fit(X, y)
    slack = np.maximum(1.0 - y * model.decision_function(X), 0.0)
    objective = np.sum(model.coef_**2) / 2.0 + np.sum(slack**p)
    assert objective == pytest.approx(LinearSVC(p=p, tol=1e-9).fit(X, y).certificate_.dual, 2e-6)


@pytest.mark.parametrize(("n_rows", "p"), [(100, 1), (100, 2), (1500, 1)])
def test_polynomial_kernel_on_uncentred_columns_reaches_the_optimum(curved, reference, n_rows, p):
    X, _, y = curved(n_rows, 2)
    X = 2.0 * X + [8.0, 12.0]
    model = SVC(kernel="poly", gamma=1.0, coef0=1.0, p=p, tol=1e-4).fit(X, y)
    reference(polynomial_kernel(X, gamma=1.0), y, 1.0, p).confirm_model(model)
    assert "Newton" in model.certificate_.solver


@pytest.mark.parametrize("p", [1, 2])
def test_a_huge_C_gives_the_hard_margin(curved, reference, p):
    X, _, y = curved(120)
    model = SVC(C=1e12, p=p, gamma=1.0).fit(X, y)
    reference(rbf_kernel(X, gamma=1.0), y, 1e12, p).confirm_model(model)


def test_the_bound_is_for_the_intercept_as_rounded_at_a_distant_origin(curved, reference):
    X, y, _ = curved(80)
    far = 2.0**36
    model = SVR(gamma=0.3).fit(X, y + far)
    truth = reference(rbf_kernel(X, gamma=0.3), (y + far) - far, 1.0, 1.0, 0.1)
    primal = truth.primal(truth.pull(model), model.intercept_[0] - far)
    assert model.certificate_.primal == pytest.approx(primal, rel=1e-12)


def test_a_hopeless_problem_ends_and_names_the_cause(curved):
    X, _, y = curved(100, 3)
    with pytest.warns(ConvergenceWarning, match="Kernel values reach.*Scale the columns"):
        model = SVC(kernel="poly", gamma=1.0, degree=4).fit(1e3 * X + 1e4, y)
    assert not model.certificate_.converged
    assert model.fit_status_ == 1


@pytest.mark.parametrize("max_iter", [0, 1])
def test_a_spent_budget_warns_with_true_bounds(curved, reference, max_iter):
    X, y, _ = curved(600)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = SVR(C=100.0, gamma=0.3, max_iter=max_iter).fit(X, y)
    truth = reference(rbf_kernel(X, gamma=0.3), y, 100.0, 1.0, 0.1)
    primal = truth.primal(truth.pull(model), model.intercept_[0])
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
def test_an_indefinite_kernel_is_never_certified(curved, spoil, p):
    X, _, y = curved(80)
    for kernel, data in [("precomputed", spoil(X)), (lambda A, _: spoil(A), X)]:
        with pytest.warns(ConvergenceWarning, match="not positive semidefinite"):
            model = SVC(kernel=kernel, p=p, tol=0.5).fit(data, y)
        assert not model.certificate_.converged
        assert model.certificate_.dual == 0.0


def test_a_negative_coef0_is_not_certified(curved):
    X, _, y = curved(80)
    with pytest.warns(ConvergenceWarning, match="coef0"):
        SVC(kernel="poly", coef0=-1.0).fit(X, y)


def test_a_negative_direction_across_a_large_matrix_is_found(curved):
    gram = rbf_kernel(curved(2600, 30)[0], gamma=0.3)
    assert indefiniteness(Stored(gram), gram.diagonal(), 2e-16) < 1e-12
    gram[0, 1] = gram[1, 0] = 1.5
    assert indefiniteness(Stored(gram), gram.diagonal(), 2e-16) == np.inf


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("dtype", "dent", "C"), [(np.float32, 1e-5, 1e3), (np.float64, 5e-10, 1e6)]
)
def test_negative_eigenvalues_that_pass_for_rounding_are_charged(curved, dtype, dent, C):
    X, _, y = curved(100, 2)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    dented = (X @ X.T - dent * np.eye(100)).astype(dtype)
    certificate = SVC(kernel="precomputed", C=C).fit(dented, y).certificate_
    assert certificate.dual <= LinearSVC(p=1, C=C, tol=1e-9).fit(X, y).certificate_.primal


def test_a_singular_kernel_rounded_to_float32_is_still_certified(curved):
    X, _, y = curved(200)
    X = X.astype(np.float32)
    assert SVC(kernel="precomputed").fit(X @ X.T, y).certificate_.converged
