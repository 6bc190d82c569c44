"""A quadratic loss as XᵀDX and Xᵀβ at zero, from which fits are certified without reading X.

Rounding moves each of those sums by at most (n + d)ε times the norms of its two columns. So with
the *reach* R = ‖√D·y‖ + Σ ‖√D·xⱼ‖|wⱼ|, a correlation is known to (n + d)εR per unit of its column's
norm, and the loss to (n + d)εR². Both bounds allow for that.
"""

import math
from itertools import repeat

import numpy as np

from marginfit.problem.base import NEGLIGIBLE_SHARE
from marginfit.problem.certificate import certify
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.runtime.arrays import EPSILON, Floats


def rounding_of_moments(problem: LinearProblem) -> float:
    return (problem.design.n_rows + problem.design.n_columns + 8.0) * EPSILON


class Moments:
    """For an elastic net with no bounds, under which only the intercept is free."""

    def __init__(self, problem: LinearProblem) -> None:
        self._problem = problem
        self._at_zero, duals, curvature = problem.loss.expand(problem.zero_scores())
        self.hessian = problem.design.gram(curvature.diagonal)
        self.correlations = problem.design.rmatvec(duals)

    def certified(self, strengths: Floats, path: Floats, tol: float, solver: str) -> list[Solution]:
        """For the penalty times each strength. The dual variables are never formed, and are
        returned as zeros."""
        problem, width = self._problem, self._problem.design.n_features
        norms, penalty = np.sqrt(self.hessian.diagonal()), problem.penalty
        correlations, explained = self.correlations - path @ self.hessian, path @ self.correlations
        losses = self._at_zero - (explained + np.einsum("kj,kj->k", path, correlations)) / 2.0
        reach = math.sqrt(2.0 * self._at_zero) + np.abs(path) @ norms
        drift = rounding_of_moments(problem) * reach
        errors = drift * reach
        # The dual point is that of the best intercept, whose residuals are no further than this.
        drift += np.abs(correlations[:, width:] / norms[width:]).sum(axis=1)
        largest = (np.abs(correlations) + np.outer(drift, norms)) / strengths[:, None]
        _, intercepts, rounding = problem.split(path.T)
        moved, no_duals = np.abs(rounding) * norms[width:].sum(), problem.zero_scores()
        as_returned = losses + moved * (moved / 2.0 + drift)
        along_targets = 2.0 * self._at_zero - explained - drift * reach  # β·y
        objectives = as_returned + strengths * penalty.values(path)
        primals = objectives + np.where(errors > NEGLIGIBLE_SHARE * tol * objectives, errors, 0.0)
        scales, conjugates = self._conjugates(largest[:, :width])
        duals = scales * (along_targets - scales * (losses + errors)) - strengths * conjugates
        certificates = map(certify, primals.tolist(), duals.tolist(), repeat(tol), repeat(solver))
        return [
            Solution(coef, intercept, no_duals, certificate, False, weights)
            for weights, coef, intercept, certificate in zip(
                path, path[:, :width], intercepts.tolist(), certificates, strict=True
            )
        ]

    def _conjugates(self, sizes: Floats) -> tuple[Floats, Floats]:
        """``Penalty.conjugate`` for each row of sizes |u|, of the penalised columns."""
        penalty, width = self._problem.penalty, sizes.shape[1]
        assert penalty.groups is not None
        l1, l2 = penalty.groups.l1[:width], penalty.l2[:width]
        is_curved = l2 > 0.0
        scales = 1.0 / np.where(is_curved, 0.0, sizes / l1).max(axis=1, initial=1.0)
        excess = np.maximum(scales[:, None] * sizes[:, is_curved] - l1[is_curved], 0.0)
        return scales, (excess * excess) @ (0.5 / l2[is_curved])
