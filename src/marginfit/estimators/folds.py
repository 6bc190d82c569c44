"""Folds that keep duplicate rows together: a row whose copy was trained on is not held out."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state

from marginfit.runtime.arrays import Array, Floats, Indices, Mask

# A smaller share of duplicates hardly moves a score, and fewer distinct rows repeat by chance.
_LEAST_SHARE, _FEWEST_DISTINCT = 0.02, 10
_COLUMN_SETS, _CHANCE_SHARE = 4, 0.1


def deal_folds(strata: Array, ranks: Array, n_folds: int) -> Indices:
    """Each row's fold. Each stratum is dealt out by rank, and rows of one rank stay together."""
    _, first, places = np.unique(ranks, return_index=True, return_inverse=True)
    folds = np.empty(len(first), np.intp)
    folds[np.argsort(strata[first], kind="stable")] = np.arange(len(first)) % n_folds
    return folds[places]


def shuffled_ranks(originals: Indices, random_state: Any) -> Indices:
    """A random rank for each row, which its duplicates share."""
    _, first, places = np.unique(originals, return_index=True, return_inverse=True)
    random = check_random_state(0 if random_state is None else random_state)
    ranks: Indices = random.permutation(len(originals))[first[places]]
    return ranks


def rarest_strata(strata: Indices, groups: Indices) -> Indices:
    """For each of the groups 0, 1, 2 and so on, the rarest stratum among its rows."""
    by_rarity = np.lexsort([strata, np.bincount(strata)[strata]])
    first = np.unique(groups[by_rarity], return_index=True)[1]
    rarest: Indices = strata[by_rarity[first]]
    return rarest


def first_equal_rows(X: Any, targets: Array) -> Indices:
    """For each row, the first one that equals it in both of these finite matrices."""
    rows, prints = np.arange(len(targets)), fingerprints(X, targets)
    if not count_repeats(prints):
        return rows
    _, first, places = np.unique(prints, return_index=True, return_inverse=True)
    originals: Indices = first[places]
    copies = np.flatnonzero(originals != rows)
    for values in (X, targets):  # different rows can share a fingerprint
        differences = (values[copies] != values[originals[copies]]).sum(axis=1)
        unequal = copies[np.ravel(differences) > 0]
        originals[unequal] = unequal
    return originals


def fingerprints(X: Any, targets: Array | None = None, ignored: Mask | None = None) -> Floats:
    """A number that equal rows share, if the ``ignored`` columns of X are not counted."""
    random = np.random.default_rng(0)
    mix = random.random(int(X.shape[1]))
    if ignored is not None:
        mix[ignored] = 0.0
    prints = _row_sums(X, mix)
    if targets is not None:
        prints += _row_sums(targets, random.random(int(targets.shape[1])))
    return prints


def count_repeats(labels: Array) -> int:
    return len(labels) - len(np.unique(labels))


def find_originals(X: Any, y: Array, *, has_classes: bool) -> Indices:
    """For each row, the first one with the same X and y; or itself, if rows repeat by chance.

    Rows that repeat by chance, as those of a few categories do, are independent observations, and
    holding them out together would bias a score. Unlike copies, they repeat much more often once
    the target and a quarter of the columns are ignored.
    """
    X = _as_numbers(X)
    rows = np.arange(X.shape[0])
    targets = y.reshape(len(rows), -1)
    n_copies = count_repeats(fingerprints(X, targets))
    n_distinct = len(rows) - n_copies
    if n_copies < _LEAST_SHARE * len(rows) or n_distinct < _FEWEST_DISTINCT:
        return rows
    sets = np.arange(X.shape[1]) % _COLUMN_SETS
    n_repeats = min(count_repeats(fingerprints(X, ignored=sets == k)) for k in np.unique(sets))
    if n_repeats - n_copies > _CHANCE_SHARE * min(n_copies, n_distinct):
        return rows
    originals = first_equal_rows(X, targets)
    if has_classes:  # a class of one row and its copies must be in every training fold
        sizes = np.bincount(y[originals == rows])
        return np.where(sizes[y] == 1, rows, originals)
    return originals


def _row_sums(X: Any, mix: Floats) -> Floats:
    """Weighted by ``mix``, and without the last bits, which can depend on the row's place."""
    sums = X @ mix if sp.issparse(X) else np.einsum("ij,j->i", X, mix, dtype=np.float64)
    fractions, exponents = np.frexp(sums)
    return np.asarray(np.ldexp(fractions.round(12), exponents))


def _as_numbers(X: Any) -> Any:
    """A finite matrix whose rows are equal where those of X are. A pipeline's X may be anything."""
    if sp.issparse(X):
        return X if X.format == "csc" else X.tocsr()
    values = np.asarray(X) if hasattr(X, "columns") else X
    is_numeric = isinstance(values, np.ndarray) and np.can_cast(values.dtype, np.float64)
    if is_numeric and values.ndim == 2 and np.isfinite(values.sum()):
        return values
    import pandas as pd  # only such input pays for the import

    if not isinstance(X, pd.DataFrame):
        X = np.asarray(X, dtype=object)
        # A document stands for many columns, of which some can be ignored.
        X = np.column_stack([X, X]) if X.ndim == 1 else X.reshape(len(X), -1)
        X = pd.DataFrame(X).infer_objects()
    columns = (cells.map(repr) if cells.dtype == object else cells for _, cells in X.items())
    return np.column_stack([pd.factorize(cells)[0] for cells in columns])
