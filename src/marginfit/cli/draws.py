"""Which rows to tune on and to score on, drawn so that no fit lacks a class."""

from dataclasses import dataclass

import numpy as np

from marginfit.io.dataset import Dataset
from marginfit.runtime.arrays import Indices

Split = tuple[Indices, Indices]

_HELD_OUT_SHARE = 5


@dataclass(frozen=True, slots=True)
class Draw:
    """The rows to tune on. If those are not all, ``split`` holds some others out for scoring."""

    sample: Dataset
    split: Split | None


def draw_rows(data: Dataset, most: int, seed: int) -> Draw:
    if len(data) <= most:
        return Draw(data, None)
    order = shuffled(data, seed)
    held = min(len(data) // _HELD_OUT_SHARE, 5 * most)
    train, test = order[:-held], order[-held:]
    return Draw(data.take(np.sort(train[:most])), (np.sort(train), np.sort(test)))


def shuffled(data: Dataset, seed: int) -> Indices:
    """The rows in a random order, any stretch of which holds the classes in proportion."""
    order = np.random.default_rng(seed).permutation(len(data))
    if not data.target.labels:
        return order
    order = order[np.argsort(data.y[order], kind="stable")]
    sizes, codes = np.bincount(data.y), data.y[order]
    rank = np.arange(len(data)) - (np.cumsum(sizes) - sizes)[codes]
    # Two rows of each class come first, so that no sample lacks a rare one.
    return order[np.argsort(np.maximum(rank - 1, 0) / sizes[codes], kind="stable")]


def deal_folds(data: Dataset, count: int, seed: int) -> list[Split]:
    """Rows dealt out class by class. A class's only row is never held out: no fit lacks a class."""
    order = np.random.default_rng(seed).permutation(len(data))
    if data.target.labels:
        order = order[np.bincount(data.y)[data.y[order]] > 1]
        order = order[np.argsort(data.y[order], kind="stable")]
    count = min(count, len(order))
    tests = [np.sort(order[fold::count]) for fold in range(count)]
    return [(np.delete(np.arange(len(data)), test), test) for test in tests]
