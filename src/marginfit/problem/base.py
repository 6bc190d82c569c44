"""What the certificate needs of a problem: the value of a primal point, and of a dual one."""

from typing import NamedTuple, Protocol

from marginfit.problem.losses.base import Loss
from marginfit.runtime.arrays import Floats

# Rounding that is under this share of the allowed gap is left out of the bounds.
NEGLIGIBLE_SHARE = 0.05


class DualPoint(NamedTuple):
    """``scale · duals`` is feasible and has this ``value``. ``correlations`` is Xᵀ·duals."""

    value: float
    duals: Floats
    correlations: Floats
    scale: float = 1.0


class PrimalPoint(NamedTuple):
    """``value`` is the objective, plus any error bound that matters.

    A kernel model's coefficients are also a ``dual`` point, and the two are kept together.
    """

    value: float
    weights: Floats
    scores: Floats
    is_perfect: bool = False  # whether the objective is zero but for rounding
    dual: DualPoint | None = None
    is_signed: bool = False  # whether the objective can be negative


class Problem(Protocol):
    """It recomputes everything from the data, and trusts nothing that a solver knows."""

    @property
    def loss(self) -> Loss: ...

    def primal_point(self, weights: Floats, tol: float) -> PrimalPoint:
        """Make some weights feasible and evaluate them."""

    def dual_point(self, duals: Floats, weights: Floats) -> DualPoint | None:
        """The same for dual variables that suit these weights; None if that fails."""
