"""Actual against expected, by each column of a table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from marginfit.estimators.families.base import family_of
from marginfit.estimators.offsets import bind_offset
from marginfit.insight.drawing import MOST_BARS
from marginfit.insight.page.overview import Picture
from marginfit.insight.page.sections import Section
from marginfit.insight.table_model.terms import Drawn, Terms
from marginfit.insight.words import quoted, when
from marginfit.runtime.arrays import Array, Floats
from marginfit.tables.columns.text import values_of
from marginfit.tables.effects.frame import node_values
from marginfit.tables.effects.posterior import RowLosses
from marginfit.tables.recipe.fit import TableFit
from marginfit.tables.terms.term import Axis

_MOST_COLUMNS, _GROUPS = 12, 10


def actual_and_expected(fit: TableFit, terms: Terms) -> Drawn:
    data, schema, pictures = fit.data, fit.model._schema, {}
    actual, expected, what = _by_row(fit, terms.label)
    weights = np.ones(len(data)) if data.weights is None else data.weights
    amounts = pd.DataFrame({"actual": actual, "expected": expected, "size": 1.0})
    if fit.model._auxiliary.exposure and data.offset is not None and data.events is None:
        amounts["size"], what = np.exp(data.offset), "per unit of exposure"
    amounts = amounts.mul(weights, axis=0)
    axes = {(each.axes[0].column, each.axes[0].part): each.axes[0] for each in terms.singles}
    for axis in list(axes.values())[:_MOST_COLUMNS]:
        grouped, groups = _grouped(axis, values_of(data.X))
        sums = amounts.groupby(groups).sum().nlargest(MOST_BARS, "size").sort_index()
        sums = sums[sums.index < grouped.n_nodes - 1]
        means = sums[["actual", "expected"]].div(sums["size"], axis=0)
        column = grouped.name(schema.columns)
        arguments = column, means.assign(value=node_values(schema, grouped)[means.index]), what
        pictures[f"actual and expected by {column}"] = Picture("actual_and_expected", arguments)
    labels = fit.model._target.labels
    subject = f"The share of {quoted(labels[terms.label])} in" if labels else "Means over"
    lead = (
        f"{subject} the training rows, by level or by tenths of a number. A gap that keeps its "
        "sign is a shape that the model lacks."
    )
    lead += when(len(axes) > _MOST_COLUMNS, f" These are the {_MOST_COLUMNS} strongest columns.")
    return Section("actual-expected", "Actual against expected", lead, tuple(pictures)), pictures


def _by_row(fit: TableFit, label: int) -> tuple[Array, Array, str]:
    """What happened, what the model expects of it, and the name of their means."""
    model, data = fit.model, fit.data
    if data.events is not None:  # the slope of Cox's loss is the events less those expected
        residuals = RowLosses.of(model.estimator, data, fit.encoded).duals[:, 0]
        residuals = residuals if data.weights is None else residuals / data.weights
        return data.events, data.events - residuals, "events per row"
    if data.offset is not None:
        model = replace(model, estimator=bind_offset(model.estimator, data.offset))
    if model._target.labels:
        return 1.0 * (data.y == label), model._probabilities(fit.encoded)[:, label], "share"
    predicted = model._target.bounded(model.estimator.predict(fit.encoded), model.estimator)
    if quantile := getattr(family_of(model.estimator), "quantile", None):
        return 1.0 * (data.y <= predicted), np.full(len(data), quantile), "share below prediction"
    return data.y, predicted, "mean"


def _grouped(axis: Axis, values: Floats) -> tuple[Axis, Floats]:
    """An axis with a node for each group of rows, and each row's node."""
    if axis.knots is None:
        return axis, axis.locate(values)[0]
    cells = pd.Series(values[:, axis.column])
    is_few = cells.nunique() <= _GROUPS
    tenths = cells if is_few else np.ceil(_GROUPS * cells.rank(pct=True))
    medians = cells.groupby(tenths).transform("median")
    knots = np.unique(medians.dropna())
    return Axis(axis.column, knots), knots.searchsorted(medians)
