"""What a fit decided and found, as plain data. ``--json`` prints it; the model file keeps it."""

from dataclasses import asdict
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.estimators.families.base import family_of
from marginfit.problem.certificate import Certificate
from marginfit.runtime.arrays import to_dense
from marginfit.tables.cells.names import numbered_name
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.columns.encoder import Feature, column_variances
from marginfit.tables.columns.text import values_of
from marginfit.tables.model import TableModel
from marginfit.tables.results.importance import by_permutation, by_spread, by_weight
from marginfit.tables.terms.encoder import TermEncoder

_SPREAD_ROWS = 50_000
_TOP = 10
_LARGEST_EXPONENT = 709.0
_SHOWN_PARAMETERS = (
    *("kernel", "penalty", "p", "C", "alpha", "l1_ratio", "gamma", "degree", "coef0"),
    *("epsilon", "noise_std", "class_weight", "positive", "power", "quantile", "nu", "ties"),
)


def describe_data(data: Dataset, scaled: bool) -> dict[str, Any]:
    labels, names = data.target.labels, data.schema.columns
    gaps = np.zeros(len(names)) if sp.issparse(data.X) else np.isnan(values_of(data.X)).sum(axis=0)
    return {
        "rows": len(data),
        "target": data.target.name,
        "task": data.target.task,
        "classes": dict(zip(labels, np.bincount(data.y).tolist(), strict=True)) if labels else None,
        "weight": data.weight,
        **{role: name for role, name in asdict(data.auxiliary).items() if name},
        "columns": len(names),
        "numeric": [role.name for role in data.roles if role.kind == "numeric"],
        "categorical": {role.name: len(role.levels) for role in data.roles if role.levels},
        "dates": {role.name: ["trend", *role.date.parts] for role in data.roles if role.date},
        "text": {role.name: len(role.text.words) for role in data.roles if role.text},
        **asdict(data.split_by),
        "identifiers": list(data.split_by.identifiers),
        "set_aside": {role.name: role.reason for role in data.roles if role.kind == "ignored"},
        "filled": {names[column]: int(gaps[column]) for column in np.flatnonzero(gaps)},
        "scaled": scaled,
    }


def describe_fitted(model: TableModel, encoded: Any, y: Any, top: int) -> dict[str, Any]:
    """The parts of the summary that come from the final fit, on the ``encoded`` training rows."""
    estimator, features, labels = model.estimator, model._features(), model._target.labels
    step = 1 + len(y) // _SPREAD_ROWS
    X, y = encoded[::step], y[::step]
    if model._has_curves:
        listed = by_spread(model, X, top)
    elif hasattr(estimator, "coef_"):
        listed = by_weight(model._coef, features, labels, np.sqrt(column_variances(X)), top)
    else:
        listed = by_permutation(estimator, features, X, y, top)
    summary = _describe(estimator)
    summary["features"] = listed
    if (ratio := family_of(estimator).ratio) and not labels:
        for feature in (each for each in listed if "weight" in each):
            feature[ratio] = float(np.exp(min(feature["weight"], _LARGEST_EXPONENT)))
    parameters = summary["model"]["parameters"]
    if isinstance(by_code := parameters.get("class_weight"), dict):
        parameters["class_weight"] = dict(zip(labels, by_code.values(), strict=True))
    return summary


def count_terms(model: TableModel) -> dict[str, Any]:
    """The names of the curves and pairs that have a weight."""
    if not isinstance(encoder := model._encoder, TermEncoder):
        return {"curves": [], "pairs": []}
    spans, names = zip(encoder.terms, encoder.spans, strict=True), model._schema.columns
    kept = [term for term, span in spans if model._coef[:, span].any()]
    return {
        "curves": [term.name(names) for term in kept if term.is_curve],
        "pairs": [term.name(names) for term in kept if len(term.axes) == 2],
    }


def describe_estimator(saved: Any) -> dict[str, Any]:
    """For whatever was saved from Python, with no data at hand."""
    estimator = getattr(saved, "best_estimator_", saved)
    in_pipeline = hasattr(estimator, "steps")
    estimator = estimator.steps[-1][1] if in_pipeline else estimator
    summary = _describe(estimator)
    if hasattr(estimator, "coef_") and not hasattr(estimator, "support_") and not in_pipeline:
        width = estimator.coef_.shape[-1]
        names = getattr(estimator, "feature_names_in_", map(numbered_name, range(width)))
        features = [Feature(name) for name in names]
        labels = tuple(map(str, getattr(estimator, "classes_", ())))
        summary["features"] = by_weight(estimator.coef_, features, labels, np.ones(width), _TOP)
        for feature in summary["features"]:
            del feature["effect"]  # which needs the data's spread
    return summary


def _describe(estimator: Any) -> dict[str, Any]:
    model: dict[str, Any] = {"estimator": type(estimator).__name__}
    model["parameters"] = _parameters(estimator)
    if hasattr(estimator, "landmarks_"):
        model["landmarks"] = len(estimator.support_)
    elif hasattr(estimator, "support_"):
        model["support_vectors"] = len(estimator.support_)
    elif hasattr(estimator, "coef_"):
        coef = to_dense(estimator.coef_)
        model |= {"weights": int(coef.size), "weights_kept": int(np.count_nonzero(coef))}
    if not hasattr(estimator, "certificate_"):
        return {"model": model}
    return {"model": model, "certificate": describe_certificate(estimator.certificate_)}


def describe_certificate(certificate: Certificate) -> dict[str, Any]:
    return {key: _plain(value) for key, value in asdict(certificate).items() if key != "parts"}


def _parameters(estimator: Any) -> dict[str, Any]:
    """The settings that bear on the model, without those that its kernel or penalty ignores."""
    given = {key: getattr(estimator, key, None) for key in _SHOWN_PARAMETERS}
    if given["nu"] is not None and "C" not in estimator.get_params():
        given["C"] = given["p"] = None
    if given["kernel"] != "poly":
        given["degree"] = given["coef0"] = None
    if given["penalty"] in ("l1", "l2") or type(estimator).__name__ == "Lasso":
        given["l1_ratio"] = None
    if prior := getattr(estimator, "prior_", None):
        given["noise_std"] = getattr(estimator, "noise_std_", None)
        scale = getattr(prior, "scale", None)
        given = {"prior": type(prior).__name__.lower(), "prior_scale": scale} | given
    given["theta"] = getattr(estimator, "theta_", None)
    given["blend"] = estimator.blend if hasattr(estimator, "_penalised") else None
    if getattr(estimator, "feature_groups", None) is not None:
        given["groups"] = len(np.unique(estimator.feature_groups))
    if given["C"] == np.inf:
        given |= {"penalty": "none", "C": None, "l1_ratio": None}
    return {
        key: _plain(value)
        for key, value in given.items()
        if value is not None and value is not False
    }


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
