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
        self.rows, self.is_rough = rows, rough and gains_from_float32(rows.design)
        self._known: tuple[Curvature, Floats] | None = None

    def at(self, curvature: Curvature) -> Floats:
        """The very same array is returned for as long as the curvature is unchanged."""
        matrix = None if self._known is None else self._updated(*self._known, curvature)
        if matrix is None:
            matrix = self.rows.sum(Block.hessian, curvature, rough=self.is_rough)
        self._known = curvature, matrix
        return matrix

    def _updated(self, before: Curvature, known: Floats, after: Curvature) -> Floats | None:
        """With a piecewise quadratic loss, few rows enter or leave the curved part at each step."""
        changed, design = count_changes(self.rows, before, after), self.rows.design
        if changed == 0:
            return known
        is_dear = design.matrix.gram_work >= tuning.WORTH_UPDATING * design.n_rows
        if not (is_dear and 3 * changed <= self.rows.sum(_count_curved, after)):
            return None
        return known + self.rows.sum(_change_of_hessian, before, after, self.is_rough)


def count_changes(rows: Rows[Block], before: Curvature, after: Curvature) -> float:
    """The rows whose curvature differs; infinity if it ties scores together."""
    return 0 if before is after else rows.sum(_count_changes, before, after)


def _count_changes(_: Block, before: Curvature, after: Curvature) -> float:
    return int(np.count_nonzero(before.diagonal != after.diagonal)) if after.is_diagonal else np.inf


def _count_curved(_: Block, curvature: Curvature) -> int:
    return int(np.count_nonzero(curvature.diagonal > 0.0)) if curvature.is_diagonal else 0


def _change_of_hessian(block: Block, before: Curvature, after: Curvature, rough: bool) -> Floats:
    change = after.diagonal - before.diagonal
    gained = block.design.gram(np.maximum(change, 0.0), rough=rough)
    return gained - block.design.gram(np.maximum(-change, 0.0), rough=rough)
