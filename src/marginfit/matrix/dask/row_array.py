"""An array with one entry per row of X, whose blocks stay on the workers of a cluster.

It answers the few NumPy operations that losses use, so they run on it unchanged. Operations on
rows only build an expression. A sum over rows evaluates it, in one task per block.

An expression is named by a digest of its function and operands. So whatever is known of one, such
as its stored blocks or its sum, serves only the very same expression when it is built again.
"""

from __future__ import annotations

import hashlib
import io
import operator
import pickle
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from marginfit.matrix.dask.cluster import Instruction, Slot, gather, hold

# A deeper expression is stored, so that none grows with the number of steps.
_MAX_DEPTH = 24

_expressions: WeakValueDictionary[bytes, RowArray] = WeakValueDictionary()
_batch_of_sum: WeakValueDictionary[bytes, Batch] = WeakValueDictionary()
_deferred: ContextVar[Batch | None] = ContextVar("deferred", default=None)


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
        self.name, self._is_wanted = uuid4().bytes, False
        self.shape = (sum(lengths), *trailing)
        self.ndim, self.size = len(self.shape), int(np.prod(self.shape))
        self._depth: int = (
            1 + max((a._depth for a in _row_arrays(call[1])), default=0) if call else 0
        )

    def keep(self) -> RowArray:
        """Have the workers compute the blocks and hold on to them."""
        if _deferred.get() is not None:
            return self.keep_when_computed()
        if self._blocks is None:
            self._keep_wanted_parts()
            self._hold()
        return self

    def keep_when_computed(self) -> RowArray:
        """``keep``, at no round trip of its own: as part of the first that needs these rows."""
        self._is_wanted = True
        return self

    @property
    def is_kept(self) -> bool:
        return self._blocks is not None

    def collect(self) -> list[Any]:
        """Fetch each block. For expressions that reduce a block to something small."""
        if self._is_wanted:
            self.keep()
        self._keep_wanted_parts()
        return gather(*self._program())

    def some_blocks(self, chosen: Sequence[int]) -> RowArray:
        lengths = tuple(self.lengths[index] for index in chosen)
        cut: dict[int, RowArray] = {}
        for part in self._parts():
            if part._call is None:
                assert part._blocks is not None
                blocks = [part._blocks[index] for index in chosen]
                cut[id(part)] = RowArray(lengths, part.shape[1:], blocks=blocks)
            else:
                function, arguments = part._call
                operands = [cut[id(a)] if isinstance(a, RowArray) else a for a in arguments]
                cut[id(part)] = RowArray(lengths, part.shape[1:], call=(function, operands))
        return cut[id(self)]

    def every_nth_row(self, n: int) -> RowArray:
        """Counted within each block."""
        lengths = tuple(-(-length // n) for length in self.lengths)
        return RowArray(lengths, self.shape[1:], call=(_every_nth_row, [self, n]))

    def sum(self, axis: int | None = None) -> Any:
        if axis is None or self.ndim == 1:
            return np.float64(total(np.sum, self))
        return np.full(self.shape[1:], total(np.sum, self, axis))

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

    def _hold(self) -> None:
        self._blocks, self._call, self._depth = hold(*self._program()), None, 0

    def _keep_wanted_parts(self) -> None:
        """Compute them in one task with the whole, which is left to pick its result from there."""
        wanted = [part for part in self._parts()[:-1] if part._is_wanted and not part.is_kept]
        if wanted:
            together = RowArray(self.lengths, (), call=(_listed, [self, *wanted]))
            together._hold()
            for index, part in enumerate([self, *wanted]):
                part._call = operator.getitem, [together, index]
            for part in wanted:
                part._hold()

    def _parts(self) -> list[RowArray]:
        """The parts of the expression, each once and after its operands."""
        parts: dict[int, RowArray] = {}

        def visit(part: RowArray) -> None:
            if id(part) not in parts:
                for operand in _row_arrays(part._call[1] if part._call else ()):
                    visit(operand)
                parts[id(part)] = part

        visit(self)
        return list(parts.values())

    def _program(self) -> tuple[list[Instruction], list[Sequence[Any]]]:
        """The expression as a list of calls, each shared part once, and the blocks it reads."""
        program: list[Instruction] = []
        inputs: list[Sequence[Any]] = []
        slots: dict[int, Slot] = {}
        for part in self._parts():
            slots[id(part)] = Slot(len(program))
            if part._call is None:
                assert part._blocks is not None
                program.append(len(inputs))
                inputs.append(part._blocks)
            else:
                function, arguments = part._call
                operands = [slots[id(a)] if isinstance(a, RowArray) else a for a in arguments]
                program.append((function, operands))
        return program, inputs


class Batch:
    """Sums over rows that are all taken in one round trip, when the first is asked for."""

    def __init__(self) -> None:
        self._waiting: dict[bytes, RowArray] = {}
        self._sums: dict[bytes, Any] = {}
        self._kept: list[RowArray] = []  # so that they can still be found by name

    def add(self, terms: RowArray) -> None:
        known = _batch_of_sum.get(terms.name)
        if known is not None and terms.name in known._sums:
            self._sums[terms.name] = known._sums[terms.name]
        else:
            self._waiting[terms.name] = terms
        _batch_of_sum[terms.name] = self

    def sum_of(self, terms: RowArray) -> Any:
        if terms.name not in self._sums:
            together = RowArray(terms.lengths, (), call=(_listed, list(self._waiting.values())))
            self._kept = [part for part in together._parts() if part._is_wanted]
            sums = map(sum, zip(*together.collect(), strict=True))
            self._sums.update(zip(self._waiting, sums, strict=True))
            self._waiting = {}
        return self._sums[terms.name] + 0  # a copy


@contextmanager
def deferred_sums() -> Iterator[Batch]:
    """Note the sums that some code asks for, and give it NaN for each.

    For as long as the batch is referred to, the same sums share one round trip.
    """
    token = _deferred.set(batch := Batch())
    try:
        yield batch
    finally:
        _deferred.reset(token)


def apply(
    function: Callable[..., Any], *arguments: Any, trailing: tuple[int, ...] | None = None
) -> RowArray:
    """``function`` on each block. By default its result has the shape of the last row array."""
    # Constants are copied since the call runs later, by when a solver may have changed them.
    operands = [a.copy() if isinstance(a, np.ndarray) else _lifted(a) for a in arguments]
    last = _row_arrays(operands)[-1]
    shape = last.shape[1:] if trailing is None else trailing
    named = [(a.name,) if isinstance(a, RowArray) else a for a in operands]
    name = hashlib.sha256(_pickled((function, named, shape))).digest()
    if (expression := _expressions.get(name)) is None:
        expression = _expressions[name] = RowArray(last.lengths, shape, call=(function, operands))
        expression.name = name
    return expression.keep() if expression._depth > _MAX_DEPTH else expression


def total(function: Callable[..., Any], *arguments: Any) -> Any:
    """The sum of ``function`` over the blocks, in their order."""
    terms = apply(function, *arguments)
    if (batch := _deferred.get()) is not None:
        batch.add(terms)
        return np.float64(np.nan)
    batch = _batch_of_sum.get(terms.name)
    return sum(terms.collect()) if batch is None else batch.sum_of(terms)


def _pickled(value: Any) -> bytes:
    """Equal values give equal bytes, whichever of their parts are one object."""
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream)
    pickler.fast = True
    pickler.dump(value)
    return stream.getvalue()


def _listed(*values: Any) -> tuple[Any, ...]:
    return values


def _every_nth_row(block: Any, n: int) -> Any:
    return block[::n].copy()


def _row_arrays(values: Sequence[Any]) -> list[RowArray]:
    return [value for value in values if isinstance(value, RowArray)]


def _lifted(value: Any) -> Any:
    """A value that holds row arrays, such as a loss, becomes one such value for each block."""
    if is_dataclass(value) and not isinstance(value, type):
        parts = [_lifted(getattr(value, field.name)) for field in fields(value)]
        if _row_arrays(parts):
            return apply(type(value), *parts)
    return value
