"""What `standard_errors` reports on: sums of a model's weights, in the user's own terms."""

from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
import scipy.sparse as sp

from marginfit.estimators.penalty_factor import left_out_columns
from marginfit.estimators.progress import warn_caller
from marginfit.insight.subject import Subject
from marginfit.insight.table_model.report import dataset_of, group_column
from marginfit.runtime.arrays import Indices
from marginfit.tables.cells.spelling import MISSING
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.encoder import SparseEncoder
from marginfit.tables.columns.text import values_of
from marginfit.tables.messages import naming_parameters, quote
from marginfit.tables.model import TableModel


class Contrasts(NamedTuple):
    """``matrix`` has a row for each name, and a column for each weight and any intercept."""

    matrix: Any
    names: pd.Index

    @classmethod
    def of_columns(cls, subject: Subject) -> "Contrasts":
        """The weights themselves, but for those of columns that are left out."""
        names = _with_intercept(subject)
        kept = np.delete(np.arange(len(names)), left_out_columns(subject.model))
        return cls(sp.eye_array(len(names), format="csr")[kept], names[kept])


@naming_parameters()
def of_table(
    model: TableModel, X: Any, y: Any, sample_weight: Any, groups: Any
) -> tuple[Subject, Contrasts, Any]:
    """The estimator on its encoded rows, the contrasts, and the groups of those rows."""
    if model._has_curves:
        raise ValueError(
            "This model's curves and pairs were chosen on these rows, so standard errors would "
            "mislead. Fit with terms='linear', and add any squares or products as columns."
        )
    if model._target.has_chosen_link(model.estimator):
        warn_caller("This model chose a log link, so its weights are logarithms of rate ratios.")
    data, encoder = dataset_of(model, X, y, sample_weight), model._encoder
    assert encoder is not None
    encoded, names = encoder.transform(data.X), model.get_feature_names_out().tolist()
    given = encoded, data.answers, data.weights, data.offset, names, data.target.labels or None
    subject = replace(Subject.of(model.estimator, *given), strata=data.fit_options.get("strata"))
    contrasts = _in_own_units(model, subject, _declared_references(model, X, data))
    if groups is None and data.groups is None and (name := group_column(model)):
        raise ValueError(
            f"X has no column {quote(name)}, by which this model's rows are clustered. Add it, or "
            "give groups."
        )
    if groups is None:
        return subject, contrasts, data.groups
    if np.shape(groups) != (len(y),):
        raise ValueError(f"groups has shape {np.shape(groups)}. Give a label for each row of X.")
    return subject, contrasts, np.asarray(groups)[data.positions]


def _declared_references(model: TableModel, X: Any, data: Dataset) -> dict[int, int]:
    """By the position of each of pandas' categorical columns, the code of its first used level."""
    schema, references = model._schema, {}
    for source, (name, levels) in enumerate(zip(schema.columns, schema.levels, strict=True)):
        if levels and isinstance(X, pd.DataFrame) and hasattr(X.get(name), "cat"):
            codes, ranks = values_of(data.X)[:, source], X[name].cat.codes.iloc[data.positions]
            is_filled = codes >= (levels[0] == MISSING)
            if is_filled.any():
                references[source] = int(codes[is_filled][ranks[is_filled].argmin()])
    return references


def _in_own_units(model: TableModel, subject: Subject, references: dict[int, int]) -> Contrasts:
    """Numbers are unscaled, and a level is measured from the first of its category that occurs.

    Missing cells sort first, but are never the reference.
    """
    names, encoder = _with_intercept(subject), cast(Any, model._encoder)
    features = model._features()
    units = np.array([feature.unit for feature in features])
    is_filled = np.array([not feature.marks_missing for feature in features])
    matrix, at_intercept = sp.lil_array(sp.eye_array(len(names))), np.zeros(len(units))
    matrix.setdiag(1.0 / units)
    is_shown = np.ones(len(names), bool)
    is_shown[: len(units)] = np.ravel(abs(subject.X).sum(axis=0)) > 0.0
    if not isinstance(encoder, SparseEncoder):
        centres = getattr(encoder, "encoder_", encoder).centre_
        at_intercept[: len(centres)] = -centres / units[: len(centres)]
        for levels in _levels_of_categories(encoder):
            reference = levels[(is_shown[levels] & is_filled[levels]).argmax()]
            if (source := features[reference].source) in references:
                reference = levels[references[source]]
            matrix[levels, reference] = -1.0
            at_intercept[reference], is_shown[reference] = 1.0, False
        for column, feature in enumerate(features):  # two levels have one column, for the second
            own = model._schema.levels[feature.source]
            if len(own) == 2 and own[0] != MISSING and references.get(feature.source) == 1:
                matrix[column, column], at_intercept[column] = -1.0, 1.0
                name = f"{model._schema.columns[feature.source]} = {own[0]}"
                names = names.delete(column).insert(column, name)
    if len(names) > len(units):
        matrix[-1, :-1] = at_intercept
    return Contrasts(sp.csr_array(matrix)[is_shown], names[is_shown])


def _levels_of_categories(encoder: Any) -> list[Indices]:
    groups = encoder.groups()
    return [np.flatnonzero(groups == each) for each in np.flatnonzero(np.bincount(groups) > 1)]


def _with_intercept(subject: Subject) -> pd.Index:
    has_intercept = getattr(subject.model, "fit_intercept", False)
    return subject.columns.append(pd.Index(["(intercept)"] * has_intercept)).rename("column")
