"""TᵀT by BLAS, for a tall matrix T that is made a tile of rows at a time."""

import math
from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement, pairwise
from typing import Any, TypeAlias

import numpy as np

from marginfit.runtime.arrays import Array, Floats
from marginfit.runtime.threads import checkpoint, cores, side_by_side, sum_of_stripes
from marginfit.runtime.turns import TURN, give_turn

# Makes these rows of T in some space that it is given, and returns them as a matrix.
TileMaker: TypeAlias = Callable[[slice, Array], Array]

# BLAS does about this many multiply-adds while a product reads one entry from memory.
BLAS_SPEEDUP = 12.0
_TILE_ENTRIES, _LARGE_TILE_ENTRIES, _TILE_ROWS = 2**15, 2**22, 2048
# Each thread has a result of its own only if together they hold at most so many entries.
_MOST_PARTIAL_ENTRIES = 2**22
# Otherwise the result is cut into about so many blocks for each thread, of at least this side.
_BLOCKS_PER_THREAD, _LEAST_BLOCK_SIDE = 3, 64


def tiled_gram(make_tile: TileMaker, n_rows: int, side: int, dtype: Any) -> Floats:
    # Each tile's product is added to the whole matrix, so wide tiles must also be tall.
    tallest = max(_TILE_ROWS, _LARGE_TILE_ENTRIES // max(side, 1))
    height = max(min(4 * side, tallest), _TILE_ENTRIES // max(side, 1))

    def stripe(start: int, stop: int, add: Callable[[Array, Floats], None] = _add_whole) -> Floats:
        gram, space = np.zeros((side, side)), np.empty(min(height, stop - start) * side, dtype)
        for first in range(start, stop, height):
            checkpoint()
            rows = slice(first, min(first + height, stop))
            tile = make_tile(rows, space[: (rows.stop - first) * side])
            give_turn(TURN)
            add(tile, gram)
        return gram

    if cores() > 1 and cores() * side**2 > _MOST_PARTIAL_ENTRIES:
        return stripe(0, n_rows, _add_by_blocks)
    work = n_rows * side * (1.0 + side / (2.0 * BLAS_SPEEDUP)) - side**2
    return sum_of_stripes(stripe, n_rows, work)


def _add_whole(tile: Array, gram: Floats) -> None:
    gram += tile.T @ tile


def _add_by_blocks(tile: Array, gram: Floats) -> None:
    side = len(gram)
    count = min(math.ceil(math.sqrt(2 * _BLOCKS_PER_THREAD * cores())), side // _LEAST_BLOCK_SIDE)
    edges = np.linspace(0, side, max(count, 1) + 1).astype(int)
    blocks = list(combinations_with_replacement([slice(*ends) for ends in pairwise(edges)], 2))
    blocks.sort(key=lambda block: block[0] == block[1])  # those with half the work go last
    side_by_side(partial(_add_block, tile, gram), blocks)


def _add_block(tile: Array, gram: Floats, block: tuple[slice, slice]) -> None:
    down, across = block
    gram[down, across] += tile[:, down].T @ tile[:, across]
    if down != across:
        gram[across, down] = gram[down, across].T
