"""Writing rows as they come, to Parquet or to text that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from marginfit.tables.cells.syntax import as_text, matches

# A spreadsheet runs a cell that starts so as a formula, unless it is a number or a lone sign.
_FORMULA = r"(?s)^\s*[=+\-@].|^[\t\r]"
_SIGNED_NUMBER = r"^\s*[+-][\d.,]+([eE][+-]?\d+)?%?\s*$"


def write_parquet(tables: Iterator[pa.Table], file: BinaryIO) -> None:
    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def write_text(tables: Iterable[pa.Table], file: BinaryIO, delimiter: str) -> None:
    """UTF-8 with a header. Text that would be a formula gets an apostrophe before it."""
    for number, table in enumerate(tables):
        text = io.StringIO()
        writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
        if number == 0:
            writer.writerow(_cells(pa.chunked_array([table.column_names])))
        writer.writerows(zip(*map(_cells, table.columns), strict=True))
        file.write(text.getvalue().encode())


def _cells(column: pa.ChunkedArray) -> Any:
    text = as_text(column)
    if not pa.types.is_floating(column.type):
        is_formula = matches(text, _FORMULA) & ~matches(text, _SIGNED_NUMBER)
        text = pc.binary_join_element_wise(pc.if_else(is_formula, "'", ""), text, "")
        # The csv module quotes a cell that holds a line feed, but not always one with a return.
        text = pc.replace_substring_regex(text, "\r\n?", "\n")
    return text.to_numpy().tolist()
