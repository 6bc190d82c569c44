"""One way in for every kind of data file, told apart by content and never by name."""

import os
import re
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from marginfit.io.atomic import PathLike
from marginfit.io.data_files import arff, arrow, frames, libsvm
from marginfit.io.data_files.delimited import DelimitedFile
from marginfit.io.data_files.source import ReadOptions, Source, holds_no_rows, open_source
from marginfit.io.data_files.transposed import transpose
from marginfit.io.data_files.workbook import Sheet
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.messages import count
from marginfit.tables.progress import progress

_LIBSVM = "LIBSVM"
# How each binary format starts. A header may start with PAR1 too, but text has no zero byte.
_BINARY = {
    "Parquet": (rb"PAR1[^\0]*\0", arrow.read_parquet),
    "Feather": (rb"ARROW1\0\0|\xff{4}", arrow.read_feather),
    "Stata": (rb"<stata_dta>|[\x66-\x73][\x00-\x02]\x01", frames.read_stata),
    "SAS": (rb"\0{12}\xc2\xea\x81\x60", frames.read_sas),
    "SAS transport": (rb"HEADER RECORD\*{7}LIB", frames.read_sas_transport),
}
_TEXT = {
    "ARFF": (r"(?i)(?:\s|%.*)*+@relation\s", arff.read_arff),
    "JSON lines": (r'[\s\[]*\{\s*"', frames.read_json_lines),
}
_SPSS = (b"$FL2", b"$FL3")
_WORKBOOK = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods are zip archives; xls is not


@dataclass(frozen=True, slots=True)
class DataFile:
    name: str
    layout: str  # in words
    read: Callable[[], Iterable[RawRows]]
    first_line: Sequence[str] = ()  # of a text table or a sheet, as written

    @property
    def is_libsvm(self) -> bool:
        return self.layout == _LIBSVM

    def batches(self) -> Iterator[RawRows]:
        """The rows in order, a bounded number at a time. A file with none is an error."""
        empty = True
        with progress(f"Reading {os.path.basename(self.name)!a}", "rows") as advance:
            for rows in self.read():
                empty = False
                yield rows
                advance(len(rows))
        if empty:
            raise holds_no_rows(self.name)


@contextmanager
def open_data(
    path: PathLike, options: ReadOptions, expected: Collection[str] = ()
) -> Iterator[DataFile]:
    """Open a data file. Column names that are ``expected`` help to find its header."""
    if os.path.isdir(path):
        yield _folder(os.fspath(path), options)
        return
    with open_source(path, options) as source:
        yield _transposed(source) if options.transpose else _open(source, expected)


def _open(source: Source, expected: Collection[str]) -> DataFile:
    named = source.options.format
    head = b"" if named else source.head()
    for kind, (start, read) in _BINARY.items():
        if re.match(start, head):
            return DataFile(source.name, kind, partial(read, source))
    if head.startswith(_SPSS):
        raise ValueError(f"{source.name} is an SPSS file. Save it as Stata, xlsx or CSV.")
    if head.startswith(_WORKBOOK):
        return _table(source.name, Sheet(source, expected), "row")
    text = source.with_encoding()
    for kind, (opening, read) in _TEXT.items():
        if re.match(opening, head.decode(text.encoding, "replace").lstrip("\ufeff")):
            return DataFile(text.name, kind, partial(read, text))
    if named == "libsvm" or (not named and libsvm.is_libsvm(text)):
        return DataFile(text.name, _LIBSVM, partial(libsvm.read_rows, text))
    return _table(text.name, DelimitedFile(text, expected), "line")


def _table(name: str, table: DelimitedFile | Sheet, unit: str) -> DataFile:
    layout, written = [table.kind], table.header.written
    if table.decimal == ",":
        layout.append("decimal commas")
    if not written:
        layout.append("no header")
    if skipped := table.header.first_row - bool(written):
        layout.append(f"{count(skipped, unit)} above the table skipped")
    return DataFile(name, ", ".join(layout), table.batches, written)


def _transposed(source: Source) -> DataFile:
    options = source.options
    with warnings.catch_warnings():  # the first line may well be the classes
        warnings.filterwarnings("ignore", "Several columns are named")
        file = _open(replace(source, options=replace(options, header=True)), ())
    if file.is_libsvm:
        raise ValueError(f"{file.name} is a LIBSVM file, not a table. Leave out --transpose.")
    batches = list(file.batches())
    rows = transpose(batches, file.first_line or batches[0].cells.column_names, options.header)
    return DataFile(file.name, f"{file.layout}, transposed", lambda: [rows])


def _folder(name: str, options: ReadOptions) -> DataFile:
    from marginfit.io.data_files.folder.chunks import Folder  # Arrow's datasets are slow to import

    if options.transpose:
        raise ValueError(f"{name} is a folder, and only a file can be read with --transpose.")
    folder = Folder(name, options.decimal)
    return DataFile(name, folder.layout, lambda: (chunk.read() for chunk in folder.chunks))
