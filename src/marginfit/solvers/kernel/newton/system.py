"""Newton's equations in the coefficients. Only the rows S with curvature D enter the matrix:

    (K_SS + D⁻¹) d_S + δ = D⁻¹(u − β)_S − K_SN d_N,      Σ(β + d) = total,

where u = −f′(z), d_N = (u − β)_N on the other rows, and δ is the intercept's step; each group of
rows has its own δ and total. They are solved as
 (I + sKs)x + δs = r, with s = √D and d_S = sx. Half the squared residual is then the duality gap
of the quadratic model.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from marginfit.matrix.gram.base import sparse_apply
from marginfit.matrix.gram.cholesky import PivotedCholesky
from marginfit.problem.kernel.problem import KernelProblem
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import checkpoint, sum_of_stripes
from marginfit.solvers import tuning

Operator = Callable[[Floats], Floats]

_FIRST_RANK, _ROWS_AT_ONCE = 64, 1024
_FEWEST_ITERATIONS, _MOST_ITERATIONS = 10, 100
_RESIDUAL_REDUCTION = 1e-4  # of its square


class Step(NamedTuple):
    weights: Floats
    intercepts: Floats
    scores: Floats  # K·weights
    is_solved: bool


class NewtonSystem:
    """Solves by Cholesky, or by conjugate gradients with a low-rank factor as preconditioner.

    The factor grows whenever the iterations cost more than it does.
    """

    def __init__(self, problem: KernelProblem) -> None:
        self._rows, self._gram = problem.rows, problem.matrix.exact
        self._totals = problem.equalities.totals
        self._indicators = np.eye(len(self._totals))[problem.groups]  # of each row's group
        diagonal = problem.matrix.diagonal[self._rows]
        most_rank = max(tuning.KERNEL_NEWTON_ENTRIES // len(self._rows), 1)
        self._factor = PivotedCholesky(self._gram, self._rows, diagonal, most_rank)
        self._factor.grow(_FIRST_RANK)

    def step(self, weights: Floats, duals: Floats, curvature: Floats, gap: float) -> Step:
        """A model whose ``gap`` is this small counts as solved.

        A group with no curvature has no Newton step for its intercept, which is then NaN.
        """
        curved, step = np.flatnonzero(curvature), duals - weights
        intercepts, is_solved = np.full(len(self._totals), np.nan), True
        if len(curved):
            root, indicators = np.sqrt(curvature[curved]), self._indicators[curved]
            right = step[curved] / root
            step[curved] = 0.0
            right -= root * self._times(step, curved)
            used = indicators.any(axis=0)
            normals = root[:, None] * indicators[:, used]
            totals = (self._totals - (weights + step) @ self._indicators)[used]
            x, intercepts[used], is_solved = self._solve(curved, root, right, normals, totals, gap)
            step[curved] = root * x
        return Step(step, intercepts, self._times(step, np.arange(len(step))), is_solved)

    def _times(self, weights: Floats, targets: Indices) -> Floats:
        if self._factor.is_exact:
            columns = self._factor.transposed
            scores: Floats = ((columns @ weights) @ columns)[targets]
            return scores
        return sparse_apply(self._gram, self._rows, weights, self._rows[targets])

    def _solve(
        self,
        curved: Indices,
        root: Floats,
        right: Floats,
        normals: Floats,
        totals: Floats,
        gap: float,
    ) -> tuple[Floats, Floats, bool]:
        factor, size, spread = self._factor, len(curved), np.zeros(len(self._rows))

        def times(x: Floats) -> Floats:
            spread[curved] = root * x
            return x + root * self._times(spread, curved)

        goal = max(_RESIDUAL_REDUCTION * float(right @ right), 2.0 * gap)
        product = size**2 * self._gram.work
        cheap_rank = int(math.sqrt(_FEWEST_ITERATIONS / 2.0 * product / len(self._rows)))
        while True:
            low_rank = len(self._rows) * factor.rank**2 + _FEWEST_ITERATIONS * product
            is_cheaper = size <= factor.rank if factor.is_exact else size**3 / 6.0 <= low_rank
            is_stuck = not (factor.can_grow or factor.is_exact)
            if size**2 <= tuning.KERNEL_NEWTON_ENTRIES and (is_cheaper or is_stuck):
                inverse = self._inverse(curved, root)
                free, along = inverse(right), np.column_stack([*map(inverse, normals.T)])
                excess = free @ normals - totals
                intercepts = np.linalg.solve(normals.T @ along, excess).astype(np.float64)
                return free - along @ intercepts, intercepts, True
            if factor.can_grow and factor.rank < cheap_rank:
                factor.grow(cheap_rank)
                continue
            most = _MOST_ITERATIONS
            if factor.can_grow:
                most = max(_FEWEST_ITERATIONS, int(size * factor.rank**2 / product))
            inverse = self._low_rank_inverse(curved, root)
            found = _conjugate_gradients(times, inverse, right, normals, totals, goal, most)
            if found[2] or not factor.can_grow:
                return found
            factor.grow(2 * factor.rank)

    def _inverse(self, curved: Indices, root: Floats) -> Operator:
        rows = self._rows[curved]
        matrix = np.ascontiguousarray(self._gram.block(rows, rows))
        matrix *= root
        matrix *= root[:, None]
        return _inverse_beyond_identity(matrix)

    def _low_rank_inverse(self, curved: Indices, root: Floats) -> Operator:
        """Of I + sLLᵀs, by Woodbury's identity."""
        columns, spread = self._factor.transposed, np.zeros(len(self._rows))

        def gram(start: int, stop: int) -> Floats:
            total = np.zeros((len(columns), len(columns)))
            for first in range(start, stop, _ROWS_AT_ONCE):
                checkpoint()
                part = slice(first, min(first + _ROWS_AT_ONCE, stop))
                scaled = columns.take(curved[part], axis=1) * root[part]
                total += scaled @ scaled.T
            return total

        work = len(curved) * len(columns) ** 2 / 2.0
        inner = _inverse_beyond_identity(sum_of_stripes(gram, len(curved), work))

        def inverse(x: Floats) -> Floats:
            spread[curved] = root * x
            result: Floats = x - root * (inner(columns @ spread) @ columns)[curved]
            return result

        return inverse


