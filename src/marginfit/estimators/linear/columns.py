"""Checks of the parameters that hold a number for each column of X."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from marginfit.estimators.parameters import check_flag
from marginfit.estimators.penalty_factor import left_out_columns
from marginfit.runtime.arrays import Floats, Indices

_NAMES: ContextVar[Any] = ContextVar("column_names", default=None)


def check_column_order(estimator: Any, names: Any) -> None:
    """Values are taken by position, which a pandas Series of X's column names must agree with."""
    for name in ("penalty_factor", "feature_groups", "lower_bounds", "upper_bounds"):
        given = getattr(estimator, name)
        keys = list(given.keys()) if names is not None and hasattr(given, "keys") else []
        if keys and set(keys) == set(names) and keys != list(names):
            raise ValueError(
                f"{name} names the columns in another order than X. Give it in X's order, as by "
                f"{name}.reindex(X.columns)."
            )


def check_feature_groups(estimator: Any, factor: Floats) -> Indices | None:
    """A number from 0 for each column's group."""
    if estimator.feature_groups is None:
        return None
    given, cure = estimator.feature_groups, "Give one label per column, such as [0, 0, 1, 2, 2]."
    try:
        labels = np.asarray(given)
        names, groups = np.unique(labels, return_inverse=True)
    except (TypeError, ValueError):
        raise ValueError(f"feature_groups is not a list of labels of one type. {cure}") from None
    if labels.shape != factor.shape:
        raise ValueError(
            f"feature_groups has shape {labels.shape}, but X has {len(factor)} columns. {cure}"
        )
    if (is_missing := labels != labels).any():
        raise ValueError(
            f"feature_groups is NaN for {name_column(estimator, int(is_missing.argmax()))}. "
            "Give a column that is in no group a label of its own."
        )
    shared = np.empty(len(names))
    shared[groups] = factor
    if (differs := shared[groups] != factor).any():
        raise ValueError(
            f"penalty_factor differs within the group {labels.tolist()[differs.argmax()]!r} of "
            "feature_groups. Give the columns of a group one factor, or split the group."
        )
    return groups


def check_bounds(estimator: Any, n_features: int) -> Floats | None:
    """A row of least weights and a row of greatest ones, or None if all are infinite."""
    positive = check_flag("positive", estimator.positive)
    if not positive and estimator.lower_bounds is None and estimator.upper_bounds is None:
        return None
    lower = _check_side(estimator, "lower_bounds", -np.inf, n_features)
    upper = _check_side(estimator, "upper_bounds", np.inf, n_features)
    least = np.maximum(lower, 0.0) if positive else lower
    if (is_crossed := least > upper).any():
        j = int(is_crossed.argmax())
        if lower[j] > upper[j]:
            cause, cure = f"lower_bounds is {lower[j]:g}", "Swap them, or widen the interval"
        else:
            cause, cure = "positive=True", "Use positive=False, or raise the bound to 0"
        raise ValueError(
            f"The bounds of {name_column(estimator, j)} are crossed: {cause}, but upper_bounds is "
            f"{upper[j]:g}. {cure}."
        )
    left_out = left_out_columns(estimator)
    if len(forced := left_out[(least[left_out] > 0.0) | (upper[left_out] < 0.0)]):
        raise ValueError(
            f"penalty_factor leaves out {name_column(estimator, forced[0])}, but its bounds do not "
            "allow a weight of 0. Widen them, or give it a finite factor."
        )
    bounds = np.array([least, upper])
    return bounds if np.isfinite(bounds).any() else None


def _check_side(estimator: Any, name: str, unbounded: float, n_features: int) -> Floats:
    given, cure = getattr(estimator, name), "Give one number, or one per column."
    try:
        side = np.asarray(unbounded if given is None else given, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name}={given!r} is not a number or a list of them. {cure}") from None
    if side.shape not in ((), (n_features,)):
        raise ValueError(f"{name} has shape {side.shape}, but X has {n_features} columns. {cure}")
    side = np.broadcast_to(side, n_features)
    if not (is_valid := np.isfinite(side) | (side == unbounded)).all():
        j = int(is_valid.argmin())
        raise ValueError(
            f"{name} is {side[j]} for {name_column(estimator, j)}, which no weight can meet. "
            f"Use {unbounded} for no bound."
        )
    return side


@contextmanager
def naming_columns(names: Any) -> Iterator[None]:
    """For messages about a matrix that the user never sees, such as a table model's."""
    token = _NAMES.set(names)
    try:
        yield
    finally:
        _NAMES.reset(token)


def name_column(estimator: Any, index: int) -> str:
    names = getattr(estimator, "feature_names_in_", _NAMES.get())
    return f"column {index}" if names is None else f"column {names[index]!r}"


def name_columns(estimator: Any, indices: Indices, most: int) -> str:
    shown = ", ".join(name_column(estimator, j) for j in indices[:most].tolist())
    return f"{shown} and others" if len(indices) > most else shown
