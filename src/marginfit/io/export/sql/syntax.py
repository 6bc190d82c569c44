"""Writing SQL. Every name and text of the user's passes through `identifier` or `literal`."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from marginfit.tables.messages import quote

TABLE = "input_rows"
# Databases limit an expression's depth, to 1,000 in SQLite, and each operator in a row adds one.
_MOST_IN_A_ROW = 50
# DuckDB makes a join of each longer IN, and takes a minute to plan 2,000 of those.
_MOST_IN_A_LIST = 5


def identifier(name: str) -> str:
    return _quoted(name, '"')


def column(name: str) -> str:
    """Without the table's name, SQLite would take a column that it lacks for a text."""
    return f"{TABLE}.{identifier(name)}"


def literal(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return number(value)
    return str(value) if isinstance(value, int) else _quoted(str(value), "'")


def number(value: float) -> str:
    """Without an exponent it would be a DECIMAL, which overflows or rounds."""
    if math.isnan(value):
        return "NULL"
    digits = repr(float(value) + 0.0)
    return digits if "e" in digits else f"{digits}e0"


def as_number(sql: str) -> str:
    return f"CAST({sql} AS DOUBLE PRECISION)"


def as_text(sql: str) -> str:
    return f"COALESCE(TRIM(CAST({sql} AS VARCHAR)), '')"


def is_among(sql: str, values: Iterable[Any]) -> str:
    items = list(map(literal, values))
    starts = range(0, len(items), _MOST_IN_A_LIST)
    tests = [f"{sql} IN ({', '.join(items[start : start + _MOST_IN_A_LIST])})" for start in starts]
    return tests[0] if len(tests) == 1 else f"({joined('OR', tests)})"


def case(branches: Iterable[tuple[Any, Any]], otherwise: Any = None, of: str = "") -> str:
    """Conditions, or values ``of`` an expression, with their results."""
    parts = [f"WHEN {when} THEN {then}" for when, then in branches]
    if not parts:
        return "NULL" if otherwise is None else str(otherwise)
    if otherwise is not None:
        parts.append(f"ELSE {otherwise}")
    return " ".join(filter(None, ["CASE", of, *parts, "END"]))


def joined(operator: str, parts: Sequence[str]) -> str:
    if len(parts) <= _MOST_IN_A_ROW:
        return f"\n    {operator} ".join(parts)
    starts = range(0, len(parts), _MOST_IN_A_ROW)
    groups = [joined(operator, parts[start : start + _MOST_IN_A_ROW]) for start in starts]
    return joined(operator, [f"({group})" for group in groups])


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the zero byte in {quote(text)}. Remove it, and refit.")
    return mark + text.replace(mark, 2 * mark) + mark


class Step(IntEnum):
    """The subqueries, innermost first. Each may use the columns of those before it."""

    CELLS = 0
    VALUES = 1
    NODES = 2
    TABLES = 3
    SCORES = 4  # which leaves the earlier columns behind
    WINNER = 5
    TOP = 6
    TOTAL = 7


@dataclass
class Query:
    steps: dict[Step, list[str]] = field(default_factory=dict)
    _n_names: int = 0

    def define(self, step: Step, stem: str, sql: str) -> str:
        """The name of a new column."""
        self._n_names += 1
        name = f"{stem}_{self._n_names}"
        self.steps.setdefault(step, []).append(f"{sql} AS {name}")
        return name

    @property
    def width(self) -> int:
        """The columns of the widest subquery before the scores."""
        return sum(len(own) + 1 for step, own in self.steps.items() if step < Step.SCORES)

    def select(self, outputs: dict[str, str]) -> str:
        """A window function keeps a database from copying a step into each use of its columns."""
        source, inner = TABLE, ""
        for step, own in sorted(self.steps.items()):
            earlier = [f"{inner}.*"] if inner and step != Step.SCORES else []
            inner = f"{step.name.lower()}_step"
            columns = [*earlier, *own, f"ROW_NUMBER() OVER () AS {inner}_row"]
            source = f"(\n{_select(columns, source)}\n) AS {inner}"
        columns = [f"{sql} AS {identifier(name)}" for name, sql in outputs.items()]
        return _select(columns, source) + "\n"


def _select(columns: list[str], source: str) -> str:
    return "SELECT\n  " + ",\n  ".join(columns) + f"\nFROM {source}"
