"""A column read as dates. Its cells show the order and the century, or the reading stops."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marginfit.runtime.arrays import Array, Floats, Mask
from marginfit.tables.cells import dates
from marginfit.tables.cells.rows import Rows
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.cells.syntax import NO_NUMBER, as_text, is_among
from marginfit.tables.cells.zones import clock_in, split_zones
from marginfit.tables.messages import quote

_YEAR_LAST = r"^(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)[-/.] ?(?P<year>\d+)"
_ANY_MONTH = r"^(?P<first>\d\d?)(?P<middle>[-/. ]+\w+[-/. ]+)(?P<year>\d+)"
_BIRTH = re.compile(r"(?i)born|birth|(^|[\W_])dob($|[\W_])")
# Fixed, so that a cell means the same on any day.
_LATEST_YEAR, _LATEST_BIRTH, _UNLIKELY_YEAR = 2035, 2026, 2070
_CLEAR_GAP, _FEWEST_DAYS, _SAMPLE = 5, 28, 1_000


@dataclass(frozen=True, slots=True)
class DateOptions:
    """The user's settings for dates."""

    order: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        if self.format is not None and not dates.is_format(self.format):
            raise ValueError(
                f"--date-format {quote(self.format)} is not a format with a year. "
                "Write it as for strptime, such as '%d/%m/%Y' or '%y%m%d %H:%M'."
            )

    @property
    def day_first(self) -> bool | None:
        if re.match(r"%d\W+%m|%m\W+%d", self.format or "") and not self.order:
            return str(self.format).startswith("%d")
        return self.order == "dmy" if self.order else None

    @property
    def bare_format(self) -> str:
        """Zones come off the cells before they are read."""
        return re.sub(r"(?<=[MSfp]) ?(%z|%Z|Z$)+", "", self.format or "")

    def format_for(self, column: pa.ChunkedArray) -> str:
        """The named format, unless most of the column is written in another way."""
        if not self.format or _holds_moments(column.type):
            return self.bare_format
        fitting = dates.fits(_sample(column), self.bare_format)
        return self.bare_format if 2 * fitting.sum() > len(fitting) else ""


@dataclass(frozen=True, slots=True)
class Dates:
    stamps: Array  # by the clock as written; NaT if missing
    offsets: Floats  # seconds ahead of UTC; NaN if not known
    is_short: Mask  # written with a year of two digits, so that the century is still open
    day_first: bool | None
    format: str
    zone: str | None = None


def are_dates(column: pa.ChunkedArray, options: DateOptions) -> bool:
    """By the column's type, by the named format, or by most of its different cells."""
    if _holds_moments(column.type) or options.format_for(column):
        return True
    return bool(2 * dates.look_like_dates(cells := _sample(column)).sum() > len(cells))


def read_column(
    rows: Rows,
    name: str,
    spelling: Spelling,
    day_first: bool | None,
    form: str,
    is_old: bool = False,
) -> Dates:
    """``is_old`` reads text as a model of format version 2 does."""
    column = rows.column(name)
    if _holds_moments(column.type) and not spelling.missing:
        return _typed(column, day_first, form)
    cells, of_rows = _distinct_cells(column)
    is_absent = is_among(cells, (*NO_NUMBER, "nat", *spelling.missing))
    if _holds_moments(column.type):
        kept = pa.array(np.arange(len(column)), mask=is_absent[of_rows])
        return _typed(column.take(kept), day_first, form)
    if day_first is None and not form.startswith("%y"):
        day_first = _find_order(rows, name, cells, of_rows, is_old)
    bare, offsets = split_zones(cells)
    if is_old:
        stamps, is_short = dates.read_as_in_version_2(cells, bool(day_first)), is_absent
    else:
        form = form or dates.find_format(bare.filter(~is_absent), bool(day_first))
        stamps, is_short = dates.read_dates(bare, form, bool(day_first))
    stamps[is_absent] = "NaT"
    if (invalid := np.isnat(stamps) & ~is_absent).any():
        raise ValueError(
            f"{rows.owner}: {rows.point_at(name, invalid[of_rows])}, is not a date"
            + ("" if day_first is None else f" with the {'day' if day_first else 'month'} first")
            + ".\nCorrect it, or declare it missing with --missing WORD. At 'fit', you can also "
            "name a --date-format, or pass the column to --categorical, --text or --ignore."
        )
    is_short = is_short & ~is_absent
    return Dates(stamps[of_rows], offsets[of_rows], is_short[of_rows], day_first, form)


def shown_order(cells: pa.Array | pa.ChunkedArray) -> bool | None:
    """Whether the day comes first. With points, it does wherever dates are written so."""
    if _holds_moments(cells.type):
        return None
    found = pc.extract_regex(pc.utf8_trim_whitespace(as_text(cells)), _YEAR_LAST).drop_null()
    if not len(found):
        return None
    first, second = (_numbers(found, part).max() for part in ("first", "second"))
    if max(first, second) > 12:
        return bool(first > 12)
    return True if pc.all(pc.equal(pc.struct_field(found, "mark"), ".")).as_py() else None


