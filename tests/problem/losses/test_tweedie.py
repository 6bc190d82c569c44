"""The Tweedie loss against its textbook formula in high precision."""

import mpmath as mp
import numpy as np
import pytest

from marginfit.problem.block import intercept_only
from marginfit.problem.intercept import best_tweedie_constant
from marginfit.problem.losses.tweedie import TweedieLoss

POWERS = [1.0, 1.000001, 1.2, 1.5, 1.999999, 2.0]


def half_deviance(power, y, z):
    y, a, b = mp.mpf(y), 1 - mp.mpf(power), 2 - mp.mpf(power)
    if power == 1:
        return mp.exp(z) - y + (y * (mp.log(y) - z) if y else 0)
    if power == 2:
        return z - mp.log(y) + y * mp.exp(-z) - 1
    return y**b / (a * b) - y * mp.exp(a * z) / a + mp.exp(b * z) / b


@pytest.mark.parametrize("power", POWERS)
@pytest.mark.parametrize("y", [0.0, 1e-6, 3.0, 1e12])
def test_derivatives_and_the_fenchel_young_equality(power, y):
    y = y or float(power == 2.0)
    loss = TweedieLoss.of(np.array([y]), np.array([0.7]), power, np.array([0.25]))
    for u in (-20.0, -1.0, -0.02, 1e-4, 0.04, 5.0):
        z = np.log(y or 1.0) - 0.25 + u
        value, duals, curvature = loss.derivatives(np.array([z]))
        with mp.workdps(60):
            exact = mp.diffs(lambda t: 0.7 * half_deviance(power, y, t + 0.25), mp.mpf(z), 2)
            expected = [float(each) for each in exact]
        np.testing.assert_allclose([value, -duals[0], curvature[0]], expected, rtol=1e-9)
        centred = loss.measured_from(z - u)
        assert centred.dual_value(duals) == pytest.approx(value + duals[0] * u, rel=1e-7, abs=0)
        assert np.array_equal(loss.clip(duals), duals)


@pytest.mark.parametrize("power", POWERS)
def test_the_best_constant_balances_the_dual_variables(power):
    rng = np.random.default_rng(0)
    y = 1e9 * (rng.poisson(1.0, 50) + (power == 2.0))
    loss = TweedieLoss.of(y, rng.random(50), power, 40.0 + 3.0 * rng.normal(size=50))
    duals = loss.expand(np.full(50, best_tweedie_constant(intercept_only(loss)))).duals
    assert abs(duals.sum()) <= 1e-12 * np.abs(duals).sum()
