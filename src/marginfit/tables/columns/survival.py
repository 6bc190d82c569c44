"""A survival table whose rows are intervals, though the user named no --start."""

import re
from collections.abc import Collection

import numpy as np

from marginfit.runtime.arrays import Floats
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.text import values_of
from marginfit.tables.messages import quote

_UNIT = r"[\W_]?(t|time|day|week|month|year)?s?[\W_]?"
_START_NAME = re.compile(rf"(?i){_UNIT}(start|begin|entry|enter){_UNIT}|t0|time[\W_]?[01]")
# A start may be past its stop in this share of the rows in which chance would put it there.
_SLIPS, _FEWEST_EXPECTED = 0.05, 12.0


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
