"""The point that Newton's method moves, and the watch on its progress."""

import math

import numpy as np
from scipy.linalg import LinAlgError
from scipy.optimize import brentq

from marginfit.problem.kernel.problem import KernelProblem
from marginfit.problem.losses.power.envelope import Envelope
from marginfit.runtime.arrays import EPSILON, Floats
from marginfit.solvers.base import Attempt
from marginfit.solvers.kernel.newton.system import NewtonSystem, Step

# From nothing, the first curvature is this over K(x, x). From a start within a gap g, it is this
# share of the loss's own scale, times (1 − g)/g.
_COLD_CURVATURE, _WARM_SHARE, _USELESS_GAP = 10.0, 0.01, 0.9
_PATIENCE = 4


class Iterate:
    """Coefficients, which need not be feasible, with their intercepts and their scores Kβ."""

    def __init__(self, attempt: Attempt[KernelProblem], system: NewtonSystem) -> None:
        problem, loss, bounds = attempt.problem, attempt.problem.loss, attempt.bounds
        self._attempt, self._problem, self._system = attempt, problem, system
        if not math.isfinite(bounds.primal.value):
            bounds.offer_primal(attempt.weights)
        largest = float((loss.cost * problem.matrix.diagonal[problem.rows]).max()) or 1.0
        self.most_sigma = 0.1 / (EPSILON * largest * math.sqrt(len(problem.rows)))
        slope = float(loss.p * np.float64(loss.typical_slack) ** (loss.p - 1.0))
        if (gap := bounds.certificate("").relative_gap) < _USELESS_GAP:
            self.weights, self.intercepts = problem.split(bounds.primal.weights)
            # With a hard margin the coefficients are far below their bound, and set the scale.
            slope = min(slope, 10.0 * float(np.abs(self.weights / loss.cost).max())) or slope
            sigma = slope / loss.typical_slack * _WARM_SHARE * (1.0 - gap) / max(gap, 1e-4)
        else:
            self.weights, self.intercepts = problem.split(problem.zero_weights())
            sigma = min(_COLD_CURVATURE / largest, slope / loss.typical_slack)
        self.first_sigma, self.is_solved = min(sigma, self.most_sigma), True
        self.full_step = self.weights
        self.refresh_scores()

    @property
    def decisions(self) -> Floats:
        """The scores with their intercepts."""
        return self.scores + self.intercepts[self._problem.groups]

    @property
    def half_norm(self) -> float:
        return float(self.weights @ self.scores) / 2.0

    def refresh_scores(self) -> None:
        self.scores = self._problem.scores(self._problem.matrix.exact, self.weights)

    def offer(self) -> None:
        self._attempt.bounds.offer_primal(np.append(self.weights, self.intercepts))

    def negligible(self, loss: float) -> float:
        """A change of the objective that is far below ``tol``."""
        return 0.01 * self._attempt.bounds.tol * (self.half_norm + loss)

    def newton_step(
        self, envelope: Envelope, duals: Floats, curvature: Floats, loss: float, reduction: float
    ) -> Step:
        """The intercept of a group with no curvature takes a gradient step."""
        problem = self._problem
        step = self._system.step(self.weights, duals, curvature, self.negligible(loss), reduction)
        excess = np.bincount(problem.groups, duals) - problem.equalities.totals
        by_gradient = excess / np.bincount(problem.groups, envelope.sigma * envelope.cost)
        np.copyto(step.intercepts, by_gradient, where=np.isnan(step.intercepts))
        return step

    def move(self, step: Step, length: float) -> None:
        self.full_step, self.is_solved = self.weights + step.weights, step.is_solved
        self.weights = self.weights + length * step.weights
        self.intercepts = self.intercepts + length * step.intercepts
        self.scores = self.scores + length * step.scores

    def search_line(self, envelope: Envelope, step: Step) -> tuple[float, float]:
        """The length, up to 1, that minimises the smoothed objective, and minus the slope at 0."""
        decisions, shifts = self.decisions, step.intercepts[self._problem.groups]
        constant = step.intercepts @ self._problem.equalities.totals

        def slope(length: float) -> float:
            duals = envelope.expand(decisions + length * (step.scores + shifts)).duals
            excess = self.weights + length * step.weights - duals
            return float(excess @ step.scores - duals @ shifts + constant)

        first, last = slope(0.0), slope(1.0)
        if not math.isfinite(first + last):
            raise LinAlgError
        if first >= 0.0 or last <= -0.05 * first:
            return (1.0 if step.is_solved or first < 0.0 else 0.0), -first
        return float(brentq(slope, 0.0, 1.0, xtol=1e-14, rtol=1e-3, disp=False)), -first


class Progress:
    """Offers the iterates that are worth a certificate, and notices when they stop improving."""

    def __init__(self, attempt: Attempt[KernelProblem]) -> None:
        self._attempt, self._idle = attempt, 0
        self.least_gap = self._least_primal = math.inf

    def wants_more(self, point: Iterate, *, is_saturated: bool) -> bool:
        problem, bounds, budget = self._attempt.problem, self._attempt.bounds, self._attempt.budget
        primal = point.half_norm + problem.loss.value(point.decisions)
        primal += float(point.intercepts @ problem.equalities.totals)
        dual = problem.loss.dual_value(problem.loss.clip(point.weights)) - point.half_norm
        gap = abs(1.0 - dual / (primal or 1.0))
        budget.show(gap)
        is_better = gap < 0.7 * self.least_gap or primal + 0.01 * abs(primal) < self._least_primal
        # While σ is far too small, neither need fall.
        is_early = gap >= 0.5 and not is_saturated
        self._idle = 0 if is_better or is_early else self._idle + 1
        if gap < 2.0 * bounds.tol:
            # Only a full step has exact zeros, but only a searched one is sure to be a good model.
            bounds.offer_primal(np.append(point.full_step, point.intercepts))
            if not bounds.converged:
                point.refresh_scores()
        elif primal < self._least_primal or self._idle or budget.is_spent:
            point.offer()
        self.least_gap = min(gap, self.least_gap)
        self._least_primal = min(primal, self._least_primal)
        has_stalled = self._idle >= _PATIENCE * (1 if is_saturated else 2) or not point.is_solved
        return not (bounds.converged or budget.is_spent or has_stalled)
