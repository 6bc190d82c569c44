"""A least-squares path under L1, many points to a compiled call.

On small data a point takes less arithmetic than the Python around a solve. So the active-set
method is carried from point to point here, on a growing working set, whose Gram matrix is kept. A
scan of the other columns finds those that must join it.

Per unit of strength, a column's correlation moves no further than its norm times the distance that
the residuals travel. So a column far from its threshold can be left out of some scans.
"""

import math
import operator
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from marginfit.matrix.segments import add_segment, dot_segment
from marginfit.problem.linear.path import Stretch, certify_path
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.problem.penalties.norms import free_correlation
from marginfit.runtime.arrays import Array, Floats, Indices, Mask
from marginfit.runtime.jit import as_variable, compiled, loop_helper, spliced
from marginfit.runtime.threads import side_by_side
from marginfit.solvers import tuning
from marginfit.solvers.linear.path.base import PathSolver, SolveOne
from marginfit.solvers.linear.working_sets.active_set import pivot_to_optimum

_LARGEST_SET, _MOST_ADDED, _MOST_SCANS = 384, 8, 50
# These bound the memory of a batch of points, and the wait for Ctrl-C.
_ENTRIES_PER_BATCH, _POINTS_PER_BATCH = 2**18, 50
_ROUNDING = 1e-12


