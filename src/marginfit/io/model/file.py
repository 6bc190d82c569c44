"""The model file: a zip archive of one JSON document and NumPy arrays, with no code in it."""

import json
import math
import os
import zipfile
import zlib
from functools import cache
from importlib.metadata import version
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from marginfit.io.atomic import PathLike, replacing
from marginfit.io.model.values import Packer, UnknownTypeError, unpack
from marginfit.runtime.arrays import Array
from marginfit.runtime.collector import collector_paused
from marginfit.tables import limits
from marginfit.tables.messages import quote

FORMAT = "marginfit model"
VERSION = 3
_MANIFEST = "model.json"
_MOST_COMPRESSION = 1032  # that of deflate, should someone have packed the archive again
_FOREIGN = "is not a marginfit model file. Make one with 'marginfit fit -o' or marginfit.save."
# What zipfile, json, NumPy and a class's constructor raise when given nonsense.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class _RefusalError(Exception):
    """A file that is not damaged, and still cannot be opened."""


def save(model: Any, path: PathLike) -> None:
    """Write a marginfit estimator, or a model that `load` returned, to a file.

    The file holds data only, and later releases will open it. An older file at ``path`` stays
    whole until the new one is complete. A model that holds a function, such as a callable
    kernel, raises a ``TypeError``.
    """
    packer = Packer()
    if isinstance(model, str | os.PathLike):
        raise TypeError("The model comes first: save(model, path).")
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": version("marginfit"),
        "model": packer.pack(model),
    }
    manifest = json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(_MANIFEST), manifest)
        for number, array in enumerate(packer.arrays):
            with archive.open(_member(_array_name(number)), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
        if excess := _excess(archive):
            raise ValueError(f"The model {excess}, so it was not saved.")


def load(path: PathLike) -> Any:
    """Read a file written by `save` or by ``marginfit fit``. Nothing in it is ever run.

    A truncated, damaged, foreign or newer file raises a ``ValueError`` that says which it is.
    """
    name = os.fspath(path)
    with open(path, "rb") as file, collector_paused():  # the model's classes are being imported
        starts_like_zip = b"PK".startswith(file.read(2))
        try:
            return _read(file)
        except _RefusalError as refusal:
            raise ValueError(f"{name} {refusal}") from None
        except _DAMAGE as error:
            if starts_like_zip:
                raise ValueError(
                    f"{name} is a truncated or damaged model file. Copy it again, or fit again."
                ) from error
            raise ValueError(f"{name} {_FOREIGN}") from None


def _read(file: IO[bytes]) -> Any:
    with zipfile.ZipFile(file) as archive:
        if _MANIFEST not in archive.namelist():
            raise _RefusalError(_FOREIGN)
        if excess := _excess(archive):
            raise _RefusalError(f"{excess}. It was not written by marginfit.")
        document = json.loads(archive.read(_MANIFEST))
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise _RefusalError(_FOREIGN)
        upgrade = f"Upgrade marginfit to {quote(document.get('written_by'))}, which wrote it."
        if document["version"] > VERSION:
            raise _RefusalError(
                f"has format version {document['version']}, and this marginfit reads up to "
                f"version {VERSION}. {upgrade}"
            )

        @cache
        def array(number: int) -> Array:
            return _read_array(archive, _array_name(number), os.fstat(file.fileno()).st_size)

        try:
            return unpack(document["model"], array)
        except UnknownTypeError as unknown:
            raise _RefusalError(f"holds a {quote(unknown)}, which is unknown. {upgrade}") from None


def _read_array(archive: zipfile.ZipFile, name: str, archive_bytes: int) -> Array:
    """The stated size is checked first, so that a ``MemoryError`` is never a sign of damage."""
    stated = archive.getinfo(name).file_size
    with archive.open(name) as member:
        is_first_version = npy.read_magic(member) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(member)
        size = member.tell() + math.prod(shape) * dtype.itemsize
        if size != stated or size > _MOST_COMPRESSION * archive_bytes:
            raise ValueError("an array's size is not that of its member")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)  # reaching the end checks the CRC


def _excess(archive: zipfile.ZipFile) -> str:
    """Which limit the archive's unpacked size passes, if any. zipfile never unpacks more."""
    whole = sum(member.file_size for member in archive.infolist())
    manifest = archive.getinfo(_MANIFEST).file_size
    for size, limit in ((whole, limits.MODEL_BYTES), (manifest, limits.MANIFEST_BYTES)):
        if size > limit:
            return f"unpacks to {size / 2**20:,.0f} MiB, past the limit of {limit / 2**20:,.0f} MiB"
    return ""


def _array_name(number: int) -> str:
    return f"arrays/{number}.npy"


def _member(name: str) -> zipfile.ZipInfo:
    """With ZipInfo's fixed date, the same model gives the same bytes."""
    member = zipfile.ZipInfo(name)
    member.compress_type = zipfile.ZIP_DEFLATED if name == _MANIFEST else zipfile.ZIP_STORED
    member.external_attr = 0o644 << 16
    return member
