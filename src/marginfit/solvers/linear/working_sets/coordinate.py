"""An inexact minimiser of a model with an L1 part, by coordinate descent on the columns.

It needs no Hessian, so it serves working sets too large for one. The order is shuffled at each
sweep: on columns that all correlate, as common words do, a fixed order is far slower.
"""

import math

import numpy as np

from marginfit.matrix.base import Segments
from marginfit.matrix.columns import matrix_of_columns
from marginfit.matrix.segments import add_segment, dot_segment, position
from marginfit.problem.penalties.norms import Groups
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled, helper
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.linear.model import Model, Step
from marginfit.solvers.linear.working_sets.active_set import ActiveSet

_SWEEPS_PER_FULL_SWEEP = 4
_VISIT_OVERHEAD = 16  # in entries
# A column is unsettled if it gains this many times the mean for each of its entries.
_UNSETTLED_GAIN = 3.0
# Work on such columns may take this share of a sweep.
_EXTRA_WORK, _MAX_EXTRA_VISITS = 0.3, 30
_SWEEPS_PER_BLOCK, _LARGEST_BLOCK = 16, 300


class _RowSweeps:
    """Sweeps for one score per row. The intercept follows each move, which centres the columns."""

    def __init__(self, model: Model, columns: Indices, groups: Groups) -> None:
        design, roots = model.design, np.sqrt(model.curvature.diagonal)
        self._features = columns[: len(columns) - design.intercept]
        self.segments = design.matrix.scaled_columns(self._features, roots)
        self._ridge, self._descent = model.ridge()[columns], model.descent()[columns]
        self._l1, self._bounds = groups.l1, groups.bounds
        self._weights = model.weights[columns]
        self._intercept_diagonal = roots @ roots + self._ridge[-1] if design.intercept else np.inf
        self._means, self._diagonal = np.zeros(len(columns)), self._ridge.copy()
        _measure(*self.segments, roots, self._intercept_diagonal, self._means, self._diagonal)
        self.step, self._image = np.zeros(len(columns)), np.zeros(design.n_rows)
        if design.intercept:
            self.step[-1] = self._descent[-1] / self._intercept_diagonal
        self.n_coordinates = len(self._features)

    def sweep(self, order: Indices, gains: Floats) -> float:
        terms = self._weights, self._descent, self._ridge, self._diagonal, self._l1, self._bounds
        state = gains, self.step, self._image
        return _sweep_rows(
            self.segments, *terms, self._means, self._intercept_diagonal, order, *state
        )

    def solve_block(self, block: Indices) -> None:
        """Minimise exactly over a few columns on which sweeps crawl, such as near duplicates."""
        part = matrix_of_columns([self.segments.take(block)], len(self._image))
        means, ridge = self._means[block], self._ridge[block]
        hessian = part.gram(np.ones(len(self._image)), ones=False, rough=False)
        hessian -= np.outer(means, means / self._intercept_diagonal)
        descent = self._descent[block] - ridge * self.step[block] - means * self.step[-1]
        descent -= part.rmatvec(self._image)
        bounds = None if self._bounds is None else self._bounds.take(block, axis=1)
        weights = self._weights[block] + self.step[block]
        move = ActiveSet(hessian, ridge, bounds).minimise(descent, weights, self._l1[block])
        if move is not None:
            self.step[block] += move
            zeroed = block[move == -weights]
            self.step[zeroed] = -self._weights[zeroed]
            self.step[-1] -= move @ means / self._intercept_diagonal
            self._image += part.matvec(move)


class _SoftmaxSweeps:
    """Sweeps for one score per class, with the exact coupling between classes."""

    def __init__(self, model: Model, columns: Indices, groups: Groups) -> None:
        assert model.curvature.as_covariance is not None
        cost, shares = model.curvature.as_covariance
        design, roots = model.design, np.sqrt(cost)
        self.segments = design.scaled_columns(columns, roots)
        self._ridge, self._descent = model.ridge()[columns], model.descent()[columns]
        self._l1, self._bounds = groups.l1, groups.bounds
        self._weights, self._shares = model.weights[columns], shares.T.copy()
        self._diagonal = self._ridge + design.gram_diagonal(model.curvature.diagonal)[columns]
        self.step, self._image = np.zeros_like(self._weights), np.zeros_like(self._shares)
        self._mean, self.n_coordinates = np.zeros(design.n_rows), self.step.size

    def sweep(self, order: Indices, gains: Floats) -> float:
        terms = self._weights, self._descent, self._ridge, self._diagonal, self._l1, self._bounds
        state = gains, self.step, self._image, self._mean
        return _sweep_softmax(self.segments, *terms, self._shares, order, *state)


