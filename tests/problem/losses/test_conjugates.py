"""Fenchel and Young: f(z) + f*(u) ≥ u·z, with equality just where u is a subgradient at z."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax

from marginfit.problem.losses.logistic import LogisticLoss
from marginfit.problem.losses.multinomial.loss import MultinomialLoss
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.threads import using_cores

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


@pytest.mark.parametrize("n_rows", [1, 3, 4, 7, 30, 9003])
@pytest.mark.parametrize("margin", [0.0, 40.0, 600.0, -800.0])
@pytest.mark.parametrize("most_cost", [0.5, 5.0], ids=["one cost", "unequal costs"])
def test_the_logistic_loss_keeps_its_digits_at_any_margin(most_cost, margin, n_rows):
    rng = np.random.default_rng(0)
    cost, signs = rng.uniform(0.5, most_cost, n_rows), rng.choice([-1.0, 1.0], n_rows)
    margins, loss = margin + 2 * rng.normal(size=n_rows), LogisticLoss(signs, cost)
    with using_cores(2):
        alone = loss.value(signs * margins)
        value, duals, curvature = loss.derivatives(signs * margins)
    assert_allclose([alone, value], cost @ np.logaddexp(0, -margins), rtol=1e-13)
    assert_allclose(duals, signs * cost * expit(-margins), rtol=1e-13)
    assert_allclose(curvature, cost * expit(margins) * expit(-margins), rtol=1e-13)


@pytest.mark.parametrize("n_rows", [1, 63, 64, 65, 129, 3001])
@pytest.mark.parametrize("n_classes", [3, 11])
@pytest.mark.parametrize(("lead", "shift"), [(0.0, 0.0), (0.0, 1e12), (60.0, 0.0), (-900.0, 0.0)])
def test_the_multinomial_loss_keeps_its_digits_across_tiles(lead, shift, n_classes, n_rows):
    rng = np.random.default_rng(0)
    cost, labels = rng.uniform(0.1, 5.0, n_rows), rng.integers(n_classes, size=n_rows)
    is_own, loss = np.eye(n_classes, dtype=bool)[labels], MultinomialLoss(labels, n_classes, cost)
    Z = shift + lead * is_own + 2 * rng.normal(size=is_own.shape)
    with using_cores(2):
        alone = loss.value(Z)
        value, duals, shares = loss.derivatives(Z)
    log_odds = logsumexp(np.where(is_own, -np.inf, Z - Z[is_own][:, None]), axis=1)
    assert_allclose([alone, value], cost @ np.logaddexp(0, log_odds), rtol=1e-13)
    assert_allclose(shares, softmax(Z, axis=1), rtol=1e-13)
    assert_allclose(duals[is_own], cost * expit(log_odds), rtol=1e-13)
    assert_allclose(duals[~is_own], (-cost[:, None] * shares)[~is_own], rtol=1e-13)
