"""The moments that cells name. pandas reads them, and is kept from filling in what they lack."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from marginfit.runtime.arrays import Array, Floats, Mask
from marginfit.tables.cells.syntax import matches

STAMP = "datetime64[us]"
_SAMPLE = 20
DAY_AND_MONTH = r"^(?P<first>\d\d?)[-/.] ?(?P<second>\d\d?)[-/.] ?"
# pandas inverts GMT+0100, and refuses EST, +01:00[Europe/Paris] and a column of several offsets.
_ZONE = (
    r"(?i)(?P<clock>(?:\d:\d\d(?::\d\d)?(?:[.,]\d+)?|\dT\d+)(?: ?[ap]\.?m\.?)?)"
    r" ?(?P<name>z|utc|msk|[a-z]{1,4}t)? ?(?:(?P<hours>[-+]\d\d?):?(?P<minutes>\d\d)?)?"
    r"(?: ?[(\[].*| utc| [a-z]{2,4}t| \w+/[\w/]+)?(?P<year> \d{4})?$"
)
_YEAR, _DAY = r"(19|20)\d\d", r"[0-3]?\d"
# Dates that pandas cannot read unaided. They stop the fit, so that they are not taken for codes.
_NEEDS_FORMAT = (
    # 2020年1月31日, Mon 31/01/2020 and 2020_01_31_18.05
    rf"^(\pL{{2,3}}\W+|[\d:]{{4,}} )?({_YEAR}(\D\D?{_DAY}){{2}}|({_DAY}\D\D?){{2}}{_YEAR})"
    r"(\D?$|\D\D?\d\d?[:.]\d\d)"
    rf"|^{_DAY}\.? (de )?\pL{{3,}}\.? (de )?{_YEAR}$"  # 3 janvier 2020
    rf"|^{_DAY}\W?\pL{{3}}\W?\d+\W\d\d?[:.]\d\d"  # 31JAN2020:18:05
    rf"|^{_YEAR}-?[WM]\d\d$|(?i)^(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)-\d\d$"
)


def look_like_dates(cells: pa.Array) -> Mask:
    found = np.fmin(_by_spelling(cells, True), _by_spelling(cells, False))
    may_be_code = matches(cells, r"^.{0,8}$") & (abs(years_of(found) - 1950) > 250)  # 1234-5
    return (~np.isnat(found) & ~may_be_code) | matches(cells, _NEEDS_FORMAT)


def find_format(cells: pa.Array, day_first: bool) -> str:
    """The format that pandas finds, if a sample reads by it as by its spelling; or an empty one."""
    sample = cells[:: 1 + len(cells) // _SAMPLE]
    if matches(sample, r"^(1[7-9]|2[01])\d\d$").all():
        return "%Y"
    expected = from_year(_by_spelling(sample, day_first), 2000)
    for cell in sample.to_pylist():
        widened, is_short = re.subn(r"^(\d\d?\W\w+\W)(\d\d)\b", r"\g<1>20\2", cell)
        with warnings.catch_warnings(action="ignore"):  # of the order, which is checked here
            form = guess_datetime_format(widened, day_first and not cell[:4].isdigit()) or ""
        form = form.replace("%Y", "%y") if is_short else form
        if "%y" in form.lower() and "%z" not in form.lower():
            found = from_year(by_format(sample, form), 2000)
            if (found == expected).any() and (np.isnat(found) | (found == expected)).all():
                return form
    return ""


def read_dates(cells: pa.Array, form: str, day_first: bool) -> tuple[Array, Mask]:
    """Each cell's moment or NaT, by the format or else its spelling, and if its year is short."""
    stamps = by_format(cells, form) if form else np.full(len(cells), "NaT", STAMP)
    is_short, rest = np.full(len(cells), "%y" in form), np.isnat(stamps)
    if re.match("%y|%Y.?%d", form):  # beside such a format, only a full ISO date can be plain
        rest &= matches(cells, r"^\d{4}") & form.startswith("%y")
    others = cells.filter(rest)
    stamps[rest] = _by_spelling(others, day_first)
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
    has_year = matches(cells, r"^\d{4}|^(\d\d?[ -]\pL+|\pL+ \d\d?,)[ -](\d\d){1,2}(\D|$)")
    text = np.where(has_year, cells, None)
    moments = pd.to_datetime(text, "coerce", utc=True, format="mixed")
    return np.array(moments.tz_localize(None), STAMP)


