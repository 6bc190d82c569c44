"""The nodes for `calendar_codes`."""

import numpy as np
from onnx import TensorProto

from marginfit.io.export.onnx.graph import Value

_DAYS_BEFORE_1970 = 719_468  # from the first of March in the year 0, a Wednesday
_DAYS_IN_400_YEARS = 146_097


def calendar_codes(days: Value, part: str) -> Value:
    """From days since 1970, with NaN for a missing date. Whole numbers divide by rounding down."""
    is_missing = days.is_nan()
    exact = is_missing.apply("Where", 0.0, days) * 24.0 + 1e-8
    hours = exact.cast(TensorProto.INT64)
    hours = hours - exact.apply("Less", hours.cast()).cast(TensorProto.INT64)
    hours = hours + 24 * _DAYS_BEFORE_1970
    if part == "month":
        codes = _month(hours / 24)
    else:
        codes = hours.apply("Mod", 24) if part == "hour" else (hours / 24 + 2).apply("Mod", 7)
    return is_missing.apply("Where", np.nan, codes.cast())


def _month(days: Value) -> Value:
    """Years are counted from March, so that a leap day comes last."""
    day = days.apply("Mod", _DAYS_IN_400_YEARS)
    year = (day - day / 1460 + day / 36_524 - day / (_DAYS_IN_400_YEARS - 1)) / 365
    day = day - (year * 365 + year / 4 - year / 100)
    return ((day * 5 + 2) / 153 + 2).apply("Mod", 12)
