"""exp, log and powers in float64, written so that a loop which calls them vectorises.

Numba compiles ``math.exp`` to a library call, one element at a time. These are accurate to a
few units in the last place.
"""

import math

import numpy as np

from marginfit.runtime.jit import helper

_LOG2_HIGH = 0.6931471803691238  # its low bits are zero, so integer multiples are exact
_LOG2_LOW = 1.9082149292705877e-10
_LOG2_E = 1.0 / math.log(2.0)
_INTEGER_SHIFT = 2.0**52  # adding it leaves an integer in the low bits of a float
_INTEGER_SHIFT_BITS = 0x4330000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_ONE_BITS = 0x3FF0000000000000
_EXP_SERIES = tuple(1.0 / math.factorial(k) for k in range(4, 14))
_ATANH_SERIES = tuple(2.0 / k for k in range(3, 23, 2))


@helper
def _polynomial(c: tuple[float, ...], x: float) -> float:
    """The first ten terms, by Estrin's scheme. With Horner's, each would wait for the last."""
    square = x * x
    fourth = square * square
    low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * square
    middle = (c[4] + c[5] * x) + (c[6] + c[7] * x) * square
    return low + (middle + (c[8] + c[9] * x) * fourth) * fourth


@helper
def exp(x: float) -> float:
    """eˣ, with zero below x = −708 and infinity above 709."""
    bounded = min(max(x, -708.0), 709.0)
    octave = np.floor(bounded * _LOG2_E + 0.5)
    rest = bounded - octave * _LOG2_HIGH - octave * _LOG2_LOW
    square = rest * rest
    total = (1.0 / 2.0 + rest * (1.0 / 6.0)) + square * _polynomial(_EXP_SERIES, rest)
    total = 1.0 + (rest + square * total)
    bits = np.float64(octave + (_INTEGER_SHIFT + 1023.0)).view(np.int64) << 52
    result: float = total * np.int64(bits).view(np.float64)
    return 0.0 if x < -708.0 else math.inf if x > 709.0 else result


@helper
def _twice_atanh(s: float) -> float:
    """log((1 + s) / (1 − s)) for |s| < 0.172."""
    return s * (2.0 + s * s * _polynomial(_ATANH_SERIES, s * s))


@helper
def log(x: float) -> float:
    """The logarithm of a finite x ≥ 0. At zero it is about −709, so that 0·log 0 = 0."""
    bits = np.float64(x).view(np.int64)
    exponent = np.int64(np.uint64(bits + (_ONE_BITS - _SQRT_HALF_BITS)) >> np.uint64(52))
    mantissa = np.int64(bits - (exponent << 52) + _ONE_BITS).view(np.float64)
    octave = np.int64(exponent | _INTEGER_SHIFT_BITS).view(np.float64) - (_INTEGER_SHIFT + 1023.0)
    rest = _twice_atanh((mantissa - 1.0) / (mantissa + 1.0))
    result: float = octave * _LOG2_HIGH + (rest + octave * _LOG2_LOW)
    return result


@helper
def log1p(x: float) -> float:
    """log(1 + x) for x > −1, accurate also where 1 + x rounds to 1."""
    rounded = 1.0 + x
    return log(rounded) + (x - (rounded - 1.0)) / max(rounded, 0.5)


@helper
def power(x: float, exponent: float) -> float:
    """x to a positive power, for x ≥ 0."""
    return exp(exponent * log(x)) if x > 0.0 else 0.0
