"""``explain``: from a fitted model and its data to a report."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from marginfit.estimators.families.base import family_of
from marginfit.insight.diagnose import diagnose
from marginfit.insight.report import Report
from marginfit.insight.subject import Subject
from marginfit.insight.table_model.report import explain_rows
from marginfit.selection.path import Path
from marginfit.selection.plots import path_and_curve
from marginfit.tables.estimators import TableClassifier, TableRegressor
from marginfit.tables.model import TableModel


def explain(
    model: Any,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    strata: Any = None,
    horizon: float | None = None,
    feature_names: Sequence[Any] | None = None,
    class_names: Sequence[Any] | None = None,
    path: Any = None,
) -> Report:
    """Show what the penalty did to a fitted model.

    Parameters
    ----------
    model : estimator
        A fitted marginfit classifier or regressor, or a ``Pipeline`` or refitted search that
        ends in one. For a ``TableClassifier``, a ``TableRegressor`` or the shell's model, X is the
        raw frame, and the page starts with the held-out scores.
    X, y, sample_weight, offset, strata
        The data that ``fit`` was given.
    horizon : float, optional
        For Cox's model, the time from a row's start at which its chance of an event is scored.
        By default it is about the median length of the rows.
    feature_names : sequence, optional
        Of the columns that the final estimator sees. By default they come from X and the pipeline.
    class_names : sequence, optional
        What to call each of ``classes_``.
    path : optional
        A result of ``fit_path`` or a fitted ``PathCV``, to be drawn in the report. A model that
        was tuned by cross-validation brings its own.

    Returns
    -------
    Report
        Tables, plots and a page: see its attributes.
    """
    if not (path is None or isinstance(path, Path) or hasattr(path, "validation_curve_")):
        raise TypeError(
            f"path is a {type(path).__name__}, which holds no path. "
            "Give the result of fit_path, or a fitted PathCV."
        )
    table = getattr(model, "best_estimator_", model)
    if isinstance(table, TableClassifier | TableRegressor):
        X, table = table._new_rows(X), table.model_
    if isinstance(table, TableModel):
        if any(
            each is not None for each in (offset, strata, horizon, feature_names, class_names, path)
        ):
            raise TypeError(
                "A table model has its own names, offset, strata and horizon. "
                "Give only X, y and weights."
            )
        return explain_rows(table, X, y, sample_weight)
    subject = Subject.of(model, X, y, sample_weight, offset, feature_names, class_names)
    if horizon is not None and not family_of(subject.model).has_events:
        raise TypeError("horizon is for Cox's model. Leave it out.")
    subject = replace(subject, strata=strata, horizon=horizon)
    return diagnose(subject, *path_and_curve(subject.search if path is None else path))
