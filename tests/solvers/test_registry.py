"""Every solver, alone, reaches the optimum of every problem that it accepts."""

from functools import cache
from itertools import product

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.conic import minimum
from fixtures.kernel import Reference, curved
from fixtures.linear import signal
from sklearn.metrics.pairwise import pairwise_kernels

from marginfit.estimators.inputs import store
from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.design import Design
from marginfit.problem.kernel.functions import Kernel
from marginfit.problem.kernel.problem import KernelProblem
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.logistic import LogisticLoss
from marginfit.problem.losses.multinomial.loss import MultinomialLoss
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.problem.penalties.elastic_net import ElasticNetPenalty
from marginfit.problem.penalties.group import GroupPenalty
from marginfit.solvers import tuning
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel import registry as kernel_registry
from marginfit.solvers.kernel.solve import solve_kernel
from marginfit.solvers.linear import registry
from marginfit.solvers.linear.solve import solve
from marginfit.solvers.ranking import ranked

SHAPES = {"tall": (40, 5), "wide": (12, 20)}
LOSSES = ["hinge", "hinge^1.2", "hinge^3", "tube", "squares", "logistic", "softmax"]
# l1, l2 and bounds
PENALTIES = {
    "l2": (0.0, 1.0, None),
    "l1": (1.0, 0.0, None),
    "positive net": (0.5, 0.5, (0.0, np.inf)),
    "l1 in a box": (0.3, 0.0, (-0.1, 0.4)),
    "net away from zero": (0.5, 0.5, (0.05, 0.3)),
    "groups": (1.0, 0.0, None),
}
TOL = 1e-5


def state_loss(name, y):
    """A loss, and the same as a function of a CVXPY expression."""
    cost, signs = np.linspace(0.5, 1.5, len(y)), np.sign(y - np.median(y))
    if name.startswith("hinge"):
        p = float(name[6:] or 1)
        return PowerLoss.hinge(
            signs, cost, p
        ), lambda z: cost @ cp.pos(1 - cp.multiply(signs, z)) ** p
    if name == "tube":
        return PowerLoss.tube(y, 0.1, cost, 1), lambda z: cost @ cp.pos(cp.abs(y - z) - 0.1)
    if name == "squares":
        return PowerLoss.tube(y, 0.0, cost, 2), lambda z: cost @ (y - z) ** 2
    if name == "logistic":
        return LogisticLoss(signs, cost), lambda z: cost @ cp.logistic(-cp.multiply(signs, z))
    labels = y.argsort().argsort() * 3 // len(y)
    own = np.eye(3)[labels]
    return MultinomialLoss(
        labels, 3, cost
    ), lambda Z: cost @ (cp.log_sum_exp(Z, axis=1) - cp.sum(cp.multiply(own, Z), axis=1))


