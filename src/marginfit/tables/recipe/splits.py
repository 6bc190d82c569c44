"""Which rows to tune on and to score on, drawn so that no fit lacks a class."""

from dataclasses import dataclass

import numpy as np

from marginfit.runtime.arrays import Indices
from marginfit.tables.columns.dataset import Dataset

Split = tuple[Indices, Indices]

_HELD_OUT_SHARE = 5


@dataclass(frozen=True, slots=True)
class TuningRows:
    """The rows to tune on. If those are not all, ``held_out`` splits all rows for scoring."""

    sample: Dataset
    held_out: Split | None


def tuning_rows(data: Dataset, most: int, seed: int) -> TuningRows:
    if len(data) <= most:
        return TuningRows(data, None)
    order = stratified_order(data, seed)
    held = min(len(data) // _HELD_OUT_SHARE, 5 * most)
    train, test = order[:-held], order[-held:]
    return TuningRows(data.take(np.sort(train[:most])), (np.sort(train), np.sort(test)))


def stratified_order(data: Dataset, seed: int) -> Indices:
    """The rows in a random order, any stretch of which holds the classes in proportion."""
    order = np.random.default_rng(seed).permutation(len(data))
    if not data.target.labels:
        return order
    order = order[np.argsort(data.y[order], kind="stable")]
    sizes, codes = np.bincount(data.y), data.y[order]
    rank = np.arange(len(data)) - (np.cumsum(sizes) - sizes)[codes]
    # Two rows of each class come first, so that no sample lacks a rare one.
    return order[np.argsort(np.maximum(rank - 1, 0) / sizes[codes], kind="stable")]


def stratified_folds(data: Dataset, count: int, seed: int) -> list[Split]:
    """Stratified by class. A class's only row is never held out, so no fit lacks a class."""
    order = np.random.default_rng(seed).permutation(len(data))
    if data.target.labels:
        order = order[np.bincount(data.y)[data.y[order]] > 1]
        order = order[np.argsort(data.y[order], kind="stable")]
    elif data.events is not None:  # so that the folds share the events evenly
        order = order[np.argsort(data.events[order], kind="stable")]
    count = min(count, len(order))
    tests = [np.sort(order[fold::count]) for fold in range(count)]
    return [(np.delete(np.arange(len(data)), test), test) for test in tests]
