"""What a solver and the certificate need of a loss.

A loss is f(z) = Σᵢ cᵢ ℓ(yᵢ, zᵢ), a function of the scores z. Its dual variable is the *pull*
β = −f′(z) that each row exerts on its score; for a classifier βᵢ = αᵢyᵢ.
"""

from typing import NamedTuple, Protocol

from marginfit.problem.losses.curvature import Curvature, RowCurvature
from marginfit.runtime.arrays import Floats


class Expansion(NamedTuple):
    """A loss to second order around some scores."""

    value: float
    duals: Floats
    curvature: Curvature

    @classmethod
    def of_rows(cls, value: float, duals: Floats, curvature: Floats) -> "Expansion":
        return cls(value, duals, RowCurvature(curvature))


class Smooth(Protocol):
    """A function of the scores that Newton's method can minimise."""

    def expand(self, scores: Floats) -> Expansion: ...


class Loss(Smooth, Protocol):
    @property
    def cost(self) -> Floats:
        """cᵢ > 0: C times the row's sample and class weights."""

    @property
    def score_shape(self) -> tuple[int, ...]:
        """The shape of one row's score: () for a number, (K,) for one number per class."""

    def value(self, scores: Floats) -> float: ...

    def dual_value(self, duals: Floats) -> float:
        """−f*(−β), for a pull that ``clip`` leaves alone."""

    def clip(self, duals: Floats) -> Floats:
        """The pull, moved into the domain of the conjugate."""

    def room(self, duals: Floats) -> Curvature:
        """How freely each pull may move: zero on the edge of the domain."""

    def shift_to_middle(self, scores: Floats) -> float:
        """The shift to the middle of an interval of best intercepts, or 0 if there is none."""
