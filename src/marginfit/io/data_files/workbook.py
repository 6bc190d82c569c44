"""A spreadsheet, read by Calamine. Cells that hold numbers are taken as they are."""

import datetime
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook

from marginfit.io.data_files.header import find_header, sample_records
from marginfit.io.data_files.shapes import Record, text_table, warn_of_ending
from marginfit.io.data_files.source import Source
from marginfit.tables.cells.frames import number_or_nan
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.syntax import decimal_mark
from marginfit.tables.messages import quote, warn

_TOP_ROWS = 10


class Sheet:
    kind = "workbook"

    def __init__(self, source: Source, expected: Collection[str]) -> None:
        """The sheet that the user names, or else the largest."""
        self._source, self._grid = source, _grid(source, source.options.sheet)
        sample = sample_records(source, map(_record, self._grid))
        self.header = find_header(source, sample, expected)
        body = self._grid[self.header.first_row : len(sample)]
        text = [cell for row in body for cell in row if type(cell) is str]
        self.decimal = source.options.decimal or decimal_mark(text)

    def batches(self) -> Iterator[RawRows]:
        """One batch, since Calamine holds the whole sheet. Empty rows are no rows."""
        records, notes = list(map(_record, self._grid)), list[Record]()
        filled = [line for line in range(self.header.first_row, len(records)) if records[line]]
        while filled and self.header.shapes.is_below_table(records[filled[-1]]):
            notes.insert(0, records[filled.pop()])
        warn_of_ending(self._source.name, notes)
        return self._source.rows(
            [text_table((records[line] for line in filled), self.header.names)],
            lambda position: f"row {filled[position] + 1}",
            has_header=bool(self.header.written),
            decimal=self.decimal,
            typed=np.array([np.fromiter(map(number_or_nan, self._grid[k]), float) for k in filled]),
        )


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
    alike = [quote(each.name) for each in sheets if _top(each) & _top(sheet)]
    if len(alike) > 1:
        raise ValueError(f"{source.name} has tables in {', '.join(alike)}. Name one with --sheet.")
    if sum(1 for other in sheets if other.height) > 1:
        warn(f"Of {source.name}, the largest sheet was read: {quote(sheet.name)}. See --sheet.")
    return sheet.to_python(skip_empty_area=False)


def _top(sheet: Any) -> set[tuple[str, ...]]:
    """The first rows, but for titles. The parts of one table share their header among these."""
    records = map(_record, sheet.to_python(nrows=_TOP_ROWS))
    return {tuple(record) for record in records if 2 * record.count("") < len(record)}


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
