"""Checked data for a kernel machine, and what one solve on it leaves for the next."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from marginfit.estimators.inputs import store
from marginfit.estimators.kernel.inputs import call_kernel, count_rows, state_kernel
from marginfit.estimators.parameters import check_positive
from marginfit.matrix.gram.base import Gram, sparse_apply
from marginfit.matrix.gram.matrix import KernelMatrix
from marginfit.problem.kernel.equalities import Equalities, ZeroSum
from marginfit.problem.kernel.functions import Kernel
from marginfit.problem.kernel.problem import KernelProblem, KernelSolution
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.threads import side_by_side
from marginfit.solvers.budget import Budget
from marginfit.solvers.kernel.explicit import solve_linear_kernel
from marginfit.solvers.kernel.solve import WarmStart, solve_kernel
from marginfit.solvers.linear.solve import Start

Result = TypeVar("Result")

_MEGABYTE = 2**20
# On fewer rows a solve is mostly Python, and threads would only queue for the GIL.
_WORTH_THREADS = 400
_SAMPLED_ROWS = 256


class Part(NamedTuple):
    """One problem of a fit: the loss on some of the task's rows.

    On Dask, ``on_block`` states the same problem on any block, from its targets and weights.
    """

    rows: Indices
    loss: PowerLoss
    origin: float = 0.0  # what was taken off the targets
    equalities: Equalities = ZeroSum()
    on_block: Any = None


@dataclass
class KernelTask:
    """The task's rows are those of X that have weight, which ``kept`` lists.

    ``targets`` holds numbers, or positions in ``classes_``. A linear kernel has no ``matrix``,
    unless the linear solvers cannot take its problems.
    """

    X: Any
    kept: Indices
    targets: Array
    sample_weights: Floats
    row_weights: Floats
    kernel: Kernel
    matrix: KernelMatrix | None
    memory: float
    is_for_path: bool = False
    last: tuple[float, list[KernelSolution]] | None = None  # C, and what was found with it

    @classmethod
    def of(
        cls, estimator: Any, X: Any, targets: Array, sample_weights: Floats, row_weights: Floats
    ) -> KernelTask:
        """``row_weights`` are the sample weights times the class weights."""
        memory, kept = check_cache_size(estimator.cache_size), np.flatnonzero(row_weights)
        kernel = state_kernel(estimator, X, sample_weights * (row_weights > 0.0))
        if kernel.name == "linear" and estimator._solves_on_features:
            matrix = None
        elif kernel.name in ("precomputed", "callable"):
            given = X if kernel.name == "precomputed" else call_kernel(estimator.kernel, X, X)
            matrix = KernelMatrix.given(given if row_weights.all() else given[np.ix_(kept, kept)])
        else:
            if targets.dtype.kind == "i":  # a class's kernel values are then read in one piece
                kept = kept[np.argsort(targets[kept], kind="stable")]
            matrix = _computed(kernel).matrix(X[kept])
        weights = sample_weights[kept], row_weights[kept]
        return cls(X, kept, targets[kept], *weights, kernel, matrix, memory)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the user's X, which for a callable kernel may be a plain list."""
        return tuple(getattr(self.X, "shape", (count_rows(self.X),)))

    @property
    def mean_weight(self) -> float:
        return float(self.row_weights.mean())

    @property
    def computed_kernel(self) -> Kernel:
        return _computed(self.kernel)

    def starts(self, C: float) -> list[WarmStart] | None:
        """The last solve's models, as starts for this C."""
        if self.last is None:
            return None
        before, solutions = self.last
        return [self.start_from(each, C / before) for each in solutions]

    def start_from(self, last: KernelSolution, growth: float) -> WarmStart:
        return WarmStart(last.duals, last.intercepts, last.coef, growth, last.scores)

    def solve_all(
        self,
        parts: Sequence[Part],
        tol: float,
        budgets: Sequence[Budget],
        starts: Sequence[WarmStart] | None,
    ) -> list[KernelSolution]:
        """Several problems run side by side, on one store of kernel values if that fits."""
        if self.matrix is not None:
            if self.is_for_path and len(parts) == 1:
                self.matrix = self.matrix.kept_for_path(self.memory)
            else:
                self.matrix = self.matrix.kept_whole(self.memory, reused=len(parts) > 1)

        def solve_one(index: int) -> KernelSolution:
            start = starts[index] if starts else None
            solution = self.solve(parts[index], tol, budgets[index], start)
            budgets[index].show(solution.certificate.relative_gap)
            return solution

        return self.for_each(parts, solve_one)

    def for_each(self, parts: Sequence[Part], job: Callable[[int], Result]) -> list[Result]:
        """``job(index)`` for each part."""
        if max(len(part.rows) for part in parts) < _WORTH_THREADS:
            return [job(index) for index in range(len(parts))]
        return side_by_side(job, range(len(parts)))

    def solve(
        self, part: Part, tol: float, budget: Budget, start: WarmStart | None
    ) -> KernelSolution:
        if self.matrix is None:
            old = None
            if start is not None and start.coef is not None:
                old = Start(start.coef, np.asarray(start.intercepts[0]), start.duals * start.growth)
            features = store(self._features(part.rows), centre=True)
            return solve_linear_kernel(features, part.loss, part.origin, tol, budget, old)
        problem = KernelProblem(self.matrix, part.rows, part.loss, part.origin, part.equalities)
        solution = solve_kernel(problem, tol, budget, start)
        if self.kernel.name == "linear":
            return replace(solution, coef=solution.duals @ self._features(part.rows))
        return solution

    def scores(self, solution: KernelSolution, fitted: Indices, rows: Indices) -> Floats:
        """The decision values on some rows, of a model that was fitted on others."""
        if self.matrix is None:
            scores: Floats = self._features(rows) @ solution.coef
        else:
            scores = sparse_apply(self.matrix.fast, fitted, solution.duals, rows)
        return scores + float(solution.intercepts.mean())

    def feature_variance(self) -> float:
        """The rows' mean squared distance from their centre in feature space, from a sample."""
        rows = self._sampled_rows()
        if self.matrix is None:
            return float(store(self._features(rows), centre=True).squares.sum()) / len(rows)
        return variance_in(self.matrix.exact, rows)

    def _sampled_rows(self) -> Indices:
        return np.arange(0, len(self.kept), 1 + len(self.kept) // _SAMPLED_ROWS)

    def _features(self, rows: Indices) -> Any:
        places = self.kept[rows]
        return self.X if np.array_equal(places, np.arange(self.X.shape[0])) else self.X[places]


def check_cache_size(megabytes: Any) -> float:
    """In bytes."""
    return check_positive("cache_size", megabytes, "Give it in megabytes.") * _MEGABYTE


def variance_in(gram: Gram, rows: Indices) -> float:
    block = gram.block(rows, rows)
    return float(block.diagonal().mean() - block.mean())


def _computed(kernel: Kernel) -> Kernel:
    """Tiles compute a linear kernel as a polynomial of degree 1."""
    return replace(kernel, name="poly") if kernel.name == "linear" else kernel
