"""The same held-out rows, predicted by one model of a path after another.

Each is scored through a copy that predicts just as it does, but only for those rows, and without
repeating the checks and kernel values that all the models share.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from marginfit.estimators import inputs
from marginfit.estimators.kernel.inputs import check_rows, count_rows
from marginfit.estimators.kernel.scores import tiles_for
from marginfit.estimators.kernel.task import KernelTask
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.state import copy_with
from marginfit.matrix.gram.base import KernelValues
from marginfit.matrix.gram.stored import Stored
from marginfit.matrix.gram.tiles import padded_to_packs
from marginfit.runtime.arrays import Array, Floats, Indices

# What each method gives a class that the model never saw. Scorers refuse an infinite score.
_UNSEEN = {"predict_proba": 0.0, "predict_log_proba": -np.inf, "decision_function": -1e150}
_CACHED_ENTRIES = 100_000


def bind_to_rows(model: Any, task: Any, X: Any, batch: Sequence[Any] = ()) -> Callable[[Any], Any]:
    """A function from each model that is fitted on the task to its copy for the rows X.

    The caller may keep the models that it will pass next in ``batch``, to share a pass over X.
    """
    if isinstance(task, LinearTask):
        rows = inputs.check_features(model, X, reset=False).astype(np.float64, copy=False)
        products = _KnownProducts(rows, batch)
        return lambda fit: copy_with(fit, _scores=lambda _: products.of(fit.coef_) + fit.intercept_)
    if (
        not isinstance(task, KernelTask)
        or task.kernel.name in ("linear", "precomputed", "callable")
        or 8 * count_rows(task.X) * count_rows(X) > task.memory
    ):
        return lambda fit: fit
    tiles = tiles_for(task.kernel, task.X[task.kept], check_rows(model, X, reset=False))
    batches = [_KnownValues(gram, len(task.kept), length) for gram, length in tiles]
    places = np.zeros(count_rows(task.X), np.intp)
    places[task.kept] = np.arange(len(task.kept))

    def scores(fit: Any, _: Any, *finish: Any) -> Any:
        return fit._scores_from((each.of(places[fit.support_]) for each in batches), *finish)

    return lambda fit: copy_with(fit, _scores=partial(scores, fit))


def with_classes(fit: Any, classes: Array) -> Any:
    """A copy of a classifier that also has a column for each class that it never saw."""
    if len(fit.classes_) == len(classes):
        return fit
    seen = np.searchsorted(classes, fit.classes_)

    def widen(method: str, unseen: float) -> Callable[[Any], Floats]:
        def widened(X: Any) -> Floats:
            values = getattr(fit, method)(X)
            table = np.full((len(values), len(classes)), unseen)
            table[:, seen] = values[:, None] * [-0.5, 0.5] if values.ndim == 1 else values
            return table

        widened.__name__ = method  # scorers look at it
        return widened

    methods = {name: widen(name, unseen) for name, unseen in _UNSEEN.items() if hasattr(fit, name)}
    return copy_with(fit, classes_=classes, predict=fit.predict, **methods)


def with_labels(fit: Any, constants: Floats) -> Any:
    """A copy that is also certain of each label that did not vary: see `Rows.constant_labels`."""
    coef = np.zeros((len(constants), fit.n_features_in_))
    intercept = -_UNSEEN["decision_function"] * constants
    coef[constants == 0.0], intercept[constants == 0.0] = fit.coef_, fit.intercept_
    classes = np.arange(len(constants))
    return copy_with(fit, coef_=coef, intercept_=intercept, classes_=classes, multilabel_=True)


class _KnownProducts:
    """``rows @ coef.T``. On many dense rows, a batch of models with one score is taken together."""

    def __init__(self, rows: Any, batch: Sequence[Any]) -> None:
        self._rows = rows
        self._batch = batch if isinstance(rows, np.ndarray) and rows.size > _CACHED_ENTRIES else ()
        self._known: list[tuple[Floats, Floats]] = []

    def of(self, coef: Floats) -> Any:
        if len(self._batch) > 1 and not any(each is coef for each, _ in self._known):
            coefs = [fit.coef_ for fit in self._batch]
            if any(each is coef for each in coefs):
                self._known = list(zip(coefs, np.vstack(coefs) @ self._rows.T, strict=True))
        for each, product in self._known:
            if each is coef:
                return product.reshape(-1, *coef.shape[:-1])
        return self._rows @ coef.T


class _KnownValues:
    """K[training rows, held-out rows]. A row is computed when it first becomes a support vector."""

    def __init__(self, tiles: KernelValues, n_sources: int, n_targets: int) -> None:
        self._tiles, self._n_targets = tiles, n_targets
        self._targets = padded_to_packs(np.arange(n_targets))
        self._stored = Stored(np.empty((n_sources, len(self._targets))))
        self._places, self._count = np.full(n_sources, -1), 0

    def of(self, support: Array) -> tuple[KernelValues, int]:
        new = support[self._places[support] < 0].astype(np.intp)
        start, self._count = self._count, self._count + len(new)
        self._stored.matrix[start : self._count] = self._tiles.block(new, self._targets)
        self._places[new] = np.arange(start, self._count)
        return _SomeRows(self._stored, self._places[support]), self._n_targets


@dataclass(frozen=True, slots=True)
class _SomeRows:
    stored: Stored
    rows: Indices

    def block(self, sources: Indices, targets: Indices) -> Array:
        return self.stored.block(self.rows[sources], targets)

    def apply(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        return self.stored.apply(self.rows[sources], weights, targets)
