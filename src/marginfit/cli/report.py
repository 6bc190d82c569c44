"""``--report``: the page from `explain`, in the user's names."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from marginfit.insight.explain import explain
from marginfit.io.atomic import replacing
from marginfit.io.dataset import Dataset
from marginfit.io.table_model import TableModel
from marginfit.selection.path import fit_path


def write_report(
    model: TableModel,
    data: Dataset,
    encoded: Any,
    sample: Dataset,
    search: Any,
    path: str,
    n_rows: int,
) -> None:
    """``search`` is the one that chose the settings, on the rows of ``sample``.

    If the model was fitted on more rows than ``data`` holds, those are weighted to stand for all.
    """
    if search is not None and len(grid := search.validation_curve_.grid) > 1:
        X = model._encoder.transform(sample.X) if model._encoder else sample.X
        with warnings.catch_warnings(action="ignore"):  # about fits that were not chosen
            search.path_ = fit_path(
                model.estimator, X, sample.y, grid=grid, sample_weight=sample.weights
            )
    else:
        search = None
    weights, is_sample = data.weights, n_rows > len(data)
    if is_sample:
        weights = (np.ones(len(data)) if weights is None else weights) * n_rows / len(data)
    with warnings.catch_warnings():
        if is_sample:
            warnings.filterwarnings("ignore", "This is not the data")
        report = explain(
            model.estimator,
            encoded,
            pd.Series(data.y, index=data.positions + 1, name=data.target.name),
            weights,
            feature_names=model.get_feature_names_out().tolist(),
            class_names=model._target.labels or None,
            path=search,
        )
    if is_sample:
        report.notes["data"] = (
            f"The weights and the certificate are for all {n_rows:,} rows. The rest of this page "
            f"is estimated from {len(data):,} of them, and is rough where it tells how near a "
            "weight is to being dropped."
        )
    with replacing(path) as file:
        file.write(report.to_html(title=f"Predicting {data.target.name}").encode())
