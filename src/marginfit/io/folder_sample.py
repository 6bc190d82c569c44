"""Rows drawn at random from every piece of a folder, to decide the columns' roles and to tune."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from marginfit.io import limits
from marginfit.io.folder import Folder, Piece
from marginfit.io.rows import Rows, index_columns
from marginfit.runtime.arrays import Indices, Mask

# Runs jobs that take no argument, here or on a cluster, and returns their results in order.
RunAll: TypeAlias = Callable[[list[Callable[[], Any]]], list[Any]]

# The rows of each class that a sample must hold for the class to be fitted and scored.
_FEWEST_OF_A_CLASS = 2


@dataclass(frozen=True)
class _Drawn:
    cells: pa.Table
    rows: Indices
    is_spare: Mask  # taken only in case the whole sample is short of its class


def draw_sample(folder: Folder, target: str, size: int, seed: int, run_all: RunAll) -> Rows:
    """About ``size`` rows, or all if there are no more. However rare a class, it is among them."""
    share = size / folder.n_rows
    parts = run_all(
        [partial(_draw, piece, target, share, [seed, k]) for k, piece in enumerate(folder.pieces)]
    )
    cells = pa.concat_tables(part.cells for part in parts)
    starts = zip(parts, folder.starts, strict=False)
    positions = np.concatenate([part.rows + start for part, start in starts])
    is_spare = np.concatenate([part.is_spare for part in parts])
    if is_spare.any():
        codes, kept = _codes(cells.column(target)), ~is_spare
        if codes.max() < limits.CLASSES:
            kept = kept | _making_up(codes, kept)
        cells, positions = cells.filter(kept), positions[kept]
    index = index_columns(folder.schema)
    return Rows(cells, folder.name, positions, folder.locate, decimal=folder.decimal, index=index)


def _draw(piece: Piece, target: str, share: float, seed: list[int]) -> _Drawn:
    cells = piece.read().cells
    drawn = np.random.default_rng(seed).random(len(cells)) < share
    codes = _codes(cells.column(target))
    are_classes = codes.max() < limits.CLASSES
    rows = np.flatnonzero(drawn | _making_up(codes, drawn) if are_classes else drawn)
    return _Drawn(cells.take(rows), rows, ~drawn[rows])


def _codes(column: pa.ChunkedArray) -> Indices:
    codes: Indices = pd.factorize(column.to_pandas(), use_na_sentinel=False)[0]
    return codes


def _making_up(codes: Indices, drawn: Mask) -> Mask:
    """The first rows that were not drawn, of each class of which too few were."""
    short = _FEWEST_OF_A_CLASS - np.bincount(codes, drawn)[codes]
    rank = pd.Series(~drawn).groupby(codes).cumsum().to_numpy()
    needed: Mask = ~drawn & (rank <= short)
    return needed
