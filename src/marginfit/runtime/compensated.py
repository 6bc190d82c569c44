"""Sums and products with twice the digits of float64, from float64 alone.

NumPy's own extended type is plain float64 on Windows and on Apple Silicon.
"""

import numpy as np

from marginfit.runtime.arrays import Floats

_LEADING_BITS = np.uint64(2**64 - 2**27)


def product_terms(left: Floats, right: Floats) -> Floats:
    """Four arrays, stacked along the first axis, whose sum is ``left * right`` (Dekker, 1971)."""
    (a, b), (c, d) = _halves(left), _halves(right)
    return np.concatenate([a * c, a * d, b * c, b * d])


def sum_in_two_parts(terms: Floats) -> tuple[Floats, Floats]:
    """The sum along the first axis, as a leading part and a small remainder.

    Each term is cut at one common bit, so that the leading parts add up without rounding (Rump,
    Ogita and Oishi, 2008).
    """
    cut = np.ldexp(4.0, np.frexp(np.abs(terms).sum(axis=0))[1])
    leading = (terms + cut) - cut
    high, low = leading.sum(axis=0), (terms - leading).sum(axis=0)
    total = high + low
    return total, low - (total - high)


def _halves(values: Floats) -> tuple[Floats, Floats]:
    high = (values.view(np.uint64) & _LEADING_BITS).view(np.float64)
    return high, values - high
