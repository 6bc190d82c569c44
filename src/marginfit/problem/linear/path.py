"""Certifies many fits that differ only in the strength of their penalty.

The bounds are the problem's own. The points share their products with X, and columns that are
proved to be under their thresholds at every point are left out. The optimum is concave in the
strength, so a point with no dual variables is bounded by the chord between two that have them.
"""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from marginfit.problem.certificate import certify
from marginfit.problem.feasibility import rounding_of_sums, tangent_value
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import in_stripes

# The dual variables that a solver offers, given the scores. None stands for the loss's gradient.
DualOffer: TypeAlias = Callable[[Floats], Floats] | None

Result = TypeVar("Result")

# All correlations are computed at one point in this many.
_STRIDE = 16
# With no more entries in a row, a product costs less than proving that it can be left out.
_SHORT_ROWS = 16
# With so many scores in a row, points gain nothing by sharing a product.
_MANY_SCORES = 5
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


class Scan(NamedTuple):
    """Dual variables and their correlations with all columns, both per unit of strength."""

    duals: Floats
    correlations: Floats


def certify_path(
    problem: LinearProblem, stretch: Stretch, tol: float, solver: str, scan: Scan | None = None
) -> tuple[list[Solution], Scan]:
    """A solution for each point, converged or not; and a scan, which spares the next call one."""
    strengths, columns, path, offers, earlier = stretch
    design, count, knots = problem.design, len(strengths), list(offers)
    whole = path
    if len(columns) < design.n_columns:
        whole = np.zeros((count, *problem.penalty.l2.shape))
        whole[:, columns] = path
    whole = problem.penalty.clip(whole)
    is_used = (path != 0.0).any(axis=0)
    used = _or_all(columns[is_used if path.ndim == 2 else is_used.any(axis=1)], problem)
    part, weights = problem.take_columns(used), _take(whole, used)
    _, intercepts, rounding = part.split(weights.swapaxes(0, 1))
    scores_at = _scores(part, weights, rounding)
    duals = np.empty((len(knots), design.n_rows, *rounding.shape[1:]))
    loss, own_duals = problem.loss, dict(zip(knots, duals, strict=True))
    penalties = (strengths * part.penalty.values(weights)).tolist()
    roundings = part.score_roundings(weights)

    profiled: dict[int, Floats] = {}

    def evaluate(k: int) -> tuple[float, bool, float | None]:
        """The upper bound, whether the fit is perfect, and any tangent's value."""
        scores = scores_at(k)
        is_tangent = k in offers and not (loss.has_conjugate or len(problem.penalty.free_columns))
        offers_gradient = k in offers and offers[k] is None
        expansion = loss.expand(scores) if is_tangent or offers_gradient else None
        if profile := loss.profile(scores):
            profiled[k] = profile[1]
        known = expansion or profile
        value = penalties[k] + (known[0] if known else loss.value(scores))
        primal, tangent = part.upper_bound(weights[k], scores, tol, value, roundings[k]), None
        if is_tangent and expansion:  # the one at these very scores serves
            own_duals[k][:] = expansion.duals
            tangent = problem.rows.sum(tangent_value, scores, expansion)
        elif k in offers:
            offered = expansion.duals if expansion else cast(Any, offers[k])(scores)
            met, tangent = problem.meet_equalities(offered, whole[k])
            own_duals[k][:], tangent = (0.0, 0.0) if met is None else (met, tangent)
        return primal.value, primal.is_perfect, tangent

    work = _WORK_PER_SCORE * duals[0].size if duals[0].size >= _FEWEST_SHARED_SCORES else 0
    evaluated = _each(evaluate, count, work)
    points = strengths[knots], whole, knots, duals, [evaluated[k][2] for k in knots]
    bounds, scan = _lower_bounds(problem, used, *points, work, scan)

    solutions: list[Solution] = []
    falling, coefs = strengths.tolist(), whole[:, : design.n_features]
    for knot, bound, own in zip(knots, bounds, duals, strict=True):
        primal, is_perfect, _ = evaluated[knot]
        at_knot = certify(primal, bound, tol, solver, is_perfect=is_perfect)
        later = falling[knot], at_knot.dual
        for k in range(len(solutions), knot):
            dual, (primal, is_perfect, _) = _chord(earlier, later, falling[k]), evaluated[k]
            certificate = certify(primal, dual, tol, solver, is_perfect=is_perfect)
            solutions.append(Solution(coefs[k], intercepts[k], own, certificate, False, whole[k]))
        solutions.append(Solution(coefs[knot], intercepts[knot], own, at_knot, False, whole[knot]))
        earlier = later
    for k, found in profiled.items():
        solutions[k] = solutions[k]._replace(profiled=found)
    return solutions, scan


