"""The referee of many least-squares fits that differ only in the strength of their penalty.

It computes the bounds that ``Referee`` would, with one product for all the fits. It only ever
confirms a fit: whatever is in doubt is left to ``Referee``.
"""

import numpy as np

from marginfit.problem.certificate import certify
from marginfit.problem.feasibility import rounding_of_sums
from marginfit.problem.linear import LinearProblem
from marginfit.problem.power_loss import PowerLoss
from marginfit.problem.referee import TRACE_OF_TOL, Solution
from marginfit.runtime.arrays import Floats


def can_judge(problem: LinearProblem) -> bool:
    """The only equality that the dual point is made to meet is the intercept's."""
    has_free_features = (problem.penalty.free_columns < problem.design.n_features).any()
    return problem.is_least_squares and not has_free_features


def judge_path(
    problem: LinearProblem, strengths: Floats, path: Floats, tol: float, solver: str
) -> list[Solution | None]:
    """A row of ``path`` holds the weights for the problem's penalty times that row's strength."""
    design, loss, penalty = problem.design, problem.loss, problem.penalty
    assert isinstance(loss, PowerLoss)
    assert can_judge(problem)
    path = penalty.clip(path)
    coefs, intercepts, rounding = problem.split_exactly(path.T)
    largest = np.abs(path).max(axis=0)
    used = np.flatnonzero(largest)
    # The bound must be for the intercept returned, after it was rounded.
    scores = design.take_columns(used).matvec(path.T[used]) + rounding
    residuals, sizes = loss.lower - scores.T, np.abs(path[:, used])
    charges = sizes @ penalty.l1[used] + sizes**2 @ penalty.l2[used] / 2.0
    primals = residuals**2 @ loss.cost + strengths * charges
    least = float(primals.min())
    if not least > 0.0 or problem.may_hide(largest, least, TRACE_OF_TOL * tol * least):
        return [None] * len(path)
    pulls = 2.0 * loss.cost * residuals
    for _ in range(2 * design.intercept):  # the second round takes off the first one's rounding
        pulls -= pulls.sum(axis=1, keepdims=True) * (loss.cost / loss.cost.sum())
    gains, bends = pulls @ loss.lower, pulls**2 @ (0.25 / loss.cost)
    # The conjugate of t·g at u is t·g*(u/t).
    shrunk = pulls / strengths[:, None]
    sums, intercepts = design.rmatvec(shrunk.T).T, np.broadcast_to(intercepts, len(path))

    def judge(k: int) -> Solution | None:
        noise = rounding_of_sums(shrunk[k])
        scale, conjugate = penalty.conjugate(sums[k], path[k], design.norms, noise)
        dual = scale * (gains[k] - scale * bends[k]) - strengths[k] * conjugate
        if not (certificate := certify(primals[k], dual, tol, solver, -np.inf)).converged:
            return None
        return Solution(
            coefs[:, k], intercepts[k, ...], scale * pulls[k], certificate, False, path[k]
        )

    return [judge(k) for k in range(len(path))]
