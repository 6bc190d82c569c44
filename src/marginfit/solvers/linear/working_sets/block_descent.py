"""Block coordinate descent on a quadratic model whose Hessian is known.

A visit is one proximal gradient step in a block. Every few sweeps the iterates are extrapolated
(Anderson, 1965; Bertrand and Massias, 2021). Weights are laid out as (scores, columns), with each
block's columns side by side, and every score has the same Hessian.
"""

import math

import numpy as np

from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.jit import compiled, loop_helper

_MEMORY, _POWER_STEPS = 5, 5


class BlockDescent:
    def __init__(self, hessian: Floats, starts: Indices, n_scores: int) -> None:
        self.hessian, self._starts, self._largest = hessian, starts, np.empty(len(starts) - 1)
        _largest_eigenvalues(hessian, starts, self._largest, np.empty((2, len(hessian))))
        self._history = np.empty((_MEMORY + 2, 2, n_scores * len(hessian)))
        self._system = np.empty((_MEMORY, _MEMORY + 1))

    def minimise(
        self, weights: Floats, correlations: Floats, l1: Floats, l2: Floats, goal: float, most: int
    ) -> bool:
        """Move both arrays, until no block's KKT violation is ``goal`` times its threshold.

        Say whether that took at most so many sweeps.
        """
        terms = self.hessian, self._starts, self._largest, l1, l2
        return _descend(*terms, weights, correlations, goal, most, self._history, self._system)


@compiled
def _largest_eigenvalues(hessian: Floats, starts: Indices, found: Floats, space: Floats) -> None:
    """By the power method. It errs low, but steps of up to twice the right length converge."""
    for g in range(found.size):
        block, size, top = range(starts[g], starts[g + 1]), 1.0, 1e-300
        for i in block:
            space[0, i], top = math.sin(1.0 + i * i), max(top, hessian[i, i])
        for _ in range(_POWER_STEPS):
            squares = 0.0
            for i in block:
                total = 0.0
                for j in block:
                    total += hessian[i, j] * space[0, j]
                space[1, i], squares = total, squares + total * total
            size = math.sqrt(squares)
            for i in block:
                space[0, i] = space[1, i] / max(size, 1e-300)
        found[g] = max(size, top)


@loop_helper
def _sweep(
    hessian: Floats, starts: Indices, largest: Floats, l1: Floats, l2: Floats,
    weights: Floats, correlations: Floats, moves: Floats, least_rate: float,
) -> float:  # fmt: skip
    """Return the square of the largest violation met. A free block borrows a threshold."""
    worst, width = 0.0, weights.shape[1]
    for g in range(l1.size):
        block, curvature = range(np.uint64(starts[g]), np.uint64(starts[g + 1])), largest[g]
        squares = travel = 0.0
        for k in range(len(weights)):
            for j in block:
                moves[j + np.uint64(k * width)] = z = curvature * weights[k, j] + correlations[k, j]
                squares += z * z
        is_kept = squares > l1[g] * l1[g]
        share = (1.0 - l1[g] / math.sqrt(squares)) / (curvature + l2[g]) if is_kept else 0.0
        for k in range(len(weights)):
            for j in block:
                new = share * moves[j + np.uint64(k * width)]
                move, weights[k, j] = new - weights[k, j], new
                if move != 0.0:
                    travel += move * move
                    for i in range(width):
                        correlations[k, i] -= move * hessian[j, i]
        threshold = l1[g] * l1[g] if l1[g] > 0.0 else least_rate * curvature
        worst = max(worst, travel * (curvature + l2[g]) ** 2 / threshold)
    return worst


@loop_helper
def _mix(history: Floats, system: Floats) -> None:
    """Put last the affine mixture of the iterates whose changes cancel best."""
    size = history.shape[2]
    for a in range(_MEMORY):
        for b in range(a + 1):
            total = 0.0
            for i in range(size):
                change = history[a + 1, 0, i] - history[a, 0, i]
                total += change * (history[b + 1, 0, i] - history[b, 0, i])
            system[a, b] = system[b, a] = total
        system[a, a], system[a, _MEMORY] = system[a, a] * (1.0 + 1e-10), 1.0
    for a in range(_MEMORY):
        for b in range(_MEMORY):
            ratio = system[b, a] / system[a, a] * (a != b)
            for c in range(_MEMORY + 1):
                system[b, c] -= ratio * system[a, c]
    total = 0.0
    for a in range(_MEMORY):
        total += system[a, _MEMORY] / system[a, a]
    for a in range(_MEMORY):
        share = system[a, _MEMORY] / system[a, a] / total
        for part in range(2):
            for i in range(size):
                before = history[-1, part, i] if a else 0.0
                history[-1, part, i] = before + share * history[a + 1, part, i]


@loop_helper
def _rise(history: Floats, starts: Indices, l1: Floats, l2: Floats) -> float:
    """Of the model, from the newest iterate to the mixture."""
    rise = 0.0
    for g in range(l1.size):
        old = new = growth = 0.0
        for first in range(0, history.shape[2], starts[-1]):
            for i in range(np.uint64(first + starts[g]), np.uint64(first + starts[g + 1])):
                v, w = history[-1, 0, i], history[-2, 0, i]
                rise -= 0.5 * (v - w) * (history[-1, 1, i] + history[-2, 1, i])
                old, new, growth = old + w * w, new + v * v, growth + (v - w) * (v + w)
        rise += growth * (l1[g] / (math.sqrt(old) + math.sqrt(new) + 1e-300) + 0.5 * l2[g])
    return rise


@compiled
def _descend(
    hessian: Floats, starts: Indices, largest: Floats, l1: Floats, l2: Floats, weights: Floats,
    correlations: Floats, goal: float, most: int, history: Floats, system: Floats,
) -> bool:  # fmt: skip
    least_rate, width = math.inf, weights.shape[1]
    for g in range(l1.size):
        least_rate = min(least_rate, l1[g] * l1[g] / largest[g] if l1[g] > 0.0 else math.inf)
    for count in range(most):
        moves, slot = history[-1, 0], count % (_MEMORY + 1)
        worst = _sweep(hessian, starts, largest, l1, l2, weights, correlations, moves, least_rate)
        if not worst > goal * goal:
            return worst <= goal * goal
        for k in range(len(weights)):
            for j in range(width):
                i = np.uint64(k * width + j)
                history[slot, 0, i], history[slot, 1, i] = weights[k, j], correlations[k, j]
        if slot == _MEMORY:
            _mix(history, system)
            if _rise(history, starts, l1, l2) < 0.0:
                for k in range(len(weights)):
                    for j in range(width):
                        i = np.uint64(k * width + j)
                        weights[k, j], correlations[k, j] = history[-1, 0, i], history[-1, 1, i]
    return False
