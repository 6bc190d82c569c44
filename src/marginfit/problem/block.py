"""A block of a linear problem's rows, and the sums that it contributes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from marginfit.matrix.dense.matrix import Dense
from marginfit.matrix.design import Design
from marginfit.matrix.rows import InMemory, Rows
from marginfit.problem.losses.base import Expansion, Loss, SlackLoss
from marginfit.problem.losses.curvature import Curvature
from marginfit.problem.losses.offset import with_offset
from marginfit.runtime import vectors
from marginfit.runtime.arrays import Floats


@dataclass(frozen=True)
class Block:
    """The ``loss`` holds the rows' targets, costs and offsets."""

    design: Design
    loss: Loss

    @property
    def slacks(self) -> SlackLoss:
        assert self.loss.slacks is not None
        return self.loss.slacks

    def take_rows(self, design: Design, take: Callable[[Any], Any]) -> Block | None:
        loss = self.loss.take_rows(take)
        return None if loss is None else Block(design, loss)

    def with_offset(self, offset: Floats) -> Block:
        return Block(self.design, with_offset(self.loss, offset))

    def zeros(self) -> Floats:
        return np.zeros((self.design.n_rows, *self.loss.score_shape))

    def scores(self, weights: Floats) -> Floats:
        return self.design.matvec(weights)

    def value(self, scores: Floats) -> float:
        return self.loss.value(scores)

    def expand(self, scores: Floats) -> Expansion:
        return self.loss.expand(scores)

    def field(self, kept: Any, name: str) -> Any:
        return getattr(kept, name)

    def fits_to_rounding(self, scores: Floats, origin: float, centring: float) -> bool:
        return self.loss.fits_to_rounding(scores, origin, centring)

    def duals(self, scores: Floats) -> Floats:
        """β = −f′(z)."""
        return self.loss.expand(scores).duals

    def clip(self, duals: Floats) -> Floats:
        return self.loss.clip(duals)

    def dual_value(self, duals: Floats, scale: float) -> float:
        return self.loss.dual_value(duals if scale == 1.0 else scale * duals)

    def curvature(self, scores: Floats) -> Curvature:
        return self.loss.expand(scores).curvature

    def correlations(self, duals: Floats) -> Floats:
        return self.design.rmatvec(duals)

    def hessian(self, curvature: Curvature, *, rough: bool = False) -> Floats:
        return curvature.hessian(self.design, rough=rough)

    def hessian_times(self, curvature: Curvature, change: Floats) -> Floats:
        """XᵀDXΔ, given the change XΔ of the scores."""
        return self.design.rmatvec(curvature.apply(change))

    def hessian_diagonal(self, curvature: Curvature) -> Floats:
        return self.design.gram_diagonal(curvature.diagonal)

    def duals_after(self, duals: Floats, curvature: Curvature, change: Floats) -> Floats:
        """β − DXΔ: the dual variables after a change of the scores, if the curvature D held."""
        return curvature.duals_after(duals, change)

    def total(self, values: Floats) -> Any:
        """Over the rows: a number, or one for each score."""
        return vectors.total(values) if values.ndim == 1 else values.sum(axis=0)

    def dot(self, first: Floats, second: Floats) -> float:
        return vectors.dot(first, second)

    def times(self, values: Floats, factor: float) -> Floats:
        return factor * values

    def plus(self, values: Floats, addition: Floats | float) -> Floats:
        return values + addition


def intercept_only(loss: Loss) -> Rows[Block]:
    """The rows of a loss, with no column but the intercept's."""
    nothing = Dense(np.empty((len(loss.cost), 0)), np.empty(0))
    return InMemory(Block(Design(nothing, intercept=True), loss))
