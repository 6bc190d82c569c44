"""The exact minimiser of a model with an L1 part or bounds, given its Hessian.

An active-set method (Lawson and Hanson, 1974) adds and drops one weight at a time, updating a
Cholesky factor, so that correlated columns cost no more than independent ones.

A weight is *active* while it is free to move, and then has a sign of ±1. Otherwise it rests at
zero or on a bound, and has a sign of 0.
"""

import math

import numpy as np

from marginfit.problem.penalties.norms import interval
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.jit import as_variable, compiled, loop_helper, spliced
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.linear.direct.cholesky import JITTERS, upper_factor, with_diagonal

_PIVOTS_PER_WEIGHT = 6


class ActiveSet:
    """Its factor serves the next call too, if that starts where the last one ended."""

    def __init__(self, hessian: Floats, ridge: Floats | float, bounds: Floats | None) -> None:
        self._hessian, self._ridge, self._bounds, size = hessian, ridge, bounds, len(hessian)
        self._factor, self._order = np.empty((size, size)), np.empty(size, np.intp)
        self._signs, self._space, self._count = np.empty(size), np.empty(size), -1

    def minimise(
        self, descent: Floats, weights: Floats, l1: Floats, accuracy: float = 0.0
    ) -> Floats | None:
        """The exact step Δ. It is kept apart from w, whose rounding would swamp a small one."""
        signs, order, newest = self._signs, self._order, -1
        step, descent = np.zeros(len(l1)), descent.copy()
        is_same = _has_same_active_set(weights, l1, self._bounds, signs, order, self._count)
        if not (is_same or self._factorise()):
            return None
        for _ in range(_PIVOTS_PER_WEIGHT * len(step) + 20):
            checkpoint()
            count, newest = _pivot(
                self.matrix, descent, weights, step, l1, self._bounds, signs,
                self._factor, order, self._count, newest, self._space,
            )  # fmt: skip
            if count < 0:
                break
            self._count = count
        return step

    def _factorise(self) -> bool:
        active = np.flatnonzero(self._signs)
        for jitter in JITTERS:
            self.matrix = with_diagonal(self._hessian, self._ridge, jitter)
            factor = upper_factor(self.matrix.take(active, axis=0).take(active, axis=1))
            if factor is not None:
                count = self._count = len(active)
                self._factor[:count, :count], self._order[:count] = factor, active
                return True
        return False


@compiled
def _has_same_active_set(
    weights: Floats, l1: Floats, bounds: Floats | None, signs: Floats, order: Indices, count: int
) -> bool:
    """Set the ``signs``, and say whether the active weights are those of the factor."""
    n_active = n_known = 0
    for j in range(signs.size):
        lower, upper = interval(bounds, j)
        is_active = lower < weights[j] < upper and (weights[j] != 0.0 or l1[j] == 0.0)
        signs[j] = math.copysign(1.0, weights[j]) if is_active else 0.0
        n_active += is_active
    for a in range(count):
        n_known += signs[order[a]] != 0.0
    return n_active == n_known == count


@loop_helper
def _solve_transposed(factor: Floats, count: int, vector: Floats) -> None:
    for a in range(count):
        vector[a] /= factor[a, a]
        known = vector[a]
        for b in range(np.uint64(a + 1), np.uint64(count)):
            vector[b] -= known * factor[a, b]


@compiled
def _pivot(
    matrix: Floats, descent: Floats, weights: Floats, step: Floats, l1: Floats,
    bounds: Floats | None, signs: Floats, factor: Floats, order: Indices,
    count: int, newest: int, space: Floats,
) -> tuple[int, int]:  # fmt: skip
    """Drop or add one weight. Return the number active, or −1 at the optimum, and the newest."""
    place, length = _advance(
        matrix, descent, weights, step, l1, bounds, signs, factor, order, count, space
    )
    if place < 0:
        newest = _activate_best(matrix, descent, weights, step, l1, bounds, signs)
        if newest < 0:
            return -1, newest
        _extend(matrix, factor, order, count, newest, space)
        return count + 1, newest
    if order[place] == newest and length == 0.0:  # only rounding turns a new weight back
        return -1, newest
    _drop(factor, order, count, place)
    return count - 1, newest


