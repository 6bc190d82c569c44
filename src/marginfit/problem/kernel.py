"""A kernel problem, minimise βᵀKβ/2 + f(Kβ + b), and the judge of its solutions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from marginfit.matrix.gram.matrix import KernelMatrix
from marginfit.problem.certificate import Certificate, certify
from marginfit.problem.feasibility import balance
from marginfit.problem.losses.power.intercept import best_intercept
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Floats, Indices


@dataclass(frozen=True, slots=True)
class KernelSolution:
    """The model Σ pullᵢ K(xᵢ, ·) + intercept. Its ``duals`` is also the feasible dual point.

    ``noise`` is the part of the relative gap that stands for rounding, which no solver can
    remove. A linear kernel's model is its ``coef``; any other comes with its ``scores``, Kβ, which
    are in float64 on every row that counts.
    """

    duals: Floats
    intercept: float
    certificate: Certificate
    noise: float = 0.0
    coef: Floats | None = None
    scores: Floats | None = None


@dataclass(frozen=True)
class KernelProblem:
    """A loss on some ``rows`` of a Gram matrix, which several problems may share.

    The loss's targets are measured from ``origin``, and a solution's intercept is not.
    """

    matrix: KernelMatrix
    rows: Indices
    loss: PowerLoss
    origin: float = 0.0

    def fast_scores(self, duals: Floats) -> Floats:
        support = np.flatnonzero(duals)
        return self.matrix.fast.apply(self.rows[support], duals[support], self.rows)

    def judge(self, duals: Floats, tol: float, solver: str, hint: float = 0.0) -> KernelSolution:
        """Make a solver's pull feasible and certify it. Nothing else that it knows is trusted."""
        with np.errstate(over="ignore", invalid="ignore"):
            duals = balance(self.loss, duals)
            scores, intercept = self._scores_and_intercept(duals, hint)
            shifted, errors = scores + intercept, self.matrix.exact_noise(self.rows, duals)
            value, half_norm = self.loss.value(shifted), max(float(duals @ scores) / 2.0, 0.0)
            # A score's error counts as much as its row pulls, in the dual and in the loss.
            wanted = self.loss.expand(shifted - np.sign(duals) * errors).duals
            noise = float(np.linalg.norm(errors * (np.abs(duals) + np.abs(wanted))))
            noise += abs(intercept * float(duals.sum()))
            primal, dual = max(half_norm + value, noise), self.loss.dual_value(duals) - half_norm
        # The gap is never less than the noise, even where noise has made the bounds cross.
        dual = (primal if primal < dual <= primal + noise else dual) - noise
        if self.matrix.semidefinite:
            # The bound must hold for a matrix that has no negative eigenvalue at all.
            squares = float(self.matrix.diagonal[self.rows] @ duals**2)
            dual -= self.matrix.indefiniteness * squares / 2.0
            is_perfect = not duals.any() and self.loss.fits_to_rounding(shifted, self.origin, 0.0)
            certificate = certify(primal, dual, tol, solver, is_perfect=is_perfect)
        else:
            certificate = replace(certify(primal, 0.0, tol, solver), converged=False)
        share = noise / primal if primal > 0.0 else 0.0
        return KernelSolution(duals, intercept + self.origin, certificate, share, scores=scores)

    def _scores_and_intercept(self, duals: Floats, hint: float) -> tuple[Floats, float]:
        """Kβ in float64, but for rows that float32 proves to have no pull and no slack.

        Those add exactly nothing to either bound, whatever their last digits are.
        """
        matrix, support = self.matrix, np.flatnonzero(duals)
        sources, weights = self.rows[support], duals[support]
        if matrix.triangle is not None:
            scores = matrix.triangle.times(sources, weights)[self.rows]
            return scores, self._intercept(scores)
        scores, error = np.zeros(len(duals)), np.full(len(duals), np.inf)
        scores[support], idle = matrix.exact.apply(sources, weights, sources), duals == 0.0
        if matrix.fast.dtype != np.float64:
            scores[idle], error[idle] = matrix.fast_sums(sources, weights, self.rows[idle])
        # A ``hint`` at the intercept spares most second looks.
        is_rough = self._clearance(scores + hint) > error
        unsure = np.flatnonzero(idle & ~is_rough)
        while True:
            scores[unsure] = matrix.exact.apply(sources, weights, self.rows[unsure])
            intercept = self._intercept(scores)
            unsure = np.flatnonzero(is_rough & ~(self._clearance(scores + intercept) > error))
            if len(unsure) == 0:
                return scores, intercept
            is_rough[unsure] = False

    def _intercept(self, scores: Floats) -> float:
        """The bound must be for the intercept returned, after it was moved and rounded."""
        return (best_intercept(self.loss, scores) + self.origin) - self.origin

    def _clearance(self, scores: Floats) -> Floats:
        """How far inside its interval each score lies."""
        inside: Floats = np.minimum(scores - self.loss.lower, self.loss.upper - scores)
        return inside
