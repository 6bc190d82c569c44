"""`explain` for a table model, in the user's names."""

import warnings

import numpy as np
import pandas as pd

from marginfit.insight.explain import explain
from marginfit.insight.report import Report
from marginfit.selection.path import fit_path
from marginfit.tables.recipe.fit import TableFit


def explain_fit(fit: TableFit) -> Report:
    """If the model was fitted on more rows than are in memory, those are weighted to match."""
    model, data, sample, search, n_rows = fit.model, fit.data, fit.sample, fit.search, fit.n_rows
    if search is not None and len(grid := search.validation_curve_.grid) > 1:
        X = model._encoder.transform(sample.X) if model._encoder else sample.X
        with warnings.catch_warnings(action="ignore"):  # about fits that were not chosen
            search.path_ = fit_path(
                model.estimator, X, sample.answers, grid=grid, **sample.fit_options
            )
    else:
        search = None
    weights, is_sample = data.weights, n_rows > len(data)
    if is_sample:
        weights = (np.ones(len(data)) if weights is None else weights) * n_rows / len(data)
    answers = pd.Series(data.y, index=data.positions + 1, name=data.target.name)
    answers = answers if data.events is None else pd.DataFrame(data.answers, answers.index)
    with warnings.catch_warnings():
        if is_sample:
            warnings.filterwarnings("ignore", "This is not the data")
        report = explain(
            model.estimator,
            fit.encoded,
            answers,
            weights,
            offset=data.offset,
            feature_names=model.get_feature_names_out().tolist(),
            class_names=data.target.labels or None,
            path=search,
        )
    if is_sample:
        report.notes["data"] = (
            f"The weights and the certificate are for all {n_rows:,} rows. The rest of this page "
            f"is estimated from {len(data):,} of them, and is rough where it tells how near a "
            "weight is to being dropped."
        )
    return report
