"""The recipe: tune on a sample, score on held-out rows, then fit on all rows."""

import time
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from sklearn.base import clone

from marginfit.estimators.families.base import family_of
from marginfit.estimators.linear.columns import naming_columns
from marginfit.estimators.survival.horizon import assess_chances, choose_horizon
from marginfit.runtime.arrays import Floats
from marginfit.selection.search.curve import ValidationCurve
from marginfit.tables.columns.dataset import Dataset, offset_option
from marginfit.tables.columns.ranges import extremes_of, limits_of
from marginfit.tables.intervals import held_out_errors
from marginfit.tables.model import TableModel
from marginfit.tables.progress import shows_progress
from marginfit.tables.recipe.candidates import choose_recipe, with_fixed_columns
from marginfit.tables.recipe.decisions import decide_held_out, positive_class, with_decisions
from marginfit.tables.recipe.effects import with_effects
from marginfit.tables.recipe.held_out import HeldOut, WithTerms, count_short_fits, plausible_rows
from marginfit.tables.recipe.kernel_cost import exact_certificate_if_cheap, warn_if_slow
from marginfit.tables.recipe.link import with_bounds
from marginfit.tables.recipe.one_class import fit_one_class
from marginfit.tables.recipe.settings import Settings
from marginfit.tables.recipe.splits import tuning_rows
from marginfit.tables.recipe.term_choice import terms_to_try, with_gaps_flagged
from marginfit.tables.recipe.tuning import Tuning, tune
from marginfit.tables.results.assessment import assess, baseline_prediction, warn_if_useless
from marginfit.tables.results.curves import class_curves, quantity_curves
from marginfit.tables.results.summary import (
    count_terms,
    describe_certificate,
    describe_data,
    describe_fitted,
)

_TUNE_ROWS = 50_000
_TUNE_ROWS_WITH_KERNEL = 4_000


class AllRows(Protocol):
    """The rows of a table that is too large for memory, of which a `Dataset` holds a sample."""

    n_rows: int
    extremes: Floats  # as `extremes_of` gives them
    targets: Floats  # some of them, with the least and the greatest

    def arrays(self, encoder: Any) -> tuple[Any, Any, Any]:
        """X, y and the weights, if there are any."""

    def offset(self) -> Any:
        """Each row's, or None."""

    def description(self) -> dict[str, Any]:
        """The counts of a summary, which would otherwise be those of the sample."""


@dataclass(frozen=True, slots=True)
class TableFit:
    """A fitted model, with what a report on it needs."""

    model: TableModel
    data: Dataset
    encoded: Any  # the rows of ``data`` as the estimator sees them
    n_rows: int  # of the final fit, which may be more than ``data`` holds
    sample: Dataset  # the rows that were tuned on
    curve: ValidationCurve | None  # along the strength, if any setting was left open
    seconds: dict[str, float]


def fit_table(data: Dataset, settings: Settings, all_rows: AllRows | None = None) -> TableFit:
    """If ``data`` is only a sample, the final fit is on ``all_rows``."""
    if settings.model == "one-class":
        terms_to_try(settings, data)  # which refuses any but linear ones
        model, encoded, seconds = fit_one_class(data, settings)
        return TableFit(model, data, encoded, len(data), data, None, seconds)
    started = time.perf_counter()
    data = with_gaps_flagged(data, settings)
    data, positive = with_fixed_columns(data, settings), positive_class(data, settings)
    data = with_bounds(data, settings, all_rows.targets if all_rows else data.y)
    n_rows = all_rows.n_rows if all_rows else len(data)
    most = settings.tune_rows or (_TUNE_ROWS_WITH_KERNEL if settings.has_kernel else _TUNE_ROWS)
    rows = tuning_rows(data, most, settings.seed)
    recipe = choose_recipe(settings, rows.sample)
    if data.events is not None:
        data = replace(data, horizon=choose_horizon(data.answers, settings.horizon))
    if settings.has_kernel and not settings.landmarks:
        warn_if_slow(data, settings.jobs)
    tuning = tune(recipe, data, rows, n_rows, settings, positive)
    data, tuned = replace(data, target=tuning.target), time.perf_counter()
    model, encoded, fitted_rows = _final_model(data, tuning, settings, all_rows)
    seconds = {"tuning": tuned - started, "final_fit": time.perf_counter() - tuned}
    model = replace(model, _positive=positive)
    model, held = _with_held_out(model, tuning, encoded, data, settings)
    model = with_effects(model, data, encoded, n_rows)
    scores = assess(
        model,
        held.y,
        held.predicted,
        float(model._baseline or 0),
        probabilities=held.probabilities,
        weights=held.weights,
        offset=held.offset,
        metric=settings.metric,
        groups=held.groups,
        strata=held.cox_strata,
    )
    scores["not_converged"] = count_short_fits(held)
    if model._limits is not None:
        scores["held_cells"] = int(held.clipped_cells.sum())
    warn_if_useless(scores)
    summary = {
        "data": describe_data(data, settings.scale) | (all_rows.description() if all_rows else {}),
        "tuning": tuning.description,
        "terms": tuning.terms | count_terms(model),
        "held_out": {"method": tuning.method} | scores,
    } | describe_fitted(model, encoded, data.y, settings.top)
    if settings.landmarks:
        before = time.perf_counter()
        if exact := exact_certificate_if_cheap(model.estimator, *fitted_rows):
            seconds["exact_gap"] = time.perf_counter() - before
        summary["exact_certificate"] = exact and describe_certificate(exact)
    model = replace(model, summary=summary)
    return TableFit(model, data, encoded, n_rows, rows.sample, tuning.curve, seconds)


