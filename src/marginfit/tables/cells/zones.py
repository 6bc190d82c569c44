"""Time zones: taken off a cell so that its clock is as written, or applied to compare instants."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marginfit.runtime.arrays import Array, Floats
from marginfit.tables.cells.dates import STAMP

# As in 18:05Z, 6:05 PM -05:00, 18:05 GMT+0100 (CET), 18:05+01:00[Europe/Paris] and 18:05 EST 2010.
_ZONE = (
    r"(?i)(?P<clock>(?:\d:\d\d(?::\d\d)?(?:[.,]\d+)?|\dT\d+)(?: ?[ap]\.?m\.?)?)"
    r" ?(?P<name>z|utc|msk|[a-z]{1,4}t)? ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?"
    r"(?: ?[(\[].*| utc| [a-z]{2,4}t| \w+/[\w/]+)?(?P<year> \d{4})?$"
)
_UTC = pa.array(["z", "ut", "utc", "gmt"])


def split_zones(cells: pa.Array) -> tuple[pa.Array, Floats]:
    """The cells without their zones, and each one's seconds ahead of UTC, or NaN."""
    bare, offsets = cells, np.full(len(cells), np.nan)
    if pc.any(pc.match_substring_regex(cells, r"(?i)\d[:T]\d.*[-+a-z]")).as_py():
        bare = pc.replace_substring_regex(cells, _ZONE, r"\1\6")
        _, name, sign, *digits, _ = pc.extract_regex(cells, _ZONE).flatten()
        hours, minutes = (np.asarray(pc.utf8_lpad(each, 1, "0").cast(pa.int8())) for each in digits)
        size = 3600.0 * hours + 60.0 * minutes
        signs = sign.to_numpy(zero_copy_only=False)
        is_utc = np.asarray(pc.is_in(pc.ascii_lower(name), _UTC))
        offsets = np.select([signs == "+", signs == "-", is_utc], [size, -size, 0.0], np.nan)
    return bare, offsets


def clock_in(zone: str, instants: Array) -> Array:
    """What a clock in that zone shows at these moments of UTC."""
    return np.array(pd.DatetimeIndex(instants, tz="UTC").tz_convert(zone).tz_localize(None), STAMP)
