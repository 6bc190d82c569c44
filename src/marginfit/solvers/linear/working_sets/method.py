"""A step under a sum of norms or bounds, taken in a working set of columns.

The set holds the groups in use and those nearest to entering. A first-order method is tried where a
Hessian would be dear, until it has cost as much as the Hessian would have.
"""

import math

import numpy as np

from marginfit.matrix.rows import Rows
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.curvature import Curvature
from marginfit.problem.penalties.norms import Groups
from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.hessian import Hessian, gains_from_float32
from marginfit.solvers.linear.model import Model, Step, StepRule
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.proximal_gradient import Fista
from marginfit.solvers.linear.working_sets.coordinate import minimise_by_coordinates
from marginfit.solvers.linear.working_sets.subproblem import subproblem
from marginfit.solvers.linear.workspace import Workspace

_FEWEST_NEW_COLUMNS = 24
# A column this near to entering, as a share of its threshold, may fill a spare place.
_NEAR = 0.3
# At the start most columns are violators, so only one this many thresholds over counts.
_GROSS_VIOLATION = 30.0
_MAX_SWEEPS = 300
# With weights for this share of the rows, least squares is nearly singular.
_NEARLY_ALL = 0.9
# Inexact steps are so many times as numerous.
_STEPS_PER_EXACT_STEP = 2
# After so many changes the set only grows, up to this many times the size that it needs.
_CHANGES_BEFORE_GROWING, _MOST_GROWTH = 20, 6


class WorkingSets(NewtonSolver):
    def __init__(self, *, exact: bool = False) -> None:
        """``exact`` rules out float32, and first-order methods wherever a Hessian fits."""
        self._exact, self.name = exact, "exact working sets" if exact else "working sets"
        self.robustness = Robustness.FACTOR if exact else Robustness.ITERATIVE

    def accepts(self, problem: LinearProblem) -> bool:
        if problem.penalty.is_smooth or problem.penalty.groups is None:
            return False
        return self._exact or (problem.rows.in_memory is not None and problem.loss.is_smooth)

    def cost(self, problem: LinearProblem) -> float:
        work = costs.iterations(problem, tuning.PRODUCT_OVERHEAD)
        return tuning.EXACT_SETS_FACTOR * work if self._exact else work

    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule:
        rough = not self._exact and gains_from_float32(problem.design)
        return WorkingSetStep(problem.rows, rough=rough, exact=self._exact)


