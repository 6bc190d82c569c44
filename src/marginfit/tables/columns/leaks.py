"""A column that tells the target by itself, and so makes held-out scores too good."""

import numpy as np
import pandas as pd

from marginfit.runtime.arrays import Indices
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.text import values_of
from marginfit.tables.messages import quote, warn

_FEW = 20
_LEAK_ROWS, _LEAK_CELLS, _LEAK_SHARE, _FEWEST_CHANGES, _LEAKS_NAMED = 5_000, 2_000_000, 0.02, 15, 3


def warn_of_giveaway(data: Dataset) -> None:
    """Sorted by such a column, each row has the target of its neighbour."""
    X, y, n_classes = values_of(data.X), data.y, len(data.target.labels)
    roles = [role for role in data.roles if role.kind != "ignored"]
    size = min(_LEAK_ROWS, _LEAK_CELLS // X.shape[1])
    rows: Indices = np.random.default_rng(0).permutation(len(y))[:size]
    X, y = X[rows], y[rows]
    order = np.argsort(X, axis=0, kind="stable")
    are_codes = np.array([role.kind == "categorical" for role in roles])
    is_pair = ~are_codes | (np.diff(np.take_along_axis(X, order, axis=0), axis=0) == 0.0)
    if n_classes:
        changes = ((np.diff(y[order], axis=0) != 0) & is_pair).sum(axis=0)
        changes = changes - (n_classes - 1) * ~are_codes  # between one class and the next
        by_chance = 1.0 - ((np.bincount(y) / len(y)) ** 2).sum()
    else:
        ranks = pd.Series(y).rank().to_numpy()
        changes = (np.diff(ranks[order], axis=0) ** 2 * is_pair).sum(axis=0) / (
            2 * ranks.var() or 1
        )
        by_chance = float(ranks.var() > 0.0)
    expected = by_chance * (pairs := is_pair.sum(axis=0))
    tells = (changes <= _LEAK_SHARE * expected) & (expected >= _FEWEST_CHANGES)
    telling = [roles[k] for k in np.flatnonzero(tells & (2 * pairs >= len(y)))]
    held_out_by = data.split_by.time, data.split_by.group, *data.split_by.identifiers
    for role in [r for r in telling if r.name not in held_out_by and r.kind != "text"][
        :_LEAKS_NAMED
    ]:
        warn(
            f"Column {quote(role.name)} alone gives the target away.\nIf it is not known when "
            "a prediction is needed, pass it to --ignore"
            + ("; if it names who a row is about, to --group." if len(role.levels) > _FEW else ".")
        )
