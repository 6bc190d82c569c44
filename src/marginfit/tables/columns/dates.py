"""Dates as people write them, and the parts of the calendar that a model can use."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marginfit._stored import Storable
from marginfit.runtime.arrays import Floats, Mask
from marginfit.tables.cells.rows import Rows
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.cells.syntax import NO_NUMBER, as_text, is_among

DATE = re.compile(
    r"\d{4}([-/.])\d\d?\1\d\d?(\D|$)|\d\d?([-/.])\d\d?\3(\d\d){1,2}(\D|$)"
    r"|(\d\d?[ -][a-z]{3,9}|[a-z]{3,9} \d\d?,)[ -](\d\d){1,2}(\D|$)"
)
_MONTHS = "January February March April May June July August September October November December"
CALENDAR = {
    "weekday": ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"),
    "month": tuple(_MONTHS.split()),
    "hour": tuple(map(str, range(24))),
}
_YEAR_LAST = r"^(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.](?P<year>\d{0,4})"
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$"
_DAYS, _MOST_DAYS = {f"{day:02}" for day in range(1, 32)}, 28
_MICROSECONDS_PER_DAY = 86_400e6


class DateError(ValueError):
    """A column cannot be read as dates. ``reason`` says why, without the file's name."""

    def __init__(self, owner: str, reason: str) -> None:
        super().__init__(f"{owner}: {reason}.")
        self.reason = reason


@dataclass(frozen=True)
class DateColumn(Storable):
    day_first: bool | None = None  # in 01/02/2024; None if training had no such cell
    parts: tuple[str, ...] = ()  # those of `CALENDAR` that varied

    @classmethod
    def of(cls, rows: Rows, name: str, spelling: Spelling, order: str | None) -> Self:
        """``order`` is "dmy" or "mdy", if the user gave it."""
        day_first = order == "dmy" if order else None
        days, day_first = _read(rows, name, spelling, day_first)
        days = days[~np.isnan(days)]
        parts = (part for part in CALENDAR if len(np.unique(calendar_codes(days, part))) > 1)
        return cls(day_first, tuple(parts))

    def read(self, rows: Rows, name: str, spelling: Spelling) -> Floats:
        """Days since 1970, by the clock as written: a time zone is not applied."""
        return _read(rows, name, spelling, self.day_first)[0]


def calendar_codes(days: Floats, part: str) -> Floats:
    """Positions in ``CALENDAR[part]``, and NaN for a missing date."""
    hours = np.floor(np.nan_to_num(days) * 24.0 + 1e-8).astype(np.int64)
    if part == "month":
        codes = hours.astype("datetime64[h]").astype("datetime64[M]").astype(np.int64) % 12
    else:
        codes = hours % 24 if part == "hour" else (hours // 24 + 3) % 7  # 1970 began on Thursday
    return np.where(np.isnan(days), np.nan, codes)


def _read(
    rows: Rows, name: str, spelling: Spelling, day_first: bool | None
) -> tuple[Floats, bool | None]:
    column = pc.utf8_trim_whitespace(as_text(rows.column(name)).fill_null(""))
    cells = pc.unique(column)
    of_rows = pc.index_in(column, cells).to_numpy()
    absent = is_among(pa.chunked_array([cells]), (*NO_NUMBER, "", "nat", *spelling.missing))
    year_last = pc.extract_regex(cells, _YEAR_LAST)
    if day_first is None and len(found := year_last.drop_null()):
        where: Mask = np.asarray(year_last.is_valid())[of_rows]
        if _ends_in_days(found):
            raise DateError(
                rows.owner,
                f"{rows.point_at(name, where)}, seems to start with the year. Write the year in "
                "four digits or, if it comes last, pass --date-order",
            )
        day_first = _shown_order(found)
        if day_first is None:
            raise DateError(
                rows.owner,
                f"{rows.point_at(name, where)}, may start with the day or the month. Say which "
                "with --date-order at 'fit', or write the year first",
            )
    days = np.where(absent, np.nan, _parse(cells, bool(day_first)))
    if (invalid := np.isnan(days) & ~absent).any():
        raise DateError(
            rows.owner,
            f"{rows.point_at(name, invalid[of_rows])}, is not a date"
            + ("" if day_first is None else f" with the {'day' if day_first else 'month'} first")
            + ". Correct it, or declare it missing with --missing WORD",
        )
    return days[of_rows], day_first


def _ends_in_days(found: pa.StructArray) -> bool:
    """In 24-01-31, what stands in the year's place takes most days of the month and no others."""
    first, last = (set(pc.unique(found.field(key)).to_pylist()) for key in ("first", "year"))
    return last <= _DAYS and len(last) >= _MOST_DAYS and len(first) < len(last)


def _shown_order(found: pa.StructArray) -> bool | None:
    """Whether the day comes first. With points, it does wherever dates are written so."""
    first, second = (
        pc.max(found.field(key).cast(pa.int8())).as_py() for key in ("first", "second")
    )
    if max(first, second) > 12:
        return bool(first > 12)
    return True if pc.all(pc.equal(found.field("mark"), ".")).as_py() else None


def _parse(cells: pa.Array, day_first: bool) -> Floats:
    for pattern, replacement in (
        (_ZONE, r"\1"),
        (r"^(\d\d?[-/.]\d\d?[-/.])([0-6]\d)(\D|$)", r"\120\2\3"),
        (r"^(\d\d?[-/.]\d\d?[-/.])(\d\d)(\D|$)", r"\119\2\3"),
        (r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})", r"\3-\2-\1" if day_first else r"\3-\1-\2"),
    ):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    text = cells.to_numpy(zero_copy_only=False)
    starts_with_year = np.asarray(pc.match_substring_regex(cells, r"^\d{4}"))
    days = _days(np.where(starts_with_year, text, None), "ISO8601")
    # The general parser is slow, and would make a date of "3" or of "today".
    rest = [k for k in np.flatnonzero(np.isnan(days)) if DATE.match(text[k].lower())]
    days[rest] = _days(text[rest], "mixed")
    return days


def _days(text: object, form: str) -> Floats:
    stamps = pd.to_datetime(text, format=form, errors="coerce", utc=True).as_unit("us")
    return np.where(stamps.isna(), np.nan, stamps.asi8 / _MICROSECONDS_PER_DAY)