def by_format(cells: pa.Array, form: str) -> Array:
    if re.fullmatch(r"(%[YymdjHMS]){2,}", form):  # as a number, 01012020 has lost its first 0
        cells = pc.utf8_lpad(cells, len(pd.Timestamp(0).strftime(form)), "0")
    text = np.where(matches(cells, r"\d"), cells, None)  # "today" fits every format
    return np.array(pd.to_datetime(text, format=form, errors="coerce"), STAMP)


def _by_spelling(cells: pa.Array, day_first: bool) -> Array:
    cells = pc.replace_substring_regex(cells, r"^(\d{4}) (Q\d)$|^(Q\d)\W(\d{4})$", r"\1\2\4\3")
    cells = pc.replace_substring_regex(cells, r"/\d{4}-\d\d-\d\d$", "")  # the end of a week
    return np.array(list(map(_moment, _with_year_first(cells, day_first).to_pylist())), STAMP)


def _moment(cell: str) -> np.datetime64 | None:
    """pandas would also make a date of 2020.5, May 45 or "today", and guess at Mon 03/04/2020."""
    if re.fullmatch(r"\D*(\d\d?)?|\d{1,7}|\d+\.\d+", cell):
        return None
    try:
        stamp = pd.Period(cell).start_time if "q" in cell.lower() else pd.Timestamp(cell)
    except (ValueError, OverflowError):
        return None
    year = f"{stamp.year:04}"
    if not (cell.startswith(year) or re.fullmatch(rf"\d\d?\D{year}", cell)):
        has_year = stamp.year > 1 and year[2:] in cell[2:]
        if not (has_year and stamp.month_name()[:3].lower() in cell.lower()):
            return None
    return np.datetime64(stamp.tz_localize(None).to_datetime64(), "us")


def _with_year_first(cells: pa.Array, day_first: bool) -> pa.Array:
    """pandas takes the order as a hint only, and would swap day and month where it must."""
    order = r"\2-\1" if day_first else r"\1-\2"
    cells = pc.replace_substring_regex(cells, DAY_AND_MONTH + r"(\d{4})", rf"\3-{order}")
    return pc.replace_substring_regex(cells, DAY_AND_MONTH + r"(\d\d)([ T,]|$)", rf"20\3-{order}\4")


def split_zones(cells: pa.Array) -> tuple[pa.Array, Floats]:
    """The cells without their zones, and seconds ahead of UTC: NaN if none, inf for a mere name."""
    if not matches(cells, r"(?i)\d[:T]\d.*[-+a-z]").any():
        return cells, np.full(len(cells), np.nan)
    found = pc.extract_regex(cells, _ZONE)
    hours, minutes = numbers_in(found, "hours"), np.nan_to_num(numbers_in(found, "minutes"))
    offsets = 3600.0 * hours + np.copysign(60.0 * minutes, hours)
    bare = pc.replace_substring_regex(cells, _ZONE, r"\1\5")
    is_named = np.isnan(hours) & np.asarray(pc.not_equal(bare, cells))
    is_utc = matches(pc.struct_field(found, "name"), "(?i)^(z|utc?|gmt)$")
    return bare, np.where(is_named, np.where(is_utc, 0.0, np.inf), offsets)


def numbers_in(found: pa.StructArray, group: str) -> Floats:
    """The whole numbers that a group of a regular expression took, and NaN where it took none."""
    digits = pc.struct_field(found, group)
    return np.asarray(pc.if_else(pc.equal(digits, ""), None, digits).cast(pa.float64()))


def years_of(stamps: Array) -> Array:
    return stamps.astype("datetime64[Y]").astype(np.int64) + 1970


def from_year(stamps: Array, first_year: int) -> Array:
    """The same days, moved by whole centuries into the hundred years from ``first_year``."""
    months = stamps.astype("datetime64[M]")
    centuries = np.where(np.isnat(stamps), 0, (years_of(stamps) - first_year) // 100)
    return np.asarray(months - centuries * np.timedelta64(1200, "M") + (stamps - months))
