"""Finds a direction of the unpenalised weights along which the loss falls for ever.

The problem then has no minimum, and the duality gap does not show it, since the objective still
tends to a limit. Along such a direction d no margin shrinks and some grow (``Loss.margins``). A
feasible dual point has Σ multiplier·margin(d) = β·Xd ≤ 0, so only a margin whose multiplier is zero
can grow. Those are *open*, and all others are *held* at 0. Most fits have no open margin.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.optimize import linprog
from scipy.sparse.linalg import lsqr, norm

from marginfit.matrix.residuals import small_residuals
from marginfit.matrix.sparse.matrix import is_distant
from marginfit.matrix.stored import runs_of_rows
from marginfit.problem.block import Block
from marginfit.problem.linear.dependence import near_dependence
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import checkpoint

# A multiplier under this share of the typical dual variable may be zero but for rounding.
_OPEN = 1e-4
# A margin under this share of its own terms is a tie, and a weight under the next is none.
_TIE, _NONE = 1e-8, 1e-10
_MARGINS_PER_WEIGHT, _MOST_ITERATIONS = 4, 5000


def recession_direction(problem: LinearProblem, solution: Solution) -> Floats | None:
    """In the shape of the weights, or None if the problem has a minimum."""
    free, loss, duals = problem.penalty.free_columns, problem.loss, solution.duals
    if len(free) <= problem.design.intercept or loss.slacks is not None:
        return None
    direction = np.zeros_like(solution.weights)
    if solution.has_no_minimum:
        direction[free] = solution.weights[free]
        return direction
    scores = problem.scores(solution.weights)
    if not solution.certificate.dual > 0.0:  # the gradient is the nearest to a feasible point
        duals = problem.duals_at(scores)
    # Where every margin grows, every dual variable vanishes, and the gap stays open.
    usual = duals if solution.certificate.converged else problem.duals_at(problem.zero_scores())
    rows, n_scores = problem.rows, problem.design.n_rows * direction[0].size
    cutoff = _OPEN * float(np.sqrt(rows.sum(Block.dot, usual, usual) / n_scores))
    open_sum = rows.keep(_sum_of_open, cutoff, duals, scores)
    if not rows.sum(Block.dot, open_sum, open_sum):
        return None
    part, fitted = problem.take_columns(free), solution.weights[free]
    columns, value = np.arange(len(free)), solution.certificate.primal
    dependence = near_dependence(part, columns, small_residuals(part.rows, columns), value, duals)
    if dependence is None:
        found = _Search(part, cutoff, duals, scores).run(open_sum, fitted)
    else:  # a small difference of large columns passes for a tie, until it is a column of its own
        search = _Search(dependence.relaxed(), cutoff, duals, scores)
        found = search.run(open_sum, dependence.converted(fitted, -1.0))
        found = None if found is None else dependence.converted(found, 1.0)
    if found is None or not _is_allowed(_limits(part), found.ravel()):
        return None
    direction[free] = found
    return direction


def leading_columns(problem: LinearProblem, direction: Floats) -> Indices:
    """The unpenalised columns of X that are most like the change of the scores."""
    design, free = problem.design, problem.penalty.free_columns
    if problem.loss.ignores_common_shift:
        direction = direction - direction.mean(axis=1, keepdims=True)
    rows, change, free = problem.rows, problem.scores(direction), free[free < design.n_features]
    mean = rows.sum(Block.total, change) / design.n_rows
    products = rows.sum(Block.correlations, rows.keep(Block.plus, change, -mean))
    likeness = np.abs(products[free]).reshape(len(free), -1).max(axis=1)
    likeness /= np.sqrt(design.positive_squares[free])
    return free.compress(likeness >= 0.8 * likeness.max())


class _Margins(NamedTuple):
    """Some margins, as sparse rows with an entry for each weight."""

    held: Any
    open: Any


class _Search:
    """Works on a few margins, and is given more whenever its direction breaks them.

    It moves the origin only of columns that are far from zero, so that indicators stay sparse.
    """

    def __init__(
        self, problem: LinearProblem, cutoff: float, duals: Floats, scores: Floats
    ) -> None:
        design = self._design = problem.design
        self._rows, offsets = problem.rows, problem.rows.each(_stored_offsets)[0]
        spreads = design.norms[: design.n_features] / np.sqrt(design.n_rows)
        origin = offsets * is_distant(offsets, spreads)
        self._shift = np.append(offsets - origin, [0.0] * design.intercept)
        self._data = origin, cutoff, duals, scores
        self._n_blocks, self._shape = len(problem.rows.each(bool)), problem.penalty.l2.shape
        self._limits = _limits(problem)

    def run(self, open_sum: Floats, fitted: Floats) -> Floats | None:
        """The fitted weights have already gone far along any such direction, so their part that
        moves no held margin is tried first. Otherwise a linear programme decides."""
        gains = self._rows.sum(Block.correlations, open_sum)
        gains += np.multiply.outer(self._shift, self._rows.sum(Block.total, open_sum))
        fitted, is_guessing = self._with_origin_moved(fitted, -1.0), True
        known = self._broken(None, _MARGINS_PER_WEIGHT * fitted.size + 100)[0]
        while True:
            checkpoint()
            scale = norm(known.held, axis=0)
            scale = np.where(scale > 0.0, scale, self._typical_sizes())
            held, opened = (_equilibrated(rows, scale) for rows in known)
            if not _in_null_space(held, gains.ravel() / scale).any():
                return None
            if is_guessing:
                move = _in_null_space(held, fitted.ravel() * scale)
                is_guessing = _meets(held, opened, self._limits, move)
            if not is_guessing:
                move = _greatest_gain(gains.ravel() / scale, held, opened, self._limits)
                if not _meets(held, opened, self._limits, move):
                    return None
            direction = (move / scale).reshape(self._shape)
            new, has_grown = self._broken(direction, held.shape[0] + opened.shape[0] + 100)
            if new.held.shape[0] + new.open.shape[0] == 0:
                if has_grown:
                    return self._with_origin_moved(direction, 1.0)
                if not is_guessing:
                    return None
                is_guessing = False
            known = _stacked([known, new])

    def _broken(self, direction: Floats | None, most: int) -> tuple[_Margins, bool]:
        parts = self._rows.each(
            _broken_in_block, direction, 1 + most // self._n_blocks, *self._data
        )
        return _stacked([margins for margins, _ in parts]), any(grown for _, grown in parts)

    def _typical_sizes(self) -> Floats:
        sizes = np.sqrt(self._design.positive_squares / self._design.n_rows)
        return sizes.repeat(self._limits.shape[1] // len(sizes))

    def _with_origin_moved(self, weights: Floats, sign: float) -> Floats:
        moved = weights.copy()
        moved[-1] += sign * self._design.intercept * (self._shift @ weights)
        return moved


def _stored_offsets(block: Block) -> Floats:
    return block.design.matrix.stored_values()[1]


def _sum_of_open(block: Block, cutoff: float, duals: Floats, scores: Floats) -> Floats:
    """As a linear function of the scores."""
    if (margins := block.loss.margins_near(duals, scores, None)) is None:
        return np.zeros_like(duals)
    return np.reshape((margins.multipliers <= cutoff) @ margins.matrix, duals.shape)


def _broken_in_block(
    block: Block, direction: Floats | None, most: int, origin: Floats, cutoff: float, duals: Floats,
    scores: Floats,
) -> tuple[_Margins, bool]:  # fmt: skip
    """An even sample of the margins that a direction breaks, and whether it makes any grow.

    With no direction, a sample of the held ones.
    """
    values, intercept = block.design.matrix.stored_values()[0], block.design.intercept
    moves = None
    if direction is not None:
        runs = (_design_rows(run, origin, intercept) for run in runs_of_rows(values))
        products = [(run @ direction, abs(run) @ np.abs(direction)) for run in runs]
        moves, terms = (np.concatenate(parts).ravel() for parts in zip(*products, strict=True))
    margins = block.loss.margins_near(duals, scores, moves)
    assert margins is not None
    matrix, is_open = margins.matrix, margins.multipliers <= cutoff
    is_broken, has_grown = ~is_open, False
    if moves is not None:
        change, tie = matrix @ moves, _TIE * (abs(matrix) @ terms)
        is_broken = np.where(is_open, -change, np.abs(change)) > tie
        has_grown = bool((change > tie).any())
    chosen = np.flatnonzero(is_broken)
    chosen = np.random.default_rng(0).choice(chosen, min(most, len(chosen)), replace=False)
    part, n_scores = matrix[chosen], duals[0].size
    used = np.unique(part.indices // n_scores)
    rows = sp.kron(
        sp.csr_array(_design_rows(values[used], origin, intercept)), sp.eye_array(n_scores), "csr"
    )
    found = part[:, (n_scores * used[:, None] + np.arange(n_scores)).ravel()] @ rows
    return _Margins(found[~is_open[chosen]], found[is_open[chosen]]), has_grown


def _design_rows(values: Any, origin: Floats, intercept: bool) -> Any:
    ones = np.ones((values.shape[0], 1))
    if not sp.issparse(values):
        return np.hstack([values - origin, ones[:, : int(intercept)]])
    moved = sp.csr_array(values) - sp.csr_array(ones) @ sp.csr_array(origin[None])
    return sp.hstack([moved, ones], format="csr") if intercept else moved


def _stacked(parts: list[_Margins]) -> _Margins:
    return _Margins(*(sp.vstack(rows, format="csr") for rows in zip(*parts, strict=True)))


def _equilibrated(rows: Any, scale: Floats) -> Any:
    rows = rows @ sp.diags_array(1.0 / scale)
    lengths = norm(rows, axis=1)
    return sp.diags_array(1.0 / np.where(lengths > 0.0, lengths, 1.0)) @ rows


def _in_null_space(rows: Any, vector: Floats) -> Floats:
    """The vector's part that the rows take to zero, without the entries that are only rounding."""
    steps = min(10 * len(vector) + 100, _MOST_ITERATIONS)
    part = vector - lsqr(rows, rows @ vector, atol=1e-15, btol=1e-15, conlim=0, iter_lim=steps)[0]
    return np.where(np.abs(part) > _NONE * np.abs(vector).max(), part, 0.0)


