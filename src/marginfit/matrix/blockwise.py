"""Lets one piece of code serve both ordinary arrays and row arrays."""

import operator
from collections.abc import Callable
from functools import wraps
from typing import Any, Literal, TypeVar, cast

import numpy as np

from marginfit.matrix.dask.row_array import RowArray, apply, total

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")


def each_block(function: Callable[..., Value], *arguments: Any) -> list[Value]:
    """``function`` of each block, where an ordinary array counts as one."""
    if isinstance(arguments[-1], RowArray):
        return apply(function, *arguments).collect()
    return [function(*arguments)]


def by_rows(*results: Literal["rows", "sum"]) -> Callable[[Function], Function]:
    """Let a function of ordinary arrays run block by block when its last argument is a row array.

    Each of its results is declared as "rows", shaped like that argument, or as a "sum" over them.
    """

    def decorate(function: Function) -> Function:
        @wraps(function)
        def blockwise(*arguments: Any) -> Any:
            if not isinstance(arguments[-1], RowArray):
                return function(*arguments)
            if results == ("sum",):
                return total(blockwise, *arguments)
            whole = apply(blockwise, *arguments)
            if results == ("rows",):
                return whole
            parts = [apply(operator.getitem, whole, index) for index in range(len(results))]
            summed = [part for part, kind in zip(parts, results, strict=True) if kind == "sum"]
            sums = iter(np.zeros(len(summed)) + total(_stacked, *summed) if summed else ())
            return tuple(
                next(sums) if kind == "sum" else part
                for part, kind in zip(parts, results, strict=True)
            )

        if hasattr(function, "py_func"):  # workers find it by its name, without a checksum
            blockwise.__qualname__ = function.__name__
        return cast(Function, blockwise)

    return decorate


def _stacked(*numbers: float) -> Any:
    return np.array(numbers)
