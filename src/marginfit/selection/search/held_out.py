"""The same held-out rows, predicted by one model of a path after another.

Each is scored through a copy that predicts just as it does, but only for those rows, and without
repeating the checks and kernel values that all the models share.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from marginfit.estimators import inputs
from marginfit.estimators.kernel.inputs import check_rows, count_rows
from marginfit.estimators.kernel.scores import tiles_for
from marginfit.estimators.kernel.task import KernelTask
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.state import copy_with
from marginfit.matrix.gram.stored import Stored
from marginfit.runtime.arrays import Array, Floats

# What each method gives a class that the model never saw. Scorers refuse an infinite score.
_UNSEEN = {"predict_proba": 0.0, "predict_log_proba": -np.inf, "decision_function": -1e150}


def bind_to_rows(model: Any, task: Any, X: Any) -> Callable[[Any], Any]:
    """A function from each model that is fitted on the task to its copy for the rows X."""
    if isinstance(task, LinearTask):
        rows = inputs.check_features(model, X, reset=False).astype(np.float64, copy=False)
        return lambda fit: copy_with(fit, _scores=lambda _: rows @ fit.coef_.T + fit.intercept_)
    if (
        not isinstance(task, KernelTask)
        or task.kernel.name in ("linear", "precomputed", "callable")
        or 8 * count_rows(task.X) * count_rows(X) > task.memory
    ):
        return lambda fit: fit
    tiles = tiles_for(task.kernel, task.X[task.kept], check_rows(model, X, reset=False))
    places, every = np.zeros(count_rows(task.X), np.intp), np.arange(len(task.kept))
    places[task.kept] = every
    blocks = [np.ascontiguousarray(gram.block(every, np.arange(length))) for gram, length in tiles]

    def scores(fit: Any, _: Any, *finish: Any) -> Any:
        grams = ((Stored(block[places[fit.support_]]), block.shape[1]) for block in blocks)
        return fit._scores_from(grams, *finish)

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
