"""What makes held-out scores too good: related rows, copied rows, and a column that tells all."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.tables.cells.rows import Rows
from marginfit.tables.cells.syntax import as_text
from marginfit.tables.columns.roles import IDENTIFIER_NAME, Role
from marginfit.tables.messages import count, quote, warn

_OWNER_NAME = re.compile(
    r"(?i)(customer|client|user|patient|subject|member|account|household|person|employee|student"
    r"|device|e-?mail)[\W_]?(id|no\.?|nr|number|code|name)?"
)
_CODE = re.compile(r"[A-Za-z]{1,5}[-_ ]?\d+")
_FEW, _ROWS_PER_CODE, _REPEATED_SHARE = 20, 50, 0.1
_COPIED_SHARE, _CHANCE_SHARE, _CLEAR_EXCESS = 0.02, 0.005, 0.25
_LEAK_ROWS, _LEAK_CELLS, _LEAK_SHARE, _FEWEST_CHANGES, _LEAKS_NAMED = 5_000, 2_000_000, 0.02, 15, 3


def warn_of_repeated_identifier(rows: Rows, roles: Iterable[Role]) -> None:
    for role in roles:
        is_named = IDENTIFIER_NAME.search(role.name) or _OWNER_NAME.fullmatch(role.name)
        are_many = len(role.levels) * _ROWS_PER_CODE >= len(rows)
        if is_named or (are_many and all(map(_CODE.fullmatch, filter(None, role.levels)))):
            cells = as_text(rows.column(role.name)).drop_null()
            distinct = pc.count_distinct(cells).as_py()
            if distinct > _FEW and len(cells) - distinct >= _REPEATED_SHARE * len(rows):
                warn(
                    f"{quote(role.name)} looks like an identifier, and repeats: {distinct:,} "
                    f"values in {len(cells):,} rows. Held-out scores may be too good.\nTo score on "
                    f"values that the model has not seen, pass --group {quote(role.name)}."
                )


def warn_of_copies(X: Floats, y: Array) -> None:
    """Columns with few values repeat rows by chance. Shuffling each column shows how often."""
    copies = _count_copies([y, *X.T], len(y))
    if copies < max(_COPIED_SHARE * len(y), 3):
        return
    generator = np.random.default_rng(0)
    by_chance = _count_copies(map(generator.permutation, [y, *X.T]), len(y))
    is_clear = copies - by_chance >= _CLEAR_EXCESS * len(y) and 2 * by_chance < copies
    if is_clear or (by_chance <= _CHANCE_SHARE * len(y) and 10 * by_chance < copies):
        warn(
            f"{count(copies, 'row')} duplicate an earlier one in the target and in every column "
            "used, so held-out scores may be too good.\nDelete the copies, or keep them in one "
            "fold with --group."
        )


def _count_copies(columns: Iterable[Array], n_rows: int) -> int:
    """Only rows that still have a twin are read in the next column."""
    rows, kinds = np.arange(n_rows), np.zeros(n_rows, np.intp)
    for column in columns:
        codes, values = pd.factorize(column[rows], use_na_sentinel=False)
        kinds = pd.factorize(kinds * len(values) + codes)[0]
        has_twin = np.bincount(kinds)[kinds] > 1
        rows, kinds = rows[has_twin], kinds[has_twin]
        if not len(rows):
            break
    return len(rows) - len(np.unique(kinds))


def warn_of_giveaway(
    X: Floats, y: Array, roles: list[Role], n_classes: int, time: str | None
) -> None:
    """Sorted by such a column, each row has the target of its neighbour."""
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
    for role in [r for r in telling if r.name != time and r.kind != "text"][:_LEAKS_NAMED]:
        warn(
            f"Column {quote(role.name)} alone gives the target away.\nIf it is not known when "
            "a prediction is needed, pass it to --ignore"
            + ("; if it names who a row is about, to --group." if len(role.levels) > _FEW else ".")
        )
