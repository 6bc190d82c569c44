"""Small random problems at the limits of float64. A fit may stop short, but must not mislead."""

import numpy as np

from stress.problems import BLOCKS, draw

# Today's timestamps in seconds, milliseconds, microseconds and nanoseconds.
OFFSETS = [1.7e9, 1.7e12, 1.7e12, 1.7e15, 1.7e18]


def draw_extreme(seed):
    """The problem of ``draw`` with one extreme, or now and then two."""
    problem, rng = draw(seed, may_be_large=False), np.random.default_rng([seed, 2])
    if np.random.default_rng([seed, 3]).random() < 0.25:
        _keep_few_rows(problem, 2 + seed % 4)
    kinds = [_sample_weights, _class_weights if problem.is_classifier else _target_offset]
    if problem.params.get("kernel") != "poly":  # it has no meaning on timestamps
        kinds.append(_column_offsets)
    if problem.is_kernel and rng.random() < 0.4:
        _indefinite_kernel(rng, problem)
        return problem
    for kind in rng.permutation(kinds)[: 1 + (rng.random() < 0.2)]:
        kind(rng, problem)
    return problem


def _keep_few_rows(problem, count):
    """Among few rows, no others hide the rounding error of one. Every class keeps a row."""
    problem.traits.append("few-rows")
    rows = np.flatnonzero(problem.weights)
    firsts = np.unique(problem.y[rows], return_index=True)[1] if problem.is_classifier else [0]
    rows = np.union1d(rows[firsts], rows[: count - 1])
    problem.X, problem.y, problem.weights = problem.X[rows], problem.y[rows], problem.weights[rows]
    if problem.storage in BLOCKS:
        problem.storage = "rows"


def _factor(rng):
    return float(10.0 ** (rng.choice([-1, 1, 1]) * rng.choice([16.0, rng.uniform(6, 16)])))


def _class_weights(rng, problem):
    problem.traits.append("extreme-class-weight")
    problem.params["class_weight"] = {int(rng.choice(np.unique(problem.y))): _factor(rng)}


def _sample_weights(rng, problem):
    problem.traits.append("extreme-sample-weights")
    n = len(problem.y)
    if rng.random() < 0.25:
        problem.weights *= 10.0 ** rng.uniform(-16, 16, n)
    else:
        problem.weights[rng.permutation(n)[: rng.choice([1, 3, n // 2, n])]] *= _factor(rng)


def _column_offsets(rng, problem):
    problem.traits.append("timestamp-columns")
    X, d = problem.X, problem.X.shape[1]
    columns = rng.permutation(d)[: rng.choice([1, 1, 2, d])]
    if not problem.is_kernel and rng.random() < 0.5:
        X[:, columns] *= 10.0 ** rng.uniform(0, 6)
    X[:, columns] += rng.choice(OFFSETS)
    if problem.storage == "float32":
        problem.storage = "rows"  # which would keep nothing but the offset


def _target_offset(rng, problem):
    problem.traits.append("timestamp-target")
    spread = 10.0 ** rng.choice([0, 0, 3])
    problem.y = spread * problem.y + rng.choice(OFFSETS)
    if "epsilon" in problem.params:
        problem.params["epsilon"] *= float(spread)


def _indefinite_kernel(rng, problem):
    """An RBF matrix of low numerical rank, whose least eigenvalues are moved just below zero."""
    problem.traits.append("indefinite")
    spread = problem.X.var(axis=0).sum() or 1.0
    gamma, strength = 10.0 ** rng.uniform(-5, 0) / spread, 10.0 ** rng.uniform(0, 10)
    problem.params |= {"kernel": "precomputed", "gamma": float(gamma), "C": float(strength)}
    values, vectors = np.linalg.eigh(problem.stored())
    is_single = problem.storage == "float32"
    depth = 10.0 ** (rng.uniform(-8, -4) if is_single else rng.uniform(-13, -8))
    values[: rng.choice([1, len(values) // 2])] = -depth
    K = (vectors * values) @ vectors.T
    problem.gram = ((K + K.T) / 2).astype(np.float32 if is_single else float)
