"""What is measured of each block of rows when it is first read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from marginfit.matrix.base import Matrix
from marginfit.matrix.sparse.matrix import is_distant
from marginfit.runtime.arrays import Floats, Indices, Mask

_CHECKED_ROWS = 8
# A block may be made by arithmetic whose last digits differ between workers.
_SAME_CHECKSUM = 1e-5


class BlockStatistics(NamedTuple):
    """One block's columns, measured from its own offsets."""

    n_rows: int
    n_entries: int
    gram_work: float
    offsets: Floats
    sums: Floats
    squares: Floats
    is_full: Mask | None  # for a sparse block, the columns with no gaps
    n_bytes: int
    checksum: float  # tells whether the block is the same when it is made again

    @classmethod
    def of(cls, block: Any, matrix: Matrix) -> BlockStatistics:
        n_rows, full = matrix.shape[0], full_columns(block) if sp.issparse(block) else None
        sums = matrix.rmatvec(np.ones(n_rows))
        work = matrix.n_entries, matrix.gram_work
        size = block.data.nbytes + block.indices.nbytes if sp.issparse(block) else block.nbytes
        moments = matrix.offsets, sums, matrix.squares
        return cls(n_rows, *work, *moments, full, size, checksum_of(block))

    def squares_about(self, origin: Floats, columns: Indices | slice = slice(None)) -> Floats:
        shift, sums = self.offsets[columns] - origin, self.sums[columns]
        return np.maximum(self.squares[columns] + shift * (2.0 * sums + self.n_rows * shift), 0.0)

    def confirm(self, checksum: float) -> None:
        """That the block is still the one that was measured."""
        if not abs(checksum - self.checksum) <= _SAME_CHECKSUM * self.checksum:
            raise ValueError(
                "A block of X changed between two passes: its files are being written, or it is "
                "made with unseeded randomness. Write the rows to files that stay as they are, or "
                "persist them before you split them into X and y."
            )


def full_columns(block: Any) -> Mask:
    """Those of a canonical CSR matrix that have no gaps."""
    is_full: Mask = np.bincount(block.indices, minlength=block.shape[1]) == block.shape[0]
    return is_full


def common_offsets(statistics: Sequence[BlockStatistics]) -> Floats:
    """The columns' means; but zero for a sparse column, unless it is full and far from zero."""
    first, n_rows = statistics[0].offsets, sum(each.n_rows for each in statistics)
    offsets: Floats = first + sum(s.n_rows * (s.offsets - first) for s in statistics) / n_rows
    if not (fullness := [each.is_full for each in statistics if each.is_full is not None]):
        return offsets  # a dense block's own are its means, unless one huge entry would spoil those
    offsets += sum(each.sums for each in statistics) / n_rows
    spread = np.sqrt(sum(each.squares_about(offsets) for each in statistics) / n_rows)
    return np.where(np.all(fullness, axis=0) & is_distant(offsets, spread), offsets, 0.0)


def checksum_of(block: Any) -> float:
    """A checksum of a few rows, which depends on their order."""
    rows = block[np.linspace(0, block.shape[0] - 1, _CHECKED_ROWS).astype(np.intp)]
    return float(np.arange(1.0, _CHECKED_ROWS + 1) @ (abs(rows) @ np.ones(block.shape[1])))
