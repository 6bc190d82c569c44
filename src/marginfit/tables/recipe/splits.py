"""Which rows to tune on and to score on, by class, by group or in time."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from marginfit.runtime.arrays import Indices, Mask
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.messages import quote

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
    if data.groups is not None or data.times is not None:
        train, test = draw_folds(data, _HELD_OUT_SHARE, seed)[-1]
        chosen = train[stratified_order(data.take(train), seed)[:most]]
        test = np.random.default_rng(seed).permutation(test)[: 5 * most]
        return TuningRows(data.take(np.sort(chosen)), (train, np.sort(test)))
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


def draw_folds(data: Dataset, count: int, seed: int, in_time: bool = True) -> list[Split]:
    """No group is on both sides of a split, and held-out rows are later than all training rows."""
    times = data.times if in_time else None
    if times is None and data.groups is None:
        return _stratified_folds(data, count, seed)
    dealt: Any = None if data.groups is None else _deal_groups(data, data.groups, count, seed)
    if times is None:
        sides = [(dealt != fold, dealt == fold) for fold in range(count)]
    else:
        cuts = np.quantile(times, np.arange(1, count + 1) / (count + 1), method="higher")
        periods = np.searchsorted(np.unique(cuts), times, side="right")
        sides = [(periods <= fold, periods == fold + 1) for fold in range(count)]
        if data.groups is not None:  # one that spans the cut is held out in only one fold
            for fold, (train, test) in enumerate(sides):
                test &= (dealt == fold) | ~np.isin(data.groups, data.groups[train])
                train &= ~np.isin(data.groups, data.groups[test])
    folds = [
        (np.flatnonzero(train), np.flatnonzero(test))
        for train, test in sides
        if test.any() and _can_fit(data, train)
    ]
    if len(folds) < 2:
        names = " and ".join(map(quote, filter(None, astuple(data.split_by))))
        raise ValueError(
            f"There are too few values of {names} to hold some out and still fit on a target that "
            "varies. Add rows, or leave out --group or --time."
        )
    return folds


def describe_split(data: Dataset, n_folds: int | None, n_held: int) -> str:
    """``n_folds`` is None if one set of ``n_held`` rows is held out."""
    group, time = astuple(data.split_by)
    if time and n_folds:
        words = f"{n_folds} periods of {time}, each predicted from earlier rows"
    elif time:
        words = f"{n_held:,} of the latest rows by {time}"
    else:
        words = (
            f"{n_folds}-fold cross-validation" if n_folds else f"{n_held:,} rows drawn at random"
        )
    return words + f", with no {group} on both sides" * bool(group)


def _can_fit(data: Dataset, rows: Mask) -> bool:
    has_event = data.events is None or data.events[rows].any()
    return bool(rows.any() and has_event and (np.ptp(data.y[rows]) > 0 or not data.target.name))


def _deal_groups(data: Dataset, groups: Indices, count: int, seed: int) -> Indices:
    """Each row's fold. Groups are dealt out in turn, those with the rarest class first."""
    codes = np.unique(groups, return_inverse=True)[1]
    rarity = np.full(codes.max() + 1, len(data))
    if data.target.labels:
        np.minimum.at(rarity, codes, np.bincount(data.y).argsort().argsort()[data.y])
    order = np.lexsort([np.random.default_rng(seed).permutation(len(rarity)), rarity])
    return np.asarray(np.argsort(order)[codes] % count)


def _stratified_folds(data: Dataset, count: int, seed: int) -> list[Split]:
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
