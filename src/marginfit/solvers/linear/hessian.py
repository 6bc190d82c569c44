"""XᵀDX, kept up to date as the curvature D changes."""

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
        if self._known is not None and is_same(self.rows, self._known[0], curvature):
            return self._known[1]
        if self._known is not None and self._has_few_changes(self._known[0], curvature):
            before, known = self._known
            matrix = known + self.rows.sum(_change_of_hessian, before, curvature, self._rough)
        else:
            matrix = self.rows.sum(Block.hessian, curvature, rough=self._rough)
        self._known = curvature, matrix
        return matrix

    def _has_few_changes(self, before: Curvature, after: Curvature) -> bool:
        """With a piecewise quadratic loss, few rows enter or leave the curved part at each step."""
        design = self.rows.design
        if design.matrix.gram_work < tuning.WORTH_UPDATING * design.n_rows:
            return False
        changed, curved = self.rows.sum(_count_changed_and_curved, before, after)
        return 3 * changed <= curved


def is_same(rows: Rows[Block], first: Curvature, second: Curvature) -> bool:
    return first is second or all(rows.each(_has_same_diagonal, first, second))


def _has_same_diagonal(_: Block, first: Curvature, second: Curvature) -> bool:
    return first.is_diagonal and np.count_nonzero(first.diagonal != second.diagonal) == 0


def _count_changed_and_curved(_: Block, before: Curvature, after: Curvature) -> tuple[int, int]:
    if not after.is_diagonal:
        return 1, 0
    changed = np.count_nonzero(before.diagonal != after.diagonal)
    return int(changed), int(np.count_nonzero(after.diagonal > 0.0))


def _change_of_hessian(block: Block, before: Curvature, after: Curvature, rough: bool) -> Floats:
    change = after.diagonal - before.diagonal
    gained = block.design.gram(np.maximum(change, 0.0), rough=rough)
    return gained - block.design.gram(np.maximum(-change, 0.0), rough=rough)
