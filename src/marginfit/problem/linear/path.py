"""Certifies many fits that differ only in the strength of their penalty.

The bounds are the problem's own. The points share their products with X, and columns that are
proved to be under their thresholds at every point are left out. The optimum is concave in the
strength, so a point with no dual variables is bounded by the chord between two that have them.
"""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import NamedTuple, TypeAlias, TypeVar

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

Result = TypeVar("Result")

# All correlations are computed at one point in this many, or at all of so few.
_STRIDE, _FEW_POINTS = 13, 3
# With no more entries in a row, a product costs less than proving that it can be left out.
_SHORT_ROWS = 16
# A row's loss takes about as long as this many entries of a product. Threads pay only if each
# point's rows take far longer than its Python.
_WORK_PER_SCORE, _FEWEST_SHARED_SCORES = 30, 10_000


class Stretch(NamedTuple):
    """For the penalty times ``strengths[k]``, the weights of some ``columns`` are ``path[k]`` and
    the others are zero. The strengths fall."""

    strengths: Floats
    columns: Indices
    path: Floats
    offers: Mapping[int, DualOffer]  # for some points, in order, of which the last is one
    earlier: tuple[float, float] = (math.inf, 0.0)  # a greater strength, and a lower bound there


def certify_path(
    problem: LinearProblem, stretch: Stretch, tol: float, solver: str
) -> tuple[list[Solution], Floats]:
    """A solution for each point, converged or not; and Xᵀβ at the last."""
    strengths, columns, path, offers, earlier = stretch
    design, count, knots = problem.design, len(strengths), list(offers)
    whole = path
    if len(columns) < design.n_columns:
        whole = np.zeros((count, *problem.penalty.l2.shape))
        whole[:, columns] = path
    whole = problem.penalty.clip(whole)
    used = _or_all(columns[(path != 0.0).any(axis=(0, *range(2, path.ndim)))], problem)
    part, weights = problem.take_columns(used), _take(whole, used)
    _, intercepts, rounding = part.split(weights.swapaxes(0, 1))
    scores_at = _scores(part, weights, rounding)
    duals = np.empty((len(knots), design.n_rows, *rounding.shape[1:]))

    def evaluate(k: int) -> tuple[PrimalPoint, float | None]:
        loss, gradient, _ = expansion = problem.loss.expand(scores := scores_at(k))
        value = loss + float(strengths[k]) * part.penalty.value(weights[k])
        primal = part.upper_bound(weights[k], scores, tol, value)
        if k not in offers:
            return primal._replace(scores=path), None  # which frees them
        offer, own = offers[k], duals[knots.index(k)]
        if not (problem.loss.has_conjugate or len(problem.penalty.free_columns)):
            own[:] = gradient  # the tangent at these very scores serves
            return primal, problem.rows.sum(tangent_value, scores, expansion)
        met, tangent = problem.meet_equalities(offer(scores) if offer else gradient, whole[k])
        own[:] = 0.0 if met is None else met
        return primal, 0.0 if met is None else tangent

    work = _WORK_PER_SCORE * duals[0].size * (duals[0].size >= _FEWEST_SHARED_SCORES)
    evaluated = _each(evaluate, count, work)
    points = strengths[knots], whole[knots], duals, [evaluated[k][1] for k in knots]
    bounds, last = _lower_bounds(problem, used, *points, work)

    def solution(k: int, dual: float, duals: Floats) -> Solution:
        primal, coef = evaluated[k][0], whole[k, : design.n_features]
        certificate = certify(primal.value, dual, tol, solver, is_perfect=primal.is_perfect)
        return Solution(coef, intercepts[k, ...], duals, certificate, False, whole[k])

    solutions: list[Solution] = []
    for knot, bound, own in zip(knots, bounds, duals, strict=True):
        at_knot = solution(knot, bound, own)
        later = float(strengths[knot]), at_knot.certificate.dual
        for k in range(len(solutions), knot):
            solutions.append(solution(k, _chord(earlier, later, float(strengths[k])), own))
        solutions.append(at_knot)
        earlier = later
    return solutions, last


def _chord(first: tuple[float, float], second: tuple[float, float], strength: float) -> float:
    """Between two strengths with their lower bounds."""
    if not first[0] > strength >= second[0]:
        return second[1] if strength >= second[0] else 0.0
    return second[1] + (first[1] - second[1]) * (strength - second[0]) / (first[0] - second[0])


def _scores(problem: LinearProblem, weights: Floats, rounding: Floats) -> Callable[[int], Floats]:
    """At each point, for the intercept that is returned, after it was rounded."""
    design = problem.design
    if max(design.matrix.n_entries, _FEWEST_SHARED_SCORES) <= _SHORT_ROWS * design.n_rows:
        return lambda k: np.add(scores := design.matvec(weights[k]), rounding[k], out=scores)
    together = design.matvec(_as_columns(weights)).reshape(-1, *rounding.shape)
    return np.add(together.swapaxes(0, 1), rounding[:, None], order="C").__getitem__


def _lower_bounds(
    problem: LinearProblem, used: Indices, strengths: Floats, weights: Floats, duals: Floats,
    tangents: list[float | None], work: float,
) -> tuple[list[float], Floats]:  # fmt: skip
    """The dual variables are scaled in place. Return also the last Xᵀβ."""
    last = None
    if len(used) < problem.design.n_columns and len(strengths) > _FEW_POINTS:
        counted, last = _columns_that_count(problem, strengths, used, duals)
        problem, weights = problem.take_columns(counted), _take(weights, counted)
    correlations = _correlations(problem, duals)

    def bound(k: int) -> float:
        given = duals[k], correlations[k], weights[k], tangents[k], float(strengths[k])
        dual = problem.lower_bound(*given)
        duals[k] *= dual.scale
        return dual.value

    return _each(bound, len(strengths), work), correlations[-1] if last is None else last


def _each(task: Callable[[int], Result], count: int, work: float) -> list[Result]:
    stripes = in_stripes(lambda a, b: list(map(task, range(a, b))), count, count * work)
    return [each for stripe in stripes for each in stripe]


def _or_all(columns: Indices, problem: LinearProblem) -> Indices:
    """Whole blocks, with the free columns; or all columns, where a copy would not pay."""
    design, penalty = problem.design, problem.penalty
    if design.n_rows > max(design.n_columns, design.matrix.n_entries / _SHORT_ROWS):
        return np.arange(design.n_columns)
    is_chosen = np.zeros(design.n_columns, bool)
    is_chosen[columns] = is_chosen[penalty.free_columns] = True
    columns = penalty.whole_groups(is_chosen.nonzero()[0])
    share = design.matrix.work_on(columns[columns < design.n_features])[0] / max(
        design.matrix.n_entries, 1
    )
    is_most = 3 * len(columns) > design.n_columns or (
        share > 0.3 and design.n_rows > design.n_columns
    )
    return np.arange(design.n_columns) if is_most else columns


def _take(points: Floats, columns: Indices) -> Floats:
    return points if len(columns) == points.shape[1] else points.take(columns, axis=1)


def _as_columns(points: Floats) -> Floats:
    """One vector or matrix for each point, as the columns of one matrix."""
    return points.swapaxes(0, 1).reshape(points.shape[1], len(points) * math.prod(points.shape[2:]))


def _correlations(problem: LinearProblem, duals: Floats) -> Floats:
    found = problem.design.rmatvec(_as_columns(duals))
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
    rest = rest + 2.0 * rounding_of_sums(problem.rows, np.abs(per_unit).max(axis=0))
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
