"""A kernel problem: minimise βᵀKβ/2 + f(Kβ + b) + b·totals over coefficients and intercepts."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from marginfit.matrix.gram.base import Gram
from marginfit.matrix.gram.matrix import KernelMatrix
from marginfit.problem.base import NEGLIGIBLE_SHARE, DualPoint, PrimalPoint
from marginfit.problem.bounds import Bounds
from marginfit.problem.certificate import Certificate
from marginfit.problem.kernel.equalities import Equalities, ZeroSum
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import EPSILON, Floats, Indices
from marginfit.runtime.cached import cached_property

# Rows of like weight hide less than this share of the objective, which the error bound covers.
_USUAL_ROUNDING = 1e-11
# On fewer multiply-adds, bounding the errors of float32 takes longer than float64 does.
_WORTH_FAST_SUMS = 8e6


@dataclass(frozen=True, slots=True)
class KernelSolution:
    """The model Σ dualsᵢ K(xᵢ, ·) + intercept. Its ``duals`` are nearly always the dual point too.

    A linear kernel's model is its ``coef``. Any other comes with its ``scores``, Kβ. If it has not
    converged, ``rounding`` is the part of the relative gap that no solver can remove.
    """

    duals: Floats
    intercepts: Floats
    certificate: Certificate
    rounding: float = 0.0
    coef: Floats | None = None
    scores: Floats | None = None
    dual_point: Floats | None = None  # if that is not ``duals``

    @property
    def dual_norm(self) -> float:
        """Σ|β| at the dual point."""
        return float(np.abs(self.duals if self.dual_point is None else self.dual_point).sum())

    def divided_by(self, divisor: float) -> KernelSolution:
        coef, scores = (None if v is None else v / divisor for v in (self.coef, self.scores))
        duals, intercepts = self.duals / divisor, self.intercepts.mean(keepdims=True) / divisor
        return replace(self, duals=duals, intercepts=intercepts, coef=coef, scores=scores)


@dataclass(frozen=True)
class KernelProblem:
    """A loss on some ``rows`` of a Gram matrix, which several problems may share.

    Its weights are the coefficients followed by the intercepts. Those and the loss's targets are
    measured from ``origin``, and a solution's intercepts are not.
    """

    matrix: KernelMatrix
    rows: Indices
    loss: PowerLoss
    origin: float = 0.0
    equalities: Equalities = field(default_factory=ZeroSum)

    @cached_property
    def groups(self) -> Indices:
        return self.equalities.groups(self.loss)

    def zero_weights(self) -> Floats:
        return np.zeros(len(self.rows) + len(self.equalities.totals))

    def split(self, weights: Floats) -> tuple[Floats, Floats]:
        return weights[: len(self.rows)], weights[len(self.rows) :]

    def scores(self, gram: Gram, duals: Floats) -> Floats:
        """Kβ. The support vectors' part is a symmetric product, which may cost half as much."""
        scores, is_support = np.zeros(len(duals)), duals != 0.0
        if not is_support.any():
            return scores
        sources, weights = self.rows[is_support], duals[is_support]
        scores[is_support] = gram.apply(sources, weights, sources)
        scores[~is_support] = gram.apply(sources, weights, self.rows[~is_support])
        return scores

    def fast_scores(self, duals: Floats) -> Floats:
        return self.scores(self.matrix.fast, duals)

    def primal_point(self, weights: Floats, tol: float) -> PrimalPoint:
        """Both bounds, from coefficients made feasible. The intercepts given are only a guess."""
        duals, guess = self.split(weights)
        duals, totals = self.equalities.project(self.loss, duals), self.equalities.totals
        scores, intercepts = self._scores_and_intercepts(duals, guess)
        half_norm = max(float(duals @ scores) / 2.0, 0.0)
        negligible = max(NEGLIGIBLE_SHARE * tol, _USUAL_ROUNDING)
        value, hidden = self._loss_and_error(duals, scores, intercepts)
        if hidden > negligible * (half_norm + value):
            intercepts = self._clear_of_kinks(duals, scores, intercepts)
            value = sum(self._loss_and_error(duals, scores, intercepts))
        shifted = scores + intercepts[self.groups]
        error = self._error_bound(duals, shifted, intercepts)
        primal = half_norm + value + float(intercepts @ totals)
        dual = self.loss.dual_value(duals) - half_norm
        # The gap is never less than the error, even where that has made the bounds cross.
        dual = (primal if primal < dual <= primal + error else dual) - error
        if error > negligible * abs(primal):
            primal += error
        is_perfect = False
        if self.matrix.semidefinite:
            # The bound must hold for a matrix that has no negative eigenvalue at all.
            squares = float(self.matrix.diagonal[self.rows] @ duals**2)
            dual -= self.matrix.indefiniteness * squares / 2.0
            is_perfect = not duals.any() and self.loss.fits_to_rounding(shifted, self.origin, 0.0)
        else:
            dual = -np.inf
        weights, bound = np.concatenate([duals, intercepts]), DualPoint(dual, duals, scores)
        return PrimalPoint(primal, weights, scores, is_perfect, bound, bool(totals.any()))

    def dual_point(self, duals: Floats, weights: Floats) -> DualPoint | None:
        return self.primal_point(np.concatenate([duals, self.split(weights)[1]]), 1.0).dual

    def solution(self, bounds: Bounds, solver: str) -> KernelSolution:
        best, certificate, rounding = bounds.primal, bounds.certificate(solver), 0.0
        duals, intercepts = self.split(best.weights)
        if not self.matrix.semidefinite:
            certificate = replace(certificate, converged=False)
        elif not certificate.converged and best.value:
            shifted = best.scores + intercepts[self.groups]
            rounding = self._error_bound(duals, shifted, intercepts) / abs(best.value)
        intercepts = intercepts + self.origin
        return KernelSolution(duals, intercepts, certificate, rounding, scores=best.scores)

    def _loss_and_error(
        self, duals: Floats, scores: Floats, intercepts: Floats
    ) -> tuple[float, float]:
        """The loss, and how much of it rounding may hide where a heavy row is on a kink."""
        shifted, errors = scores + intercepts[self.groups], self.score_errors(duals, intercepts)
        value = self.loss.value(shifted)
        moved = self.loss.value(shifted + errors) + self.loss.value(shifted - errors)
        return value, max(moved - (2.0 + 16.0 * EPSILON) * value, 0.0)

    def _clear_of_kinks(self, duals: Floats, scores: Floats, intercepts: Floats) -> Floats:
        """The intercepts, or the same moved by a few roundings if that lowers the bound."""
        step = 4.0 * float(self.score_errors(duals, intercepts + self.origin).max())
        moved = [(intercepts + each + self.origin) - self.origin for each in (0.0, step, -step)]
        return min(moved, key=lambda each: sum(self._loss_and_error(duals, scores, each)))

    def rounding_errors(self, duals: Floats) -> Floats:
        """Of each entry of Kβ."""
        return self.matrix.exact.rounding.likely_errors(self.rows, duals)

    def score_errors(self, duals: Floats, intercepts: Floats) -> Floats:
        return self.rounding_errors(duals) + EPSILON * float(abs(intercepts).max())

    def _error_bound(self, duals: Floats, shifted: Floats, intercepts: Floats) -> float:
        """On either value. A score's error counts by its row's coefficient and the loss's slope."""
        errors = self.rounding_errors(duals)
        slopes = self.loss.expand(shifted - np.sign(duals) * errors).duals
        of_scores = np.linalg.norm(errors * (np.abs(duals) + np.abs(slopes)))
        sums = [duals[self.groups == group].sum() for group in range(len(intercepts))]
        return float(of_scores + np.abs(intercepts) @ np.abs(sums - self.equalities.totals))

    def _scores_and_intercepts(self, duals: Floats, guess: Floats) -> tuple[Floats, Floats]:
        """Kβ, exact but for rows with no coefficient that the fast sums prove to have no slack.

        Those add exactly nothing to either bound, whatever their last digits are.
        """
        matrix, support, is_zero = self.matrix, np.flatnonzero(duals), duals == 0.0
        sources, weights = self.rows[support], duals[support]
        scores, error = np.zeros(len(duals)), np.full(len(duals), np.inf)
        scores[support] = matrix.exact.apply(sources, weights, sources)
        work = len(support) * (len(duals) - len(support)) * matrix.exact.work
        if matrix.fast is not matrix.exact and work > _WORTH_FAST_SUMS:
            scores[is_zero], error[is_zero] = matrix.fast_sums(sources, weights, self.rows[is_zero])
        # A good guess at the intercepts spares most second passes.
        is_rough = self._clearance(scores, guess) > error
        unsure = np.flatnonzero(is_zero & ~is_rough)
        while True:
            scores[unsure] = matrix.exact.apply(sources, weights, self.rows[unsure])
            intercepts = self.best_intercepts(scores)
            unsure = np.flatnonzero(is_rough & ~(self._clearance(scores, intercepts) > error))
            if len(unsure) == 0:
                return scores, intercepts
            is_rough[unsure] = False

    def best_intercepts(self, scores: Floats) -> Floats:
        """The bound must be for the intercepts returned, after they were moved and rounded."""
        return (self.equalities.best_intercepts(self.loss, scores) + self.origin) - self.origin

    def _clearance(self, scores: Floats, intercepts: Floats) -> Floats:
        """How far inside its interval each score lies."""
        shifted = scores + intercepts[self.groups]
        inside: Floats = np.minimum(shifted - self.loss.lower, self.loss.upper - shifted)
        return inside
