"""The elastic net within bounds, against Fenchel and Young's equality and a search on a grid."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from marginfit.problem.penalties.elastic_net import ElasticNetPenalty

N = 25
seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)
generators = st.integers(0, 10**6).map(np.random.default_rng)
intervals = st.sampled_from([None, (0, np.inf), (-np.inf, 0.5), (-1, 2), (0.5, 1), (-3, -1)])
each_mix = pytest.mark.parametrize(("l1", "l2"), [(0.0, 2.0), (1.5, 0.0), (1.5, 2.0)])


def draw(l1, l2, interval, rng):
    factor = rng.uniform(0.2, 3.0, N)
    bounds = interval and np.repeat(np.array(interval, float)[:, None], N, axis=1)
    return ElasticNetPenalty(l1 * factor, l2 * factor, bounds), factor


@each_mix
@seeded
@given(rng=generators, interval=intervals)
def test_the_penalty_and_its_conjugate_meet_at_the_subgradient_that_a_prox_gives(
    l1, l2, rng, interval
):
    penalty, factor = draw(l1, l2, interval, rng)
    target, steps = 3.0 * rng.normal(size=N), rng.uniform(0.1, 2.0, N)
    w = penalty.prox(target, steps)
    u = (target - w) / steps + penalty.l2 * w
    scale, conjugate = penalty.conjugate(u, w, np.ones(N), 0.0)
    assert_allclose(scale, 1.0, rtol=1e-13)
    assert_allclose(penalty.value(w), factor @ (l1 * abs(w) + l2 * w**2 / 2), rtol=1e-13)
    assert_allclose(penalty.value(w) + conjugate, u @ w, rtol=1e-12, atol=1e-12)


@each_mix
@seeded
@given(rng=generators, interval=intervals)
def test_the_conjugate_is_the_most_that_any_weights_gain(l1, l2, rng, interval):
    penalty, factor = draw(l1, l2, interval, rng)
    u = 3.0 * rng.normal(size=N)
    scale, conjugate = penalty.conjugate(u, penalty.clip(np.zeros(N)), np.ones(N), 0.0)
    grid = np.arange(-50_000, 50_001, 2)[:, None].clip(*1e3 * np.array(interval or (-50, 50))) / 1e3
    gains = scale * u * grid - factor * (l1 * abs(grid) + l2 * grid**2 / 2)
    assert_allclose(conjugate, gains.max(axis=0).sum(), atol=1e-4)


@seeded
@given(rng=generators)
def test_pure_l1_scales_a_point_just_into_its_box(rng):
    (penalty, factor), u = draw(1.0, 0.0, None, rng), 10.0 * rng.normal(size=N)
    scale, conjugate = penalty.conjugate(u, np.zeros(N), np.ones(N), 0.0)
    assert_allclose((scale * abs(u) / factor).max(), 1.0, rtol=1e-14)
    assert_allclose(scale * penalty.dual_norm(u), 1.0, rtol=1e-14)
    assert_array_equal(conjugate, 0.0)
