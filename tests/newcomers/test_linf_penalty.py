"""A new penalty is one class: it gets a solver, a certificate, paths and Dask as it is."""

from dataclasses import dataclass, replace

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from fixtures.conic import assert_certified, minimum
from fixtures.linear import two_classes

from marginfit import Lasso, LinearSVC, LogisticRegression, fit_path
from marginfit.problem.penalties.base import Penalty


@dataclass(frozen=True)
class MaxNorm(Penalty):
    """strength · max |wⱼ|, over all weights but the last, which is the intercept."""

    strength: float
    l2: np.ndarray

    @property
    def free_columns(self):
        return np.array([len(self.l2) - 1])

    def value(self, weights):
        return self.strength * abs(weights[:-1]).max()

    def prox(self, weights, steps):
        """Cut the weights off at the level above which they sum to step · strength."""
        sizes = np.sort(abs(weights[:-1]))[::-1]
        levels = (sizes.cumsum() - steps[0] * self.strength) / np.arange(1, len(sizes) + 1)
        level = max(levels.max(), 0.0)
        return np.append(weights[:-1].clip(-level, level), weights[-1])

    def dual_norm(self, correlations):
        return abs(correlations[:-1]).sum() / self.strength

    def conjugate(self, correlations, weights, norms, rounding):
        scale = 1.0 / max(self.dual_norm(correlations), 1.0)
        return scale, scale * abs(correlations[-1] * weights[-1])

    def scaled(self, factor):
        return replace(self, strength=factor * self.strength)


class WithMaxNorm:
    def _problems(self, task):
        penalty = MaxNorm(getattr(self, "alpha", None) or 1.0, np.zeros(task.design.n_columns))
        return [replace(problem, penalty=penalty) for problem in super()._problems(task)]


class Squares(WithMaxNorm, Lasso):
    def objective(self, y, z, w):
        return cp.sum_squares(y - z) / (2 * len(y)) + self.alpha * cp.norm_inf(w)


class Logistic(WithMaxNorm, LogisticRegression):
    def objective(self, y, z, w):
        return self.C * cp.sum(cp.logistic(cp.multiply(1 - 2 * y, z))) + cp.norm_inf(w)


class Hinge(WithMaxNorm, LinearSVC):
    def objective(self, y, z, w):
        return self.C * cp.sum(cp.pos(1 + cp.multiply(1 - 2 * y, z))) + cp.norm_inf(w)


def check(model, X, y):
    w, b = cp.Constant(model.coef_.ravel()), np.ravel(model.intercept_)[0]
    value, w = model.objective(y, X @ w + b, w).value, cp.Variable(X.shape[1])
    best = minimum(model.objective(y, X @ w + cp.Variable(), w))
    assert_certified(model.certificate_, value, best, model.tol)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(80, 6), (25, 40)])
@pytest.mark.parametrize("model", [Squares(0.1), Logistic(C=0.2), Hinge(C=0.2, p=1)], ids=repr)
def test_a_fit(model, shape, storage):
    X, y = two_classes(*shape)
    check(model.fit(storage(X), y), X, y)


@pytest.mark.parametrize("model", [Squares(), Logistic()], ids=repr)
def test_a_path(model):
    X, y = two_classes(60, 8)
    path = fit_path(model, X, y, grid=6)
    assert not path.coef[0].any()
    assert path.coef[1].any()
    for index in range(len(path)):
        check(path.estimator(index), X, y)


@pytest.mark.parametrize("model", [Squares(0.1), Logistic(C=0.2)], ids=repr)
def test_on_dask(model):
    X, y = two_classes(90, 5)
    check(model.fit(da.from_array(X, (40, 5)), da.from_array(y, 40)), X, y)
