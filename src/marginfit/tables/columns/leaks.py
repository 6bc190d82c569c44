"""A column that tells the target by itself, and so makes held-out scores too good."""

import numpy as np
import pandas as pd

from marginfit.runtime.arrays import Array, Floats, Mask
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.text import values_of
from marginfit.tables.messages import quote, warn

_SAMPLE_ROWS, _SAMPLE_CELLS, _MOST_WARNINGS = 5_000, 2_000_000, 3
# A column is a leak if the target changes along it under this share as much as chance would have.
_SHARE_OF_CHANCE, _FEWEST_EXPECTED_CHANGES = 0.02, 15
_FEW_LEVELS = 20


def warn_of_leaks(data: Dataset) -> None:
    X, split_by = values_of(data.X), data.split_by
    roles = [role for role in data.roles if role.kind != "ignored"]
    size = min(_SAMPLE_ROWS, _SAMPLE_CELLS // X.shape[1])
    rows = np.random.default_rng(0).permutation(len(data))[:size]
    is_category = np.array([role.kind == "categorical" for role in roles])
    is_leak = _predicts_target(X[rows], data.y[rows], is_category, len(data.target.labels))
    held_out_by = split_by.time, split_by.group, *split_by.identifiers
    leaks = [roles[column] for column in np.flatnonzero(is_leak)]
    leaks = [role for role in leaks if role.name not in held_out_by and role.kind != "text"]
    for role in leaks[:_MOST_WARNINGS]:
        cure = "If it is not known when a prediction is needed, pass it to --ignore"
        if len(role.levels) > _FEW_LEVELS:
            cure += "; if it names who a row is about, to --group"
        warn(f"Column {quote(role.name)} alone gives the target away.\n{cure}.")


def _predicts_target(X: Floats, y: Array, is_category: Mask, n_classes: int) -> Mask:
    """For each column, whether rows sorted by it have the target of their neighbours."""
    order = np.argsort(X, axis=0, kind="stable")
    have_same_cell = np.diff(np.take_along_axis(X, order, axis=0), axis=0) == 0.0
    are_neighbours = have_same_cell | ~is_category  # levels have no order
    if n_classes:
        changes = ((np.diff(y[order], axis=0) != 0) & are_neighbours).sum(axis=0)
        changes[~is_category] -= n_classes - 1  # between one class and the next
        chance_of_change = 1.0 - ((np.bincount(y) / len(y)) ** 2).sum()
    else:
        ranks = pd.Series(y).rank().to_numpy()
        squares = (np.diff(ranks[order], axis=0) ** 2 * are_neighbours).sum(axis=0)
        changes = squares / (2.0 * ranks.var() or 1.0)
        chance_of_change = float(ranks.var() > 0.0)
    n_pairs = are_neighbours.sum(axis=0)
    expected = chance_of_change * n_pairs
    has_evidence = (expected >= _FEWEST_EXPECTED_CHANGES) & (2 * n_pairs >= len(y))
    return np.asarray(has_evidence & (changes <= _SHARE_OF_CHANCE * expected))
