"""The semismooth Newton augmented Lagrangian method (Li, Sun and Toh, 2018), in the coefficients.

The loss is replaced by its Moreau envelope, whose curvature is at most the penalty parameter σ
times the row's cost. Newton's method minimises that; then the multipliers move and σ grows. The
first systems are therefore well conditioned and give smooth models, however large C is.
"""

import math
from contextlib import suppress

import numpy as np
from scipy.linalg import LinAlgError
from scipy.optimize import brentq

from marginfit.matrix.gram.base import sparse_apply
from marginfit.problem.kernel.problem import KernelProblem
from marginfit.problem.losses.base import Smooth
from marginfit.runtime.arrays import EPSILON, Floats
from marginfit.solvers import tuning
from marginfit.solvers.base import Attempt, Robustness, Solver
from marginfit.solvers.kernel.newton.system import NewtonSystem, Step

# From nothing, the first curvature is this over K(x, x). From a start within a gap g, it is this
# share of the loss's own scale, times (1 − g)/g.
_COLD_CURVATURE, _WARM_SHARE, _USELESS_GAP = 10.0, 0.01, 0.9
# The multipliers move once Newton's decrement is this share of their change.
_INNER_SHARE = 0.2
_MOST_INNER_STEPS, _PATIENCE = 60, 4
_STEP_OVERHEAD, _USUAL_ITERATIONS = 1e6, 30.0


class KernelNewton(Solver[KernelProblem]):
    name, robustness = "Newton with multipliers", Robustness.FACTOR

    def accepts(self, problem: KernelProblem) -> bool:
        return problem.matrix.semidefinite

    def cost(self, problem: KernelProblem) -> float:
        return self.work(problem, len(problem.rows))

    @staticmethod
    def work(problem: KernelProblem, n_free: int) -> float:
        """If so many rows have curvature at the optimum."""
        n_rows, per_value = len(problem.rows), problem.matrix.exact.work
        entries = tuning.KERNEL_NEWTON_ENTRIES
        if n_free**2 <= entries:
            system = n_free**3 / 6.0
        else:
            rank = entries / n_rows
            system = n_free * (rank**2 + _USUAL_ITERATIONS * n_free * per_value) / 2.0
        is_smooth = problem.loss.is_smooth
        steps = tuning.KERNEL_NEWTON_IF_SMOOTH if is_smooth else tuning.KERNEL_NEWTON_IF_KINKED
        return steps * (system + n_free * n_rows * per_value + _STEP_OVERHEAD)

    def run(self, attempt: Attempt[KernelProblem]) -> None:
        point, progress = _Iterate(attempt), _Progress(attempt)
        loss, multipliers, sigma = attempt.problem.loss, point.weights, point.first_sigma
        with suppress(LinAlgError):  # σK has outgrown float64
            while True:
                envelope = loss.envelope(sigma, multipliers / (sigma * loss.cost))
                multipliers, n_steps = point.minimise(envelope, multipliers, sigma * loss.cost)
                if not progress.wants_more(point, is_saturated=sigma >= point.most_sigma):
                    return
                sigma = min(sigma * (10.0 if n_steps <= 2 else 3.0), point.most_sigma)
        attempt.bounds.offer_primal(np.append(point.weights, point.intercepts))


