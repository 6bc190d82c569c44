"""Rows drawn at random from every chunk of a folder, to decide the columns' roles and to tune."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from marginfit.io.data_files.folder.chunks import Chunk, Folder
from marginfit.runtime.arrays import Indices, Mask
from marginfit.tables import limits
from marginfit.tables.cells.rows import Rows

# Runs jobs that take no argument, here or on a cluster, and returns their results in order.
RunAll: TypeAlias = Callable[[list[Callable[[], Any]]], list[Any]]

# The rows of each class that a sample must hold for the class to be fitted and scored.
_FEWEST_OF_A_CLASS = 2


def draw_sample(folder: Folder, target: str, size: int, seed: int, run_all: RunAll) -> Rows:
    """About ``size`` rows, or all if there are no more. However rare a class, it is among them."""
    share = size / folder.n_rows
    parts = run_all(
        [partial(_draw, chunk, target, share, [seed, k]) for k, chunk in enumerate(folder.chunks)]
    )
    tables, rows, reserves = zip(*parts, strict=True)
    cells, is_reserve = pa.concat_tables(tables), np.concatenate(reserves)
    positions = np.concatenate(list(map(np.add, rows, folder.starts)))
    if is_reserve.any():
        codes, kept = _codes(cells.column(target)), ~is_reserve
        if codes.max() < limits.CLASSES:
            kept = kept | _top_up(codes, kept)
        cells, positions = cells.filter(kept), positions[kept]
    index = folder.index
    return Rows(cells, folder.name, positions, folder.locate, decimal=folder.decimal, index=index)


def _draw(chunk: Chunk, target: str, share: float, seed: list[int]) -> tuple[Any, Indices, Mask]:
    """Cells, their rows, and which are taken only in case the sample is short of their class."""
    cells = chunk.read().cells
    drawn = np.random.default_rng(seed).random(len(cells)) < share
    codes = _codes(cells.column(target))
    are_classes = codes.max() < limits.CLASSES
    rows = np.flatnonzero(drawn | _top_up(codes, drawn) if are_classes else drawn)
    return cells.take(rows), rows, ~drawn[rows]


def _codes(column: pa.ChunkedArray) -> Indices:
    codes: Indices = pd.factorize(column.to_pandas(), use_na_sentinel=False)[0]
    return codes


def _top_up(codes: Indices, drawn: Mask) -> Mask:
    """The first rows that were not drawn, of each class of which too few were."""
    short = _FEWEST_OF_A_CLASS - np.bincount(codes, drawn)[codes]
    rank = pd.Series(~drawn).groupby(codes).cumsum().to_numpy()
    needed: Mask = ~drawn & (rank <= short)
    return needed
