"""``marginfit predict``: one row out for each row in, a batch at a time."""

import sys
from argparse import Namespace
from contextlib import nullcontext
from pathlib import Path

from marginfit.cli.options import check_outputs, model_and_rows
from marginfit.io.atomic import replacing
from marginfit.io.data_files.writer import write_parquet, write_text
from marginfit.tables.results.predictions import predict_batches

_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".gz", ".zip", ".json")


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
        tables = predict_batches(
            model,
            batches,
            keep=options.keep,
            probabilities=options.probabilities,
            scores=options.scores,
            interval=options.interval,
            reasons=options.reasons,
            survival_at=options.survival_at or (),
            typed_labels=suffix == ".parquet",
        )
        if suffix == ".parquet":
            write_parquet(tables, file)
        else:
            write_text(tables, file, "\t" if suffix == ".tsv" else ",")
