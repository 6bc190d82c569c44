"""``marginfit inspect``: what ``fit`` printed, or as much of it as a bare estimator can tell."""

from argparse import Namespace

from marginfit.cli import console, wording
from marginfit.cli.summary import describe_estimator
from marginfit.io.model_file import load
from marginfit.io.table_model import TableModel


def run(options: Namespace) -> None:
    model = load(options.model)
    summary = model.summary if isinstance(model, TableModel) else describe_estimator(model)
    if options.json:
        console.show_json(summary)
    else:
        console.show(wording.describe_fit(summary))
