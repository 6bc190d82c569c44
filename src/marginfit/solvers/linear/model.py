"""The quadratic model that a Newton step minimises."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from marginfit.matrix.design import Design
from marginfit.matrix.rows import PerRow, Rows
from marginfit.problem.block import Block
from marginfit.problem.losses.curvature import Curvature
from marginfit.problem.penalties.base import Penalty
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.vectors import minus_product


@dataclass(frozen=True, slots=True)
class Model:
    """m(Δ) = −descent·Δ + Δᵀ(XᵀDX + diag(ridge))Δ/2 + h(w + Δ).

    D is the loss's ``curvature``, and h the part of the ``penalty`` that is not in ``l2``.
    """

    rows: Rows[Block]
    penalty: Penalty
    l2: Floats
    weights: Floats
    correlations: Floats
    curvature: Curvature  # which each block keeps for its rows
    damping: float
    accuracy: float  # the forcing term: the share of the gradient that a step may leave
    is_exact: bool = False  # the loss is quadratic, so its curvature never changes
    # For a step that can end the fit: the loss at Δ = 0, and the relative gap wanted.
    loss_value: float = 0.0
    tol: float = 0.0

    @property
    def design(self) -> Design:
        return self.rows.design

    def scores(self, direction: Floats) -> PerRow:
        """The change of the scores along a direction of the weights."""
        return self.rows.keep(Block.scores, direction)

    def descent(self) -> Floats:
        """Minus the gradient of the smooth terms at Δ = 0."""
        return minus_product(self.correlations, self.l2, self.weights)

    def ridge(self) -> Floats:
        """What the penalty and the damping add to the diagonal of XᵀDX."""
        squares = self.design.positive_squares
        return self.l2 + self.damping * (squares if self.l2.ndim == 1 else squares[:, None])

    def take(self, columns: Indices, rows: Rows[Block]) -> Model:
        """The model in some of its columns, which ``rows`` hold."""
        return replace(
            self,
            rows=rows,
            penalty=self.penalty.take(columns),
            l2=self.l2[columns],
            weights=self.weights[columns],
            correlations=self.correlations[columns],
        )


class Step(NamedTuple):
    direction: Floats
    change: PerRow  # of the scores
    leftover: float = 0.0  # a guess at the duality gap that an inexact step leaves


class StepRule(Protocol):
    """Keeps what it factorises, so that later steps and later problems can reuse it."""

    keeps_factor: bool = False  # whether a second step at the same curvature is cheap

    def step(self, model: Model) -> Step | None:
        """The model's minimiser. None hands the problem over to a more robust solver."""
