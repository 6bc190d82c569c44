"""Cox's loss against its definition, one risk set at a time and with 60 digits."""

import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from marginfit.estimators.inputs import store
from marginfit.estimators.survival.task import rows_and_loss
from marginfit.matrix.design import Design
from marginfit.problem.losses.cox import curvature as curvature_module
from marginfit.problem.losses.cox.risk_sets import RiskSets

MP = mpmath.mp.clone()
MP.dps = 60


def draw(n_rows, n_times, late, seed=0):
    rng = np.random.default_rng(seed)
    stop = rng.integers(1, n_times + 1, n_rows)
    start = stop - rng.geometric(rng.choice([0.5, 5 / n_times], n_rows))
    y = np.column_stack([start, stop, rng.random(n_rows) < 0.7]).astype(float)
    return y[:, 0 if late else 1 :], rng.integers(3, size=n_rows)


def at_risk(y, strata, stratum, time):
    starts = y[:, 0] if y.shape[1] == 3 else -np.inf
    return (strata == stratum) & (starts < time) & (time <= y[:, -2])


def by_definition(y, strata, cost, z, ties):
    """The value, gradient and Hessian."""
    risks = np.array([MP.exp(each) for each in z]) * cost
    events = np.array([MP.mpf(each) for each in cost * y[:, -1]])
    value, gradient, hessian = -(events @ z), -events, np.zeros((len(z), len(z)))
    for stratum, time in set(zip(strata[events > 0], y[events > 0, -2], strict=True)):
        rows = at_risk(y, strata, stratum, time)
        tied = rows & (events > 0) & (y[:, -2] == time)
        deaths, count = events[tied].sum(), int(tied.sum()) if ties == "efron" else 1
        for k in range(count):
            own = risks * (rows - tied * MP.mpf(k) / count)
            value += deaths / count * MP.log(own.sum() / (deaths * (count - k) / count))
            shares = own / own.sum()
            gradient = gradient + shares * deaths / count
            part = -np.outer(shares.astype(float), shares.astype(float))
            np.fill_diagonal(part, (shares * (1 - shares)).astype(float))
            hessian += float(deaths) / count * part
    return float(value), gradient.astype(float), hessian


@pytest.mark.parametrize("spread", [1e-5, 1.0, 30.0, 400.0])
@pytest.mark.parametrize("ties", ["breslow", "efron"])
@pytest.mark.parametrize("late", [False, True])
def test_the_derivatives_are_those_of_the_definition(late, ties, spread, monkeypatch):
    (y, strata), rng = draw(50, 10, late), np.random.default_rng(1)
    rows, loss = rows_and_loss(y, strata, rng.uniform(0.5, 2.0, 50), 60.0, ties)
    X, z = rng.normal(size=(50, 11)), spread * rng.normal(size=50)
    value, gradient, hessian = by_definition(y[rows], strata[rows], loss.cost, z, ties)
    found, duals, curvature = loss.expand(z)
    assert found == loss.value(z) == pytest.approx(value, rel=1e-13)
    assert_allclose(-duals, gradient, atol=1e-14)
    assert_allclose(curvature.apply(X[:, 0].copy()), hessian @ X[:, 0], atol=1e-14)
    assert np.linalg.eigvalsh(np.diag(curvature.diagonal) - hessian)[0] > -1e-15
    monkeypatch.setattr(curvature_module, "_TILE_ENTRIES", 100)
    for given in (X, sp.csr_array(X * (X > 1.8))):
        expected = given.T @ hessian @ given
        design = Design(store(given, centre=False), False)
        assert_allclose(curvature.hessian(design), expected, atol=1e-13)


@pytest.mark.parametrize("late", [False, True])
def test_a_loss_near_zero_keeps_its_digits_after_huge_risks_have_left(late):
    """Each event has e³⁰ times the risk of the next, in whichever direction the sums run."""
    stop = np.arange(1.0, 7.0)
    y = np.column_stack([stop - 2.5, stop, np.ones(6)])[:, 0 if late else 1 :]
    y, z = np.vstack([y, y + [10.0, 10.0, 0.0][-y.shape[1] :]]), -30.0 * np.append(stop, stop)
    strata = np.zeros(12, int) if late else np.arange(12) // 6
    rows, loss = rows_and_loss(y, strata, np.ones(12), 1.0, "breslow")
    value, gradient, hessian = by_definition(y[rows], strata[rows], loss.cost, z[rows], "breslow")
    found, duals, curvature = loss.expand(z[rows])
    assert found == pytest.approx(value, rel=1e-13, abs=0.0)
    assert_allclose(-duals, gradient, atol=1e-13 * value)
    design = Design(store(np.eye(12), centre=False), False)
    assert_allclose(curvature.hessian(design), hessian, atol=1e-13 * value)


def test_so_does_one_whose_events_are_tied():
    y = np.column_stack([np.arange(12) // 3, np.ones(12)])
    rows, loss = rows_and_loss(y, None, np.linspace(1.0, 2.0, 12), 1.0, "efron")
    z = (1e-7 * np.sin(np.arange(12)) - 30.0 * y[:, 0])[rows]
    value, gradient, _ = by_definition(y[rows], np.zeros(12), loss.cost, z, "efron")
    assert abs(loss.value(z) - value) <= loss.cancellation(z) < 1e-7 * value
    assert_allclose(-loss.expand(z).duals, gradient, rtol=1e-12)


@pytest.mark.parametrize(("n_rows", "n_times"), [(30, 5), (900, 40), (900, 5000)])
def test_each_rival_is_summed_once_and_meets_its_lowest_event(n_rows, n_times):
    y, strata = draw(n_rows, n_times, late=True)
    sets, values = RiskSets.of(y, strata), np.random.default_rng(0).normal(size=n_rows)
    times = list(zip(sets.strata, sets.times, strict=True))
    rivals = np.array([at_risk(y, strata, *each) for each in times])
    rivals[sets.event_times, sets.event_rows] = False
    graph = sets.graph
    sums = graph.sums_of(np.eye(n_rows), np.ones(graph.n_nodes), np.ones(len(graph.sources)))
    assert_array_equal(sums[: len(times)], rivals)
    met = np.where(rivals[sets.event_times].T, values[sets.event_rows], np.inf).min(axis=1)
    assert_array_equal(values[sets.lowest_events(values)], met[met < np.inf])


def test_the_sums_grow_in_proportion_to_the_rows():
    for n_rows in (2_000, 200_000):
        assert len(RiskSets.of(draw(n_rows, 10 * n_rows, late=True)[0]).graph.sources) < 14 * n_rows
