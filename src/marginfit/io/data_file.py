"""One way in for every kind of data file, told apart by content and never by name."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from marginfit.io import libsvm, workbook
from marginfit.io.delimited import SEPARATORS, open_delimited
from marginfit.io.messages import count
from marginfit.io.names import distinct_names
from marginfit.io.rows import LIBSVM_LABEL, Rows, count_from_one
from marginfit.io.source import PathLike, Source, open_source

_LIBSVM = "LIBSVM"
_PARQUET_MAGIC = b"PAR1"
_CELLS_PER_BATCH = 2**20
_LIBSVM_LINE = re.compile(r"\s*([+-]?[\w.,]+([eE][+-]\d+)?\s+)?((qid|\d+):[^\s:,;]+(\s+|$))+")
_CHARACTERS_EXAMINED = 2**16


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The user's word on how a file is laid out. None leaves a point to the reader."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int | None = None
    sheet: str | None = None


@dataclass(frozen=True, slots=True)
class DataFile:
    name: str
    layout: str  # in words
    read: Callable[[], Iterable[Rows]]

    @property
    def is_libsvm(self) -> bool:
        return self.layout == _LIBSVM

    def batches(self) -> Iterator[Rows]:
        """The rows in order, a bounded number at a time. A file with none is an error."""
        empty = True
        for rows in self.read():
            empty = False
            yield rows
        if empty:
            raise ValueError(f"{self.name} holds no rows. Check that it is the file you meant.")


@contextmanager
def open_data(
    path: PathLike, options: ReadOptions, expected: Collection[str] = ()
) -> Iterator[DataFile]:
    """Open a data file. Column names that are ``expected`` help to find its header."""
    with open_source(path) as source:
        magic = source.head(len(_PARQUET_MAGIC)) if options.format is None else b""
        if magic == _PARQUET_MAGIC:
            yield DataFile(source.name, "Parquet", lambda: _parquet_rows(source, options))
        elif magic in workbook.MAGIC:
            sheet = workbook.sheet_as_text(source, options.sheet)
            yield _text_table(sheet, replace(options, delimiter=","), expected, is_sheet=True)
        else:
            text = source.with_encoding(options.encoding)
            if options.format == "libsvm" or (options.format is None and _is_libsvm(text)):
                yield DataFile(text.name, _LIBSVM, lambda: _libsvm_rows(text))
            else:
                yield _text_table(text, options, expected)


def _text_table(
    source: Source, options: ReadOptions, expected: Collection[str], is_sheet: bool = False
) -> DataFile:
    table = open_delimited(
        source, expected, options.delimiter, options.header, options.skip, options.decimal
    )
    table = replace(table, unit="row") if is_sheet else table
    separator = SEPARATORS.get(table.delimiter, repr(table.delimiter))
    layout = ["workbook" if is_sheet else f"separated by {separator}"]
    layout += ["decimal commas"] * (table.decimal == ",")
    layout += ["no header"] * (not table.heading.has_header)
    if skipped := table.heading.skipped:
        layout.append(f"{count(skipped, table.unit)} above the table skipped")
    return DataFile(source.name, ", ".join(layout), table.batches)


def _is_libsvm(source: Source) -> bool:
    """Whether most lines that are more than a label are LIBSVM's, with no header above them."""
    with source.text() as file:
        lines = [line.partition("#")[0] for line in file.readlines(_CHARACTERS_EXAMINED)]
    lines = [line for line in lines if re.search(r"\S[\s,;]+\S|:", line)]
    matches = sum(1 for line in lines if _LIBSVM_LINE.fullmatch(line))
    return 2 * matches > len(lines) and ":" in lines[0]


def _libsvm_rows(source: Source) -> Iterator[Rows]:
    start = 0
    for X, y in libsvm.read_batches(source):
        positions = np.arange(start, start + len(y))
        yield Rows(pa.table({LIBSVM_LABEL: y}), source.name, positions, count_from_one, matrix=X)
        start += len(y)


def _parquet_rows(source: Source, options: ReadOptions) -> Iterator[Rows]:
    start = 0
    try:
        with source.path.open("rb") as stream:
            file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**16)
            names = distinct_names(file.schema_arrow.names)
            for batch in file.iter_batches(max(_CELLS_PER_BATCH // max(len(names), 1), 2**10)):
                cells = pa.Table.from_batches([batch]).rename_columns(names)
                positions = np.arange(start, start + len(cells))
                yield Rows(cells, source.name, positions, count_from_one, decimal=options.decimal)
                start += len(cells)
    except (pa.ArrowException, OSError):
        raise ValueError(
            f"{source.name} is a damaged or truncated Parquet file. Copy or write it again."
        ) from None
