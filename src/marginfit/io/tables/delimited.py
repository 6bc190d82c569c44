"""Text tables, parsed by Arrow. A ragged row is always an error."""

import csv
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from marginfit.io.tables.header import Header, Record, find_header, sample_records
from marginfit.io.tables.separator import find_separator, is_padded
from marginfit.io.tables.source import Source
from marginfit.tables.cells.numbers import EITHER_MARK
from marginfit.tables.cells.rows import Rows
from marginfit.tables.cells.syntax import decimal_mark, numbers_and_words
from marginfit.tables.messages import count, quote, warn

_BLOCK_BYTES = 2**22
_BLOCK_BYTES_PER_COLUMN = 2**10
_QUOTE_CURE = 'Double any " inside a quoted cell or, if no cell is quoted, pass --no-quotes.'


@dataclass(frozen=True)
class DelimitedFile:
    source: Source
    delimiter: str
    header: Header
    decimal: str | None
    quotes: bool | None  # whether they enclose cells; if None they do, but are checked

    def batches(self) -> Iterator[Rows]:
        """The rows in order. Empty lines are no rows, nor are bare separators below the table."""
        start, held, is_checked = 0, list[pa.Table](), self.quotes is None
        for block in self._blocks():
            is_checked = is_checked and not self._report_stray_quote(
                block, start + sum(map(len, held))
            )
            end = _last_filled_row(block) + 1
            if end:
                cells, held = pa.concat_tables([*held, block.slice(0, end)]), []
                positions = np.arange(start, start + len(cells))
                has_header = self.header.has_header
                yield Rows(
                    cells, self.source.name, positions, self.locate, has_header, self.decimal
                )
                start += len(cells)
            held.append(block.slice(end))
        if empty := sum(map(len, held)):
            warn(f"{self.source.name} ends in {count(empty, 'row')} of empty cells, left out.")

    def locate(self, position: int) -> str:
        line, _ = next(itertools.islice(self._rows(), position, None))
        return f"line {line}"

    def _rows(self, strict: bool = False) -> Iterator[tuple[int, Record]]:
        records = _records(self.source, self.delimiter, self.quotes, strict)
        body = itertools.islice(records, self.header.first_row, None)
        width = len(self.header.names)
        return ((line, row) for line, row in body if len(row) == width or "".join(row).strip())

    def _blocks(self) -> Iterator[pa.Table]:
        names = self.header.names
        first_line, _ = next(self._rows(), (None, None))
        if first_line is None:
            return
        options = {
            "read_options": pyarrow.csv.ReadOptions(
                column_names=names,
                skip_rows=first_line - 1,
                encoding=self.source.encoding,
                block_size=max(_BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * len(names)),
                use_threads=False,
            ),
            "parse_options": pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=self.quotes is not False and '"',
                newlines_in_values=True,
                invalid_row_handler=self._skip_if_blank,
            ),
            "convert_options": pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        }
        last = ""
        try:
            with pa.OSFile(str(self.source.path)) as file:
                for batch in pyarrow.csv.open_csv(file, **options):
                    last = batch.column(len(names) - 1)[-1].as_py() if len(batch) else last
                    yield pa.Table.from_batches([batch])
        except (pa.ArrowInvalid, UnicodeError) as error:
            self._refuse_faulty_row()
            raise ValueError(f"{self.source.name} cannot be read as a table: {error}") from None
        if last and "\n" in last:  # Arrow lets a quote that is never closed swallow the rest
            self._refuse_faulty_row()

    def _report_stray_quote(self, block: pa.Table, start: int) -> bool:
        """A quotation mark that opens a cell by accident joins all lines up to the next one."""
        for column, row in _cells_with_line_breaks(block):
            cell = block.column(column)[row].as_py()
            if (hidden := _hidden_fields(cell, column, block.num_columns, self.delimiter)) is None:
                continue
            record = [cells[row].as_py() or "" for cells in block.columns]
            del record[column]
            is_number, is_word = numbers_and_words(record)
            hides_number, hides_word = numbers_and_words(hidden)
            if (is_number & hides_word | is_word & hides_number).any():
                continue
            cause = (
                f"{self.source.name}, {self.locate(start + row)}: a quotation mark joins lines "
                "that look like rows into one cell"
            )
            if (is_number & hides_number).any():
                raise ValueError(f"{cause}.\nPass --no-quotes if they are rows, else --quotes.")
            warn(f"{cause}. Pass --no-quotes if they are rows.")
            return True
        return False

    def _skip_if_blank(self, row: Any) -> str:
        return "error" if row.text.replace(self.delimiter, "").strip() else "skip"

    def _refuse_faulty_row(self) -> None:
        width = len(self.header.names)
        for line, row in self._rows(strict=True):
            if len(row) != width:
                raise ValueError(
                    f"{self.source.name}, line {line}: {quote(self.delimiter.join(row))} "
                    f"has {len(row):,} of the table's {width:,} fields.\nCorrect or delete it, "
                    "or describe the file with --delimiter, --skip and --no-quotes."
                )


