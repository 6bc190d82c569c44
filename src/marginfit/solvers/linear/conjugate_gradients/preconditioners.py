"""Cheap stand-ins for the inverse of a model's Hessian."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from marginfit.matrix.design import Design
from marginfit.runtime.arrays import Floats
from marginfit.runtime.jit import compiled
from marginfit.runtime.threads import side_by_side
from marginfit.solvers import tuning
from marginfit.solvers.linear.direct.cholesky import factorise, solve_with
from marginfit.solvers.linear.model import Model

# On text, the Hessian's full diagonal is a worse preconditioner than none (Hsia, Chiang and Lin,
# 2018). A small share of it still evens out columns in raw units.
_DIAGONAL_SHARE = 0.01
_FEWEST_ROWS_PER_COLUMN, _MOST_ROWS_PER_COLUMN = 2.5, 30.0
# An old preconditioner still serves fairly well, so the cost of a new one counts this many times.
_RELUCTANCE = 3.0


class Preconditioner(NamedTuple):
    apply: Callable[[Floats], Floats]
    cost: float = 0.0  # of making it, in products with the Hessian


def preconditioner(model: Model) -> Preconditioner:
    design, ridge = model.design, model.ridge()
    if ridge.ndim == 2 and design.n_columns <= tuning.NARROW:
        with suppress(np.linalg.LinAlgError):
            fits = design.is_local and ridge.size * design.n_columns <= tuning.MOST_BLOCK_ENTRIES
            fits &= bool(model.weights.any())  # at the start all scores have the same curvature
            return _block_for_each_score(model, ridge) if fits else _shared_block(model, ridge)
    curvature = model.curvature.diagonal
    if ridge.ndim == 2:
        diagonal = design.gram_diagonal(_mean_of_scores(curvature))[:, None]
    else:
        diagonal = design.gram_diagonal(curvature)
    inverse = 1.0 / (ridge + _DIAGONAL_SHARE * diagonal)
    return Preconditioner(lambda residual: inverse * residual)


def _block_for_each_score(model: Model, ridge: Floats) -> Preconditioner:
    """Each score's own block of the Hessian, from rows drawn in proportion to their curvature."""
    design, width, curvature = model.design, model.design.n_columns, model.curvature.diagonal
    count = min(16.0 * design.n_rows / width, _MOST_ROWS_PER_COLUMN * width)
    count = max(count, _FEWEST_ROWS_PER_COLUMN * width)
    drawn, ridge = draw_rows(design, curvature, ridge, count)

    def factor(k: int) -> Floats:
        return factorise(design.gram(drawn[k], rough=True), ridge[:, k])

    scores = range(len(drawn))
    is_large = count * width**2 > tuning.WORTH_FLOAT32
    factors = side_by_side(factor, scores) if is_large else list(map(factor, scores))

    def solve(residual: Floats) -> Floats:
        pairs = zip(factors, residual.T, strict=True)
        return np.column_stack([solve_with(*pair) for pair in pairs])

    apply = with_common_shift(solve, model) if model.curvature.ignores_common_shift else solve
    work = width**2 * (count / tuning.HESSIAN_SPEEDUP + width / tuning.FACTOR_SPEEDUP)
    work += tuning.PRODUCT_OVERHEAD
    return Preconditioner(apply, _RELUCTANCE * work / max(design.matrix.n_entries, 1))


def with_common_shift(
    solve: Callable[[Floats], Floats], model: Model
) -> Callable[[Floats], Floats]:
    """Only the penalty resists a shift of all the scores, so that part is solved apart."""
    inverse = np.divide(1.0, model.l2, out=np.zeros(model.l2.shape), where=model.l2 > 0.0)

    def apply(residual: Floats) -> Floats:
        common = residual.mean(axis=1, keepdims=True)
        result = solve(residual - common)
        result -= result.mean(axis=1, keepdims=True)
        result += common * inverse
        return result

    return apply


def _shared_block(model: Model, ridge: Floats) -> Preconditioner:
    design, curvature = model.design, _mean_of_scores(model.curvature.diagonal)
    count = _MOST_ROWS_PER_COLUMN * design.n_columns / 4.0
    if design.is_local and design.n_rows > count:
        curvature, ridge = draw_rows(design, curvature[:, None], ridge, count)
        curvature = curvature[0]
    gram = design.gram(curvature, rough=True)
    factor = factorise(gram, ridge[:, 0])
    return Preconditioner(lambda residual: np.ascontiguousarray(solve_with(factor, residual)))


def draw_rows(
    design: Design, curvature: Floats, ridge: Floats, count: float
) -> tuple[Floats, Floats]:
    """For each score, the curvature of about so many rows that stand for all; and a larger ridge.

    A column that no row drawn has used must not pass for one with no curvature.
    """
    drawn, totals = np.zeros(curvature.shape[::-1]), np.einsum("ik->k", curvature)
    _sample_systematically(np.ascontiguousarray(curvature), totals / count, drawn)
    share = 0.1 * totals.mean() / (design.n_rows * count)
    return drawn, ridge + share * design.positive_squares[:, None]


def _mean_of_scores(curvature: Floats) -> Floats:
    first, *others = (curvature[:, k] for k in range(curvature.shape[1]))
    return sum(others, first) / (1.0 + len(others))


@compiled
def _sample_systematically(curvature: Floats, steps: Floats, drawn: Floats) -> None:
    """Systematic sampling. A row over the step is kept as it is, and another stands for a step."""
    passed = 0.5 * steps
    for i in range(len(curvature)):
        for k in range(steps.size):
            own = curvature[i, k]
            passed[k] += own if own < steps[k] else 0.0
            if own >= steps[k]:
                drawn[k, i] = own
            elif passed[k] >= steps[k]:
                drawn[k, i], passed[k] = steps[k], passed[k] - steps[k]
