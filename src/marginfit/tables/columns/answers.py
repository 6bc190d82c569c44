"""The targets and weights of some rows, read alike for a fit, a folder's chunk and a report."""

from typing import NamedTuple

import numpy as np

from marginfit.estimators.families.base import Family
from marginfit.runtime.arrays import Array, Floats, Mask
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.columns.auxiliary import AuxiliaryColumns
from marginfit.tables.columns.target import Target


class Answers(NamedTuple):
    rows: RawRows  # those that have a known target, and a weight above 0
    y: Array
    weights: Floats | None
    unlabelled: Mask  # of all the rows


def read_answers(
    rows: RawRows, target: Target, weight: str | None, auxiliary: AuxiliaryColumns
) -> Answers:
    y: Array = target.read(rows) if target.name else np.zeros(len(rows))
    y = auxiliary.as_shares(rows, y, target.spelling)
    labelled, weights = target.is_known(y), None
    rows, y = rows.only(labelled), y[labelled]
    if weight and len(y):
        weights = read_weights(rows, weight, target.spelling)
        used = weights > 0.0
        rows, y, weights = rows.only(used), y[used], weights[used]
    return Answers(rows, y.astype(np.intp) if target.labels else y, weights, ~labelled)


def read_weights(rows: RawRows, name: str, spelling: Spelling) -> Floats:
    weights = spelling.strict_numbers(rows, name)
    rows.refuse(name, ~(weights >= 0.0), "is not a weight. Give every row a number of 0 or more.")
    return weights


def check_family(rows: RawRows, target: str, y: Array, family: Family | None) -> None:
    """Refuse the first target that the family of models has no meaning for."""
    if family:
        fault = f"is not {family.targets.words}. Correct it, or delete the row."
        rows.refuse(target, family.targets.outside(y), fault)
