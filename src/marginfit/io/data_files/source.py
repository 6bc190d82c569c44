"""A user's file as plain bytes on disk, whether it came piped or compressed, and as text."""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, TextIO

import numpy as np
import pyarrow as pa
from xopen import xopen

from marginfit.io.atomic import PathLike
from marginfit.tables.cells.rows import RawRows, count_from_one
from marginfit.tables.messages import warn

STANDARD_INPUT = "-"
_HEAD_BYTES = 2**22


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
class Source:
    """A regular file at ``path``, which the user knows as ``name``."""

    name: str
    path: Path
    options: ReadOptions
    encoding: str = "utf-8"

    def head(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(_HEAD_BYTES)

    def with_encoding(self) -> "Source":
        # Detectors that go by language misread even UTF-8, since a table holds so few words.
        marked = json.detect_encoding(head := self.head())  # by byte-order mark or first zero bytes
        is_wide = marked == "utf-8" and b"\n\0" in head  # and starts with no Latin letter
        encoding = self.options.encoding or ("utf-16-le" if is_wide else marked)
        try:
            with self.path.open(encoding=encoding) as file:
                file.read(0 if self.options.encoding else _HEAD_BYTES)
        except UnicodeError:
            encoding = "cp1252"
            warn(
                f"{self.name} is not UTF-8, so it was read as Western European (cp1252). "
                "If letters look wrong, name its encoding, as in --encoding cp1251."
            )
        return replace(self, encoding=encoding)

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """The file's text, with one kind of line end."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        try:
            with self.path.open(encoding=encoding) as file:
                yield file
        except UnicodeError:
            raise ValueError(
                f"{self.name} is not all {self.encoding} text. "
                "Save it as UTF-8, or name its encoding, as in --encoding cp1250."
            ) from None

    def rows(
        self, tables: Iterable[pa.Table], locate: Callable[[int], str] = count_from_one, **more: Any
    ) -> Iterator[RawRows]:
        """The file's consecutive ``tables`` as numbered rows."""
        start, more = 0, {"decimal": self.options.decimal} | more
        for cells in filter(len, tables):
            yield RawRows(cells, self.name, np.arange(start, start + len(cells)), locate, **more)
            start += len(cells)


def holds_no_rows(name: str) -> ValueError:
    return ValueError(f"{name} holds no rows. Check that it is the one you meant.")


@contextmanager
def open_source(path: PathLike, options: ReadOptions) -> Iterator[Source]:
    """Open a file, a pipe or ``-`` for standard input, and unpack it if it is compressed."""
    with TemporaryDirectory(prefix="marginfit-") as scratch:
        name, stored = os.fspath(path), Path(path)
        if path == STANDARD_INPUT:
            name, stored = "standard input", _copy(sys.stdin.buffer, Path(scratch, "piped"))
        elif not stored.is_file():
            with stored.open("rb") as pipe:
                stored = _copy(pipe, Path(scratch, "piped"))
        with (
            stored.open("rb") as named,
            open(named.fileno(), "rb", closefd=False) as nameless,  # so xopen goes by content
            naming_damage(name, "compressed"),
            xopen(nameless, "rb", threads=0) as stream,
        ):
            stored = stored if stream is nameless else _copy(stream, Path(scratch, "unpacked"))
        yield Source(name, stored, options)


@contextmanager
def naming_damage(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise ValueError(f"{name} is gone, or a worker cannot see it at this path.") from None
    except Exception as error:  # each codec and reader has classes of its own
        if isinstance(error, MemoryError | Warning) or getattr(error, "errno", None):
            raise
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(
            f"{name} is a damaged or truncated {kind} file, or an unusual one: {cause}\n"
            "Copy or save it again."
        ) from None


def _copy(stream: IO[bytes], path: Path) -> Path:
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return path
