"""`explain` for a table model, in the user's names."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from marginfit.estimators.families.base import family_of
from marginfit.insight.diagnose import diagnose
from marginfit.insight.diagnostics.survival import horizon_findings
from marginfit.insight.findings import Setting
from marginfit.insight.report import Report
from marginfit.insight.subject import Subject
from marginfit.insight.table_model.overview import overview_of
from marginfit.insight.words import quoted, when
from marginfit.selection.path import fit_path
from marginfit.tables.cells.frames import with_answers
from marginfit.tables.columns.answers import read_answers
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.split_columns import SplitColumns
from marginfit.tables.messages import for_caller, naming_parameters
from marginfit.tables.model import TableModel
from marginfit.tables.recipe.fit import TableFit

_PARTS_ON_WEIGHTS = (
    *("coefficients", "shrinkage", "directions", "degrees_of_freedom"),
    *("thresholds", "margins", "prior", "noise_std"),
)


@naming_parameters()
def explain_rows(model: TableModel, X: Any, y: Any, sample_weight: Any) -> Report:
    """For a model that is already fitted, and the raw rows that it was fitted on."""
    data = dataset_of(model, X, y, sample_weight)
    fit = TableFit(model, data, model._encode(data.X), len(data), data, None, {})
    return explain_fit(fit, list(map(for_caller, model.summary.get("warnings", []))))


def dataset_of(model: TableModel, X: Any, y: Any, sample_weight: Any) -> Dataset:
    """Raw rows, read as the model read those that it was fitted on."""
    rows, target = model._schema.rows_of(X), model._target
    if not target.name:
        raise TypeError("This model has no target. Explain its estimator, on transform(X).")
    rows, name, weight = with_answers(rows, y, sample_weight, target.name)
    if weight is None and model._weight and model._weight in rows.names:
        weight = model._weight
    rows, auxiliary = rows.with_format_of(target.name, name), model._auxiliary
    rows, y, weights, _ = read_answers(rows, replace(target, name=name), weight, auxiliary)
    X = model._schema.read(rows)
    data = Dataset(model._schema, target, weight, (), X, y, weights, rows.positions, auxiliary)
    data = replace(data, **auxiliary.read(rows, target.spelling, y))
    if (group := group_column(model)) and group in rows.names:
        data = replace(data, groups=SplitColumns(group).read_groups(rows, target.spelling))
    return data


def group_column(model: TableModel) -> str | None:
    """The one whose rows were held out together."""
    described = model.summary["data"]
    return described.get("group") or next(iter(described.get("identifiers", ())), None)


def explain_fit(fit: TableFit, messages: list[str]) -> Report:
    """If the model was fitted on more rows than are in memory, those are weighted to match."""
    report = _on_terms(fit) if fit.model._has_curves else _on_weights(fit)
    if fit.data.events is not None and fit.model._curves:
        report = replace(report, **horizon_findings(fit.model._curves))
        report.notes["horizon"] = "Held out: each row's chance is from a fit that did not see it."
    return replace(report, _overview=overview_of(fit, messages))


def _on_terms(fit: TableFit) -> Report:
    """The weights of a curve's features mean nothing singly, so the page shows whole terms."""
    estimator, labels = fit.model.estimator, fit.data.target.labels
    setting = Setting(
        model=estimator,
        shape=(fit.n_rows, len(fit.model._schema.columns)),
        classes=list(labels) or None,
        columns=pd.Index(fit.model._schema.columns),
        counts_rows=False,
        p=None,
        strengths={},
        path=None,
        curve=fit.curve if fit.curve and len(fit.curve.grid) > 1 else None,
    )
    absent: dict[str, Any] = dict.fromkeys(_PARTS_ON_WEIGHTS)
    return Report(**absent, certificate=estimator.certificate_, notes={}, _setting=setting)


def _on_weights(fit: TableFit) -> Report:
    model, data, sample, n_rows = fit.model, fit.data, fit.sample, fit.n_rows
    path, curve = None, None
    if fit.curve and len(grid := fit.curve.grid) > 1:
        X = model._encode(sample.X)
        with warnings.catch_warnings(action="ignore"):  # about fits that were not chosen
            path = fit_path(model.estimator, X, sample.answers, grid=grid, **sample.fit_options)
        curve = fit.curve
    weights, is_sample = data.weights, n_rows > len(data)
    if is_sample:
        weights = (np.ones(len(data)) if weights is None else weights) * n_rows / len(data)
    answers = pd.Series(data.y, index=data.positions + 1, name=data.target.name)
    answers = answers if data.events is None else pd.DataFrame(data.answers, answers.index)
    names, labels = model.get_feature_names_out().tolist(), data.target.labels or None
    subject = Subject.of(model.estimator, fit.encoded, answers, weights, data.offset, names, labels)
    report = diagnose(replace(subject, strata=data.cox_strata), path, curve, is_sample)
    if is_sample:
        report.notes["data"] = (
            f"The weights and the certificate are for all {n_rows:,} rows. The rest of this page "
            f"is estimated from {len(data):,} of them, and is rough where it tells how near a "
            "weight is to being dropped."
        )
    if report.coefficients is not None and "coefficients" in report.notes:
        if ratio := family_of(model.estimator).ratio:
            units = [feature.unit for feature in model._features()]
            with np.errstate(over="ignore"):
                report.coefficients[ratio] = np.exp(report.coefficients["weight"] / units)
        report.notes["coefficients"] += (
            " From here on, weights are the estimator's own: on the scaled columns, and before "
            "any calibration." + when(ratio, " Ratios are per unit of your column.")
        )
        if not model._positive:
            report.notes["coefficients"] += f" Their signs are for {quoted(data.target.labels[1])}."
    return report
