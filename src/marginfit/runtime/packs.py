"""Packs: 256 bytes of floats that compiled code handles as one value, in vector registers.

Numba's vectoriser neither keeps a block of sums in registers nor finds an arg-max, and the
kernel machines spend their time on both. A pack is an LLVM vector, which LLVM splits into the
registers of whatever processor it runs on. Packs add, subtract, multiply and divide with each
other and with numbers.

Each operation is written twice: in NumPy, which says what it means and runs when the JIT is
switched off, and as the instructions that it compiles to. Offsets count the entries of a
C-ordered array of any shape, and are not checked.
"""

import ctypes
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable

from marginfit.runtime.arrays import Array
from marginfit.runtime.jit import helper

Pack: TypeAlias = Any

_BYTES = 256
_CACHE_LINE = 64
MOST_LANES = _BYTES // 4
PACKS_IN_REGISTERS = 8 if "+avx512f" in get_host_cpu_features() else 2
# ``tag`` gives up this many values of the last bits of a float to hold its position.
MOST_TAGS = 4096

# 2ˣ on [−½, ½] to the precision of each type, lowest power first.
_EXP2_SERIES = {
    32: np.polynomial.Chebyshev.interpolate(np.exp2, 5, (-0.5, 0.5))
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist(),
    64: [math.log(2.0) ** k / math.factorial(k) for k in range(13)],
}
_MANTISSA_BITS = {32: 23, 64: 52}
# Halving stops here, so that products of the result do not become slow subnormal numbers.
_MOST_HALVINGS = {32: 60.0, 64: 500.0}


def whole_packs(length: int) -> int:
    """The length, rounded up to a whole number of packs of either type."""
    return -(-length // MOST_LANES) * MOST_LANES


def aligned(rows: int, columns: int, dtype: np.dtype[Any]) -> Array:
    """An empty matrix that starts on a cache line, so that no register straddles two."""
    size = rows * columns * dtype.itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory.data))  # ``.ctypes`` is slower
    return np.ndarray((rows, columns), dtype, memory, -address % _CACHE_LINE)


def lanes(array: Array) -> int:
    """How many entries of this array make a pack."""
    return _BYTES // array.itemsize


def load(array: Array, offset: int) -> Pack:
    return array.ravel()[offset : offset + lanes(array)].copy()


def spread(array: Array, offset: int) -> Pack:
    """One entry in every lane."""
    return np.full(lanes(array), array.ravel()[offset])


def filled(array: Array, number: float) -> Pack:
    """A number in every lane, in the type of the array."""
    return np.full(lanes(array), number, array.dtype)


def store(array: Array, offset: int, pack: Pack) -> None:
    array.ravel()[offset : offset + len(pack)] = pack


def add_into(sums: Array, offset: int, pack: Pack) -> None:
    """Add a pack of either type to float64 sums."""
    sums[offset : offset + len(pack)] += pack


def larger(pack: Pack, other: Pack | float) -> Pack:
    return np.maximum(pack, other)


def largest(pack: Pack) -> float:
    return float(pack.max())


def summed(pack: Pack) -> float:
    """Added in pairs, in the pack's own type."""
    return float(pack.sum())


def halved(pack: Pack) -> Pack:
    """2⁻ˣ for x ≥ 0, to two units in the last place."""
    return np.exp2(-np.minimum(pack, _MOST_HALVINGS[8 * pack.itemsize]))


def tag(pack: Pack, offset: int) -> Pack:
    """Finite numbers with their positions in their last bits, so that a maximum finds both."""
    bits = pack.view(f"i{pack.itemsize}")
    return (bits & -MOST_TAGS | offset + np.arange(len(pack), dtype=bits.dtype)).view(pack.dtype)


def _tag_of_largest(pack: Pack) -> int:
    return int(pack.max().view(f"i{pack.itemsize}")) % MOST_TAGS


