"""Compiled code on disk. Whatever is stale, damaged or cannot be written is compiled again."""

import hashlib
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps

_PACKAGE = Path(__file__).parent.parent
_IMPORT = re.compile(r"^ *(?:from|import) (marginfit[\w.]*)(?: import (\([^)]*\)|.*))?", re.M)
_DIGEST_SIZE = hashlib.sha256().digest_size
_NOTICE = (
    "marginfit is compiling its loops for this kind of problem. That happens once, as the result "
    "is kept on disk; `marginfit compile` does it ahead of time."
)


class DiskCache(NullCache):  # type: ignore[misc]
    """Numba chooses the folder and serialises the code.

    Its own files will not do: they follow edits to the function's own module only, and they
    carry no checksum, so that damaged machine code would be run.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._source = function, Path(function.__code__.co_filename)
        self._fingerprint = _fingerprint(self._source)  # now, before an upgrade changes the files

    @cached_property
    def _store(self) -> Any:
        """Opened at the first call, as most loops are never called. None if nothing is writable."""
        with suppress(RuntimeError, OSError):
            store = FunctionCache(self._function)
            stem = f"{self._source.stem}.{self._function.__name__}.{sys.implementation.cache_tag}"
            store._cache_file = _Files(Path(store.cache_path, stem), self._fingerprint)
            return store

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        if self._store is None:
            return None
        if (code := self._store.load_overload(sig, target_context)) is None:
            _announce_compilation()
        return code

    def save_overload(self, sig: Any, data: Any) -> None:
        if self._store is not None:
            with suppress(OSError):  # the disk is full, or the folder is no longer writable
                self._store.save_overload(sig, data)


@cache
def _announce_compilation() -> None:
    """Tell a user at a terminal or in a notebook, once, why the fit pauses."""
    if "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty()):
        print(_NOTICE, file=sys.stderr, flush=True)


class _Files:
    """One file for each signature, headed by a digest of its contents and of their sources."""

    def __init__(self, stem: Path, fingerprint: bytes) -> None:
        self._stem, self._fingerprint = stem, fingerprint

    def load(self, key: Any) -> Any:
        try:
            stored = self._path(key).read_bytes()
        except OSError:
            return None
        if stored[:_DIGEST_SIZE] != self._digest(contents := stored[_DIGEST_SIZE:]):
            return None
        stored_key, code = pickle.loads(contents)
        return code if stored_key == key else None

    def save(self, key: Any, code: Any) -> None:
        contents, path = dumps((key, code)), self._path(key)
        scratch = path.with_name(uuid.uuid4().hex)
        try:
            scratch.write_bytes(self._digest(contents) + contents)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        return Path(f"{self._stem}.{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}.nbc")

    def _digest(self, contents: bytes) -> bytes:
        return hashlib.sha256(self._fingerprint + contents).digest()


@cache
def _fingerprint(source: Path) -> bytes:
    """Of Numba's version, a module, and all of marginfit that it imports, directly or not.

    Compiled code holds copies of the helpers, constants and tuple layouts that it uses.
    """
    sources, seen, digest = [source], {source}, hashlib.sha256(numba.__version__.encode())
    for each in sources:
        checksum, imported = _read(each)
        digest.update(checksum)
        sources += [path for path in imported if path not in seen]
        seen.update(imported)
    return digest.digest()


@cache
def _read(source: Path) -> tuple[bytes, list[Path]]:
    """A file's checksum, and the files that it imports."""
    contents, names = source.read_bytes(), []
    for module, members in _IMPORT.findall(contents.decode()):
        names += [module, *(f"{module}.{member}" for member in re.findall(r"\w+", members))]
    imported = filter(None, map(_modules().get, dict.fromkeys(names)))
    return hashlib.sha256(contents).digest(), list(imported)


@cache
def _modules() -> dict[str, Path]:
    def name(path: Path) -> str:
        parts = path.parts[len(_PACKAGE.parts) - 1 :]
        return ".".join(parts).removesuffix(".py").removesuffix(".__init__")

    # The private modules at the top only say where names are, which compiled code does not hold.
    paths = set(_PACKAGE.rglob("*.py")) - set(_PACKAGE.glob("_*.py"))
    return {name(path): path for path in paths}
