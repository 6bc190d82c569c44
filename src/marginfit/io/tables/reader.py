"""One way in for every kind of data file, told apart by content and never by name."""

import os
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from marginfit.io.atomic import PathLike
from marginfit.io.tables import arff, feather, libsvm, parquet, workbook
from marginfit.io.tables.delimited import DelimitedFile, open_delimited
from marginfit.io.tables.separator import SEPARATORS
from marginfit.io.tables.source import Source, open_source
from marginfit.io.tables.transposed import transpose
from marginfit.tables.cells.rows import Rows
from marginfit.tables.messages import count
from marginfit.tables.progress import Progress, silent

_LIBSVM = "LIBSVM"


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """How a file is laid out, as the user says. None leaves a point to the reader."""

    format: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip: int | None = None
    sheet: str | None = None
    quotes: bool | None = None
    transpose: bool = False


@dataclass(frozen=True, slots=True)
class DataFile:
    name: str
    layout: str  # in words
    read: Callable[[], Iterable[Rows]]
    first_line: Sequence[str] = ()  # of a text table or a sheet, as written

    @property
    def is_libsvm(self) -> bool:
        return self.layout == _LIBSVM

    def batches(self, progress: Progress = silent) -> Iterator[Rows]:
        """The rows in order, a bounded number at a time. A file with none is an error."""
        empty = True
        with progress(f"Reading {os.path.basename(self.name)!a}", "rows") as advance:
            for rows in self.read():
                empty = False
                yield rows
                advance(len(rows))
        if empty:
            raise ValueError(f"{self.name} holds no rows. Check that it is the file you meant.")


@contextmanager
def open_data(
    path: PathLike, options: ReadOptions, expected: Collection[str] = ()
) -> Iterator[DataFile]:
    """Open a data file. Column names that are ``expected`` help to find its header."""
    if os.path.isdir(path):
        yield _folder(os.fspath(path), options)
        return
    with open_source(path) as source:
        yield (
            _transposed(source, options) if options.transpose else _open(source, options, expected)
        )


def _open(source: Source, options: ReadOptions, expected: Collection[str]) -> DataFile:
    head = source.head() if options.format is None else b""
    if parquet.is_parquet(head):
        return DataFile(
            source.name, "Parquet", lambda: parquet.read_parquet(source, options.decimal)
        )
    if feather.is_feather(head):
        return DataFile(
            source.name, "Feather", lambda: feather.read_feather(source, options.decimal)
        )
    layout = options.header, options.skip, options.decimal
    if head.startswith(workbook.MAGIC):
        sheet = workbook.open_sheet(source, expected, options.sheet, *layout)
        return _table(source.name, sheet, "workbook", "row")
    text = source.with_encoding(options.encoding)
    if options.format is None and arff.is_arff(text):
        return DataFile(text.name, "ARFF", lambda: arff.read_arff(text))
    if options.format == "libsvm" or (options.format is None and libsvm.is_libsvm(text)):
        return DataFile(text.name, _LIBSVM, lambda: libsvm.read_rows(text))
    table = open_delimited(text, expected, options.delimiter, options.quotes, *layout)
    separator = SEPARATORS.get(table.delimiter, repr(table.delimiter))
    return _table(text.name, table, f"separated by {separator}", "line")


def _table(name: str, table: DelimitedFile | workbook.Sheet, kind: str, unit: str) -> DataFile:
    layout = [kind]
    layout += ["decimal commas"] * (table.decimal == ",")
    layout += ["no header"] * (not table.header.has_header)
    if skipped := table.header.skipped:
        layout.append(f"{count(skipped, unit)} above the table skipped")
    return DataFile(name, ", ".join(layout), table.batches, table.header.written)


def _transposed(source: Source, options: ReadOptions) -> DataFile:
    with warnings.catch_warnings():  # the first line may well be the classes
        warnings.filterwarnings("ignore", "Several columns are named")
        file = _open(source, replace(options, header=True), ())
    if file.is_libsvm:
        raise ValueError(f"{file.name} is a LIBSVM file, not a table. Leave out --transpose.")
    batches = list(file.batches())
    rows = transpose(batches, file.first_line or batches[0].cells.column_names, options.header)
    return DataFile(file.name, f"{file.layout}, transposed", lambda: [rows])


def _folder(name: str, options: ReadOptions) -> DataFile:
    from marginfit.io.tables.folder.chunks import Folder  # Arrow's datasets are slow to import

    if options.transpose:
        raise ValueError(f"{name} is a folder, and only a file can be read with --transpose.")
    folder = Folder(name, options.decimal)
    return DataFile(name, folder.layout, lambda: (chunk.read() for chunk in folder.chunks))
