"""Kernel values in float32 speed the solvers up, and never enter the bounds."""

from dataclasses import replace

import numpy as np
import pytest
from fixtures.kernel import Reference, curved
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from marginfit.problem.bounds import Bounds
from marginfit.problem.kernel.functions import Kernel
from marginfit.problem.kernel.problem import KernelProblem
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel.solve import solve_kernel


def in_float32(kernel, X, y, C, p):
    matrix = kernel.matrix(X)
    loss = PowerLoss.hinge(y, np.full(len(y), C), p)
    return KernelProblem(replace(matrix, fast=matrix.exact.in_float32()), np.arange(len(y)), loss)


@pytest.mark.parametrize("p", [1.0, 1.5])
@pytest.mark.parametrize(
    ("kernel", "shift", "C", "tol"),
    [(Kernel("rbf", 0.3), 0.0, 300.0, 1e-9), (Kernel("poly", 1.0, 2, 1.0), 6.0, 1.0, 1e-5)],
)
def test_float32_tiles_that_are_too_coarse_leave_the_certificate_true(kernel, shift, C, tol, p):
    X, _, y = curved(300)
    X += shift
    gram = rbf_kernel(X, gamma=0.3) if kernel.name == "rbf" else polynomial_kernel(X, X, 2, 1.0)
    problem, truth = in_float32(kernel, X, y, C, p), Reference(gram, y, C, p)
    solution = solve_kernel(problem, tol, Budget(1000))
    truth.confirm(solution.duals, solution.intercepts[0], solution.certificate, tol)
    rough = problem.fast_scores(solution.duals)
    rounded = solution.duals @ rough / 2.0 + problem.loss.value(rough + solution.intercepts[0])
    assert abs(rounded / solution.certificate.primal - 1.0) > tol


@pytest.mark.parametrize("seed", range(4))
def test_the_bounds_are_true_for_any_coefficients_and_intercept(seed):
    X, _, y = curved(200, seed=seed)
    random = np.random.default_rng(seed)
    duals = 3.0 * random.normal(size=200) * (random.random(200) < 0.3)
    problem = in_float32(Kernel("rbf", 0.3), X, y, 2.0, 1.0)
    bounds = Bounds(problem, 1e-4)
    bounds.offer_primal(np.append(duals, 5.0 * random.normal()))
    solution = problem.solution(bounds, "")
    truth, certificate = Reference(rbf_kernel(X, gamma=0.3), y, 2.0), solution.certificate
    assert not certificate.converged
    assert certificate.primal == pytest.approx(
        truth.primal(solution.duals, solution.intercepts[0]), 1e-13
    )
    assert certificate.dual <= max(truth.dual(solution.duals), 0.0)
