"""The ways in which marginfit compiles a function with Numba."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

from marginfit.runtime.cache import DiskCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. Infinities and NaN keep their meaning.
_REORDER_SUMS = {"reassoc", "contract", "nsz"}
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

# A counter that starts from a bare literal has Numba compile each callee once more for it.
as_variable = cast(Callable[[int], int], np.intp)


def compiled(function: Function, cached_as: Any = None) -> Function:
    """Compile a serial loop that releases the GIL and is cached on disk.

    A function that is made from another one is ``cached_as`` that, and so follows its source.
    """
    dispatcher = njit(nogil=True, fastmath=_REORDER_SUMS, **_OPTIONS)(function)
    # Without a writable folder or readable sources, each process compiles afresh.
    with suppress(RuntimeError, OSError):
        dispatcher._cache = DiskCache(cached_as or function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile scalar code to be inlined, with its arithmetic in the order written."""
    return _inlined(function, fastmath={"contract"})


def loop_helper(function: Function) -> Function:
    """Compile a loop to be inlined. Python cannot call it."""
    return _inlined(function, fastmath=_REORDER_SUMS, no_cpython_wrapper=True)


def _inlined(function: Function, **options: object) -> Function:
    return cast(Function, njit(forceinline=True, **options, **_OPTIONS)(function))
