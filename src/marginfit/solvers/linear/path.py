"""A least-squares path under L1, many points to a compiled call.

On small data a point takes less arithmetic than the Python around a solve. So the active-set
method is carried from point to point here, on a growing set of *members*: the columns whose
products with each other are known. A scan of the other columns finds those that must join.

A column's sum over the strength moves no faster than its norm times the *drift*, the distance
travelled by the residuals over the strength. So a column far from its threshold can sleep
through some scans.
"""

import math
from collections.abc import Iterator

import numpy as np

from marginfit.matrix.segments import add_segment, dot_segment
from marginfit.problem.bounds import Solution
from marginfit.problem.linear import LinearProblem
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.problem.path import can_judge, judge_path
from marginfit.problem.penalties.elastic_net import pressure
from marginfit.runtime.arrays import Array, Floats, Indices, Mask
from marginfit.runtime.jit import kernel, loop_helper
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.linear.steps.active_set import pivot_to_optimum

_NAME = "active sets along the path"
# With more entries the products outweigh the Python, and are better shared among threads.
_MOST_ENTRIES = 1_000_000
_MOST_MEMBERS, _MOST_NEWCOMERS, _MOST_SCANS = 384, 8, 50
# These bound the memory of a batch of points, and the wait for Ctrl-C.
_ENTRIES_PER_BATCH, _POINTS_PER_BATCH = 2**18, 64
_ROUNDING = 1e-12


def suits_tracing(problem: LinearProblem) -> bool:
    design = problem.design
    is_small = design.matrix.n_entries + design.n_rows + design.n_columns <= _MOST_ENTRIES
    return design.is_local and is_small and bool(problem.penalty.l1.any()) and can_judge(problem)


