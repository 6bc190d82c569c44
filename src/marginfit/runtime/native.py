"""What compiled code needs to work with other threads, and Numba lacks.

Atomic operations are on one entry of an int64 vector, and are sequentially consistent.
"""

import ctypes
import sys
from functools import reduce
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from marginfit.runtime.arrays import Indices

_WORD, _DOUBLE = ir.IntType(64), ir.DoubleType()
# A part of a loop takes the address of its arguments, its number, and the number of parts. It gives
# two results, and whether it failed.
_OUTCOME = ir.LiteralStructType([_DOUBLE, _DOUBLE, cgutils.bool_t])
_PART = ir.FunctionType(_OUTCOME, [_WORD] * 3)

if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield
binding.add_symbol("marginfit_yield", ctypes.cast(_yield, ctypes.c_void_p).value)
yield_processor = types.ExternalFunction("marginfit_yield", types.intc())

# Python's own locks, which work on every system and without the GIL.
new_lock = types.ExternalFunction("PyThread_allocate_lock", types.intp())
acquire = types.ExternalFunction("PyThread_acquire_lock", types.intc(types.intp, types.intc))
release = types.ExternalFunction("PyThread_release_lock", types.void(types.intp))


def _atomic(vector: Any, operands: int, operation: Any) -> Any:
    signature = types.int64(vector, types.intp, *[types.int64] * operands)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(vector)(context, builder, arguments[0]).data
        return operation(builder, builder.gep(data, [arguments[1]]), *arguments[2:])

    return signature, emit


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, vector: Any, index: Any) -> Any:
    return _atomic(vector, 0, lambda builder, at: builder.load_atomic(at, "seq_cst", 8))


@intrinsic  # type: ignore[untyped-decorator]
def exchange(_: Any, vector: Any, index: Any, new: Any) -> Any:
    """Store a value, and return the one before."""
    return _atomic(vector, 1, lambda builder, *given: builder.atomic_rmw("xchg", *given, "seq_cst"))


@intrinsic  # type: ignore[untyped-decorator]
def compare_exchange(_: Any, vector: Any, index: Any, expected: Any, new: Any) -> Any:
    """Store a value if the one before is as expected, and return that one in any case."""

    def operation(builder: Any, *given: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(*given, "seq_cst"), 0)

    return _atomic(vector, 2, operation)


@intrinsic  # type: ignore[untyped-decorator]
def fetch_add(_: Any, vector: Any, index: Any, amount: Any) -> Any:
    """Add to a value, and return the one before."""
    return _atomic(vector, 1, lambda builder, *given: builder.atomic_rmw("add", *given, "seq_cst"))


def next_task(counter: Indices) -> int:
    """``counter[0]``, which then rises by 1. Threads that share it never get the same number."""
    counter[0] += 1
    return int(counter[0]) - 1


@overload(next_task)
def _compiled_next_task(counter):  # type: ignore[no-untyped-def]
    return lambda counter: fetch_add(counter, 0, 1)


@intrinsic  # type: ignore[untyped-decorator]
def call_part(_: Any, function: Any, arguments: Any, part: Any, parts: Any) -> Any:
    """Run one part of a loop, given the two addresses from ``closure_of``."""
    signature = types.Tuple([types.float64, types.float64, types.boolean])(*[types.int64] * 4)

    def emit(context: Any, builder: Any, _: Any, given: Any) -> Any:
        return builder.call(builder.inttoptr(given[0], _PART.as_pointer()), given[1:])

    return signature, emit


def closure_of(loop: Any, *, by_rows: bool) -> Any:
    """An intrinsic that takes the loop's arguments, and gives two addresses for ``call_part``.

    They are good until its caller returns, and do not defeat the disk cache. A part calls the loop
    with its number and the number of parts or, ``by_rows``, with its stripe of each array.
    """

    @intrinsic  # type: ignore[untyped-decorator]
    def closure(typing: Any, arguments: Any) -> Any:
        numbers = () if by_rows else (types.int64, types.int64)
        call = types.Dispatcher(loop).get_call_type(typing, (*numbers, *arguments), {})

        def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
            stored = cgutils.alloca_once_value(builder, *given)
            function = ir.Function(builder.module, _PART, builder.module.get_unique_name("part"))
            function.linkage = "internal"
            _emit_part(context, function, loop.overloads[call.args], arguments, by_rows)
            addresses = [builder.ptrtoint(each, _WORD) for each in (function, stored)]
            return context.make_tuple(builder, signature.return_type, addresses)

        return types.UniTuple(types.int64, 2)(arguments), emit

    return closure


def _emit_part(context: Any, function: Any, loop: Any, arguments: Any, by_rows: bool) -> None:
    builder = ir.IRBuilder(function.append_basic_block())
    address, *numbers = function.args
    stored = builder.load(builder.inttoptr(address, context.get_value_type(arguments).as_pointer()))
    values = [] if by_rows else list(numbers)
    for kind, value in zip(arguments, cgutils.unpack_tuple(builder, stored), strict=True):
        is_cut = by_rows and isinstance(kind, types.Array)
        own = _stripe(context, builder, kind, value, *numbers) if is_cut else value
        values.append(context.cast(builder, own, kind, loop.signature.args[len(values)]))
    context.add_linking_libs([loop.library])
    status, result = context.call_internal_no_propagate(
        builder, loop.fndesc, loop.signature, values
    )
    results = [_DOUBLE(0.0), _DOUBLE(0.0)]
    if isinstance(kind := loop.signature.return_type, types.BaseTuple):
        pair = context.cast(builder, result, kind, types.UniTuple(types.float64, 2))
        results = cgutils.unpack_tuple(builder, pair)
    elif kind is not types.none:
        results[0] = context.cast(builder, result, kind, types.float64)
    builder.ret(cgutils.make_anonymous_struct(builder, [*results, status.is_error]))


def _stripe(context: Any, builder: Any, kind: Any, value: Any, part: Any, parts: Any) -> Any:
    """``array[len(array) * part // parts : len(array) * (part + 1) // parts]``."""
    assert kind.layout != "F", "a stripe of rows would not be contiguous"
    array = context.make_array(kind)(context, builder, value)
    length, *widths = cgutils.unpack_tuple(builder, array.shape)
    ends = part, builder.add(part, _WORD(1))
    start, stop = (builder.sdiv(builder.mul(length, end), parts) for end in ends)
    skipped = builder.mul(start, builder.extract_value(array.strides, 0))
    array.data = cgutils.pointer_add(builder, array.data, skipped)
    shape = [builder.sub(stop, start), *widths]
    array.shape, array.nitems = cgutils.pack_array(builder, shape), reduce(builder.mul, shape)
    return array._getvalue()
