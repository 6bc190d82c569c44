"""Fenchel and Young: f(z) + f*(u) ≥ u·z, with equality just where u is a subgradient at z."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from marginfit.problem.losses.logistic import LogisticLoss
from marginfit.problem.losses.multinomial.loss import MultinomialLoss
from marginfit.problem.losses.power.loss import PowerLoss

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
def test_a_loss_and_its_conjugate_meet_at_its_duals(kind, p, rng):
    loss, z, value = draw_loss(kind, p, rng)
    duals = loss.expand(z).duals
    assert_allclose(loss.value(z), value, rtol=1e-13)
    assert_allclose(loss.clip(duals), duals, rtol=1e-13)
    assert_allclose(loss.dual_value(duals) - np.vdot(duals, z), value, rtol=1e-11)


@each_loss
@seeded
@given(p=exponents, rng=generators)
def test_any_clipped_duals_bounds_the_loss_from_below(kind, p, rng):
    loss, z, value = draw_loss(kind, p, rng)
    duals = loss.clip(loss.expand(z).duals + rng.normal(size=z.shape))
    assert loss.dual_value(duals) - np.vdot(duals, z) <= value


@each_loss
@pytest.mark.parametrize("p", [1.3, 1.5, 2.0, 3.7])
def test_curvature_is_the_slope_of_the_duals(kind, p):
    rng = np.random.default_rng(0)
    loss, z, _ = draw_loss(kind, p, rng)
    step = 1e-6 * rng.normal(size=z.shape)
    fall = (loss.expand(z - step).duals - loss.expand(z + step).duals) / 2
    assert_allclose(loss.expand(z).curvature.apply(step), fall, rtol=1e-5, atol=1e-13)


@pytest.mark.parametrize("kind", ["hinge", "tube"])
@seeded
@given(p=exponents, rng=generators, sigma=st.sampled_from([0.1, 1.0, 30.0]))
def test_the_envelopes_duals_are_a_subgradient_at_its_prox(kind, p, rng, sigma):
    loss, z, _ = draw_loss(kind, p, rng)
    multipliers = loss.clip(rng.normal(size=N))
    duals = loss.envelope(sigma, multipliers / (sigma * loss.cost)).expand(z).duals
    nearest = z + (duals - multipliers) / (sigma * loss.cost)
    assert_allclose(loss.dual_value(duals) - duals @ nearest, loss.value(nearest), atol=1e-9)
