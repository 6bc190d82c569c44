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
from marginfit.tables.cells.rows import RawRows

# Runs jobs that take no argument, here or on a cluster, and returns their results in order.
RunAll: TypeAlias = Callable[[list[Callable[[], Any]]], list[Any]]

# The rows of each class that a sample must hold for the class to be fitted and scored.
_FEWEST_OF_A_CLASS = 2
_ROWS_PER_CATEGORY = 20  # so that rare categories add at most a tenth to the sample
_TEXT = pa.string(), pa.large_string()


def draw_sample(folder: Folder, target: str, size: int, seed: int, run_all: RunAll) -> RawRows:
    """About ``size`` rows, or all if there are no more. However rare a class, it is among them."""
    share = size / folder.n_rows
    parts = run_all(
        [partial(_draw, chunk, target, share, [seed, k]) for k, chunk in enumerate(folder.chunks)]
    )
    tables, rows, reserves = zip(*parts, strict=True)
    cells, is_reserve = pa.concat_tables(tables), np.concatenate(reserves)
    positions = np.concatenate(list(map(np.add, rows, folder.starts)))
    if is_reserve.any():
        kept = _with_rare_values(cells, target, ~is_reserve)
        cells, positions = cells.filter(kept), positions[kept]
    index = folder.index
    return RawRows(
        cells, folder.name, positions, folder.locate, decimal=folder.decimal, index=index
    )


def _draw(chunk: Chunk, target: str, share: float, seed: list[int]) -> tuple[Any, Indices, Mask]:
    """Cells, their rows, and which are taken only in case the sample is short of their value."""
    cells = chunk.read().cells
    drawn = np.random.default_rng(seed).random(len(cells)) < share
    rows = np.flatnonzero(_with_rare_values(cells, target, drawn))
    return cells.take(rows), rows, ~drawn[rows]


def _with_rare_values(cells: pa.Table, target: str, drawn: Mask) -> Mask:
    """With some rows of each class, and of each category in a column of text that has few."""
    for name, column in zip(cells.column_names, cells.columns, strict=True):
        if name == target or column.type in _TEXT or pa.types.is_dictionary(column.type):
            codes = pd.factorize(column.to_pandas(), use_na_sentinel=False)[0]
            most = limits.CLASSES if name == target else len(cells) // _ROWS_PER_CATEGORY
            if codes.max() < min(most, limits.CLASSES):
                drawn = drawn | _top_up(codes, drawn)
    return drawn


def _top_up(codes: Indices, drawn: Mask) -> Mask:
    """The first rows that were not drawn, of each class of which too few were."""
    short = _FEWEST_OF_A_CLASS - np.bincount(codes, drawn)[codes]
    rank = pd.Series(~drawn).groupby(codes).cumsum().to_numpy()
    needed: Mask = ~drawn & (rank <= short)
    return needed
