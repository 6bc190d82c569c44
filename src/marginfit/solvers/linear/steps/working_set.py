"""A step under an L1 part or bounds, taken in a working set of columns.

The set holds the support and the columns nearest to entering it. Coordinate descent is tried
where a Hessian would be dear, until it has cost as much as the Hessian would have.
"""

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.penalties.elastic_net import pressure
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.runtime.jit import kernel
from marginfit.solvers.linear.steps.active_set import minimise_with_hessian
from marginfit.solvers.linear.steps.coordinate import minimise_by_coordinates
from marginfit.solvers.linear.steps.hessian import Hessian
from marginfit.solvers.linear.steps.model import MAX_FACTOR_SIDE, Model, Step

# In units of one entry of a product with X: a Hessian this cheap needs no working set.
_TRIVIAL_WORK = 2e5
_SWEEP_OVERHEAD = 1.5e5
_FEWEST_NEWCOMERS = 24
# A column this near to entering, as a share of its threshold, may fill a spare place.
_NEAR = 0.3
_FAR_OVER = 30.0
# What coordinate descent costs, in sweeps, on a problem that suits it.
_USUAL_SWEEPS = 25
_MAX_SWEEPS = 300
_SETTLING_CHANGES = 20
_SETTLED_GROWTH = 6


class WorkingSetStepper:
    name = "working sets"
    keeps_factor = False

    def __init__(self, design: Design, *, rough: bool = False, exact: bool = False) -> None:
        """``exact`` rules out coordinate descent wherever a Hessian fits."""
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
            if sweeps > max(_USUAL_SWEEPS, self._sweeps_done):
                if not design.is_local:
                    return None
                descent = minimise_by_coordinates(model, columns, int(min(sweeps, _MAX_SWEEPS)))
                # A Hessian that stays the same would have served the earlier steps too.
                self._sweeps_done = self._sweeps_done * model.is_exact + descent.sweeps
                direction[columns] = descent.step
                at_stake = np.vdot(model.penalty.l1[columns], np.abs(model.weights[columns]))
                leftover = left_out + descent.violation * float(at_stake)
                return Step(direction, design.matvec(direction), leftover)
            self._columns, self._changes_of_set = columns, self._changes_of_set + 1
            self._hessian = Hessian(design.take_columns(columns), rough=self._rough)
        part = self._hessian.design
        small = model if part is design else model.on(columns, part)
        if (step := minimise_with_hessian(small, self._hessian.at(model.curvature))) is None:
            return None
        direction[columns] = step
        return Step(direction, part.matvec(step), left_out)

    def _choose(self, model: Model, classes: int) -> tuple[Indices, float]:
        """The working set, and infinity if it leaves out most of the columns that want to enter."""
        design, penalty, width = self._design, model.penalty, self._design.n_columns
        whole = _hessian_work(design.matrix.gram_work, width, classes)
        if self._columns is self._all or whole < _TRIVIAL_WORK:
            return self._all, 0.0
        urge, l1, positive = np.empty(model.sums.size), penalty.l1.ravel(), penalty.positive.ravel()
        _rate(model.weights.ravel(), model.sums.ravel(), l1, positive, urge)
        urge = urge if classes == 1 else urge.reshape(width, classes).max(axis=1)
        wanting = (urge > 0.0).nonzero()[0]
        if len(wanting) and np.count_nonzero(urge[self._columns] > 0.0) == len(wanting):
            return self._columns, 0.0
        support = int(np.count_nonzero(urge[wanting] == np.inf))
        most = support + max(support, self._fewest_newcomers())
        size = min(most, len(wanting) + support // 4 + _FEWEST_NEWCOMERS // 2)
        # At the start most columns want to enter anyway, so it counts only if they want it badly.
        least_urge = 0.0 if support > design.intercept else _FAR_OVER * l1.max()
        needs_most = 3 * size >= width or 2 * np.count_nonzero(urge[wanting] > least_urge) > width
        if size >= width or (needs_most and self._is_tall(classes)):
            return self._all, 0.0
        if len(wanting) > size:
            pool, urge = wanting, urge[wanting] / np.sqrt(design.positive_squares[wanting])
        else:
            pool = (urge > -_NEAR).nonzero()[0]
            urge = urge[pool]
        columns = np.sort(pool[np.argpartition(-urge, size)[:size]]) if len(pool) > size else pool
        if self._exact and self._changes_of_set >= _SETTLING_CHANGES:
            # On a degenerate problem, columns that are forgotten come back in a cycle.
            joined = np.union1d(columns, self._columns)
            columns = joined if len(joined) <= _SETTLED_GROWTH * size else columns
        return columns, np.inf if len(wanting) > 2 * size else 0.0

    def _fewest_newcomers(self) -> int:
        """Enough that work in the set is not dwarfed by the pass over X that each step makes."""
        return max(_FEWEST_NEWCOMERS, min(self._design.n_columns // 100, self._design.n_rows // 20))

    def _is_tall(self, classes: int) -> bool:
        """Whether one Hessian of all the columns beats a series of slightly smaller ones."""
        return (
            self._design.n_columns <= self._design.n_rows
            and self._sweeps_worth_a_hessian(self._all, classes) <= _USUAL_SWEEPS
        )

    def _sweeps_worth_a_hessian(self, columns: Indices, classes: int) -> float:
        if len(columns) * classes > MAX_FACTOR_SIDE:
            return np.inf
        if self._exact:
            return 0.0
        design = self._design
        entries, gram_work = design.matrix.work_on(columns[: len(columns) - design.intercept])
        work = _hessian_work(gram_work, len(columns), classes)
        return work / (2.0 * classes * (entries + design.n_rows) + _SWEEP_OVERHEAD)


def _hessian_work(gram_work: float, n_columns: int, classes: int) -> float:
    grams = max(classes * (classes - 1) / 2.0, 1.0)
    return grams * gram_work + (n_columns * classes) ** 3 / 20.0


@kernel
def _rate(weights: Floats, sums: Floats, l1: Floats, positive: Mask, urge: Floats) -> None:
    """Each weight's urge to enter: infinite in the support, and above zero if it would gain.

    Below zero it is the shortfall as a share of l1.
    """
    for j in range(urge.size):
        is_in = (weights[j] != 0.0) | ((l1[j] == 0.0) & (not positive[j]))
        excess = pressure(sums[j], positive[j]) - l1[j]
        urge[j] = np.inf if is_in else excess if excess > 0.0 else excess / (l1[j] + 1e-300)
