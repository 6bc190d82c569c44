"""A hint to the processor, for loops that jump between rows in an order it cannot guess."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from marginfit.runtime.arrays import Array


def prefetch(array: Array, index: Any) -> None:
    """Start loading ``array[index]`` into the cache. Outside compiled code it does nothing."""


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        read, keep_close, as_data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        builder.call(hint, [address, read, keep_close, as_data])

    return types.void(array, index), emit


@overload(prefetch, inline="always")
def _compiled_prefetch(array, index):  # type: ignore[no-untyped-def]
    return lambda array, index: _prefetch(array, index)
