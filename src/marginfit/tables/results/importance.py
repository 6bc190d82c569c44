"""The features that move a model's score most, in the user's names and units."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.runtime.arrays import Floats, to_dense
from marginfit.tables.columns.encoder import Feature

_SPREAD_ROWS, _SHUFFLED_ROWS = 10_000, 300
_SHUFFLED_COLUMNS = 100


def by_weight(
    coef: Any, features: list[Feature], labels: tuple[str, ...], spreads: Floats, top: int
) -> list[dict[str, Any]]:
    """For a linear model. ``effect`` is the change in score per standard deviation."""
    coef = np.atleast_2d(to_dense(coef))
    # With several classes, a feature is listed for the one that it moves most.
    rows = np.abs(coef).argmax(axis=0)
    weights = coef[rows, np.arange(coef.shape[1])]
    effects = weights * spreads
    listed = []
    for column in _largest(effects, top):
        feature = features[column]
        weight, effect = float(weights[column] / feature.unit), float(effects[column])
        listed.append({"name": feature.name, "weight": weight, "effect": effect})
        if len(coef) == len(labels):
            listed[-1]["class"] = labels[rows[column]]
    return listed


def by_spread(model: Any, X: Any, top: int) -> list[dict[str, Any]]:
    """For curves and pairs. ``effect`` is the standard deviation of what one adds to the score.

    With several classes, that is of the class that it moves most.
    """
    columns, X = model._schema.columns, X[:: 1 + X.shape[0] // _SPREAD_ROWS]
    spreads = {effect.name(columns): effect.spread.max() for effect in model._effects}
    for column in model._encoder.texts:
        weights = model._coef * (model._sources == column)
        spreads[columns[column]] = (X @ weights.T).std(axis=0).max()
    names, effects = list(spreads), np.array(list(spreads.values()))
    return [{"name": names[k], "effect": float(effects[k])} for k in _largest(effects, top)]


def by_permutation(
    estimator: Any, features: list[Feature], X: Any, y: Floats, top: int
) -> list[dict[str, Any]]:
    """For a kernel model. ``effect`` is how far scores move when the feature is shuffled."""
    score = getattr(estimator, "decision_function", estimator.predict)
    effects, generator = np.zeros(X.shape[1]), np.random.default_rng(0)
    # Each trial is a prediction, so of many columns only those most tied to the target get one.
    trials = np.argsort(-np.abs(X.T @ (y - y.mean())), kind="stable")[:_SHUFFLED_COLUMNS]
    X = X[generator.permutation(X.shape[0])[:_SHUFFLED_ROWS]]
    before, rows = score(X), np.arange(X.shape[0])
    for column in trials if top else ():
        values = X[:, [column]].toarray().ravel() if sp.issparse(X) else X[:, column]
        change = np.roll(values, 1) - values, (rows, np.full_like(rows, column))
        shift = sp.csr_array(change, shape=X.shape)
        effects[column] = np.sqrt(np.mean((score(X + shift) - before) ** 2))
    return [
        {"name": features[column].name, "effect": float(effects[column])}
        for column in _largest(effects, top)
    ]


def _largest(effects: Floats, top: int) -> list[int]:
    order = np.argsort(-np.abs(effects), kind="stable")[:top]
    return [int(column) for column in order if effects[column]]
