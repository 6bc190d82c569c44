"""``marginfit fit``: read, tune, fit, save, and print what was decided."""

import time
from argparse import Namespace
from dataclasses import replace

from marginfit.cli import console, text
from marginfit.cli.options import check_outputs, from_flags, model_settings, read_options
from marginfit.io.atomic import replacing
from marginfit.io.data_files.training import open_training_rows
from marginfit.io.model.file import save
from marginfit.tables.cells.spelling import Spelling
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.preparation import ColumnOptions
from marginfit.tables.recipe.fit import AllRows, TableFit, fit_table


def run(options: Namespace) -> None:
    started = time.perf_counter()
    check_outputs([options.output, options.report], [options.file])
    settings = model_settings(options)
    task = options.task or settings.implied_task
    columns = from_flags(ColumnOptions, options, task=task, family=settings.family)
    spelling = Spelling(tuple(options.missing), options.exact_text)
    with open_training_rows(
        options.file,
        read_options(options),
        columns,
        spelling,
        settings,
        options.scheduler,
        console.progress,
    ) as (data, origin, all_rows):
        fit_and_print(data, origin, options, started, all_rows)


def fit_and_print(
    data: Dataset,
    origin: dict[str, str],
    options: Namespace,
    started: float,
    all_rows: AllRows | None = None,
) -> None:
    seconds = {"reading": time.perf_counter() - started}
    fit = fit_table(data, model_settings(options), all_rows, console.progress)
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
