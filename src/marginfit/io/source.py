"""A user's file as plain bytes on disk, whether it came piped, gzipped or in another encoding."""

import gzip
import os
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, TypeAlias

import charset_normalizer

PathLike: TypeAlias = str | os.PathLike[str]

STANDARD_INPUT = "-"
_HEAD_BYTES = 2**20
_GZIP_MAGIC = b"\x1f\x8b"
# Left to choose among all code pages, the detector takes Western text for Baltic or Czech.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# The longest stretch that ends between characters in each of those.
_WHOLE_CHARACTERS = re.compile(rb"(?s)(?:....)*..[\0-\x7f]{2}")


@dataclass(frozen=True, slots=True)
class Source:
    """A regular file at ``path``, which the user knows as ``name``."""

    name: str
    path: Path
    scratch: Path
    encoding: str = "utf_8"

    def head(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(_HEAD_BYTES)

    def as_utf8(self, encoding: str | None = None) -> "Source":
        """The same text in UTF-8, with one kind of line end and no byte-order mark."""
        encoding = encoding or self._guess_encoding()
        try:
            with self.path.open(encoding=encoding) as text:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                return replace(self._copy(text, "utf8", encoding="utf_8"), encoding=encoding)
        except UnicodeError:
            raise self._undecodable(f"is not all {encoding} text") from None

    def _guess_encoding(self) -> str:
        head = self.head()
        if len(head) == _HEAD_BYTES and (whole := _WHOLE_CHARACTERS.match(head)):
            head = whole.group()
        match = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=1.0).best()
        if match is None:
            raise self._undecodable("is not text in a common encoding")
        return match.encoding

    def _undecodable(self, cause: str) -> ValueError:
        return ValueError(
            f"{self.name} {cause}. Save it as UTF-8, or name its encoding, as in --encoding cp1250."
        )

    def _copy(self, stream: IO[Any] | gzip.GzipFile, name: str, **text: Any) -> "Source":
        with (self.scratch / name).open("w" if text else "wb", **text) as copy:
            shutil.copyfileobj(stream, copy, _HEAD_BYTES)
        return replace(self, path=self.scratch / name)


@contextmanager
def open_source(path: PathLike) -> Iterator[Source]:
    """Open a file, a pipe or ``-`` for standard input, and unpack it if it is gzipped."""
    with TemporaryDirectory(prefix="marginfit-") as scratch:
        source = Source(os.fspath(path), Path(path), Path(scratch))
        if path == STANDARD_INPUT:
            source = replace(source, name="standard input")._copy(sys.stdin.buffer, "piped")
        elif not source.path.is_file():
            with source.path.open("rb") as pipe:
                source = source._copy(pipe, "piped")
        if source.head().startswith(_GZIP_MAGIC):
            try:
                with gzip.open(source.path) as packed:
                    source = source._copy(packed, "unpacked")
            except (EOFError, gzip.BadGzipFile, zlib.error):
                raise ValueError(
                    f"{source.name} is a damaged or truncated gzip file. Copy or pack it again."
                ) from None
        yield source
