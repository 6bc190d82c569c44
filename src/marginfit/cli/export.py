"""``marginfit export``: a saved model in another program's format."""

from argparse import Namespace

from marginfit.cli.options import check_outputs
from marginfit.io.export.formats import export
from marginfit.io.model.file import load


def run(options: Namespace) -> None:
    check_outputs([options.output], [options.model])
    keep = [name for item in options.keep for name in item.split(",")]
    export(load(options.model), options.output, format=options.format, keep=keep)
