"""Which rows to tune on and to score on, by class, by group or in time."""

from dataclasses import dataclass

import numpy as np

from marginfit.estimators.folds import deal_folds, rarest_strata
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.selection.search.rows import Split
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.messages import count, for_caller, quote

_ONE_HELD_OUT_IN, _HELD_OUT_PER_TUNED_ROW = 5, 5


@dataclass(frozen=True, slots=True)
class TuningRows:
    """The rows to tune on. If those are not all, ``held_out`` splits all rows for scoring."""

    sample: Dataset
    held_out: Split | None


def tuning_rows(data: Dataset, most: int, seed: int) -> TuningRows:
    if len(data) <= most:
        return TuningRows(data, None)
    most_held = _HELD_OUT_PER_TUNED_ROW * most
    if data.groups is not None or data.times is not None:
        train, test = draw_folds(data, _ONE_HELD_OUT_IN, seed)[-1]
        chosen = train[stratified_order(data.take(train), seed)[:most]]
        test = np.random.default_rng(seed).permutation(test)[:most_held]
        return TuningRows(data.take(np.sort(chosen)), (train, np.sort(test)))
    order = stratified_order(data, seed)
    held = min(len(data) // _ONE_HELD_OUT_IN, most_held)
    train, test = order[:-held], order[-held:]
    return TuningRows(data.take(np.sort(train[:most])), (np.sort(train), np.sort(test)))


def stratified_order(data: Dataset, seed: int) -> Indices:
    """The rows in a random order, any stretch of which holds the strata in proportion."""
    order = np.random.default_rng(seed).permutation(len(data))
    strata = data.strata
    order = order[np.argsort(strata[order], kind="stable")]
    sizes, codes = np.bincount(strata), strata[order]
    rank = np.arange(len(data)) - (np.cumsum(sizes) - sizes)[codes]
    # Two rows of each class come first, so that no sample lacks a rare one.
    return order[np.argsort(np.maximum(rank - 1, 0) / sizes[codes], kind="stable")]


def draw_folds(data: Dataset, n_folds: int, seed: int, in_time: bool = True) -> list[Split]:
    """No group is on both sides of a split, and held-out rows are later than all training rows."""
    times = data.times if in_time else None
    if times is not None:
        folds = _usable_folds(data, _periods(data, times, n_folds, seed))
    elif data.groups is not None:
        dealt = _deal_groups(data, data.groups, n_folds, seed)
        folds = _usable_folds(data, [(dealt != fold, dealt == fold) for fold in range(n_folds)])
        held_classes = {code for _, test in folds for code in np.unique(data.strata[test])}
        if data.target.labels and len(held_classes) < 2:
            raise _too_few_rows(data)
    else:
        return _stratified_folds(data, n_folds, seed)
    if len(folds) < 2:
        raise _too_few_rows(data)
    return folds


def describe_split(data: Dataset, n_folds: int | None, n_held: int) -> str:
    """``n_folds`` is None if one set of ``n_held`` rows is held out."""
    split_by, time = data.split_by, data.split_by.time
    if time and n_folds:
        words = f"{n_folds} periods of {time}, each predicted from earlier rows"
    elif time:
        words = f"{n_held:,} of the latest rows by {time}"
    elif n_folds:
        words = f"{n_folds}-fold cross-validation"
    else:
        words = f"{n_held:,} rows drawn at random"
    if names := list(filter(None, (split_by.group, *split_by.identifiers))):
        words += f", with no {' or '.join(names)} on both sides"
    if split_by.duplicates:
        words += f", with {count(split_by.duplicates, 'duplicate row')} kept beside the original"
    if split_by.identifiers or split_by.duplicates:
        words += for_caller(" (see --independent-rows)")
    return words


def _periods(data: Dataset, times: Floats, n_folds: int, seed: int) -> list[tuple[Mask, Mask]]:
    """Each period but the first, with all the rows before it."""
    counted = times if data.events is None else times[data.events > 0.0]
    cuts = np.quantile(counted, np.arange(1, n_folds + 1) / (n_folds + 1), method="higher")
    periods = np.searchsorted(np.unique(cuts), times, side="right")
    sides = [(periods <= fold, periods == fold + 1) for fold in range(n_folds)]
    if (groups := data.groups) is not None:  # one that spans the cut is held out in only one fold
        dealt = _deal_groups(data, groups, n_folds, seed)
        for fold, (train, test) in enumerate(sides):
            test &= (dealt == fold) | ~np.isin(groups, groups[train])
            train &= ~np.isin(groups, groups[test])
    return sides


def _usable_folds(data: Dataset, sides: list[tuple[Mask, Mask]]) -> list[Split]:
    return [
        (np.flatnonzero(train), np.flatnonzero(test))
        for train, test in sides
        if test.any() and train.any() and _can_fit(data, train)
    ]


def _can_fit(data: Dataset, rows: Mask) -> bool:
    has_event = data.events is None or data.events[rows].any()
    return bool(has_event and (np.ptp(data.y[rows]) > 0 or not data.target.name))


def _too_few_rows(data: Dataset) -> ValueError:
    split_by = data.split_by
    names = list(filter(None, (split_by.group, split_by.time, *split_by.identifiers)))
    what = f"values of {' and '.join(map(quote, names))}" if names else "different rows"
    is_asked = split_by.group or split_by.time
    return ValueError(
        f"There are too few {what} to hold some out and still fit on a target that varies. Add "
        f"rows, or {'leave out --group or --time' if is_asked else 'pass --independent-rows'}."
    )


def _deal_groups(data: Dataset, groups: Indices, n_folds: int, seed: int) -> Indices:
    """Each row's fold. Groups are dealt out in turn, those of the rarest stratum first."""
    codes = np.unique(groups, return_inverse=True)[1]
    by_size = np.bincount(data.strata).argsort().argsort()
    strata = rarest_strata(by_size[data.strata], codes)
    ranks = np.random.default_rng(seed).permutation(len(strata))
    return deal_folds(strata, ranks, n_folds)[codes]


def _stratified_folds(data: Dataset, n_folds: int, seed: int) -> list[Split]:
    """A class's only row is never held out, so no fit lacks a class."""
    rows, strata = np.arange(len(data)), data.strata
    ranks = np.random.default_rng(seed).permutation(len(data)).argsort()
    dealt = rows[np.bincount(strata)[strata] > 1] if data.target.labels else rows
    folds = deal_folds(strata[dealt], ranks[dealt], n_folds)
    tests = [dealt[folds == fold] for fold in np.unique(folds)]
    return [(np.delete(rows, test), test) for test in tests]
