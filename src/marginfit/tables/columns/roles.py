"""What each column of a table is: numbers, categories, or something a model should not learn."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marginfit.tables.cells.numbers import NumberFormat, Numbers
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.spelling import Categories, Spelling, require_numbers
from marginfit.tables.cells.syntax import as_text, matches
from marginfit.tables.columns.dates import DateColumn, holds_moments
from marginfit.tables.columns.identifiers import counts_periods, is_named_as_code, why_identifier
from marginfit.tables.columns.text import TextColumn
from marginfit.tables.messages import quote, warn

Kind = Literal["numeric", "categorical", "date", "text", "ignored"]

_FEW = 20
_FEW_LEVELS = 10
_MANY_PHRASES = 1_000
_FEW_WORDS = 3
_INVALID_SHARE = 0.1
_WORDS_IN_PROSE, _WORDS_IN_PHRASE = 6, 2.5
_WORD = re.compile(r"\W*[^\W\d_]+(?:['’-][^\W\d_]+)*\W*")
_PROSE = "free text"
_CURE = ", or pass the column to --categorical or --ignore"
_QUANTITY = re.compile(r"[(+-]?[\d.,]*\d ?([^\d]*)")


@dataclass(frozen=True, slots=True)
class Role:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()  # of a categorical column
    reason: str = ""  # for setting it aside
    format: NumberFormat | None = None  # of a numeric column
    date: DateColumn | None = None
    text: TextColumn | None = None
    counts_periods: bool = False  # so that new rows go on beyond its range


def decide_role(
    rows: RawRows, name: str, spelling: Spelling, forced: Kind | None, dates: DateColumn
) -> Role:
    """The column's role: the one ``forced`` on it by the user, or else what its cells suggest."""
    if forced == "ignored":
        return Role(name, "ignored", reason="by request")
    if forced == "categorical":
        return _categorical(name, spelling.categories(rows, name))
    if forced == "date":
        return Role(name, "date", date=dates.fit(rows, name, spelling))
    if forced == "text":
        return _text(rows, name, spelling)
    if name in rows.index and not forced:
        return Role(name, "ignored", reason="the data frame's index")
    numbers = spelling.numbers(rows, name)
    if forced == "numeric":
        require_numbers(numbers, rows, name, _CURE)
        return _numeric(name, numbers)
    if _is_calendar(rows, name, spelling, numbers, dates):
        return decide_role(rows, name, spelling, "date", dates)
    coded = are_codes(rows, name, spelling, numbers)
    if not (coded or numbers.invalid.any()):
        return _role_of_numbers(rows, name, spelling, numbers)
    categories = spelling.categories(rows, name)
    if not coded and are_numbers_with_errors(numbers, categories):
        require_numbers(numbers, rows, name, _CURE)
    reason = _why_not_categories(rows, name, categories)
    if reason == _PROSE:
        return _text(rows, name, spelling)
    if not coded and 4 * numbers.present.sum() >= numbers.invalid.sum():
        mixture = f"numbers mixed with text, such as {rows.point_at(name, numbers.invalid)}"
        if reason:
            return Role(name, "ignored", reason=mixture)
        warn(f"Taken as categories: {mixture}. See --numeric and --missing.")
    return Role(name, "ignored", reason=reason) if reason else _categorical(name, categories)


def are_codes(rows: RawRows, name: str, spelling: Spelling, numbers: Numbers) -> bool:
    """Whether cells that pass for numbers are categories: declared so, or like 1, 01 and 001."""
    if numbers.invalid.any():
        return False
    column, values = rows.column(name), numbers.values[numbers.present]
    if pa.types.is_dictionary(column.type):
        return bool(len(values))
    if column.type not in (pa.string(), pa.large_string()) or (values != np.round(values)).any():
        return False
    if not matches(column, r"^\s*0\d+\s*$").any():
        return False
    codes = spelling.categories(rows, name).codes[numbers.present]
    if len(np.unique(codes)) == len(np.unique(values)):
        return False
    warn(
        f"Column {quote(name)} has cells that differ only in leading zeros, so they were taken "
        "as codes. If they are numbers, see --numeric or, for the target, --task."
    )
    return True


def are_numbers_with_errors(numbers: Numbers, categories: Categories) -> bool:
    """Whether the words in a column are faults, unlike those of 0, 1, 2, 3+ or of ticket codes."""
    invalid, present = numbers.invalid.sum(), numbers.present.sum()
    if invalid <= _INVALID_SHARE * (present + invalid):
        return True
    words = len(np.unique(categories.codes[numbers.invalid]))
    values = len(np.unique(categories.codes[numbers.present]))
    if words <= _FEW_LEVELS and values > _FEW + words:
        return True
    return words <= _FEW_WORDS and values > min(_FEW_LEVELS, present / 2 + words)


