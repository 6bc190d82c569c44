"""The referee of many least-squares fits that differ only in the strength of their penalty.

It computes the bounds that ``Bounds`` would, with one product for all the fits. It only ever
confirms a fit: whatever is in doubt is left to ``Bounds``.
"""

from dataclasses import replace

import numpy as np

from marginfit.problem.bounds import TRACE_OF_TOL, Solution
from marginfit.problem.certificate import certify
from marginfit.problem.feasibility import rounding_of_sums
from marginfit.problem.linear import LinearProblem
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Floats, Mask


def can_judge(problem: LinearProblem) -> bool:
    """The only equality that the dual point is made to meet is the intercept's."""
    has_free_features = (problem.penalty.free_columns < problem.design.n_features).any()
    return problem.is_least_squares and not has_free_features


def judge_path(
    problem: LinearProblem, strengths: Floats, path: Floats, tol: float, solver: str
) -> list[Solution | None]:
    """A row of ``path`` holds the weights for the problem's penalty times that row's strength."""
    design, loss = problem.design, problem.loss
    assert isinstance(loss, PowerLoss)
    assert can_judge(problem)
    path = problem.penalty.clip(path)
    is_used = (path != 0.0).any(axis=0)
    is_used[design.n_features :] = True
    part, weights = _in_columns(problem, is_used), path[:, is_used]
    _, intercepts, rounding = part.split_exactly(weights.T)
    # The bound must be for the intercept returned, after it was rounded.
    residuals, sizes = loss.lower - (part.design.matvec(weights.T) + rounding).T, np.abs(weights)
    charges = sizes @ part.penalty.l1 + sizes**2 @ part.penalty.l2 / 2.0
    primals = residuals**2 @ loss.cost + strengths * charges
    least = float(primals.min())
    if not least > 0.0 or part.may_hide(sizes.max(axis=0), least, TRACE_OF_TOL * tol * least):
        return [None] * len(path)
    pulls = 2.0 * loss.cost * residuals
    for _ in range(2 * design.intercept):  # the second round takes off the first one's rounding
        pulls -= pulls.sum(axis=1, keepdims=True) * (loss.cost / loss.cost.sum())
    # The conjugate of t·g at u is t·g*(u/t).
    scales, conjugates = _conjugates(problem, path, is_used, pulls / strengths[:, None])
    pulls *= scales[:, None]
    duals = pulls @ loss.lower - pulls**2 @ (0.25 / loss.cost) - strengths * conjugates
    coefs, intercepts = path[:, : design.n_features], np.broadcast_to(intercepts, len(path))
    bounds = zip(primals.tolist(), duals.tolist(), strict=True)
    certificates = (certify(primal, dual, tol, solver) for primal, dual in bounds)
    return [
        Solution(coefs[k], intercepts[k, ...], pulls[k], each, False, path[k])
        if each.converged
        else None
        for k, each in enumerate(certificates)
    ]


def _conjugates(problem: LinearProblem, path: Floats, is_used: Mask, pulls: Floats) -> Floats:
    """An unused column under its threshold adds nothing."""
    n_features, counts = problem.design.n_features, is_used.copy()
    sums = problem.design.matrix.rmatvec(pulls.T)
    sizes = np.abs(sums, out=sums)
    counts[:n_features] |= ~(sizes <= problem.penalty.l1[:n_features, None]).all(axis=1)
    part = _in_columns(problem, counts)
    sums, rounding = part.design.rmatvec(pulls.T).T, np.array(list(map(rounding_of_sums, pulls)))
    return part.penalty.conjugates(sums, path[:, counts], part.design.norms, rounding)


def _in_columns(problem: LinearProblem, chosen: Mask) -> LinearProblem:
    columns = np.flatnonzero(chosen)
    return replace(
        problem, design=problem.design.take_columns(columns), penalty=problem.penalty.on(columns)
    )
