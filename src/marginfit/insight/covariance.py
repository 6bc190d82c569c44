"""The covariance of a linear model's weights, A⁻¹MA⁻¹.

A is the objective's Hessian, and M the variance of its gradient. The model's likelihood gives a
plain M, and the rows' own gradients a robust one (White, 1980).
"""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh

from marginfit.estimators.families.base import Family
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.survival.residuals import Residuals
from marginfit.insight.contrasts import Contrasts
from marginfit.matrix.design import Design
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.recession import recession_direction
from marginfit.problem.losses.curvature import DiagonalCurvature
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.solve import Start, solve

# With a unit diagonal, a smaller eigenvalue than this leaves the errors under three digits.
_SINGULAR = 1e-12
# Weights that grow without end have next to no curvature, and are given this much.
_DAMPING = 1e-10
# A weight is not among them if it has a smaller share than this in their direction.
_STILL = 1e-7
# A contrast with a smaller share than this in a singular direction has it from rounding.
_UNSEEN = 1e-4
_ROWS_AT_ONCE = 1024
_TOL, _STEPS = 1e-6, 100


class Errors(NamedTuple):
    """Each array has a row for each score, and a column for each contrast."""

    errors: Floats
    newton_steps: Floats
    freedom: float  # of their t distribution


def errors_of(
    family: Family,
    task: LinearTask,
    problem: LinearProblem,
    weights: Floats,
    counts: Floats,
    groups: Indices | None,
    contrasts: Contrasts,
    robust: bool,
) -> Errors:
    design, loss = problem.design, problem.loss
    scores = design.matvec(weights)
    _, duals, curvature = loss.expand(scores)
    if not (robust or family.has_canonical_link):
        offset = 0.0 if task.data.offset is None else task.data.offset
        information = family.information(scores + problem.origin + offset)
        curvature = DiagonalCurvature(loss.cost * information)
    hessian = curvature.hessian(design)
    direction, freedom = _direction_without_end(problem, weights), math.inf
    matrix = _on_centred_columns(contrasts.matrix, design)
    contrasted, taken = _inverse(problem, hessian, contrasts._replace(matrix=matrix), direction)
    if robust:
        copies = np.ones(len(counts)) if family.has_trials else counts
        spread = _gradient_squares(family, task, problem, scores, duals, copies, groups)
        if groups is not None and not family.has_events:  # CR1, which Cox's model usually lacks
            n_groups, n_rows = len(np.unique(groups)), max(copies.sum(), len(copies))
            spread *= n_groups / (n_groups - 1.0) * (n_rows - 1.0) / _rows_left(n_rows, taken)
    elif family.dispersion is not None:
        # The loss is this multiple of half the deviance; a square has no factor of a half.
        multiple = loss.cost[0] / counts[0] * (2.0 if loss.is_quadratic else 1.0)
        spread = hessian * multiple * family.dispersion
    else:
        freedom = _rows_left(counts.sum(), taken)
        spread = hessian * (duals**2 / curvature.diagonal).sum() / freedom
    variances = np.einsum("ij,ij->i", contrasted @ spread, contrasted)
    variances = variances.reshape(len(contrasts.names), -1)
    descent = design.rmatvec(duals).ravel() - problem.penalty.l2.ravel() * weights.ravel()
    steps = (contrasted @ descent).reshape(variances.shape)
    if direction is not None:
        units = abs(contrasts.matrix) @ design.positive_squares**-0.5
        variances[_is_moving(matrix @ direction / units[:, None])] = np.inf
    if groups is not None:  # the normal would make far too much of a few groups
        freedom = len(np.unique(groups)) - 1.0
    elif not loss.is_quadratic:
        freedom = math.inf
    return Errors(np.sqrt(np.maximum(variances, 0.0)).T, steps.T, freedom)


def _rows_left(n_rows: float, taken: float) -> float:
    if not n_rows - taken > 1e-6:
        raise ValueError(
            "The weights use up every row, so the dispersion of y cannot be estimated. "
            "Give more rows, fewer columns or a stronger penalty."
        )
    return n_rows - taken


def _on_centred_columns(matrix: Any, design: Design) -> Any:
    """Contrasts of the solvers' weights, whose intercept is that of the centred columns."""
    if not design.intercept:
        return matrix
    return matrix - matrix[:, [-1]] @ sp.csr_array([np.append(design.matrix.offsets, 0.0)])


