"""``marginfit fit``: read, tune, fit, save, and print what was decided."""

import time
from argparse import Namespace
from dataclasses import replace

from marginfit.cli import console, text
from marginfit.cli.options import check_outputs, from_flags, read_options
from marginfit.io.atomic import replacing
from marginfit.io.data_files.training import open_training_rows
from marginfit.io.model.file import save
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.recipe.fit import AllRows, TableFit, fit_table
from marginfit.tables.recipe.settings import Settings


def run(options: Namespace) -> None:
    started = time.perf_counter()
    check_outputs([options.output, options.report], [options.file])
    layout, settings = read_options(options), from_flags(Settings, options)
    with open_training_rows(options.file, layout, settings, options.scheduler) as found:
        data, origin, all_rows = found
        fit_and_print(data, origin, options, started, all_rows)


def fit_and_print(
    data: Dataset,
    origin: dict[str, str],
    options: Namespace,
    started: float,
    all_rows: AllRows | None = None,
) -> None:
    seconds = {"reading": time.perf_counter() - started}
    fit = fit_table(data, from_flags(Settings, options), all_rows)
    seconds |= fit.seconds
    summary = fit.model.summary | {"data": origin | fit.model.summary["data"]}
    if options.output:
        save(replace(fit.model, summary=summary | {"warnings": options.warnings}), options.output)
    if options.report:
        before = time.perf_counter()
        _write_report(fit, options.report, options.warnings)
        seconds["report"] = time.perf_counter() - before
    summary |= {
        "seconds": {"total": time.perf_counter() - started} | seconds,
        "saved": [path for path in (options.output, options.report) if path],
        "warnings": options.warnings,
    }
    console.show(summary, text.describe_fit, options.json)


def _write_report(fit: TableFit, path: str, warnings: list[str]) -> None:
    from marginfit.insight.table_model.report import explain_fit  # plotting is slow to import

    page = explain_fit(fit, warnings).to_html()
    with replacing(path) as file:
        file.write(page.encode())
