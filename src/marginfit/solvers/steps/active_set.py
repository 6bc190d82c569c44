"""The exact minimiser of a model with an L1 part or bounds, given its Hessian.

A few sweeps of coordinate descent guess the support. An active-set method (Lawson and Hanson,
1974) then adds and drops one weight at a time, updating a Cholesky factor, so that correlated
columns cost no more than independent ones.
"""

import math

import numpy as np

from marginfit.problem.penalty import pressure
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.runtime.jit import helper, kernel, loop_helper
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.steps.cholesky import JITTERS, upper_factor, with_diagonal
from marginfit.solvers.steps.model import Model

_WORK_PER_CALL = 2e8
_PIVOTS_PER_WEIGHT = 6


def minimise_with_hessian(model: Model, hessian: Floats) -> Floats | None:
    """The step Δ. It is kept apart from w, whose rounding would swamp a small one."""
    weights, l1 = model.weights.ravel(), model.penalty.l1.ravel()
    positive, size = model.penalty.positive.ravel(), model.weights.size
    free = (l1 == 0.0) & ~positive
    per_call = max(1, int(_WORK_PER_CALL / size**2))
    for jitter in JITTERS:
        matrix = with_diagonal(hessian, model.ridge().ravel(), jitter)
        descent, step = model.descent().ravel(), np.zeros(size)
        terms = matrix, descent, weights, step, l1, positive
        _guess_support(*terms, min(3 + size // 8, 4 * per_call))
        signs = np.where(free, 0.0, np.sign(weights + step))
        active = np.flatnonzero(free | (signs != 0.0))
        if (start := upper_factor(matrix.take(active, axis=0).take(active, axis=1))) is not None:
            break
    else:
        return None
    count, factor, order = len(active), np.empty((size, size)), np.empty(size, np.intp)
    factor[:count, :count], order[:count] = start, active
    pivots = _PIVOTS_PER_WEIGHT * size + 20
    for _ in range(-(-pivots // per_call)):
        checkpoint()
        count = _pivot(*terms, signs, factor, order, count, min(pivots, per_call), np.empty(size))
        if count < 0:
            break
    return step.reshape(model.weights.shape)


@helper
def coordinate_step(
    weight: float, step: float, descent: float, bend: float, l1: float, positive: bool
) -> float:
    """The best step for one weight. It is exactly −weight where that is to become zero."""
    target = (weight + step) * bend + descent
    if pressure(target, positive) <= l1 and (l1 > 0.0 or positive):
        return -weight
    return step + (descent - math.copysign(l1, target)) / bend


@loop_helper
def _subtract(target: Floats, factor: float, source: Floats, start: int, stop: int) -> None:
    for k in range(np.uint64(start), np.uint64(stop)):
        target[k] -= factor * source[k]


@kernel
def _guess_support(
    matrix: Floats,
    descent: Floats,
    weights: Floats,
    step: Floats,
    l1: Floats,
    positive: Mask,
    sweeps: int,
) -> None:
    for _ in range(sweeps):
        switched = 0
        for j in range(step.size):
            new = coordinate_step(weights[j], step[j], descent[j], matrix[j, j], l1[j], positive[j])
            if new != step[j]:
                switched += (new == -weights[j]) | (step[j] == -weights[j])
                _subtract(descent, new - step[j], matrix[j], 0, step.size)
                step[j] = new
        if switched == 0:
            break


@loop_helper
def _solve_transposed(factor: Floats, count: int, vector: Floats) -> None:
    for a in range(count):
        vector[a] /= factor[a, a]
        _subtract(vector, vector[a], factor[a], a + 1, count)


@loop_helper
def _solve(factor: Floats, count: int, vector: Floats) -> None:
    _solve_transposed(factor, count, vector)
    for a in range(count - 1, -1, -1):
        known = 0.0
        for b in range(np.uint64(a + 1), np.uint64(count)):
            known += factor[a, b] * vector[b]
        vector[a] = (vector[a] - known) / factor[a, a]


@loop_helper
def _drop(factor: Floats, order: Indices, count: int, place: int) -> None:
    """Delete a column of the factor, and rotate its rows back into a triangle."""
    one, last = np.uint64(1), np.uint64(count - 1)
    for a in range(count):
        for b in range(np.uint64(max(place, a - 1)), last):
            factor[a, b] = factor[a, b + one]
    for a in range(place, count - 1):
        order[a] = order[a + 1]
        upper, lower = factor[a], factor[a + 1]
        length = math.sqrt(upper[a] * upper[a] + lower[a] * lower[a])
        cos, sin = upper[a] / length, lower[a] / length
        for b in range(np.uint64(a), last):
            upper[b], lower[b] = cos * upper[b] + sin * lower[b], cos * lower[b] - sin * upper[b]


@loop_helper
def _append(row: Floats, factor: Floats, order: Indices, count: int, space: Floats) -> None:
    """Extend the factor by the weight ``order[count]``, whose row of the matrix is given."""
    for a in range(count):
        space[a] = row[order[a]]
    _solve_transposed(factor, count, space)
    diagonal = rest = row[order[count]]
    for a in range(count):
        factor[a, count] = space[a]
        rest -= space[a] * space[a]
    factor[count, count] = math.sqrt(max(rest, 1e-14 * diagonal))


@kernel
def _pivot(
    matrix: Floats,
    descent: Floats,
    weights: Floats,
    step: Floats,
    l1: Floats,
    positive: Mask,
    signs: Floats,
    factor: Floats,
    order: Indices,
    count: int,
    pivots: int,
    move: Floats,
) -> int:
    """Return the new number of active weights, or −1 at the minimum."""
    newest = -1
    for _ in range(pivots):
        for a in range(count):
            move[a] = descent[order[a]] - l1[order[a]] * signs[order[a]]
        _solve(factor, count, move)
        length, blocked = 1.0, -1
        for a in range(count):
            j = order[a]
            room, approach = max(signs[j] * (weights[j] + step[j]), 0.0), -signs[j] * move[a]
            if length * approach > room:
                length, blocked = room / approach, a
        for a in range(count):
            step[order[a]] += length * move[a]
            _subtract(descent, length * move[a], matrix[order[a]], 0, step.size)
        if blocked >= 0:
            j = order[blocked]
            step[j], signs[j] = -weights[j], 0.0
            if j == newest and length == 0.0:  # only rounding can turn a newcomer back
                return -1
            _drop(factor, order, count, blocked)
            count -= 1
            continue
        newest, largest_gain = -1, 0.0
        for j in range(step.size):
            excess = pressure(descent[j], positive[j]) - l1[j] * (1.0 + 1e-14)
            is_resting = (signs[j] == 0.0) & ((l1[j] > 0.0) | positive[j])
            if is_resting & (excess > 0.0) & (excess * excess > largest_gain * matrix[j, j]):
                newest, largest_gain = j, excess * excess / matrix[j, j]
        if newest < 0:
            return -1
        order[count], signs[newest] = newest, math.copysign(1.0, descent[newest])
        _append(matrix[newest], factor, order, count, move)
        count += 1
    return count