def _direction_without_end(problem: LinearProblem, weights: Floats) -> Floats | None:
    """One in which the loss falls for ever, with a column for each score."""
    design, direction = problem.design, None
    if len(problem.penalty.free_columns) > design.intercept:  # the search needs a dual point
        solution = solve(problem, _TOL, Budget(_STEPS), Start(weights, weights, weights=weights))
        direction = recession_direction(problem, solution)
    if direction is None:
        return None
    direction = direction.reshape(design.n_columns, -1)
    if problem.loss.ignores_common_shift:
        direction -= direction.mean(axis=1, keepdims=True)
    return direction


def _is_moving(reach: Floats) -> Mask:
    return np.asarray(np.abs(reach) > _STILL * np.abs(reach).max())


def _inverse(
    problem: LinearProblem, hessian: Floats, contrasts: Contrasts, direction: Floats | None
) -> tuple[Floats, float]:
    """The contrasts times A⁻¹, and how many degrees of freedom the weights take.

    A may be singular in directions that no contrast sees, such as all the levels of a category.
    """
    l2, n_scores = problem.penalty.l2, math.prod(problem.loss.score_shape)
    whole = hessian + np.diag(l2.ravel())
    if problem.loss.ignores_common_shift:  # the weights of a free column sum to 0 over the classes
        sizes = np.diag(whole).reshape(-1, n_scores).mean(axis=1) * (l2[:, 0] == 0.0)
        whole += np.kron(np.diag(sizes), np.ones((n_scores, n_scores)))
    scale = np.sqrt(np.where(np.diag(whole) > 0.0, np.diag(whole), 1.0))
    whole = whole / scale / scale[:, None]
    if direction is not None:
        whole += np.diag(_DAMPING * _is_moving(direction * problem.design.norms[:, None]).ravel())
    values, vectors = eigh(whole)
    vectors /= scale[:, None]
    matrix = sp.kron(contrasts.matrix, sp.eye_array(n_scores), format="csr")
    seen, is_flat = matrix @ vectors, values <= _SINGULAR
    shares = np.linalg.norm(seen[:, is_flat], axis=1) / np.linalg.norm(seen, axis=1)
    shares = shares.reshape(-1, n_scores).max(axis=1)
    if not shares.max() < _UNSEEN:
        shown = contrasts.names[shares >= 0.1 * shares.max()].drop("(intercept)", errors="ignore")
        raise ValueError(
            f"The data does not settle the weights of {shown.tolist()[:8]}: those columns are "
            "constant or depend on each other. Drop one, such as a level of each category, or add "
            "a penalty."
        )
    divided = vectors * np.divide(1.0, values, out=np.zeros(len(values)), where=~is_flat)
    taken = np.count_nonzero(~is_flat) - l2.ravel() @ np.einsum("ij,ij->i", divided, vectors)
    if problem.loss.ignores_common_shift:
        taken -= len(problem.penalty.free_columns)
    return seen @ divided.T, float(taken)


def _gradient_squares(
    family: Family,
    task: Any,
    problem: LinearProblem,
    scores: Floats,
    duals: Floats,
    counts: Floats,
    groups: Indices | None,
) -> Floats:
    """Σ ggᵀ, where g is the gradient of the loss of one group, or else of one copy of a row."""
    design = problem.design

    def weigh(values: Floats) -> Any:
        return values / counts if groups is None else np.bincount(groups, values)[groups]

    if family.has_events:
        return Residuals(task, scores).squares(weigh)
    if groups is not None:
        total = np.eye(problem.penalty.l2.size)
        for line in total:
            parts = duals * design.matvec(line.reshape(problem.penalty.l2.shape))
            sums = weigh(parts.reshape(len(duals), -1).sum(axis=1))
            line[:] = design.rmatvec(np.ascontiguousarray((duals.T * sums).T)).ravel()
        return total
    if duals.ndim == 1:
        return design.gram(duals**2 / counts)
    duals, total = duals / np.sqrt(counts)[:, None], np.zeros((problem.penalty.l2.size,) * 2)
    for start in range(0, design.n_rows, _ROWS_AT_ONCE):
        rows = design.dense_rows(start, min(start + _ROWS_AT_ONCE, design.n_rows))
        products = rows[:, :, None] * duals[start : start + len(rows), None]
        gradients = products.reshape(len(rows), -1)
        total += gradients.T @ gradients
    return total
