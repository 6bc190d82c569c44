"""Checks of a survival target: each row's time, and whether an event ended it."""

from typing import Any

import numpy as np

from marginfit.runtime.arrays import Floats

_FORMS = "Give two columns, the time and then the event, or scikit-survival's record array."
_EVENTS = "Use 1 or True for an event, and 0 or False for a censored row."


def check_survival(y: Any, n_rows: int) -> Floats:
    """Two columns: the time, and 1 for an event or 0 for a censored row."""
    if y is None:
        raise ValueError(f"This model requires y to be passed, but the target y is None. {_FORMS}")
    table = _two_columns(np.asarray(y))
    if len(table) != n_rows:
        raise ValueError(
            f"y has {len(table)} rows, but X has {n_rows}. Give one for each row of X."
        )
    times, events = table.T
    if not (is_valid := (times >= 0.0) & (times < np.inf)).all():
        row = int(is_valid.argmin())
        raise ValueError(
            f"The time in row {row} of y is {times[row]}, but a time cannot be negative, NaN or "
            "infinite. Measure it from the start of follow-up, and drop the rows that have none."
        )
    if not (is_valid := (events == 0.0) | (events == 1.0)).all():
        row, is_swapped = int(is_valid.argmin()), np.isin(times, (0.0, 1.0)).all()
        cure = "The columns seem to be swapped: put the time first." if is_swapped else _EVENTS
        raise ValueError(f"The event in row {row} of y is {events[row]}, not 0 or 1. {cure}")
    return table


def check_events(times: Floats, events: Floats) -> None:
    """The partial likelihood compares each event with the rows that outlast it."""
    if not events.any():
        raise ValueError(
            "y has no events among the rows whose weight is above zero, so there is nothing to "
            f"fit. {_EVENTS} In cross-validation, use fewer folds or shuffle them."
        )
    first = times[events > 0.0].min()
    if not ((times > first) | ((times == first) & (events == 0.0))).any():
        raise ValueError(
            f"No row of y outlasts an event (n_samples={len(times)}), so there is no order to fit. "
            "Check that the first column of y is the time."
        )


def check_times(times: Any) -> Floats:
    values = np.atleast_1d(np.asarray(times, dtype=np.float64))
    if values.ndim != 1 or np.isnan(values).any():
        raise ValueError("times has a NaN, or more than one dimension. Give a list of numbers.")
    return values


def _two_columns(y: Any) -> Floats:
    if (names := y.dtype.names) is not None and len(names) == 2:
        # scikit-survival puts the event first, as a bool.
        columns = [y[name] for name in names]
        columns = columns[::-1] if columns[0].dtype.kind == "b" else columns
    elif names is None and y.ndim == 2 and y.shape[1] == 2:
        columns = list(y.T)
    else:
        what = f"shape {y.shape}" if names is None else f"the fields {names}"
        raise ValueError(f"y has {what}, which is not a time and an event for each row. {_FORMS}")
    try:
        if any(column.dtype.kind in "Mmc" for column in columns):
            raise TypeError("it holds dates, durations or complex numbers")
        return np.column_stack([column.astype(np.float64) for column in columns])
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"y is not numeric: {error}. Give each time as a number, such as days. {_EVENTS}"
        ) from None
