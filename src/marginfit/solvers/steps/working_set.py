"""A step under an L1 part or bounds, taken in a working set of columns.

The set holds the support and the columns nearest to entering it. Coordinate descent is tried
where a Hessian would be dear, until it has cost as much as the Hessian would have.
"""

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.penalty import pressure
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.runtime.jit import kernel
from marginfit.solvers.steps.active_set import minimise_with_hessian
from marginfit.solvers.steps.coordinate import minimise_by_coordinates
from marginfit.solvers.steps.hessian import Hessian
from marginfit.solvers.steps.model import MAX_FACTOR_SIDE, Model, Step

# In units of one entry of a product with X: a Hessian this cheap needs no working set.
_TRIVIAL_WORK = 2e5
_FEWEST_NEWCOMERS = 24
# What coordinate descent costs, in sweeps, on a problem that suits it.
_USUAL_SWEEPS = 25
_MAX_SWEEPS = 300


class WorkingSetStepper:
    name = "working sets"

    def __init__(self, design: Design, *, rough: bool = False, exact: bool = False) -> None:
        """``exact`` rules out coordinate descent wherever a Hessian fits."""
        self._design, self._rough, self._exact = design, rough, exact
        self._all = np.arange(design.n_columns)
        self._columns = self._all[:0]
        self._hessian = Hessian(design, rough=rough)

    def step(self, model: Model) -> Step | None:
        design, classes = self._design, model.weights.size // self._design.n_columns
        columns, left_out = self._choose(model, classes)
        direction = np.zeros_like(model.weights)
        if len(columns) == 0:
            return Step(direction, design.matvec(direction))
        sweeps = self._sweeps_worth_a_hessian(len(columns), classes)
        if sweeps > _USUAL_SWEEPS:
            descent = minimise_by_coordinates(model, columns, int(min(sweeps, _MAX_SWEEPS)))
            self._exact |= not descent.reached
            direction[columns] = descent.step
            at_stake = np.vdot(model.penalty.l1[columns], np.abs(model.weights[columns]))
            leftover = left_out + descent.violation * float(at_stake)
            return Step(direction, design.matvec(direction), leftover)
        if not np.array_equal(columns, self._columns):
            self._columns = columns
            self._hessian = Hessian(design.take_columns(columns), rough=self._rough)
        part = self._hessian.design
        small = model if part is design else model.on(columns, part)
        if (step := minimise_with_hessian(small, self._hessian.at(model.curvature))) is None:
            return None
        direction[columns] = step
        return Step(direction, part.matvec(step), left_out)

    def _choose(self, model: Model, classes: int) -> tuple[Indices, float]:
        """The working set, and infinity if it leaves out most of the columns that want to enter."""
        width = self._design.n_columns
        if len(self._columns) == width or self._hessian_work(width, classes) < _TRIVIAL_WORK:
            return self._all, 0.0
        penalty, urge = model.penalty, np.full(width, -np.inf)
        terms = model.weights, model.sums, penalty.l1, penalty.positive
        _rate(*(term.reshape(width, classes) for term in terms), self._design.norms, urge)
        support, wanting = np.count_nonzero(urge == np.inf), np.count_nonzero(urge > 0.0)
        if wanting and np.count_nonzero(urge[self._columns] > 0.0) == wanting:
            return self._columns, 0.0
        most = support + max(support, self._fewest_newcomers())
        size = min(most, wanting + support // 4 + _FEWEST_NEWCOMERS // 2)
        if size >= width or (3 * size >= width and self._is_tall(classes)):
            return self._all, 0.0
        columns = np.flatnonzero(urge >= np.partition(urge, width - size)[width - size])
        if len(columns) > size:  # ties, such as empty or repeated columns
            columns = np.sort(columns[np.argsort(-urge[columns], kind="stable")[:size]])
        return columns, np.inf if wanting > 2 * size else 0.0

    def _fewest_newcomers(self) -> int:
        """Enough that work in the set is not dwarfed by the pass over X that each step makes."""
        return max(_FEWEST_NEWCOMERS, min(self._design.n_columns // 100, self._design.n_rows // 20))

    def _is_tall(self, classes: int) -> bool:
        """Whether one Hessian of all the columns beats a series of slightly smaller ones."""
        width = self._design.n_columns
        is_affordable = self._sweeps_worth_a_hessian(width, classes) <= _USUAL_SWEEPS
        return width <= self._design.n_rows and is_affordable

    def _hessian_work(self, n_columns: int, classes: int) -> float:
        share = n_columns / self._design.n_columns
        grams = max(classes * (classes - 1) / 2.0, 1.0)
        return grams * self._design.storage.gram_work * share**2 + (n_columns * classes) ** 3 / 20.0

    def _sweeps_worth_a_hessian(self, n_columns: int, classes: int) -> float:
        if n_columns * classes > MAX_FACTOR_SIDE:
            return np.inf
        work = self._hessian_work(n_columns, classes)
        if self._exact or work < 10.0 * _TRIVIAL_WORK:
            return 0.0
        entries = self._design.storage.n_entries * n_columns / self._design.n_columns
        return work / (2.0 * classes * (entries + self._design.n_rows))


@kernel
def _rate(
    weights: Floats, sums: Floats, l1: Floats, positive: Mask, norms: Floats, urge: Floats
) -> None:
    """Each column's urge to enter: infinite in the support, above zero if it would gain."""
    for j in range(urge.size):
        for c in range(weights.shape[1]):
            is_in = (weights[j, c] != 0.0) | ((l1[j, c] == 0.0) & (not positive[j, c]))
            excess = (pressure(sums[j, c], positive[j, c]) - l1[j, c]) / (norms[j] + 1e-150)
            urge[j] = np.inf if is_in else max(urge[j], excess)
