"""The recipe for rows with no target: a model of what is usual, which flags the other rows."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

import marginfit
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.target import Target
from marginfit.tables.messages import flag_of
from marginfit.tables.model import TableModel
from marginfit.tables.progress import shows_progress
from marginfit.tables.recipe.candidates import typical_gamma
from marginfit.tables.recipe.held_out import count_short_fits, predict_held_out
from marginfit.tables.recipe.kernel_cost import warn_if_slow
from marginfit.tables.recipe.settings import Settings
from marginfit.tables.recipe.splits import describe_split, draw_folds, tuning_rows
from marginfit.tables.results.summary import describe_data, describe_fitted

_NU, _SCORED_ROWS = 0.05, 4_000
_REFUSED = (
    *("p", "C", "alpha", "l1_ratio", "epsilon", "power", "quantile", "penalty", "prior"),
    *("prior_scale", "noise_std", "class_weight", "positive", "group_levels", "metric"),
    *("threshold", "positive_class", "landmarks"),
)


def fit_one_class(data: Dataset, settings: Settings) -> tuple[TableModel, Any, dict[str, float]]:
    """The model, the rows as its estimator sees them, and the seconds taken.

    With no labels nothing can be tuned. Held-out rows show how many usual rows it will flag.
    """
    started, encoder = time.perf_counter(), data.encoder(settings.scale).fit(data.X)
    encoded = encoder.transform(data.X)
    estimator = _estimator(settings, encoded)
    warn_if_slow(data, settings.jobs, takes_landmarks=False)
    held_out = _held_out(estimator, data, settings)
    scored = time.perf_counter()
    estimator.set_params(verbose=shows_progress()).fit(encoded, sample_weight=data.weights)
    estimator.set_params(verbose=False)
    seconds = {"tuning": scored - started, "final_fit": time.perf_counter() - scored}
    target = Target("", ("outlier", "inlier"), data.target.spelling)
    model = TableModel(data.schema, encoder, estimator, target, data.weight, _baseline=1.0)
    summary = {
        "data": describe_data(data, settings.scale) | {"target": None, "task": "novelty detection"},
        "tuning": None,
        "held_out": held_out,
    } | describe_fitted(model, encoded, estimator.decision_function(encoded), settings.top)
    means = np.asarray(encoded.mean(axis=0)).ravel()
    return replace(model, summary=summary, _means=means), encoded, seconds


def _estimator(settings: Settings, encoded: Any) -> Any:
    kernel = settings.kernel or "rbf"
    others = () if kernel == "poly" else ("degree", "coef0")
    for key in (*_REFUSED, *others):
        if getattr(settings, key):
            raise ValueError(
                f"{flag_of(key)} does not apply to this model, a OneClassSVM. Leave it out."
            )
    parameters = {"gamma": float(f"{typical_gamma(encoded, kernel):.2g}"), "coef0": 1.0}
    for key in ("gamma", "degree", "coef0"):
        if len(given := getattr(settings, key) or []) > 1:
            raise ValueError(f"With no target, --{key} cannot be tuned. Give one number.")
        parameters |= {key: given[0]} if given else {}
    parameters |= {key: value for key in ("tol", "device") if (value := getattr(settings, key))}
    estimator = marginfit.OneClassSVM(nu=settings.nu or _NU, kernel=kernel, n_jobs=settings.jobs)
    return estimator.set_params(**parameters)


def _held_out(estimator: Any, data: Dataset, settings: Settings) -> dict[str, Any]:
    sample = tuning_rows(data, settings.tune_rows or _SCORED_ROWS, settings.seed).sample
    folds = draw_folds(sample, settings.folds, settings.seed)
    fits = [(clone(estimator), fold) for fold in folds]
    held = predict_held_out(fits, sample, settings.scale)
    return {
        "method": describe_split(sample, len(folds), 0),
        "rows": len(held.predicted),
        "scores": {"flagged": float(np.average(held.predicted < 0, weights=held.weights))},
        "baseline": {"flagged": estimator.nu},
        "baseline_guess": "inlier",
        "not_converged": count_short_fits(held),
    }
