"""XᵀDX, kept for as long as the curvature D is unchanged."""

import numpy as np

from marginfit.matrix.design import Design
from marginfit.matrix.rows import Rows
from marginfit.problem.block import Block
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Floats
from marginfit.solvers import tuning


def gains_from_float32(design: Design) -> bool:
    return design.matrix.has_float32_gram and design.matrix.gram_work > tuning.WORTH_FLOAT32


class Hessian:
    def __init__(self, rows: Rows[Block], *, rough: bool = False) -> None:
        self.rows, self._rough = rows, rough and gains_from_float32(rows.design)
        self._known: tuple[Curvature, Floats] | None = None

    def at(self, curvature: Curvature) -> Floats:
        """The very same array is returned for as long as the curvature is unchanged."""
        if self._known is None or not is_same(self.rows, self._known[0], curvature):
            self._known = curvature, self.rows.sum(Block.hessian, curvature, rough=self._rough)
        return self._known[1]


def is_same(rows: Rows[Block], first: Curvature, second: Curvature) -> bool:
    return first is second or all(rows.each(_has_same_diagonal, first, second))


def _has_same_diagonal(_: Block, first: Curvature, second: Curvature) -> bool:
    return first.is_diagonal and np.count_nonzero(first.diagonal != second.diagonal) == 0