@helper
def winner(tagged: Pack) -> int:
    """The position of the largest of some tagged numbers."""
    return _tag_of_largest(tagged)


@helper
def raised(pack: Pack, degree: int) -> Pack:
    """A power with a whole exponent of at least 1."""
    result = pack
    for _ in range(degree - 1):
        result = result * pack
    return result


class _PackType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Pack({dtype})")


@register_model(_PackType)
class _PackModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pack: _PackType) -> None:
        entry = manager.lookup(pack.dtype).get_value_type()
        super().__init__(manager, pack, ir.VectorType(entry, 8 * _BYTES // pack.dtype.bitwidth))


class _Emitter:
    """Writes the instructions of one operation on packs of one type."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder = context, builder
        self.types, self.values = signature.args, arguments
        packs = [given for given in self.types if isinstance(given, _PackType)]
        self.dtype = (packs or self.types)[0].dtype
        self.bits = self.dtype.bitwidth
        self.floats = context.get_value_type(_PackType(self.dtype))
        self.integers = ir.VectorType(ir.IntType(self.bits), self.floats.count)

    def constant(self, number: float) -> Any:
        vector = self.integers if isinstance(number, int) else self.floats
        return ir.Constant(vector, [number] * vector.count)

    def shuffle(self, vector: Any, order: list[int]) -> Any:
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
        return self.builder.shuffle_vector(vector, vector, mask)

    def repeat(self, number: Any) -> Any:
        vector = ir.Constant(ir.VectorType(number.type, self.floats.count), ir.Undefined)
        first = self.builder.insert_element(vector, number, ir.IntType(32)(0))
        return self.shuffle(first, [0] * self.floats.count)

    def argument(self, index: int, wanted: Any) -> Any:
        return self.context.cast(self.builder, self.values[index], self.types[index], wanted)

    def pack(self, index: int) -> Any:
        """An argument as a pack, also if it is a number."""
        if isinstance(self.types[index], _PackType):
            return self.values[index]
        return self.repeat(self.argument(index, self.dtype))

    def address(self, of: Any) -> Any:
        """The place that the first two arguments name."""
        array = self.context.make_array(self.types[0])(self.context, self.builder, self.values[0])
        entry = self.builder.gep(array.data, [self.argument(1, types.intp)], inbounds=True)
        return self.builder.bitcast(entry, of.as_pointer())

    def compute(self, instruction: str, left: Any, right: Any) -> Any:
        # Products may fuse with sums. Nothing is reordered, which would undo the rounding trick.
        return getattr(self.builder, instruction)(left, right, flags=["contract"])

    def pick(self, comparison: str, left: Any, right: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(comparison, left, right), left, right)

    def fold(self, combine: Callable[[Any, Any], Any]) -> Any:
        vector = self.values[0]
        while (half := vector.type.count // 2) > 0:
            parts = (self.shuffle(vector, [*range(start, start + half)]) for start in (0, half))
            vector = combine(*parts)
        return self.builder.extract_element(vector, ir.IntType(32)(0))

    def largest(self) -> Any:
        return self.fold(partial(self.pick, ">"))

    def summed(self) -> Any:
        return self.builder.fpext(self.fold(partial(self.compute, "fadd")), ir.DoubleType())

    def magnitude(self) -> Any:
        bits = self.builder.bitcast(self.values[0], self.integers)
        unsigned = self.builder.and_(bits, self.constant(2 ** (self.bits - 1) - 1))
        return self.builder.bitcast(unsigned, self.floats)

    def add_into(self) -> None:
        wide = ir.VectorType(ir.DoubleType(), self.floats.count)
        place, pack = self.address(wide), self.builder.fpext(self.values[2], wide)
        self.builder.store(self.compute("fadd", self.builder.load(place, align=1), pack), place, 1)

    def halved(self) -> Any:
        builder, mantissa = self.builder, _MANTISSA_BITS[self.bits]
        x = self.pick("<", self.values[0], self.constant(_MOST_HALVINGS[self.bits]))
        # Subtracting from this number rounds −x to an integer, and leaves it in the last bits.
        rounder = self.constant(1.5 * 2.0**mantissa)
        octave = self.compute("fsub", rounder, x)
        rest = self.compute("fsub", self.compute("fsub", rounder, octave), x)
        total, *lower_terms = map(self.constant, reversed(_EXP2_SERIES[self.bits]))
        for term in lower_terms:
            total = self.compute("fadd", self.compute("fmul", total, rest), term)
        exponent = builder.shl(builder.bitcast(octave, self.integers), self.constant(mantissa))
        bits = builder.add(builder.bitcast(total, self.integers), exponent)
        return builder.bitcast(bits, self.floats)

    def tag(self) -> Any:
        builder = self.builder
        offset = self.repeat(self.argument(1, types.Integer.from_bitwidth(self.bits)))
        positions = builder.add(offset, ir.Constant(self.integers, [*range(self.floats.count)]))
        bits = builder.bitcast(self.values[0], self.integers)
        kept = builder.and_(bits, self.constant(-MOST_TAGS))
        return builder.bitcast(builder.or_(kept, positions), self.floats)

    def tag_of_largest(self) -> Any:
        bits = self.builder.bitcast(self.largest(), self.integers.element)
        return self.builder.trunc(self.builder.and_(bits, bits.type(MOST_TAGS - 1)), ir.IntType(32))


def _compile(
    function: Any, takes: tuple[Any, ...], returns: Any, emit: Callable[[_Emitter], Any]
) -> None:
    """Teach Numba one operation. ``returns=None`` means a pack like the first argument."""

    def result(*given: Any) -> Any:
        if all(map(isinstance, given, takes)):
            return _PackType(given[0].dtype) if returns is None else returns
        return None

    typers = (lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c))
    type_callable(function)(lambda _: typers[len(takes) - 1])

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = emit(_Emitter(context, builder, signature, arguments))
        return context.get_dummy_value() if returns is types.none else value

    lower_builtin(function, *takes)(lower)


def _arithmetic(instruction: str) -> Callable[[_Emitter], Any]:
    return lambda e: e.compute(instruction, e.pack(0), e.pack(1))


_PLACE = (types.Array, types.Integer)
_compile(lanes, (types.Array,), types.intp, lambda e: cgutils.intp_t(e.floats.count))
_compile(load, _PLACE, None, lambda e: e.builder.load(e.address(e.floats), align=1))
_compile(spread, _PLACE, None, lambda e: e.repeat(e.builder.load(e.address(e.floats.element))))
_compile(filled, (types.Array, types.Float), None, lambda e: e.pack(1))
_compile(
    store,
    (*_PLACE, _PackType),
    types.none,
    lambda e: e.builder.store(e.values[2], e.address(e.floats), align=1),
)
_compile(add_into, (*_PLACE, _PackType), types.none, _Emitter.add_into)
_compile(abs, (_PackType,), None, _Emitter.magnitude)
_compile(summed, (_PackType,), types.float64, _Emitter.summed)
_compile(halved, (_PackType,), None, _Emitter.halved)
_compile(tag, (_PackType, types.Integer), None, _Emitter.tag)
_compile(_tag_of_largest, (_PackType,), types.int32, _Emitter.tag_of_largest)
_compile(
    largest, (_PackType,), types.float64, lambda e: e.builder.fpext(e.largest(), ir.DoubleType())
)
for _other in (_PackType, types.Float):
    _compile(larger, (_PackType, _other), None, lambda e: e.pick(">", e.pack(0), e.pack(1)))
    _compile(operator.add, (_PackType, _other), None, _arithmetic("fadd"))
    _compile(operator.sub, (_PackType, _other), None, _arithmetic("fsub"))
    _compile(operator.mul, (_PackType, _other), None, _arithmetic("fmul"))
    _compile(operator.truediv, (_PackType, _other), None, _arithmetic("fdiv"))
