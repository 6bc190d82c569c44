"""The group penalty against the definitions of a prox and a conjugate."""

import cvxpy as cp
import numpy as np
import pytest
from fixtures.conic import minimum
from numpy.testing import assert_allclose

from marginfit.problem.penalties.group import GroupPenalty

LABELS, L1 = np.array([2, 0, 1, 0, 2, 2]), np.array([1.5, 0.4, 9.0])
RANDOM = np.random.default_rng(0)
U, W = 2.0 * RANDOM.normal(size=(2, 6, 2))


def norms(v):
    return sum(L1[g] * cp.norm(v[g == LABELS], "fro") for g in range(3))


def test_the_prox_minimises_its_objective():
    v, penalty = cp.Variable(W.shape), GroupPenalty(LABELS, L1, np.zeros(W.shape))
    minimum(norms(v) + cp.sum_squares(v - W) / (2 * 0.8))
    found = penalty.prox(W, np.full(W.shape, 0.8))
    assert_allclose(found, v.value, atol=1e-4)
    assert 0 < np.count_nonzero(found) < W.size


def test_the_conjugate_is_a_supremum():
    v, penalty = cp.Variable(W.shape), GroupPenalty(LABELS, L1, np.full(W.shape, 0.7))
    best = -minimum(norms(v) + 0.35 * cp.sum_squares(v) - cp.sum(cp.multiply(U, v)))
    assert penalty.conjugate(U, W, np.ones(6), 0.0) == pytest.approx((1.0, best), rel=1e-7)


def test_without_l2_the_correlations_are_scaled_onto_the_thresholds():
    penalty = GroupPenalty(LABELS, L1, np.zeros(W.shape))
    largest = max(np.linalg.norm(U[g == LABELS]) / L1[g] for g in range(3))
    assert penalty.dual_norm(U) == pytest.approx(largest)
    assert penalty.conjugate(U, W, np.ones(6), 0.0) == pytest.approx((1.0 / largest, 0.0))


def test_the_rounding_of_a_huge_column_does_not_excuse_a_small_one():
    penalty = GroupPenalty(np.zeros(2, np.intp), np.ones(1), np.zeros(2))
    scale, _ = penalty.conjugate(np.array([0.0, 2.0]), np.zeros(2), np.array([1e18, 1.0]), 1e-16)
    assert scale == pytest.approx(0.5)


@pytest.mark.parametrize("l2", [0.0, 0.7])
@pytest.mark.parametrize("rounding", [0.01, 0.3, 5.0])
def test_rounding_never_breaks_fenchels_inequality_at_the_weights(l2, rounding):
    penalty, u = GroupPenalty(LABELS, L1, np.full(W.shape, l2)), 4.0 * W
    scale, conjugate = penalty.conjugate(u, W, np.ones(6), rounding)
    assert penalty.value(W) + conjugate >= scale * np.vdot(u, W)
