"""The method of multipliers: a series of envelopes that stand in for a loss with a kink.

The multipliers are updated, and the penalty parameter σ raised, when the smooth problem's
remaining error is small beside their change (Rockafellar, 1976, criterion B).
"""

import numpy as np

from marginfit.matrix.blockwise import by_rows
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.base import Smooth
from marginfit.problem.losses.curvature import Curvature, DiagonalCurvature
from marginfit.runtime.arrays import EPSILON, Floats
from marginfit.runtime.jit import compiled
from marginfit.solvers.base import Attempt
from marginfit.solvers.linear.model import Step
from marginfit.solvers.linear.newton.line_search import Move
from marginfit.solvers.linear.newton.objective import Objective

# With a larger first σ, no row would start in the envelope's curved band.
_FIRST_SIGMA, _SIGMA_GROWTH, _MAX_SIGMA = 0.5, 3.0, 1e9
_INNER_SHARE = 0.2
_SHORT_STEP, _SECANT_SHARE, _SECANT_DECAY = 0.4, 0.1, 0.3
_SAFE_ROUNDINGS = 16.0


class AugmentedLagrangian(Objective):
    is_smoothed = True

    def __init__(self, attempt: Attempt[LinearProblem]) -> None:
        problem, loss = attempt.problem, attempt.problem.loss.slacks
        assert loss is not None
        multipliers, self._keep = loss.clip(attempt.duals), problem.design.matrix.keep
        if attempt.bounds.primal.value < np.inf:
            # Under a huge C, a score that rounds to the wrong side of its kink spoils the gap.
            loss = loss.narrowed(_SAFE_ROUNDINGS * problem.score_rounding(attempt.weights))
        self._loss, self._slope = loss, loss.p * loss.typical_slack ** (loss.p - 1.0)
        self._unit: float = self._slope / loss.typical_slack
        # With a hard margin the multipliers are far below their bound, and set the scale instead.
        largest = float(np.abs(multipliers / loss.cost).max())
        self._unit *= min(1.0, 10.0 * largest / self._slope) or 1.0
        self._secants: Floats | None = None
        # On a degenerate problem, steps with and without secants can alternate for ever.
        self._takes_secants = not attempt.is_last
        super().__init__(attempt, self._envelope(multipliers, _FIRST_SIGMA * self._unit))

    def model_curvature(self) -> Curvature:
        """With a secant's curvature for the rows that cut recent steps short.

        A row outside the band has none, so nothing holds back a weight that few rows use: its
        step overshoots, and the line search shortens the step of every other weight with it.
        """
        if self._secants is None:
            return self.here.curvature
        return DiagonalCurvature(np.maximum(self.here.curvature.diagonal, self._secants))

    def after_step(self, step: Step, move: Move) -> None:
        self._update_secants(step, move)
        duals = move.expansion.duals
        change = _change(self._sigma, duals, self._shift, self._loss.cost)
        rounding = 64.0 * EPSILON * (self.here.value + self.problem.penalty.value(self.weights))
        if move.decrement <= max(_INNER_SHARE * change, rounding):
            growth = 1.0 if self.is_final else _SIGMA_GROWTH
            self.smooth = self._envelope(duals, growth * self._sigma)
            self.here = self.smooth.expand(self.scores)

    def _envelope(self, multipliers: Floats, sigma: float) -> Smooth:
        self._sigma, self.is_final = sigma, sigma >= _MAX_SIGMA * self._unit
        self._shift = self._keep(multipliers / (sigma * self._loss.cost))
        return self._loss.envelope(sigma, self._shift)

    def _update_secants(self, step: Step, move: Move) -> None:
        if self._secants is not None:
            self._secants = None if move.length >= 0.95 else _SECANT_DECAY * self._secants
        if move.length < _SHORT_STEP and self._takes_secants:
            loss = self._loss
            before = np.zeros_like(step.change) if self._secants is None else self._secants
            rows = move.scores, step.change, self._shift, loss.lower, loss.upper, loss.cost, before
            band, slope = self._slope / self._sigma, _SECANT_SHARE * self._slope
            self._secants = self._keep(_secants(1.0 - move.length, band, slope, *rows))


@by_rows("sum")
@compiled
def _change(sigma: float, duals: Floats, shift: Floats, cost: Floats) -> float:
    """Σ (βᵢ − multiplierᵢ)² / (σcᵢ)."""
    total = 0.0
    for i in range(duals.size):
        own = sigma * cost[i]
        total += (duals[i] - own * shift[i]) ** 2 / own
    return total


@by_rows("rows")
@compiled
def _secants(
    untaken: float, band: float, slope: float, scores: Floats, change: Floats, shift: Floats,
    lower: Floats, upper: Floats, cost: Floats, before: Floats,
) -> Floats:  # fmt: skip
    """For each row that the rest of the step would take into a band."""
    secants = np.empty(scores.size)
    for i in range(scores.size):
        here, travel = scores[i] - shift[i], untaken * change[i]
        to_lower, to_upper = lower[i] - 0.5 * band - here, upper[i] + 0.5 * band - here
        distance = min(
            abs(to_lower) if to_lower * travel > 0.0 else np.inf,
            abs(to_upper) if to_upper * travel > 0.0 else np.inf,
        )
        secant = untaken * slope * cost[i] / max(distance, 0.5 * band)
        secants[i] = max(before[i], secant if distance < abs(travel) + 0.5 * band else 0.0)
    return secants
