"""Checked data for a linear model, and what one solve on it leaves for the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from marginfit.estimators.dask import inputs as dask_inputs
from marginfit.estimators.inputs import store
from marginfit.estimators.parameters import check_flag
from marginfit.estimators.progress import Reporter
from marginfit.matrix.dask.row_array import RowArray
from marginfit.matrix.design import Design
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.problem.penalties.elastic_net import ElasticNetPenalty
from marginfit.runtime.arrays import Array, Floats
from marginfit.runtime.cached import cached_property
from marginfit.runtime.threads import side_by_side
from marginfit.solvers import tuning
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.solve import Start, solve
from marginfit.solvers.linear.workspace import Workspace


@dataclass
class LinearTask:
    """Rows of weight zero are gone. ``targets`` holds numbers, or positions in ``classes_``."""

    design: Design
    targets: Array
    row_weights: Floats
    factor: Floats  # of the penalty, for each column of the design
    bounds: Floats | None  # likewise, the least weights and the greatest
    starts: list[Start] | None = None
    _workspaces: dict[int, Workspace] = field(default_factory=dict)
    _squared_errors: dict[float, list[tuple[PowerLoss, float]]] = field(default_factory=dict)

    @classmethod
    def of(cls, estimator: Any, X: Any, targets: Array, row_weights: Floats) -> LinearTask:
        intercept = check_flag("fit_intercept", estimator.fit_intercept)
        bounds = None
        if check_flag("positive", estimator.positive):
            bounds = np.full((2, X.shape[1] + intercept), [[-np.inf], [np.inf]])
            bounds[0, : X.shape[1]] = 0.0
        factor = np.ones(X.shape[1] + intercept)
        if estimator.penalty_factor is not None:
            factor[: X.shape[1]] = _check_penalty_factor(estimator.penalty_factor, X.shape[1])
        if intercept:
            factor[-1] = 0.0
        has_unweighted = not row_weights.min() > 0.0
        if isinstance(X, RowArray):
            if has_unweighted:
                X, targets, row_weights = dask_inputs.drop_unweighted(X, targets, row_weights)
            design = Design(dask_inputs.store(X, centre=intercept), intercept)
        else:
            if has_unweighted:
                store(X, centre=False)  # rows that are left out must still be valid
                kept = np.flatnonzero(row_weights)
                X, targets, row_weights = X[kept], targets[kept], row_weights[kept]
            design = Design(store(X, centre=intercept), intercept)
        return cls(design, targets, row_weights, factor, bounds)

    @cached_property
    def centred_targets(self) -> list[tuple[Floats, float]]:
        """Each numeric target less its offset, and that offset."""
        targets = self.targets
        columns = (
            [targets] if targets.ndim == 1 else [targets[:, k] for k in range(targets.shape[1])]
        )
        offsets = [_mean(column, self.row_weights) * self.design.intercept for column in columns]
        return [(column - offset, offset) for column, offset in zip(columns, offsets, strict=True)]

    def signs(self, code: int) -> Floats:
        """+1 for the rows of one class, and −1 for the rest."""
        signs: Floats = 2.0 * (self.targets == code) - 1.0
        return signs

    def squared_errors(self, scale: float) -> list[tuple[PowerLoss, float]]:
        """scale · Σ sᵢrᵢ² for each target, with its offset. A path states them only once."""
        if scale not in self._squared_errors:
            cost = scale * self.row_weights
            self._squared_errors[scale] = [
                (PowerLoss(targets, targets, cost, 2.0), offset)
                for targets, offset in self.centred_targets
            ]
        return self._squared_errors[scale]

    def penalty(self, strength: float, l1_ratio: float, n_scores: int = 1) -> ElasticNetPenalty:
        factor, bounds = self.factor, self.bounds
        if n_scores > 1:
            factor = np.repeat(factor[:, None], n_scores, axis=1)
            bounds = None if bounds is None else np.repeat(bounds[:, :, None], n_scores, axis=2)
        l1, l2 = strength * l1_ratio, strength * (1.0 - l1_ratio)
        return ElasticNetPenalty(l1 * factor, l2 * factor, bounds)

    def solve(
        self,
        problems: Sequence[LinearProblem],
        tol: float,
        max_iter: int,
        reporters: Sequence[Reporter],
        *,
        share_hessian: bool,
    ) -> tuple[list[Solution], list[Budget]]:
        """Problems with the same Hessian take turns with it; others run side by side."""
        budgets = [Budget(max_iter, reporter) for reporter in reporters]

        def solve_one(index: int) -> Solution:
            key = 0 if share_hessian else index
            if key not in self._workspaces:
                self._workspaces[key] = Workspace(self.design)
            start = self.starts[index] if self.starts else None
            solution = solve(problems[index], tol, budgets[index], start, self._workspaces[key])
            budgets[index].show(solution.certificate.relative_gap)
            if len(problems) > 1 and not share_hessian:
                del self._workspaces[key]  # a Hessian for every class would outgrow the data
            return solution

        # On a cluster one problem keeps every worker busy, and each more has its own rows' state.
        is_small = self.design.matrix.n_entries < tuning.WORTH_THREADS
        if share_hessian or is_small or not self.design.is_local:
            solutions = [solve_one(index) for index in range(len(problems))]
        else:
            solutions = side_by_side(solve_one, range(len(problems)))
        self.start_from(solutions)
        return solutions, budgets

    def start_from(self, solutions: Sequence[Solution]) -> None:
        self.starts = [Start(s.coef, s.intercept, s.duals, s.weights) for s in solutions]


def _mean(values: Floats, weights: Floats) -> float:
    """Measured from the first value, so that a constant is its own mean exactly."""
    first = values[0]
    return float(first + (values - first) @ weights / weights.sum())


def _check_penalty_factor(penalty_factor: Any, n_features: int) -> Floats:
    factor = np.asarray(penalty_factor, dtype=np.float64)
    if factor.shape != (n_features,):
        raise ValueError(
            f"penalty_factor has shape {factor.shape}, but X has {n_features} columns. "
            "Give one number per column."
        )
    if not ((factor >= 0.0) & (factor < np.inf)).all():
        raise ValueError(
            "penalty_factor has a negative, NaN or infinite entry. "
            "Use 0 to leave a column unpenalised, and drop a column to exclude it."
        )
    return factor
