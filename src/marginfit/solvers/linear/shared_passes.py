"""Dual coordinate descent for many labels at once, which share each pass over a sparse X.

Each label has one lane of a pack, in float32. The results are only starts: each label is then
finished and certified by its own solver.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.logistic import LogisticLoss
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.elementary import exp
from marginfit.runtime.jit import as_variable, compiled, helper
from marginfit.runtime.packs import MOST_LANES, aligned, load, store
from marginfit.runtime.threads import checkpoint, cores, side_by_side
from marginfit.solvers import tuning
from marginfit.solvers.linear.dual_descent.loops import row_squares
from marginfit.solvers.linear.solve import Start

# With fewer, the labels' own solvers are as fast (20 Newsgroups).
_FEWEST_LABELS_PER_CORE, _MOST_EPOCHS = 24, 60
_INTERCEPT_SHARE = 0.1
# Descent is slow where a row's cost times its squared norm is larger than this.
_STIFFEST = 30.0
# An epoch's squared moves, as a share of the squared dual variables: a label is done under the
# first times tol, and is of no use as a start over the second.
_DONE, _UNSETTLED = 0.1, 1e-4
_ROUNDING = 1e-10  # such moves are near those of float32
_SINGLE = np.dtype(np.float32)


def shared_starts(problems: Sequence[LinearProblem], tol: float) -> list[Start | None]:
    """For problems with the same X and the same kind of loss. None where sharing does not pay."""
    if len(problems) < _FEWEST_LABELS_PER_CORE * cores() or not _suits(problems):
        return [None] * len(problems)
    n_batches = math.ceil(len(problems) / (MOST_LANES * cores())) * cores()
    batches = np.array_split(np.arange(len(problems)), n_batches)
    return list(chain(*side_by_side(lambda b: _descend([problems[k] for k in b], tol), batches)))


def _suits(problems: Sequence[LinearProblem]) -> bool:
    first = problems[0]
    design, penalty, slacks = first.design, first.penalty, first.loss.slacks
    is_large = min(design.n_rows, design.n_features) > tuning.NARROW
    if not (first.rows.in_memory and design.matrix.is_sparse and is_large and penalty.is_smooth):
        return False
    is_square = slacks is not None and slacks.p == 2.0 and slacks.is_symmetric
    if not (is_square or isinstance(first.loss, LogisticLoss)):
        return False
    l2 = penalty.l2[: design.n_features]
    if not (0.0 < l2.min() == l2.max() and all(each.penalty is penalty for each in problems)):
        return False
    cost = max(each.loss.cost.mean() for each in problems)
    return bool(cost * design.matrix.squares.sum() / design.n_rows / l2[0] <= _STIFFEST)


def _descend(problems: list[LinearProblem], tol: float) -> list[Start | None]:
    """The intercept is a proximal variable, as for one label in ``dual_descent``."""
    design, l2 = problems[0].design, float(problems[0].penalty.l2[0])
    losses: list[Any] = [each.loss for each in problems]
    rows, is_logistic = design.matrix.stored_rows(), isinstance(losses[0], LogisticLoss)
    assert rows is not None
    assert rows.positions is not None
    squares = row_squares(rows.values, rows.starts, None, np.empty(design.n_rows)) / l2
    constant = _INTERCEPT_SHARE * float(squares.mean()) * design.intercept
    diagonal = np.maximum(squares + constant, 1e-30).astype(_SINGLE)
    ends = ("signs", "signs") if is_logistic else ("lower", "upper")
    lower, upper, cost = (_lanes(losses, name) for name in (*ends, "cost"))
    duals, coef = _zeros(design.n_rows), _zeros(design.n_features)
    intercept, moves, scratch = np.zeros(MOST_LANES), _zeros(1)[0], _zeros(2)
    random = np.random.default_rng(0)
    for _ in range(_MOST_EPOCHS):
        checkpoint()
        intercept += constant * duals.sum(axis=0, dtype=np.float64)
        moves[:], order = 0.0, random.permutation(design.n_rows)
        _visit(
            rows.values, rows.positions, rows.starts, lower, upper, cost, diagonal, is_logistic,
            1.0 / l2, constant, order, duals, coef, intercept, moves, scratch,
        )  # fmt: skip
        sizes = np.einsum("ik,ik->k", duals, duals)
        if not (moves > max(_DONE * tol, _ROUNDING) * sizes).any():
            break
    coef, duals = _transposed(coef), _transposed(duals)
    starts: list[Start | None] = []
    for k in range(len(problems)):
        weights = np.append(coef[k], intercept[k : k + design.intercept])
        start = Start(weights, weights, duals[k].astype(np.float64), weights)
        starts.append(start if moves[k] < _UNSETTLED * sizes[k] else None)
    return starts


def _zeros(n_rows: int) -> Array:
    table = aligned(n_rows, MOST_LANES, _SINGLE)
    table[:] = 0.0
    return table


def _lanes(losses: list[Any], name: str) -> Array:
    """One of the losses' arrays, with a lane for each. Spare lanes repeat the last."""
    padded = losses + losses[-1:] * (MOST_LANES - len(losses))
    return _transposed(np.array([getattr(loss, name) for loss in padded], _SINGLE))


@compiled
def _transposed(table: Array) -> Array:
    """In tiles, each of which stays in the cache."""
    result = np.empty((table.shape[1], table.shape[0]), table.dtype)
    for top in range(0, table.shape[0], MOST_LANES):
        for j in range(table.shape[1]):
            for i in range(top, min(top + MOST_LANES, table.shape[0])):
                result[j, i] = table[i, j]
    return result


@helper
def _logistic_dual(old: float, score: float, sign: float, cost: float, diagonal: float) -> float:
    """A step towards −f′, under the greatest curvature that lies on the way."""
    now, wanted = sign * old / cost, 1.0 / (1.0 + exp(sign * score))
    steepest = min(max(0.5, min(now, wanted)), max(now, wanted))
    step = (wanted - now) / (1.0 + diagonal * cost * steepest * (1.0 - steepest))
    return sign * cost * (now + step)


@compiled
def _visit(
    values: Array, positions: Array, starts: Array, lower: Array, upper: Array, cost: Array,
    diagonal: Array, is_logistic: bool, inverse_l2: float, constant: float, order: Indices,
    duals: Array, coef: Array, intercept: Floats, moves: Array, scratch: Array,
) -> None:  # fmt: skip
    """One epoch. The loss is a squared slack, or the logistic one with its signs in ``lower``."""
    scores, changes = scratch[0], scratch[1]
    for i in order:
        changes[:] = 0.0
        total = load(changes, 0)
        for k in range(starts[i], starts[i + 1]):
            total = total + load(coef, as_variable(positions[k]) * MOST_LANES) * values[k]
        store(scores, 0, total)
        for lane in range(scores.size):
            old, score = duals[i, lane], scores[lane] + intercept[lane]
            if is_logistic:
                new = _logistic_dual(old, score, lower[i, lane], cost[i, lane], diagonal[i])
            else:
                without = score - diagonal[i] * old
                shortfall = min(max(without, lower[i, lane]), upper[i, lane]) - without
                new = shortfall / (diagonal[i] + 0.5 / cost[i, lane])
            duals[i, lane], changes[lane] = new, (new - old) * inverse_l2
            intercept[lane] += constant * (new - old)
            moves[lane] += (new - old) ** 2
        change = load(changes, 0)
        for k in range(starts[i], starts[i + 1]):
            place = as_variable(positions[k]) * MOST_LANES
            store(coef, place, load(coef, place) + change * values[k])
