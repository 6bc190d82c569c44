"""Checks of survival data: each row's times, whether an event ended it, and its stratum."""

from typing import Any

import numpy as np

from marginfit.estimators.state import copy_with
from marginfit.runtime.arrays import Array, Floats, Indices

_FORMS = (
    "Give two columns, the time and then the event; or three, the start, the stop and the event; "
    "or scikit-survival's record array."
)
_EVENTS = "Use 1 or True for an event, and 0 or False for a censored row."


def check_survival(y: Any, n_rows: int) -> Floats:
    """Columns for any start, the time or stop, and 1 for an event or 0 for a censored row."""
    if y is None:
        raise ValueError(f"This model requires y to be passed, but the target y is None. {_FORMS}")
    table = _columns(np.asarray(y))
    if len(table) != n_rows:
        raise ValueError(
            f"y has {len(table)} rows, but X has {n_rows}. Give one for each row of X."
        )
    *starts, times, events = table.T
    if not (is_valid := (times >= 0.0) & (times < np.inf)).all():
        row = int(is_valid.argmin())
        raise ValueError(
            f"The time in row {row} of y is {times[row]}, but a time cannot be negative, NaN or "
            "infinite. Measure it from the start of follow-up, and drop the rows that have none."
        )
    if not (is_valid := (events == 0.0) | (events == 1.0)).all():
        row, is_swapped = int(is_valid.argmin()), np.isin(times, (0.0, 1.0)).all()
        cure = "The columns seem to be swapped: put the event last." if is_swapped else _EVENTS
        raise ValueError(f"The event in row {row} of y is {events[row]}, not 0 or 1. {cure}")
    if starts and not (is_valid := (starts[0] < times) & (starts[0] > -np.inf)).all():
        row = int(is_valid.argmin())
        raise ValueError(
            f"Row {row} of y has the start {starts[0][row]} and the stop {times[row]}, but a stop "
            "must be after a finite start. The columns are start, stop and event. Correct the row, "
            "or drop it if it spans no time."
        )
    return table


def check_events(events: Floats) -> None:
    if not events.any():
        raise ValueError(
            "y has no events among the rows whose weight is above zero, so there is nothing to "
            f"fit. {_EVENTS} In cross-validation, use fewer folds or shuffle them."
        )


def check_labels(name: str, labels: Any, n_rows: int) -> Array:
    """A label for each row, such as its stratum."""
    import pandas as pd  # which is slow to import

    values = np.asarray(labels, None if hasattr(labels, "dtype") else object)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} has shape {values.shape}, but X has {n_rows} rows. Give one label for each "
            "row, not a column's name. To cross several columns, join their labels into one."
        )
    if isinstance((values := values.ravel())[0], pd.Interval):  # a model file holds those as text
        return np.where(pd.isna(values), values, values.astype(str))
    return values


def number_labels(name: str, labels: Any, n_rows: int) -> tuple[Array, Indices]:
    """The distinct labels in order, and each row's place among them."""
    import pandas as pd  # which is slow to import

    codes, distinct = pd.factorize(check_labels(name, labels, n_rows), sort=True)
    if codes.min() < 0:
        raise ValueError(f"{name} is missing in row {codes.argmin()}. Give it a label, or drop it.")
    return distinct, codes


def encode_strata(strata: Any, n_rows: int) -> Indices | None:
    return None if strata is None else number_labels("strata", strata, n_rows)[1]


def bind_strata(model: Any, strata: Any) -> Any:
    """A copy that uses these strata, for callers that pass none on, such as scorers."""
    return model if strata is None else copy_with(model, _bound_strata=strata)


def strata_for(model: Any, strata: Any) -> Any:
    """The given strata, or else those bound for a scorer. A stratified model needs them."""
    strata = getattr(model, "_bound_strata", None) if strata is None else strata
    if strata is None and hasattr(model, "strata_"):
        raise ValueError(
            f"This {type(model).__name__} was fitted with strata, so it needs them here too. Give "
            "each row's as strata=. scikit-learn's searches and Pipeline.score need metadata "
            "routing and set_score_request(strata=True); PathCV does not."
        )
    return strata


def find_strata(strata: Any, known: Array, n_rows: int) -> Indices:
    """Each row's place among the ``known`` labels. One label stands for all rows."""
    strata = np.full(n_rows, strata, object) if np.ndim(strata) == 0 else strata
    labels, codes = number_labels("strata", strata, n_rows)
    places = {label: place for place, label in enumerate(known.tolist())}
    found: Indices = np.array([places.get(label, -1) for label in labels.tolist()])[codes]
    if found.min() < 0:
        row = found.argmin()
        raise ValueError(
            f"Row {row} is in the stratum {labels.tolist()[codes[row]]!r}, which the fit never "
            f"saw, so it has no baseline. Use one of strata_, such as {known.tolist()[0]!r}, or "
            "fit again with rows of that stratum."
        )
    return found


def check_times(times: Any) -> Floats:
    values = np.atleast_1d(times)
    values = np.array(values.tolist()) if values.dtype == object else values
    if values.ndim != 1 or values.dtype.kind not in "fiu" or np.isnan(values).any():
        raise ValueError(
            "times is not a list of numbers. Give them in the units of y, or in seconds if a table "
            "model's y held durations."
        )
    return values.astype(np.float64)


def _columns(y: Any) -> Floats:
    if (names := y.dtype.names) is not None and len(names) in (2, 3):
        # scikit-survival puts the event first, as a bool.
        columns = [y[name] for name in names]
        columns = [*columns[1:], columns[0]] if columns[0].dtype.kind == "b" else columns
    elif names is None and y.ndim == 2 and y.shape[1] in (2, 3):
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
