"""The quadratic model that a Newton step minimises."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from marginfit.matrix.design import Design
from marginfit.problem.losses.curvature import Curvature
from marginfit.problem.penalties.elastic_net import Penalty
from marginfit.runtime.arrays import Floats, Indices

# No matrix with a longer side is factorised: it would keep Ctrl-C waiting.
MAX_FACTOR_SIDE = 4000


@dataclass(frozen=True, slots=True)
class Model:
    """m(Δ) = −uᵀΔ + ΔᵀXᵀDXΔ/2 + damping · Σ ‖xⱼ‖²Δⱼ²/2 + g(w + Δ), with u = ``sums``."""

    design: Design
    penalty: Penalty
    weights: Floats
    sums: Floats
    curvature: Curvature
    damping: float
    accuracy: float  # the share of the gradient that an iterative method may leave
    is_exact: bool = False  # the loss is quadratic, so its curvature never changes

    def descent(self) -> Floats:
        """Minus the gradient of the smooth terms at Δ = 0."""
        return self.sums - self.penalty.l2 * self.weights

    def ridge(self) -> Floats:
        """What the penalty and the damping add to the diagonal of XᵀDX."""
        squares = self.design.positive_squares
        return self.penalty.l2 + self.damping * (
            squares if self.sums.ndim == 1 else squares[:, None]
        )

    def on(self, columns: Indices, design: Design) -> Model:
        """The model in some of its columns, which ``design`` holds."""
        penalty, weights, sums = self.penalty.on(columns), self.weights[columns], self.sums[columns]
        return replace(self, design=design, penalty=penalty, weights=weights, sums=sums)


class Step(NamedTuple):
    direction: Floats
    change: Floats  # of the scores
    leftover: float = 0.0  # a guess at the duality gap that an inexact step leaves


class Stepper(Protocol):
    """Keeps what it factorises, so that later steps and later problems can reuse it."""

    @property
    def name(self) -> str: ...

    @property
    def keeps_factor(self) -> bool:
        """Whether a second step at the same curvature costs only a product or two."""

    def step(self, model: Model) -> Step | None:
        """None hands the problem over to a sturdier method."""
