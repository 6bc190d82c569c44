"""The ways in which marginfit compiles a function with Numba."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. Infinities and NaN keep their meaning.
_REORDER_SUMS = {"reassoc", "contract", "nsz"}
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_helper_sources: dict[int, frozenset[str]] = {}


def kernel(function: Function) -> Function:
    """Compile a serial loop that releases the GIL and is cached on disk.

    Numba notices edits to the kernel's own file only. The cache file is named after the
    function, so a checksum of the files of imported helpers goes into that name.
    """
    checksum = sum(_checksum(source) for source in _sources(function))
    function.__qualname__ += f"_{checksum:x}"
    compiled = njit(nogil=True, fastmath=_REORDER_SUMS, **_OPTIONS)(function)
    # Without a writable cache folder each process compiles afresh. With the JIT switched off
    # there is nothing to cache.
    with suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Compile scalar code to be inlined into kernels, with its arithmetic in the order written."""
    return _inlined(function, fastmath={"contract"})


def loop_helper(function: Function) -> Function:
    """Compile a loop to be inlined into kernels. Python cannot call it."""
    return _inlined(function, fastmath=_REORDER_SUMS, no_cpython_wrapper=True)


def _inlined(function: Function, **options: object) -> Function:
    compiled = njit(forceinline=True, **options, **_OPTIONS)(function)
    _helper_sources[id(compiled)] = _sources(function)
    return cast(Function, compiled)


def _sources(function: Callable[..., Any]) -> frozenset[str]:
    imported = (_helper_sources.get(id(value), ()) for value in function.__globals__.values())
    return frozenset([__file__, function.__code__.co_filename]).union(*imported)


@cache
def _checksum(path: str) -> int:
    return zlib.crc32(Path(path).read_bytes())
