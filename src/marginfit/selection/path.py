"""A model fitted along a grid of C or alpha, each fit starting from the last."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from marginfit._stored import Storable
from marginfit.estimators.linear.relaxation import is_relaxed, relax
from marginfit.estimators.parameters import check_n_jobs
from marginfit.estimators.progress import progress
from marginfit.estimators.state import copy_with
from marginfit.problem.certificate import Certificate
from marginfit.runtime.arrays import Floats, to_dense
from marginfit.runtime.threads import using_cores
from marginfit.selection.grid import check_grid, derive_grid, strongest_first
from marginfit.selection.pipelines import final_model, prepare, with_model
from marginfit.selection.routing import route


@dataclass(frozen=True, eq=False, repr=False)
class Path(Storable):
    """What ``fit_path`` returns: one fitted and certified model for each value of a grid.

    Attributes
    ----------
    parameter : {"C", "alpha", "nu", "scale_factor"}
    grid : ndarray of shape (n_points,)
    certificates : tuple of Certificate
    coef : ndarray
        Each point's ``coef_``, stacked along a first axis. For linear models only.
    intercept : ndarray
        Each point's ``intercept_``, likewise.
    """

    parameter: str
    grid: Floats
    _estimators: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self.grid)

    def __repr__(self) -> str:
        name = type(final_model(self._estimators[0])).__name__
        ends = f"{self.grid[0]:.3g} to {self.grid[-1]:.3g}"
        return f"<Path of {name}: {len(self)} values of {self.parameter}, from {ends}>"

    def estimator(self, index: int) -> Any:
        """The fitted model, or pipeline, at ``grid[index]``."""
        found = self._estimators[index]
        # The points share their preprocessing, which a refit of one would change for all.
        return deepcopy(found) if isinstance(found, Pipeline) else found

    @property
    def certificates(self) -> tuple[Certificate, ...]:
        return tuple(model.certificate_ for model in map(final_model, self._estimators))

    @property
    def coef(self) -> Floats:
        coefs = [model.coef_ for model in map(final_model, self._estimators)]
        return np.array([to_dense(coef) for coef in coefs])

    @property
    def intercept(self) -> Floats:
        return np.array([model.intercept_ for model in map(final_model, self._estimators)])


def fit_path(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    grid: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    **params: Any,
) -> Path:
    """Fit an estimator at many values of its C or alpha, each fit starting from the last.

    Parameters
    ----------
    estimator : estimator or Pipeline
        Any model of marginfit, or a pipeline that ends in one. It is not changed. For a MAP
        estimator the path is in ``scale_factor``.
    X, y, sample_weight, offset
        As for the model's ``fit``.
    grid : array-like or int, optional
        The values, which are kept in the order given, or how many to derive from the data:
        by default 30, or 10 for a kernel model. A derived grid runs from the strongest penalty
        to the weakest, and under L1 starts where the first weight is about to enter.
    **params
        Cox's ``strata``; and for the steps of a pipeline, ``step__name`` or what they request by
        metadata routing.

    Returns
    -------
    Path
    """
    grid, estimator = check_grid(grid), clone(estimator)
    model = final_model(estimator)
    given = {"sample_weight": sample_weight, "offset": offset, **params}
    routed = route("fit_path", estimator, given)
    if routed.splitter.keys() - routed.preprocessing.keys():
        raise TypeError("fit_path draws no folds, and no step takes groups. Leave them out.")
    with using_cores(check_n_jobs(model.n_jobs)):
        per_row = routed.weights, routed.offset, routed.strata
        task = prepare(estimator, X, y, *per_row, routed.preprocessing)
        values = grid if isinstance(grid, np.ndarray) else derive_grid(model, task, grid)
        with progress(type(model).__name__, len(values), "fit", shown=model.verbose) as advance:
            fits = {}
            for index, fitted in fits_along(model, task, values):
                fits[index] = fitted
                advance()
    return as_path(estimator, values, fits)


def fits_along(
    model: Any, task: Any, grid: Floats, *, quiet: bool = False
) -> Iterator[tuple[int, Any]]:
    """Each position in the grid and its fitted model, from the strongest penalty on."""
    order, needs_refit = strongest_first(model._path_parameter, grid), is_relaxed(model)
    fits = copy_with(model, verbose=0)._solve_path(task, grid[order], quiet=quiet)
    for index, fitted in zip(order.tolist(), fits, strict=True):
        fitted.verbose = model.verbose
        yield index, relax(fitted, task, quiet=quiet) if needs_refit else fitted


def as_path(estimator: Any, grid: Floats, fits: dict[int, Any]) -> Path:
    """The models along a grid, each behind the estimator's fitted preprocessing."""
    estimators = [fits[index] for index in range(len(grid))]
    if isinstance(estimator, Pipeline):
        estimators = [with_model(estimator, model) for model in estimators]
    return Path(final_model(estimator)._path_parameter, grid, tuple(estimators))
