"""A step under an L1 part or bounds, taken in a working set of columns.

The set holds the support and the columns nearest to entering it. Coordinate descent is tried
where a Hessian would be dear, until it has cost as much as the Hessian would have.
"""

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.hessian import Hessian, gains_from_float32
from marginfit.solvers.linear.model import Model, Step, StepRule
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.working_sets.active_set import minimise_with_hessian
from marginfit.solvers.linear.working_sets.coordinate import minimise_by_coordinates
from marginfit.solvers.linear.workspace import Workspace

_FEWEST_NEWCOMERS = 24
# A column this near to entering, as a share of its threshold, may fill a spare place.
_NEAR = 0.3
_FAR_OVER = 30.0
_MAX_SWEEPS = 300
_SETTLING_CHANGES = 20
_SETTLED_GROWTH = 6


class WorkingSets(NewtonSolver):
    def __init__(self, *, exact: bool = False) -> None:
        """``exact`` rules out float32, and coordinate descent wherever a Hessian fits."""
        self._exact, self.name = exact, "exact working sets" if exact else "working sets"
        self.robustness = Robustness.FACTOR if exact else Robustness.ITERATIVE

    def accepts(self, problem: LinearProblem) -> bool:
        if problem.penalty.is_smooth or problem.penalty.separable is None:
            return False
        return self._exact or (problem.design.is_local and problem.loss.is_smooth)

    def cost(self, problem: LinearProblem) -> float:
        return (1 + self._exact) * costs.iterations(problem, tuning.PRODUCT_OVERHEAD)

    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule:
        rough = not self._exact and gains_from_float32(problem.design)
        return WorkingSetStep(problem.design, rough=rough, exact=self._exact)


class WorkingSetStep(StepRule):
    def __init__(self, design: Design, *, rough: bool, exact: bool) -> None:
        self._design, self._rough, self._exact = design, rough, exact
        self._all = np.arange(design.n_columns)
        self._columns = self._all[:0]
        self._hessian = Hessian(design, rough=rough)
        self._sweeps_done = self._changes_of_set = 0

    def step(self, model: Model) -> Step | None:
        design, classes = self._design, model.weights.size // self._design.n_columns
        columns, left_out = self._choose(model, classes)
        direction = np.zeros(model.weights.shape)
        if len(columns) == 0:
            return Step(direction, design.matvec(direction))
        if columns is not self._columns:
            sweeps = self._sweeps_worth_a_hessian(columns, classes)
            if self._crawls(model, columns, sweeps):
                self._sweeps_done = 0
                return None
            if sweeps > max(tuning.USUAL_SWEEPS, self._sweeps_done):
                if not design.is_local:
                    return None
                descent = minimise_by_coordinates(model, columns, int(min(sweeps, _MAX_SWEEPS)))
                # Earlier sweeps count if one Hessian would have served them, or they fell short.
                is_wasted = model.is_exact or descent.sweeps >= _MAX_SWEEPS
                self._sweeps_done = self._sweeps_done * is_wasted + descent.sweeps
                direction[columns] = descent.step
                at_stake = _l1(model)[columns].ravel() @ np.abs(model.weights[columns]).ravel()
                leftover = left_out + descent.violation * float(at_stake)
                return Step(direction, design.matvec(direction), leftover)
            self._columns, self._changes_of_set = columns, self._changes_of_set + 1
            self._hessian = Hessian(design.take_columns(columns), rough=self._rough)
        part = self._hessian.design
        small = model if part is design else model.take(columns, part)
        if (step := minimise_with_hessian(small, self._hessian.at(model.curvature))) is None:
            return None
        direction[columns] = step
        return Step(direction, part.matvec(step), left_out)

    def _crawls(self, model: Model, columns: Indices, sweeps_worth_a_hessian: float) -> bool:
        """Whether descent is slow on a sparse set so large that each pivot would be dear too.

        With more weights in use than rows that have curvature, it will stay slow.
        """
        is_slow = self._sweeps_done > tuning.USUAL_SWEEPS and len(columns) > tuning.NARROW
        if self._exact or model.is_exact or not (is_slow and self._design.local.is_sparse):
            return False
        is_singular = np.count_nonzero(model.weights) > np.count_nonzero(model.curvature.diagonal)
        return bool(is_singular) or self._sweeps_done >= sweeps_worth_a_hessian

    def _choose(self, model: Model, classes: int) -> tuple[Indices, float]:
        """The working set, and infinity if it leaves out most of the columns that violate KKT."""
        design, penalty, width = self._design, model.penalty, self._design.n_columns
        whole = _hessian_work(design.matrix.gram_work, width, classes)
        if self._columns is self._all or whole < tuning.TRIVIAL_HESSIAN:
            return self._all, 0.0
        violations = penalty.violations(model.weights, model.correlations)
        violators = (violations > 0.0).nonzero()[0]
        if len(violators) and np.count_nonzero(violations[self._columns] > 0.0) == len(violators):
            return self._columns, 0.0
        support = int(np.count_nonzero(violations[violators] == np.inf))
        most = support + max(support, self._fewest_newcomers())
        size = min(most, len(violators) + support // 4 + _FEWEST_NEWCOMERS // 2)
        # At the start most columns are violators anyway, so only gross violations count.
        least = 0.0 if support > design.intercept else _FAR_OVER * _l1(model).max()
        needs_most = (
            3 * size >= width or 2 * np.count_nonzero(violations[violators] > least) > width
        )
        if size >= width or (needs_most and self._is_tall(classes)):
            return self._all, 0.0
        if len(violators) > size:
            pool, violations = (
                violators,
                violations[violators] / np.sqrt(design.positive_squares[violators]),
            )
        else:
            pool = (violations > -_NEAR).nonzero()[0]
            violations = violations[pool]
        columns = (
            np.sort(pool[np.argpartition(-violations, size)[:size]]) if len(pool) > size else pool
        )
        if self._exact and self._changes_of_set >= _SETTLING_CHANGES:
            # On a degenerate problem, columns that are forgotten come back in a cycle.
            joined = np.union1d(columns, self._columns)
            columns = joined if len(joined) <= _SETTLED_GROWTH * size else columns
        return columns, np.inf if len(violators) > 2 * size else 0.0

    def _fewest_newcomers(self) -> int:
        """Enough that work in the set is not dwarfed by the pass over X that each step makes."""
        return max(_FEWEST_NEWCOMERS, min(self._design.n_columns // 100, self._design.n_rows // 20))

    def _is_tall(self, classes: int) -> bool:
        """Whether one Hessian of all the columns beats a series of slightly smaller ones."""
        return (
            self._design.n_columns <= self._design.n_rows
            and self._sweeps_worth_a_hessian(self._all, classes) <= tuning.USUAL_SWEEPS
        )

    def _sweeps_worth_a_hessian(self, columns: Indices, classes: int) -> float:
        if len(columns) * classes > tuning.MAX_FACTOR_SIDE:
            return np.inf
        if self._exact:
            return 0.0
        design = self._design
        entries, gram_work = design.matrix.work_on(columns[: len(columns) - design.intercept])
        work = _hessian_work(gram_work, len(columns), classes)
        return work / (2.0 * classes * (entries + design.n_rows) + tuning.SWEEP_OVERHEAD)


def _hessian_work(gram_work: float, n_columns: int, classes: int) -> float:
    return costs.hessian_work(gram_work, classes) + (n_columns * classes) ** 3 / 20.0


def _l1(model: Model) -> Floats:
    assert model.penalty.separable is not None
    return model.penalty.separable.l1.reshape(model.weights.shape)
