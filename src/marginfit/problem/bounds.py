"""The referee of a linear fit. Solvers only make offers; the bounds are recomputed here."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from marginfit.problem.certificate import Certificate, certify
from marginfit.problem.linear import DualPoint, LinearProblem
from marginfit.runtime.arrays import Floats

_DUST = 1e-10
# Rounding that is under this share of the allowed gap is left out of the bounds.
TRACE_OF_TOL = 0.05


@dataclass(frozen=True, slots=True)
class Solution:
    """``coef`` and ``intercept`` for the data as given, and the dual point that certifies them."""

    coef: Floats
    intercept: Floats
    duals: Floats
    certificate: Certificate
    has_no_minimum: bool
    weights: Floats  # as the solvers see them


class Bounds:
    """Keeps the best primal and dual points that it has been offered."""

    def __init__(self, problem: LinearProblem, tol: float) -> None:
        self.problem, self.tol = problem, tol
        self.weights = problem.zero_weights()
        self.scores = self.duals = problem.design.matrix.zeros(problem.loss.score_shape)
        self.primal, self.dual = math.inf, 0.0

    @property
    def converged(self) -> bool:
        return self._certify(self.weights, self.scores, self.primal, "").converged

    @property
    def has_no_minimum(self) -> bool:
        return self.problem.has_no_minimum(self.weights, self.scores)

    def offer_primal(self, weights: Floats) -> Floats:
        """Evaluate some weights, and return their scores."""
        weights = self.problem.penalty.clip(weights)
        scores = self.problem.design.matvec(weights)
        primal = self._upper_bound(weights, scores)
        if primal <= self.primal:
            self.weights, self.scores, self.primal = weights.copy(), scores, primal
        return scores

    def offer_dual(self, duals: Floats, weights: Floats) -> DualPoint | None:
        """Evaluate a pull, which need not be feasible, together with the weights that it suits."""
        point = self.problem.dual_point(duals, weights)
        if point is not None and self.dual < point.value < math.inf:
            self.duals, self.dual = point.scale * point.duals, point.value
        return point

    def sweep_dust(self) -> None:
        """Zero the L1 weights that move no score beyond rounding, if the fit stays converged."""
        design = self.problem.design
        reach = (np.abs(self.weights).T * design.norms).T
        dust = (self.problem.penalty.l1 > 0.0) & (reach > 0.0)
        dust &= reach < _DUST * math.sqrt(np.vdot(self.scores, self.scores))
        if dust.any() and self.converged:
            before = self.weights, self.scores, self.primal
            self.primal = math.inf
            self.offer_primal(np.where(dust, 0.0, self.weights))
            if not self.converged:
                self.weights, self.scores, self.primal = before

    def solution(self, solver: str) -> Solution:
        problem = self.problem
        if (canonical := problem.canonical(self.weights)) is not self.weights:
            self.primal = math.inf
            self.offer_primal(canonical)
        if problem.design.intercept and (shift := problem.loss.shift_to_middle(self.scores)):
            # Beside a very heavy row, a slope can be lost in rounding and pass for flat.
            middle = self._solution(np.append(self.weights[:-1], self.weights[-1] + shift), solver)
            if middle.certificate.converged:
                return middle
        return self._solution(self.weights, solver)

    def _solution(self, weights: Floats, solver: str) -> Solution:
        problem, scores, primal = self.problem, self.scores, self.primal
        coef, intercept, rounding = problem.split_exactly(weights)
        if problem.design.intercept:
            # The bound must be for the intercept returned, after it was moved and rounded.
            scores = scores + (weights[-1] - self.weights[-1] + rounding)
            primal = self._upper_bound(weights, scores)
        certificate = self._certify(weights, scores, primal, solver)
        unbounded = not certificate.converged and self.has_no_minimum
        return Solution(coef, intercept, self.duals, certificate, unbounded, weights)

    def _upper_bound(self, weights: Floats, scores: Floats) -> float:
        """The objective, plus its rounding error where that is more than a trace of ``tol``."""
        value = self.problem.objective(weights, scores)
        if self.problem.is_perfect(weights, scores, value):
            return value
        return value + self.problem.doubt(weights, scores, value, TRACE_OF_TOL * self.tol * value)

    def _certify(self, weights: Floats, scores: Floats, primal: float, solver: str) -> Certificate:
        is_perfect = self.problem.is_perfect(weights, scores, primal)
        return certify(primal, self.dual, self.tol, solver, is_perfect=is_perfect)
