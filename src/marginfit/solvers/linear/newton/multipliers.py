"""The method of multipliers: a series of envelopes that stand in for a loss with a kink.

The multipliers are updated, and the envelope stiffened, when the smooth problem's remaining error
is small beside their change (Rockafellar, 1976, criterion B).
"""

import numpy as np

from marginfit.matrix.blockwise import by_rows, kept
from marginfit.problem.losses.curvature import Curvature, RowCurvature
from marginfit.problem.losses.power.envelope import Envelope
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Floats
from marginfit.runtime.jit import kernel
from marginfit.solvers.linear.newton.line_search import Move

# Stiffer than this, and no row would start in the envelope's curved band.
_FIRST_STIFFNESS = 0.5
_STIFFENING = 3.0
_MAX_STIFFNESS = 1e9
_INNER_SHARE = 0.2
_SHORT_STEP = 0.4
_BRAKE = 0.1
_BRAKE_DECAY = 0.3


class Multipliers:
    def __init__(self, loss: PowerLoss, start: Floats) -> None:
        self._rate: float = loss.p * loss.typical_slack ** (loss.p - 1.0)
        self._unit: float = self._rate / loss.typical_slack
        # With a hard margin the multipliers are far below their bound, and set the scale instead.
        self._unit *= min(1.0, 10.0 * float(np.abs(start / loss.cost).max()) / self._rate) or 1.0
        self.envelope = Envelope.around(loss, start, _FIRST_STIFFNESS * self._unit)
        self._brakes: Floats | None = None

    @property
    def is_stiffest(self) -> bool:
        return self.envelope.stiffness >= _MAX_STIFFNESS * self._unit

    def braked(self, curvature: Curvature) -> Curvature:
        """The curvature for the next model, with some lent to rows that cut recent steps short.

        A row outside the band has none, so nothing holds back a weight that few rows use: its
        step overshoots, and the line search shortens the step of every other weight with it.
        """
        if self._brakes is None:
            return curvature
        return RowCurvature(np.maximum(curvature.diagonal, self._brakes))

    def learn(self, move: Move, change: Floats, rounding: float) -> bool:
        """Take note of a step, and say whether the envelope has changed."""
        envelope, loss = self.envelope, self.envelope.loss
        if self._brakes is not None and move.length >= 0.95:
            self._brakes = None
        elif self._brakes is not None:
            self._brakes *= _BRAKE_DECAY
        if move.length < _SHORT_STEP:
            before = np.zeros_like(change) if self._brakes is None else self._brakes
            rows = move.scores, change, envelope.lean, loss.lower, loss.upper, loss.cost
            band = self._rate / envelope.stiffness
            self._brakes = kept(_brake(1.0 - move.length, band, _BRAKE * self._rate, *rows, before))
        duals = move.expansion.duals
        shift = _shift(envelope.stiffness, duals, envelope.lean, loss.cost)
        if move.decrement > max(_INNER_SHARE * shift, rounding):
            return False
        stiffness = envelope.stiffness * (1.0 if self.is_stiffest else _STIFFENING)
        self.envelope = Envelope.around(loss, duals, stiffness)
        return True


@by_rows("sum")
@kernel
def _shift(stiffness: float, duals: Floats, lean: Floats, cost: Floats) -> float:
    """Σ (β − multiplier)² / σ."""
    total = 0.0
    for i in range(duals.size):
        sigma = stiffness * cost[i]
        total += (duals[i] - sigma * lean[i]) ** 2 / sigma
    return total


@by_rows("rows")
@kernel
def _brake(
    untaken: float,
    band: float,
    strength: float,
    scores: Floats,
    change: Floats,
    lean: Floats,
    lower: Floats,
    upper: Floats,
    cost: Floats,
    before: Floats,
) -> Floats:
    """Give a secant's curvature to each row that the rest of the step would take into a band."""
    brakes = np.empty(scores.size)
    for i in range(scores.size):
        here, travel = scores[i] - lean[i], untaken * change[i]
        to_lower, to_upper = lower[i] - 0.5 * band - here, upper[i] + 0.5 * band - here
        distance = min(
            abs(to_lower) if to_lower * travel > 0.0 else np.inf,
            abs(to_upper) if to_upper * travel > 0.0 else np.inf,
        )
        secant = untaken * strength * cost[i] / max(distance, 0.5 * band)
        brakes[i] = max(before[i], secant if distance < abs(travel) + 0.5 * band else 0.0)
    return brakes
