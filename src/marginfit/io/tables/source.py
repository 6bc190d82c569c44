"""A user's file as plain bytes on disk, whether it came piped or compressed, and as text."""

import codecs
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TextIO

import charset_normalizer
from xopen import xopen

from marginfit.io.atomic import PathLike
from marginfit.tables.messages import warn

STANDARD_INPUT = "-"
_HEAD_BYTES = 2**22
# A table holds too few words to tell one code page from another, so only one is in the running,
# and of the encodings that fit, the earliest here is taken.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "utf_16_le"]
# A table of symbols scores far above the library's default. UTF-16 read bytewise scores 4.
_TOLERATED_MESS = 3.0
_NOT_ASCII = bytes(range(128, 256))
_ENCODING_CURE = "Save it as UTF-8, or name its encoding, as in --encoding cp1250."


@dataclass(frozen=True, slots=True)
class Source:
    """A regular file at ``path``, which the user knows as ``name``."""

    name: str
    path: Path
    scratch: Path
    encoding: str = "utf-8"

    def head(self) -> bytes:
        with self.path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            # The cut must not leave half a character.
            return head.rstrip(_NOT_ASCII).ljust(len(head)) if file.read(1) else head

    def with_encoding(self, encoding: str | None) -> "Source":
        """The same file, to be read in ``encoding`` or else in the one it seems to have."""
        matches = charset_normalizer.from_bytes(
            head := self.head(),
            threshold=_TOLERATED_MESS,
            cp_isolation=_ENCODINGS if b"\0" in head else _ENCODINGS[:-1],
            preemptive_behaviour=False,
        )
        guess = min((match.encoding for match in matches), key=_ENCODINGS.index, default="utf_8")
        found = codecs.lookup(encoding or guess).name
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

    def spool(self, stream: IO[bytes], name: str) -> "Source":
        with (self.scratch / name).open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        return replace(self, path=self.scratch / name)


@contextmanager
def open_source(path: PathLike) -> Iterator[Source]:
    """Open a file, a pipe or ``-`` for standard input, and unpack it if it is compressed."""
    with TemporaryDirectory(prefix="marginfit-") as scratch:
        source = Source(os.fspath(path), Path(path), Path(scratch))
        if path == STANDARD_INPUT:
            source = replace(source, name="standard input").spool(sys.stdin.buffer, "piped")
        elif not source.path.is_file():
            with source.path.open("rb") as pipe:
                source = source.spool(pipe, "piped")
        yield _unpacked(source)


def _unpacked(source: Source) -> Source:
    # Given a file with no name, xopen goes by its content.
    with source.path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as file:
        try:
            with xopen(file, "rb", threads=0) as stream:
                return source if stream is file else source.spool(stream, "unpacked")
        except Exception as error:  # each codec has a class of its own
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            raise ValueError(
                f"{source.name} is a damaged or truncated compressed file. Copy or pack it again."
            ) from None
