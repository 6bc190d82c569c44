"""``marginfit predict``: one row out for each row in, a batch at a time."""

import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from marginfit.cli.files import check_outputs, model_and_rows
from marginfit.io.atomic import replacing
from marginfit.io.names import distinct_names
from marginfit.io.rows import Rows
from marginfit.io.table_model import TableModel
from marginfit.io.table_writer import write_parquet, write_text
from marginfit.runtime.arrays import Array

_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".gz", ".zip", ".json")
# A block of the file holds many rows if they are short, and each gets a score for every class.
_SCORES_AT_ONCE = 2**22


def run(options: Namespace) -> None:
    output = None if options.output == "-" else options.output
    suffix = Path(output or "").suffix.lower()
    if suffix in _NOT_WRITTEN:
        raise ValueError(f"Predictions are not written as {suffix}. Use .csv, .tsv or .parquet.")
    check_outputs([output], [options.model, options.file])
    with (
        model_and_rows(options) as (model, batches),
        replacing(output) if output else nullcontext(sys.stdout.buffer) as file,
    ):
        size = _SCORES_AT_ONCE // max(len(model._target.labels), 1)
        parts = (part for rows in batches for part in rows.split(size))
        tables = (_predictions(model, rows, options, suffix == ".parquet") for rows in parts)
        if suffix == ".parquet":
            write_parquet(tables, file)
        else:
            write_text(tables, file, "\t" if suffix == ".tsv" else ",")


def _predictions(model: TableModel, rows: Rows, options: Namespace, typed: bool) -> pa.Table:
    encoded, labels = model._encode(rows), model._target.labels
    columns = [(name, rows.column(name)) for name in rows.names.choose_all(options.keep)]
    answers = model._answers(encoded)
    if labels:
        answers = pa.array(model.classes_ if typed else labels).take(answers)
        columns.append(("prediction", answers))
    else:
        columns += _named("prediction", answers, range(1, 1 + answers[0].size))
    if options.probabilities:
        columns += _named("probability", model._probabilities(encoded), labels)
    if options.scores:
        columns += _named("score", model._scores(encoded), labels)
    names, values = zip(*columns, strict=True)
    return pa.table(list(values), names=distinct_names(names))


def _named(prefix: str, values: Array, suffixes: Any) -> list[tuple[str, Any]]:
    if values.ndim == 1:
        return [(prefix, values)]
    if len(suffixes) != values.shape[1]:  # one score for each pair of classes
        suffixes = range(1, 1 + values.shape[1])
    columns = np.ascontiguousarray(values.T)
    return [(f"{prefix}_{end}", column) for end, column in zip(suffixes, columns, strict=True)]
