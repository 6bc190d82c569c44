"""A column of dates. Its cells show the order, the century and the zone, or the reading stops."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marginfit._stored import Storable
from marginfit.runtime.arrays import Array, Floats, Mask
from marginfit.tables.cells import dates
from marginfit.tables.cells.numbers import blanked
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.cells.syntax import NO_NUMBER, as_text, distinct_cells, is_among, matches
from marginfit.tables.columns.calendar_parts import CALENDAR, calendar_codes
from marginfit.tables.messages import quote

# In place of a zone: training had offsets from UTC, which do not say what zone they are from.
LOCAL = "local"
_BIRTH = re.compile(r"(?i)born|birth|(^|[\W_])dob($|[\W_])")
# Years that are too late, and those that are so late as to be last century's. They are fixed, so
# that a cell means the same on any day.
_DOUBTFUL_YEARS, _DOUBTFUL_BIRTHS = range(2036, 2070), range(2027, 2036)
_CLEAR_GAP, _FEWEST_DAYS, _SAMPLE = 5, 28, 100


@dataclass(frozen=True)
class DateColumn(Storable):
    day_first: bool | None = None  # in 01/02/2024; None if training had no such cell
    parts: tuple[str, ...] = ()  # those of `CALENDAR` that varied
    format: str = ""  # as for strptime; empty if none was named or found
    first_year: int | None = None  # of the hundred that two digits can mean; None before format 3
    zone: str | None = None  # whose clock the model has learnt

    @classmethod
    def given(cls, order: str | None, form: str | None) -> Self:
        """What the user says of every column, from which `fit` starts."""
        bare = re.sub(r"(?<=[MSfp]) ?(%z|%Z|Z$)+", "", form or "")  # cells lose their zones too
        try:
            pd.to_datetime(["1"], format=bare, errors="coerce")
            is_format = re.search("%[YyG]", bare)
        except (ValueError, re.error):
            is_format = None
        if form is not None and not is_format:
            raise ValueError(
                f"--date-format {quote(form)} is not a format with a year. "
                "Write it as for strptime, such as '%d/%m/%Y' or '%y%m%d %H:%M'."
            )
        if not order and re.match(r"%d\W+%m|%m\W+%d", bare):
            order = "dmy" if bare.startswith("%d") else "mdy"
        return cls(order == "dmy" if order else None, format=bare, first_year=1950)

    def has_format_of(self, column: pa.ChunkedArray) -> bool:
        if not self.format or holds_moments(column):
            return bool(self.format)
        fits = ~np.isnat(dates.by_format(_sample(column), self.format))
        return bool(2 * fits.sum() > len(fits))

    def recognises(self, column: pa.ChunkedArray) -> bool:
        """By the column's type, by the named format, or by most of its different cells."""
        if holds_moments(column) or self.has_format_of(column):
            return True
        cells = _sample(column)
        # Among seasons such as 2011-12 and versions such as 1.2.10, many pass for dates by chance.
        fewest = max(len(cells) / 2, 0.75 * matches(cells, r"\d").sum())
        return bool(dates.look_like_dates(cells).sum() > fewest)

    def fit(self, rows: RawRows, name: str, spelling: Spelling) -> Self:
        column = rows.column(name)
        found = self if self.has_format_of(column) else replace(self, format="")
        found, stamps, offsets, is_short = found._parse(rows, name, spelling)
        zone, known = getattr(column.type, "tz", None), offsets[~np.isnan(offsets)]
        if not zone and len(known):
            zone = LOCAL if known.all() else None if known.any() else "UTC"
        found = replace(found, first_year=_first_year(rows, name, stamps, is_short), zone=zone)
        days = found._days(stamps, offsets, is_short)
        days = days[~np.isnan(days)]
        parts = (part for part in CALENDAR if len(np.unique(calendar_codes(days, part))) > 1)
        return replace(found, parts=tuple(parts))

    @property
    def leaves_order_open(self) -> bool:
        return self.day_first is None and not self.format.startswith("%y")

    def read(self, rows: RawRows, name: str, spelling: Spelling) -> Floats:
        """Days since 1970, by the clock of the stored zone, or else as written."""
        _, stamps, offsets, is_short = self._parse(rows, name, spelling)
        if self.zone == LOCAL:
            cure = "Give the local time, or fit on a column that is in UTC or typed with its zone."
            rows.refuse(name, offsets == 0.0, f"is in UTC, and training had local times.\n{cure}")
        elif self.zone:
            cure = "Write its offset in place of the name, as in 18:05-05:00."
            rows.refuse(name, np.isinf(offsets), f"cannot be converted to {self.zone}.\n{cure}")
        return self._days(stamps, offsets, is_short)

    def _parse(
        self, rows: RawRows, name: str, spelling: Spelling
    ) -> tuple[Self, Array, Floats, Mask]:
        """The order and format used; the clocks, their offsets, and which years have two digits."""
        column = rows.column(name)
        if holds_moments(column):
            return self, *_typed(column, spelling), np.zeros(len(column), bool)
        cells, of_rows = distinct_cells(column)
        cells = _tidy(cells)
        cells = pc.if_else(is_among(cells, (*NO_NUMBER, "nat", *spelling.missing)), "", cells)
        is_old, is_filled = self.first_year is None, matches(cells, ".")
        day_first, form = self.day_first, self.format
        if self.leaves_order_open:
            day_first = _find_order(rows, name, cells, of_rows, is_old)
        bare, offsets = dates.split_zones(cells)
        if is_old:
            stamps, is_short = dates.read_as_in_version_2(cells, bool(day_first)), ~is_filled
        else:
            form = form or dates.find_format(bare.filter(is_filled), bool(day_first))
            stamps, is_short = dates.read_dates(bare, form, bool(day_first))
        order = {None: "", True: " with the day first", False: " with the month first"}[day_first]
        rows.refuse(
            name,
            (np.isnat(stamps) & is_filled)[of_rows],
            f"is not a date{order}.\nCorrect it, or declare it missing with --missing WORD. At "
            "'fit', you can also name a --date-format, or pass the column to --categorical, --text "
            "or --ignore.",
        )
        if day_first is None and re.match(r"%m\W+%d", form):
            form = ""  # found in cells such as 01/01/2000, which show no order
        found = replace(self, day_first=day_first, format=form)
        return found, stamps[of_rows], offsets[of_rows], is_short[of_rows]

    def _days(self, stamps: Array, offsets: Floats, is_short: Mask) -> Floats:
        if self.first_year is not None:
            stamps[is_short] = dates.from_year(stamps[is_short], self.first_year)
        if self.zone and self.zone != LOCAL:
            known = ~np.isnan(offsets)
            stamps[known] = _clock_in(self.zone, stamps[known] - offsets[known].astype("m8[s]"))
        return np.asarray((stamps - np.datetime64("1970")) / np.timedelta64(1, "D"))


