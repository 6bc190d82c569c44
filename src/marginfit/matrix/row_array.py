"""An array with one entry per row of X, whose blocks stay on the workers of a cluster.

It answers the few NumPy operations that solvers use, so they run on it unchanged. Operations on
rows only build an expression. A sum over rows evaluates it, in one task per block.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any, Literal, TypeVar, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from marginfit.matrix.cluster import Instruction, Slot, gather, hold

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")

# A deeper expression is stored, so that none grows with the number of steps.
_MAX_DEPTH = 24


class RowArray(NDArrayOperatorsMixin):
    def __init__(
        self,
        lengths: tuple[int, ...],
        trailing: tuple[int, ...],
        *,
        blocks: Sequence[Any] | None = None,
        call: tuple[Callable[..., Any], Sequence[Any]] | None = None,
    ) -> None:
        """Either ``blocks`` that workers hold, or a ``call`` on other row arrays and constants."""
        self.lengths, self._blocks, self._call = lengths, blocks, call
        self.shape = (sum(lengths), *trailing)
        self.ndim, self.size = len(self.shape), int(np.prod(self.shape))
        self._depth: int = (
            1 + max((a._depth for a in _row_arrays(call[1])), default=0) if call else 0
        )
        if self._depth > _MAX_DEPTH:
            self.keep()

    def keep(self) -> RowArray:
        """Have the workers compute the blocks and hold on to them."""
        if self._blocks is None:
            self._blocks, self._call, self._depth = hold(*self._program()), None, 0
        return self

    @property
    def is_kept(self) -> bool:
        return self._blocks is not None

    def collect(self) -> list[Any]:
        """Fetch each block. For expressions that reduce a block to something small."""
        return gather(*self._program())

    def some_blocks(self, chosen: Sequence[int]) -> RowArray:
        lengths = tuple(self.lengths[index] for index in chosen)
        if self._call is None:
            assert self._blocks is not None
            return RowArray(lengths, self.shape[1:], blocks=[self._blocks[i] for i in chosen])
        function, arguments = self._call
        parts = [a.some_blocks(chosen) if isinstance(a, RowArray) else a for a in arguments]
        return RowArray(lengths, self.shape[1:], call=(function, parts))

    def sum(self, axis: int | None = None) -> Any:
        return total(np.sum, self, axis)

    def mean(self) -> Any:
        return self.sum() / self.size

    def min(self) -> Any:
        return np.min(apply(np.min, self).collect())

    def max(self) -> Any:
        return np.max(apply(np.max, self).collect())

    def all(self) -> bool:
        return all(apply(np.all, self).collect())

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        """The first entry, or whole columns."""
        if key == 0:
            return apply(operator.getitem, self.some_blocks([0]), 0).collect()[0]
        assert key[0] == slice(None)
        trailing = np.empty((0, *self.shape[1:]))[key].shape[1:]
        return apply(operator.getitem, self, key, trailing=trailing)

    def __array__(self, *_: Any, **__: Any) -> Any:
        raise TypeError("This needs every row at once, but the rows are spread over Dask blocks.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **_: Any) -> Any:
        """``out`` is ignored: an operator such as += rebinds its name to a new expression."""
        if method != "__call__":
            return NotImplemented
        if ufunc is np.matmul:
            return total(ufunc, *inputs)
        trailing = np.broadcast_shapes(*(array.shape[1:] for array in _row_arrays(inputs)))
        return apply(ufunc, *inputs, trailing=trailing)

    def __array_function__(self, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        if function in (np.vdot, np.count_nonzero):
            return total(function, *arguments)
        if function in (np.where, np.zeros_like, np.ones_like):
            return apply(function, *arguments)
        if function is np.array_equal:
            return all(apply(function, *arguments).collect())
        return NotImplemented

    def _program(self) -> tuple[list[Instruction], list[Sequence[Any]]]:
        """The expression as a list of calls, each shared part once, and the blocks it reads."""
        program: list[Instruction] = []
        inputs: list[Sequence[Any]] = []
        slots: dict[int, Slot] = {}

        def visit(node: RowArray) -> Slot:
            if id(node) not in slots:
                if node._call is None:
                    assert node._blocks is not None
                    program.append(len(inputs))
                    inputs.append(node._blocks)
                else:
                    function, arguments = node._call
                    operands = [visit(a) if isinstance(a, RowArray) else a for a in arguments]
                    program.append((function, operands))
                slots[id(node)] = Slot(len(program) - 1)
            return slots[id(node)]

        visit(self)
        return program, inputs


def apply(
    function: Callable[..., Any], *arguments: Any, trailing: tuple[int, ...] | None = None
) -> RowArray:
    """``function`` on each block. By default its result has the shape of the last row array."""
    # Constants are copied since the call runs later, by when a solver may have changed them.
    operands = [a.copy() if isinstance(a, np.ndarray) else _lifted(a) for a in arguments]
    last = _row_arrays(operands)[-1]
    shape = last.shape[1:] if trailing is None else trailing
    return RowArray(last.lengths, shape, call=(function, operands))


def total(function: Callable[..., Any], *arguments: Any) -> Any:
    """The sum of ``function`` over the blocks, in their order."""
    return sum(apply(function, *arguments).collect())


def each_block(function: Callable[..., Value], *arguments: Any) -> list[Value]:
    """``function`` of each block, where an ordinary array counts as one."""
    if isinstance(arguments[-1], RowArray):
        return apply(function, *arguments).collect()
    return [function(*arguments)]


def kept(array: Value) -> Value:
    """The same rows, stored instead of recomputed."""
    return cast(Value, array.keep()) if isinstance(array, RowArray) else array


def keep_together(arrays: Sequence[RowArray]) -> None:
    """Keep several expressions, computing what they share only once."""
    waiting = [array for array in arrays if not array.is_kept]
    if len(waiting) > 1:
        together = apply(_listed, *waiting).keep()
        for index, array in enumerate(waiting):
            array._call = operator.getitem, [together, index]
    for array in waiting:
        array.keep()


def on_some_blocks(value: Value, chosen: Sequence[int]) -> Value:
    """A dataclass that holds row arrays, such as a loss, on some of their blocks."""
    parts = (getattr(value, field.name) for field in fields(cast(Any, value)))
    return type(value)(*(p.some_blocks(chosen) if isinstance(p, RowArray) else p for p in parts))


def by_rows(*results: Literal["rows", "sum"]) -> Callable[[Function], Function]:
    """Let a function of ordinary arrays run block by block when its last argument is a row array.

    Each of its results is declared as "rows", shaped like that argument, or as a "sum" over them.
    """

    def decorate(function: Function) -> Function:
        @wraps(function)
        def blockwise(*arguments: Any) -> Any:
            if not isinstance(arguments[-1], RowArray):
                return function(*arguments)
            whole = apply(blockwise, *arguments)
            if len(results) == 1:
                return whole if results[0] == "rows" else sum(whole.collect())
            parts = [apply(operator.getitem, whole, index) for index in range(len(results))]
            summed = [part for part, kind in zip(parts, results, strict=True) if kind == "sum"]
            sums = iter(total(_stacked, *summed) if summed else ())
            return tuple(
                next(sums) if kind == "sum" else part
                for part, kind in zip(parts, results, strict=True)
            )

        if hasattr(function, "py_func"):  # workers find a kernel by its name, without a checksum
            blockwise.__qualname__ = function.__name__
        return cast(Function, blockwise)

    return decorate


def _listed(*values: Any) -> tuple[Any, ...]:
    return values


def _stacked(*numbers: float) -> Any:
    return np.array(numbers)


def _row_arrays(values: Sequence[Any]) -> list[RowArray]:
    return [value for value in values if isinstance(value, RowArray)]


def _lifted(value: Any) -> Any:
    """A value that holds row arrays, such as a loss, becomes one such value for each block."""
    if is_dataclass(value) and not isinstance(value, type):
        parts = [_lifted(getattr(value, field.name)) for field in fields(value)]
        if _row_arrays(parts):
            return apply(type(value), *parts)
    return value
