"""The columns of a survival table: its times, its subjects, and a start that was not named."""

import re
from collections.abc import Collection

import numpy as np

from marginfit.runtime.arrays import Floats
from marginfit.tables.cells.numbers import SECONDS
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.options import ColumnOptions
from marginfit.tables.columns.related_rows import identifier_codes
from marginfit.tables.columns.roles import Role, time_kind
from marginfit.tables.columns.target import Target
from marginfit.tables.columns.text import values_of
from marginfit.tables.messages import quote, warn

_UNIT = r"[\W_]?(t|time|day|week|month|year)?s?[\W_]?"
_START_NAME = re.compile(rf"(?i){_UNIT}(start|begin|entry|enter){_UNIT}|t0|time[\W_]?[01]")
# A start may be past its stop in this share of the rows in which chance would put it there.
_SLIPS, _FEWEST_EXPECTED = 0.05, 12.0
_OVERLAPS = 0.1  # the share of a subject's intervals that may overlap by mistake


def check_time_columns(rows: RawRows, stop: str, start: str | None, choices: ColumnOptions) -> None:
    spelling, durations = choices.spelling, []
    for name in filter(None, (stop, start)):
        numbers = spelling.numbers(rows, name)
        if numbers.invalid.any() and time_kind(rows, name, spelling, choices.dates) == "date":
            fault = "is a date. Give the time since the start of follow-up, such as in days."
            rows.refuse(name, numbers.invalid, fault)
        if numbers.format.unit == SECONDS:
            durations.append(name)
    if start and len(durations) == 1:
        raise ValueError(
            f"Of {quote(start)} and {quote(stop)}, only {quote(durations[0])} holds durations, "
            "which count in seconds. Give both as numbers in one unit, such as days."
        )
    if durations:
        warn(
            f"Column {quote(stop)} holds durations, so the times of --horizon and --survival-at "
            "count in seconds. For another unit, give it as numbers."
        )


def unless_subject(
    rows: RawRows, role: Role, target: Target, starts: Floats, stops: Floats
) -> Role:
    """An identifier whose intervals follow each other is set aside.

    As a feature it would tell who has the event, and take up the effect of every other column.
    """
    if role.kind == "ignored" or (codes := identifier_codes(rows, role, target, stops)) is None:
        return role
    order = np.lexsort((starts, codes))
    overlaps = (starts[order][1:] < stops[order][:-1])[np.diff(codes[order]) == 0]
    is_subject = overlaps.mean() <= _OVERLAPS
    return Role(role.name, "ignored", reason="the subject of the intervals") if is_subject else role


def refuse_unnamed_start(data: Dataset, chosen: Collection[str]) -> None:
    """As a feature, a start would count each row as at risk from time 0, and bias every ratio.

    Columns whose kind the user has ``chosen`` are left alone.
    """
    used, ordered = (role for role in data.roles if role.kind != "ignored"), np.sort(data.y)
    for role, values in zip(used, values_of(data.X).T, strict=False):
        is_open = role.kind == "numeric" and role.name not in chosen
        if is_open and _is_start(role.name, values, data.y, ordered):
            name = quote(role.name)
            raise ValueError(
                f"The rows look like intervals of time, from {name} to {quote(data.target.name)}. "
                f"If they are, pass --start {name}.\nIf that column is a feature that is known at "
                "time 0, pass it to --numeric."
            )


def _is_start(name: str, values: Floats, stops: Floats, ordered_stops: Floats) -> bool:
    """Whether it is below the stop far more often than by chance, or is below it and so named."""
    n_late = np.count_nonzero(values >= stops)
    expected = ordered_stops.searchsorted(values[~np.isnan(values)], "right").sum() / len(stops)
    if _START_NAME.fullmatch(name):
        return bool(n_late <= _SLIPS * len(stops) and n_late <= expected / 2.0)
    return bool(expected >= _FEWEST_EXPECTED and n_late <= _SLIPS * expected)
