"""The text of cells, split into signs, digits and units, under either decimal mark."""

from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marginfit.runtime.arrays import Array, Floats, Indices, Mask

_DASHES = ("-", "--", "–", "—")
NO_NUMBER = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", *_DASHES)
GROUP_MARKS = {".": ", '’", ",": ". '’"}
# Currency codes are listed, since any three capitals would also match the prefix of a ticket.
_UNIT = (
    r"%|[A-Z]{0,3}\p{Sc}|USD|EUR|GBP|JPY|CHF|CNY|CAD|AUD|NZD|HKD|SGD|INR|BRL|MXN|ZAR|SEK|NOK|DKK"
    r"|PLN|CZK|HUF|kr\.?|zł|Kč"
)
_AROUND_UNIT = (
    rf"^(?P<sign>[-+(]?) *(?P<before>{_UNIT})? *(?P<digits>.*?) *(?P<after>{_UNIT})? *"
    r"(?P<end>[)-]?)$"
)


class ParsedCells:
    """A column's text, split into digits and units. Each distinct cell is parsed once."""

    def __init__(self, column: pa.ChunkedArray) -> None:
        self._written, self._codes = distinct_cells(column)
        text = self._written
        if not pc.all(pc.string_is_ascii(text)).as_py():
            text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
        self._trimmed = text = pc.utf8_trim_whitespace(text)
        self._units = pa.repeat("", len(text))
        if (has_unit := matches(text, _UNIT)).any():
            parts = pc.extract_regex(pc.if_else(has_unit, text, None), _AROUND_UNIT).flatten()
            sign, before, digits, after, end = parts
            text = pc.coalesce(pc.binary_join_element_wise(sign, digits, end, ""), text)
            self._units = pc.binary_join_element_wise(before, after, "").fill_null("")
        negative = r"^\( *([\d.,].*?) *\)$|^(\d.*)-$"  # as accountants write it
        self._digits = pc.replace_substring_regex(pc.ascii_lower(text), negative, r"-\1\2")
        self._is_number = {mark: matches(self._digits, _pattern(mark)) for mark in ".,"}
        self.readable = {mark: self._each(found) for mark, found in self._is_number.items()}

    def decimal_mark(self) -> str | None:
        lead = int(self.readable["."].sum()) - int(self.readable[","].sum())
        return "." if lead > 0 else "," if lead < 0 else None

    def values(self, mark: str) -> Floats:
        text = pc.if_else(self._is_number[mark], self._digits, None)
        for group_mark in GROUP_MARKS[mark]:
            text = pc.replace_substring(text, group_mark, "")
        return self._each(pc.replace_substring(text, mark, ".").cast(pa.float64()))

    def seconds(self, pattern: str) -> Floats:
        fitting = matches(self._trimmed, pattern)
        seconds = np.full(len(fitting), np.nan)
        durations = pd.to_timedelta(self._trimmed.filter(fitting).to_pylist(), errors="coerce")
        seconds[fitting] = durations.total_seconds()
        return self._each(seconds)

    def units(self, counted: Mask) -> dict[str, Mask]:
        """For each unit, and for none, the ``counted`` cells that have it."""
        encoded = pc.dictionary_encode(self._units)
        names, codes = encoded.dictionary.to_pylist(), self._each(encoded.indices)
        found = {names[code]: counted & (codes == code) for code in np.unique(codes[counted])}
        return {"": np.zeros_like(counted)} | found

    def holding(self, mark: str) -> Mask:
        return self._each(pc.match_substring(self._digits, mark))

    def is_dash(self) -> Mask:
        return self._each(pc.is_in(self._digits, pa.array(_DASHES)))

    def among(self, words: Collection[str]) -> Mask:
        return self._each(is_among(self._written, words))

    def end_in_space(self) -> bool:
        return bool(matches(self._written, r"\d $").any())

    def _each(self, of_distinct: pa.Array | Array) -> Array:
        return np.asarray(np.asarray(of_distinct)[self._codes])


def _pattern(decimal: str) -> str:
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if decimal == "." else ""
    grouped = rf"[1-9]\d{{0,2}}([{GROUP_MARKS[decimal]}]\d{{3}})+{lakhs}"
    plain = rf"(\d+([{decimal}]\d*)?|[{decimal}]\d+)(e[+-]?\d+)?"
    return rf"^[+-]?({plain}|({grouped})([{decimal}]\d*)?)$"


def distinct_cells(column: pa.ChunkedArray) -> tuple[pa.Array, Indices]:
    """The column's different texts, and each row's position among them."""
    text = as_text(column).fill_null("")
    cells = pc.unique(text)
    return cells, pc.index_in(text, cells).to_numpy()


def matches(text: pa.Array | pa.ChunkedArray, pattern: str) -> Mask:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False))


def is_among(text: pa.ChunkedArray, words: Collection[str]) -> Mask:
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text.fill_null("")))
    return np.asarray(pc.is_in(text, pa.array([word.strip().lower() for word in words], text.type)))


def decimal_mark(cells: list[str]) -> str | None:
    """The mark under which more of the cells are numbers."""
    return ParsedCells(pa.chunked_array([cells], pa.string())).decimal_mark()


def numbers_and_words(cells: list[str]) -> tuple[Mask, Mask]:
    """Which cells are numbers, under either decimal mark, and which are words."""
    parsed = ParsedCells(pa.chunked_array([cells], pa.string()))
    is_number = parsed.readable["."] | parsed.readable[","]
    return is_number, ~is_number & ~parsed.among(NO_NUMBER)


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    with suppress(pa.ArrowException):
        return column.cast(pa.string())
    cells = column.to_pylist()
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    is_interval = getattr(kind, "extension_name", None) == "pandas.interval"  # as from pd.cut
    if is_interval and not pa.types.is_temporal(kind.subtype):  # stored models know those as dicts
        cells = [cell and pd.Interval(**cell, closed=kind.closed) for cell in cells]
    return pa.chunked_array([[None if cell is None else str(cell) for cell in cells]], pa.string())
