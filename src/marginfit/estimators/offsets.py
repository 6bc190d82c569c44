"""Offsets: known additions to the scores of a linear model, such as the logarithm of exposure."""

from typing import Any

import numpy as np

from marginfit.estimators.state import copy_with
from marginfit.runtime.arrays import Floats

_LARGEST = 1e150  # its square is still finite


def check_offset(offset: Any, n_rows: int) -> Floats | None:
    """A vector, or a matrix with a column for each of several scores."""
    if offset is None:
        return None
    try:
        values = np.array(offset, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"offset is not numeric: {error}. Give one number per row.") from None
    if values.ndim == 0:
        values = np.full(n_rows, values)
    if values.ndim > 2 or len(values) != n_rows:
        raise ValueError(
            f"offset has shape {values.shape}, but X has {n_rows} rows. Give one number per row."
        )
    if not (is_valid := np.abs(values) < _LARGEST).all():
        place = np.unravel_index(is_valid.argmin(), values.shape)
        raise ValueError(
            f"offset is {values[place]} in row {place[0]}, but it must be finite and of a usual "
            "size. Drop that row if its offset is missing, or is the logarithm of an exposure of 0."
        )
    return values[:, 0] if values.shape[1:] == (1,) else values


def check_width(offset: Floats, n_scores: int) -> None:
    if offset.ndim == 2 and offset.shape[1] != n_scores:
        scores, several = "1 score", ""
        if n_scores > 1:
            scores, several = f"{n_scores} scores", ", or a column for each class or target"
        raise ValueError(
            f"offset has {offset.shape[1]} columns, but the model gives each row {scores}. "
            f"Give one number per row{several}."
        )


def add_offset(scores: Floats, offset: Any) -> Floats:
    """A vector is added to all of a row's scores."""
    if (values := check_offset(offset, len(scores))) is None:
        return scores
    check_width(values, scores[0].size)
    return scores + (values[:, None] if values.ndim < scores.ndim else values)


def subtract_offset(targets: Floats, offset: Any) -> Floats:
    return -add_offset(-targets, offset)


def bind_offset(model: Any, offset: Any) -> Any:
    """A copy that adds ``offset`` to its scores, for callers that pass none on, such as scorers."""
    if offset is None:
        return model
    check_takes_offset(model)
    return copy_with(model, _bound_offset=offset)


def offset_for(model: Any, offset: Any) -> Any:
    """The given offset, or else the bound one. A model that was fitted with one needs one."""
    if offset is None:
        offset = getattr(model, "_bound_offset", None)
    if offset is None and getattr(model, "_had_offset", False):
        raise ValueError(
            f"This {type(model).__name__} was fitted with an offset, so it needs one here too. "
            "Give each row's as offset=, or offset=0 for none, which gives rates per unit of "
            "exposure. scikit-learn's named scorers pass no offset on, so use PathCV. Its other "
            "searches and Pipeline.score need metadata routing and set_score_request(offset=True)."
        )
    return offset


def check_takes_offset(model: Any) -> None:
    if not getattr(model, "_takes_offset", False):
        raise TypeError(
            f"{type(model).__name__} takes no offset. Use a linear model or, in regression, "
            "subtract the offset from y."
        )
