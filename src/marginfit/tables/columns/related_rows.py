"""Rows that must be held out together: those of one identifier, and duplicates."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from marginfit.estimators.folds import count_repeats, fingerprints, first_equal_rows
from marginfit.runtime.arrays import Array, Indices
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.syntax import as_text
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.identifiers import IDENTIFIER_NAME
from marginfit.tables.columns.roles import Role
from marginfit.tables.columns.split_columns import SplitColumns
from marginfit.tables.columns.target import Target
from marginfit.tables.columns.text import values_of
from marginfit.tables.messages import quote, warn

_OWNER_NAME = re.compile(
    r"(?i)(cust(omer)?|client|user|patient|subject|participant|respondent|member|account|household"
    r"|person|emp(loyee)?|student|device|e-?mail|acct|u?subj|speaker|borrower|donor|visitor|mrn|ssn"
    r"|[cpu]id|(full.?)?name)[\W_]?((?P<id>id|no\.?|nr|num(ber)?)|code|name)?"
)
_AREA_NAME = re.compile(r"(?i)zip|post(al|[\W_]?code)|(^|[\W_])(plz|fips)|district|county|region")
_CATEGORY_NAME = re.compile(
    r"(?i)store|shop|branch|product|item|sku|brand|area|zone|town|city|state|country|categ|type"
)
_CODE = r"^([A-Za-z]{1,8}[-_ ]?\d+|[0-9a-fA-F-]{16,}|\S+@\S+)$"
_FEWEST_GROUPS, _FEWEST_NUMBERED_OWNERS, _FEW_VALUES = 5, 11, 20
_ROWS_PER_CATEGORY, _ROWS_PER_COMBINATION, _FEW_COLUMNS = 50, 10, 10
_PLACEHOLDER_SHARE, _LARGEST_SHARE, _CONSTANT_SHARE, _COMMON_TIES = 0.2, 0.5, 0.02, 0.05


def with_related_rows(rows: RawRows, data: Dataset) -> Dataset:
    """Under --time, a customer's earlier rows are fair to learn from, unless the target repeats."""
    groups, names = data.groups, []
    for name, codes in _ranked(rows, data):
        if data.split_by.time and _target_variation(codes, data.target, data.y) > _CONSTANT_SHARE:
            break
        joined = codes if groups is None else _joined(groups, codes)
        is_nested = groups is not None and count_repeats(joined) == count_repeats(groups)
        if data.split_by.group and is_nested:
            continue  # the groups keep its rows together already
        if groups is None or _can_split(joined):
            groups = joined
            names.append(name)
        else:
            first = data.split_by.group or names[0]
            warn(
                f"Rows of one {quote(name)} cannot be held out together as well as those of one "
                f"{quote(first)}: they link most rows.\nThe scores are for known values of "
                f"{quote(name)}. To score on new ones, pass --group {quote(name)}."
            )
    n_copies = 0
    if (copies := _duplicates(data)) is not None:
        joined = copies if groups is None else _joined(groups, copies)
        if groups is not None and not _can_split(joined):
            warn(
                "Duplicate rows link most groups, so held-out scores may be too good. Delete them."
            )
        else:
            groups, n_copies = joined, count_repeats(copies)
    split_by = replace(data.split_by, identifiers=tuple(names), duplicates=n_copies)
    return replace(data, groups=groups, split_by=split_by)


def _joined(first: Indices, second: Indices) -> Indices:
    """The finest groups that split none of either kind."""
    second = second + first.max() + 1
    links = sp.coo_array((np.ones(len(first)), (first, second)), (second.max() + 1,) * 2)
    return np.asarray(connected_components(links, directed=False)[1][first], np.intp)


def _can_split(groups: Indices) -> bool:
    return bool(np.bincount(groups).max() <= _LARGEST_SHARE * len(groups))


def _ranked(rows: RawRows, data: Dataset) -> list[tuple[str, Indices]]:
    """The repeated identifiers, from the one that says most about the target."""
    candidates = (role for role in data.roles if role.name != data.split_by.time)
    found = ((role.name, identifier_codes(rows, role, data.target, data.y)) for role in candidates)
    repeated = [(name, codes) for name, codes in found if codes is not None]
    return sorted(repeated, key=lambda each: _target_variation(each[1], data.target, data.y))


