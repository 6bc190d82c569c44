"""The columns of a query that read a row's cells, as `TableSchema.read` does."""

import re
import string
from dataclasses import dataclass, field

import numpy as np

from marginfit.io.export.spellings import ABSENT, known_spellings, missing_numbers
from marginfit.io.export.sql import dates
from marginfit.io.export.sql.syntax import (
    Query,
    Step,
    as_number,
    as_text,
    case,
    column,
    is_among,
    literal,
    number,
)
from marginfit.runtime.arrays import Floats
from marginfit.tables.columns.schema import TableSchema

_NO_NUMBER = ("", "na", "n/a", "nan", "-nan", "null", "?")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)  # as in SQLite
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d:\d\d)(?:\.0+)?)?")


@dataclass
class Cells:
    """Defines each column of the query when it is first asked for."""

    query: Query
    schema: TableSchema
    limits: Floats | None
    checks: list[str] = field(default_factory=list)  # which hold if the row can be read
    unseen: list[str] = field(default_factory=list)  # each holds if a category is not known
    _read: dict[int, dict[str, str]] = field(default_factory=dict)

    def value(self, position: int, part: str = "") -> str:
        """A number, days since 1970, or a code. NULL is a gap, or a category that is not known."""
        if position not in self._read:
            name, levels = self.schema.columns[position], self.schema.levels[position]
            if date := (self.schema.dates or {}).get(name):
                self._read[position] = self._date(name, date.zone)
            else:
                value = self._code(name, levels) if levels else self._clipped(name, position)
                self._read[position] = {"": value}
        return self._read[position][part]

    def number(self, name: str) -> str:
        """An expression over the input."""
        cell = self._cell(name)
        value = as_number(cell)
        # SQLite casts any text to a number. In other databases NaN exceeds every number.
        is_number = f"{cell} = {value} AND ABS({value}) < 1e308"
        self._check(is_number, cell)
        if codes := missing_numbers(self.schema.spelling):
            is_number += f" AND NOT {is_among(value, codes)}"
        return case([(is_number, value)])

    def _cell(self, name: str) -> str:
        if name not in self.schema.elements:
            return column(name)
        source, position = self.schema.elements[name]
        array, length = column(source), (self.schema.lists or {})[source]
        is_whole = f"({array}[1] IS NULL OR {array}[{length}] IS NOT NULL)"
        if (check := f"{is_whole} AND {array}[{length + 1}] IS NULL") not in self.checks:
            self.checks.append(check)
        return f"{array}[{position + 1}]"

    def _check(self, is_valid: str, cell: str) -> None:
        gaps = [*_NO_NUMBER, *(word.strip().lower() for word in self.schema.spelling.missing)]
        self.checks.append(f"({is_valid} OR {is_among(f'LOWER({as_text(cell)})', gaps)})")

    def _clipped(self, name: str, position: int) -> str:
        value = self.query.define(Step.CELLS, "number", self.number(name))
        if self.limits is None or not np.isfinite(self.limits[:, position]).all():
            return value
        low, high = map(number, self.limits[:, position])
        return case([(f"{value} < {low}", low), (f"{value} > {high}", high)], value)

    def _date(self, name: str, zone: str | None) -> dict[str, str]:
        text = as_text(column(name))
        self._check(is_date := dates.is_date(text, zone), column(name))
        if missing := self.schema.spelling.missing:
            is_date += f" AND NOT {is_among(text, _with_moments(dict.fromkeys(missing, ABSENT)))}"
        text = self.query.define(Step.CELLS, "date", case([(is_date, text)]))
        return dates.parts(self.query, text)

    def _code(self, name: str, levels: tuple[str, ...]) -> str:
        spelling, text = self.schema.spelling, as_text(column(name))
        known = _with_moments(known_spellings(levels, spelling))
        for word, digit in ("true", "1"), ("false", "0"):  # SQLite stores a truth as a digit
            if (code := known.get(word, known.get(word.title()))) is not None:
                known = {digit: code, f"{digit}.0": code, word: code} | known
        if not spelling.exact_text:
            text, pairs = f"LOWER({text})", known.items()
            known = {
                w: c for each, c in pairs for w in (each.lower(), each.translate(_ASCII_LOWER))
            }
        text = self.query.define(Step.CELLS, "text", text)
        words: dict[int, list[str]] = {}
        for word, code in known.items():
            words.setdefault(code, []).append(word)
        gaps = words.pop(ABSENT, None)
        branches = [
            (f"{text} = {literal(own[0])}" if len(own) == 1 else is_among(text, own), code)
            for code, own in sorted(words.items())
        ]
        value = self.query.define(Step.VALUES, "level", case(branches))
        self.unseen.append(
            f"{value} IS NULL" + (f" AND NOT {is_among(text, gaps)}" if gaps else "")
        )
        return value


def _with_moments(known: dict[str, int]) -> dict[str, int]:
    """Also as databases write those of the words that are dates."""
    more = {}
    for word, code in known.items():
        if moment := _MOMENT.fullmatch(word):
            day, clock = moment[1], moment[2] or "00:00:00"
            more[f"{day} {clock}"] = code
            if clock == "00:00:00":
                more[day] = code
    return more | known
