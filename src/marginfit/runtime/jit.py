"""The ways in which marginfit compiles a function with Numba. Python can call only the first."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

from marginfit.runtime.cache import DiskCache
from marginfit.runtime.compiler import LeanCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Reordering sums lets loops vectorise. Infinities and NaN keep their meaning.
_REORDER_SUMS = {"reassoc", "contract", "nsz"}
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": LeanCompiler}
# Counting references to arrays slows compiling and every call, so only a function that names one of
# these counts them. Numba refuses any other that makes an array or returns a view. A function that
# returns a new array is for Python to call, as a loop that does not count would never free it.
_ALLOCATORS = {"empty", "zeros"}

# A counter that starts from a bare literal has Numba compile each callee once more for it.
as_variable = cast(Callable[[int], int], np.intp)


def compiled(function: Function, cached_as: Any = None) -> Function:
    """Compile a serial loop that releases the GIL and is cached on disk.

    A function that is made from another one is ``cached_as`` that, and so follows its source.
    """
    dispatcher = _jit(function, nogil=True, fastmath=_REORDER_SUMS)
    with suppress(OSError):  # without readable sources, each process compiles afresh
        dispatcher._cache = DiskCache(cached_as or function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Compile scalar code to be inlined, with its arithmetic in the order written."""
    return _inlined(function, fastmath={"contract"})


def loop_helper(function: Function) -> Function:
    """Compile a loop to be inlined."""
    return _inlined(function, fastmath=_REORDER_SUMS)


def view_helper(function: Function) -> Function:
    """Copy code that returns a view into its callers, so that it counts references if they do."""
    return _inlined(function, inline="always")


def _inlined(function: Function, **options: object) -> Function:
    return cast(Function, _jit(function, forceinline=True, no_cpython_wrapper=True, **options))


def _jit(function: Function, **options: object) -> Any:
    allocates = not _ALLOCATORS.isdisjoint(function.__code__.co_names)
    return njit(_nrt=allocates, **options, **_OPTIONS)(function)
