"""A sparse matrix whose columns fall into a few blocks, with at most one entry per row in each.

A one-hot category is such a block, and so is a single column of numbers. Blocks are in order of
rising width. Each has a code for each of its columns and one more, for a row with no entry.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from marginfit.matrix.categorical import loops
from marginfit.matrix.sparse.compressed import Compressed
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.threads import count_parts
from marginfit.runtime.vectors import summed

# The most codes for each entry of the sparse matrix, and the least columns for each block.
_MOST_PADDING, _LEAST_WIDTH = 1.5, 2


@dataclass(frozen=True)
class Levels:
    codes: Array
    values: Floats | None
    n_codes: int
    n_narrow: int  # the codes before those of the last, widest block

    @classmethod
    def of(cls, rows: Compressed) -> tuple[Levels, Indices] | None:
        """With each column's code; or None if the blocks would be many and mostly empty."""
        previous = np.full(rows.length, -1)
        loops.find_neighbours(rows.positions, rows.starts, previous)
        most = min(_MOST_PADDING * rows.n_entries / rows.count, rows.length / _LEAST_WIDTH)
        firsts = [0]
        while (clashes := np.flatnonzero(previous >= firsts[-1])).size:
            firsts.append(int(clashes[0]))
            if len(firsts) > most:
                return None
        widths = np.diff([*firsts, rows.length])
        order = np.argsort(widths, kind="stable")
        ranks, blanks = np.argsort(order), np.cumsum(widths[order] + 1) - 1
        block_of = ranks.repeat(widths)
        code_of = np.arange(rows.length) + (blanks[ranks] - widths - firsts).repeat(widths)
        kind = np.uint16 if blanks[-1] < 2**16 else np.uint32
        codes = np.empty((rows.count, len(widths)), kind)
        values = None if (rows.values == 1.0).all() else np.zeros(codes.shape)
        tables = block_of.astype(np.uint32), code_of.astype(kind), blanks.astype(kind)
        given = (rows.values, rows.positions, rows.starts), tables, codes, values
        loops.encode(count_parts(codes.size), *given)
        return cls(codes, values, int(blanks[-1]) + 1, int(blanks[-1] - widths.max())), code_of

    @property
    def n_pairs(self) -> float:
        return self.codes.size * (int(self.codes.shape[1]) + 1) / 2.0

    @cached_property
    def counts(self) -> Indices:
        """The rows that have each code."""
        ones, shape = np.ones(len(self.codes)), (self.n_codes,)
        return self._sum(loops.scatter, None, ones, shape, self.codes.size).astype(np.intp)

    def gather(self, weights: Floats) -> Floats:
        """From a weight for each code, to a score for each row."""
        out = np.empty(len(self.codes))
        loops.gather(count_parts(self.codes.size), self.codes, self.values, weights, out)
        return out

    def scatter(self, factors: Floats, *, squared: bool = False) -> Floats:
        """From a factor for each row, to a sum for each code."""
        values = self._squares if squared else self.values
        return self._sum(loops.scatter, values, factors, (self.n_codes,), self.codes.size)

    def cross_products(self, factors: Floats) -> Floats:
        """XᵀDX between each code and the narrow ones, but for its diagonal."""
        shape = self.n_codes, self.n_narrow
        products = self._sum(loops.scatter_pairs, self.values, factors, shape, self.n_pairs)
        products[: self.n_narrow] += products[: self.n_narrow].T.copy()
        return products

    @cached_property
    def _squares(self) -> Floats | None:
        return None if self.values is None else self.values**2

    def _sum(
        self,
        loop: Callable[..., float],
        values: Floats | None,
        factors: Floats,
        shape: tuple[int, ...],
        work: float,
    ) -> Floats:
        return summed(loop, work, shape, self.codes, values, np.ascontiguousarray(factors))