def time_kind(rows: RawRows, name: str, spelling: Spelling, dates: DateColumn) -> Kind:
    """The --time column is one of two kinds, so it is never taken for a row number."""
    numbers = spelling.numbers(rows, name)
    is_dated = _holds_dates(rows, name, numbers, dates) or not numbers.present.any()
    return "date" if is_dated else "numeric"


def _holds_dates(rows: RawRows, name: str, numbers: Numbers, dates: DateColumn) -> bool:
    """Numbers are dates only by their type, by a named format, or if they are like 20240131."""
    column = rows.column(name)
    is_like_a_day = (np.abs(numbers.values - 2e7) < 3e6).any()
    may_be = dates.format or numbers.invalid.any() or holds_moments(column) or is_like_a_day
    return bool(may_be and dates.recognises(column))


def _is_calendar(
    rows: RawRows, name: str, spelling: Spelling, numbers: Numbers, dates: DateColumn
) -> bool:
    """A few dates that repeat are categories, unless their spelling may change."""
    if not _holds_dates(rows, name, numbers, dates):
        return False
    column = rows.column(name)
    if pc.count_distinct(as_text(column)).as_py() > 2 * _FEW:
        return True
    categories = spelling.categories(rows, name)
    distinct = sum(map(bool, categories.keys))
    has_zone = getattr(column.type, "tz", None)
    if dates.has_format_of(column) or has_zone or not numbers.invalid.any():
        return distinct > 1
    return distinct > _FEW or distinct == categories.filled.sum() > _FEW_WORDS


def _role_of_numbers(rows: RawRows, name: str, spelling: Spelling, numbers: Numbers) -> Role:
    values = require_numbers(numbers, rows, name, _CURE)[numbers.present]
    if not len(values) or values.min() == values.max():
        return Role(name, "ignored", reason="constant" if len(values) else "empty")
    if (values == np.round(values)).all():
        if reason := why_identifier(rows, name, numbers.values):
            return Role(name, "ignored", reason=reason)
        if is_named_as_code(name) and len(np.unique(values)) > 2:
            return _categorical(name, spelling.categories(rows, name))
    return _numeric(name, numbers)


def _numeric(name: str, numbers: Numbers) -> Role:
    is_counter = counts_periods(name, numbers.values[numbers.present])
    return Role(name, "numeric", format=numbers.format, counts_periods=is_counter)


def _text(rows: RawRows, name: str, spelling: Spelling) -> Role:
    if (text := TextColumn.of(rows, name, spelling)).words:
        return Role(name, "text", text=text)
    return Role(name, "ignored", reason="text in which no word repeats")


def _is_prose(name: str, categories: Categories) -> bool:
    """Names and addresses are short, and are mostly capitals and digits."""
    ways = categories.spellings[:: 1 + len(categories.keys) // 1_000]
    cells = [each[0].split() for each in ways if each[0]]
    words = [word for cell in cells for word in cell]
    if len(words) >= _WORDS_IN_PROSE * len(cells):
        return 2 * sum(bool(_WORD.fullmatch(word)) for word in words) > len(words)
    lower = sum(word.islower() and bool(_WORD.fullmatch(word)) for word in words)
    is_phrase = len(words) >= _WORDS_IN_PHRASE * len(cells) and 2 * lower > len(words)
    return is_phrase and "name" not in name.lower()


def _categorical(name: str, categories: Categories) -> Role:
    categories.warn_of_merges(name)
    return Role(name, "categorical", categories.labels)


def _why_not_categories(rows: RawRows, name: str, categories: Categories) -> str:
    keys = [key for key in categories.keys if key]
    if len(categories.keys) == 1:
        return "constant"
    filled = categories.filled
    if len(keys) <= _FEW:
        if len(keys) == filled.sum() > _FEW_WORDS:
            return _PROSE if _is_prose(name, categories) else "identifier or free text"
        return ""
    sample = keys[:: 1 + len(keys) // 1_000]
    units = Counter(match[1] for key in sample if (match := _QUANTITY.fullmatch(key)))
    if any(unit and count > 0.9 * len(sample) for unit, count in units.items()):
        cure = f"Leave the bare numbers, or pass {quote(name)} to --categorical or --ignore."
        rows.refuse(name, filled, f"and the cells below it are numbers with text attached.\n{cure}")
    is_long = np.mean([len(key.split()) for key in sample]) >= _WORDS_IN_PROSE
    is_no_category = is_long or 2 * len(keys) > filled.sum()
    if (is_no_category or len(keys) > _MANY_PHRASES) and _is_prose(name, categories):
        return _PROSE
    return "identifier or free text" if is_no_category else ""
