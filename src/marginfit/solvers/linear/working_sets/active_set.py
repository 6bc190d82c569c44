"""The exact minimiser of a model with an L1 part or bounds, given its Hessian.

An active-set method (Lawson and Hanson, 1974) adds and drops weights, updating a Cholesky factor,
so that correlated columns cost no more than independent ones.

A weight is *active* while it is free to move, and then has a sign of ±1. Otherwise it rests at
zero or on a bound, and has a sign of 0.
"""

import math

import numpy as np

from marginfit.problem.penalties.norms import interval
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.jit import compiled, loop_helper
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.linear.direct.cholesky import JITTERS, upper_factor, with_diagonal

_PIVOTS_PER_WEIGHT, _SPARE_PIVOTS, _WORK_PER_CALL = 12, 20, 200_000_000
# One more weight enters at once for each so many that are active (the lasso on 20 Newsgroups).
_ACTIVE_PER_NEW, _MOST_NEW = 10, 32
_AS_GIVEN = np.ones(1)


class ActiveSet:
    """Its factor serves later calls too, which is cheap if they start near where the last ended."""

    def __init__(self, hessian: Floats, ridge: Floats | float, bounds: Floats | None) -> None:
        self._hessian, self._ridge, self._bounds, size = hessian, ridge, bounds, len(hessian)
        self._factor, self._order = np.empty((size, size)), np.empty(size, np.intp)
        self._space, self._count = np.empty((5, size)), -1
        self.matrix = with_diagonal(hessian, ridge, JITTERS[0])

    def minimise(
        self, descent: Floats, weights: Floats, l1: Floats, accuracy: float = 0.0
    ) -> Floats | None:
        """The exact step Δ. It is kept apart from w, whose rounding would swamp a small one."""
        steps = self.minimise_each(descent[None], weights, l1, _AS_GIVEN)
        return None if steps is None else steps[0]

    def minimise_each(
        self, descents: Floats, weights: Floats, l1: Floats, strengths: Floats,
        accuracy: float = 0.0,
    ) -> Floats | None:  # fmt: skip
        if self._count < 0 and not self._factorise(weights, l1):
            return None
        steps, done, size = np.zeros(descents.shape), 0, len(weights)
        per_call = 8 + _WORK_PER_CALL // (1 + size * size)
        for _ in range(1 + len(steps) * (_PIVOTS_PER_WEIGHT * size + _SPARE_PIVOTS) // per_call):
            done, self._count = _pivot_along(
                self.matrix, descents, weights, l1, strengths, self._bounds, steps, done,
                self._factor, self._order, self._count, self._space, per_call,
            )  # fmt: skip
            if done == len(steps):
                break
            checkpoint()
        return steps

    def _factorise(self, weights: Floats, l1: Floats) -> bool:
        is_active = (weights != 0.0) | (l1 == 0.0)
        if self._bounds is not None:
            is_active &= (self._bounds[0] < weights) & (weights < self._bounds[1])
        active = is_active.nonzero()[0]
        for jitter in JITTERS:
            if jitter > JITTERS[0]:
                self.matrix = with_diagonal(self._hessian, self._ridge, jitter)
            factor = upper_factor(self.matrix.take(active, axis=0).take(active, axis=1))
            if factor is not None:
                count = self._count = len(active)
                self._factor[:count, :count], self._order[:count] = factor, active
                return True
        return False


@compiled
def _pivot_along(
    matrix: Floats, descents: Floats, weights: Floats, l1: Floats, strengths: Floats,
    bounds: Floats | None, steps: Floats, first: int,
    factor: Floats, order: Indices, count: int, space: Floats, pivots_left: int,
) -> tuple[int, int]:  # fmt: skip
    """Go on from ``steps[first]``. Return the number of steps done, and of active weights."""
    descent, cuts, signs, move, is_missing = space[0], space[1], space[2], space[3], space[4]
    _start_from(matrix, weights, steps[first], l1, bounds, descent, signs)
    for point in range(first, len(steps)):
        step, n_new = steps[point], 0  # those that are active and have not moved yet
        for j in range(step.size):
            descent[j] += descents[point, j] - (descents[point - 1, j] if point > first else 0.0)
            cuts[j], step[j] = strengths[point] * l1[j], steps[max(point - 1, first), j]
        for _ in range(_PIVOTS_PER_WEIGHT * step.size + _SPARE_PIVOTS):
            if pivots_left <= 0 and n_new == 0:
                return point, count
            pivots_left -= 1
            count = _update_factor(matrix, signs, factor, order, count, is_missing, move)
            place, length = _advance(
                matrix, descent, weights, step, cuts, bounds, signs, factor, order, count, move
            )
            if place < 0:
                n_new = 0
                while n_new <= min(count // _ACTIVE_PER_NEW, _MOST_NEW):
                    if _activate_best(matrix, descent, weights, step, cuts, bounds, signs) < 0:
                        break
                    n_new += 1
                if n_new == 0:
                    break
                pivots_left -= n_new // 2
            elif length > 0.0:
                n_new = 0
            elif place >= count - n_new:
                n_new -= 1
                if n_new == 0:  # only rounding can turn them all back
                    break
    return len(steps), count


@loop_helper
def _start_from(
    matrix: Floats, weights: Floats, step: Floats, l1: Floats, bounds: Floats | None,
    descent: Floats, signs: Floats,
) -> None:  # fmt: skip
    """Set the signs and the step's part of the descent."""
    for j in range(step.size):
        (lower, upper), moved = interval(bounds, j), weights[j] + step[j]
        is_inside = (lower - weights[j] < step[j]) & (step[j] < upper - weights[j])
        is_active = is_inside & ((moved != 0.0) | (l1[j] == 0.0))
        signs[j], descent[j] = math.copysign(1.0, moved) if is_active else 0.0, 0.0
    for j in range(step.size):
        for k in range(step.size if step[j] != 0.0 else 0):
            descent[k] -= step[j] * matrix[j, k]


@loop_helper
def _update_factor(
    matrix: Floats, signs: Floats, factor: Floats, order: Indices, count: int,
    is_missing: Floats, column: Floats,
) -> int:  # fmt: skip
    """Make it the factor of the active weights, and return their number."""
    for j in range(signs.size):
        is_missing[j] = signs[j]
    for a in range(count - 1, -1, -1):
        is_missing[order[a]] = 0.0
        if signs[order[a]] == 0.0:
            _drop(factor, order, count, a)
            count -= 1
    for j in range(signs.size):
        if is_missing[j] != 0.0:
            _extend(matrix, factor, order, count, j, column)
            count += 1
    return count


@loop_helper
def _solve_transposed(factor: Floats, count: int, vector: Floats) -> None:
    for a in range(count):
        vector[a] /= factor[a, a]
        known = vector[a]
        for b in range(np.uint64(a + 1), np.uint64(count)):
            vector[b] -= known * factor[a, b]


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
    for a in range(count if length > 0.0 else 0):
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
