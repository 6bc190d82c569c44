"""BLAS is held to one thread wherever a fit works: its idle threads spin and starve ours.

Some builds have one limit for the process, and others one for each thread that calls them.
"""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


class _ProcessLimit:
    """Set by the first fit to start, and restored by the last to end."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._before: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._before = _limit(_libraries(per_thread=False))
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                _set_threads(_libraries(per_thread=False), self._before)


_process_limit = _ProcessLimit()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread in the calling thread, and put every limit back afterwards."""
    with _process_limit:
        before = limit_this_thread()
        try:
            yield
        finally:
            _set_threads(_libraries(per_thread=True), before)


def limit_this_thread() -> list[int]:
    """Set the limits that belong to the calling thread, and return what they were."""
    return _limit(_libraries(per_thread=True))


@cache
def _libraries(*, per_thread: bool) -> list[Any]:
    return [library for library in _loaded() if _is_per_thread(library) == per_thread]


@cache
def _loaded() -> Any:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _is_per_thread(library: Any) -> bool:
    if library.internal_api == "openblas":
        # Microsoft's OpenMP has one limit for the process.
        return bool(library.threading_layer == "openmp") and sys.platform != "win32"
    return bool(library.internal_api == "mkl")


def _limit(libraries: Sequence[Any]) -> list[int]:
    before = [library.num_threads for library in libraries]
    _set_threads(libraries, [1] * len(before))
    return before


def _set_threads(libraries: Sequence[Any], counts: list[int]) -> None:
    for library, count in zip(libraries, counts, strict=True):
        library.set_num_threads(count)
        # From 3.8, threadpoolctl ignores every thread but the one that set a limit, until it lets
        # go. The last fit to end, which restores the limit, need not be on the first one's thread.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


def forget_holders() -> None:
    """A forked process has none of its parent's fits."""
    global _process_limit
    _process_limit = _ProcessLimit()
