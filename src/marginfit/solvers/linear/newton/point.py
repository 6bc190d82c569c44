"""A block of rows at the scores that Newton's method has reached, or is trying."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import cast

from marginfit.matrix.design import Design
from marginfit.problem.block import Block
from marginfit.problem.losses.base import Loss, Smooth
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Floats
from marginfit.runtime.vectors import dot, plus


@dataclass(frozen=True, slots=True)
class Point:
    """``smooth`` is the loss, or what stands in for it. The last three fields expand it."""

    design: Design
    smooth: Smooth
    scores: Floats
    value: float
    duals: Floats
    curvature: Curvature

    @staticmethod
    def of(block: Block, scores: Floats, smooth: Smooth | None = None) -> Point:
        smooth = smooth or block.loss
        return Point(block.design, smooth, scores, *smooth.expand(scores))

    def moved(self, change: Floats, length: float) -> Point:
        scores = plus(self.scores, length, change)
        return Point(self.design, self.smooth, scores, *self.smooth.expand(scores))

    def moved_exactly(self, change: Floats, duals: Floats) -> Point:
        """The full step on a quadratic loss, whose curvature stays and whose duals are known."""
        scores = plus(self.scores, 1.0, change)
        return replace(
            self, scores=scores, value=cast(Loss, self.smooth).value(scores), duals=duals
        )

    def slope(self, change: Floats) -> float:
        return -dot(self.duals, change)

    def along(self, change: Floats) -> tuple[float, float, float]:
        """The value, and its first two derivatives along a change of the scores."""
        return self.value, *self.curvature.along(self.duals, change)
