"""The best bounds so far on a problem's optimum. Solvers offer points, and never evaluate them."""

import math

import numpy as np

from marginfit.problem.base import DualPoint, PrimalPoint, Problem
from marginfit.problem.certificate import Certificate, certify
from marginfit.runtime.arrays import Floats


class Bounds:
    def __init__(self, problem: Problem, tol: float) -> None:
        self.problem, self.tol = problem, tol
        nothing = np.empty(0)
        self.primal = PrimalPoint(math.inf, nothing, nothing)
        self.dual = DualPoint(0.0, nothing, nothing)  # no objective is negative

    @property
    def converged(self) -> bool:
        return self.certificate("").converged

    def certificate(self, solver: str, primal: PrimalPoint | None = None) -> Certificate:
        """For the best primal point, or for another that is to be returned in its place."""
        primal = primal or self.primal
        dual = primal.dual or self.dual
        kind = {"is_perfect": primal.is_perfect, "is_signed": primal.is_signed}
        return certify(primal.value, dual.value, self.tol, solver, **kind)

    def offer_primal(self, weights: Floats) -> PrimalPoint:
        point = self.problem.primal_point(weights, self.tol)
        is_proof = point.dual is not None and self.certificate("", point).converged
        if point.value <= self.primal.value or is_proof:
            self.primal, self.dual = point, point.dual or self.dual
        return point

    def offer_dual(self, duals: Floats, weights: Floats) -> DualPoint | None:
        """They need not be feasible."""
        return self.offer_dual_point(self.problem.dual_point(duals, weights))

    def offer_dual_point(self, point: DualPoint | None) -> DualPoint | None:
        """One that the problem has evaluated."""
        if point is not None and self.dual.value < point.value < math.inf:
            self.dual = point
        return point