def group_labels(X):
    return np.arange(X.shape[1]) % (X.shape[1] // 3 + 2)


def candidates(problem):
    return [solver for solver in registry.SOLVERS if solver.accepts(problem)]


def state(shape, loss, penalty, storage):
    X, y = signal(*SHAPES[shape])
    loss, (l1, l2, interval) = state_loss(loss, y)[0], PENALTIES[penalty]
    factor = np.ones((X.shape[1] + 1, *loss.score_shape))
    factor[-1], bounds = 0.0, None
    if interval:
        bounds = np.array([end * np.ones_like(factor) for end in interval])
        bounds[0, -1], bounds[1, -1] = -np.inf, np.inf
    design = Design(store(storage(X), centre=True), True)
    if penalty == "groups":
        labels = np.append(group_labels(X), group_labels(X).max() + 1)
        thresholds = np.append(np.full(labels[-1], l1), 0.0)
        return LinearProblem.in_memory(design, loss, GroupPenalty(labels, thresholds, l2 * factor))
    return LinearProblem.in_memory(
        design, loss, ElasticNetPenalty(l1 * factor, l2 * factor, bounds)
    )


@cache
def optimum(shape, loss, penalty):
    X, y = signal(*SHAPES[shape])
    (loss, of_scores), (l1, l2, interval) = state_loss(loss, y), PENALTIES[penalty]
    w, b = cp.Variable((X.shape[1], *loss.score_shape)), cp.Variable((1, *loss.score_shape))
    goal = of_scores(X @ w + np.ones((len(y), 1)) @ b)
    size, labels = cp.sum(cp.abs(w)), group_labels(X)
    if penalty == "groups":
        size = sum(cp.norm(cp.vec(w[labels == label], order="C")) for label in set(labels))
    goal += l1 * size + l2 * cp.sum_squares(w) / 2
    return minimum(goal, [w >= interval[0], w <= min(interval[1], 1e3)] if interval else [])


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("case", list(product(SHAPES, LOSSES, PENALTIES)), ids="-".join)
def test_each_linear_solver_solves_what_it_accepts(monkeypatch, case, storage):
    monkeypatch.setattr(tuning, "WORTH_FLOAT32", 0.0)
    problem, best = state(*case, storage), optimum(*case)
    for solver in candidates(problem):
        certificate = solve(problem, TOL, Budget(1000), only=solver.name).certificate
        assert certificate.converged, solver.name
        assert certificate.dual <= best * (1 + 1e-8), solver.name
        assert certificate.primal >= best * (1 - 1e-7), solver.name


def test_those_problems_reach_every_linear_solver(monkeypatch):
    monkeypatch.setattr(tuning, "WORTH_FLOAT32", 0.0)
    cases = product(SHAPES, LOSSES, PENALTIES, [np.asarray, sp.csr_array])
    reached = {solver.name for case in cases for solver in candidates(state(*case))}
    reached.add("conjugate gradients, a sketch")  # which linear/test_sketch.py reaches
    reached.add("conjugate gradients, Schur complement")  # and tests/matrix/categorical
    reached.add("conjugate gradients, heavy columns")  # and the next test
    assert reached == {each.name for each in registry.SOLVERS}


@pytest.mark.parametrize("loss", ["squares", "logistic"])
def test_columns_that_are_scaled_by_a_prior(monkeypatch, loss):
    monkeypatch.setattr(Dense, "is_scaled_by_prior", True)
    case, name = (next(iter(SHAPES)), loss, "l2"), "conjugate gradients, heavy columns"
    certificate = solve(state(*case, np.asarray), TOL, Budget(1000), only=name).certificate
    assert certificate.converged
    assert certificate.dual <= optimum(*case) * (1 + 1e-8) <= certificate.primal * (1 + 1e-7)


@pytest.mark.parametrize("entries", [10**6, 60 * 25], ids=["Cholesky", "iterative"])
@pytest.mark.parametrize("name", ["rbf", "poly"])
@pytest.mark.parametrize("epsilon", [None, 0.1], ids=["hinge", "tube"])
@pytest.mark.parametrize("p", [1, 1.2, 2, 3])
def test_each_kernel_solver_solves_what_it_accepts(monkeypatch, p, epsilon, name, entries):
    monkeypatch.setattr(tuning, "KERNEL_NEWTON_ENTRIES", entries)
    monkeypatch.setattr(tuning, "KERNEL_FACTOR_ENTRIES", entries)
    (X, y, signs), cost = curved(60), np.linspace(1.0, 5.0, 60)
    y = signs if epsilon is None else y
    loss = PowerLoss.hinge(y, cost, p) if epsilon is None else PowerLoss.tube(y, epsilon, cost, p)
    given = {"gamma": 0.3, "degree": 2, "coef0": 1.0}
    problem = KernelProblem(Kernel(name, **given).matrix(X), np.arange(60), loss)
    gram = pairwise_kernels(X, metric=name, filter_params=True, **given)
    truth, solvers = Reference(gram, y, cost, p, epsilon), kernel_registry.SOLVERS
    assert all(solver.accepts(problem) for solver in solvers)
    for solver in solvers:
        found = solve_kernel(problem, TOL, Budget(1000), only=solver.name)
        assert found.certificate.solver == solver.name
        truth.confirm(found.duals, found.intercepts[0], found.certificate, TOL)


def test_a_stalled_solver_hands_over_to_a_more_robust_one(monkeypatch):
    problem = state("tall", "hinge", "l1", np.asarray)
    first, second, *_ = ranked(registry.SOLVERS, problem)
    monkeypatch.setattr(first, "run", lambda attempt: None)
    certificate = solve(problem, TOL, Budget(1000)).certificate
    assert certificate.converged
    assert second.robustness > first.robustness
    assert certificate.solver == second.describe(problem)


def test_asking_for_a_solver_that_does_not_apply_is_an_error():
    with pytest.raises(ValueError, match="No solver named 'SVD' accepts"):
        ranked(registry.SOLVERS, state("tall", "hinge", "l1", np.asarray), only="SVD")
