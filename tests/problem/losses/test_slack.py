"""The hand-written elementary functions and the prox, against NumPy and a root finder."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose
from scipy.optimize import brentq

from marginfit.problem.losses import slack as slack_helpers
from marginfit.runtime import elementary
from marginfit.runtime.arrays import EPSILON


def for_python(helper):
    """Only compiled code can call a helper."""
    return njit(lambda *arguments: helper(*arguments))


exp, log, log1p = map(for_python, (elementary.exp, elementary.log, elementary.log1p))
power, prox = for_python(elementary.power), for_python(slack_helpers.prox)
marginal, slack_at = for_python(slack_helpers.marginal), for_python(slack_helpers.slack_at)

TINY_TO_HUGE = np.geomspace(1e-300, 1e300, 2001)
NEAR_ZERO = np.geomspace(1e-20, 0.999, 500)


@pytest.mark.parametrize(
    ("ours", "exact", "points"),
    [
        (exp, np.exp, np.r_[np.linspace(-708.0, 709.0, 2001), NEAR_ZERO, -NEAR_ZERO]),
        (log, np.log, np.r_[TINY_TO_HUGE, 1.0 + NEAR_ZERO, 1.0 - NEAR_ZERO]),
        (log1p, np.log1p, np.r_[TINY_TO_HUGE, NEAR_ZERO, -NEAR_ZERO]),
    ],
)
def test_accurate_to_a_few_units_in_the_last_place(ours, exact, points):
    assert_allclose([ours(x) for x in points], exact(points), rtol=4 * EPSILON)


def test_the_ends_of_the_range():
    assert exp(-1e4) == exp(-np.inf) == 0.0
    assert exp(710.0) == np.inf
    assert 0.0 * log(0.0) == 0.0
    assert power(0.0, 0.01) == 0.0
    assert slack_at(1e6, 1.001) == np.inf


@pytest.mark.parametrize("p", [1.01, 1.3, 1.5, 2.0, 3.0, 10.0])
def test_marginal_and_its_inverse(p):
    for slack in np.geomspace(1e-6, 1e6, 25):
        assert_allclose(marginal(slack, p), slack ** (p - 1.0), rtol=1e-13)
        assert_allclose(slack_at(slack ** (p - 1.0), p), slack, rtol=1e-12)


@pytest.mark.parametrize("p", [1.01, 1.1, 1.5, 1.7, 2.0, 3.0, 10.0])
@pytest.mark.parametrize("k", [1e-6, 1.0, 1e2])
@pytest.mark.parametrize("v", [0.5, 3.0, 1e6])
def test_prox_is_the_root(v, k, p):
    def excess(t):
        return np.logaddexp(t, np.log(k) + (p - 1.0) * t) - np.log(v)

    root = np.exp(brentq(excess, -700.0, 20.0, xtol=1e-15))
    assert_allclose(prox(v, k, p), (root, k * root ** (p - 1.0)), rtol=1e-11)


def test_prox_at_p_1_is_a_soft_threshold():
    assert prox(3.0, 1.0, 1.0) == (2.0, 1.0)
    assert prox(0.5, 1.0, 1.0) == (0.0, 0.5)
