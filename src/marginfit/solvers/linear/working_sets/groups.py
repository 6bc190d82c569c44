"""A step under a sum of Euclidean norms, taken in a working set of whole blocks.

The set holds the blocks in use and those nearest to entering. Where factors of its Hessian would
be dear, proximal gradient steps take their place, until they have cost as much.
"""

import numpy as np

from marginfit.matrix.design import Design
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.penalties.base import BlockNorms
from marginfit.runtime.arrays import Floats, Indices
from marginfit.solvers import tuning
from marginfit.solvers.base import Robustness
from marginfit.solvers.linear import costs
from marginfit.solvers.linear.direct.cholesky import JITTERS, with_diagonal
from marginfit.solvers.linear.hessian import Hessian
from marginfit.solvers.linear.model import Model, Step, StepRule
from marginfit.solvers.linear.newton.method import NewtonSolver
from marginfit.solvers.linear.proximal_gradient import Fista
from marginfit.solvers.linear.working_sets.variational import BlockModel
from marginfit.solvers.linear.workspace import Workspace

_FEWEST_NEWCOMERS = 10
# A block this near to entering, as a share of its threshold, may fill a spare place.
_NEAR = 0.15
_FACTORS_PER_STEP = 20.0


class BlockWorkingSets(NewtonSolver):
    def __init__(self, *, exact: bool = False) -> None:
        """``exact`` uses a Hessian wherever one fits."""
        self._exact = exact
        self.name = "exact working sets of groups" if exact else "working sets of groups"
        self.robustness = Robustness.FACTOR if exact else Robustness.ITERATIVE

    def accepts(self, problem: LinearProblem) -> bool:
        if problem.penalty.is_smooth or problem.penalty.block_norms is None:
            return False
        return self._exact or (problem.design.is_local and problem.loss.is_smooth)

    def cost(self, problem: LinearProblem) -> float:
        return (1 + self._exact) * costs.iterations(problem, tuning.PRODUCT_OVERHEAD)

    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule:
        return _BlockStep(problem.design, exact=self._exact)


class _BlockStep(StepRule):
    def __init__(self, design: Design, *, exact: bool) -> None:
        self._design, self._exact = design, exact
        self._all = np.arange(design.n_columns)
        self._columns, self._hessian = self._all[:0], Hessian(design)
        self._rough_steps = 0

    def step(self, model: Model) -> Step | None:
        design, direction = self._design, np.zeros(model.weights.shape)
        tied = 1 if model.curvature.shared else model.weights.size // design.n_columns
        columns, left_out = self._choose(model, tied)
        if len(columns) == 0:
            return Step(direction, design.matvec(direction))
        if columns is not self._columns:
            self._columns, self._hessian = columns, Hessian(design.take_columns(columns))
        part = self._hessian.design
        small = model if part is design else model.take(columns, part)
        is_cheap = self._affords_factors(part, tied)
        self._rough_steps += not is_cheap
        if (step := self._exact_step(small) if is_cheap else Fista(None).step(small)) is None:
            return None
        direction[columns] = step.direction
        return Step(direction, step.change, step.leftover + left_out)

    def _exact_step(self, model: Model) -> Step | None:
        (labels, l1), ridge, shared = _norms(model), model.ridge(), model.curvature.shared
        if shared is None:
            labels, ridge = labels.repeat(ridge.size // len(labels)), ridge.reshape(-1, 1)
        matrix = with_diagonal(self._hessian.at(shared or model.curvature), ridge[:, 0], JITTERS[0])
        descent, weights = model.descent().reshape(ridge.shape), model.weights.reshape(ridge.shape)
        blocks = BlockModel(matrix, descent, weights, BlockNorms(labels, l1))
        try:
            step, violation = blocks.minimise(exactly=model.is_exact)
        except np.linalg.LinAlgError:
            return None
        direction: Floats = step.reshape(model.weights.shape)
        leftover = violation * float(l1 @ blocks.norms.of(weights))
        return Step(direction, model.design.matvec(direction), leftover)

    def _choose(self, model: Model, tied: int) -> tuple[Indices, float]:
        """The working set, and infinity if it leaves out blocks that violate KKT."""
        design, (labels, l1) = self._design, _norms(model)
        if self._columns is self._all or self._is_narrow(model, tied):
            return self._all, 0.0
        by_column = model.penalty.violations(model.weights, model.correlations)
        n_violating = np.count_nonzero(by_column > 0.0)
        if n_violating and np.count_nonzero(by_column[self._columns] > 0.0) == n_violating:
            return self._columns, 0.0
        violations = np.empty(len(l1))
        violations[labels] = by_column
        n_used, n_over = int(np.sum(violations == np.inf)), int(np.sum(violations > 0.0))
        size = min(n_used + max(n_used, _FEWEST_NEWCOMERS), n_over + n_used // 4 + 3)
        pool = np.flatnonzero(violations > -_NEAR)
        if len(pool) > size:
            reach = _norms(model).of(np.sqrt(design.positive_squares))[pool]
            gains = np.where(violations[pool] > 0.0, violations[pool] / reach, violations[pool])
            pool = pool[np.argpartition(-gains, size)[:size]]
        is_chosen = np.zeros(len(l1), bool)
        is_chosen[pool] = True
        columns = np.flatnonzero(is_chosen[labels])
        if self._exact:  # on a degenerate problem, blocks that are forgotten come back in a cycle
            joined = np.union1d(columns, self._columns)
            columns = joined if len(joined) <= 3 * len(columns) else columns
        return columns, np.inf if n_over > size else 0.0

    def _is_narrow(self, model: Model, tied: int) -> bool:
        """Whether one Hessian of all the columns beats a series of smaller ones."""
        design = self._design
        if _work(design, tied) < tuning.TRIVIAL_HESSIAN:
            return True
        is_tall = design.n_columns <= min(design.n_rows, tuning.NARROW)
        return is_tall and model.is_exact and self._affords_factors(design, tied)

    def _affords_factors(self, part: Design, tied: int) -> bool:
        if part.n_columns * tied > tuning.MAX_FACTOR_SIDE:
            return False
        product = tied * (part.matrix.n_entries + 10.0 * part.n_rows) + tuning.PRODUCT_OVERHEAD
        products = 2.0 * tuning.PRODUCTS_IF_SMOOTH * (1 + self._rough_steps)
        return self._exact or _work(part, tied) <= products * product


def _work(design: Design, tied: int) -> float:
    factors = _FACTORS_PER_STEP * (design.n_columns * tied) ** 3 / tuning.FACTOR_SPEEDUP
    return costs.hessian_work(design.matrix.gram_work, tied) + factors


def _norms(model: Model) -> BlockNorms:
    assert model.penalty.block_norms is not None
    return model.penalty.block_norms
