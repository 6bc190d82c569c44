"""Small problems, and their objectives and optima computed without marginfit."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp


@dataclass
class Reference:
    """An SVM on a Gram matrix: a hinge on labels ±1, or a tube if there is an ``epsilon``."""

    gram: np.ndarray
    y: np.ndarray
    cost: np.ndarray | float
    p: float = 1.0
    epsilon: float | None = None

    def slack(self, scores):
        if self.epsilon is None:
            return np.maximum(1.0 - self.y * scores, 0.0)
        return np.maximum(np.abs(self.y - scores) - self.epsilon, 0.0)

    def pull(self, model):
        pull, coef = np.zeros(len(self.y)), model.dual_coef_
        pull[model.support_] = (coef.toarray() if sp.issparse(coef) else coef)[0]
        return pull

    def primal(self, pull, intercept):
        scores = self.gram @ pull
        return pull @ scores / 2.0 + np.sum(self.cost * self.slack(scores + intercept) ** self.p)

    def dual(self, pull):
        size, p = np.abs(pull), self.p
        assert abs(pull.sum()) <= 1e-10 * size.sum()
        assert p > 1.0 or (size <= self.cost).all()
        assert self.epsilon is not None or (pull * self.y >= 0.0).all()
        value = pull @ self.y - (self.epsilon or 0.0) * size.sum() - pull @ self.gram @ pull / 2.0
        if p > 1.0:
            value -= np.sum((p - 1.0) * self.cost * (size / (self.cost * p)) ** (p / (p - 1.0)))
        return value

    def optimum(self):
        """The objective of a conic solver's answer, so never below the true optimum."""
        values, vectors = np.linalg.eigh(self.gram)
        used = values > 1e-14 * values[-1]
        features = vectors[:, used] * np.sqrt(values[used])
        w, b, slack = cp.Variable(used.sum()), cp.Variable(), cp.Variable(len(self.y), nonneg=True)
        scores = features @ w + b
        if self.epsilon is None:
            holds = cp.multiply(self.y, scores) >= 1.0 - slack
        else:
            holds = cp.abs(self.y - scores) <= self.epsilon + slack
        loss = cp.sum(cp.multiply(self.cost, cp.power(slack, self.p)))
        cp.Problem(cp.Minimize(cp.sum_squares(w) / 2.0 + loss), [holds]).solve(cp.CLARABEL)
        return w.value @ w.value / 2.0 + np.sum(self.cost * self.slack(scores.value) ** self.p)

    def confirm(self, pull, intercept, certificate, tol):
        """Both bounds are what float64 makes of the coefficients, and they are within ``tol``."""
        primal, dual = self.primal(pull, intercept), self.dual(pull)
        assert certificate.converged
        assert certificate.primal == pytest.approx(primal, rel=max(1e-11, tol / 100.0))
        assert certificate.dual <= dual * (1.0 + 1e-12)
        assert primal - dual <= 1.01 * tol * primal

    def confirm_model(self, model):
        self.confirm(self.pull(model), model.intercept_[0], model.certificate_, model.tol)


@pytest.fixture
def reference():
    return Reference


@pytest.fixture
def curved():
    """Makes rows, a noisy target that is not linear in them, and its signs as labels."""

    def make(n_rows, n_columns=4, seed=0):
        random = np.random.default_rng(seed)
        X = random.normal(size=(n_rows, n_columns))
        target = np.sin(2.0 * X[:, 0]) + X[:, 1] ** 2 - 0.8 + 0.4 * random.normal(size=n_rows)
        return X, target, np.where(target > 0.0, 1.0, -1.0)

    return make