def _chord(first: tuple[float, float], second: tuple[float, float], strength: float) -> float:
    """Between two strengths with their lower bounds."""
    if not first[0] > strength >= second[0]:
        return second[1] if strength >= second[0] else 0.0
    return second[1] + (first[1] - second[1]) * (strength - second[0]) / (first[0] - second[0])


def _scores(problem: LinearProblem, weights: Floats, rounding: Floats) -> Callable[[int], Floats]:
    """At each point, for the intercept that is returned, after it was rounded."""
    design = problem.design
    is_narrow = max(design.matrix.n_entries, _FEWEST_SHARED_SCORES) <= _SHORT_ROWS * design.n_rows
    if is_narrow or _has_many_scores(problem):
        return lambda k: np.add(scores := design.matvec(weights[k]), rounding[k], out=scores)
    together = design.matvec_each(weights)
    together += rounding[:, None]
    return together.__getitem__


def _lower_bounds(
    problem: LinearProblem, used: Indices, strengths: Floats, path: Floats, knots: list[int],
    duals: Floats, tangents: list[float | None], work: float, scan: Scan | None,
) -> tuple[list[float], Scan]:  # fmt: skip
    """The dual variables are scaled in place."""
    if len(used) < problem.design.n_columns and len(knots) > (2 if scan is None else 1):
        per_unit, stride = (duals.T / strengths).T, math.ceil(_STRIDE * len(knots) / len(path))
        counted, scan = _columns_that_count(problem, per_unit, stride, used, scan)
        problem, path = problem.take_columns(counted), _take(path, counted)
        correlations = _correlations(problem, duals)
    else:
        correlations = _correlations(problem, duals)
        scan = Scan(duals[-1] / strengths[-1], correlations[-1] / strengths[-1])

    def bound(k: int) -> float:
        given = duals[k], correlations[k], path[knots[k]], tangents[k], float(strengths[k])
        dual = problem.lower_bound(*given)
        duals[k] *= dual.scale
        return dual.value

    return _each(bound, len(strengths), work), scan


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
    n_entries, _ = design.matrix.work_on(columns[columns < design.n_features])
    has_many_entries = n_entries > 0.3 * design.matrix.n_entries
    is_tall = design.n_rows > design.n_columns
    is_most = 3 * len(columns) > design.n_columns or (is_tall and has_many_entries)
    return np.arange(design.n_columns) if is_most else columns


def _take(points: Floats, columns: Indices) -> Floats:
    return points if len(columns) == points.shape[1] else points.take(columns, axis=1)


def _has_many_scores(problem: LinearProblem) -> bool:
    return math.prod(problem.loss.score_shape) >= _MANY_SCORES


def _correlations(problem: LinearProblem, duals: Floats) -> Floats:
    if _has_many_scores(problem):
        return np.array([problem.design.rmatvec(each) for each in duals])
    return problem.design.rmatvec_each(duals)


def _columns_that_count(
    problem: LinearProblem, per_unit: Floats, stride: int, used: Indices, scan: Scan | None
) -> tuple[Indices, Scan]:
    """An unused block under its threshold adds nothing to either bound.

    Per unit of strength, each β lies between two whose correlations are known, but for a small
    rest r. So |xᵀβ| is at most the larger of theirs, plus ‖x‖‖r‖.
    """
    if scan is not None:
        per_unit = np.concatenate([scan.duals[None], per_unit])
    penalty, rest = problem.penalty, np.zeros(per_unit.shape[2:])
    known = [*range(0, len(per_unit) - 1, stride), len(per_unit) - 1]
    for first, last in pairwise(known):
        points = per_unit[first : last + 1].reshape(last + 1 - first, -1)
        moves = points - points[0]
        shares = np.fmin(np.fmax(moves @ moves[-1] / (moves[-1] @ moves[-1]), 0.0), 1.0)
        rests = (moves - shares[:, None] * moves[-1]).reshape(len(points), *per_unit.shape[1:])
        rest = np.maximum(rest, np.sqrt(np.einsum("ki...,ki...->k...", rests, rests)).max(axis=0))
    rest = rest + 2.0 * rounding_of_sums(problem.rows, np.abs(per_unit).max(axis=0))
    found = _correlations(problem, per_unit[known if scan is None else known[1:]])
    largest = np.abs(found).max(axis=0, initial=0.0)
    if scan is not None:
        np.maximum(largest, np.abs(scan.correlations), out=largest)
    largest += np.multiply.outer(problem.design.norms, rest)
    largest[np.isnan(largest)] = np.inf
    zero = np.zeros(largest.shape)
    counts = ~(penalty.violations(zero, largest) <= 0.0)
    if penalty.at_bounds(zero) is not None:
        counts |= ~(penalty.violations(zero, -largest) <= 0.0)
    counts[used] = True
    return _or_all(np.flatnonzero(counts), problem), Scan(per_unit[-1], found[-1])
