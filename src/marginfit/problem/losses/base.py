"""What a solver and the certificate need of a loss.

A loss f(z) ≥ 0 is a convex function of the scores z. Its dual variables are β = −f′(z), one for
each score; for a classifier βᵢ = αᵢyᵢ.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, NamedTuple, Protocol, Self, cast

import numpy as np
import scipy.sparse as sp

from marginfit.problem.losses.curvature import Curvature, DiagonalCurvature
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.vectors import clipped


class Expansion(NamedTuple):
    """A loss to second order around some scores."""

    value: float
    duals: Floats
    curvature: Curvature


class Margins(NamedTuple):
    """A loss falls for ever along Δz if ``matrix @ Δz.ravel()`` is at least 0, and is not all 0.

    The dual variables are ``matrix.T @ multipliers``, but a margin that must be exactly 0 has an
    infinite multiplier.
    """

    matrix: Any
    multipliers: Floats

    @classmethod
    def between(cls, first: Indices, second: Indices, n_scores: int, multipliers: Floats) -> Self:
        """Each of the ``first`` scores, less one of the ``second``."""
        scores = sp.eye_array(n_scores, format="csr")
        return cls(scores[first] - scores[second], multipliers)


class Smooth(Protocol):
    """A function of the scores that Newton's method can minimise."""

    def expand(self, scores: Floats) -> Expansion: ...


class Loss(Smooth, Protocol):
    """A subclass needs only ``cost`` and ``expand``. All else makes it faster or more general."""

    cost: Floats  # cᵢ > 0: C times the row's sample and class weights

    @property
    def score_shape(self) -> tuple[int, ...]:
        """The shape of one row's score: () for a number, (K,) for one number per class."""
        return ()

    @property
    def is_quadratic(self) -> bool:
        return False

    @property
    def is_smooth(self) -> bool:
        """Whether Newton's method can do without an envelope. If not, it must have ``slacks``."""
        return True

    @property
    def has_diagonal_curvature(self) -> bool:
        return False

    @property
    def ignores_common_shift(self) -> bool:
        """Whether adding one number to all of a row's scores changes nothing."""
        return False

    @property
    def target_rounding(self) -> float:
        """The typical error of what a score is compared with, if that was computed."""
        return 0.0

    @property
    def slacks(self) -> SlackLoss | None:
        """Itself, if it is a sum of powers of slacks."""
        return None

    @property
    def has_conjugate(self) -> bool:
        """Whether it has the next three methods. If not, a tangent gives the dual bound."""
        return False

    def dual_value(self, duals: Floats) -> float:
        """−f*(−β), for dual variables that ``clip`` leaves alone."""
        raise NotImplementedError

    def clip(self, duals: Floats) -> Floats:
        """Move dual variables into the domain of the conjugate."""
        raise NotImplementedError

    def distance_to_bound(self, duals: Floats) -> Curvature:
        """How freely each dual variable may move: zero on the edge of the domain."""
        raise NotImplementedError

    def value(self, scores: Floats) -> float:
        return self.expand(scores).value

    def profile(self, scores: Floats) -> tuple[float, Floats] | None:
        """The value and Cox's baseline, or any other parameters that the loss has minimised out."""
        return None

    def cancellation(self, scores: Floats) -> float:
        """The rounding error of the value, if its terms cancel. Both bounds give way by it."""
        return 0.0

    def lipschitz(self, value: float) -> float:
        """A bound on Σ|βᵢ| wherever the loss is at most ``value``."""
        return math.inf

    def take_rows(self, take: Callable[[Any], Any]) -> Self | None:
        """The loss on some of the rows, if it is a sum over rows."""
        return None

    def separates(self, scores: Floats) -> bool:
        """Whether ever larger multiples of these scores take the loss to 0 without reaching it."""
        return False

    def margins(self, duals: Floats) -> Margins | None:
        """For a loss that can fall for ever."""
        return None

    def margins_near(self, duals: Floats, scores: Floats, change: Floats | None) -> Margins | None:
        """If they are too many, the least and the greatest along a change, or else the scores."""
        return self.margins(duals)

    def highest_perfect_level(self, origin: float) -> float:
        """No fit with a higher value passes ``fits_to_rounding``."""
        return -math.inf

    def fits_to_rounding(self, scores: Floats, origin: float, centring: float) -> bool:
        """Whether each row's error is within the rounding of its own score, whatever it costs.

        The score has lost the problem's ``origin``, and terms of the size ``centring`` with the
        columns' means.
        """
        return False


class RowLoss(Loss):
    """f(z) = Σ cᵢ ℓ(yᵢ, zᵢ), as a dataclass whose arrays have one entry for each row."""

    @abstractmethod
    def derivatives(self, scores: Floats) -> tuple[float, Floats, Floats]:
        """f(z), −f′(z) and f″(z)."""

    @abstractmethod
    def dual_value(self, duals: Floats) -> float:
        """−f*(−β)."""

    def dual_domain(self) -> tuple[Floats | float, Floats | float]:
        """The least and the greatest β for which that is finite."""
        return -math.inf, math.inf

    @property
    def has_conjugate(self) -> bool:
        return True

    @property
    def has_diagonal_curvature(self) -> bool:
        return not self.score_shape

    @cached_property
    def total_cost(self) -> float:
        return float(self.cost.sum())

    def value(self, scores: Floats) -> float:
        return self.derivatives(scores)[0]

    def expand(self, scores: Floats) -> Expansion:
        value, duals, curvature = self.derivatives(scores)
        return Expansion(value, duals, DiagonalCurvature(curvature))

    def clip(self, duals: Floats) -> Floats:
        return clipped(duals, *self.dual_domain())

    def distance_to_bound(self, duals: Floats) -> Curvature:
        least, most = self.dual_domain()
        distance = np.minimum(duals - least, most - duals)
        costs = (np.ones_like(duals).T * self.cost).T
        return DiagonalCurvature(np.where(distance < math.inf, distance, costs))

    def take_rows(self, take: Callable[[Any], Any]) -> Self:
        parts = {field.name: getattr(self, field.name) for field in fields(cast(Any, self))}
        rows = {name: take(part) for name, part in parts.items() if getattr(part, "ndim", 0)}
        return cast(Self, replace(cast(Any, self), **rows))


class SlackLoss(Loss, Protocol):
    """Σ cᵢ ξᵢᵖ, where the slack ξᵢ is the distance from zᵢ to [lowerᵢ, upperᵢ].

    The two sides of an interval may differ in cost. ``cost`` is then their scale.
    """

    lower: Floats
    upper: Floats
    p: float

    @property
    def is_symmetric(self) -> bool:
        """Whether both sides have the cost ``cost``."""

    @property
    def typical_slack(self) -> float:
        """The mean slack at scores of zero, which sets the scale of the problem."""

    @property
    def shared_interval(self) -> tuple[float, float]:
        """The ends of the scores that leave no row a slack; they are crossed if there is none."""

    def hinges(self) -> list[tuple[Floats, Floats, Floats]]:
        """The loss as a sum of (signs, ends, costs), with slacks max(0, sign · (end − z))."""

    def narrowed(self, margin: float) -> SlackLoss:
        """With both ends of each interval moved inwards, where it is wide enough."""

    def envelope(self, sigma: float, shift: Floats) -> Smooth:
        """Moreau's envelope: min over u of f(u) + Σ σcᵢ (uᵢ − zᵢ + shiftᵢ)² / 2."""
