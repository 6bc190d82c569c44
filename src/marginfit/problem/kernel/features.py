"""A kernel problem whose Gram matrix is singular by construction, stated on explicit features.

A polynomial has only so many monomials, and identical rows share one point in feature space. The
dual variables then have a part that K sends to zero. Under a steep loss that part is so large that
float64 cannot sum them to a score, so the model and the dual point are kept apart.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import product

import numpy as np

from marginfit.matrix.gram.cholesky import PivotedCholesky
from marginfit.problem.base import DualPoint, PrimalPoint
from marginfit.problem.kernel.equalities import ZeroSum
from marginfit.problem.kernel.problem import KernelProblem
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import EPSILON, Floats, Indices, to_dense

_MOST_PRODUCTS, _MOST_ENTRIES, _MOST_FACTORED_ROWS = 5000, 4_000_000, 1000


@dataclass(frozen=True)
class FeatureProblem:
    """``features`` has a line for each row. They are monomials if ``originals`` is None.

    Otherwise they are only a factor of K, and no bound relies on them.
    """

    problem: KernelProblem
    features: Floats
    originals: Indices | None

    @classmethod
    def of(cls, problem: KernelProblem) -> FeatureProblem | None:
        """None if the problem is large, or is not known to be singular."""
        matrix, rows = problem.matrix, problem.rows
        if matrix.X is None or not (matrix.semidefinite and problem.equalities == ZeroSum()):
            return None
        X, layout = to_dense(matrix.X[rows]), matrix.layout
        if layout and layout.degree and layout.coef0 >= 0.0:
            constant = np.full(len(X), np.sqrt(layout.coef0))
            terms = np.column_stack([np.float64(layout.scale) * X, constant])
            if terms.shape[1] ** layout.degree <= min(_MOST_PRODUCTS, _MOST_ENTRIES / len(X)):
                return cls(problem, _monomials(terms, layout.degree), None)
        _, firsts, group = np.unique(X, axis=0, return_index=True, return_inverse=True)
        if len(firsts) == len(rows) or len(firsts) > _MOST_FACTORED_ROWS:
            return None
        distinct = rows[firsts]
        factor = PivotedCholesky(matrix.exact, distinct, matrix.diagonal[distinct], len(distinct))
        factor.grow(len(distinct))
        return cls(problem, factor.transposed.T[group], firsts[group]) if factor.rank else None

    @property
    def loss(self) -> PowerLoss:
        return self.problem.loss

    def primal_point(self, weights: Floats, tol: float) -> PrimalPoint:
        """Any coefficients make a model."""
        problem, coef = self.problem, weights[:-1]
        scores = problem.matrix.exact.apply(problem.rows, coef, problem.rows)
        intercepts = problem.best_intercepts(scores)
        errors = problem.score_errors(coef, intercepts)
        half_norm = (coef @ scores + np.abs(coef) @ errors) / 2.0
        value = half_norm + self.loss.worst_value(scores + intercepts, errors)
        return PrimalPoint(float(value), np.append(coef, intercepts), scores)

    def dual_point(self, duals: Floats, weights: Floats) -> DualPoint:
        """The variables cancel before ‖w‖ is squared, so their rounding is of second order."""
        matrix, rows = self.problem.matrix, self.problem.rows
        duals = self.problem.equalities.project(self.loss, duals)
        if self.originals is None:
            square = float(np.sum((duals @ self.features) ** 2))
        else:
            sums = np.bincount(self.originals, duals, len(rows)).astype(np.float64)
            scores = matrix.exact.apply(rows, sums, rows)
            scores += matrix.indefiniteness * matrix.diagonal[rows] * sums
            square = float(sums @ scores + np.abs(sums) @ self.problem.rounding_errors(sums))
        # This covers the sums, and the change of one variable that would make Σβ exactly zero.
        rounding = matrix.exact.rounding
        error = EPSILON * (len(rows) + rounding.roundoffs.max()) * np.abs(duals).sum()
        norm = np.sqrt(max(square, 0.0)) + error * rounding.size[rows].max()
        value = self.loss.dual_value(duals) - norm**2 / 2.0 - 4.0 * error * self.loss.extent
        return DualPoint(float(value), duals, duals)


def _monomials(terms: Floats, degree: int) -> Floats:
    """Features whose inner products are those of the terms, to the power ``degree``."""
    counts = Counter(tuple(sorted(each)) for each in product(range(terms.shape[1]), repeat=degree))
    features: Floats = terms[:, list(counts)].prod(axis=2) * np.sqrt(list(counts.values()))
    return features
