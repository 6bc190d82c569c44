"""Checked data for a linear model, and what one solve on it leaves for the next."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from operator import attrgetter
from typing import Any, TypeVar, cast

import numpy as np

from marginfit.estimators.dask import inputs as dask_inputs
from marginfit.estimators.data_block import DataBlock, mean_residual
from marginfit.estimators.inputs import store
from marginfit.estimators.labels import label_totals
from marginfit.estimators.linear.columns import (
    check_bounds,
    check_column_order,
    check_feature_groups,
)
from marginfit.estimators.offsets import check_width
from marginfit.estimators.parameters import check_flag
from marginfit.estimators.penalty_factor import check_penalty_factor, emptied, left_out_columns
from marginfit.estimators.progress import Reporter
from marginfit.matrix.categorical.matrix import as_categorical
from marginfit.matrix.dask.partitions import Partitions
from marginfit.matrix.design import Design
from marginfit.matrix.rows import InMemory, PerRow, Rows
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.problem.penalties.base import Penalty
from marginfit.problem.penalties.elastic_net import ElasticNetPenalty
from marginfit.problem.penalties.group import GroupPenalty
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.runtime.threads import side_by_side
from marginfit.solvers import tuning
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.shared_passes import shared_starts
from marginfit.solvers.linear.solve import Start, solve
from marginfit.solvers.linear.workspace import Workspace

Value = TypeVar("Value")


Data = Rows[DataBlock]


@dataclass
class LinearTask:
    rows: Data  # without those of weight zero
    factor: Floats  # of the penalty, for each column of the design
    bounds: Floats | None  # likewise, the least weights and the greatest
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
        offset: Floats | None = None,
        *,
        centre: bool = False,
    ) -> LinearTask:
        """``centre`` is for a loss that ignores a shift of all scores, and so has no intercept."""
        intercept = check_flag("fit_intercept", estimator.fit_intercept)
        columns = _column_settings(estimator, X.shape[1], intercept)
        X = emptied(X, left_out_columns(estimator))
        if not row_weights.min() > 0.0:
            store(X, centre=False)  # rows that are left out must still be valid
            kept = np.flatnonzero(row_weights)
            X, targets, row_weights = X[kept], targets[kept], row_weights[kept]
            offset = None if offset is None else offset[kept]
        design = Design(as_categorical(store(X, centre=intercept or centre)), intercept)
        return cls(InMemory(DataBlock(design, targets, row_weights, offset)), *columns)

    @classmethod
    def on_dask(cls, estimator: Any, data: Partitions[DataBlock]) -> LinearTask:
        intercept = check_flag("fit_intercept", estimator.fit_intercept)
        columns = _column_settings(estimator, estimator.n_features_in_, intercept)
        return cls(dask_inputs.with_design(data, intercept=intercept), *columns)

    @property
    def design(self) -> Design:
        return self.rows.design

    @property
    def data(self) -> DataBlock:
        """All the rows, for what does not run on Dask."""
        assert self.rows.in_memory is not None
        return self.rows.in_memory

    @cached_property
    def total_weight(self) -> float:
        return self.rows.sum(DataBlock.total_weight)

    @cached_property
    def target_shape(self) -> tuple[int, ...]:
        """That of one row's target."""
        return tuple(self.rows.each(attrgetter("targets.shape"))[0][1:])

    @cached_property
    def has_offset(self) -> bool:
        return self.rows.each(_has_offset)[0]

    @cached_property
    def label_totals(self) -> Floats:
        return self.rows.sum(_label_totals)

    def cost(self, factor: float) -> PerRow:
        """Each row's weight, times a factor."""
        return self.rows.keep(DataBlock.cost, factor)

    @cached_property
    def centred_targets(self) -> list[tuple[Data, float]]:
        count = math.prod(self.target_shape)
        return [self.centred(self.rows.map(DataBlock.one_target, k, count)) for k in range(count)]

    def centred(self, rows: Data) -> tuple[Data, float]:
        """With one target less its offset and the mean of what is left; and that mean."""
        mean = float(mean_residual(rows, self.total_weight)) if self.design.intercept else 0.0
        return rows.map(DataBlock.centred, mean), mean

    def problem_with_offset(
        self, rows: Rows[Block], penalty: Penalty, index: int = 0, count: int = 1
    ) -> LinearProblem:
        """One of ``count`` problems, with any offset added to the scores of its loss.

        The intercept takes up the offsets' mean, so that zero weights are a fair start.
        """
        if not self.has_offset:
            return LinearProblem(rows, penalty)
        if score_shape := penalty.l2.shape[1:]:
            offset = self.rows.keep(_offset_of_all_scores, *score_shape)
        else:
            offset = cast(PerRow, self.rows.keep(DataBlock.offset_of, index, count))
        total, size = rows.sum(_total_and_size, offset)
        mean = total / size * self.design.intercept
        offset = rows.keep(Block.plus, offset, -mean)
        return LinearProblem(rows.map(Block.with_offset, offset), penalty, -mean)

    def squared_errors(self, scale: float) -> list[tuple[Rows[Block], float]]:
        """scale · Σ sᵢrᵢ² for each target, with its mean."""

        def state() -> list[tuple[Rows[Block], float]]:
            cost = self.cost(scale)
            return [(rows.map(squared_error, cost), mean) for rows, mean in self.centred_targets]

        return self.remember(("squared errors", scale), state)

    def remember(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """Something that all the fits of a path can share."""
        if key not in self._remembered:
            self._remembered[key] = make()
        value: Value = self._remembered[key]
        return value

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
        pairs = zip_longest(shared_starts(problems, tol), self.starts or ())
        starts = [shared or last for shared, last in pairs]
        if share_hessian and (len(problems) > 1 or self._workspaces):
            problems = [replace(problem, shares_hessian=True) for problem in problems]

        def solve_one(index: int) -> Solution:
            key = 0 if share_hessian else index
            if key not in self._workspaces:
                self._workspaces[key] = Workspace()
            solution = solve(
                problems[index], tol, budgets[index], starts[index], self._workspaces[key]
            )
            budgets[index].show(solution.certificate.relative_gap)
            if len(problems) > 1 and not share_hessian:
                del self._workspaces[key]  # a Hessian for every class would outgrow the data
            return solution

        # On a cluster one problem keeps every worker busy, and each more has its own rows' state.
        at_once = 1 + self.design.matrix.n_entries // tuning.WORTH_THREADS
        at_once = 1 if share_hessian or not self.rows.in_memory else at_once
        solutions = side_by_side(solve_one, range(len(problems)), at_once)
        self.start_from(solutions)
        return solutions, budgets

    def start_from(self, solutions: Sequence[Solution]) -> None:
        self.starts = [Start(s.coef, s.intercept, s.duals, s.weights) for s in solutions]


def squared_error(block: DataBlock, cost: Floats) -> Block:
    return Block(block.design, PowerLoss(block.targets, block.targets, cost, 2.0))


def _column_settings(
    estimator: Any, width: int, intercept: bool
) -> tuple[Floats, Floats | None, Indices | None]:
    """The penalty's factors, the bounds and the groups."""
    check_column_order(estimator, getattr(estimator, "feature_names_in_", None))
    if (bounds := check_bounds(estimator, width)) is not None and intercept:
        bounds = np.column_stack([bounds, [-np.inf, np.inf]])
    factor = np.ones(width + intercept)
    if estimator.penalty_factor is not None:
        factor[:width] = check_penalty_factor(estimator.penalty_factor, width)
    factor[width:] = 0.0
    groups = check_feature_groups(estimator, factor[:width])
    factor[factor == np.inf] = 1.0  # such a column is emptied, and any penalty holds it at 0
    return factor, bounds, groups


def _label_totals(block: DataBlock) -> Floats:
    return label_totals(block.targets, block.row_weights)


def _has_offset(block: DataBlock) -> bool:
    return block.offset is not None


def _offset_of_all_scores(block: DataBlock, n_scores: int) -> Floats:
    assert block.offset is not None
    check_width(block.offset, n_scores)
    return block.offset.reshape(len(block.offset), -1)


def _total_and_size(_: Block, offset: Floats) -> tuple[float, int]:
    return float(offset.sum()), offset.size