def shown_order(cells: pa.Array | pa.ChunkedArray) -> bool | None:
    """Whether the day comes first. With points, it does wherever dates are written so."""
    cells = pc.utf8_trim_whitespace(as_text(cells))
    cells = cells.filter(matches(cells, dates.DAY_AND_MONTH + r"\d"))
    found = pc.extract_regex(cells, dates.DAY_AND_MONTH)
    for part in ("first", "second"):
        if (dates.numbers_in(found, part) > 12).any():
            return part == "first"
    return True if len(cells) and matches(cells, r"^\d+\.").all() else None


def _find_order(
    rows: RawRows, name: str, cells: pa.Array, of_rows: Array, is_old: bool
) -> bool | None:
    found = pc.extract_regex(cells, r"^(?P<first>\d\d?)[-/. ]+\w+[-/. ]+(?P<last>\d+)")
    first, last = (
        np.unique(dates.numbers_in(found.drop_null(), part)) for part in ("first", "last")
    )
    # In 24-01-31 the last number may be a day, and the first keeps to fewer values than days do.
    if len(last) and last[0] >= 1 and last[-1] <= 31:
        is_short = np.asarray(found.is_valid())
        # Years in front are common only with hyphens, so only there does less evidence count.
        like_iso = not is_old and matches(cells, r"^\d+-(0\d|1[0-2])-\d")[is_short].all()
        has_few = like_iso and np.ptp(first) + 1 < _FEWEST_DAYS
        rows.refuse(
            name,
            is_short[of_rows] & (has_few or len(first) < len(last) >= _FEWEST_DAYS),
            "may start with the year.\nAt 'fit', say that it does with --date-format, as in "
            "'%y-%m-%d', or that it does not with --date-order. Or write it in four digits.",
        )
    if (day_first := shown_order(cells)) is None:
        found = pc.extract_regex(cells, dates.DAY_AND_MONTH + r"\d")
        difference = dates.numbers_in(found, "first") - dates.numbers_in(found, "second")
        rows.refuse(
            name,
            abs(difference[of_rows]) > 0,
            "may start with the day or the month.\n"
            "Say which with --date-order at 'fit', or write the year first.",
        )
    return day_first


