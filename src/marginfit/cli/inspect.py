"""``marginfit inspect``: what ``fit`` printed, or as much of it as a bare estimator can tell."""

from argparse import Namespace

from marginfit.cli import console, text
from marginfit.io.model.file import load
from marginfit.tables.model import TableModel, table_model_in
from marginfit.tables.results.summary import describe_estimator


def run(options: Namespace) -> None:
    model = table_model_in(load(options.model))
    summary = model.summary if isinstance(model, TableModel) else describe_estimator(model)
    console.show(summary, text.describe_fit, options.json)
