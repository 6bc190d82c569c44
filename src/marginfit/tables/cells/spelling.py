"""Which cells are the same category or label, and which are missing."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Context, Decimal

import numpy as np
import pyarrow as pa

from marginfit._stored import Storable
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.tables.cells.numbers import SECONDS, Numbers, as_seconds, read_numbers
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.syntax import distinct_cells
from marginfit.tables.messages import quote, warn

MISSING = ""
# Fewer than for numbers: "none" and "-" are real categories.
_NO_CATEGORY = frozenset(["na", "n/a", "#n/a", "<na>", "nan", "null", "?"])
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_LEADING_ZEROS = re.compile(r"^0+(?=\d+$)", re.ASCII)
_WHOLE = re.compile(r"[+-]?\d+([.,]0*)?")
_DECIMAL_COMMA = re.compile(r",(?!\d{3}$)")
_OLD_INTERVAL = re.compile(r"\{'left': (\S+), 'right': (\S+)\}")  # as 0.2.0 stored pd.cut's
_TYPOGRAPHY = str.maketrans("‘’“”–—−\0\u200b\ufeff", "''\"\"---   ")


@dataclass(frozen=True, slots=True)
class Categories:
    """A column read as categories, in the order of their keys."""

    keys: list[str]
    spellings: list[list[str]]  # of each category, commonest first
    codes: Indices  # of each row

    @property
    def labels(self) -> tuple[str, ...]:
        """How each category is written: by its commonest spelling, or as `MISSING`."""
        pairs = zip(self.keys, self.spellings, strict=True)
        return tuple(spellings[0] if key else MISSING for key, spellings in pairs)

    @property
    def filled(self) -> Mask:
        """The rows that are not missing."""
        return np.array([key != MISSING for key in self.keys], dtype=bool)[self.codes]

    def codes_among(self, known: dict[str, int]) -> Floats:
        """Each row's code by the ``known`` keys, or NaN if its key is not among them.

        Spreadsheets and pandas drop leading zeros, so 7 finds 007 if no other code could be meant.
        """
        bare: dict[str, float] = {}
        if not known.keys() >= set(self.keys):
            for key, code in known.items():
                digits = _LEADING_ZEROS.sub("", key)
                bare[digits] = np.nan if digits in bare else code
        codes = [known.get(key, bare.get(_LEADING_ZEROS.sub("", key), np.nan)) for key in self.keys]
        return np.array(codes, dtype=np.float64)[self.codes]

    def warn_of_merges(self, name: str) -> None:
        for key, spellings in zip(self.keys, self.spellings, strict=True):
            if key and len(spellings) > 1 and not all(map(_WHOLE.fullmatch, spellings)):
                warn(
                    f"In column {quote(name)}, {quote(spellings[1])} was taken to mean "
                    f"{quote(spellings[0])}. Pass --exact-text to keep such spellings apart."
                )
                return


@dataclass(frozen=True)
class Spelling(Storable):
    """The user's settings for cells: more words for "missing", and whether letter case matters.

    An empty word among ``missing`` means that NA and the like are real categories.
    """

    missing: tuple[str, ...] = ()
    exact_text: bool = False

    def with_missing(self, words: Sequence[str]) -> "Spelling":
        return Spelling((*self.missing, *words), self.exact_text)

    @property
    def missing_words(self) -> tuple[str, ...]:
        """What stands for a missing text."""
        return self.missing if "" in self.missing else (*self.missing, *_NO_CATEGORY)

    def key(self, cell: str) -> str:
        """Equal for cells that mean the same: 1 and 1.0, or Male and " male", but not 01."""
        text = cell.strip()
        if self.exact_text:
            return text
        text = " ".join(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).split())
        number = _DECIMAL_COMMA.sub(".", text)
        if _NUMBER.fullmatch(number) and not text.isdigit():
            return f"{Decimal(number).normalize(Context(len(number))) or Decimal(0):f}"
        return text.casefold().rstrip(".") or text

    def code_by_key(self, labels: Sequence[str]) -> dict[str, int]:
        codes = {self.key(label): code for code, label in enumerate(labels)}
        for code, label in enumerate(labels):
            if ends := _OLD_INTERVAL.fullmatch(label):
                codes |= {f"{a}{ends[1]}, {ends[2]}{b}": code for a in "([" for b in ")]"}
        return codes

    def categories(self, rows: RawRows, name: str) -> Categories:
        column, known = rows.column(name), rows.formats.get(name)
        if pa.types.is_duration(column.type) and not (known and known.unit is None):
            column = as_seconds(column)
        cells, of_rows = distinct_cells(column)
        absent = {self.key(word) for word in self.missing}
        usual = frozenset() if "" in self.missing else _NO_CATEGORY
        keys = [self.key(cell) for cell in cells.to_pylist()]
        keys = [MISSING if key in absent or key.lower() in usual else key for key in keys]
        code_of = {key: code for code, key in enumerate(sorted(set(keys)))}
        codes = np.array([code_of[key] for key in keys], dtype=np.intp)
        spellings: list[dict[str, None]] = [{} for _ in code_of]
        order = np.argsort(-np.bincount(of_rows), kind="stable")
        for code, cell in zip(codes[order], cells.take(order).to_pylist(), strict=True):
            spellings[code][cell.strip()] = None
        return Categories(list(code_of), [list(ways) for ways in spellings], codes[of_rows])

    def numbers(self, rows: RawRows, name: str) -> Numbers:
        column, known = rows.column(name), rows.formats.get(name)
        if pa.types.is_duration(column.type) and known and known.unit != SECONDS:
            cause = f"{rows.owner} has durations in column {quote(name)}"
            if known.unit is not None:
                raise ValueError(f"{cause}, and training had numbers. Give numbers in that unit.")
            warn(f"{cause}. The model knows no unit for them, and reads {column.type.unit}.")
        typed = None if rows.typed is None else rows.typed_numbers(name)
        return read_numbers(column, rows.decimal, self.missing, known, typed)

    def strict_numbers(self, rows: RawRows, name: str) -> Floats:
        return require_numbers(self.numbers(rows, name), rows, name)


def require_numbers(numbers: Numbers, rows: RawRows, name: str, other_cure: str = "") -> Floats:
    """The column's values, or an error that points at a cell that is not a number."""
    n_invalid = int(numbers.invalid.sum())
    others = f" (nor are {n_invalid - 1:,} more)" if n_invalid > 1 else ""
    cure = f"Correct it, or declare it missing with --missing WORD{other_cure}."
    rows.refuse(name, numbers.invalid, f"is not a number{others}.\n{cure}")
    if numbers.ambiguous.any():
        raise ValueError(
            f"{rows.owner}: the separator in {rows.point_at(name, numbers.ambiguous)}, may mark "
            "decimals or thousands.\nSay which with --decimal comma or --decimal point."
        )
    fault = "differs from its column in the % sign, and may be off by a factor of 100."
    rows.refuse(name, numbers.percent_in_doubt, f"{fault}\nWrite it as the column was in training.")
    for note, cells in numbers.notes.items():
        if cells.any():
            warn(f"{rows.point_at(name, cells)}, {note}.", topic=f"{name} {note}")
    return numbers.values
