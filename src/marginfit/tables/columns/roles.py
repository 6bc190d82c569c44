"""What each column of a table is: numbers, categories, or something a model should not learn."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marginfit.runtime.arrays import Floats
from marginfit.tables.cells.names import numbered_name
from marginfit.tables.cells.numbers import NumberFormat, Numbers
from marginfit.tables.cells.rows import Rows
from marginfit.tables.cells.spelling import Categories, Spelling, require_numbers
from marginfit.tables.columns.dates import DATE, DateColumn, DateError
from marginfit.tables.columns.text import TextColumn
from marginfit.tables.messages import quote, warn

Kind = Literal["numeric", "categorical", "date", "text", "ignored"]

_FEW = 20
_FEW_LEVELS = 10
_MANY_PHRASES = 1_000
_FEW_WORDS = 3
_NEARLY_ALL = 0.98
_INVALID_SHARE = 0.1
_WORDS_IN_PROSE, _WORDS_IN_PHRASE = 6, 2.5
_WORD = re.compile(r"\W*[^\W\d_]+(?:['’-][^\W\d_]+)*\W*")
_DATES, _PROSE = "dates", "free text"
_CURE = ", or pass the column to --categorical or --ignore"
# id, user_id, userId, ID_number, "Row", and what pandas and R call an index.
IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_]|^(index|row|row.?names?|no\.?|#|unnamed: \d+"
    r"|__index_level_\d+__)$)|[a-z](Id|ID)$"
)
_CODE_NAME = re.compile(r"(?i:(^|[\W_])(zip|(zip|post|postal)?code)$)|[a-z]Code$")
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


def decide_role(
    rows: Rows, name: str, spelling: Spelling, forced: Kind | None, date_order: str | None = None
) -> Role:
    """The column's role: the one ``forced`` on it by the user, or else what its cells suggest."""
    if forced == "ignored":
        return Role(name, "ignored", reason="by request")
    if forced == "categorical":
        return _categorical(name, spelling.categories(rows, name))
    if forced == "date":
        return Role(name, "date", date=DateColumn.of(rows, name, spelling, date_order))
    if forced == "text":
        return _text(rows, name)
    if name in rows.index and not forced:
        return Role(name, "ignored", reason="the data frame's index")
    numbers = spelling.numbers(rows, name)
    coded = not forced and are_codes(rows, name, spelling, numbers)
    if forced == "numeric" or not (coded or numbers.invalid.any()):
        values = require_numbers(numbers, rows, name, _CURE)
        reason = "" if forced else _why_not_numbers(name, values[numbers.present], rows.has_header)
        # In a sample, a count of the rows has the gaps of their positions.
        counts = len(rows) >= _FEW and np.ptp(values - rows.positions) == 0.0
        if counts and values[0].is_integer() and not (forced or reason):
            reason = "row number"
        if not (forced or reason):
            _warn_if_named_as_code(name, values[numbers.present])
        return Role(name, "ignored" if reason else "numeric", reason=reason, format=numbers.format)
    categories = spelling.categories(rows, name)
    if not coded and are_numbers_with_errors(numbers, categories):
        require_numbers(numbers, rows, name, _CURE)
    reason = _why_not_categories(rows, name, categories)
    if reason == _PROSE:
        return _text(rows, name)
    if reason == _DATES:
        try:
            return decide_role(rows, name, spelling, "date", date_order)
        except DateError as error:
            return Role(name, "ignored", reason=f"dates, but {error.reason}")
    if not coded and 4 * numbers.present.sum() >= numbers.invalid.sum():
        mixture = f"numbers mixed with text, such as {rows.point_at(name, numbers.invalid)}"
        if reason:
            return Role(name, "ignored", reason=mixture)
        warn(f"Taken as categories: {mixture}. See --numeric and --missing.")
    return Role(name, "ignored", reason=reason) if reason else _categorical(name, categories)


def are_codes(rows: Rows, name: str, spelling: Spelling, numbers: Numbers) -> bool:
    """Whether cells that pass for numbers are categories: declared so, or like 1, 01 and 001."""
    if numbers.invalid.any():
        return False
    column, values = rows.column(name), numbers.values[numbers.present]
    if pa.types.is_dictionary(column.type):
        return bool(len(values)) and not pa.types.is_floating(column.type.value_type)
    if column.type not in (pa.string(), pa.large_string()) or (values != np.round(values)).any():
        return False
    if not pc.any(pc.match_substring_regex(column, r"^\s*0\d+\s*$")).as_py():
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
    return words <= _FEW_WORDS and values > min(_FEW_LEVELS, present / 2 + words)


def _warn_if_named_as_code(name: str, values: Floats) -> None:
    is_named = IDENTIFIER_NAME.search(name) or _CODE_NAME.search(name)
    if is_named and (values == np.round(values)).all() and len(np.unique(values)) > 2:
        warn(
            f"Column {quote(name)} is used as a quantity, but its name suggests codes.\n"
            "Pass it to --categorical if it names shops or places, else to --numeric or --ignore."
        )


def _text(rows: Rows, name: str) -> Role:
    if (text := TextColumn.of(rows, name)).words:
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


def _why_not_numbers(name: str, values: Floats, has_header: bool) -> str:
    if not len(values):
        return "empty"
    if values.min() == values.max():
        return "constant"
    if (values != np.round(values)).any():
        return ""
    distinct = len(np.unique(values))
    if distinct >= _NEARLY_ALL * len(values):
        middle_half = np.ptp(np.quantile(values, [0.25, 0.75]))
        nearly_gapless = distinct >= _FEW and middle_half < distinct
        counting = distinct > _FEW_WORDS and values[0] in (0, 1) and (np.diff(values) == 1).all()
        if nearly_gapless or counting or (has_header and name == numbered_name(0)):
            return "row number"
    return "identifier" if 2 * distinct > len(values) and IDENTIFIER_NAME.search(name) else ""


def _why_not_categories(rows: Rows, name: str, categories: Categories) -> str:
    keys = [key for key in categories.keys if key]
    if len(categories.keys) == 1:
        return "constant"
    filled = categories.filled
    if len(keys) <= _FEW:
        if len(keys) == filled.sum() > _FEW_WORDS:
            if all(map(DATE.match, keys)):
                return _DATES
            return _PROSE if _is_prose(name, categories) else "identifier or free text"
        return ""
    sample = keys[:: 1 + len(keys) // 1_000]
    if 2 * sum(1 for key in sample if DATE.match(key)) > len(sample):
        return _DATES
    units = Counter(match[1] for key in sample if (match := _QUANTITY.fullmatch(key)))
    if any(unit and count > 0.9 * len(sample) for unit, count in units.items()):
        raise ValueError(
            f"{rows.owner}: {rows.point_at(name, filled)}, and the cells below it are numbers with "
            f"text attached.\nLeave the bare numbers, or pass {quote(name)} to --categorical or "
            "--ignore."
        )
    is_long = np.mean([len(key.split()) for key in sample]) >= _WORDS_IN_PROSE
    is_no_category = is_long or 2 * len(keys) > filled.sum()
    if (is_no_category or len(keys) > _MANY_PHRASES) and _is_prose(name, categories):
        return _PROSE
    return "identifier or free text" if is_no_category else ""
