"""``--report``: the page from `explain`, in the user's names."""

import warnings
from typing import Any

import pandas as pd

from marginfit.insight.explain import explain
from marginfit.io.atomic import replacing
from marginfit.io.dataset import Dataset
from marginfit.io.table_model import TableModel
from marginfit.selection.path import fit_path


def write_report(
    model: TableModel, data: Dataset, encoded: Any, sample: Dataset, search: Any, path: str
) -> None:
    """``search`` is the one that chose the settings, on the rows of ``sample``."""
    if search is not None and len(grid := search.validation_curve_.grid) > 1:
        X = model.encoder.transform(sample.X) if model.encoder else sample.X
        with warnings.catch_warnings(action="ignore"):  # about fits that were not chosen
            search.path_ = fit_path(
                model.estimator, X, sample.y, grid=grid, sample_weight=sample.weights
            )
    else:
        search = None
    report = explain(
        model.estimator,
        encoded,
        pd.Series(data.y, index=data.positions + 1, name=data.target.name),
        data.weights,
        feature_names=model.get_feature_names_out().tolist(),
        class_names=model.target.labels or None,
        path=search,
    )
    with replacing(path) as file:
        file.write(report.to_html(title=f"Predicting {data.target.name}").encode())
