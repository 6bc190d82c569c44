"""Sums of products with twice the digits of float64, from float64 alone.

NumPy's own extended type is plain float64 on Windows and on Apple Silicon.
"""

import numpy as np

from marginfit.runtime.arrays import Floats
from marginfit.runtime.jit import compiled, helper

_LEADING_BITS = np.uint64(2**64 - 2**27)


def compensated_dot(
    left: Floats, right: Floats, first: Floats | float, second: Floats | float
) -> tuple[Floats, Floats]:
    """first + second + Σⱼ left[j] · right[j], as a leading part and a small remainder.

    ``right`` may have further axes (Ogita, Rump and Oishi, 2005).
    """
    parts = np.empty((2, *right.shape[1:]))
    parts[0], parts[1] = first, second
    flat = np.ascontiguousarray(right, np.float64).reshape(len(left), parts.size // 2)
    _add_products(left, flat, parts.reshape(2, -1))
    return parts[0], parts[1]


@compiled
def _add_products(left: Floats, right: Floats, parts: Floats) -> None:
    for k in range(right.shape[1]):
        high, low = _plus(parts[0, k], 0.0, parts[1, k])
        for j in range(left.size):
            if right[j, k] != 0.0:
                high, low = _plus_product(high, low, left[j], right[j, k])
        parts[0, k], parts[1, k] = _plus(high, 0.0, low)


@helper
def _plus_product(high: float, low: float, x: float, y: float) -> tuple[float, float]:
    """Products of the numbers' halves are exact (Dekker, 1971), so fusing them changes nothing."""
    a, c = _leading_half(x), _leading_half(y)
    b, d = x - a, y - c
    high, low = _plus(high, low + b * d, a * c)
    high, low = _plus(high, low, a * d)
    return _plus(high, low, b * c)


@helper
def _plus(high: float, low: float, term: float) -> tuple[float, float]:
    """What rounding takes from the leading part goes to the remainder (Knuth's sum)."""
    total = high + term
    added = total - high
    return total, low + ((high - (total - added)) + (term - added))


@helper
def _leading_half(x: float) -> float:
    return float(np.uint64(np.float64(x).view(np.uint64) & _LEADING_BITS).view(np.float64))
