"""Checked data in memory for a kernel machine on landmarks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.kernel.task import KernelTask, Part, variance_in
from marginfit.matrix.design import Design
from marginfit.matrix.gram.random_pivots import candidates_for
from marginfit.matrix.rows import InMemory, Rows
from marginfit.problem.block import Block
from marginfit.problem.kernel.functions import Kernel
from marginfit.problem.kernel.problem import KernelSolution
from marginfit.problem.landmarks.landmarks import Landmarks
from marginfit.problem.landmarks.matrix import LandmarkMatrix, Source, matrix_of
from marginfit.problem.landmarks.problem import LandmarkProblem
from marginfit.problem.landmarks.sampling import Sample, draw
from marginfit.problem.linear.solution import best_duals
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cached import cached_property
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel.solve import WarmStart
from marginfit.solvers.landmarks.solve import solve_on_landmarks

_UNKNOWN = np.empty(0)


@dataclass
class LandmarkTask(KernelTask):
    """A solution's ``duals`` are the landmarks' coefficients. A start has those as its ``coef``.

    The landmarks are chosen when they are first needed, unless they have been set.
    """

    n_landmarks: int = 0
    seed: int = 0

    @cached_property
    def landmarks(self) -> Landmarks:
        return self._chosen[0]

    @property
    def landmark_rows(self) -> tuple[Indices, Array]:
        """The landmarks' numbers among the user's rows, and their targets."""
        numbers, targets, _ = self.candidates.values
        return numbers[self._chosen[1]], targets[self._chosen[1]]

    @cached_property
    def candidates(self) -> Sample:
        design = Design(LandmarkMatrix(Source(self.X, self.kernel, None), self.kept), True)
        rows: Rows[DataBlock] = InMemory(DataBlock(design, self.targets, self.row_weights, None))
        return draw_candidates(rows, self.n_landmarks, self.seed)

    def problem(self, part: Part) -> LandmarkProblem:
        block = Block(Design(self._matrix(part.rows), intercept=True), part.loss)
        return LandmarkProblem(InMemory(block), self.landmarks, part.origin)

    def start_from(self, last: KernelSolution, growth: float) -> WarmStart:
        duals = _UNKNOWN if last.dual_point is None else last.dual_point
        return WarmStart(duals, last.intercepts, last.duals, growth)

    def for_each(self, parts: Sequence[Part], job: Any) -> list[Any]:
        _ = self._source.stored  # what all problems share is made before their threads start
        return super().for_each(parts, job)

    def solve(
        self, part: Part, tol: float, budget: Budget, start: WarmStart | None
    ) -> KernelSolution:
        problem, weights, duals = self.problem(part), None, None
        if start is not None and start.coef is not None:
            weights = np.append(start.coef, start.intercepts - part.origin)
            duals = start.growth * start.duals if len(start.duals) else None
        bounds, solver = solve_on_landmarks(problem, tol, budget, weights, duals)
        coefficients, intercepts = np.split(bounds.primal.weights, [-1])
        return KernelSolution(
            coefficients,
            intercepts + part.origin,
            replace(bounds.certificate(solver), problem="landmarks"),
            coef=coefficients @ self.landmarks.rows if self.kernel.name == "linear" else None,
            dual_point=best_duals(problem, bounds) if problem.rows.in_memory else None,
        )

    def scores(self, solution: KernelSolution, fitted: Indices, rows: Indices) -> Floats:
        return self._matrix(rows).matvec(solution.duals) + float(solution.intercepts[0])

    def feature_variance(self) -> float:
        X = self.X[self.kept[self._sampled_rows()]]
        return variance_in(self.computed_kernel.matrix(X).exact, np.arange(X.shape[0]))

    @cached_property
    def _chosen(self) -> tuple[Landmarks, Indices]:
        X, counts, (_, _, weights) = self.candidates
        random = np.random.default_rng(self.seed)
        return Landmarks.choose(self.computed_kernel, X, counts * weights, self.n_landmarks, random)

    @cached_property
    def _source(self) -> Source:
        return Source(self.X, self.computed_kernel, self.landmarks.rows, self.memory)

    def _matrix(self, rows: Indices) -> LandmarkMatrix:
        return LandmarkMatrix(self._source, self.kept[rows])


def seed_of(random_state: Any) -> int:
    """None gives the same landmarks every time."""
    return int(check_random_state(0 if random_state is None else random_state).randint(2**31 - 1))


def check_kernel(kernel: Kernel) -> Kernel:
    if kernel.name in ("precomputed", "callable"):
        raise ValueError(
            f"n_landmarks needs a kernel that marginfit computes, not a {kernel.name} one. "
            "Use a named kernel, such as 'rbf', or leave out n_landmarks."
        )
    if kernel.name == "poly" and kernel.coef0 < 0.0:
        raise ValueError(
            f"n_landmarks needs a positive semidefinite kernel, which coef0={kernel.coef0:g} does "
            "not give. Use coef0 >= 0."
        )
    return kernel


def draw_candidates(rows: Rows[DataBlock], n_landmarks: int, seed: int) -> Sample:
    """With each one's number, target and weight."""
    weights = rows.keep(attrgetter("row_weights"))
    return draw(rows, weights, candidates_for(n_landmarks), seed, _describe)


def _describe(block: DataBlock) -> tuple[Indices, Array, Floats]:
    matrix = matrix_of(block)
    return matrix.source.first_row + matrix.rows, block.targets, block.row_weights
