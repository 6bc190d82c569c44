"""Predictions as a table, one row out for each row in."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from marginfit.runtime.arrays import Array
from marginfit.tables.cells.names import distinct_names
from marginfit.tables.cells.rows import RawRows
from marginfit.tables.messages import quote, warn
from marginfit.tables.model import TableModel
from marginfit.tables.reasons import find_reasons

# A block of the file holds many rows if they are short, and each gets a score for every class.
_SCORES_AT_ONCE = 2**22


def predict_batches(
    model: TableModel,
    batches: Iterable[RawRows],
    *,
    keep: Sequence[str] = (),
    probabilities: bool = False,
    scores: bool = False,
    interval: float | None = None,
    reasons: int | None = None,
    survival_at: Sequence[float] = (),
    typed_labels: bool = False,
) -> Iterator[pa.Table]:
    """Labels are spelled as in training or, if ``typed_labels``, are those of ``classes_``."""
    labels = model._target.labels
    if reasons and not model._positive:
        warn(
            f"Effects are on the score of {quote(labels[1])}, so a negative one speaks for "
            f"{quote(labels[0])}."
        )
    size = _SCORES_AT_ONCE // max(len(labels), len(survival_at), 1)
    parts = (part for batch in batches for part in batch.split(size))
    for rows, cells_read in model._read_batches(parts):
        X = model._encode(cells_read)
        columns = [(name, rows.column(name)) for name in rows.names.choose_all(keep)]
        moved = model._with_offset_of(rows)
        answers = moved._answers(X)
        if labels:
            written = pa.array(model.classes_ if typed_labels else labels)
            columns.append(("prediction", written.take(answers)))
        else:
            columns += _named("prediction", answers, range(1, 1 + answers[0].size))
        if interval:
            lower, upper = model._interval(rows, answers, interval).T.copy()
            columns += [("lower", lower), ("upper", upper)]
        if survival_at:
            times = [np.format_float_positional(time, trim="-") for time in survival_at]
            columns += _named("survival", moved._survival(rows, X, survival_at), times)
        if probabilities:
            columns += _named("probability", moved._probabilities(X), labels)
        if scores:
            columns += _named("score", moved._scores(X), labels)
        if reasons:
            columns += find_reasons(model, rows, cells_read, X, answers, reasons)
        names, values = zip(*columns, strict=True)
        yield pa.table(list(values), names=distinct_names(names))


def _named(prefix: str, values: Array, suffixes: Any) -> list[tuple[str, Any]]:
    if values.ndim == 1:
        return [(prefix, values)]
    if len(suffixes) != values.shape[1]:  # one score for each pair of classes
        suffixes = range(1, 1 + values.shape[1])
    columns = np.ascontiguousarray(values.T)
    return [(f"{prefix}_{end}", column) for end, column in zip(suffixes, columns, strict=True)]
