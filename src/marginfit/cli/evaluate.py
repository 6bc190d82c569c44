"""``marginfit evaluate``: the scores of a saved model on rows whose answers are known."""

from argparse import Namespace

from marginfit.cli import console, text
from marginfit.cli.options import model_and_rows
from marginfit.tables.results.evaluation import evaluate


def run(options: Namespace) -> None:
    with model_and_rows(options) as (model, batches):
        result = evaluate(model, batches, options.target)
    console.show(result | {"warnings": options.warnings}, text.describe_evaluation, options.json)
