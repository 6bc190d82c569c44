"""A model's effects as one long table, in the user's names and units."""

from typing import Any

import numpy as np
import pandas as pd

from marginfit.estimators.families.base import family_of
from marginfit.runtime.arrays import Array, Floats
from marginfit.tables import limits
from marginfit.tables.cells.spelling import MISSING
from marginfit.tables.effects.effect import BAND_ERRORS, Effect
from marginfit.tables.terms.term import Axis

BASE = "(base)"
_SECONDS_A_DAY = 86_400


def effects_frame(model: Any, sign: float = 1.0) -> pd.DataFrame:
    """``model`` is a `TableModel`. A ``sign`` of −1 tells two classes by the first one's score."""
    if model._effects is None:
        raise ValueError(
            "This model holds no effects. A kernel model has none, and a linear one has them for "
            f"up to {limits.COLUMNS_WITH_EFFECTS} columns and {limits.EFFECT_LEVELS:,} levels: use "
            "reasons, or export its weights. A model from an earlier release must be fitted again."
        )
    frames = []
    for score, base in enumerate(sign * model._base):
        parts = [_lines(model, effect, score, sign) for effect in model._effects]
        first = {"term": BASE, "value": None, "value_2": None, "effect": base, "density": 1.0}
        first["origin"] = -sum(float(part["origin"].iloc[0]) for part in parts)
        frame = pd.concat([pd.DataFrame([first]), *parts], ignore_index=True)
        origins = frame.pop("origin")
        if has_relativities(model):
            frame["relativity"] = np.exp(frame["effect"] - origins)
        if len(model._base) > 1:
            frame["class"] = model.classes_[score]
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)


def has_relativities(model: Any) -> bool:
    """Whether the prediction, or the hazard, is a product over the terms."""
    return family_of(model.estimator).ratio in ("rate_ratio", "hazard_ratio")


def node_values(schema: Any, axis: Axis) -> Array:
    """A number, a date or a level for each node, and None for a missing cell."""
    if axis.knots is None:
        values = [None if each == MISSING else each for each in axis.levels(schema.levels)]
    elif schema.columns[axis.column] in (getattr(schema, "dates", None) or ()):
        values = list(
            pd.to_datetime(np.rint(axis.knots * _SECONDS_A_DAY).astype(int).astype("M8[s]"))
        )
    else:
        values = axis.knots.tolist()
    return np.fromiter([*values, None], object)


def shown_nodes(effect: Effect) -> list[Array]:
    """On each axis. The node of a missing cell is shown only if training had one."""
    shown = []
    for place, axis in enumerate(effect.axes):
        has_gaps = effect.density.take(-1, axis=place).any()
        shown.append(np.arange(axis.n_nodes if has_gaps else axis.n_nodes - 1))
    return shown


def _lines(model: Any, effect: Effect, score: int, sign: float) -> pd.DataFrame:
    nodes = tuple(each.ravel() for each in np.meshgrid(*shown_nodes(effect), indexing="ij"))
    table: Floats = sign * effect.table[..., score]
    cells = [node_values(model._schema, a)[own] for a, own in zip(effect.axes, nodes, strict=True)]
    columns = {
        "term": effect.name(model._schema.columns),
        "value": pd.Series(cells[0], dtype=object),
        "value_2": pd.Series(cells[1] if cells[1:] else [None] * len(cells[0]), dtype=object),
        "effect": table[nodes],
        "density": effect.density[nodes],
        "origin": 0.0 if cells[1:] else table[effect.base_node],  # of its relativities
    }
    if effect.errors is not None:
        reach = BAND_ERRORS * effect.errors[nodes]
        columns |= {"lower": table[nodes] - reach, "upper": table[nodes] + reach}
    return pd.DataFrame(columns)
