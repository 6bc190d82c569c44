"""The method of multipliers: a series of envelopes that stand in for a loss with a kink.

The multipliers are updated, and the penalty parameter σ raised, when the smooth problem's
remaining error is small beside their change (Rockafellar, 1976, criterion B).
"""

from typing import cast

import numpy as np

from marginfit.matrix.rows import PerRow
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.base import Smooth
from marginfit.problem.losses.curvature import Curvature, DiagonalCurvature
from marginfit.problem.losses.power.envelope import Envelope
from marginfit.runtime.arrays import EPSILON, Floats
from marginfit.runtime.jit import compiled
from marginfit.solvers.base import Attempt
from marginfit.solvers.linear.model import Step
from marginfit.solvers.linear.newton.line_search import Move
from marginfit.solvers.linear.newton.objective import Objective
from marginfit.solvers.linear.newton.point import Point

# With a larger first σ, no row would start in the envelope's curved band.
_FIRST_SIGMA, _SIGMA_GROWTH, _MAX_SIGMA = 0.5, 3.0, 1e9
_INNER_SHARE = 0.2
_SHORT_STEP, _FULL_STEP = 0.4, 0.95
_SECANT_SHARE, _SECANT_DECAY = 0.1, 0.3
_SAFE_ROUNDINGS = 16.0


class AugmentedLagrangian(Objective):
    is_smoothed = True

    def __init__(self, attempt: Attempt[LinearProblem]) -> None:
        problem, rows = attempt.problem, attempt.problem.rows
        assert problem.loss.slacks is not None
        p, multipliers = problem.loss.slacks.p, rows.keep(Block.clip, attempt.duals)
        if attempt.bounds.primal.value < np.inf:
            # Under a huge C, a score that rounds to the wrong side of its kink spoils the gap.
            rows = rows.map(_narrowed, _SAFE_ROUNDINGS * problem.score_rounding(attempt.weights))
        typical_slack = rows.sum(_total_slack) / problem.design.n_rows
        self._rows, self._slope = rows, p * typical_slack ** (p - 1.0)
        self._unit: float = self._slope / typical_slack
        # With a hard margin the multipliers are far below their bound, and set the scale instead.
        largest = max(rows.each(_largest_share_of_cost, multipliers))
        self._unit *= min(1.0, 10.0 * largest / self._slope) or 1.0
        self._secants: PerRow | None = None
        # On a degenerate problem, steps with and without secants can alternate for ever.
        self._takes_secants = not attempt.is_last
        super().__init__(attempt, self._envelope(multipliers, _FIRST_SIGMA * self._unit))

    def model_curvature(self) -> Curvature:
        """With a secant's curvature for the rows that cut recent steps short.

        A row outside the band has none, so nothing holds back a weight that few rows use: its
        step overshoots, and the line search shortens the step of every other weight with it.
        """
        if self._secants is None:
            return super().model_curvature()
        return self.here.keep(_curvature_of_at_least, self._secants)

    def after_step(self, step: Step, move: Move) -> None:
        self._update_secants(step, move)
        change = self.here.sum(_change_of_multipliers)
        rounding = 64.0 * EPSILON * (self.value + self.problem.penalty.value(self.weights))
        if move.decrement <= max(_INNER_SHARE * change, rounding):
            growth = 1.0 if self.is_final else _SIGMA_GROWTH
            envelope = self._envelope(self.duals, growth * self._sigma)
            self.here = self._rows.map(Point.of, self.scores, envelope)

    def _envelope(self, multipliers: PerRow, sigma: float) -> Smooth:
        self._sigma, self.is_final = sigma, sigma >= _MAX_SIGMA * self._unit
        return self._rows.keep(_envelope, multipliers, sigma)

    def _update_secants(self, step: Step, move: Move) -> None:
        if move.length >= _FULL_STEP:
            self._secants = None
        elif self._secants is not None:
            self._secants = self._rows.keep(Block.times, self._secants, _SECANT_DECAY)
        if move.length < _SHORT_STEP and self._takes_secants:
            untaken = 1.0 - move.length
            self._secants = self.here.keep(
                _with_new_secants, self._secants, step.change, untaken, self._slope
            )


def _narrowed(block: Block, margin: float) -> Block:
    return Block(block.design, block.slacks.narrowed(margin))


def _total_slack(block: Block) -> float:
    return block.design.n_rows * block.slacks.typical_slack


def _largest_share_of_cost(block: Block, multipliers: Floats) -> float:
    return float(np.abs(multipliers / block.loss.cost).max())


def _envelope(block: Block, multipliers: Floats, sigma: float) -> Smooth:
    return block.slacks.envelope(sigma, multipliers / (sigma * block.loss.cost))


def _curvature_of_at_least(point: Point, secants: Floats) -> Curvature:
    return DiagonalCurvature(np.maximum(point.curvature.diagonal, secants))


def _change_of_multipliers(point: Point) -> float:
    envelope = cast(Envelope, point.smooth)
    return _change(envelope.sigma, point.duals, envelope.shift, envelope.cost)


def _with_new_secants(
    point: Point, before: Floats | None, change: Floats, untaken: float, slope: float
) -> Floats:
    envelope = cast(Envelope, point.smooth)
    before = np.zeros_like(change) if before is None else before
    band, slope = slope / envelope.sigma, _SECANT_SHARE * slope
    rows = point.scores, change, envelope.shift, envelope.lower, envelope.upper, envelope.cost
    return _secants(untaken, band, slope, *rows, before)


@compiled
def _change(sigma: float, duals: Floats, shift: Floats, cost: Floats) -> float:
    """Σ (βᵢ − multiplierᵢ)² / (σcᵢ)."""
    total = 0.0
    for i in range(duals.size):
        own = sigma * cost[i]
        total += (duals[i] - own * shift[i]) ** 2 / own
    return total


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
