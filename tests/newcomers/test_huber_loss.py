"""A new loss is one class: it gets solvers, a certificate, paths and Dask with no other change."""

from dataclasses import dataclass, replace

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.conic import assert_certified, minimum
from fixtures.linear import signal

from marginfit import ElasticNet, fit_path
from marginfit.problem.block import Block
from marginfit.problem.losses.base import Expansion, Loss, RowLoss
from marginfit.problem.losses.curvature import DiagonalCurvature

DELTA = 0.7


@dataclass(frozen=True)
class HuberLoss(RowLoss):
    """Σ cᵢ h(yᵢ − zᵢ), where h(r) = r²/2 up to |r| = δ and is linear beyond."""

    targets: np.ndarray
    cost: np.ndarray
    delta: float

    def derivatives(self, scores):
        residuals = self.targets - scores
        slopes = residuals.clip(-self.delta, self.delta)
        value = self.cost @ (slopes * (residuals - slopes / 2))
        return value, self.cost * slopes, self.cost * (abs(residuals) <= self.delta)

    def dual_value(self, duals):
        return duals @ (self.targets - duals / (2 * self.cost))

    def dual_domain(self):
        return -self.delta * self.cost, self.delta * self.cost


@dataclass(frozen=True)
class HuberWithoutConjugate(Loss):
    """The least that a loss can offer. Its dual bound is a tangent."""

    targets: np.ndarray
    cost: np.ndarray
    delta: float

    def expand(self, scores):
        value, duals, curvature = HuberLoss.derivatives(self, scores)
        return Expansion(value, duals, DiagonalCurvature(curvature))


class HuberNet(ElasticNet):
    loss = HuberLoss

    def _problems(self, task):
        def with_loss(block, cost):
            return Block(block.design, self.loss(block.targets, cost, DELTA))

        ((rows, _),), (problem,) = task.centred_targets, super()._problems(task)
        return [replace(problem, rows=rows.map(with_loss, task.cost(1 / task.total_weight)))]


class TangentHuberNet(HuberNet):
    loss = HuberWithoutConjugate


def check(model, X, y):
    def objective(w, b):
        penalty = model.l1_ratio * cp.norm1(w) + (1 - model.l1_ratio) * cp.sum_squares(w) / 2
        return cp.sum(cp.huber(y - X @ w - b, DELTA)) / (2 * len(y)) + model.alpha * penalty

    value = objective(cp.Constant(model.coef_), model.intercept_).value
    best = minimum(objective(cp.Variable(X.shape[1]), cp.Variable()))
    assert_certified(model.certificate_, value, best, model.tol)


@pytest.mark.parametrize("kind", [HuberNet, TangentHuberNet])
@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(80, 6), (25, 60)])
@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_a_fit(kind, l1_ratio, shape, storage):
    X, y = signal(*shape)
    check(kind(0.05, l1_ratio=l1_ratio).fit(storage(X), y), X, y)


@pytest.mark.parametrize("kind", [HuberNet, TangentHuberNet])
def test_a_path(kind):
    X, y = signal(60, 12)
    path = fit_path(kind(l1_ratio=1.0), X, y, grid=6)
    assert not path.coef[0].any()
    assert path.coef[1].any()
    for index in range(len(path)):
        check(path.estimator(index), X, y)


@pytest.mark.parametrize("l1_ratio", [0.0, 1.0])
def test_on_dask(l1_ratio):
    X, y = signal(90, 5)
    blocks = da.from_array(X, (40, 5)), da.from_array(y, 40)
    check(HuberNet(0.05, l1_ratio=l1_ratio).fit(*blocks), X, y)