class _Iterate:
    """Coefficients, which need not be feasible, with their intercepts and their scores Kβ."""

    def __init__(self, attempt: Attempt[KernelProblem]) -> None:
        problem, loss, bounds = attempt.problem, attempt.problem.loss, attempt.bounds
        self._attempt, self._problem, self.system = attempt, problem, NewtonSystem(problem)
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
    def shifted(self) -> Floats:
        return self.scores + self.intercepts[self._problem.groups]

    @property
    def half_norm(self) -> float:
        return float(self.weights @ self.scores) / 2.0

    def refresh_scores(self) -> None:
        rows = self._problem.rows
        self.scores = sparse_apply(self._problem.matrix.exact, rows, self.weights, rows)

    def minimise(self, envelope: Smooth, multipliers: Floats, sigmas: Floats) -> tuple[Floats, int]:
        """Newton's steps, until the new multipliers are accurate enough. Returns those, and the
        number of steps."""
        problem, n_steps, here = self._problem, 0, envelope.expand(self.shifted)
        while n_steps < _MOST_INNER_STEPS and self._attempt.budget.allows_step():
            n_steps += 1
            small = 0.01 * self._attempt.bounds.tol * (self.half_norm + here.value)
            step = self.system.step(self.weights, here.duals, here.curvature.diagonal, small)
            excess = np.bincount(problem.groups, here.duals) - problem.equalities.totals
            by_gradient = excess / np.bincount(problem.groups, sigmas)
            np.copyto(step.intercepts, by_gradient, where=np.isnan(step.intercepts))
            length, decrement = self._search_line(envelope, step)
            self.full_step, self.is_solved = self.weights + step.weights, step.is_solved
            self.weights = self.weights + length * step.weights
            self.intercepts = self.intercepts + length * step.intercepts
            self.scores = self.scores + length * step.scores
            here = envelope.expand(self.shifted)
            change = float(np.sum((here.duals - multipliers) ** 2 / sigmas))
            if not (decrement > max(_INNER_SHARE * change, small) and step.is_solved):
                break
        return here.duals, n_steps

    def _search_line(self, envelope: Smooth, step: Step) -> tuple[float, float]:
        """The length, up to 1, that minimises the smoothed objective, and minus the slope at 0."""
        shifted, shifts = self.shifted, step.intercepts[self._problem.groups]
        constant = step.intercepts @ self._problem.equalities.totals

        def slope(length: float) -> float:
            duals = envelope.expand(shifted + length * (step.scores + shifts)).duals
            excess = self.weights + length * step.weights - duals
            return float(excess @ step.scores - duals @ shifts + constant)

        first, last = slope(0.0), slope(1.0)
        if not math.isfinite(first + last):
            raise LinAlgError
        if first >= 0.0 or last <= -0.05 * first:
            return (1.0 if step.is_solved or first < 0.0 else 0.0), -first
        return float(brentq(slope, 0.0, 1.0, xtol=1e-14, rtol=1e-3, disp=False)), -first


class _Progress:
    """Offers the iterates that are worth a certificate, and notices when they stop improving."""

    def __init__(self, attempt: Attempt[KernelProblem]) -> None:
        self._attempt, self._idle = attempt, 0
        self._least_gap = self._least_primal = math.inf

    def wants_more(self, point: _Iterate, *, is_saturated: bool) -> bool:
        problem, bounds, budget = self._attempt.problem, self._attempt.bounds, self._attempt.budget
        primal = point.half_norm + problem.loss.value(point.shifted)
        primal += float(point.intercepts @ problem.equalities.totals)
        dual = problem.loss.dual_value(problem.loss.clip(point.weights)) - point.half_norm
        gap = abs(1.0 - dual / (primal or 1.0))
        budget.show(gap)
        is_better = gap < 0.7 * self._least_gap or primal + 0.01 * abs(primal) < self._least_primal
        # While σ is far too small, neither need fall.
        is_early = gap >= 0.5 and not is_saturated
        self._idle = 0 if is_better or is_early else self._idle + 1
        if gap < 2.0 * bounds.tol:
            # Only a full step has exact zeros, but only a searched one is sure to be a good model.
            bounds.offer_primal(np.append(point.full_step, point.intercepts))
            if not bounds.converged:
                point.refresh_scores()
        elif primal < self._least_primal or self._idle or budget.is_spent:
            bounds.offer_primal(np.append(point.weights, point.intercepts))
        self._least_gap = min(gap, self._least_gap)
        self._least_primal = min(primal, self._least_primal)
        has_stalled = self._idle >= _PATIENCE * (1 if is_saturated else 2) or not point.is_solved
        return not (bounds.converged or budget.is_spent or has_stalled)
