"""The minimiser of a quadratic plus a sum of norms, given its Hessian.

Only here does the size of the groups matter. Single weights make it a quadratic programme, which
the active-set method solves exactly. Larger groups need an iteration.
"""

from typing import Protocol

import numpy as np

from marginfit.problem.penalties.norms import Groups
from marginfit.runtime.arrays import Floats
from marginfit.solvers.linear.direct.cholesky import JITTERS, with_diagonal
from marginfit.solvers.linear.working_sets.active_set import ActiveSet
from marginfit.solvers.linear.working_sets.block_descent import BlockDescent
from marginfit.solvers.linear.working_sets.variational import GroupModel


class Subproblem(Protocol):
    """Arrays have an entry for each column of the Hessian; and a row for each score, if several
    scores share it."""

    matrix: Floats  # the Hessian with its ridge

    def minimise(
        self, descent: Floats, weights: Floats, l1: Floats, accuracy: float = 0.0
    ) -> Floats | None:
        """The Δ that minimises −descent·Δ + Δᵀ·matrix·Δ/2 + Σ l1[g]·‖w_g + Δ_g‖, or None.

        It may leave KKT violations of ``accuracy`` times their thresholds.
        """

    def minimise_each(
        self, descents: Floats, weights: Floats, l1: Floats, strengths: Floats,
        accuracy: float = 0.0,
    ) -> Floats | None:  # fmt: skip
        """That for each descent, with ``l1`` times its strength. Each starts from the last."""


def subproblem(
    hessian: Floats, ridge: Floats, groups: Groups, *, is_final: bool = True
) -> Subproblem:
    """A model that ``is_final`` is not followed by a better one, so it is worth solving exactly."""
    if groups.labels is None:
        return ActiveSet(hessian, ridge, groups.bounds)
    return _InGroups(with_diagonal(hessian, ridge, JITTERS[0]), groups, is_final)


class _InGroups:
    """Block descent is quick on a well-conditioned Hessian, and Newton's method is exact on any."""

    def __init__(self, matrix: Floats, groups: Groups, is_final: bool) -> None:
        assert groups.labels is not None
        self.matrix, self._labels, self._is_final = matrix, groups.labels, is_final
        self._descent: BlockDescent | None = BlockDescent(matrix, groups.labels)

    def minimise(
        self, descent: Floats, weights: Floats, l1: Floats, accuracy: float = 0.0
    ) -> Floats | None:
        steps = self.minimise_each(descent[None], weights, l1, np.ones(1), accuracy)
        return None if steps is None else steps[0]

    def minimise_each(
        self, descents: Floats, weights: Floats, l1: Floats, strengths: Floats,
        accuracy: float = 0.0,
    ) -> Floats | None:  # fmt: skip
        shape, weights = descents.shape, weights.reshape(-1, len(self.matrix))
        descents = descents.reshape(len(descents), *weights.shape)
        if self._descent is not None and accuracy > 0.0:
            steps = self._descent.minimise_each(descents, weights, l1, strengths, accuracy)
            if steps is not None:
                return steps.reshape(shape)
            self._descent = None
        steps, last = np.empty(descents.shape), np.zeros(weights.shape)
        try:
            for descent, strength, step in zip(descents, strengths, steps, strict=True):
                start = (descent - last @ self.matrix).T.copy(), (weights + last).T.copy()
                model = GroupModel(self.matrix, *start, self._labels, strength * l1)
                with np.errstate(divide="ignore", invalid="ignore"):  # a free group's η is infinite
                    change = model.minimise(exactly=self._is_final).T
                step[:] = last = np.where(change == -model.weights.T, -weights, last + change)
        except np.linalg.LinAlgError:
            return None
        return steps.reshape(shape)
