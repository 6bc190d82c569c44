"""Block coordinate descent on a quadratic plus a sum of norms, given its Hessian.

A visit is one proximal gradient step in a group. Every few sweeps the iterates are extrapolated
(Anderson, 1965; Bertrand and Massias, 2021). Weights have a row for each score, and every score has
the same Hessian. Group g has the columns ``order[starts[g]:starts[g + 1]]``.
"""

import math

import numpy as np

from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.jit import compiled, loop_helper
from marginfit.runtime.threads import checkpoint

_MEMORY, _POWER_STEPS = 5, 5
_MOST_SWEEPS, _WORK_PER_CALL = 2000, 5e8


class BlockDescent:
    def __init__(self, hessian: Floats, labels: Indices) -> None:
        self._hessian, self._order = hessian, labels.argsort(kind="stable").astype(np.uint64)
        self._starts = np.append(0, np.bincount(labels).cumsum())

    def minimise_each(
        self, descents: Floats, weights: Floats, l1: Floats, strengths: Floats, goal: float
    ) -> Floats | None:
        """The steps after which no group's KKT violation is ``goal`` times its threshold; or None
        if one takes too many sweeps."""
        # The weights and the descent now, after each of the last sweeps, and extrapolated.
        iterates, steps = np.empty((_MEMORY + 3, 2, *weights.shape)), np.empty(descents.shape)
        moved, left = iterates[0]
        moved[:], left[:] = weights, descents[0]
        most = min(_MOST_SWEEPS, int(_WORK_PER_CALL / (len(weights) * self._hessian.size)))
        terms = self._hessian, self._order, self._starts, self._curvatures
        flat, system = iterates.reshape(len(iterates), -1), np.empty((_MEMORY, _MEMORY + 1))
        for k, strength in enumerate(strengths.tolist()):
            if k:
                checkpoint()
                left += descents[k] - descents[k - 1]
            if not _descend(*terms, strength * l1, goal, most, iterates, flat, system):
                return None
            np.subtract(moved, weights, out=steps[k])
        return steps

    @cached_property
    def _curvatures(self) -> Floats:
        found, space = np.empty(len(self._starts) - 1), np.empty((2, len(self._order)))
        _largest_eigenvalues(self._hessian, self._order, self._starts, found, space)
        return found


@compiled
def _largest_eigenvalues(
    hessian: Floats, order: Array, starts: Indices, found: Floats, space: Floats
) -> None:
    """By the power method. It errs low, but steps of up to twice the right length converge."""
    vector, image = space[0], space[1]
    for g in range(found.size):
        group, size, largest_entry = order[starts[g] : starts[g + 1]], 1.0, 1e-300
        for i in group:
            vector[i] = math.sin(1.0 + i * i)
            largest_entry = max(largest_entry, hessian[i, i])
        for _ in range(_POWER_STEPS):
            squares = 0.0
            for i in group:
                total = 0.0
                for j in group:
                    total += hessian[i, j] * vector[j]
                image[i] = total
                squares += total * total
            size = math.sqrt(squares)
            for i in group:
                vector[i] = image[i] / max(size, 1e-300)
        found[g] = max(size, largest_entry)


@loop_helper
def _sweep(
    hessian: Floats, order: Array, starts: Indices, curvatures: Floats, l1: Floats,
    weights: Floats, descent: Floats, targets: Floats, least_rate: float,
) -> float:  # fmt: skip
    """Return the square of the largest violation met. A free group borrows a threshold."""
    worst = 0.0
    for g in range(l1.size):
        places, curvature = range(np.uint64(starts[g]), np.uint64(starts[g + 1])), curvatures[g]
        squares = travel = 0.0
        for k in range(len(weights)):
            for t in places:
                targets[k, t] = curvature * weights[k, order[t]] + descent[k, order[t]]
                squares += targets[k, t] ** 2
        is_kept = squares > l1[g] * l1[g]
        share = (1.0 - l1[g] / math.sqrt(squares)) / curvature if is_kept else 0.0
        for k in range(len(weights)):
            for t in places:
                j, new = order[t], share * targets[k, t]
                move, weights[k, j] = new - weights[k, j], new
                if move != 0.0:
                    travel += move * move
                    for i in range(len(hessian)):
                        descent[k, i] -= move * hessian[j, i]
        threshold = l1[g] * l1[g] if l1[g] > 0.0 else least_rate * curvature
        worst = max(worst, travel * curvature**2 / threshold)
    return worst


@loop_helper
def _extrapolate(past: Floats, mixture: Floats, system: Floats) -> None:
    """The affine mixture of the iterates whose changes in the weights cancel best."""
    for a in range(_MEMORY):
        for b in range(a + 1):
            total = 0.0
            for i in range(mixture.size // 2):
                total += (past[a + 1, i] - past[a, i]) * (past[b + 1, i] - past[b, i])
            system[a, b] = system[b, a] = total
        system[a, a] *= 1.0 + 1e-10
        system[a, _MEMORY] = 1.0
    for a in range(_MEMORY):  # Gauss-Jordan elimination
        for b in range(_MEMORY):
            ratio = 0.0 if a == b else system[b, a] / system[a, a]
            for c in range(_MEMORY + 1):
                system[b, c] -= ratio * system[a, c]
    total = 0.0
    for a in range(_MEMORY):
        total += system[a, _MEMORY] / system[a, a]
    mixture[:] = 0.0
    for a in range(_MEMORY):
        share = system[a, _MEMORY] / system[a, a] / total
        for i in range(mixture.size):
            mixture[i] += share * past[a + 1, i]


@loop_helper
def _rise(old: Floats, new: Floats, order: Array, starts: Indices, l1: Floats) -> float:
    """Of the objective, from one iterate to another."""
    rise = 0.0
    for g in range(l1.size):
        old_square = new_square = growth = 0.0
        for k in range(old.shape[1]):
            for t in range(np.uint64(starts[g]), np.uint64(starts[g + 1])):
                j = order[t]
                w, v = old[0, k, j], new[0, k, j]
                rise -= 0.5 * (v - w) * (old[1, k, j] + new[1, k, j])
                old_square += w * w
                new_square += v * v
                growth += (v - w) * (v + w)
        rise += l1[g] * growth / (math.sqrt(old_square) + math.sqrt(new_square) + 1e-300)
    return rise


@compiled
def _descend(
    hessian: Floats, order: Array, starts: Indices, curvatures: Floats, l1: Floats,
    goal: float, most: int, iterates: Floats, flat: Floats, system: Floats,
) -> bool:  # fmt: skip
    """``flat`` has each of the ``iterates`` in one dimension."""
    least_rate = math.inf
    for g in range(l1.size):
        if l1[g] > 0.0:
            least_rate = min(least_rate, l1[g] * l1[g] / curvatures[g])
    weights, descent, space = iterates[0, 0], iterates[0, 1], iterates[-1, 0]
    for count in range(most):
        worst = _sweep(hessian, order, starts, curvatures, l1, weights, descent, space, least_rate)
        if not worst > goal * goal:
            return worst <= goal * goal
        slot = count % (_MEMORY + 1)
        for i in range(flat.shape[1]):
            flat[1 + slot, i] = flat[0, i]
        if slot == _MEMORY:
            _extrapolate(flat[1:], flat[-1], system)
            if _rise(iterates[0], iterates[-1], order, starts, l1) < 0.0:
                for i in range(flat.shape[1]):
                    flat[0, i] = flat[-1, i]
    return False
