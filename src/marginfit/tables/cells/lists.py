"""A column of equally long lists of numbers, such as embeddings, is those numbers."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marginfit.runtime.arrays import Floats, Indices
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.syntax import NO_NUMBER, as_text, is_among
from marginfit.tables.messages import count, quote

_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType


def element_names(name: str, length: int) -> list[str]:
    return [f"{name}[{position}]" for position in range(length)]


def holds_numbers(kind: pa.DataType) -> bool:
    """Whether it is a type of lists of numbers."""
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean
    return isinstance(kind, _LISTS) and any(test(kind.value_type) for test in tests)


def as_lists(column: pd.Series) -> pa.Array | None:
    """A column of objects, if they are lists, tuples or arrays of numbers."""
    if column.dtype != object:
        return None
    if not isinstance(next(iter(column.dropna()), None), list | tuple | np.ndarray):
        return None
    for kind in (None, pa.large_list(pa.float64())):  # Arrow infers no type for mixed arrays
        with suppress(pa.ArrowException, OverflowError):
            if holds_numbers((lists := pa.array(column, kind, from_pandas=True)).type):
                return lists
    return None


def usual_length(column: pa.ChunkedArray) -> int:
    """Of its lists of numbers; 0 if it has none."""
    if not holds_numbers(column.type):
        return 0
    lengths = _lengths(column)
    return int(np.bincount(lengths, weights=lengths > 0, minlength=1).argmax())


def with_elements(rows: RawRows, lengths: Mapping[str, int]) -> RawRows:
    """With a column for each position in those of the named lists that the rows have."""
    elements: dict[str, Floats] = {}
    for name, length in lengths.items():
        if name in rows.names:
            elements |= zip(element_names(name, length), _numbers(rows, name, length), strict=True)
    return replace(rows, elements=elements) if elements else rows


def _numbers(rows: RawRows, name: str, length: int) -> Floats:
    """A row for each position. An empty list is a missing one."""
    column, numbers = rows.column(name), np.full((length, len(rows)), np.nan)
    if not holds_numbers(column.type):
        is_filled = ~is_among(as_text(column), (*NO_NUMBER, "[]"))
        cure = "Give lists in a data frame, or in Parquet, Feather or JSON lines."
        rows.refuse(name, is_filled, f"is not a list of {count(length, 'number')}.\n{cure}")
        return numbers
    lengths = _lengths(column)
    if (is_ragged := (lengths != length) & (lengths > 0)).any():
        row = is_ragged.argmax()
        raise ValueError(
            f"{rows.owner}: column {quote(name)} has lists of {count(length, 'number')}, but one "
            f"of {lengths[row]:,} in {rows.locate(int(rows.positions[row]))}.\n"
            "Make them equally long, or fit with that column in --ignore."
        )
    values = pc.list_flatten(column).cast(pa.float64(), safe=False).to_numpy()
    numbers[:, lengths > 0] = values.reshape(-1, length).T
    return numbers


def _lengths(column: pa.ChunkedArray) -> Indices:
    return np.asarray(pc.list_value_length(column).fill_null(0), np.intp)
