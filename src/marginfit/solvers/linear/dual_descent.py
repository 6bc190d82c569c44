"""Dual coordinate descent, for a power loss under an L2 penalty on wide, sparse rows.

Each visit maximises the dual over one row's pull (Hsieh et al., 2008). The intercept is a
proximal variable: a constant column during an epoch, re-centred after it, so it is not penalised.
"""

import math

import numpy as np

from marginfit.matrix.segments import add_sparse, dot_sparse
from marginfit.matrix.sparse.matrix import Sparse
from marginfit.problem.bounds import Bounds
from marginfit.problem.losses.power.loss import PowerLoss, shortfall
from marginfit.problem.losses.power.scalars import marginal, prox, slack_at
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import kernel
from marginfit.runtime.prefetch import prefetch
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.budget import Budget
from marginfit.solvers.watchdog import Watchdog

_INTERCEPT_SHARE = 0.1
_ENTRIES_PER_CALL = 3e7
# The epochs after which the gap should have fallen by a fifth; else Newton's method takes over.
_PATIENCE = 25
_EPOCHS_PER_STEP = 4
_RUN = 4


def descend_dual(bounds: Bounds, budget: Budget, start: Floats, duals: Floats) -> None:
    problem = bounds.problem
    intercept = float(start[-1]) * problem.design.intercept
    design, loss, rows_of = problem.design, problem.loss, problem.design.matrix
    assert isinstance(loss, PowerLoss)
    assert isinstance(rows_of, Sparse)
    rows, strength = rows_of.rows, float(problem.penalty.l2[0])
    sizes = rows.dot_each(np.ones(design.n_features), squared=True) / strength
    constant = _INTERCEPT_SHARE * float(sizes.mean()) * design.intercept
    sizes = np.maximum(sizes + constant, 1e-100)
    duals, weights = loss.clip(duals), problem.zero_weights()
    coef = weights[: design.n_features]
    if duals.any():
        coef += rows.add_up(duals) / strength
    terms = rows.values, rows.positions, rows.starts, loss.lower, loss.upper, loss.cost, sizes
    batch = max(1, int(design.n_rows * _ENTRIES_PER_CALL / max(rows.n_entries, 1)))
    everyone = active = np.arange(design.n_rows)
    shuffler, watchdog = np.random.default_rng(0), Watchdog(_PATIENCE)
    leeway, last_gap, mistrust = math.inf, math.inf, 1.0
    for epoch in range(2**62):
        if epoch % _EPOCHS_PER_STEP == 0 and not budget.allows_step():
            break
        order = _shuffle_in_runs(active, shuffler)
        # The intercept, then this epoch's sums: the rows' gaps, and the largest move in a score.
        tally = np.array([intercept + constant * duals.sum(), 0.0, 0.0])
        for first in range(0, len(active), batch):
            checkpoint()
            some = order[first : first + batch]
            _visit(*terms, loss.p, 1.0 / strength, constant, leeway, some, duals, coef, tally)
        intercept, gap, leeway = tally
        active = np.sort(order[order >= 0]) if order.min(initial=0) < 0 else active
        weights[design.n_features :] = intercept
        dual = loss.dual_value(duals) - strength * float(coef @ coef) / 2.0
        # The rows' gaps were met before their visits, so they lag by most of an epoch.
        expected = gap * min(gap / last_gap, 1.0) ** 0.75 if epoch and last_gap else gap
        last_gap = gap
        relative = expected / (dual + expected) if dual > 0.0 else 1.0
        budget.show(relative)
        watchdog.note(gap=relative)
        if relative * mistrust <= bounds.tol or len(active) == 0:
            scores = bounds.offer_primal(weights)
            if bounds.primal - dual <= bounds.tol * bounds.primal:
                bounds.offer_dual(duals, weights)
            if bounds.converged:
                return
            mistrust = min(2.0 * mistrust, 4.0)
            active = everyone[_may_move(loss, scores, duals, leeway)]
        if watchdog.has_stalled():
            break
    bounds.offer_primal(weights)
    bounds.offer_dual(duals, weights)


def _shuffle_in_runs(rows: Indices, shuffler: np.random.Generator) -> Indices:
    """A random order that keeps a few neighbours together, as each jump in memory is slow."""
    rows = np.roll(rows, shuffler.integers(_RUN))
    whole = len(rows) - len(rows) % _RUN
    runs = rows[:whole].reshape(-1, _RUN)
    runs[:] = runs[shuffler.permutation(len(runs))]
    return rows


def _may_move(loss: PowerLoss, scores: Floats, duals: Floats, leeway: float) -> Array:
    depth = np.minimum(scores - loss.lower, loss.upper - scores)
    moving: Array = (duals != 0.0) | (depth < leeway)
    return moving


@kernel
def _visit(
    values: Array,
    positions: Array,
    starts: Array,
    lower: Floats,
    upper: Floats,
    cost: Floats,
    sizes: Floats,
    p: float,
    softness: float,
    constant: float,
    leeway: float,
    rows: Indices,
    duals: Floats,
    coef: Floats,
    tally: Floats,
) -> None:
    """Visit some rows. One that rests more than ``leeway`` from moving is replaced by −1."""
    intercept, gap, largest = tally[0], tally[1], tally[2]
    for t in range(rows.size):
        i, ahead = rows[t], rows[min(t + 1, rows.size - 1)]
        far = rows[min(t + 2 * _RUN, rows.size - 1)]
        for per_row in (lower, upper, cost, sizes, duals):
            prefetch(per_row, far)
        prefetch(values, starts[far])
        prefetch(positions, starts[far])
        score = intercept + dot_sparse(values, positions, starts[i], starts[i + 1], coef)
        for k in range(starts[ahead], starts[ahead + 1], np.uint64(8)):
            prefetch(values, k)
            prefetch(positions, k)
        old, depth = duals[i], min(score - lower[i], upper[i] - score)
        if old == 0.0 and depth >= 0.0:
            rows[t] = -1 if depth > leeway else i
            continue
        slack = max(-depth, 0.0)
        gap += cost[i] * slack * marginal(slack, p)
        if old != 0.0:
            gap -= old * ((lower[i] if old > 0.0 else upper[i]) - score)
            if p > 1.0:
                gap += (1.0 - 1.0 / p) * abs(old) * slack_at(abs(old) / (cost[i] * p), p)
        step, new = shortfall(score - sizes[i] * old, lower[i], upper[i]), 0.0
        if step != 0.0:
            reach = sizes[i] * cost[i] * p
            new = math.copysign(cost[i] * p * (prox(abs(step), reach, p)[1] / reach), step)
        if abs(new - old) > 1e-15 * abs(old):
            duals[i] = new
            add_sparse(values, positions, starts[i], starts[i + 1], (new - old) * softness, coef)
            intercept += constant * (new - old)
            largest = max(largest, sizes[i] * abs(new - old))
        elif p == 1.0 and slack > leeway:
            rows[t] = -1
    tally[0], tally[1], tally[2] = intercept, gap, largest