def _greatest_gain(gains: Floats, held: Any, opened: Any, limits: Floats) -> Floats:
    rules = -opened, np.zeros(opened.shape[0]), held, np.zeros(held.shape[0])
    best = linprog(-gains / np.abs(gains).max(), *rules, bounds=limits.T)
    if not (best.success and -best.fun > _TIE):
        return 0.0 * gains
    return np.where(np.abs(best.x) > _NONE, best.x, 0.0)


def _limits(problem: LinearProblem) -> Floats:
    """For each weight, −1 if it may fall for ever and 1 if it may rise for ever; otherwise 0."""
    limits = np.outer([-1.0, 1.0], np.ones(problem.penalty.l2.size))
    if (groups := problem.penalty.groups) and groups.bounds is not None:
        limits[np.isfinite(groups.bounds)] = 0.0
    return limits


def _is_allowed(limits: Floats, move: Floats) -> bool:
    return bool(((move * limits).max(axis=0) > 0.0)[move != 0.0].all())


def _meets(held: Any, opened: Any, limits: Floats, move: Floats) -> bool:
    """With room to spare, so that no margin is found broken a second time."""
    ties = [0.5 * _TIE * (abs(rows) @ np.abs(move)) for rows in (held, opened)]
    return bool(
        move.any()
        and _is_allowed(limits, move)
        and (np.abs(held @ move) <= ties[0]).all()
        and (opened @ move >= -ties[1]).all()
    )
