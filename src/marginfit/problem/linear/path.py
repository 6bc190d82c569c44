"""Certifies many fits that differ only in the strength of their penalty.

The bounds are the problem's own. The points share their products with X, and columns that are
proved to be under their thresholds at every point are left out.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from marginfit.problem.base import PrimalPoint
from marginfit.problem.certificate import certify
from marginfit.problem.feasibility import rounding_of_sums, tangent_value
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import in_stripes

# The dual variables that a solver offers, given the scores. None stands for the loss's gradient.
DualOffer: TypeAlias = Callable[[Floats], Floats] | None

# All correlations are computed at one point in this many.
_STRIDE = 13
# With no more entries in a row, a product costs less than proving that it can be left out.
_SHORT_ROWS = 16
# A row's loss takes about as long as this many entries of a product. Threads pay only if each
# point's rows take far longer than its Python.
_WORK_PER_SCORE, _FEWEST_SHARED_SCORES = 30, 10_000


def certify_path(
    problem: LinearProblem,
    strengths: Floats,
    columns: Indices,
    path: Floats,
    offers: Sequence[DualOffer],
    tol: float,
    solver: str,
) -> tuple[list[Solution], Floats]:
    """A solution for each point, converged or not; and Xᵀβ at the last.

    For the penalty times ``strengths[k]``, the weights of some ``columns`` are ``path[k]`` and the
    others are zero.
    """
    design, count = problem.design, len(strengths)
    whole = path
    if len(columns) < design.n_columns:
        whole = np.zeros((count, *problem.penalty.l2.shape))
        whole[:, columns] = path
    whole = problem.penalty.clip(whole)
    used = _or_all(columns[(path != 0.0).any(axis=(0, *range(2, path.ndim)))], problem)
    part, weights = problem.take_columns(used), _take(whole, used)
    _, intercepts, rounding = part.split(weights.swapaxes(0, 1))
    # The bound must be for the intercept returned, after it was rounded.
    scores = part.design.matvec(_side_by_side(weights)).reshape(-1, *rounding.shape)
    scores = np.add(scores.swapaxes(0, 1), rounding[:, None], order="C")
    duals = np.empty_like(scores)

    def evaluate(k: int) -> tuple[PrimalPoint, float | None]:
        (loss, gradient, _), offer = problem.loss.expand(scores[k]), offers[k]
        value = loss + float(strengths[k]) * part.penalty.value(weights[k])
        primal = part.upper_bound(weights[k], scores[k], tol, value)
        if not (problem.loss.has_conjugate or len(problem.penalty.free_columns)):
            duals[k] = gradient  # the tangent at these very scores serves
            return primal, tangent_value(problem.loss, scores[k], loss, gradient)
        met, tangent = problem.meet_equalities(offer(scores[k]) if offer else gradient, whole[k])
        duals[k] = 0.0 if met is None else met
        return primal, 0.0 if met is None else tangent

    work = _WORK_PER_SCORE * scores.size * (scores[0].size >= _FEWEST_SHARED_SCORES)
    stripes = in_stripes(lambda a, b: list(map(evaluate, range(a, b))), count, work)
    evaluated, last = [each for stripe in stripes for each in stripe], None
    if len(used) < design.n_columns:
        counted, last = _columns_that_count(problem, strengths, used, duals)
        part, weights = problem.take_columns(counted), _take(whole, counted)
    correlations = _correlations(part, duals)

    def solution(k: int) -> Solution:
        (primal, tangent), strength = evaluated[k], float(strengths[k])
        dual = part.lower_bound(duals[k], correlations[k], weights[k], tangent, strength)
        certificate = certify(primal.value, dual.value, tol, solver, is_perfect=primal.is_perfect)
        duals[k] *= dual.scale
        coef = whole[k, : design.n_features]
        return Solution(coef, intercepts[k, ...], duals[k], certificate, False, whole[k])

    stripes_of = in_stripes(lambda a, b: list(map(solution, range(a, b))), count, work)
    solutions = [each for stripe in stripes_of for each in stripe]
    return solutions, correlations[-1] if last is None else last


def _or_all(columns: Indices, problem: LinearProblem) -> Indices:
    """Whole blocks, with the free columns; or all columns, where a copy would not pay."""
    design, penalty = problem.design, problem.penalty
    if design.n_rows > max(design.n_columns, design.matrix.n_entries / _SHORT_ROWS):
        return np.arange(design.n_columns)
    is_chosen = np.zeros(design.n_columns, bool)
    is_chosen[columns] = is_chosen[penalty.free_columns] = True
    columns = is_chosen.nonzero()[0]
    if penalty.separable is None:
        is_kept = np.zeros(design.n_columns, bool)
        is_kept[penalty.blocks[columns]] = True
        columns = np.flatnonzero(is_kept.take(penalty.blocks))
    share = design.matrix.work_on(columns[columns < design.n_features])[0] / max(
        design.matrix.n_entries, 1
    )
    is_most = 3 * len(columns) > design.n_columns or (
        share > 0.3 and design.n_rows > design.n_columns
    )
    return np.arange(design.n_columns) if is_most else columns


def _take(points: Floats, columns: Indices) -> Floats:
    return points if len(columns) == points.shape[1] else points.take(columns, axis=1)


def _side_by_side(points: Floats) -> Floats:
    """One vector or matrix for each point, as the columns of one matrix."""
    return points.swapaxes(0, 1).reshape(points.shape[1], len(points) * math.prod(points.shape[2:]))


def _correlations(problem: LinearProblem, duals: Floats) -> Floats:
    found = problem.design.rmatvec(_side_by_side(duals))
    return np.ascontiguousarray(found.reshape(-1, len(duals), *duals.shape[2:]).swapaxes(0, 1))


def _columns_that_count(
    problem: LinearProblem, strengths: Floats, used: Indices, duals: Floats
) -> tuple[Indices, Floats]:
    """An unused block under its threshold adds nothing to either bound. Return also the last Xᵀβ.

    Per unit of strength, each β lies between two whose correlations are known, but for a small
    rest r. So |xᵀβ| is at most the larger of theirs, plus ‖x‖‖r‖.
    """
    penalty, per_unit = problem.penalty, (duals.T / strengths).T
    known = [*range(0, len(duals) - 1, _STRIDE), len(duals) - 1]
    rest = np.zeros(duals.shape[2:])
    for first, last in pairwise(known):
        points = per_unit[first : last + 1].reshape(last + 1 - first, -1)
        moves = points - points[0]
        shares = np.fmin(np.fmax(moves @ moves[-1] / (moves[-1] @ moves[-1]), 0.0), 1.0)
        rests = (moves - shares[:, None] * moves[-1]).reshape(len(points), *duals.shape[1:])
        rest = np.maximum(rest, np.sqrt(np.einsum("ki...,ki...->k...", rests, rests)).max(axis=0))
    rest = rest + 2.0 * rounding_of_sums(np.abs(per_unit).max(axis=0))
    found = _correlations(problem, per_unit[known])
    largest = np.abs(found).max(axis=0)
    largest += np.multiply.outer(problem.design.norms, rest)
    largest[np.isnan(largest)] = np.inf
    zero = np.zeros(largest.shape)
    counts = ~(penalty.violations(zero, largest) <= 0.0)
    if penalty.at_bounds(zero) is not None:
        counts |= ~(penalty.violations(zero, -largest) <= 0.0)
    counts[used] = True
    return _or_all(np.flatnonzero(counts), problem), strengths[-1] * found[-1]