def _inverse_beyond_identity(matrix: Floats) -> Operator:
    """x ↦ (I + matrix)⁻¹x. The matrix is overwritten."""
    matrix.flat[:: len(matrix) + 1] += 1.0
    factor = cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return lambda x: cho_solve(factor, x, check_finite=False)


def _conjugate_gradients(
    times: Operator, inverse: Operator, right: Floats, normals: Floats, totals: Floats,
    goal: float, most_iterations: int,
) -> tuple[Floats, Floats, bool]:  # fmt: skip
    """Ax + Nδ = right with Nᵀx = totals: x, δ and whether ‖residual‖² reached ``goal``.

    Each residual is projected, so that every iterate meets the constraints (Gould, Hribar and
    Nocedal, 2001).
    """
    along = np.column_stack([*map(inverse, normals.T)])
    along = along @ np.linalg.inv(normals.T @ along)
    x, multipliers = along @ totals, np.zeros(len(totals))
    residual, direction, last = right - times(x), np.zeros(len(x)), 1.0
    for _ in range(most_iterations):
        checkpoint()
        shift = residual @ along
        multipliers += shift
        residual -= normals @ shift
        if residual @ residual <= goal:
            return x, multipliers, True
        preconditioned = inverse(residual)
        preconditioned -= along @ (preconditioned @ normals)
        size = float(residual @ preconditioned)
        direction, last = preconditioned + size / last * direction, size
        image = times(direction)
        length = size / (direction @ image)
        x, residual = x + length * direction, residual - length * image
    return x, multipliers + residual @ along, False
