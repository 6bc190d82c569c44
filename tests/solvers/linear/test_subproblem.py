"""A quadratic plus a sum of norms has the same minimum whatever the size of its groups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from marginfit.problem.penalties.norms import Groups
from marginfit.solvers.linear.working_sets.subproblem import subproblem

SIDE = 12
RIDGE = np.full(SIDE, 1e-3)


def quadratic(shape, correlation):
    random = np.random.default_rng(0)
    X = random.normal(size=(30, SIDE)) + correlation * random.normal(size=(30, 1))
    weights = random.normal(size=shape) * (random.random(SIDE) < 0.5)
    return X.T @ X, 10.0 * random.normal(size=shape), weights


@pytest.mark.parametrize("accuracy", [0.0, 1e-9])
@pytest.mark.parametrize("correlation", [0.0, 300.0])
@pytest.mark.parametrize("shape", [(SIDE,), (3, SIDE)])
def test_scattered_groups_meet_the_optimality_conditions(shape, correlation, accuracy):
    hessian, descent, weights = quadratic(shape, correlation)
    labels, l1 = np.arange(SIDE) % 5, np.array([0.0, 5.0, 20.0, 40.0, 400.0])
    solver = subproblem(hessian, RIDGE, Groups(l1, None, labels))
    found = solver.minimise(descent, weights, l1, accuracy)
    moved, left = weights + found, descent - found @ (hessian + np.diag(RIDGE))
    for group, threshold in enumerate(l1):
        own, pull = moved[..., labels == group], left[..., labels == group]
        if own.any():
            assert_allclose(pull, threshold * own / np.linalg.norm(own), atol=1e-5)
        else:
            assert np.linalg.norm(pull) <= threshold
    assert moved[..., labels == 1].any()
    assert not moved[..., labels == 4].any()


@pytest.mark.parametrize("accuracy", [0.0, 1e-10])
def test_labelled_groups_of_one_are_an_l1_norm(accuracy):
    (hessian, descent, weights), l1 = quadratic((SIDE,), 1.0), np.linspace(0.0, 30.0, SIDE)
    plain, labelled = (
        subproblem(hessian, RIDGE, groups).minimise(descent, weights, l1, accuracy)
        for groups in (Groups(l1), Groups(l1, None, np.arange(SIDE)))
    )
    assert_allclose(labelled, plain, atol=1e-7)
    assert 0 < np.count_nonzero(weights + plain) < SIDE


@pytest.mark.parametrize("kind", ["l1", "bounds", "interrupted", "groups", "correlated groups"])
def test_a_series_of_models_has_the_minimisers_of_each_alone(kind, monkeypatch):
    hessian, descent, weights = quadratic((SIDE,), 300.0 if "correlated" in kind else 1.0)
    groups = Groups(np.linspace(0.0, 30.0, SIDE))
    if kind == "bounds":
        groups, weights = groups._replace(bounds=np.outer([-0.1, 0.2], np.ones(SIDE))), 0 * weights
    elif "groups" in kind:
        groups = Groups(np.linspace(0.0, 30.0, 5), None, np.arange(SIDE) % 5)
    descents, strengths = np.outer([1.0, 1.5, -1.0, 0.0], descent), np.array([2.0, 0.1, 1.0, 9.0])
    alone = [
        subproblem(hessian, RIDGE, groups).minimise(each, weights, strength * groups.l1)
        for each, strength in zip(descents, strengths, strict=True)
    ]
    if kind == "interrupted":
        monkeypatch.setattr("marginfit.solvers.linear.working_sets.active_set._WORK_PER_CALL", 0)
    solver = subproblem(hessian, RIDGE, groups)
    for _ in range(2):  # the second time, its factor is that of other weights
        together = solver.minimise_each(descents, weights, groups.l1, strengths, 1e-10)
        assert_allclose(together, alone, atol=1e-6)
        assert ((weights + together == 0.0) == (weights + alone == 0.0)).all()


def dependent_columns(kind):
    """120 columns, which is enough for several weights to enter at once."""
    random = np.random.default_rng(0)
    X, grid = random.normal(size=(200, 40)), np.linspace(0.0, 1.0, 120)
    return {
        "duplicates": np.hstack([X, X, -X]),
        "means": np.hstack([X, (X + np.roll(X, 1, axis=1)) / 2.0, X - np.roll(X, 2, axis=1)]),
        "levels": np.eye(6)[random.integers(6, size=(150, 20))].reshape(150, 120),
        "few rows": random.normal(size=(30, 120)),
        "a blur": np.exp(-1000.0 * (grid[:, None] - grid) ** 2),
    }[kind]


@pytest.mark.parametrize("interval", [None, (0.0, np.inf), (-0.3, 0.5)])
@pytest.mark.parametrize("share", [1e-2, 1e-7])
@pytest.mark.parametrize("kind", ["duplicates", "means", "levels", "few rows", "a blur"])
def test_a_singular_hessian_meets_the_optimality_conditions(kind, share, interval):
    X, bounds = dependent_columns(kind), interval and np.outer(interval, np.ones(120))
    for random in map(np.random.default_rng, range(4)):
        hessian, descent = X.T @ X, X.T @ (X @ random.normal(size=120) + random.normal(size=len(X)))
        scale, zeros = np.abs(descent).max(), np.zeros(120)
        l1 = np.full(120, share * scale)
        weights = subproblem(hessian, zeros, Groups(l1, bounds)).minimise(descent, zeros, l1)
        # Only at the optimum does a proximal gradient step stay where it is.
        moved = weights + (descent - hessian @ weights) / scale
        moved = np.sign(moved) * np.maximum(np.abs(moved) - share, 0.0)
        assert_allclose(moved.clip(*interval) if interval else moved, weights, rtol=0.0, atol=1e-9)