def trace(problem: LinearProblem, strengths: Floats, tol: float) -> Iterator[Solution | None]:
    """A solution, or None, for each of some falling multiples of the penalty.

    It ends early if the support grows too large, or the referee confirms nothing.
    """
    design, loss, penalty = problem.design, problem.loss, problem.penalty
    assert isinstance(loss, PowerLoss)
    roots, weights, width = np.sqrt(2.0 * loss.cost), problem.zero_weights(), design.n_columns
    columns = design.local.scaled_columns(np.arange(design.n_features), roots)
    values, positions, starts = columns.with_full(roots) if design.intercept else columns
    norms, targets = np.sqrt(design.gram_diagonal(roots**2)), roots * loss.lower
    size = min(_MOST_MEMBERS, width)
    squares, lines, bounded = np.empty((2, size, size)), np.empty((6, size)), np.empty(size, bool)
    by_row, lists = np.empty((3, design.n_rows)), np.empty((3, width), np.intp)
    batch = min(max(_ENTRIES_PER_BATCH // max(design.n_rows, width), 1), _POINTS_PER_BATCH)
    while len(strengths):
        checkpoint()
        path = np.zeros((min(batch, len(strengths)), width))
        # Each call starts from the support alone, which makes room in a set that was full.
        is_member = (weights != 0.0) | ((penalty.l1 == 0.0) & ~penalty.positive)
        if np.count_nonzero(is_member) > size:
            return
        done = _trace(
            values, positions, starts, norms, targets, penalty.l1, penalty.l2, penalty.positive,
            strengths[:batch], path, weights, is_member, np.zeros((2, width)),
            squares, lines, bounded, by_row, lists,
        )  # fmt: skip
        with np.errstate(all="ignore"):  # what overflows is not confirmed
            solutions = (
                judge_path(problem, strengths[:done], path[:done], tol, _NAME) if done else []
            )
        if not any(solutions):
            return
        strengths = strengths[done:]
        yield from solutions


@loop_helper
def _join(
    values: Floats, positions: Array | None, starts: Indices,
    members: Indices, last: int, gram: Floats, spread: Floats,
) -> None:  # fmt: skip
    """Fill in one member's products with those before it."""
    for i in range(spread.size):
        spread[i] = 0.0
    add_segment(values, positions, starts[members[last]], starts[members[last] + 1], 1.0, spread)
    for a in range(last):
        product = dot_segment(values, positions, starts[members[a]], starts[members[a] + 1], spread)
        gram[a, last] = gram[last, a] = product


@loop_helper
def _admit(
    sums: Floats, l1: Floats, positive: Mask, strength: float,
    awake: Indices, n_awake: int, is_member: Mask, members: Indices, size: int, room: int,
) -> int:  # fmt: skip
    """Add the outsiders that are furthest over their thresholds. Return the new size, or −1."""
    for _ in range(_MOST_NEWCOMERS):
        newest, strongest = -1, 0.0
        for k in range(n_awake):
            j = awake[k]
            urge = pressure(sums[j], positive[j]) - strength * l1[j] * (1.0 + _ROUNDING)
            if urge > strongest and not is_member[j]:
                newest, strongest = j, urge
        if newest < 0:
            break
        if size == room:
            return -1
        members[size], is_member[newest], size = newest, True, size + 1
    return size


@loop_helper
def _settle(
    members: Indices, size: int, sums: Floats, l1: Floats, l2: Floats, positive: Mask,
    strength: float, weights: Floats, squares: Floats, lines: Floats, bounded: Mask,
    order: Indices, count: int, norms: Floats,
) -> int:  # fmt: skip
    """Move the members' weights to their optimum, and return the size of the factor."""
    matrix, factor = squares[0], squares[1]
    descent, own, step, cut = lines[0, :size], lines[1], lines[2, :size], lines[3]
    for a in range(size):
        j = members[a]
        own[a], step[a], cut[a], bounded[a] = weights[j], 0.0, strength * l1[j], positive[j]
        descent[a] = sums[j] - strength * l2[j] * weights[j]
        matrix[a, a] = norms[j] ** 2 * (1.0 + 1e-14) + strength * l2[j]
        count = count if l2[j] == 0.0 else 0
    count = pivot_to_optimum(
        matrix, descent, own, step, cut, bounded, lines[4], factor, order, count, lines[5]
    )
    for a in range(size):
        weights[members[a]] = own[a] + step[a]
    return count


@kernel
def _trace(
    values: Floats, positions: Array | None, starts: Indices, norms: Floats, targets: Floats,
    l1: Floats, l2: Floats, positive: Mask, strengths: Floats, path: Floats,
    weights: Floats, is_member: Mask, by_column: Floats,
    squares: Floats, lines: Floats, bounded: Mask, by_row: Floats, lists: Indices,
) -> int:  # fmt: skip
    """Fill ``path`` from ``weights`` on, and return the number of points done."""
    sums, alarms, members, awake = by_column[0], by_column[1], lists[0], lists[1]
    residuals, before = by_row[0], by_row[1]
    size, joined, count, point, scans, drift = 0, 0, 0, 0, -1, 0.0
    for j in range(weights.size):
        members[size], size = j, size + is_member[j]
    while point < strengths.size:
        strength, moved, n_awake = strengths[point], 0.0, 0
        for i in range(targets.size):
            residuals[i] = targets[i]
        for a in range(size):
            j = members[a]
            if weights[j] != 0.0:
                add_segment(values, positions, starts[j], starts[j + 1], -weights[j], residuals)
        for i in range(targets.size):
            moved += (residuals[i] / strength - before[i]) ** 2
            before[i] = residuals[i] / strength
        drift += math.sqrt(moved) if scans >= 0 else 0.0
        for j in range(weights.size):
            awake[n_awake], n_awake = j, n_awake + (is_member[j] | (alarms[j] <= drift))
        n_near = 0
        for k in range(n_awake):
            j = awake[k]
            sums[j] = dot_segment(values, positions, starts[j], starts[j + 1], residuals)
            push = pressure(sums[j], positive[j])
            alarms[j] = drift + (l1[j] - push / strength) / norms[j]
            awake[n_near] = j
            n_near += push > strengths[min(point + 1, strengths.size - 1)] * l1[j]
        # The newcomers for this point or, if it has none and so is done, those likely at the next.
        while True:
            had = size
            size = _admit(
                sums, l1, positive, strengths[point], awake, n_near, is_member,
                members, size, bounded.size,
            )  # fmt: skip
            if size < 0:
                return point
            if scans <= 0 or (size > had and scans < _MOST_SCANS):
                break
            for a in range(had):
                path[point, members[a]] = weights[members[a]]
            point, scans = point + 1, 0
            if point == strengths.size:
                return point
        for a in range(joined, size):
            _join(values, positions, starts, members, a, squares[0], by_row[2])
        count = _settle(
            members, size, sums, l1, l2, positive, strengths[point], weights,
            squares, lines, bounded, lists[2], count, norms,
        )  # fmt: skip
        joined, scans = size, max(scans, 0) + 1
    return point
