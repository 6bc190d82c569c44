"""Some rows of a user's data, with what it takes to point at one cell in a message."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.tables.cells.names import Names, numbered_name
from marginfit.tables.cells.numbers import NumberFormat
from marginfit.tables.messages import quote

LIBSVM_LABEL = "label"


@dataclass(frozen=True)
class RawRows:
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
    elements: Mapping[str, Floats] = field(default_factory=dict)  # columns that lists give

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def names(self) -> Names:
        return Names(self.cells.column_names, self.owner, self.index)

    def column(self, name: str) -> pa.ChunkedArray:
        if name in self.elements:
            return pa.chunked_array([pa.array(self.elements[name], from_pandas=True)])
        column = self.cells.column(self.names.position(name))
        return column if self.chosen is None else column.take(self.chosen)

    def typed_numbers(self, name: str) -> Floats | None:
        """The cells that the file holds as numbers, and NaN for the others."""
        if self.typed is None or name in self.elements:
            kind = (column := self.column(name)).type
            is_numeric = pa.types.is_floating(kind) or pa.types.is_integer(kind)
            return np.asarray(column, dtype=np.float64) if is_numeric else None
        numbers = self.typed[:, self.names.position(name)]
        return numbers if self.chosen is None else numbers[self.chosen]

    def with_formats(self, formats: Mapping[str, NumberFormat]) -> "RawRows":
        marks = {each.decimal for each in formats.values()}
        # If the columns differed in their decimal marks, the file's says nothing of any one.
        return replace(self, formats=formats, decimal=None if {".", ","} <= marks else self.decimal)

    def with_format_of(self, known: str, name: str) -> "RawRows":
        """So that the column ``name`` is read as training's ``known`` one was."""
        if known not in self.formats:
            return self
        return replace(self, formats={**self.formats, name: self.formats[known]})

    def point_at(self, name: str, where: Mask) -> str:
        """The first cell of column ``name`` for which ``where`` holds, for a message."""
        row = int(where.argmax())
        value = self.column(name)[row].as_py()
        shown = quote("" if value is None else value)
        return f"{shown} in column {quote(name)}, {self.locate(int(self.positions[row]))}"

    def refuse(self, name: str, where: Mask, fault: str) -> None:
        """Stop at the first cell of column ``name`` for which ``where`` holds, if there is one."""
        if where.any():
            raise ValueError(f"{self.owner}: {self.point_at(name, where)}, {fault}")

    def only(self, kept: Mask) -> "RawRows":
        if kept.all():
            return self
        matrix = None if self.matrix is None else self.matrix[kept]
        chosen = np.flatnonzero(kept) if self.chosen is None else self.chosen[kept]
        elements = {name: numbers[kept] for name, numbers in self.elements.items()}
        positions = self.positions[kept]
        return replace(self, chosen=chosen, positions=positions, matrix=matrix, elements=elements)

    def without_trailing_separator(self) -> "RawRows":
        """Drop the last columns, as far as they have neither a name nor values."""
        names, last = self.cells.column_names, self.cells.num_columns - 1
        while last > 0 and names[last] == numbered_name(last):
            if self.cells.column(last).null_count < len(self.cells):
                break
            last -= 1
        return replace(self, cells=self.cells.select(range(last + 1)))

    def split(self, size: int) -> Iterator["RawRows"]:
        parts = np.arange(len(self)) // size
        return (self.only(parts == part) for part in range(parts[-1] + 1))


def concatenate(batches: Sequence[RawRows]) -> RawRows:
    blocks = [batch.matrix for batch in batches]
    return replace(
        batches[0],
        cells=pa.concat_tables(batch.cells for batch in batches),
        positions=np.concatenate([batch.positions for batch in batches]),
        matrix=None if blocks[0] is None else sp.vstack(blocks, format="csr"),
    )


def count_from_one(position: int) -> str:
    return f"row {position + 1}"


def rows_of_matrix(matrix: Any) -> RawRows:
    blank = pa.table({"": pa.nulls(matrix.shape[0])})  # beside which a target can be put
    return RawRows(blank, "X", np.arange(matrix.shape[0]), count_from_one, matrix=matrix)
