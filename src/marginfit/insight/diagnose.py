"""The report on an estimator and the matrix that it saw, which arrays and tables share."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from marginfit.estimators.families.base import family_of
from marginfit.estimators.linear.base import LinearModel
from marginfit.estimators.parameters import check_n_jobs
from marginfit.estimators.penalty_factor import left_out_columns
from marginfit.estimators.progress import warn_caller
from marginfit.insight.diagnostics.margins import Margins
from marginfit.insight.diagnostics.prior import implied_prior, noise_of
from marginfit.insight.diagnostics.shrinkage import BLOCK_ENTRIES, Spectrum, spectrum_of
from marginfit.insight.diagnostics.survival import NOTES, survival_findings
from marginfit.insight.diagnostics.thresholds import threshold_table
from marginfit.insight.findings import Setting
from marginfit.insight.notes import notes_on
from marginfit.insight.outputs import Output, is_svm, outputs_of
from marginfit.insight.report import Report
from marginfit.insight.subject import Subject
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.problem.prior import Prior
from marginfit.runtime.arrays import to_dense
from marginfit.runtime.threads import using_cores
from marginfit.selection.path import Path
from marginfit.selection.search.curve import ValidationCurve

_MOST_SPECTRA, _MOST_DIRECTION_ENTRIES = 30, 2 * BLOCK_ENTRIES
_OTHER_DATA = (
    "This is not the data that the model was fitted on: its objective here is {:.6g}, not "
    "{:.6g}. What is said of the penalty holds only for the X, y, sample_weight and offset given "
    "to fit."
)
_RELAXED = (
    " They blend the penalised fit with a refit of its columns. The certificate is for those two "
    "fits, and the other parts describe the penalised one."
)


def diagnose(
    subject: Subject, path: Path | None, curve: ValidationCurve | None, is_sample: bool = False
) -> Report:
    """Rows that are a sample of those that were fitted on cannot give the certified objective."""
    with using_cores(check_n_jobs(subject.model.n_jobs)):
        return _report(subject, path, curve, is_sample)


def _report(
    subject: Subject, path: Path | None, curve: ValidationCurve | None, is_sample: bool
) -> Report:
    model, names, margins = subject.model, subject.columns, Margins(subject)
    spectra: dict[str, Spectrum | None] = {}
    priors: dict[str, Prior | None] = {}
    notes: dict[str, str] = {}
    coefficients, thresholds, noises = {}, {}, {}
    ratio = family_of(model).ratio
    objective, entries_left = 0.0, _MOST_DIRECTION_ENTRIES
    penalised: Any = getattr(model, "_penalised", None) or model
    for k, output in enumerate(outputs_of(replace(subject, model=penalised))):
        spectrum = None
        if entries_left > 0 and len(spectra) < _MOST_SPECTRA:
            spectrum = spectra[output.name] = spectrum_of(output)
        if spectrum is not None:
            entries_left -= spectrum.directions.size
            if not spectrum.is_complete:  # each such takes longer than most fits
                entries_left = 0
        if not notes or (spectrum is not None and notes["shrinkage"].startswith("Not")):
            notes = notes_on(model, output, spectrum)
        blended = None if penalised is model else np.atleast_2d(to_dense(model.coef_))[k]
        coefficients[output.name] = _coefficient_table(output, spectrum, names, ratio, blended)
        thresholds[output.name] = threshold_table(output, names)
        if subject.classes is None or not priors:  # classes share one prior
            noises[output.name] = noise_of(model, output, spectrum)
            priors[output.name] = implied_prior(output, noises[output.name])
        if is_svm(model, output):
            margins.add(output)
        objective += output.objective
    found = {name: each for name, each in spectra.items() if each is not None}
    several = len(coefficients) > 1
    if found and len(spectra) < len(coefficients):
        notes["shrinkage"] += f" Spectra are for the first {len(spectra)} of {len(coefficients)}."
    if penalised is not model:
        notes["coefficients"] += _RELAXED
    if isinstance(model, LinearModel) and len(left_out_columns(model)):
        notes["prior"] += " It does not apply to the columns that penalty_factor leaves out."
    if not (is_sample or _is_certified(objective, penalised.certificate_.primal, output)):
        notes["data"] = _OTHER_DATA.format(objective, penalised.certificate_.primal)
        warn_caller(notes["data"])
    freedom = {name: each.degrees_of_freedom for name, each in found.items()}
    setting = Setting(
        model=model,
        shape=(len(subject.rows), len(names)),
        classes=None if subject.classes is None else list(map(str, subject.classes)),
        columns=names,
        counts_rows=subject.rows.equals(pd.RangeIndex(len(subject.rows))),
        p=output.loss.p if isinstance(output.loss, PowerLoss) else None,
        strengths={name: spectrum.strength for name, spectrum in found.items()},
        path=path,
        curve=curve,
    )
    survival = survival_findings(subject) if family_of(model).has_events else {}
    notes |= NOTES if survival else {}
    return Report(
        coefficients=_stacked(coefficients, several),
        shrinkage=_stacked({name: each.table(names) for name, each in found.items()}, several),
        directions=_stacked({k: each.direction_table(names) for k, each in found.items()}, several),
        degrees_of_freedom=_one_or_each(freedom, several),
        thresholds=_stacked(thresholds, several),
        margins=margins.table(),
        prior=_one_or_each(priors, len(priors) > 1),
        noise_std=_one_or_each(noises, len(noises) > 1),
        certificate=model.certificate_,
        notes=notes,
        _setting=setting,
        **survival,
    )


def _is_certified(objective: float, primal: float, output: Output) -> bool:
    # A perfect fit is all rounding, so it is compared with a model that does nothing.
    null_loss = output.loss.value(np.zeros((len(output.rows), *output.loss.score_shape)))
    return math.isclose(objective, primal, rel_tol=1e-5, abs_tol=1e-9 * null_loss)


def _coefficient_table(
    output: Output, spectrum: Spectrum | None, names: pd.Index, ratio: str | None, blended: Any
) -> pd.DataFrame | None:
    if output.weights is None:
        return None
    coef = output.weights.coef if blended is None else blended
    spread = np.sqrt(output.column_squares(output.row_weights / output.row_weights.sum()))
    table = pd.DataFrame({"weight": coef, "effect": coef * spread}, index=names)
    if blended is not None:
        table["penalised"] = output.weights.coef
    if spectrum is not None and spectrum.is_complete:
        before = np.full(len(coef), np.nan)
        before[spectrum.columns] = spectrum.directions @ spectrum.before
        table["before"] = before
    if ratio is not None:
        with np.errstate(over="ignore"):
            table[ratio] = np.exp(coef)
    return table


def _stacked(tables: dict[str, Any], several: bool) -> pd.DataFrame | None:
    present = {name: table for name, table in tables.items() if table is not None}
    if several and present:
        return pd.concat(present, names=["output"])
    return next(iter(present.values()), None)


def _one_or_each(values: dict[str, Any], several: bool) -> Any:
    return values if several and values else next(iter(values.values()), None)
