"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5, 1 234,5, −3, (3), $5 and 12%."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from marginfit.runtime.arrays import Floats, Mask

# Beyond this a square overflows.
_LARGEST = 1e150
_NO_NUMBER = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", "-", "--", "–", "—")
_USUAL_GAPS = pa.array(["NA", "N/A", "NULL", "?"])
_UNITS = {"%": 0.01, "$": 1.0, "€": 1.0, "£": 1.0, "¥": 1.0}
_GROUP_MARKS = {".": ", '’", ",": ". '’"}


def _pattern(decimal: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{_GROUP_MARKS[decimal]}]\d{{3}})+"
    return rf"^[+-]?((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?$"


@dataclass(frozen=True, slots=True)
class Numbers:
    """A column read as numbers. ``values`` is NaN where a cell is missing or is not a number."""

    values: Floats
    stray: Mask  # neither a number nor missing
    ambiguous: Mask  # like 1,234, with nothing to say which mark is the decimal one

    @property
    def present(self) -> Mask:
        return ~np.isnan(self.values) | self.ambiguous


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    with suppress(pa.ArrowException):
        return column.cast(pa.string())
    cells = [None if cell is None else str(cell) for cell in column.to_pylist()]
    return pa.chunked_array([cells], pa.string())


def read_numbers(
    column: pa.ChunkedArray, decimal: str | None = None, missing: Collection[str] = ()
) -> Numbers:
    """Read a column. ``decimal`` settles cells like 1,234 if the column's other cells do not."""
    nowhere = np.zeros(len(column), dtype=bool)
    values = _plain_numbers(column, decimal)
    numbers = (
        _written_numbers(column, decimal, missing)
        if values is None
        else Numbers(values, nowhere, nowhere)
    )
    values, too_large = numbers.values, np.abs(numbers.values) > _LARGEST
    if missing:
        codes = read_numbers(pa.chunked_array([list(missing)], pa.string()), decimal).values
        declared = np.isin(values, codes) | _is_word(as_text(column), missing)
        values, too_large = np.where(declared, np.nan, values), too_large & ~declared
    if too_large.any():
        values = np.where(too_large, np.nan, values)
    return Numbers(values, numbers.stray | too_large, numbers.ambiguous)


def count_marks(column: pa.ChunkedArray) -> dict[str, int]:
    """For each decimal mark, the cells that are numbers under it alone."""
    return _votes(_readable(_tidy(column)[0]))


def _plain_numbers(column: pa.ChunkedArray, decimal: str | None) -> Floats | None:
    """The usual case, at ten times the speed: bare digits, and gaps marked as programs do."""
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return _to_floats(column)
    text = as_text(column)
    if decimal == ",":
        if _occurs(".", text):
            return None
        text = pc.replace_substring(text, ",", ".")
    with suppress(pa.ArrowInvalid):
        return _to_floats(text)
    with suppress(pa.ArrowInvalid):
        return _to_floats(pc.if_else(pc.is_in(text, _USUAL_GAPS), None, text))
    return None


def _written_numbers(
    column: pa.ChunkedArray, decimal: str | None, missing: Collection[str]
) -> Numbers:
    text, unit = _tidy(column)
    absent = _is_word(column, (*_NO_NUMBER, *missing))
    readable = _readable(text)
    votes = _votes(readable)
    if votes["."] != votes[","]:
        decimal = max(votes, key=votes.__getitem__)
    mark = decimal or "."
    ambiguous = np.zeros_like(absent)
    if decimal is None:
        ambiguous = readable["."] & _to_mask(pc.match_substring(text, ","))
    text = pc.if_else(pa.array(readable[mark] & ~ambiguous), text, None)
    for group_mark in _GROUP_MARKS[mark]:
        text = pc.replace_substring(text, group_mark, "")
    values = _to_floats(pc.replace_substring(text, mark, "."))
    return Numbers(values * unit, ~readable[mark] & ~absent, ambiguous)


def _tidy(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, float]:
    """Text without what surrounds the digits, and the factor that the unit removed stands for."""
    text = as_text(column).fill_null("")
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    # One unit at most: dollars beside euros are not one column of numbers.
    unit = next((sign for sign in _UNITS if _occurs(sign, text)), None)
    if unit is not None:
        text = pc.replace_substring(text, unit, "", max_replacements=1)
    text = pc.ascii_lower(pc.utf8_trim_whitespace(text))
    if any(pc.any(pc.ends_with(text, end)).as_py() for end in ")-"):  # an accountant's negatives
        text = pc.replace_substring_regex(text, r"^\((\d.*)\)$|^(\d.*)-$", r"-\1\2")
    return text, _UNITS.get(unit or "", 1.0)


def _occurs(sign: str, text: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.match_substring(text, sign)).as_py())


def _readable(text: pa.ChunkedArray) -> dict[str, Mask]:
    return {mark: _to_mask(pc.match_substring_regex(text, _pattern(mark))) for mark in ".,"}


def _votes(readable: dict[str, Mask]) -> dict[str, int]:
    both = readable["."] & readable[","]
    return {mark: int((mask & ~both).sum()) for mark, mask in readable.items()}


def _is_word(column: pa.ChunkedArray, words: Collection[str]) -> Mask:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(as_text(column).fill_null("")))
    return _to_mask(pc.is_in(text, pa.array([word.strip().lower() for word in words])))


def _to_floats(column: pa.ChunkedArray) -> Floats:
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(), dtype=np.float64)


def _to_mask(column: pa.ChunkedArray) -> Mask:
    return np.asarray(column.to_numpy(), dtype=bool)