class WorkingSetStep(StepRule):
    def __init__(self, rows: Rows[Block], *, rough: bool, exact: bool) -> None:
        self._design, self._rough, self._exact = rows.design, rough, exact
        self._can_read_columns = rows.in_memory is not None
        self._all = np.arange(rows.design.n_columns)
        self._columns = self._all[:0]  # those of the Hessian
        self._hessian = Hessian(rows, rough=rough)
        self._sweeps_done = self._changes_of_set = 0

    def step(self, model: Model) -> Step | None:
        groups, direction = _groups(model), np.zeros(model.weights.shape)
        # The rows of the Hessian for each column.
        shares_hessian = not groups.are_singletons and all(
            model.rows.each(_is_shared, model.curvature)
        )
        depth = 1 if shares_hessian else model.weights[0].size
        columns, left_out = self._choose(model, depth)
        if len(columns) == 0:
            return Step(direction, model.scores(direction))
        sweeps = 0.0 if columns is self._columns else self._sweeps_worth_a_hessian(columns, depth)
        if self._crawls(model, columns, sweeps):
            self._sweeps_done = 0
            return None
        if sweeps > max(tuning.USUAL_SWEEPS, _STEPS_PER_EXACT_STEP * self._sweeps_done):
            step = self._without_hessian(model, columns, math.ceil(min(sweeps, _MAX_SWEEPS)))
        else:
            step = self._with_hessian(model, columns, depth)
        if step is None:
            return None
        direction[columns] = step.direction
        return Step(direction, step.change, step.leftover + left_out)

    def _with_hessian(self, model: Model, columns: Indices, depth: int) -> Step | None:
        if columns is not self._columns:
            self._columns, self._changes_of_set = columns, self._changes_of_set + 1
            self._hessian = Hessian(model.rows.take_columns(columns), rough=self._rough)
        if len(columns) < self._design.n_columns:
            model = model.take(columns, self._hessian.rows)
        groups, side = _groups(model), len(columns) * depth
        if groups.labels is not None:
            groups = groups._replace(labels=groups.labels.repeat(depth))
        shape = (side,) if side == model.weights.size else model.weights.shape
        curvature = (
            model.curvature if len(shape) == 1 else model.rows.keep(_shared, model.curvature)
        )
        ridge = np.ascontiguousarray(model.ridge().reshape(side, -1)[:, 0])
        descent, weights = model.descent().reshape(shape).T, model.weights.reshape(shape).T
        quadratic = subproblem(self._hessian.at(curvature), ridge, groups, is_final=model.is_exact)
        if (step := quadratic.minimise(descent, weights, groups.l1)) is None:
            return None
        direction = np.ascontiguousarray(step.T).reshape(model.weights.shape)
        return Step(direction, model.scores(direction))

    def _without_hessian(self, model: Model, columns: Indices, most_sweeps: int) -> Step | None:
        if not _groups(model).are_singletons:
            self._sweeps_done += tuning.USUAL_SWEEPS
            return Fista(None).step(model.take(columns, model.rows.take_columns(columns)))
        if not self._can_read_columns:
            return None
        step, sweeps = minimise_by_coordinates(model, columns, most_sweeps)
        # Earlier sweeps count if one Hessian would have served them, or they fell short, as they
        # do on a mere bound of the curvature.
        is_bound = not (model.curvature.is_diagonal or model.curvature.as_covariance)
        if not (model.is_exact or is_bound or sweeps >= _MAX_SWEEPS):
            self._sweeps_done = 0
        self._sweeps_done += sweeps
        return step

    def _crawls(self, model: Model, columns: Indices, sweeps_worth_a_hessian: float) -> bool:
        """Whether descent is slow on a sparse set so large that each pivot would be dear too.

        With more weights in use than rows that have curvature, it will stay slow.
        """
        if self._exact or columns is self._columns:
            return False
        is_slow = self._sweeps_done > tuning.USUAL_SWEEPS and len(columns) > tuning.NARROW
        if not (is_slow and self._design.matrix.is_sparse and _groups(model).are_singletons):
            return False
        if model.is_exact:
            is_full = np.count_nonzero(model.weights) > _NEARLY_ALL * self._design.n_rows
            fits = self._design.n_rows <= tuning.MAX_FACTOR_SIDE and not model.l2.any()
            return bool(is_full and fits and self._sweeps_done > _MAX_SWEEPS)
        is_singular = np.count_nonzero(model.weights) > np.count_nonzero(model.curvature.diagonal)
        return bool(is_singular) or self._sweeps_done >= sweeps_worth_a_hessian

    def _choose(self, model: Model, depth: int) -> tuple[Indices, float]:
        """The working set, and infinity if it leaves out most of the columns that violate KKT."""
        design, width = self._design, self._design.n_columns
        whole = _hessian_work(design.matrix.gram_work, width, depth)
        if self._columns is self._all or whole < tuning.TRIVIAL_HESSIAN:
            return self._all, 0.0
        violations = model.penalty.violations(model.weights, model.correlations)
        violators = (violations > 0.0).nonzero()[0]
        if len(violators) and np.count_nonzero(violations[self._columns] > 0.0) == len(violators):
            return self._columns, 0.0
        support = int(np.count_nonzero(violations[violators] == np.inf))
        # Enough are new that work in the set is not dwarfed by each step's pass over X.
        fewest_new = max(_FEWEST_NEW_COLUMNS, min(width // 100, design.n_rows // 20))
        size = support + max(support, fewest_new)
        size = min(size, len(violators) + support // 4 + _FEWEST_NEW_COLUMNS // 2)
        least = 0.0 if support > design.intercept else _GROSS_VIOLATION * _groups(model).l1.max()
        most_violate = 2 * np.count_nonzero(violations[violators] > least) > width
        if size >= width or ((3 * size >= width or most_violate) and self._is_tall(depth)):
            return self._all, 0.0
        columns = model.penalty.whole_groups(self._nearest(violations, violators, size))
        if self._exact and self._changes_of_set >= _CHANGES_BEFORE_GROWING:
            # On a degenerate problem, columns that are forgotten come back in a cycle.
            joined = np.union1d(columns, self._columns)
            columns = joined if len(joined) <= _MOST_GROWTH * max(size, len(columns)) else columns
        return columns, np.inf if len(violators) > 2 * size else 0.0

    def _nearest(self, violations: Floats, violators: Indices, size: int) -> Indices:
        """So many columns: the violators with most to gain, and then those near to entering."""
        if len(violators) > size:
            pool = violators
            gains = violations[pool] / np.sqrt(self._design.positive_squares[pool])
        else:
            pool = (violations > -_NEAR).nonzero()[0]
            gains = violations[pool]
        return np.sort(pool[np.argpartition(-gains, size)[:size]]) if len(pool) > size else pool

    def _is_tall(self, depth: int) -> bool:
        """Whether one Hessian of all the columns beats a series of slightly smaller ones."""
        return (
            self._design.n_columns <= self._design.n_rows
            and self._sweeps_worth_a_hessian(self._all, depth) <= tuning.USUAL_SWEEPS
        )

    def _sweeps_worth_a_hessian(self, columns: Indices, depth: int) -> float:
        if len(columns) * depth > tuning.MAX_FACTOR_SIDE:
            return np.inf
        if self._exact:
            return 0.0
        design = self._design
        entries, gram_work = design.matrix.work_on(columns[: len(columns) - design.intercept])
        sweep = 2.0 * depth * (entries + design.n_rows) + tuning.SWEEP_OVERHEAD
        return _hessian_work(gram_work, len(columns), depth) / sweep


def _is_shared(_: Block, curvature: Curvature) -> bool:
    return curvature.shared is not None


def _shared(_: Block, curvature: Curvature) -> Curvature:
    assert curvature.shared is not None
    return curvature.shared


def _hessian_work(gram_work: float, n_columns: int, depth: int) -> float:
    factors = tuning.FACTORS_PER_SUBPROBLEM * (n_columns * depth) ** 3 / tuning.FACTOR_SPEEDUP
    return costs.hessian_work(gram_work, depth) + factors


def _groups(model: Model) -> Groups:
    assert model.penalty.groups is not None
    return model.penalty.groups
