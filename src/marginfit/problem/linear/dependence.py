"""Nearly dependent columns with no penalty to speak of, such as two timestamps of one event.

The dual's constraint on each column is checked only to within rounding, and the constraint on a
small difference of large columns can hide inside that. The bound is lowered by what may be hidden.
If the gap then stays open, the problem is solved with that difference as a column of its own.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import eigvalsh

from marginfit.matrix.residuals import small_residuals
from marginfit.matrix.rows import PerRow
from marginfit.matrix.stored import compensated_matvec, with_columns
from marginfit.problem.block import Block
from marginfit.problem.certificate import certify
from marginfit.problem.feasibility import rounding_of_sums
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.problem.penalties.base import Penalty
from marginfit.problem.penalties.elastic_net import ElasticNetPenalty
from marginfit.problem.penalties.group import GroupPenalty
from marginfit.runtime.arrays import Floats, Indices, Mask

# A penalty keeps what rounding can hide under this share of the objective, or else it is slight.
_NEGLIGIBLE = 1e-8


@dataclass(frozen=True)
class Dependence:
    """Each of the ``columns`` is nearly a combination of others. X·``residuals`` is what is left.

    ``residuals`` has 1 for a column's own weight, and 0 for those of the other ``columns``.
    """

    problem: LinearProblem
    columns: Indices
    residuals: Floats
    values: PerRow  # X·residuals
    hidden: float  # the share of the objective that the rounding of Xᵀβ may hide

    def with_lowered_bound(self, solution: Solution, tol: float) -> Solution:
        given = solution.certificate
        dual = given.dual * max(1.0 - self.hidden, 0.0)
        return solution._replace(certificate=certify(given.primal, dual, tol, given.solver))

    def relaxed(self) -> LinearProblem:
        """The problem with the residuals in place of their columns. The weights that they move
        lose their penalty and bounds, so its optimum is no higher."""
        is_moved = np.asarray(self.residuals.any(axis=1))
        is_moved[self.columns] = False
        rows = self.problem.rows.map_design(with_columns, self.columns, self.values)
        penalty = _without(self.problem.penalty, is_moved)
        return replace(self.problem, rows=rows, penalty=penalty)

    def converted(self, weights: Floats, sign: float) -> Floats:
        """From the relaxed problem's weights to this one's, or back if the sign is −1."""
        moved = weights + sign * (self.residuals @ weights[self.columns])
        moved[self.columns] = weights[self.columns]
        return moved

    def best_of(self, first: Solution, relaxed: Solution, tol: float) -> Solution:
        """The better model and the better bound, of a first solution and a relaxed one."""
        problem = self.problem
        weights = problem.penalty.clip(self.converted(relaxed.weights, 1.0))
        coef, intercept, rounding = problem.split(weights)
        scores = problem.rows.keep(_compensated_scores, weights)
        scores = problem.rows.keep(Block.plus, scores, rounding)
        point = problem.upper_bound(0.0 * weights, scores, tol, problem.objective(weights, scores))
        model, primal = first, first.certificate.primal
        if point.value < primal:
            model = relaxed._replace(coef=coef, intercept=intercept, weights=weights, profiled=None)
            primal = point.value
        bound = max(first, relaxed, key=lambda each: each.certificate.dual)
        certificate = certify(primal, bound.certificate.dual, tol, model.certificate.solver)
        is_separable = relaxed.has_no_minimum and problem.has_no_minimum(weights, scores)
        return model._replace(
            duals=bound.duals, certificate=certificate, has_no_minimum=is_separable
        )


def suspect_columns(problem: LinearProblem, value: float, duals: PerRow) -> Indices:
    """Those whose penalty is lost in the rounding of Xᵀβ, at a point with this objective."""
    penalty, width = problem.penalty, problem.design.n_columns
    rounding = rounding_of_sums(problem.rows, duals) * problem.design.norms
    if (groups := penalty.groups) is None:
        return penalty.free_columns
    l1 = groups.l1.reshape(width, -1)[:, 0] if groups.labels is None else groups.l1[groups.labels]
    is_slight = (_NEGLIGIBLE * value) * penalty.l2.reshape(width, -1)[:, 0] <= rounding**2
    return np.flatnonzero(is_slight & (math.sqrt(_NEGLIGIBLE) * l1 <= rounding))


def without_held(problem: LinearProblem, columns: Indices, solution: Solution) -> Indices:
    """Leave out the columns whose bound has a multiplier that is clear of rounding."""
    if (at_bounds := problem.penalty.at_bounds(solution.weights)) is None:
        return columns
    descent = problem.rows.sum(Block.correlations, solution.duals)
    multipliers = np.maximum(-descent * at_bounds[0], descent * at_bounds[1])
    least = multipliers.reshape(len(descent), -1).min(axis=1)
    rounding = rounding_of_sums(problem.rows, solution.duals) * problem.design.norms
    return columns.compress((math.sqrt(_NEGLIGIBLE) * least <= rounding)[columns])


def near_dependence(
    problem: LinearProblem, suspects: Indices, found: tuple[Indices, Floats] | None,
    value: float, duals: PerRow,
) -> Dependence | None:  # fmt: skip
    """At a point with this objective, given what ``small_residuals`` has ``found`` on all rows.

    A few outlying rows can hide a dependence, though they are fitted too well to matter.
    """
    rows, n_rows = problem.rows, problem.design.n_rows
    size = rows.sum(Block.dot, duals, duals)
    mask = rows.keep(_has_large_dual, duals, _NEGLIGIBLE * size / n_rows)
    if not (found or problem.loss.is_quadratic) and rows.sum(Block.dot, mask, mask) < n_rows:
        found = small_residuals(rows, suspects, mask)
    if found is None:
        return None
    columns, residuals = found[0], found[1][: problem.design.n_columns]
    values = rows.keep(_compensated_scores, found[1])
    # A slope s against a curvature h hides s²/h. The loss's curvature in a score is about ‖β‖²/P.
    slopes = rounding_of_sums(problem.rows, duals) * (problem.design.norms @ np.abs(residuals))
    l2 = problem.penalty.l2.reshape(len(residuals), -1)[:, :1]
    curvature = size * rows.sum(_inner_products, values, mask)
    curvature += value * residuals.T @ (l2 * residuals)
    least = eigvalsh(curvature / slopes / slopes[:, None])[0] if slopes.all() else 0.0
    return Dependence(problem, columns, residuals, values, 1.0 / max(least, 1.0))


def _compensated_scores(block: Block, weights: Floats) -> Floats:
    return compensated_matvec(block.design, weights)


def _has_large_dual(_: Block, duals: Floats, least_square: float) -> Floats:
    return np.where(np.square(duals).reshape(len(duals), -1).sum(axis=1) >= least_square, 1.0, 0.0)


def _inner_products(_: Block, columns: Floats, mask: Floats) -> Floats:
    return columns.T * mask @ columns


def _without(penalty: Penalty, is_freed: Mask) -> Penalty:
    """With no penalty and no bounds on these columns, or on the rest of their groups."""
    if (groups := penalty.groups) is None:
        return penalty  # only its free columns are ever suspect
    l1, l2, bounds = groups.l1.copy(), penalty.l2.copy(), groups.bounds
    if groups.labels is not None:
        l1[groups.labels[is_freed]] = l2[penalty.whole_groups(np.flatnonzero(is_freed))] = 0.0
        return GroupPenalty(groups.labels, l1, l2)
    l1 = l1.reshape(l2.shape)
    l1[is_freed] = l2[is_freed] = 0.0
    if bounds is not None:
        bounds = bounds.reshape(2, *l2.shape).copy()
        bounds[0, is_freed], bounds[1, is_freed] = -np.inf, np.inf
        bounds = bounds if np.isfinite(bounds).any() else None
    return ElasticNetPenalty(l1, l2, bounds)
