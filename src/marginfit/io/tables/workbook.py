"""A spreadsheet, read by Calamine. Cells that hold numbers are taken as they are."""

import datetime
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from marginfit.io.tables.header import Header, Record, find_header, sample_records
from marginfit.io.tables.source import Source
from marginfit.tables.cells.frames import number_or_nan
from marginfit.tables.cells.rows import Rows
from marginfit.tables.cells.syntax import decimal_mark
from marginfit.tables.messages import quote, warn

# xlsx and ods are zip archives; xls is a compound document.
MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Sheet:
    name: str
    grid: list[list[Any]]
    header: Header
    decimal: str | None

    def batches(self) -> Iterator[Rows]:
        """One batch, since Calamine holds the whole sheet. Empty rows are no rows."""
        lines = range(self.header.first_row, len(self.grid))
        filled = [line for line in lines if any(cell != "" for cell in self.grid[line])]
        if not filled:
            return
        body = [self.grid[line] for line in filled]
        columns = [
            pa.array([_shown(cell) or None for cell in column], pa.string())
            for column in zip(*body, strict=True)
        ]
        yield Rows(
            pa.table(columns, names=self.header.names),
            self.name,
            np.arange(len(body)),
            lambda position: f"row {filled[position] + 1}",
            self.header.has_header,
            self.decimal,
            typed=np.array([np.fromiter(map(number_or_nan, row), float) for row in body]),
        )


def open_sheet(
    source: Source,
    expected: Collection[str],
    name: str | None,
    header: bool | None,
    skip: int | None,
    decimal: str | None,
) -> Sheet:
    """The sheet of that name, or else the largest."""
    grid = _grid(source, name)
    sample = sample_records(map(_record, grid), skip or 0, source.name)
    found = find_header(sample, expected, header, skip)
    body = grid[found.first_row : len(sample)]
    decimal = decimal or decimal_mark([cell for row in body for cell in row if type(cell) is str])
    return Sheet(source.name, grid, found, decimal)


def _grid(source: Source, name: str | None) -> list[list[Any]]:
    try:
        with source.path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if name is not None and name not in book.sheet_names:
            raise ValueError(
                f"{source.name} has no sheet {quote(name)}. "
                f"Its sheets are {', '.join(map(quote, book.sheet_names))}."
            )
        sheets = [book.get_sheet_by_name(each) for each in ([name] if name else book.sheet_names)]
    except CalamineError:
        raise ValueError(
            f"{source.name} is not a workbook, or is damaged or locked by a password. "
            "Save it again as xlsx or CSV; unpack a zip archive first."
        ) from None
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if sum(1 for other in sheets if other.height) > 1:
        warn(f"Of {source.name}, the largest sheet was read: {quote(sheet.name)}. See --sheet.")
    return sheet.to_python(skip_empty_area=False)


def _record(row: list[Any]) -> Record:
    record = [_shown(cell) for cell in row]
    return record if any(record) else []


def _shown(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    if isinstance(cell, datetime.timedelta):
        return str(pd.Timedelta(cell))
    return " ".join(str(cell).splitlines())