def minimise_by_coordinates(model: Model, columns: Indices, max_sweeps: int) -> tuple[Step, int]:
    """The step in the columns listed, which include any intercept's; and the sweeps taken."""
    groups = model.penalty.take(columns).groups
    assert groups is not None
    kind = _RowSweeps if model.curvature.as_covariance is None else _SoftmaxSweeps
    sweeps: _RowSweeps | _SoftmaxSweeps = kind(model, columns, groups)
    weights, step = model.weights[columns].ravel(), sweeps.step.reshape(-1)
    lengths = np.diff(sweeps.segments.starts)
    lengths = np.repeat(lengths + _VISIT_OVERHEAD, sweeps.n_coordinates // max(len(lengths), 1))
    shuffler = np.random.default_rng(0)
    for count in range(1, max_sweeps + 1):
        checkpoint()
        if count % _SWEEPS_PER_FULL_SWEEP == 1:
            order = np.arange(len(lengths))
        else:
            order = (weights + step)[: len(lengths)].nonzero()[0]
        gains = np.zeros(len(lengths))
        violation = sweeps.sweep(shuffler.permutation(order), gains)
        gain, work = float(gains.sum()), float(lengths[order].sum())
        if count == 1:
            goal = model.accuracy**2 * gain
        if not gain > goal:
            break
        if count % _SWEEPS_PER_BLOCK == 0 and isinstance(sweeps, _RowSweeps):
            slowest = np.argsort(-gains / lengths)[:_LARGEST_BLOCK]
            slowest = slowest[np.cumsum(lengths[slowest]) <= _EXTRA_WORK * work]
            if len(slowest) > 1:
                sweeps.solve_block(np.sort(slowest))
        # Short columns that still move, such as near duplicates, get many cheap extra visits.
        unsettled = (gains * work > _UNSETTLED_GAIN * gain * lengths).nonzero()[0]
        visits = min(int(_EXTRA_WORK * work / max(lengths[unsettled].sum(), 1)), _MAX_EXTRA_VISITS)
        sweeps.sweep(np.tile(shuffler.permutation(unsettled), visits), gains)
    direction = np.zeros(model.weights.shape)
    direction[columns] = sweeps.step
    leftover = violation * float(groups.l1 @ np.abs(weights))
    return Step(sweeps.step, model.design.matvec(direction), leftover), count


@helper
def _coordinate_step(
    weight: float, step: float, descent: float, curvature: float,
    l1: float, bounds: Floats | None, j: int,
) -> float:  # fmt: skip
    """The best step for weight j. It is exactly −weight where that is to become zero."""
    target = (weight + step) * curvature + descent
    is_cut = abs(target) <= l1 and l1 > 0.0
    new = -weight if is_cut else step + (descent - math.copysign(l1, target)) / curvature
    if bounds is None:
        return new
    return float(min(max(new, bounds[0, j] - weight), bounds[1, j] - weight))


@compiled
def _measure(
    values: Floats,
    positions: Array | None,
    starts: Indices,
    roots: Floats,
    intercept_diagonal: float,
    means: Floats,
    diagonal: Floats,
) -> None:
    for j in range(starts.size - 1):
        square = 0.0
        for k in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            square += values[k] * values[k]
        if intercept_diagonal < np.inf:
            means[j] = dot_segment(values, positions, starts[j], starts[j + 1], roots)
        diagonal[j] += max(square - means[j] * means[j] / intercept_diagonal, 1e-13 * square)


@compiled
def _sweep_rows(
    segments: Segments,
    weights: Floats,
    descent: Floats,
    ridge: Floats,
    diagonal: Floats,
    l1: Floats,
    bounds: Floats | None,
    means: Floats,
    intercept_diagonal: float,
    order: Indices,
    gains: Floats,
    step: Floats,
    image: Floats,
) -> float:
    """Keep ``image`` = √D·X·step. Return the largest curvature · |move| / l1."""
    values, positions, starts = segments
    violation = 0.0
    for j in order:
        coupling = dot_segment(values, positions, starts[j], starts[j + 1], image)
        left = descent[j] - ridge[j] * step[j] - coupling - means[j] * step[-1]
        new = _coordinate_step(weights[j], step[j], left, diagonal[j], l1[j], bounds, j)
        move = new - step[j]
        if move != 0.0:
            add_segment(values, positions, starts[j], starts[j + 1], move, image)
            step[j] = new
            step[-1] -= move * means[j] / intercept_diagonal
            gains[j] = diagonal[j] * move * move
            violation = max(violation, diagonal[j] * abs(move) / l1[j] if l1[j] > 0.0 else 0.0)
    return violation


@compiled
def _sweep_softmax(
    segments: Segments,
    weights: Floats,
    descent: Floats,
    ridge: Floats,
    diagonal: Floats,
    l1: Floats,
    bounds: Floats | None,
    shares: Floats,
    order: Indices,
    gains: Floats,
    step: Floats,
    image: Floats,
    mean: Floats,
) -> float:
    """Keep ``image`` = √c·X·step for each class, and its ``mean`` under the probabilities."""
    values, positions, starts = segments
    violation = 0.0
    for coordinate in order:
        j, c = divmod(coordinate, len(shares))
        first, end = np.uint64(starts[j]), np.uint64(starts[j + 1])
        left = descent[j, c] - ridge[j, c] * step[j, c]
        curvature, cut = diagonal[j, c], l1[coordinate]
        for k in range(first, end):
            i = position(positions, first, k)
            left -= values[k] * shares[c, i] * (image[c, i] - mean[i])
        new = _coordinate_step(weights[j, c], step[j, c], left, curvature, cut, bounds, coordinate)
        move = new - step[j, c]
        if move != 0.0:
            for k in range(first, end):
                i = position(positions, first, k)
                image[c, i] += move * values[k]
                mean[i] += move * values[k] * shares[c, i]
            step[j, c] = new
            gains[coordinate] = curvature * move * move
            violation = max(violation, curvature * abs(move) / cut if cut > 0.0 else 0.0)
    return violation
