"""A spreadsheet, read by Calamine and passed on as the text that its cells show."""

import datetime
from collections.abc import Iterator
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook

from marginfit.io.delimited import rewrite
from marginfit.io.messages import quote, warn
from marginfit.io.source import Source

# xlsx and ods are zip archives; xls is a compound document.
MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def sheet_as_text(source: Source, name: str | None) -> Source:
    """The sheet of that name, or else the largest, as a file with commas."""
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
    return rewrite(source, _records(sheet.to_python(skip_empty_area=False)), ",")


def _records(rows: list[list[Any]]) -> Iterator[list[str]]:
    for row in rows:
        record = [_shown(cell) for cell in row]
        yield record if any(record) else []


def _shown(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.date):
        return cell.isoformat()
    # A line break would put the rows below out of step with the lines that messages count.
    return " ".join(str(cell).splitlines())