def find_first_year(rows: Rows, name: str, found: Dates) -> int:
    """The first of the hundred years that have the column's years in their middle."""
    if not found.is_short.any():
        years = dates.years_of(found.stamps[~np.isnat(found.stamps)])
        years = years[abs(years - 2000) <= 200]  # 9999 stands for "never"
        return int(years.min() + years.max()) // 2 - 49 if len(years) else 1950
    # The years are one run, such as 95 to 24, which starts after the longest gap among them.
    years = np.unique(dates.years_of(found.stamps[found.is_short]) % 100)
    gaps = np.diff(years, prepend=years[-1] - 100)
    first = 1900 + int(years[gaps.argmax()])
    last = first + 100 - int(gaps.max())
    latest = _LATEST_BIRTH if _BIRTH.search(name) else _LATEST_YEAR
    if last + 100 < _UNLIKELY_YEAR:
        first, last = first + 100, last + 100
    if last > latest or gaps.max() < _CLEAR_GAP:
        raise ValueError(
            f"{rows.owner}: {rows.point_at(name, found.is_short)}, has a year of two digits, and "
            "the column does not show their century.\nWrite the years in four digits, or pass the "
            "column to --ignore."
        )
    return (first + last) // 2 - 49


def _find_order(
    rows: Rows, name: str, cells: pa.Array, of_rows: Array, is_old: bool
) -> bool | None:
    def first_of(found: pa.StructArray) -> str:
        return f"{rows.owner}: {rows.point_at(name, np.asarray(found.is_valid())[of_rows])}"

    found = pc.extract_regex(cells, _ANY_MONTH)
    if found.null_count == len(found):
        return None
    if _may_start_with_year(found.drop_null(), is_old):
        raise ValueError(
            f"{first_of(found)}, may start with the year.\nAt 'fit', say that it does with "
            "--date-format, as in '%y-%m-%d', or that it does not with --date-order. Or write it "
            "in four digits."
        )
    day_first, found = shown_order(cells), pc.extract_regex(cells, _YEAR_LAST)
    numbered = found.drop_null()
    if day_first is None and (_numbers(numbered, "first") != _numbers(numbered, "second")).any():
        raise ValueError(
            f"{first_of(found)}, may start with the day or the month.\nSay which with --date-order "
            "at 'fit', or write the year first."
        )
    return day_first


def _may_start_with_year(found: pa.StructArray, is_old: bool) -> bool:
    """In 24-01-31, the last number may be a day, and the first keeps to fewer values than days."""
    first, last = _numbers(found, "first"), _numbers(found, "year")
    if last.min() < 1 or last.max() > 31:
        return False
    if len(set(first)) < len(set(last)) >= _FEWEST_DAYS:
        return True
    # Years in front are common only with hyphens, so only there does less evidence count.
    like_iso = pc.match_substring_regex(pc.struct_field(found, "middle"), r"^-(0\d|1[0-2])-$")
    return bool(not is_old and pc.all(like_iso).as_py() and np.ptp(first) + 1 < _FEWEST_DAYS)


def _numbers(found: pa.StructArray, part: str) -> Floats:
    return np.asarray(pc.struct_field(found, part).cast(pa.float64()))


def _distinct_cells(column: pa.ChunkedArray) -> tuple[pa.Array, Array]:
    text = as_text(column).fill_null("")
    cells = pc.unique(text)
    tidy = pc.replace_substring_regex(cells, r"[\s\pZ]{2,}|[^\PZ ]", " ")
    return pc.utf8_trim_whitespace(tidy), pc.index_in(text, cells).to_numpy()


def _sample(column: pa.ChunkedArray) -> pa.Array:
    cells = pc.unique(as_text(column))
    cells = _distinct_cells(pa.chunked_array([cells[:: 1 + len(cells) // _SAMPLE]]))[0]
    return split_zones(cells.filter(~is_among(cells, NO_NUMBER)))[0]


def is_period(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return getattr(kind, "extension_name", None) == "pandas.period"


def _holds_moments(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind) or is_period(kind))


def _typed(column: pa.ChunkedArray, day_first: bool | None, form: str) -> Dates:
    if pa.types.is_dictionary(column.type):
        column = pa.chunked_array([chunk.dictionary_decode() for chunk in column.chunks])
    moments = (
        pd.PeriodIndex(column.to_pandas()).to_timestamp() if is_period(column.type) else column
    )
    stamps, offsets = np.array(moments).astype(dates.STAMP), np.full(len(column), np.nan)
    if zone := getattr(column.type, "tz", None):
        instants, stamps = stamps, clock_in(zone, stamps)
        offsets = (stamps - instants) / np.timedelta64(1, "s")
    return Dates(stamps, offsets, np.zeros(len(column), dtype=bool), day_first, form, zone)
