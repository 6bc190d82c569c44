"""Newton's equations in the coefficients. Only the rows S with curvature D enter the matrix:

    (K_SS + D⁻¹) d_S + δ = D⁻¹(u − β)_S − K_SN d_N,      Σ(β + d) = total,

where u = −f′(z), d_N = (u − β)_N on the other rows, and δ is the intercept's step; each group of
rows has its own δ and total. They are solved as
 (I + sKs)x + δs = r, with s = √D and d_S = sx. Half the squared residual is then the duality gap
of the quadratic model.
"""

import math
from typing import NamedTuple

import numpy as np

from marginfit.matrix.gram.base import sparse_apply
from marginfit.matrix.gram.cholesky import PivotedCholesky
from marginfit.problem.kernel.problem import KernelProblem
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import checkpoint
from marginfit.solvers import tuning
from marginfit.solvers.kernel.newton.inverses import LowRankInverse, Operator, exact_inverse

_FIRST_RANK, _FEWEST_ITERATIONS, _MOST_ITERATIONS = 64, 10, 100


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
        self._problem, self._rows, self._gram = problem, problem.rows, problem.matrix.exact
        self._totals = problem.equalities.totals
        self._indicators = np.eye(len(self._totals))[problem.groups]  # of each row's group
        diagonal = problem.matrix.diagonal[self._rows]
        most_rank = max(tuning.KERNEL_FACTOR_ENTRIES // len(self._rows), 1)
        self._factor = PivotedCholesky(self._gram, self._rows, diagonal, most_rank)
        self._factor.grow(_FIRST_RANK)
        self._needed_rank, self._low_rank = self._factor.rank, LowRankInverse(self._factor)

    def step(
        self, weights: Floats, duals: Floats, curvature: Floats, gap: float, reduction: float
    ) -> Step:
        """A model counts as solved if its ``gap`` is this small, or has fallen by ``reduction``.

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
            goal = max(reduction * float(right @ right), 2.0 * gap)
            x, intercepts[used], is_solved = self._solve(curved, root, right, normals, totals, goal)
            step[curved] = root * x
        return Step(step, intercepts, self._times(step), is_solved)

    def _times(self, weights: Floats, targets: Indices | None = None) -> Floats:
        """K·weights, on all rows or some."""
        if self._factor.is_exact:
            columns = self._factor.transposed
            scores: Floats = (columns @ weights) @ columns
            return scores if targets is None else scores[targets]
        if targets is None:
            return self._problem.scores(self._gram, weights)
        return sparse_apply(self._gram, self._rows, weights, self._rows[targets])

    def _solve(
        self,
        curved: Indices,
        root: Floats,
        right: Floats,
        normals: Floats,
        totals: Floats,
        goal: float,
    ) -> tuple[Floats, Floats, bool]:
        factor, size, rows = self._factor, len(curved), self._rows[curved]
        spread = np.zeros(len(self._rows))

        def times(x: Floats) -> Floats:
            if not factor.is_exact:
                return x + root * self._gram.apply(rows, root * x, rows)
            spread[curved] = root * x
            return x + root * self._times(spread, curved)

        product = size**2 * self._gram.work / 2.0
        cheap_rank = int(math.sqrt(_FEWEST_ITERATIONS * product / len(self._rows)))
        while True:
            rank = max(cheap_rank, self._needed_rank) if factor.can_grow else factor.rank
            low_rank = len(self._rows) * rank**2 + _FEWEST_ITERATIONS * product
            is_cheaper = size <= factor.rank if factor.is_exact else size**3 / 6.0 <= low_rank
            is_stuck = not (factor.can_grow or factor.is_exact)
            if size**2 <= tuning.KERNEL_NEWTON_ENTRIES and (is_cheaper or is_stuck):
                inverse = exact_inverse(self._gram, rows, root)
                free, along = inverse(right), np.column_stack([*map(inverse, normals.T)])
                excess = free @ normals - totals
                intercepts = np.linalg.solve(normals.T @ along, excess).astype(np.float64)
                return free - along @ intercepts, intercepts, True
            if factor.can_grow and factor.rank < rank:
                factor.grow(rank)
                continue
            most = _MOST_ITERATIONS
            if factor.can_grow:
                most = max(_FEWEST_ITERATIONS, int(size * factor.rank**2 / product))
            inverse = self._low_rank.at(curved, root)
            equations = right, normals, totals
            x, intercepts, is_solved = _conjugate_gradients(times, inverse, *equations, goal, most)
            if is_solved or not factor.can_grow:
                return x, intercepts, is_solved
            self._needed_rank = 2 * factor.rank


def _conjugate_gradients(
    times: Operator, inverse: Operator, right: Floats, normals: Floats, totals: Floats,
    goal: float, most_iterations: int,
) -> tuple[Floats, Floats, bool]:  # fmt: skip
    """Ax + Nδ = right with Nᵀx = totals: x, δ and whether ‖residual‖² reached ``goal``.

    Each residual is projected, so that every iterate meets the constraints (Gould, Hribar and
    Nocedal, 2001). The residuals swing widely, so what is returned is a running average of the
    iterates whose residual never grows (Zhou and Walker, 1994).
    """
    along = np.column_stack([*map(inverse, normals.T)])
    along = along @ np.linalg.inv(normals.T @ along)
    x, multipliers = along @ totals, np.zeros(len(totals))
    residual, direction, last = right - times(x), np.zeros(len(x)), 1.0
    best_x, best_multipliers, least = x, multipliers, residual
    for _ in range(most_iterations):
        checkpoint()
        shift = residual @ along
        multipliers, residual = multipliers + shift, residual - normals @ shift
        change = residual - least
        share = -float(least @ change) / (float(change @ change) or 1.0)
        best_x, least = best_x + share * (x - best_x), least + share * change
        best_multipliers = best_multipliers + share * (multipliers - best_multipliers)
        if least @ least <= goal:
            return best_x, best_multipliers, True
        preconditioned = inverse(residual)
        preconditioned -= along @ (preconditioned @ normals)
        size = float(residual @ preconditioned)
        direction, last = preconditioned + size / last * direction, size
        image = times(direction)
        length = size / (direction @ image)
        x, residual = x + length * direction, residual - length * image
    return best_x, best_multipliers, False
