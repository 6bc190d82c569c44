"""A new Gram matrix is one class: every kernel machine fits on it with no other change."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from fixtures.kernel import curved

from marginfit import SVC, SVR, NuSVC, NuSVR, OneClassSVM, fit_path
from marginfit.matrix.gram.base import Gram, Rounding
from marginfit.matrix.gram.matrix import KernelMatrix

X, TARGET, LABELS = curved(90)
# Random Fourier features, and a constant one that keeps the rows away from the origin.
WAVES = np.random.default_rng(1).normal(size=(5, 40))
FEATURES = np.column_stack([np.cos(X @ WAVES[1:] + WAVES[0]) / 5.0, np.ones(len(X))])
MACHINES = [
    SVC(C=3.0),
    SVC(C=3.0, p=1.5),
    SVR(C=2.0),
    SVR(C=2.0, p=3),
    NuSVC(nu=0.6),
    NuSVR(nu=0.4, C=2.0),
    OneClassSVM(nu=0.3),
]


class LowRank(Gram):
    """ZZᵀ, which is never formed, from a copy of Z that is rounded to ``dtype``."""

    def __init__(self, features, dtype):
        self._features = features.astype(dtype).astype(np.float64)
        self._unit = float(np.finfo(dtype).eps) / 2.0

    def block(self, sources, targets):
        return (self._features[targets] @ self._features[sources].T).T  # in Fortran order

    def apply(self, sources, weights, targets):
        return self._features[targets] @ (weights @ self._features[sources])

    @property
    def rounding(self):
        n_rows, rank = self._features.shape
        of_sums = (n_rows + rank) * 2.0**-53 / self._unit
        size = np.linalg.norm(self._features, axis=1)
        return Rounding(size, np.full(n_rows, 2.0 + of_sums), self._unit)


def on_low_rank_gram(model, fast_dtype=None):
    """It is to be fitted to an identity matrix, which only gives the number of rows."""

    class OnLowRank(type(model)):
        def _prepare(self, *data):
            fast = fast_dtype and LowRank(FEATURES, fast_dtype)
            matrix = KernelMatrix.of(LowRank(FEATURES, np.float64), fast)
            return replace(super()._prepare(*data), matrix=matrix)

    return OnLowRank(**model.get_params() | {"kernel": "precomputed", "tol": 1e-8})


def conic_optimum(model):
    """The objective, and the weights on the features."""
    w, intercept, level = cp.Variable(FEATURES.shape[1]), cp.Variable(), cp.Variable()
    margins = cp.multiply(LABELS, FEATURES @ w + intercept)
    errors = cp.abs(TARGET - FEATURES @ w - intercept)
    if isinstance(model, OneClassSVM):
        loss = cp.sum(cp.pos(level - FEATURES @ w) - model.nu * level)
    elif isinstance(model, NuSVC):
        loss = cp.sum(cp.pos(level - margins) - model.nu * level)
    elif isinstance(model, NuSVR):
        loss = model.C * cp.sum(cp.pos(errors - level) + model.nu * level)
    elif isinstance(model, SVC):
        loss = model.C * cp.sum(cp.pos(1.0 - margins) ** model.p)
    else:
        loss = model.C * cp.sum(cp.pos(errors - model.epsilon) ** model.p)
    value = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2.0 + loss)).solve(cp.CLARABEL)
    return value, w.value / level.value if isinstance(model, NuSVC) else w.value


def assert_optimal(model):
    optimum, weights = conic_optimum(model)
    assert model.certificate_.converged
    assert model.certificate_.dual == pytest.approx(optimum, rel=1e-6)
    assert model.certificate_.primal == pytest.approx(optimum, rel=1e-6)
    found = model.dual_coef_[0] @ FEATURES[model.support_]
    assert found == pytest.approx(weights, abs=2e-3 * np.abs(weights).max())


@pytest.mark.parametrize("fast_dtype", [None, np.float16])
@pytest.mark.parametrize("model", MACHINES, ids=repr)
def test_a_fit(model, fast_dtype):
    y = LABELS if hasattr(model, "class_weight") else TARGET
    assert_optimal(on_low_rank_gram(model, fast_dtype).fit(np.eye(len(y)), y))


def test_a_path():
    path = fit_path(on_low_rank_gram(SVC()), np.eye(len(X)), LABELS, grid=[0.3, 1.0, 3.0])
    for index in range(len(path)):
        assert_optimal(path.estimator(index))


def test_fast_sums_are_trusted_only_as_far_as_their_own_rounding():
    matrix = KernelMatrix.of(LowRank(FEATURES, np.float64), LowRank(FEATURES, np.float16))
    rows = np.arange(len(X))
    sums, bound = matrix.fast_sums(rows, TARGET, rows)
    errors = np.abs(sums - FEATURES @ (TARGET @ FEATURES))
    assert errors.max() > 1e-4
    assert (errors <= bound).all()
