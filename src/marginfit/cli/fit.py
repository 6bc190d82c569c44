"""``marginfit fit``: read, prepare, tune, fit, score, and tell what was decided."""

import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from sklearn.base import clone

from marginfit.cli import console, wording
from marginfit.cli.draws import draw_rows
from marginfit.cli.files import check_outputs, counted, read_options
from marginfit.cli.kernel_cost import warn_if_slow
from marginfit.cli.recipe import choose_recipe, has_kernel, implied_task
from marginfit.cli.scores import compare, trivial_guess, warn_if_useless
from marginfit.cli.summary import describe_data, describe_fitted
from marginfit.cli.tuning import Tuning, tune
from marginfit.estimators.calibration import fit_temperature
from marginfit.io.data_file import open_data
from marginfit.io.dataset import Choices, Dataset, prepare
from marginfit.io.model_file import save
from marginfit.io.rows import concatenate
from marginfit.io.spelling import Spelling
from marginfit.io.table_model import TableModel

if TYPE_CHECKING:
    from marginfit.io.folder_blocks import FolderBlocks

_TUNE_ROWS = 50_000
_TUNE_ROWS_WITH_KERNEL = 4_000


def run(options: Namespace) -> None:
    started = time.perf_counter()
    check_outputs([options.output, options.report], [options.file])
    choices, spelling = _choices(options), Spelling(tuple(options.missing), options.exact_text)
    if options.scheduler or (Path(options.file).is_dir() and not options.transpose):
        from marginfit.cli.folder import read_folder

        with read_folder(options, choices, spelling) as (data, origin, whole):
            fit_and_tell(data, origin, options, started, whole)
        return
    data, origin = _read(options, choices, spelling)
    pa.default_memory_pool().release_unused()  # the file's text is larger than its numbers
    fit_and_tell(data, origin, options, started)


def fit_and_tell(
    data: Dataset,
    origin: dict[str, str],
    options: Namespace,
    started: float,
    whole: "FolderBlocks | None" = None,
) -> None:
    """If ``data`` is only a sample, the final fit is on the ``whole``."""
    clock = _Clock(started)
    clock.lap("reading")
    most = options.tune_rows or (_TUNE_ROWS_WITH_KERNEL if has_kernel(options) else _TUNE_ROWS)
    draw = draw_rows(data, most, options.seed)
    recipe = choose_recipe(options, draw.sample)
    if has_kernel(options):
        warn_if_slow(data, options.jobs)
    tuning = tune(recipe, data, draw, options)
    clock.lap("tuning")
    model, encoded = _final_model(data, tuning, options, whole)
    clock.lap("final_fit")
    held = tuning.held_out
    scores = compare(data.target, held.y, held.predicted, float(model._baseline or 0), held.weights)
    warn_if_useless(scores)
    summary = {
        "data": origin
        | describe_data(data, options.scale)
        | (whole.description() if whole else {}),
        "tuning": tuning.description,
        "held_out": {"method": held.method} | scores,
    } | describe_fitted(model, encoded, data.y, options.top)
    model = replace(model, summary=summary | {"warnings": list(options.warnings)})
    if options.output:
        save(model, options.output)
    if options.report:
        from marginfit.cli.report import write_report  # plotting takes a second to import

        n_rows = whole.n_rows if whole else len(data)
        write_report(model, data, encoded, draw.sample, tuning.search, options.report, n_rows)
        clock.lap("report")
    saved = [path for path in (options.output, options.report) if path]
    summary |= {"seconds": clock.seconds(), "saved": saved, "warnings": options.warnings}
    if options.json:
        console.show_json(summary)
    else:
        console.show(wording.describe_fit(summary))


def _choices(options: Namespace) -> Choices:
    return Choices(
        target=options.target,
        task=implied_task(options),
        weight=options.weight,
        numeric=options.numeric,
        categorical=options.categorical,
        ignore=options.ignore,
    )


def _read(
    options: Namespace, choices: Choices, spelling: Spelling
) -> tuple[Dataset, dict[str, str]]:
    by_place = options.target in ("first", "last") or options.target.lstrip("-").isdigit()
    expected = [] if by_place else [options.target]
    with open_data(options.file, read_options(options), expected) as file:
        rows = concatenate(list(counted(file)))
        data = prepare(rows, choices, spelling)
    return data, {"file": Path(file.name).name, "layout": file.layout}


def _final_model(
    data: Dataset, tuning: Tuning, options: Namespace, whole: "FolderBlocks | None"
) -> tuple[TableModel, Any]:
    encoder = data.encoder(options.scale).fit(data.X)
    encoded = encoder.transform(data.X)
    estimator = clone(tuning.best).set_params(verbose=int(console.on_terminal()))
    X, y, weights = whole.arrays(encoder) if whole else (encoded, data.y, data.weights)
    estimator.fit(X, y, sample_weight=weights).set_params(verbose=0)
    held, temperature = tuning.held_out, None
    if held.scores is not None and not hasattr(estimator, "predict_proba"):
        temperature = fit_temperature(held.scores, held.y, held.weights)
    guess = trivial_guess(data.target, data.y, data.weights)
    model = TableModel(
        data.schema, encoder, estimator, data.target, data.weight, guess, temperature
    )
    return model, encoded


class _Clock:
    def __init__(self, started: float) -> None:
        self._started = self._last = started
        self._laps: dict[str, float] = {}

    def lap(self, name: str) -> None:
        before, self._last = self._last, time.perf_counter()
        self._laps[name] = self._last - before

    def seconds(self) -> dict[str, float]:
        return {"total": time.perf_counter() - self._started} | self._laps
