"""Dates written as text: what looks like one, its format, and the moment that it names."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from marginfit.runtime.arrays import Array, Mask

STAMP = "datetime64[us]"

_DAY, _MONTH, _YEAR = r"(0?[1-9]|[12]\d|3[01])", r"(0?[1-9]|1[0-2])", r"([1-9]\d{3}|'?\d\d)"
_NAME = (
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_RECENT, _NTH, _GAP = r"(1[7-9]|2[01])\d\d", rf"{_DAY}(st|nd|rd|th)?", r"[-/., ]{0,2}"
_YEAR_FIRST = rf"(?i)^(\d{{4}}[-/.]({_MONTH}|{_NAME})[-/.]|{_RECENT}\d\d){_DAY}([ t,]|$)"
# pandas would also make a date of "3", "May" or "today".
_READABLE = (
    rf"{_YEAR_FIRST}|^({_DAY}[-/.] ?{_MONTH}|{_MONTH}[-/.]{_DAY})[-/.] ?{_YEAR}([ t,]|$)"
    rf"|^([a-z]+,? )?({_NTH}{_GAP}{_NAME}{_GAP}|{_NAME}{_GAP}{_NTH}( [\d:]+)?[-/, ]+){_YEAR}(\D|$)"
    rf"|^({_RECENT}([-/]{_MONTH}|[- ]{_NAME}|-?q[1-4])|({_MONTH}[-/]|{_NAME}{_GAP}){_RECENT})$"
)
_ANY_MARK = r"[^\da-z]{1,2}"
# Also those that take a named format, or a translation.
_DATE = "|".join(
    [
        _READABLE,
        rf"^([a-z]{{2,3}}\.?,? |\d\d?:[\d:]+ )?"  # Mon 31/01/2020, 2020年1月31日, 2020_01_31_18.05
        rf"({_RECENT}{_ANY_MARK}({_MONTH}|{_NAME}){_ANY_MARK}{_DAY}|({_DAY}{_ANY_MARK}){{2}}{_RECENT})"
        r"(\D?$|\D+\d\d?[:.]\d\d)",
        rf"^{_DAY}\.? (de )?\pL+\.? (de )?{_RECENT}$",  # 3 janvier 2020
        rf"^({_NAME}-\d\d|{_RECENT}-?[wm]\d\d)$",  # Jan-15, 2020-W05
    ]
)
# Those in which the order of day and month is plain, or is the given one.
_PLAIN_FORMAT = r"%Y\W?%m|%[bB].*%Y|%Y.*%[bB]|^%[dm][-/.] ?%[dm][-/.] ?%Y"
_SAMPLE, _LONGEST = 20, 48


def look_like_dates(cells: pa.Array) -> Mask:
    return _matches(cells, _DATE) & (np.asarray(pc.utf8_length(cells)) <= _LONGEST)


def is_format(form: str) -> bool:
    try:
        pd.to_datetime(["1"], format=form, errors="coerce")
    except (ValueError, TypeError, re.error):
        return False
    return bool(re.search("%[YyG]", form))


def fits(cells: pa.Array, form: str) -> Mask:
    return ~np.isnat(_by_format(cells, form))


def find_format(cells: pa.Array, day_first: bool) -> str:
    """A format that pandas finds and a sample of the cells bears out, or an empty one."""
    sample = cells[:: 1 + len(cells) // _SAMPLE]
    if _matches(sample, rf"^{_RECENT}$").all():
        return "%Y"
    as_given = _with_year_first(sample, day_first).to_pylist()
    expected = np.array([_moment(cell) for cell in as_given], STAMP)
    for cell in sample.to_pylist():
        with warnings.catch_warnings(action="ignore"):  # of the order, which is checked here
            form = guess_datetime_format(cell, day_first and not cell[:4].isdigit())
        if form and re.search(_PLAIN_FORMAT, form) and "%z" not in form.lower():
            found = _by_format(sample, form)
            if (np.isnat(found) | (found == expected)).all():
                return str(form)
    return ""


def read_dates(cells: pa.Array, form: str, day_first: bool) -> tuple[Array, Mask]:
    """Each cell's moment or NaT, and which cells leave the century open.

    A cell that does not fit the format is read by its own spelling, in the given order.
    """
    stamps = _by_format(cells, form) if form else np.full(len(cells), "NaT", STAMP)
    is_short = ~np.isnat(stamps) & ("%y" in form)
    usual = _YEAR_FIRST if form.startswith("%y") else _READABLE
    if not re.match("%Y.?%d", form):  # where 2024-03-04 would mean two things
        rest = np.flatnonzero(np.isnat(stamps) & _matches(cells, usual))
        others = cells.take(rest)
        stamps[rest] = [_moment(cell) for cell in _with_year_first(others, day_first).to_pylist()]
        pairs = zip(years_of(stamps[rest]).tolist(), others.to_pylist(), strict=True)
        is_short[rest] = [f"{year:04}" not in cell for year, cell in pairs]
    return stamps, is_short & ~np.isnat(stamps)


def read_as_in_version_2(cells: pa.Array, day_first: bool) -> Array:
    """A model of that format has learnt these centuries and clocks, and must keep them."""
    for pattern, replacement in (
        (r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$", r"\1"),
        (r"^(\d\d?[-/.]\d\d?[-/.])([7-9]\d)(\D|$)", r"\119\2\3"),
        (r"^(\d\d?[ -]\pL+[ -]|\pL+ \d\d?,[ -])(7[6-9]|[89]\d)(\D|$)", r"\119\2\3"),
    ):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    cells = _with_year_first(cells, day_first)
    text = np.where(_matches(cells, rf"{_READABLE}|^\d{{4}}"), cells.to_pylist(), None)
    return np.array(
        pd.to_datetime(text, "coerce", utc=True, format="mixed").tz_localize(None), STAMP
    )


def _with_year_first(cells: pa.Array, day_first: bool) -> pa.Array:
    """pandas takes the order as a hint only, and would swap day and month where it must."""
    day_and_month, order = r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?", r"\2-\1" if day_first else r"\1-\2"
    cells = pc.replace_substring_regex(cells, day_and_month + r"(\d{4})", rf"\3-{order}")
    return pc.replace_substring_regex(cells, day_and_month + r"(\d\d)(\D|$)", rf"20\3-{order}\4")


def years_of(stamps: Array) -> Array:
    return stamps.astype("datetime64[Y]").astype(np.int64) + 1970


def from_year(stamps: Array, first_year: int) -> Array:
    """The same days, moved by whole centuries into the hundred years from ``first_year``."""
    months = stamps.astype("datetime64[M]")
    centuries = (years_of(stamps) - first_year) // 100
    return np.asarray(months - centuries * np.timedelta64(1200, "M") + (stamps - months))


def _by_format(cells: pa.Array, form: str) -> Array:
    has_digit = pc.match_substring_regex(cells, r"\d")  # "today" fits every format
    text = np.where(has_digit, cells.to_numpy(zero_copy_only=False), None)
    return np.array(pd.to_datetime(text, format=form, errors="coerce"), STAMP)


def _moment(cell: str) -> np.datetime64:
    try:
        stamp = pd.Period(cell).start_time if "q" in cell.lower() else pd.Timestamp(cell)
    except (ValueError, OverflowError):
        return np.datetime64("NaT", "us")
    return np.datetime64(stamp.tz_localize(None).to_datetime64(), "us")


def _matches(cells: pa.Array, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(cells, pattern), dtype=bool)
