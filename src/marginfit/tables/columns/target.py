"""The column to predict: classes or a quantity."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from marginfit._stored import Storable
from marginfit.estimators.families.base import LOG, family_of
from marginfit.runtime.arrays import Array, Floats, Mask
from marginfit.tables import limits
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.spelling import Spelling, require_numbers
from marginfit.tables.columns.roles import are_codes, are_numbers_with_errors
from marginfit.tables.messages import quote

Task = Literal["classification", "regression"]

UNKNOWN_CLASS = -1
_FEW_CLASSES = 10
_ROWS_PER_CLASS = 5
_RARE_COUNT = 0.2
_CLASS_NAME = re.compile(
    r"(?i)(class|label|category|type|code|group|cluster|status|digit"
    r"|rating|grade|stage|level|severity|quality|stars)$"
)


@dataclass(frozen=True)
class Target(Storable):
    name: str
    labels: tuple[str, ...]  # as the user wrote them, by class code; none for a quantity
    spelling: Spelling
    never_negative: bool = False  # in training, so that predictions stop at 0
    ceiling: float | None = None  # of predictions under a log link that the user did not ask for

    @property
    def task(self) -> Task:
        return "classification" if self.labels else "regression"

    @property
    def classes(self) -> Array:
        """The labels in the type that a data frame would give them."""
        keys = [self.spelling.key(label).lower() for label in self.labels]
        if set(keys) == {"false", "true"}:
            return np.array([key == "true" for key in keys])
        for kind in (np.int64, np.float64):
            try:
                numbers: Array = np.array(keys).astype(kind)
            except (ValueError, OverflowError):
                continue
            if len(np.unique(numbers)) == len(keys):  # 01 and 1 stay text
                return numbers
        return np.array(self.labels, dtype=object)

    def has_chosen_link(self, estimator: Any) -> bool:
        return self.ceiling is not None and family_of(estimator).link is LOG

    def bounded(self, predicted: Array, estimator: Any) -> Array:
        if self.has_chosen_link(estimator):
            predicted = np.minimum(predicted, self.ceiling or 0.0)
        return np.maximum(predicted, 0.0) if self.never_negative else predicted

    def read(self, rows: RawRows) -> Floats:
        """Quantities or class codes: NaN where missing, `UNKNOWN_CLASS` for a new label."""
        if not self.labels:
            return self.spelling.strict_numbers(rows, self.name)
        categories = self.spelling.categories(rows, self.name)
        codes = categories.codes_among(self.spelling.code_by_key(self.labels))
        return np.where(np.isnan(codes) & categories.filled, UNKNOWN_CLASS, codes)

    def is_known(self, y: Floats) -> Mask:
        """Which of the values that `read` gave are neither missing nor a new label."""
        return y > UNKNOWN_CLASS if self.labels else ~np.isnan(y)


def decide_target(rows: RawRows, name: str, spelling: Spelling, task: Task | None) -> Target:
    """Read the column as ``task`` says or, if that is None, as its cells suggest."""
    numbers = spelling.numbers(rows, name)
    cure = ", or pass --task classification"
    if task == "regression":
        return Target(name, (), spelling)
    if task is None and not numbers.invalid.any() and not are_codes(rows, name, spelling, numbers):
        values = require_numbers(numbers, rows, name, cure)[numbers.present]
        if not _are_class_codes(values):
            return Target(name, (), spelling)
        _refuse_counts(rows, name, values)
    categories = spelling.categories(rows, name)
    if task is None and are_numbers_with_errors(numbers, categories):
        require_numbers(numbers, rows, name, cure)
    # Among numeric labels, whatever stands for a missing number does so too.
    labelled = categories.filled if numbers.invalid.any() else numbers.present
    codes, first_rows = np.unique(categories.codes[labelled], return_index=True)
    if len(codes) > limits.CLASSES or 2 * len(codes) > max(labelled.sum(), 2 * _FEW_CLASSES):
        raise ValueError(
            f"The target {quote(name)} has {len(codes):,} different values in {len(rows):,} rows; "
            f"classes must be at most {limits.CLASSES:,} and at most half the rows.\n"
            "Choose another --target or, if it is a continuous quantity, pass --task regression."
        )
    if not numbers.invalid.any():
        codes = codes[np.argsort(numbers.values[labelled][first_rows], kind="stable")]
    categories.warn_of_merges(name)
    labels = categories.labels
    return Target(name, tuple(labels[code] for code in codes), spelling)


def _refuse_counts(rows: RawRows, name: str, values: Floats) -> None:
    """Counts start at 0, and their largest values are rare. So may the codes of uneven classes."""
    if rows.matrix is None and _CLASS_NAME.search(name):
        return
    distinct, sizes = np.unique(values, return_counts=True)
    if len(distinct) > 3 and distinct[0] == 0 and sizes[-2:].max() < _RARE_COUNT * sizes.max():
        raise ValueError(
            f"The target {quote(name)} may be counts or classes.\nFor counts, pass --model poisson "
            "or --task regression; for classes, --task classification."
        )


def _are_class_codes(values: Floats) -> bool:
    """Codes count from 0 or 1, or have gaps. Grades such as 3 to 8 are quantities."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= 2:
        return True
    if (distinct != np.round(distinct)).any() or 2 * len(distinct) > len(values):
        return False
    consecutive = distinct[-1] - distinct[0] + 1 == len(distinct)
    from_the_start = distinct[0] in (-1, 0, 1)
    if len(distinct) <= _FEW_CLASSES:
        return bool(from_the_start or not consecutive)
    even = counts.min() >= max(_ROWS_PER_CLASS, counts.mean() / 3)
    return bool(from_the_start and consecutive and even and len(distinct) <= limits.CLASSES)