def identifier_codes(rows: RawRows, role: Role, target: Target, y: Array) -> Indices | None:
    """Each row's group, if the column is an identifier that repeats."""
    if role.kind in ("date", "text"):
        return None
    owner = _OWNER_NAME.fullmatch(role.name)
    is_named = bool(owner or IDENTIFIER_NAME.search(role.name))
    may_be_unnamed = len(role.levels) > _FEW_VALUES or not (role.levels or role.kind == "numeric")
    if not (is_named or may_be_unnamed) or _AREA_NAME.search(role.name):
        return None
    cells = as_text(rows.column(role.name)).drop_null()
    values = pc.unique(cells)
    fewest = _FEW_VALUES + 1
    if owner and (owner["id"] or _most_match(values, r"\d")):
        fewest = _FEWEST_GROUPS if owner["id"] else _FEWEST_NUMBERED_OWNERS
    if not fewest <= len(values) < len(cells):
        return None
    has_long_levels = len(values) * _ROWS_PER_CATEGORY < len(rows)
    names_things = bool(_CATEGORY_NAME.search(role.name))
    if has_long_levels and (names_things or not is_named):
        return None
    are_codes = not names_things and _most_match(values, _CODE)
    if not (is_named or are_codes or role.levels):
        return None
    codes = SplitColumns(role.name).read_groups(rows, target.spelling)
    assert codes is not None
    if len(values) > _FEW_VALUES:  # one that stands for nobody, such as 0 or "guest"
        is_placeholder = np.bincount(codes)[codes] > _PLACEHOLDER_SHARE * len(codes)
        codes = np.where(is_placeholder, codes.max() + 1 + np.arange(len(codes)), codes)
    if not (count_repeats(codes) and _can_split(codes)):
        return None
    is_identifier = is_named or are_codes or _target_variation(codes, target, y) <= _CONSTANT_SHARE
    return codes if is_identifier else None


def _most_match(values: Any, pattern: str) -> bool:
    return bool(
        pc.sum(pc.match_substring_regex(values, pattern), min_count=0).as_py() > 0.9 * len(values)
    )


def variation_within(groups: Indices, values: Array, are_levels: bool) -> float:
    """How much a value differs between two rows of a group, over that between any two."""
    order = np.random.default_rng(0).permutation(len(groups))
    grouped = order[np.argsort(groups[order], kind="stable")]
    ranks = pd.Series(values).rank(na_option="top").to_numpy()
    steps = np.diff(ranks[grouped])[np.diff(groups[grouped]) == 0], np.diff(ranks[order])
    if not (len(steps[0]) and steps[1].any()):
        return 1.0
    within, overall = (np.mean(each != 0 if are_levels else each**2) for each in steps)
    return float(within / overall)


def _target_variation(groups: Indices, target: Target, y: Array) -> float:
    return variation_within(groups, y, bool(target.labels))


def _duplicates(data: Dataset) -> Indices | None:
    """A label that equal rows share; None if there are none, or chance explains them."""
    given = [each for each in (data.answers, data.offset) if each is not None]
    given += [pd.factorize(each)[0] for each in data.strata_option.values()]
    X, answers = _comparable(values_of(data.X)), _comparable(np.column_stack(given))
    labels = first_equal_rows(X, answers)
    if not (copies := count_repeats(labels)):
        return None
    if (len(data) - copies) * _ROWS_PER_COMBINATION <= len(data) and _has_few_categories(data):
        return None  # a few combinations of categories, which new rows will have too
    generator = np.random.default_rng(0)
    by_chance = count_repeats(fingerprints(_shuffled(X, generator), _shuffled(answers, generator)))
    # Shuffling undoes the ties between columns, such as a town's to its region. Where rows with
    # equal features differ in the target, some also agree in it by chance.
    if data.target.name and pd.Series(data.y).value_counts(normalize=True).max() > _COMMON_TIES:
        is_mixed = pd.Series(labels).groupby(fingerprints(X)).transform("nunique").to_numpy() > 1
        by_chance = max(by_chance, count_repeats(labels[is_mixed]))
    if copies <= 2 * by_chance + 3 * np.sqrt(by_chance):
        return None
    has_copies = np.bincount(labels)[labels] > 1
    return np.where(has_copies, len(data) + labels, labels)  # numbered after the single rows


def _comparable(X: Any) -> Any:
    """Each column from 0 to 1, so that none swamps the rest in a fingerprint, and −1 for a gap."""
    if sp.issparse(X):
        return X
    scaled = np.subtract(X, np.fmin.reduce(X), dtype=np.float64)
    scaled /= np.fmax.reduce(scaled, initial=np.finfo(float).tiny)
    scaled[np.isnan(scaled)] = -1.0
    return scaled


def _shuffled(X: Any, generator: np.random.Generator) -> Any:
    """Each column in an order of its own."""
    if not sp.issparse(X):
        return generator.permuted(X, axis=0)
    new_rows = generator.integers(X.shape[0], size=X.nnz)
    return sp.csr_array((X.data, (new_rows, X.indices)), X.shape)


def _has_few_categories(data: Dataset) -> bool:
    """Whether there are few columns, and no numbers but those with as few values as a category."""
    if sp.issparse(X := values_of(data.X)):
        width, numbers = X.nnz / len(data), [X.data]
    else:
        width, numbers = X.shape[1], list(X.T[[not each for each in data.schema.levels]])
    numbers += [] if data.target.labels else [data.y]
    return width <= _FEW_COLUMNS and all(len(pd.unique(each)) <= _FEW_VALUES for each in numbers)
