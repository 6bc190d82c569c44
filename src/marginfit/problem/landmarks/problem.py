"""Minimise aᵀK_zz a/2 + f(K_xz a + b): a linear problem, with the landmarks' norm as penalty."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from marginfit.matrix.rows import PerRow
from marginfit.problem.base import DualPoint, PrimalPoint
from marginfit.problem.block import Block
from marginfit.problem.feasibility import balance
from marginfit.problem.landmarks.landmarks import Landmarks
from marginfit.problem.landmarks.matrix import matrix_of
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import EPSILON, Floats


@dataclass(frozen=True)
class LandmarkProblem(LinearProblem):
    """Its blocks hold a ``LandmarkMatrix`` and a ``PowerLoss``, and its penalty is ``Landmarks``.

    Both bounds are found from the coefficients a, and allow for the rounding of the kernel.
    """

    penalty: Landmarks

    def primal_point(self, weights: Floats, tol: float) -> PrimalPoint:
        """The bound must be for the intercept returned, after it was moved and rounded."""
        weights = np.append(weights[:-1], (weights[-1] + self.origin) - self.origin)
        scores = self.scores(weights)
        if self.is_perfect(weights, scores, 0.0):
            return PrimalPoint(self.objective(weights, scores), weights, scores, is_perfect=True)
        norm = self.penalty.value(weights) + self.penalty.value_error(weights)
        return PrimalPoint(norm + self.rows.sum(_worst_loss, scores, weights), weights, scores)

    def dual_point(self, duals: PerRow, weights: Floats) -> DualPoint:
        duals = balance(self.rows, duals)
        value, correlations, errors = self.rows.sum(_dual_sums, duals)
        conjugate = self.penalty.conjugate(correlations, weights, np.append(errors, 0.0), 1.0)[1]
        return DualPoint(value - conjugate, duals, correlations)

    def score_rounding(self, weights: Floats) -> float:
        return self.rows.sum(_total_error, weights) / self.design.n_rows

    def has_no_minimum(self, weights: Floats, scores: PerRow) -> bool:
        return False

    def is_perfect(self, weights: Floats, scores: PerRow, objective: float) -> bool:
        if weights[:-1].any():
            return False
        return all(self.rows.each(Block.fits_to_rounding, scores, self.origin, 0.0))


def _score_errors(block: Block, weights: Floats) -> Floats:
    return matrix_of(block).matvec_errors(weights[:-1]) + EPSILON * abs(float(weights[-1]))


def _total_error(block: Block, weights: Floats) -> float:
    return float(_score_errors(block, weights).sum())


def _worst_loss(block: Block, scores: Floats, weights: Floats) -> float:
    return cast(PowerLoss, block.loss).worst_value(scores, _score_errors(block, weights))


def _dual_sums(block: Block, duals: Floats) -> tuple[float, Floats, Floats]:
    errors = matrix_of(block).rmatvec_errors(duals)
    return block.loss.dual_value(duals), block.correlations(duals), errors
