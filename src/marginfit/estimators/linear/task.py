"""Checked data for a linear model, and what one solve on it leaves for the next."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from marginfit.estimators.dask import inputs as dask_inputs
from marginfit.estimators.inputs import store
from marginfit.estimators.linear.columns import (
    check_bounds,
    check_feature_groups,
    check_penalty_factor,
)
from marginfit.estimators.offsets import check_width
from marginfit.estimators.parameters import check_flag
from marginfit.estimators.progress import Reporter
from marginfit.matrix.categorical.matrix import as_categorical
from marginfit.matrix.dask.row_array import RowArray
from marginfit.matrix.design import Design
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.problem.losses.base import Loss
from marginfit.problem.losses.multi_task import MultiTaskLoss
from marginfit.problem.losses.offset import with_offset
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.problem.penalties.base import Penalty
from marginfit.problem.penalties.elastic_net import ElasticNetPenalty
from marginfit.problem.penalties.group import GroupPenalty
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.threads import side_by_side
from marginfit.solvers import tuning
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.solve import Start, solve
from marginfit.solvers.linear.workspace import Workspace

Value = TypeVar("Value")


@dataclass
class LinearTask:
    """Rows of weight zero are gone. ``targets`` holds numbers, or positions in ``classes_``."""

    design: Design
    targets: Array
    row_weights: Floats
    factor: Floats  # of the penalty, for each column of the design
    bounds: Floats | None  # likewise, the least weights and the greatest
    offset: Floats | None = None  # added to the scores: a vector, or a column for each
    groups: Indices | None = None  # for each column of X, a label from 0
    starts: list[Start] | None = None
    _workspaces: dict[int, Workspace] = field(default_factory=dict)
    _remembered: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        estimator: Any,
        X: Any,
        targets: Array,
        row_weights: Floats,
        offset: Any = None,
        *,
        centre: bool = False,
    ) -> LinearTask:
        """``centre`` is for a loss that ignores a shift of all scores, and so has no intercept."""
        intercept = check_flag("fit_intercept", estimator.fit_intercept)
        if (bounds := check_bounds(estimator, X.shape[1])) is not None and intercept:
            bounds = np.column_stack([bounds, [-np.inf, np.inf]])
        factor = np.ones(X.shape[1] + intercept)
        if estimator.penalty_factor is not None:
            factor[: X.shape[1]] = check_penalty_factor(estimator.penalty_factor, X.shape[1])
        if intercept:
            factor[-1] = 0.0
        groups = check_feature_groups(estimator, factor[: X.shape[1]])
        has_unweighted = not row_weights.min() > 0.0
        if isinstance(X, RowArray):
            if has_unweighted:
                given = X, targets, row_weights, offset
                X, targets, row_weights, offset = dask_inputs.drop_unweighted(*given)
            design = Design(dask_inputs.store(X, centre=intercept), intercept)
        else:
            if has_unweighted:
                store(X, centre=False)  # rows that are left out must still be valid
                kept = np.flatnonzero(row_weights)
                X, targets, row_weights = X[kept], targets[kept], row_weights[kept]
                offset = None if offset is None else offset[kept]
            design = Design(as_categorical(store(X, centre=intercept or centre)), intercept)
        return cls(design, targets, row_weights, factor, bounds, offset, groups)

    @cached_property
    def centred_targets(self) -> list[tuple[Floats, float]]:
        y = self.targets
        return self.centred([y] if y.ndim == 1 else [y[:, k] for k in range(y.shape[1])])

    def centred(self, columns: list[Floats]) -> list[tuple[Floats, float]]:
        """Each target less ``offset`` and the mean of what is left; and that mean."""
        found = []
        for k, column in enumerate(columns):
            offset = None if self.offset is None else self.offset_of(k, len(columns))
            left = column if offset is None else column - offset
            mean = _mean(left, self.row_weights) * self.design.intercept
            found.append((_less(column, offset, mean), mean))
        return found

    def offset_of(self, index: int, n_scores: int) -> Floats:
        assert self.offset is not None
        check_width(self.offset, n_scores)
        return self.offset if self.offset.ndim == 1 else self.offset[:, index]

    def problem(
        self, loss: Loss, penalty: Penalty, index: int = 0, count: int = 1
    ) -> LinearProblem:
        """One of ``count`` problems, for a loss that does not hold ``offset`` already.

        The intercept takes up the offsets' mean, so that zero weights are a fair start.
        """
        if self.offset is None:
            return LinearProblem(self.design, loss, penalty)
        if loss.score_shape:
            check_width(self.offset, *loss.score_shape)
            offset = self.offset if self.offset.ndim == 2 else self.offset[:, None]
        else:
            offset = self.offset_of(index, count)
        mean = float(offset.mean()) * self.design.intercept
        offset = self.design.matrix.keep(offset - mean)
        return LinearProblem(self.design, with_offset(loss, offset), penalty, -mean)

    def signs(self, code: int) -> Floats:
        """+1 for the rows of one class, and −1 for the rest."""
        signs: Floats = 2.0 * (self.targets == code) - 1.0
        return signs

    def squared_errors(self, scale: float) -> list[tuple[PowerLoss, float]]:
        """scale · Σ sᵢrᵢ² for each target, with its mean."""

        def state() -> list[tuple[PowerLoss, float]]:
            cost = scale * self.row_weights
            return [(PowerLoss(y, y, cost, 2.0), mean) for y, mean in self.centred_targets]

        return self.remember(("squared errors", scale), state)

    def remember(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Something that all the fits of a path can share."""
        if key not in self._remembered:
            self._remembered[key] = make()
        value: Value = self._remembered[key]
        return value

    @cached_property
    def joint_squared_error(self) -> tuple[MultiTaskLoss, Floats]:
        """Σ sᵢ‖rᵢ‖² / (2 Σ sᵢ) over all targets, with their means."""
        offset, means = self.offset, np.array([mean for _, mean in self.centred_targets])
        offset = offset if offset is None or offset.ndim == 2 else offset[:, None]
        cost = self.row_weights / self.row_weights.sum()
        return MultiTaskLoss(
            self.design.matrix.keep(_less(self.targets, offset, means)), cost
        ), means

    def penalty(
        self, strength: float, l1_ratio: float, n_scores: int = 1, *, ties_scores: bool = False
    ) -> Penalty:
        """``ties_scores`` makes a group of each column's weights, where no others are given."""
        net = self.elastic_net(strength, l1_ratio, n_scores)
        if not (strength * l1_ratio > 0.0 and (ties_scores or self.groups is not None)):
            return net
        labels, rates = self._group_rates
        if len(rates) == net.l2.size:  # each weight is alone
            return net
        if self.bounds is not None:
            grouping = "a multi-task L1 penalty" if ties_scores else "feature_groups"
            cure = "ElasticNet" if ties_scores else "feature_groups=None"
            raise ValueError(
                "Bounds (lower_bounds, upper_bounds or positive) are not supported together with "
                f"{grouping}. Leave the bounds out, or use {cure}."
            )
        return GroupPenalty(labels, strength * l1_ratio * rates, net.l2)

    def elastic_net(self, strength: float, l1_ratio: float, n_scores: int = 1) -> ElasticNetPenalty:
        factor, bounds = self.factor, self.bounds
        if n_scores > 1:
            factor = np.repeat(factor[:, None], n_scores, axis=1)
            bounds = None if bounds is None else np.repeat(bounds[:, :, None], n_scores, axis=2)
        l1, l2 = strength * l1_ratio, strength * (1.0 - l1_ratio)
        return ElasticNetPenalty(l1 * factor, l2 * factor, bounds)

    @cached_property
    def _group_rates(self) -> tuple[Indices, Floats]:
        """The label of each column of the design, and each group's √size times its factor."""
        labels = np.arange(self.design.n_features) if self.groups is None else self.groups
        labels = np.append(labels, labels.max() + 1) if self.design.intercept else labels
        return labels, np.sqrt(np.bincount(labels, self.factor**2))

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
        starts = [self.starts[k] if self.starts else None for k in range(len(problems))]
        if share_hessian and (len(problems) > 1 or self._workspaces):
            problems = [replace(problem, shares_hessian=True) for problem in problems]

        def solve_one(index: int) -> Solution:
            key = 0 if share_hessian else index
            if key not in self._workspaces:
                self._workspaces[key] = Workspace(self.design)
            solution = solve(
                problems[index], tol, budgets[index], starts[index], self._workspaces[key]
            )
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


def _less(targets: Floats, offset: Floats | None, mean: Floats | float) -> Floats:
    """What rounding takes from targets − offset is put back once the mean is off (Knuth's sum)."""
    if offset is None:
        return targets - mean
    left = targets - offset
    taken = targets - left
    return (left - mean) + ((targets - (left + taken)) + (taken - offset))


def _mean(values: Floats, weights: Floats) -> float:
    """Measured from the first value, so that a constant is its own mean exactly."""
    first = values[0]
    return float(first + (values - first) @ weights / weights.sum())
