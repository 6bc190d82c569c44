"""The effects of a model that has just been fitted, while its rows are at hand."""

from dataclasses import replace
from typing import Any

import numpy as np

from marginfit.estimators.linear.svm import LinearSVC, LinearSVR
from marginfit.runtime.arrays import Floats
from marginfit.tables import limits
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.encoder import SparseEncoder
from marginfit.tables.columns.text import values_of
from marginfit.tables.effects.effect import Effect, interpolation
from marginfit.tables.effects.posterior import RowLosses, has_posterior, posterior_of
from marginfit.tables.effects.purification import on_knots, purified
from marginfit.tables.model import TableModel
from marginfit.tables.terms.encoder import TermEncoder
from marginfit.tables.terms.tables import TermTable, term_tables
from marginfit.tables.terms.term import Axis

_MOST_ROWS, _KNOTS_OF_A_LINE = 50_000, 11


def with_effects(model: TableModel, data: Dataset, encoded: Any, n_rows: int) -> TableModel:
    """A kernel model and a wide linear one get none. The fit had ``n_rows`` rows like these."""
    encoder, estimator = model._encoder, model.estimator
    if hasattr(estimator, "support_") or isinstance(encoder, SparseEncoder):
        return model
    is_wide = data.X.shape[1] > limits.COLUMNS_WITH_EFFECTS
    has_many_levels = sum(map(len, model._schema.levels)) * len(model._coef) > limits.EFFECT_LEVELS
    if not model._has_curves and (is_wide or has_many_levels):
        return model
    rows = np.sort(np.random.default_rng(0).permutation(len(data))[:_MOST_ROWS])
    data, weights, n_scores = data.take(rows), model._coef.T, len(model._coef)
    values, losses, freedoms = values_of(data.X), None, None
    if isinstance(encoder, TermEncoder):
        X = encoded[rows]
        if not isinstance(estimator, LinearSVC | LinearSVR):
            losses = RowLosses.of(estimator, data, X)
        if losses and has_posterior(estimator):
            freedoms, draws = posterior_of(estimator, data, X, losses, n_rows)
            weights = np.hstack([weights, model._score_scale * draws]) if n_scores == 1 else weights
    tables = term_tables(encoder, weights)
    if not model._has_curves:
        tables = [_on_deciles(table, values) for table in tables]
    effects, mean = purified(tables, values)
    effects = [_with_errors(effect, n_scores) for effect in effects]
    if losses:
        effects = [_with_unsmoothed(each, values, losses, model._score_scale) for each in effects]
    if isinstance(encoder, TermEncoder) and freedoms is not None:
        names, spans = model._schema.columns, zip(encoder.terms, encoder.spans, strict=True)
        by_name = {term.name(names): float(freedoms[span].sum()) for term, span in spans}
        effects = [replace(each, freedom=by_name.get(each.name(names))) for each in effects]
    words = np.isin(model._sources, getattr(encoder, "texts", ()))
    assert model._means is not None
    base = model._intercept + mean[:n_scores] + model._coef[:, words] @ model._means[words]
    return replace(model, _effects=tuple(effects), _base=base)


def _with_errors(effect: Effect, n_scores: int) -> Effect:
    """Its table's columns after those of the scores are draws."""
    table, draws = np.split(effect.table, [n_scores], axis=-1)
    errors = np.sqrt(np.mean(draws**2, axis=-1)) if draws.size else None
    return replace(effect, table=table.copy(), errors=errors)


def _with_unsmoothed(effect: Effect, values: Floats, losses: RowLosses, scale: float) -> Effect:
    """One Newton step at each knot, on the loss alone. Under least squares, the mean residual."""
    if len(effect.axes) == 2 or effect.axes[0].knots is None or effect.density.size < 4:
        return effect
    by_node = interpolation(effect.axes, values).T
    slopes, curvatures = by_node @ losses.duals, by_node @ losses.curvature
    steps = np.divide(slopes, curvatures, out=np.zeros_like(slopes), where=curvatures > 0.0)
    return replace(effect, unsmoothed=effect.table + scale * steps)


def _on_deciles(line: TermTable, values: Floats) -> TermTable:
    """A number's straight line, at knots that show where its rows lie."""
    (axis,) = line.axes
    if axis.knots is None:
        return line
    cells = values[:, axis.column]
    present = cells[~np.isnan(cells)]
    shares = np.linspace(0.0, 1.0, _KNOTS_OF_A_LINE)
    knots = np.unique(np.quantile(present, shares, method="nearest") if len(present) else 0.0)
    knots = knots if len(knots) > 1 else np.append(knots, knots + abs(knots) + 1.0)
    return TermTable((Axis(axis.column, knots),), on_knots(axis, line.values, knots))