class ActiveSetPath(PathSolver):
    name = "active sets along the path"

    def accepts(self, problem: LinearProblem) -> bool:
        design, loss, groups = problem.design, problem.loss, problem.penalty.groups
        size = design.matrix.n_entries + design.n_rows + design.n_columns
        if not (problem.rows.in_memory and size <= tuning.COMPILED_PATH_ENTRIES and groups):
            return False
        is_l1 = groups.are_singletons and bool(groups.l1.any())
        return is_l1 and loss.is_quadratic and loss.has_diagonal_curvature

    def run(
        self,
        problem: LinearProblem,
        strengths: Floats,
        tol: float,
        weights: Floats,
        solve_one: SolveOne,
    ) -> Iterator[Solution | None]:
        """It ends early if the support grows too large, or no point is certified."""
        design, penalty, width = problem.design, problem.penalty, problem.design.n_columns
        assert penalty.groups is not None
        _, at_zero, curvature = problem.loss.expand(problem.zero_scores())
        roots, weights = np.sqrt(curvature.diagonal), weights.copy()
        values, positions, starts = design.scaled_columns(np.arange(width), roots)
        norms, size = np.sqrt(design.gram_diagonal(roots**2)), min(_LARGEST_SET, width)
        squares, lines = np.empty((2, size, size)), np.empty((6, size))
        by_row, lists = np.empty((3, design.n_rows)), np.empty((3, width), np.intp)
        l1, bounds, _ = penalty.groups
        own_bounds = None if bounds is None else np.empty((2, size))
        batch = min(max(_ENTRIES_PER_BATCH // max(design.n_rows, width), 1), _POINTS_PER_BATCH)

        def trace(strengths: Floats) -> Floats:
            # Each call starts from the support alone, which makes room in a set that was full.
            is_in_set = penalty.violations(weights, 0.0 * weights) == np.inf
            path = np.zeros((len(strengths), width))
            if len(strengths) == 0 or np.count_nonzero(is_in_set) > size:
                return path[:0]
            done = _trace(
                values, positions, starts, norms, at_zero / roots, l1, penalty.l2, bounds,
                strengths, path, weights, is_in_set, np.zeros((2, width)),
                squares, lines, own_bounds, by_row, lists,
            )  # fmt: skip
            return path[:done]

        def certified(strengths: Floats, path: Floats) -> list[Solution]:
            gradients = dict.fromkeys(range(len(path)))
            stretch = Stretch(strengths, np.arange(width), path, gradients)
            with np.errstate(all="ignore"):  # what overflows is not certified
                return certify_path(problem, stretch, tol, self.name)[0]

        path = trace(strengths[:batch])
        while len(path):
            # Certifying is mostly Python and tracing has none, so the two overlap well.
            done, strengths = strengths[: len(path)], strengths[len(path) :]
            jobs: list[Any] = [partial(certified, done, path), partial(trace, strengths[:batch])]
            solutions, path = side_by_side(operator.call, jobs)
            if not any(each.certificate.converged for each in solutions):
                return
            yield from (each if each.certificate.converged else None for each in solutions)


@loop_helper
def _extend_gram(
    values: Floats, positions: Array | None, starts: Indices,
    columns: Indices, last: int, gram: Floats, spread: Floats,
) -> None:  # fmt: skip
    """Fill in one column's products with those before it."""
    for i in range(spread.size):
        spread[i] = 0.0
    add_segment(values, positions, starts[columns[last]], starts[columns[last] + 1], 1.0, spread)
    for a in range(last):
        product = dot_segment(values, positions, starts[columns[a]], starts[columns[a] + 1], spread)
        gram[a, last] = gram[last, a] = product


@loop_helper
def _add_violators(
    correlations: Floats, l1: Floats, bounds: Floats | None, strength: float,
    scanned: Indices, n_scanned: int, is_in_set: Mask, columns: Indices, size: int, room: int,
) -> int:  # fmt: skip
    """Add the columns furthest over their thresholds. Return the new size, or −1."""
    for _ in range(_MOST_ADDED):
        newest, strongest = -1, 0.0
        for k in range(n_scanned):
            j = scanned[k]
            threshold = strength * l1[j] * (1.0 + _ROUNDING)
            violation = free_correlation(correlations[j], bounds, j) - threshold
            if violation > strongest and not is_in_set[j]:
                newest, strongest = j, violation
        if newest < 0:
            break
        if size == room:
            return -1
        columns[size], is_in_set[newest] = newest, True
        size += 1
    return size


@spliced
def _minimise_in_set(
    columns: Indices, size: int, correlations: Floats, l1: Floats, l2: Floats,
    bounds: Floats | None, strength: float, weights: Floats, squares: Floats, lines: Floats,
    own_bounds: Floats | None, order: Indices, count: int, norms: Floats,
) -> int:  # fmt: skip
    """Move the weights in the set to their optimum, and return the size of the factor."""
    matrix, factor = squares[0], squares[1]
    descent, own, step, cut = lines[0, :size], lines[1], lines[2, :size], lines[3]
    for a in range(size):
        j = columns[a]
        own[a], step[a], cut[a] = weights[j], 0.0, strength * l1[j]
        if bounds is not None and own_bounds is not None:
            own_bounds[0, a], own_bounds[1, a] = bounds[0, j], bounds[1, j]
        descent[a] = correlations[j] - strength * l2[j] * weights[j]
        matrix[a, a] = norms[j] ** 2 * (1.0 + 1e-14) + strength * l2[j]
        if l2[j] > 0.0:  # the diagonal has changed, so the factor is made again
            count = 0
    count = pivot_to_optimum(
        matrix, descent, own, step, cut, own_bounds, lines[4], factor, order, count, lines[5]
    )
    for a in range(size):
        weights[columns[a]] = own[a] + step[a]
    return count


@compiled
def _trace(
    values: Floats, positions: Array | None, starts: Indices, norms: Floats, targets: Floats,
    l1: Floats, l2: Floats, bounds: Floats | None, strengths: Floats,
    path: Floats,
    weights: Floats, is_in_set: Mask, by_column: Floats,
    squares: Floats, lines: Floats, own_bounds: Floats | None, by_row: Floats, lists: Indices,
) -> int:  # fmt: skip
    """Fill ``path`` from ``weights`` on, and return the number of points done."""
    correlations, next_scan, columns, scanned = by_column[0], by_column[1], lists[0], lists[1]
    residuals, before = by_row[0], by_row[1]
    size = n_in_gram = count = as_variable(0)
    point, scans, travelled = 0, -1, 0.0
    for j in range(weights.size):
        if is_in_set[j]:
            columns[size] = j
            size += 1
    while point < strengths.size:
        strength, moved, n_scanned = strengths[point], 0.0, 0
        for i in range(targets.size):
            residuals[i] = targets[i]
        for a in range(size):
            j = columns[a]
            if weights[j] != 0.0:
                add_segment(values, positions, starts[j], starts[j + 1], -weights[j], residuals)
        for i in range(targets.size):
            moved += (residuals[i] / strength - before[i]) ** 2
            before[i] = residuals[i] / strength
        travelled += math.sqrt(moved) if scans >= 0 else 0.0
        for j in range(weights.size):  # with no branch, which would often be mispredicted
            scanned[n_scanned] = j
            n_scanned += is_in_set[j] | (next_scan[j] <= travelled)
        n_near = as_variable(0)
        for k in range(n_scanned):
            j = scanned[k]
            correlations[j] = dot_segment(values, positions, starts[j], starts[j + 1], residuals)
            pull = free_correlation(correlations[j], bounds, j)
            next_scan[j] = travelled + (l1[j] - pull / strength) / norms[j]
            scanned[n_near] = j
            n_near += pull > strengths[min(point + 1, strengths.size - 1)] * l1[j]
        # Add this point's violators or, if it has none and so is done, those of the next.
        while True:
            had = size
            size = _add_violators(
                correlations, l1, bounds, strengths[point], scanned, n_near, is_in_set,
                columns, size, lines.shape[1],
            )  # fmt: skip
            if size < 0:
                return point
            if scans <= 0 or (size > had and scans < _MOST_SCANS):
                break
            for a in range(had):
                path[point, columns[a]] = weights[columns[a]]
            point, scans = point + 1, 0
            if point == strengths.size:
                return point
        for a in range(n_in_gram, size):
            _extend_gram(values, positions, starts, columns, a, squares[0], by_row[2])
        count = _minimise_in_set(
            columns, size, correlations, l1, l2, bounds, strengths[point], weights,
            squares, lines, own_bounds, lists[2], count, norms,
        )  # fmt: skip
        n_in_gram, scans = size, max(scans, 0) + 1
    return point