def open_delimited(
    source: Source,
    expected: Collection[str],
    delimiter: str | None,
    quotes: bool | None,
    header: bool | None,
    skip: int | None,
    decimal: str | None,
) -> DelimitedFile:
    """Find the layout of a text table. An argument that is not None overrules the guess."""
    delimiter = delimiter or find_separator(source, skip or 0, expected)
    if is_padded(source, delimiter):
        source = _rewrite(
            source, (row for _, row in _records(source, delimiter, quotes)), delimiter
        )
        quotes = quotes if quotes is None else True
    records = (record for _, record in _records(source, delimiter, quotes))
    sample = sample_records(records, skip or 0, source.name)
    found = find_header(sample, expected, header, skip)
    for column, name in enumerate(found.written if quotes is None else ()):
        if "\n" in name and _hidden_fields(name, column, len(found.names), delimiter):
            warn(
                f"In the header of {source.name}, a quotation mark joins lines that look like "
                "rows into one name. Pass --no-quotes if they are rows."
            )
    cells = [cell for record in sample[found.first_row :] for cell in record]
    # Semicolons are the separator of the countries where a point marks thousands.
    decimal = decimal or decimal_mark(cells) or (EITHER_MARK if delimiter == ";" else None)
    return DelimitedFile(source, delimiter, found, decimal, quotes)


def _rewrite(source: Source, records: Iterable[Iterable[str]], delimiter: str) -> Source:
    """Put records in a scratch file that Arrow can read."""
    path = source.scratch / "rewritten"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(records)
    return replace(source, path=path, encoding="utf-8")


def _records(
    source: Source, delimiter: str, quotes: bool | None, strict: bool = False
) -> Iterator[tuple[int, Record]]:
    """Each record and the line it starts on. Slow, and so used on samples and to find faults."""
    csv.field_size_limit(_BLOCK_BYTES)
    with source.text() as file:
        reader = csv.reader(
            map(_with_spaces, file) if delimiter == " " else file,
            delimiter=delimiter,
            quoting=csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL,
            skipinitialspace=True,
            strict=strict,
        )
        line = 1
        try:
            for record in reader:
                yield line, record
                line = reader.line_num + 1
        except csv.Error:
            raise ValueError(
                f"{source.name}, line {line}: a quotation mark is not closed at the end of its "
                f"cell.\n{_QUOTE_CURE}"
            ) from None


def _with_spaces(line: str) -> str:
    return line.replace("\t", " ").strip(" \n") + "\n"


def _cells_with_line_breaks(block: pa.Table) -> Iterator[tuple[int, int]]:
    for number, column in enumerate(block.columns):
        text = (np.frombuffer(part.buffers()[2] or b"", np.uint8) for part in column.chunks)
        if any(part.min(initial=255) <= ord("\r") for part in text):  # far faster than a search
            found = pc.match_substring_regex(column, "[\r\n]").fill_null(False)
            yield from ((number, int(row)) for row in np.flatnonzero(found))


def _hidden_fields(cell: str, column: int, width: int, delimiter: str) -> Record | None:
    """If the lines of a cell complete whole rows: one field of theirs for each other column."""
    first, *middle, last = (
        re.split(r"[ \t]+" if delimiter == " " else re.escape(delimiter), line)
        for line in re.split(r"\r\n?|\n", cell)
    )
    are_rows = all(len(fields) == width or not any(fields) for fields in middle)
    if are_rows and (len(first), len(last)) == (width - column, column + 1):
        return last[:-1] + first[1:]
    return None


def _last_filled_row(block: pa.Table) -> int:
    last = -1
    for column in block.columns:
        filled = np.flatnonzero(column.is_valid().to_numpy())
        last = max(last, int(filled[-1]) if len(filled) else -1)
        if last == len(block) - 1:
            break
    return last
