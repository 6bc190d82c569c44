"""Half the deviance of successes and failures at given log-odds: binomial and negative binomial.

With q and r the shares of successes and failures, and u the score less log(q/r), a row's loss for
each trial is log(1 + r g(−qu) + q g(ru)), where g(t) = eᵗ − 1 − t. No term is negative, so nothing
cancels however many trials there are. A row with one kind of outcome has the logistic loss.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from marginfit.problem.losses.base import Margins, RowLoss
from marginfit.problem.losses.curvature import DiagonalCurvature
from marginfit.problem.losses.tweedie import LARGEST_SCORE, ROUNDINGS, exp_and_rest, row_entropy
from marginfit.runtime.arrays import EPSILON, Floats, Mask
from marginfit.runtime.cached import cached_property
from marginfit.runtime.elementary import exp, log1p
from marginfit.runtime.jit import compiled, helper

# Beyond this exponent a row's loss is a straight line, and its exponential would soon overflow.
_STRAIGHT = 600.0


@dataclass(frozen=True)
class BinomialLoss(RowLoss):
    """u = z − centre. The successes and failures are already multiplied by the cost."""

    centre: Floats  # log(q/r), or 0 if that is infinite; less the row's offset
    successes: Floats
    failures: Floats
    cost: Floats
    target_rounding: float = 0.0

    @classmethod
    def of(
        cls, successes: Floats, failures: Floats | float, cost: Floats, offset: Floats | float
    ) -> BinomialLoss:
        """The log-odds of a success are the score plus ``offset``."""
        is_mixed = (successes > 0.0) & (failures > 0.0)
        logs = np.log(np.divide(successes, failures, out=np.ones(len(cost)), where=is_mixed))
        sizes = is_mixed + np.abs(logs) + np.abs(offset)
        rounding = EPSILON * math.sqrt(np.vdot(sizes, sizes) / len(sizes))
        return cls(logs - offset, cost * successes, cost * failures, cost, rounding)

    def measured_from(self, origin: float) -> BinomialLoss:
        return replace(self, centre=self.centre - origin)

    def derivatives(self, scores: Floats) -> tuple[float, Floats, Floats]:
        duals, curvature = np.empty_like(scores), np.empty_like(scores)
        value = _expand(scores, self.centre, self.successes, self.failures, duals, curvature)
        return value, duals, curvature

    def dual_value(self, duals: Floats) -> float:
        """Σ β·centre, less each row's divergence of the shares that β implies from q and r."""
        return _dual_value(duals, self.centre, self.successes, self.failures)

    def dual_domain(self) -> tuple[Floats, Floats]:
        return -self.failures, self.successes

    def distance_to_bound(self, duals: Floats) -> DiagonalCurvature:
        share = (self.failures + duals) / np.maximum(self.successes + self.failures, 1e-300)
        return DiagonalCurvature((self.successes - duals) * share)

    def lipschitz(self, value: float) -> float:
        """As for Poisson's loss, on the side of each row's rarer outcome."""
        return 2.0 * value + 4.0 * self._total_of_rarer

    def separates(self, scores: Floats) -> bool:
        contrary = np.where(scores > 0.0, self.failures, self.successes)
        return bool(scores.all() and not contrary.any())

    def margins(self, duals: Floats) -> Margins:
        """Only rows with one kind of outcome may move, and only towards it."""
        signs = np.where(self.successes > 0.0, 1.0, -1.0)
        multipliers = np.where(self._is_mixed, np.inf, signs * duals)
        return Margins(sp.diags_array(signs, format="csr"), multipliers)

    def highest_perfect_level(self, origin: float) -> float:
        return self._total_of_rarer * (ROUNDINGS * EPSILON * LARGEST_SCORE) ** 2

    def fits_to_rounding(self, scores: Floats, origin: float, centring: float) -> bool:
        size = 1.0 + abs(origin) + centring + self.target_rounding / EPSILON
        allowed = ROUNDINGS * EPSILON * np.minimum(size + np.abs(self.centre), LARGEST_SCORE)
        return bool((self._is_mixed & (np.abs(scores - self.centre) <= allowed)).all())

    @property
    def _is_mixed(self) -> Mask:
        return (self.successes > 0.0) & (self.failures > 0.0)

    @cached_property
    def _total_of_rarer(self) -> float:
        return float(np.minimum(self.successes, self.failures).sum())


@helper
def _mixed_loss(u: float, q: float, r: float) -> float:
    """For u ≤ 0."""
    exponent = min(-q * u, _STRAIGHT)
    rests = r * exp_and_rest(exponent)[1] + q * exp_and_rest(r * u)[1]
    return log1p(rests) + max(-q * u - _STRAIGHT, 0.0)


@compiled
def _expand(
    z: Floats, centre: Floats, successes: Floats, failures: Floats, duals: Floats, curvature: Floats
) -> float:
    """Each row is mirrored so that u ≤ 0: ``q`` is then the share that the score underrates."""
    total = 0.0
    for i in range(z.size):
        u, trials = -abs(z[i] - centre[i]), successes[i] + failures[i]
        is_low, inverse = z[i] <= centre[i], 1.0 / max(trials, 1e-300)
        q = (successes[i] if is_low else failures[i]) * inverse
        r = (failures[i] if is_low else successes[i]) * inverse
        is_mixed = (q > 0.0) & (r > 0.0)
        odds = exp(u)
        total += trials * (_mixed_loss(u, q, r) if is_mixed else log1p(odds) - q * u)
        own, other = (q * odds, r) if is_mixed else (odds, 1.0)
        fall = 1.0 - odds if u < -1.0 else -u - exp_and_rest(u)[1]
        pull = q * r * fall if is_mixed else q - r * odds
        duals[i] = (trials if is_low else -trials) * pull / (own + other)
        curvature[i] = trials * (own / (own + other)) * (other / (own + other))
    return total


@compiled
def _dual_value(duals: Floats, centre: Floats, successes: Floats, failures: Floats) -> float:
    total = 0.0
    for i in range(duals.size):
        has_successes, has_failures = successes[i] > 0.0, failures[i] > 0.0
        a = successes[i] if has_successes else failures[i]
        b = failures[i] if has_failures else successes[i]
        total += duals[i] * centre[i] + a * row_entropy(-duals[i] / a, has_successes)
        total += b * row_entropy(duals[i] / b, has_failures)
    return total
