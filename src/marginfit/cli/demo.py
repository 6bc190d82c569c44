"""``marginfit demo``: ``fit`` on the Wisconsin breast cancer data, which scikit-learn bundles."""

import time
from argparse import Namespace
from dataclasses import replace

from sklearn.datasets import load_breast_cancer

from marginfit.cli.fit import fit_and_print
from marginfit.cli.options import check_outputs
from marginfit.tables.cells.frames import rows_of_frame
from marginfit.tables.columns.options import ColumnOptions
from marginfit.tables.columns.preparation import prepare


def run(options: Namespace) -> None:
    started = time.perf_counter()
    check_outputs([options.output, options.report], [])
    bundled = load_breast_cancer(as_frame=True)
    frame = bundled.data.assign(diagnosis=bundled.target_names[bundled.target])
    rows = replace(rows_of_frame(frame), owner="Wisconsin breast cancer")
    data = prepare(rows, ColumnOptions(target="diagnosis"))
    fit_and_print(data, {"file": rows.owner, "layout": "from scikit-learn"}, options, started)