def _final_model(
    data: Dataset, tuning: Tuning, settings: Settings, all_rows: AllRows | None
) -> tuple[TableModel, Any, tuple[Any, ...]]:
    """With the encoded ``data``, and the X, y and weights that were fitted."""
    if isinstance(tuning.best, WithTerms):
        encoder, estimator = tuning.best.encoder, tuning.best.estimator
    else:
        encoder, estimator = data.encoder(settings.scale).fit(data.X), clone(tuning.best)
    encoded = encoder.transform(data.X)
    estimator.set_params(verbose=int(shows_progress()))
    X, y, weights = all_rows.arrays(encoder) if all_rows else (encoded, data.answers, data.weights)
    offset = all_rows.offset() if all_rows else data.offset
    options = offset_option(offset) | data.strata_option
    model = TableModel(data.schema, encoder, estimator, data.target, data.weight)
    with naming_columns(model.get_feature_names_out()):
        estimator.fit(X, y, sample_weight=weights, **options)
    estimator.set_params(verbose=0, warm_start=False)
    guess = baseline_prediction(estimator, data.target, data.answers, data.weights, data.offset)
    model = replace(model, _baseline=guess)
    if family_of(estimator).link.holds_columns:
        kept = plausible_rows(estimator, encoded, data)
        extremes = all_rows.extremes if all_rows and kept is data else extremes_of(kept.X)
        model = replace(model, _limits=limits_of(extremes, data.quantities))
    means = np.asarray(encoded.mean(axis=0)).ravel()
    return replace(model, _auxiliary=data.auxiliary, _means=means), encoded, (X, y, weights)


def _with_held_out(
    model: TableModel, tuning: Tuning, encoded: Any, data: Dataset, settings: Settings
) -> tuple[TableModel, HeldOut]:
    """The model with all that it learns from the held-out rows, and their final predictions."""
    held = tuning.held_out
    if held.chances is not None and data.horizon is not None:
        curves = assess_chances(held.y, held.chances, held.weights, data.horizon)
        return replace(model, _curves=curves), held
    if not data.target.labels:
        are_trials, predicted = bool(data.auxiliary.trials), held.predicted
        if data.target.has_chosen_link(model.estimator) and not predicted.all():
            # A fold that chose no link may predict 0, where the link's variance is 0 too.
            predicted = np.maximum(predicted, np.quantile(model.estimator.predict(encoded), 0.01))
        errors, errors_at = held_out_errors(
            model.estimator, held.y, predicted, held.weights, are_trials
        )
        curves = quantity_curves(held.y, held.predicted, held.weights)
        return replace(model, _errors=errors, _errors_at=errors_at, _curves=curves), held
    model = with_decisions(model, held, encoded, data, settings.threshold)
    held = decide_held_out(model, held, tuning.earlier, settings.threshold)
    assert held.probabilities is not None
    shown = model._positive if len(data.target.labels) == 2 else int(np.bincount(data.y).argmin())
    curves = class_curves(held.y, held.probabilities, held.weights, shown)
    return replace(model, _curves=curves), held
