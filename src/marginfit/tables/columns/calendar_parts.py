"""The parts of a date that a model uses as categories."""

import numpy as np

from marginfit.runtime.arrays import Floats

_MONTHS = "January February March April May June July August September October November December"
CALENDAR = {
    "weekday": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "month": tuple(_MONTHS.split()),
    "hour": tuple(map(str, range(24))),
}


def calendar_codes(days: Floats, part: str) -> Floats:
    """Positions in ``CALENDAR[part]``, and NaN for a missing date."""
    hours = np.floor(np.nan_to_num(days) * 24.0 + 1e-8).astype(np.int64)
    if part == "month":
        codes = hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64) % 12
    else:
        codes = hours % 24 if part == "hour" else (hours // 24 + 3) % 7  # 1970 began on Thursday
    return np.where(np.isnan(days), np.nan, codes)
