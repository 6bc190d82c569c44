"""Text tables. CleverCSV names the separator and Arrow parses; a ragged row is always an error."""

import csv
import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import clevercsv
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from marginfit.io import limits
from marginfit.io.heading import Heading, Record, find_heading
from marginfit.io.messages import count, quote, warn
from marginfit.io.numbers import count_marks
from marginfit.io.rows import Rows
from marginfit.io.source import Source

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_SAMPLE_RECORDS = 100
_SAMPLE_CELLS = 50_000
_SNIFFED_CHARACTERS = 20_000
_SNIFFED_PER_LINE = 2_000
_BLOCK_BYTES = 2**22
_BLOCK_BYTES_PER_COLUMN = 2**10


@dataclass(frozen=True)
class DelimitedFile:
    source: Source
    delimiter: str
    heading: Heading
    decimal: str | None
    unit: str = "line"  # what the user counts to find a row

    def batches(self) -> Iterator[Rows]:
        """The rows in order. Empty lines are no rows, nor are bare separators below the table."""
        start, held = 0, list[pa.Table]()
        for block in self._blocks():
            end = _last_filled_row(block) + 1
            if end:
                cells, held = pa.concat_tables([*held, block.slice(0, end)]), []
                positions = np.arange(start, start + len(cells))
                has_header = self.heading.has_header
                yield Rows(
                    cells, self.source.name, positions, self.locate, has_header, self.decimal
                )
                start += len(cells)
            held.append(block.slice(end))
        if empty := sum(map(len, held)):
            warn(f"{self.source.name} ends in {count(empty, 'row')} of empty cells, left out.")

    def locate(self, position: int) -> str:
        line, _ = next(itertools.islice(self._rows(), position, None))
        return f"{self.unit} {line}"

    def _rows(self, strict: bool = False) -> Iterator[tuple[int, Record]]:
        records = _records(self.source, self.delimiter, strict)
        body = itertools.islice(records, self.heading.first_row, None)
        width = len(self.heading.names)
        return ((line, row) for line, row in body if len(row) == width or "".join(row).strip())

    def _blocks(self) -> Iterator[pa.Table]:
        names = self.heading.names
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

    def _skip_if_blank(self, row: Any) -> str:
        return "error" if row.text.replace(self.delimiter, "").strip() else "skip"

    def _refuse_faulty_row(self) -> None:
        width = len(self.heading.names)
        for line, row in self._rows(strict=True):
            if len(row) != width:
                raise ValueError(
                    f"{self.source.name}, {self.unit} {line}: {quote(self.delimiter.join(row))} "
                    f"has {len(row):,} of the table's {width:,} fields.\nCorrect or delete it, "
                    "or describe the file with --delimiter and --skip."
                )


def open_delimited(
    source: Source,
    expected: Collection[str],
    delimiter: str | None,
    header: bool | None,
    skip: int | None,
    decimal: str | None,
) -> DelimitedFile:
    """Find the layout of a text table. What is not None is the user's word on it."""
    delimiter = delimiter or _sniff(source, skip or 0, expected)
    if _is_padded(source, delimiter):
        source = rewrite(source, (record for _, record in _records(source, delimiter)), delimiter)
    sample = _sample(source, delimiter, skip or 0)
    if not any(cell.strip() for record in sample[skip:] for cell in record):
        raise ValueError(f"{source.name} holds no rows. Check that it is the file you meant.")
    if (width := max(map(len, sample))) > limits.ENCODED_COLUMNS + 1:
        raise ValueError(
            f"{source.name} has {width:,} columns, and the limit is {limits.ENCODED_COLUMNS:,}. "
            "Wider data can be given in LIBSVM format."
        )
    heading = find_heading(sample, expected, header, skip)
    decimal = decimal or _decimal_mark(sample[heading.first_row :], delimiter, source.name)
    return DelimitedFile(source, delimiter, heading, decimal)


def rewrite(source: Source, records: Iterable[Iterable[str]], delimiter: str) -> Source:
    """Put records in a scratch file that Arrow can read."""
    path = source.scratch / f"{len(list(source.scratch.iterdir()))}.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(records)
    return replace(source, path=path, encoding="utf-8")


def _records(source: Source, delimiter: str, strict: bool = False) -> Iterator[tuple[int, Record]]:
    """Each record and the line it starts on. Slow, and so used on samples and to find faults."""
    csv.field_size_limit(_BLOCK_BYTES)
    with source.text() as file:
        lines = (line.strip(" \n") + "\n" for line in file) if delimiter == " " else file
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for record in reader:
                yield line, record
                line = reader.line_num + 1
        except csv.Error:
            raise ValueError(
                f"{source.name}, line {line}: a quotation mark is not closed at the end of its "
                'cell. Close it, and double any " inside a quoted cell.'
            ) from None


def _sample(source: Source, delimiter: str, skip: int) -> list[Record]:
    """The first records: fewer if they are long, and more if some are blank."""
    sample: list[Record] = []
    filled = cells = 0
    for _, record in _records(source, delimiter):
        sample.append(record)
        if len(sample) > skip and any(record):
            filled, cells = filled + 1, cells + len(record)
        if filled == _SAMPLE_RECORDS or (filled > _SAMPLE_RECORDS // 10 and cells > _SAMPLE_CELLS):
            break
    return sample


def _first_lines(source: Source, skip: int = 0) -> list[str]:
    with source.text() as file:
        return list(itertools.islice(file, skip, skip + _SAMPLE_RECORDS))


def _sniff(source: Source, skip: int, expected: Collection[str]) -> str:
    lines = [line[:_SNIFFED_PER_LINE].rstrip("\n") for line in _first_lines(source, skip)]
    if lines and list(expected) == [lines[0].strip('" ')] and lines[0] not in "".join(lines[1:]):
        return "\t"  # the one column that is needed, so any comma or space lies within a cell
    sample = "\n".join(lines).replace("\0", "")[:_SNIFFED_CHARACTERS]
    dialect = clevercsv.Detector().detect(sample, delimiters=list(SEPARATORS))
    if dialect is None:
        raise ValueError(
            f"The separator of {source.name} is not clear. Name it, as in --delimiter ';'."
        )
    return str(dialect.delimiter or ",")


def _is_padded(source: Source, delimiter: str) -> bool:
    """Whether spaces align the fields or stand before quotes, which Arrow cannot read."""
    return delimiter == " " or any(f'{delimiter} "' in line for line in _first_lines(source))


def _decimal_mark(sample: list[Record], delimiter: str, name: str) -> str | None:
    cells = pa.chunked_array([[cell for record in sample for cell in record]], pa.string())
    votes = count_marks(cells)
    if votes["."] != votes[","]:
        return max(votes, key=votes.__getitem__)
    unclear = cells.filter(pc.match_substring_regex(cells, r"^\s*-?[1-9]\d{0,2}\.\d{3}\s*$"))
    if delimiter == ";" and len(unclear):
        raise ValueError(
            f"{name}: the point of {quote(unclear[0].as_py())} may mark decimals or thousands.\n"
            "Say which with --decimal point or --decimal comma."
        )
    return None


def _last_filled_row(block: pa.Table) -> int:
    last = -1
    for column in block.columns:
        filled = np.flatnonzero(column.is_valid().to_numpy())
        last = max(last, int(filled[-1]) if len(filled) else -1)
        if last == len(block) - 1:
            break
    return last
