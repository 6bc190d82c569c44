"""The folds of a search: the user's, or its own if it is given only their number."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, PredefinedSplit, StratifiedGroupKFold, check_cv

from marginfit.estimators.folds import deal_folds
from marginfit.estimators.progress import warn_caller
from marginfit.runtime.arrays import Indices
from marginfit.selection.search.rows import SearchRows, Split


def draw_splits(rows: SearchRows, cv: Any) -> list[Split]:
    """Drawn once, so that every candidate meets the same folds."""
    groups = rows.split_params.get("groups")
    if cv is None or isinstance(cv, Integral):
        drawn = _own_splits(rows, check_cv(cv).n_splits, groups)
    else:
        others = {name: value for name, value in rows.split_params.items() if name != "groups"}
        drawn = check_cv(cv).split(rows.X, rows.y, groups, **others)
    numbers = np.arange(len(rows))  # a split may also be a pair of masks
    splits = [(numbers[np.asarray(a)], numbers[np.asarray(b)]) for a, b in drawn]
    if not splits:
        raise ValueError(
            f"cv={cv!r} gave no folds. A generator can be used only once: "
            "give a list of (train, test) pairs, or a splitter such as KFold."
        )
    for number, split in enumerate(splits):
        for weights, part in zip((rows.weights, rows.score_weights), split, strict=True):
            if weights is not None and not weights[part].any():
                raise ValueError(
                    f"In fold {number}, the training or the held-out rows have sample weights "
                    "that are all zero. Drop the rows of weight zero, or shuffle the folds."
                )
    return splits


def tell_of_copies(originals: Indices) -> None:
    if n_copies := np.count_nonzero(originals != np.arange(len(originals))):
        warn_caller(
            f"{n_copies:,} rows are duplicates of earlier ones, and are held out with those. "
            "To treat them as independent rows, give cv a splitter such as KFold."
        )


def _own_splits(rows: SearchRows, n_folds: int, groups: Any) -> Any:
    """scikit-learn's, unless they would part groups or duplicates, or there are events to share."""
    strata = rows.fold_strata
    if groups is not None:
        splitter = GroupKFold(n_folds) if strata is None else StratifiedGroupKFold(n_folds)
        return splitter.split(rows.X, strata, groups)
    originals = rows.originals()
    first, places = np.unique(originals, return_inverse=True)
    if len(first) < n_folds <= len(rows):
        n_folds = len(first)
    tell_of_copies(originals)
    if rows.survival is not None and n_folds <= len(first):
        baselines = [rows.survival[:, 0]] if rows.strata is not None else []
        ranks = np.lexsort([rows.survival[:, -2], *baselines]).argsort()
        return PredefinedSplit(deal_folds(np.asarray(strata), ranks[originals], n_folds)).split()
    labels = None if rows.codes is None else rows.codes[first]
    splitter = check_cv(n_folds, labels, classifier=labels is not None)
    folds = np.empty(len(first), np.intp)
    for fold, (_, test) in enumerate(splitter.split(first, labels)):
        folds[test] = fold
    return PredefinedSplit(folds[places]).split()
