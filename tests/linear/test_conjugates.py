"""Fenchel and Young: f(z) + f*(u) ≥ u·z, with equality just where u is a subgradient at z."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from marginfit.problem.losses.logistic import LogisticLoss
from marginfit.problem.losses.multinomial import MultinomialLoss
from marginfit.problem.losses.power.envelope import Envelope
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.problem.penalties.elastic_net import Penalty

N = 25
seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)
generators = st.integers(0, 10**6).map(np.random.default_rng)
exponents = st.sampled_from([1.0, 1.01, 1.5, 2.0, 3.0]) | st.floats(1.01, 10.0)
each_loss = pytest.mark.parametrize("kind", ["hinge", "tube", "logistic", "multinomial"])


def draw_loss(kind, p, rng):
    """A loss, some scores, and its value there by the textbook formula."""
    cost, signs, z = rng.uniform(0.1, 5.0, N), rng.choice([-1.0, 1.0], N), 2 * rng.normal(size=N)
    if kind == "hinge":
        return PowerLoss.hinge(signs, cost, p), z, cost @ np.maximum(1 - signs * z, 0) ** p
    if kind == "tube":
        y, epsilon = rng.normal(size=N), rng.choice([0.0, 0.5])
        return PowerLoss.tube(y, epsilon, cost, p), z, cost @ (abs(y - z) - epsilon).clip(0) ** p
    if kind == "logistic":
        return LogisticLoss(signs, cost), z, cost @ np.logaddexp(0, -signs * z)
    labels, Z = rng.integers(4, size=N), 2 * rng.normal(size=(N, 4))
    return MultinomialLoss(labels, 4, cost), Z, cost @ (logsumexp(Z, 1) - Z[np.arange(N), labels])


@each_loss
@seeded
@given(p=exponents, rng=generators)
def test_a_loss_and_its_conjugate_meet_at_its_pull(kind, p, rng):
    loss, z, value = draw_loss(kind, p, rng)
    pull = loss.expand(z).pull
    assert_allclose(loss.value(z), value, rtol=1e-13)
    assert_allclose(loss.clip(pull), pull, rtol=1e-13)
    assert_allclose(loss.dual_value(pull) - np.vdot(pull, z), value, rtol=1e-11)


@each_loss
@seeded
@given(p=exponents, rng=generators)
def test_any_clipped_pull_bounds_the_loss_from_below(kind, p, rng):
    loss, z, value = draw_loss(kind, p, rng)
    pull = loss.clip(loss.expand(z).pull + rng.normal(size=z.shape))
    assert loss.dual_value(pull) - np.vdot(pull, z) <= value


@each_loss
@pytest.mark.parametrize("p", [1.3, 1.5, 2.0, 3.7])
def test_curvature_is_the_slope_of_the_pull(kind, p):
    rng = np.random.default_rng(0)
    loss, z, _ = draw_loss(kind, p, rng)
    step = 1e-6 * rng.normal(size=z.shape)
    fall = (loss.expand(z - step).pull - loss.expand(z + step).pull) / 2
    assert_allclose(loss.expand(z).curvature.apply(step), fall, rtol=1e-5, atol=1e-13)


@pytest.mark.parametrize("kind", ["hinge", "tube"])
@seeded
@given(p=exponents, rng=generators, stiffness=st.sampled_from([0.1, 1.0, 30.0]))
def test_the_envelopes_pull_is_a_subgradient_at_its_prox(kind, p, rng, stiffness):
    loss, z, _ = draw_loss(kind, p, rng)
    multipliers = loss.clip(rng.normal(size=N))
    pull = Envelope.around(loss, multipliers, stiffness).expand(z).pull
    nearest = z + (pull - multipliers) / (stiffness * loss.cost)
    assert_allclose(loss.dual_value(pull) - pull @ nearest, loss.value(nearest), atol=1e-9)


@pytest.mark.parametrize(("l1", "l2"), [(0.0, 2.0), (1.5, 0.0), (1.5, 2.0)])
@seeded
@given(rng=generators, positive=st.booleans())
def test_a_penalty_and_its_conjugate_meet_at_a_subgradient(l1, l2, rng, positive):
    factor = rng.uniform(0.2, 3.0, N)
    penalty = Penalty.of(l1, l2, factor, np.full(N, positive))
    w = penalty.clip(rng.normal(size=N) * rng.integers(2, size=N))
    inside = rng.uniform(-1.0, 1.0, N) * l1 - positive * rng.uniform(0.0, 9.0, N)
    u = factor * np.where(w == 0.0, inside, l1 * np.sign(w) + l2 * w)
    scale, conjugate = penalty.conjugate(u, w, np.ones(N), 0.0)
    assert_allclose(scale, 1.0, rtol=1e-15)
    assert_allclose(penalty.value(w), factor @ (l1 * abs(w) + l2 * w**2 / 2), rtol=1e-13)
    assert_allclose(penalty.value(w) + conjugate, u @ w, rtol=1e-13)


@seeded
@given(rng=generators)
def test_pure_l1_scales_a_point_just_into_its_box(rng):
    factor, u = rng.uniform(0.2, 3.0, N), 10.0 * rng.normal(size=N)
    penalty = Penalty.of(1.0, 0.0, factor, np.zeros(N, bool))
    scale, conjugate = penalty.conjugate(u, np.zeros(N), np.ones(N), 0.0)
    assert_allclose((scale * abs(u) / factor).max(), 1.0, rtol=1e-14)
    assert_array_equal(conjugate, 0.0)
