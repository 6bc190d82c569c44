"""Whole numbers that name rows or things, unlike those that measure them."""

import re

import numpy as np
from scipy.special import chdtr

from marginfit.runtime.arrays import Array, Floats
from marginfit.tables.cells.names import numbered_name
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.messages import quote

ROW_NUMBER = "row number"
_ID = r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_])|[a-z](Id|ID)$"
# id, user_id, userId, ID_number, "Row", and what pandas and R call an index.
IDENTIFIER_NAME = re.compile(
    rf"{_ID}|(?i:^(index|row|row.?names?|no\.?|#|unnamed: \d+|__index_level_\d+__)$)"
)
_CODE_NAME = re.compile(rf"{_ID}|(?i:(^|[\W_])(zip|(zip|post|postal)?code)$)|[a-z]Code$")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_COUNTERS = re.compile(
    r"(?i)(id|idx|index|n|no|nr|num|number|sno|serial|row|rowid|line|record|entry|obs|observation"
    r"|case|sample|instance|subject|patient|participant|respondent|customer|unnamed)"
)
_QUANTITIES = re.compile(
    r"(?i)(year|yr|quarter|month|week|day|hour|minute|second|time|t|period|age|dose|dosage"
    r"|temperature|temp|distance|depth|height|weight|length|size|price)s?"
)
_AMOUNTS = re.compile(r"(?i)of|per|n|num|count|lines|total")  # as in lines_of_code
_PERIOD = re.compile(
    r"(?i)((fiscal|calendar)[\W_]?)?(year|yr)"
    r"|(day|week|month|quarter|period|time)([\W_]?(no|num|number|index))?"
)
_FEWEST_PERIODS, _IN_ORDER, _TOO_EVEN = 12, 0.9, 1e-3
_FEW, _FEWEST, _NEARLY_ALL = 20, 4, 0.98
_BINS, _CHANCE, _EXPLAINED = 6, 1e-4, 0.05


def why_identifier(rows: RawRows, name: str, values: Floats) -> str:
    """Why a column of whole numbers, with NaN for its gaps, is no quantity; or nothing."""
    present = values[~np.isnan(values)]
    distinct = len(np.unique(present))
    is_unnamed = rows.has_header and name == numbered_name(0)
    if distinct >= _NEARLY_ALL * len(present) and not _has_word(name, _QUANTITIES):
        middle_half = np.ptp(np.quantile(present, [0.25, 0.75]))
        # In a sample, a count of the rows has the gaps of their positions.
        is_count = np.ptp(values - rows.positions) == 0.0 or (np.diff(present) == 1).all()
        is_run = (is_count or middle_half < distinct) and distinct >= _FEW
        is_short_count = is_count and distinct >= _FEWEST and present[0] in (0, 1)
        may_count = _counts_rows(name) or not _may_measure(present)
        if is_unnamed or is_short_count or (is_run and may_count):
            return ROW_NUMBER
    return "identifier" if 2 * distinct > len(present) and IDENTIFIER_NAME.search(name) else ""


def is_named_as_code(name: str) -> bool:
    return bool(_CODE_NAME.search(name)) and not _has_word(name, _AMOUNTS)


def counts_periods(name: str, values: Floats) -> bool:
    """By its name, or as whole numbers in even steps that the rows follow or share out equally."""
    if _PERIOD.fullmatch(name):
        return True
    if (values != np.round(values)).any():
        return False
    distinct, sizes = np.unique(values, return_counts=True)
    if len(distinct) < _FEWEST_PERIODS:
        return False
    gaps, steps = np.diff(distinct), np.diff(values)
    period = gaps.min()
    if np.mean(gaps == period) < 0.5:
        return False
    # Either way, since the latest rows may come first. In a panel, each subject starts again.
    changes = steps[steps != 0.0]
    is_in_order = max(np.mean(changes > 0.0), np.mean(changes < 0.0)) >= _IN_ORDER
    # Shuffled rows of a panel or a series fill the periods more evenly than any draw would.
    n_periods = np.ptp(distinct) / period + 1.0
    chi_squared = n_periods * (sizes @ sizes) / len(values) - len(values)
    return bool(is_in_order or chdtr(n_periods - 1.0, max(chi_squared, 0.0)) < _TOO_EVEN)


def check_row_number(rows: RawRows, name: str, values: Floats, y: Array, has_classes: bool) -> None:
    """A count that tells the target is a quantity, or else shows how the file was sorted."""
    if _counts_rows(name) or name == numbered_name(0) or np.ptp(y) == 0:
        return
    from sklearn.feature_selection import f_classif  # slow to import, and seldom needed

    values, y = values[~np.isnan(values)], y[~np.isnan(values)]
    bins = values.argsort().argsort() * min(_BINS, len(y) // 2) // len(y)
    measured, groups = (values, y) if has_classes else (y, bins)
    with np.errstate(divide="ignore", invalid="ignore"):
        (ratio,), (chance,) = f_classif((measured - measured.mean())[:, None], groups)
    if chance < _CHANCE and ratio * (len(np.unique(groups)) - 1) > _EXPLAINED * len(y):
        raise ValueError(
            f"{rows.owner}: column {quote(name)} counts like a row number, but the target changes "
            "with it.\nPass it to --numeric if it measures something, and else to --ignore."
        )


def _may_measure(run: Floats) -> bool:
    """Years and ages start further up than a count does, and below serial numbers such as 1001."""
    first, last = run.min(), run.max()
    return bool(1 + len(run) / 100 < first < 1_000 or 1_500 <= first < last <= 2_200)


def _counts_rows(name: str) -> bool:
    return bool(IDENTIFIER_NAME.search(name)) or _has_word(name, _COUNTERS)


def _has_word(name: str, words: re.Pattern[str]) -> bool:
    return any(map(words.fullmatch, _WORD.findall(name)))
