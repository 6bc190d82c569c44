"""A user's file as plain bytes on disk, whether it came piped or gzipped, and as text."""

import codecs
import gzip
import os
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TextIO, TypeAlias

import chardet

from marginfit.io.messages import warn

PathLike: TypeAlias = str | os.PathLike[str]

STANDARD_INPUT = "-"
_HEAD_BYTES = 2**22
_GZIP_MAGIC = b"\x1f\x8b"
# A table holds too few words to tell one code page from another, so only one is in the running.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"]
_ENCODING_CURE = "Save it as UTF-8, or name its encoding, as in --encoding cp1250."


@dataclass(frozen=True, slots=True)
class Source:
    """A regular file at ``path``, which the user knows as ``name``."""

    name: str
    path: Path
    scratch: Path
    encoding: str = "utf-8"

    def head(self, size: int = _HEAD_BYTES) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)

    def with_encoding(self, encoding: str | None) -> "Source":
        """The same file, to be read in ``encoding`` or else in the one it seems to have."""
        guess = chardet.detect(self.head(), max_bytes=_HEAD_BYTES, include_encodings=_ENCODINGS)
        # There is no guess for what starts like a binary format, as the header "BMI," does.
        found = codecs.lookup(encoding or guess["encoding"] or "utf-8").name
        if found == "cp1252" and encoding is None:
            warn(
                f"{self.name} is not UTF-8, so it was read as Western European (cp1252). "
                "If letters look wrong, name its encoding, as in --encoding cp1251."
            )
        return replace(self, encoding="utf-8-sig" if found in ("ascii", "utf-8") else found)

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """The file's text, with one kind of line end."""
        try:
            with self.path.open(encoding=self.encoding) as file:
                yield file
        except UnicodeError:
            encoding = self.encoding.removesuffix("-sig")
            raise ValueError(f"{self.name} is not all {encoding} text. {_ENCODING_CURE}") from None

    def spool(self, stream: IO[bytes] | gzip.GzipFile, name: str) -> "Source":
        with (self.scratch / name).open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        return replace(self, path=self.scratch / name)


@contextmanager
def open_source(path: PathLike) -> Iterator[Source]:
    """Open a file, a pipe or ``-`` for standard input, and unpack it if it is gzipped."""
    with TemporaryDirectory(prefix="marginfit-") as scratch:
        source = Source(os.fspath(path), Path(path), Path(scratch))
        if path == STANDARD_INPUT:
            source = replace(source, name="standard input").spool(sys.stdin.buffer, "piped")
        elif not source.path.is_file():
            with source.path.open("rb") as pipe:
                source = source.spool(pipe, "piped")
        if source.head(len(_GZIP_MAGIC)) == _GZIP_MAGIC:
            try:
                with gzip.open(source.path) as packed:
                    source = source.spool(packed, "unpacked")
            except (EOFError, gzip.BadGzipFile, zlib.error):
                raise ValueError(
                    f"{source.name} is a damaged or truncated gzip file. Copy or pack it again."
                ) from None
        yield source
