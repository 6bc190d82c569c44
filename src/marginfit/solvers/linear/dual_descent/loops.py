"""The compiled loops of dual coordinate descent. Dense rows come with ``offsets``, and sparse
ones with ``positions``."""

import math
from typing import NamedTuple

import numpy as np

from marginfit.matrix.segments import add_sparse, dot_sparse
from marginfit.problem.losses.slack import marginal, prox, shortfall, slack_at
from marginfit.runtime.arrays import Array, Floats, Indices, Mask
from marginfit.runtime.jit import compiled, helper, loop_helper
from marginfit.runtime.native import next_task
from marginfit.runtime.prefetch import prefetch
from marginfit.runtime.threads import by_rows, count_parts, in_parts, stripe_of

# Rows are visited in runs of so many neighbours, as each jump in memory is slow.
RUN = 4
_ROWS_PER_TASK = 2 * RUN


class DualProblem(NamedTuple):
    """X by rows, each row's loss and squared norm, the penalty, and the intercept's column."""

    values: Array
    starts: Array
    lower: Floats
    upper: Floats
    cost: Floats
    diagonal: Floats
    p: float
    inverse_l2: float
    constant: float


def row_squares(values: Array, starts: Array, offsets: Floats | None, out: Floats) -> Floats:
    _row_squares(count_parts(values.size), values, starts, offsets, out)
    return out


@in_parts
def _row_squares(
    part: int, parts: int, values: Array, starts: Array, offsets: Floats | None, out: Floats
) -> None:
    start, stop = stripe_of(out.size, part, parts)
    for i in range(start, stop):
        total, first = 0.0, starts[i]
        for k in range(first, starts[i + np.uint64(1)]):
            total += (values[k] - (0.0 if offsets is None else offsets[k - first])) ** 2
        out[i] = total


@compiled
def visit(
    problem: DualProblem, positions: Array | None, offsets: Floats | None, threshold: float | None,
    margin: float, rows: Indices, duals: Floats, coef: Floats, totals: Floats, is_active: Mask,
) -> None:  # fmt: skip
    """Visit some rows. One that rests more than ``margin`` from moving is no longer active."""
    values, starts, lower, upper, cost, diagonal, p, inverse_l2, constant = problem
    intercept, gap, largest, moves = totals[0], totals[1], totals[2], totals[3]
    for t in range(rows.size):
        i, ahead = rows[t], rows[min(t + 1, rows.size - 1)]
        far = rows[min(t + 2 * RUN, rows.size - 1)]
        for per_row in (lower, upper, cost, diagonal, duals):
            prefetch(per_row, far)
        prefetch(values, starts[far])
        score, first = intercept, starts[i]
        if positions is not None:
            prefetch(positions, starts[far])
            if threshold is None:
                score += dot_sparse(values, positions, first, starts[i + 1], coef)
            else:
                for k in range(first, starts[i + 1]):
                    whole = coef[positions[k]]
                    score += values[k] * (whole - min(max(whole, -threshold), threshold))
            for k in range(starts[ahead], starts[ahead + 1], np.uint64(8)):
                prefetch(values, k)
                prefetch(positions, k)
        if offsets is not None:
            for j in range(np.uint64(coef.size)):
                score += (values[first + j] - offsets[j]) * coef[j]
        old, depth = duals[i], min(score - lower[i], upper[i] - score)
        if old == 0.0 and depth >= 0.0:
            if depth > margin:
                is_active[i] = False
            continue
        slack = max(-depth, 0.0)
        gap += cost[i] * slack * marginal(slack, p)
        end = lower[i] if old > 0.0 else upper[i]
        if old != 0.0 and abs(end) < math.inf:  # momentum can give it the wrong sign
            gap -= old * (end - score)
            if p > 1.0:
                gap += (1.0 - 1.0 / p) * abs(old) * slack_at(abs(old) / (cost[i] * p), p)
        step, new = shortfall(score - diagonal[i] * old, lower[i], upper[i]), 0.0
        if step != 0.0:
            reach = diagonal[i] * cost[i] * p
            new = math.copysign(cost[i] * p * (prox(abs(step), reach, p)[1] / reach), step)
        if abs(new - old) > 1e-15 * abs(old):
            duals[i], factor = new, (new - old) * inverse_l2
            if positions is not None:
                add_sparse(values, positions, starts[i], starts[i + 1], factor, coef)
            if offsets is not None:
                for j in range(np.uint64(coef.size)):
                    coef[j] += (values[first + j] - offsets[j]) * factor
            intercept += constant * (new - old)
            largest = max(largest, diagonal[i] * abs(new - old))
            moves += 1.0
        elif p == 1.0 and slack > margin:
            is_active[i] = False
    totals[0], totals[1], totals[2], totals[3] = intercept, gap, largest, moves


@in_parts
def visit_and_screen(
    part: int, parts: int, problem: DualProblem, offsets: Floats, margin: float, rows: Indices,
    duals: Floats, coef: Floats, totals: Floats, is_active: Mask,
    old_coef: Floats, old_intercept: float, next_rows: Indices, counter: Indices, rests: Mask,
) -> None:  # fmt: skip
    """One thread visits some dense rows, while the others find which of the next ones would rest.

    They judge by the weights before those visits (Chiang, Lee and Lin, 2016).
    """
    if part == 0:
        visit(problem, None, offsets, None, margin, rows, duals, coef, totals, is_active)
    task = next_task(counter)
    while task * _ROWS_PER_TASK < next_rows.size:
        end = min((task + 1) * _ROWS_PER_TASK, next_rows.size)
        for first in range(task * _ROWS_PER_TASK, end, 4):
            some = next_rows[first : first + 4]
            scores = _four_scores(problem, offsets, some, old_coef, duals)
            for t in range(some.size):
                distance = _distance_from_moving(problem, some[t], scores[t] + old_intercept, duals)
                rests[first + t] = distance >= 0.0
                if distance > margin:
                    is_active[some[t]] = False
        task = next_task(counter)


@loop_helper
def _four_scores(
    problem: DualProblem, offsets: Floats, rows: Indices, coef: Floats, duals: Floats
) -> tuple[float, float, float, float]:
    """Together, which keeps more loads in flight. With fewer rows, the last is repeated."""
    for i in rows:
        for per_row in (problem.lower, problem.upper, problem.cost, duals):
            prefetch(per_row, i)
    values, last, width = problem.values, rows.size - 1, np.uint64(coef.size)
    s, t = np.uint64(rows[0]) * width, np.uint64(rows[min(1, last)]) * width
    u, v = np.uint64(rows[min(2, last)]) * width, np.uint64(rows[last]) * width
    a = b = c = d = 0.0
    for j in range(width):
        a += (values[s + j] - offsets[j]) * coef[j]
        b += (values[t + j] - offsets[j]) * coef[j]
        c += (values[u + j] - offsets[j]) * coef[j]
        d += (values[v + j] - offsets[j]) * coef[j]
    return a, b, c, d


@helper
def _distance_from_moving(problem: DualProblem, i: int, score: float, duals: Floats) -> float:
    """How far the score can change before the row's dual variable would. Negative if it moves."""
    under: float = problem.lower[i] - score
    over: float = score - problem.upper[i]
    if duals[i] == 0.0:
        return -max(under, over)
    if problem.p == 1.0 and abs(duals[i]) == problem.cost[i]:
        return under if duals[i] > 0.0 else over
    return -1.0


@by_rows(2)
def extrapolate(momentum: float, now: Floats, before: Floats) -> None:
    for i in range(now.size):
        now[i], before[i] = now[i] + momentum * (now[i] - before[i]), now[i]
