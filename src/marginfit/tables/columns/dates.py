"""How a column writes its dates, and the parts of the calendar that a model can use."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marginfit._stored import Storable
from marginfit.runtime.arrays import Floats
from marginfit.tables.cells.dates import from_year
from marginfit.tables.cells.rows import Rows
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.cells.zones import clock_in
from marginfit.tables.columns.date_reading import DateOptions, Dates, find_first_year, read_column

_MONTHS = "January February March April May June July August September October November December"
CALENDAR = {
    "weekday": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "month": tuple(_MONTHS.split()),
    "hour": tuple(map(str, range(24))),
}
# In place of a zone: training had offsets from UTC, which do not say what zone they are from.
_LOCAL = "local"
_MICROSECONDS_PER_DAY = 86_400e6


@dataclass(frozen=True)
class DateColumn(Storable):
    day_first: bool | None = None  # in 01/02/2024; None if training had no such cell
    parts: tuple[str, ...] = ()  # those of `CALENDAR` that varied
    format: str = ""  # as for strptime; empty if none was named or found
    first_year: int | None = None  # of the hundred that two digits can mean; None before format 3
    zone: str | None = None  # whose clock the model has learnt

    @classmethod
    def of(cls, rows: Rows, name: str, spelling: Spelling, options: DateOptions) -> Self:
        named = options.format_for(rows.column(name))
        dates = read_column(rows, name, spelling, options.day_first, named)
        first_year = find_first_year(rows, name, dates)
        column = cls(dates.day_first, (), dates.format, first_year, _find_zone(dates))
        days = column._days(rows, name, dates)
        days = days[~np.isnan(days)]
        parts = (part for part in CALENDAR if len(np.unique(calendar_codes(days, part))) > 1)
        return replace(column, parts=tuple(parts))

    @property
    def leaves_order_open(self) -> bool:
        return self.day_first is None and not self.format.startswith("%y")

    def read(self, rows: Rows, name: str, spelling: Spelling) -> Floats:
        """Days since 1970, by the clock of the stored zone, or else as written."""
        is_old = self.first_year is None
        dates = read_column(rows, name, spelling, self.day_first, self.format, is_old)
        return self._days(rows, name, dates)

    def _days(self, rows: Rows, name: str, dates: Dates) -> Floats:
        stamps = dates.stamps.copy()
        if self.first_year is not None:
            stamps[dates.is_short] = from_year(stamps[dates.is_short], self.first_year)
        if self.zone == _LOCAL and (is_utc := dates.offsets == 0.0).any():
            raise ValueError(
                f"{rows.owner}: {rows.point_at(name, is_utc)}, is in UTC, and training had local "
                "times.\nGive the local time, or fit on a column that is in UTC or names its zone."
            )
        if self.zone and self.zone != _LOCAL:
            known = ~np.isnan(dates.offsets)
            ahead = dates.offsets[known].astype("timedelta64[s]")
            stamps[known] = clock_in(self.zone, stamps[known] - ahead)
        return np.where(np.isnat(stamps), np.nan, stamps.view(np.int64) / _MICROSECONDS_PER_DAY)


def calendar_codes(days: Floats, part: str) -> Floats:
    """Positions in ``CALENDAR[part]``, and NaN for a missing date."""
    hours = np.floor(np.nan_to_num(days) * 24.0 + 1e-8).astype(np.int64)
    if part == "month":
        codes = hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64) % 12
    else:
        codes = hours % 24 if part == "hour" else (hours // 24 + 3) % 7  # 1970 began on Thursday
    return np.where(np.isnan(days), np.nan, codes)


def _find_zone(dates: Dates) -> str | None:
    offsets = dates.offsets[~np.isnan(dates.offsets)]
    if dates.zone or not len(offsets):
        return dates.zone
    if not offsets.any():
        return "UTC"
    return _LOCAL if offsets.all() else None