def _first_year(rows: RawRows, name: str, stamps: Array, is_short: Mask) -> int:
    """The first of the hundred years that have the column's years in their middle."""
    if not is_short.any():
        years = dates.years_of(stamps[~np.isnat(stamps)])
        years = years[abs(years - 2000) <= 200]  # 9999 stands for "never"
        return int(years.min() + years.max()) // 2 - 49 if len(years) else 1950
    # The years are one run, such as 95 to 24, which starts after the longest gap among them.
    years = np.unique(dates.years_of(stamps[is_short]) % 100)
    gaps = np.diff(years, prepend=years[-1] - 100)
    first = 1900 + int(years[gaps.argmax()])
    last = first + 100 - int(gaps.max())
    doubtful = _DOUBTFUL_BIRTHS if _BIRTH.search(name) else _DOUBTFUL_YEARS
    if last + 100 < doubtful.stop:
        first, last = first + 100, last + 100
    rows.refuse(
        name,
        is_short & (last >= doubtful.start or gaps.max() < _CLEAR_GAP),
        "has a year of two digits, and the column does not show their century.\n"
        "Write the years in four digits, or pass the column to --ignore.",
    )
    return (first + last) // 2 - 49


def _tidy(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, r"[\s\pZ]{2,}|[^\PZ ]", " "))


def _sample(column: pa.ChunkedArray) -> pa.Array:
    cells = pc.unique(as_text(column))
    cells = _tidy(cells[:: 1 + len(cells) // _SAMPLE])
    return dates.split_zones(cells.filter(~is_among(cells, NO_NUMBER)))[0]


def holds_moments(column: pa.ChunkedArray) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    is_period = getattr(kind, "extension_name", None) == "pandas.period"
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind) or is_period)


def _typed(column: pa.ChunkedArray, spelling: Spelling) -> tuple[Array, Floats]:
    if pa.types.is_dictionary(column.type):
        column = pa.chunked_array([chunk.dictionary_decode() for chunk in column.chunks])
    if spelling.missing:
        column = blanked(column, is_among(as_text(column), spelling.missing))
    is_period = not pa.types.is_temporal(column.type)
    moments = pd.PeriodIndex(column.to_pandas()).to_timestamp() if is_period else column
    stamps = np.array(moments).astype(dates.STAMP)
    if zone := getattr(column.type, "tz", None):
        clocks = _clock_in(zone, stamps)
        return clocks, (clocks - stamps) / np.timedelta64(1, "s")
    return stamps, np.full(len(stamps), np.nan)


def _clock_in(zone: str, instants: Array) -> Array:
    """What a clock in that zone shows at these moments of UTC."""
    clocks = pd.DatetimeIndex(instants, tz="UTC").tz_convert(zone).tz_localize(None)
    return np.array(clocks, dates.STAMP)
