"""Some rows of a user's data, with what it takes to point at one cell in a message."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp

from marginfit.io.messages import quote
from marginfit.io.names import Names, distinct_names, numbered_name
from marginfit.io.numbers import NumberFormat
from marginfit.runtime.arrays import Floats, Indices, Mask

LIBSVM_LABEL = "label"


@dataclass(frozen=True)
class Rows:
    """Cells as they were found: text from a text file, typed from Parquet or a data frame."""

    cells: pa.Table
    owner: str
    positions: Indices  # of each row among all the owner's rows
    locate: Callable[[int], str]  # from such a position to where the user would look: "line 7"
    has_header: bool = True
    decimal: str | None = None  # the mark that settles "1,234", if anything does
    matrix: Any = None  # LIBSVM's features, by index; ``cells`` then holds the label only
    chosen: Indices | None = None  # of the rows of ``cells``, which are too large to copy
    typed: Floats | None = None  # for each cell of a sheet, the number that it holds, or NaN
    index: tuple[str, ...] = ()  # the columns in which pandas stored a frame's index
    formats: Mapping[str, NumberFormat] = field(default_factory=dict)  # as found in training

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def names(self) -> Names:
        return Names(self.cells.column_names, self.owner, self.index)

    def column(self, name: str) -> pa.ChunkedArray:
        column = self.cells.column(self.names.position(name))
        return column if self.chosen is None else column.take(self.chosen)

    def typed_numbers(self, name: str) -> Floats | None:
        """The cells that the file holds as numbers, and NaN for the others."""
        if self.typed is None:
            kind = (column := self.column(name)).type
            is_numeric = pa.types.is_floating(kind) or pa.types.is_integer(kind)
            return np.asarray(column, dtype=np.float64) if is_numeric else None
        numbers = self.typed[:, self.names.position(name)]
        return numbers if self.chosen is None else numbers[self.chosen]

    def with_formats(self, formats: Mapping[str, NumberFormat]) -> "Rows":
        marks = {each.decimal for each in formats.values()}
        # If the columns differed in their decimal marks, the file's says nothing of any one.
        return replace(self, formats=formats, decimal=None if {".", ","} <= marks else self.decimal)

    def point_at(self, name: str, where: Mask) -> str:
        """The first cell of column ``name`` for which ``where`` holds, for a message."""
        row = int(where.argmax())
        value = self.column(name)[row].as_py()
        shown = quote("" if value is None else value)
        return f"{shown} in column {quote(name)}, {self.locate(int(self.positions[row]))}"

    def only(self, kept: Mask) -> "Rows":
        if kept.all():
            return self
        matrix = None if self.matrix is None else self.matrix[kept]
        chosen = np.flatnonzero(kept) if self.chosen is None else self.chosen[kept]
        return replace(self, chosen=chosen, positions=self.positions[kept], matrix=matrix)

    def without_trailing_separator(self) -> "Rows":
        """Drop the last columns, as far as they have neither a name nor values."""
        names, last = self.cells.column_names, self.cells.num_columns - 1
        while last > 0 and names[last] == numbered_name(last):
            if self.cells.column(last).null_count < len(self.cells):
                break
            last -= 1
        return replace(self, cells=self.cells.select(range(last + 1)))

    def split(self, size: int) -> Iterator["Rows"]:
        parts = np.arange(len(self)) // size
        return (self.only(parts == part) for part in range(parts[-1] + 1))


def concatenate(batches: Sequence[Rows]) -> Rows:
    blocks = [batch.matrix for batch in batches]
    return replace(
        batches[0],
        cells=pa.concat_tables(batch.cells for batch in batches),
        positions=np.concatenate([batch.positions for batch in batches]),
        matrix=None if blocks[0] is None else sp.vstack(blocks, format="csr"),
    )


def count_from_one(position: int) -> str:
    return f"row {position + 1}"


def rows_of_frame(data: Any) -> Rows:
    """A pandas or polars frame, an Arrow table, or anything that pandas can make a frame of."""
    if hasattr(data, "__arrow_c_stream__") and not isinstance(data, pd.DataFrame | pd.Series):
        cells, has_header, typed = without_views(pa.table(data)), True, None
    else:
        frame = pd.DataFrame(data)
        has_header = not pd.api.types.is_integer_dtype(frame.columns)
        columns = [_arrow_column(column) for _, column in frame.items()]
        cells = pa.table(columns, names=[str(name) for name in frame.columns])
        typed = _numbers_among_text(frame)
    cells = cells.rename_columns(distinct_names(cells.column_names))
    positions = np.arange(len(cells))
    return Rows(cells, "The data frame", positions, count_from_one, has_header, typed=typed)


def rows_of_matrix(matrix: Any) -> Rows:
    return Rows(pa.table({}), "X", np.arange(matrix.shape[0]), count_from_one, matrix=matrix)


def index_columns(schema: pa.Schema) -> tuple[str, ...]:
    stored = (schema.pandas_metadata or {}).get("index_columns", ())
    return tuple(" ".join(name.split()) for name in stored if isinstance(name, str))


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """With plain strings for string views, which most of Arrow's functions do not take."""

    def plain(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_dictionary(kind):
            return pa.dictionary(kind.index_type, plain(kind.value_type), kind.ordered)
        return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(
            kind, kind
        )

    return pa.schema([each.with_type(plain(each.type)) for each in schema], schema.metadata)


def without_views(table: pa.Table) -> pa.Table:
    schema = plain_schema(table.schema)
    return table if schema == table.schema else table.cast(schema)


def number_or_nan(cell: object) -> float:
    is_number = isinstance(cell, float | int | np.floating) and not isinstance(cell, bool)
    return float(cell) if is_number else np.nan  # type: ignore[arg-type]


def _numbers_among_text(frame: pd.DataFrame) -> Floats | None:
    """A column of objects is read as text, but the numbers in it need no decimal mark."""
    typed = None
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
            typed = np.full(frame.shape, np.nan) if typed is None else typed
            typed[:, position] = list(map(number_or_nan, column))
    return typed


def _arrow_column(column: pd.Series) -> pa.Array:
    mixes_types = column.dtype == object
    return pa.array(column.astype("string") if mixes_types else column, from_pandas=True)
