"""The Hessian of a sample of rows as a preconditioner, with one block for each score.

Rows are drawn in proportion to their curvature (Xu, Yang, Roosta-Khorasani, Ré and Mahoney, 2016).
"""

import math

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Floats
from marginfit.runtime.jit import compiled
from marginfit.runtime.threads import count_parts, in_parts, side_by_side
from marginfit.solvers import tuning
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.conjugate_gradients.preconditioner import (
    Preconditioner,
    mean_of_scores,
    with_common_shift,
)
from marginfit.solvers.linear.direct.cholesky import factorise, solve_with
from marginfit.solvers.linear.model import Model

# The rows drawn for each column, if there is one score and if several share one block.
_ROWS_FOR_ONE_SCORE, _ROWS_IF_SHARED = 5.0, 7.5
# With a block for each score, a sample costs about so many products, within these sizes.
_PRODUCTS_PER_SAMPLE, _FEWEST_ROWS, _MOST_ROWS = 16.0, 2.5, 30.0
# A sample serves until its products have cost this many times as much (Fashion-MNIST).
_LIFE_FOR_ONE_SCORE, _LIFE_FOR_SEVERAL = 0.3, 3.0


class SampledRows(Preconditioner):
    name = "sampled rows"

    @staticmethod
    def accepts(problem: LinearProblem) -> bool:
        """With one score, a power of slacks is left to Cholesky: few of its rows have curvature."""
        design, loss = problem.design, problem.loss
        if not problem.rows.in_memory:
            return False
        if loss.score_shape:
            return design.n_columns <= tuning.NARROW
        if design.matrix.is_sparse:
            return False
        is_curved = loss.is_smooth and loss.has_diagonal_curvature and loss.slacks is None
        return is_curved and design.n_columns <= tuning.MOST_SAMPLED_COLUMNS

    @staticmethod
    def cost(problem: LinearProblem) -> float:
        design = problem.design
        if problem.loss.score_shape:
            return costs.iterations(problem, tuning.PRODUCT_OVERHEAD)
        if not design.matrix.skips_rows:  # stored by columns, it takes twice Cholesky's time
            return math.inf
        share = _ROWS_FOR_ONE_SCORE * design.n_columns / design.n_rows
        sample = share * costs.factor_by_columns(problem)
        return sample + costs.passes(problem, tuning.PASSES_IF_SAMPLED)

    def build(self, model: Model) -> float:
        design, curvature, width = model.design, model.curvature.diagonal, model.design.n_columns
        self._l2 = model.l2 if model.curvature.ignores_common_shift else None
        fits = self._ridge.size * width <= tuning.MOST_BLOCK_ENTRIES
        if curvature.ndim == 1:
            blocks, rows, life = [curvature], _ROWS_FOR_ONE_SCORE, _LIFE_FOR_ONE_SCORE
        elif fits and model.weights.any():  # at the start all scores have the same curvature
            rows = _PRODUCTS_PER_SAMPLE * design.n_rows / width**2
            rows = min(max(rows, _FEWEST_ROWS), _MOST_ROWS)
            blocks, life = list(curvature.T.copy()), _LIFE_FOR_SEVERAL
        else:
            blocks, rows, life = [mean_of_scores(curvature)], _ROWS_IF_SHARED, 0.0
            self._l2 = None
        ridge = self._ridge.reshape(width, -1)

        def factor(k: int) -> None:
            self._lower[k] = sampled_factor(design, blocks[k], ridge[:, k], rows * width).T

        self._lower: Floats = np.empty((len(blocks), width, width))
        is_large = rows * width**3 > tuning.WORTH_FLOAT32
        side_by_side(factor, range(len(blocks)), len(blocks) if is_large else 1)
        work = width**3 * (rows / tuning.HESSIAN_SPEEDUP + 1.0 / tuning.FACTOR_SPEEDUP)
        return life * (work + tuning.PRODUCT_OVERHEAD) / max(design.matrix.n_entries, 1)

    def apply(self, residual: Floats) -> Floats:
        if self._l2 is None:
            return self._solve(residual)
        common = residual.mean(axis=1, keepdims=True)
        return with_common_shift(self._solve(residual - common), common, self._l2)

    def _solve(self, residual: Floats) -> Floats:
        if len(self._lower) == 1:
            return np.ascontiguousarray(solve_with(self._lower[0].T, residual))
        _solve_each(count_parts(self._lower.size), self._lower, by_score := residual.T.copy())
        return by_score.T.copy()


class SharedHessian(Preconditioner):
    """For several scores: the Hessian of all rows at the scores' mean curvature."""

    name = "one Hessian for all scores"

    @staticmethod
    def accepts(problem: LinearProblem) -> bool:
        return bool(problem.loss.score_shape) and problem.design.n_columns <= tuning.NARROW

    def build(self, model: Model) -> float:
        self._factor = factorise(model.rows.sum(_mean_hessian, model.curvature), self._ridge[:, 0])
        return 0.0

    def apply(self, residual: Floats) -> Floats:
        return np.ascontiguousarray(solve_with(self._factor, residual))


def _mean_hessian(block: Block, curvature: Curvature) -> Floats:
    return block.design.gram(mean_of_scores(curvature.diagonal))


def draw_rows(curvature: Floats, count: float) -> tuple[Floats, float]:
    """The curvature of about so many rows, which stand for all, and the least of theirs or 0."""
    if len(curvature) <= count:
        return curvature, 0.0
    spacing, drawn = float(curvature.sum()) / count, np.zeros(len(curvature))
    _sample_systematically(curvature, spacing, drawn)
    return drawn, spacing


def sampled_factor(design: Design, curvature: Floats, ridge: Floats, count: float) -> Floats:
    """Of the Hessian of about so many rows, which stand for all."""
    curvature, spacing = draw_rows(curvature, count)
    if spacing:
        # A column that no row drawn has used must not pass for one with no curvature.
        ridge = ridge + 0.1 * spacing * design.positive_squares / design.n_rows
    try:
        return factorise(design.gram(curvature, rough=True), ridge)
    except np.linalg.LinAlgError:  # float32 has overflowed
        return factorise(design.gram(curvature), ridge)


@in_parts
def _solve_each(part: int, parts: int, factors: Floats, rights: Floats) -> None:
    """LLᵀx = b in place, for each lower triangle L and its own b."""
    for k in range(part, len(factors), parts):
        lower, x = factors[k], rights[k]
        for i in range(x.size):
            known = 0.0
            for j in range(i):
                known += lower[i, j] * x[j]
            x[i] = (x[i] - known) / lower[i, i]
        for i in range(x.size - 1, -1, -1):
            x[i] = found = x[i] / lower[i, i]
            for j in range(i):
                x[j] -= found * lower[i, j]


@compiled
def _sample_systematically(curvature: Floats, spacing: float, drawn: Floats) -> None:
    """A row over the spacing is kept as it is, and any other that is drawn stands for as much."""
    passed = 0.5 * spacing
    for i in range(curvature.size):
        if curvature[i] >= spacing:
            drawn[i] = curvature[i]
        elif (passed := passed + curvature[i]) >= spacing:
            drawn[i] = spacing
            passed -= spacing