@loop_helper
def _advance(
    matrix: Floats, descent: Floats, weights: Floats, step: Floats, l1: Floats,
    bounds: Floats | None, signs: Floats, factor: Floats, order: Indices, count: int, move: Floats,
) -> tuple[int, float]:  # fmt: skip
    """Move towards the minimum over the active weights, as far as their signs and bounds allow.

    Return the place in ``order`` of the weight that came to rest, or −1, and the share travelled.
    """
    for a in range(count):
        move[a] = descent[order[a]] - l1[order[a]] * signs[order[a]]
    _solve_transposed(factor, count, move)
    length, blocked, rest = 1.0, -1, 0.0
    for a in range(count - 1, -1, -1):
        known, j = 0.0, order[a]
        for b in range(np.uint64(a + 1), np.uint64(count)):
            known += factor[a, b] * move[b]
        move[a] = (move[a] - known) / factor[a, a]
        lower, upper = interval(bounds, j)
        end = upper if move[a] > 0.0 else lower
        if l1[j] > 0.0 and signs[j] * move[a] < 0.0 and signs[j] * end < 0.0:
            end = 0.0
        distance = max(math.copysign(1.0, move[a]) * (end - weights[j] - step[j]), 0.0)
        if move[a] != 0.0 and length * abs(move[a]) > distance:
            length, blocked, rest = distance / abs(move[a]), a, end
    for a in range(count):
        j, travel = order[a], length * move[a]
        step[j] += travel
        for k in range(step.size):
            descent[k] -= travel * matrix[j, k]
    if blocked >= 0:
        j = order[blocked]
        step[j], signs[j] = rest - weights[j], 0.0
    return blocked, length


@loop_helper
def _drop(factor: Floats, order: Indices, count: int, place: int) -> None:
    """Delete a column of the factor, and rotate its rows back into a triangle."""
    one, last = np.uint64(1), np.uint64(count - 1)
    for a in range(count):
        for b in range(np.uint64(max(place, a - 1)), last):
            factor[a, b] = factor[a, b + one]
    for a in range(place, count - 1):
        order[a] = order[a + 1]
        length = math.sqrt(factor[a, a] ** 2 + factor[a + 1, a] ** 2)
        cos, sin = factor[a, a] / length, factor[a + 1, a] / length
        for b in range(np.uint64(a), last):
            upper, lower = factor[a, b], factor[a + 1, b]
            factor[a, b], factor[a + 1, b] = cos * upper + sin * lower, cos * lower - sin * upper


@loop_helper
def _activate_best(
    matrix: Floats, descent: Floats, weights: Floats, step: Floats,
    l1: Floats, bounds: Floats | None, signs: Floats,
) -> int:  # fmt: skip
    """Give a sign to the resting weight with most to gain, and return it; or return −1."""
    newest, largest_gain, newest_sign = -1, 0.0, 0.0
    for j in range(descent.size):
        sign = heading = math.copysign(1.0, descent[j])
        excess = abs(descent[j]) - l1[j] * (1.0 + 1e-14)
        if bounds is not None:
            lower, upper = bounds[0, j] - weights[j], bounds[1, j] - weights[j]
            if step[j] != -weights[j]:  # on a bound away from zero, the L1 part has one slope
                sign = math.copysign(1.0, weights[j] + step[j])
                heading = math.copysign(1.0, descent[j] - sign * l1[j])
                excess = abs(descent[j] - sign * l1[j]) - 1e-14 * l1[j]
            has_room = step[j] < upper if heading > 0.0 else step[j] > lower
            excess = excess if has_room else 0.0
        if (signs[j] == 0.0) & (excess > 0.0) & (excess * excess > largest_gain * matrix[j, j]):
            newest, largest_gain, newest_sign = j, excess * excess / matrix[j, j], sign
    if newest >= 0:
        signs[newest] = newest_sign
    return newest


@loop_helper
def _extend(
    matrix: Floats, factor: Floats, order: Indices, count: int, newest: int, column: Floats
) -> None:
    order[count] = newest
    for a in range(count):
        column[a] = matrix[newest, order[a]]
    _solve_transposed(factor, count, column)
    diagonal = rest = matrix[newest, newest]
    for a in range(count):
        factor[a, count] = column[a]
        rest -= column[a] * column[a]
    factor[count, count] = math.sqrt(max(rest, 1e-14 * diagonal))


@spliced
def pivot_to_optimum(
    matrix: Floats, descent: Floats, weights: Floats, step: Floats, l1: Floats,
    bounds: Floats | None, signs: Floats, factor: Floats, order: Indices, count: int, space: Floats,
) -> int:  # fmt: skip
    """``ActiveSet.minimise`` in compiled code, for sets too small to keep Ctrl-C waiting.

    ``count`` is what the last call returned, if the matrix has only grown since; otherwise 0.
    """
    if not _has_same_active_set(weights, l1, bounds, signs, order, count):
        count = 0
    is_new, newest = count == 0, as_variable(-1)
    for j in range(step.size):
        if is_new and signs[j] != 0.0:
            _extend(matrix, factor, order, count, j, space)
            count += 1
    for _ in range(_PIVOTS_PER_WEIGHT * step.size + 20):
        after, newest = _pivot(
            matrix, descent, weights, step, l1, bounds, signs, factor, order, count, newest, space
        )
        if after < 0:
            break
        count = after
    return count
