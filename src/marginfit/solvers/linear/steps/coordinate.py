"""An inexact minimiser of a model with an L1 part, by coordinate descent on the columns.

It needs no Hessian, so it serves working sets too large for one. The order is shuffled at each
sweep: on columns that all correlate, as common words do, a fixed order is far slower.
"""

from typing import NamedTuple

import numpy as np

from marginfit.matrix.base import Segments
from marginfit.matrix.segments import add_segment, dot_segment, position
from marginfit.problem.losses.curvature import SoftmaxCurvature
from marginfit.runtime.arrays import Array, Floats, Indices, Mask
from marginfit.runtime.jit import kernel
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.linear.steps.active_set import coordinate_step
from marginfit.solvers.linear.steps.model import Model

_SWEEPS_PER_FULL_SWEEP = 4
_VISIT_OVERHEAD = 16  # in entries
_RESTLESS = 3.0  # times the mean gain per entry
_EXTRA_WORK = 0.3  # of a sweep
_MAX_EXTRA_VISITS = 30


class Descent(NamedTuple):
    step: Floats
    violation: float  # the largest breach of stationarity in the last sweep, relative to l1
    sweeps: int


class _RowSweeps:
    """Sweeps for one score per row. The intercept follows each move, which centres the columns."""

    def __init__(self, model: Model, columns: Indices) -> None:
        design, roots = model.design, np.sqrt(model.curvature.diagonal)
        self._features = columns[: len(columns) - design.intercept]
        self.segments = design.local.scaled_columns(self._features, roots)
        self._ridge, self._descent = model.ridge()[columns], model.descent()[columns]
        self._l1, self._positive = model.penalty.l1[columns], model.penalty.positive[columns]
        self._weights = model.weights[columns]
        self._inertia = roots @ roots + self._ridge[-1] if design.intercept else np.inf
        self._means, self._bends = np.zeros(len(columns)), self._ridge.copy()
        _measure(*self.segments, roots, self._inertia, self._means, self._bends)
        self.step, self._image = np.zeros(len(columns)), np.zeros(design.n_rows)
        if design.intercept:
            self.step[-1] = self._descent[-1] / self._inertia
        self.n_coordinates = len(self._features)

    def sweep(self, order: Indices, gains: Floats) -> float:
        terms = self._weights, self._descent, self._ridge, self._bends, self._l1, self._positive
        state = gains, self.step, self._image
        return _sweep_rows(self.segments, *terms, self._means, self._inertia, order, *state)


class _SoftmaxSweeps:
    """Sweeps for one score per class, with the exact coupling between classes."""

    def __init__(self, model: Model, columns: Indices, curvature: SoftmaxCurvature) -> None:
        design, roots = model.design, np.sqrt(curvature.cost)
        segments = design.local.scaled_columns(columns[: len(columns) - design.intercept], roots)
        self.segments = segments.with_full(roots) if design.intercept else segments
        self._ridge, self._descent = model.ridge()[columns], model.descent()[columns]
        self._l1, self._positive = model.penalty.l1[columns], model.penalty.positive[columns]
        self._weights, self._shares = model.weights[columns], curvature.probabilities.T.copy()
        self._bends = self._ridge + design.gram_diagonal(curvature.diagonal)[columns]
        self.step, self._image = np.zeros_like(self._weights), np.zeros_like(self._shares)
        self._mean, self.n_coordinates = np.zeros(design.n_rows), self.step.size

    def sweep(self, order: Indices, gains: Floats) -> float:
        terms = self._weights, self._descent, self._ridge, self._bends, self._l1, self._positive
        state = gains, self.step, self._image, self._mean
        return _sweep_softmax(self.segments, *terms, self._shares, order, *state)


def minimise_by_coordinates(model: Model, columns: Indices, max_sweeps: int) -> Descent:
    """The step in the columns listed, which include the intercept's if there is one."""
    sweeps: _RowSweeps | _SoftmaxSweeps
    if isinstance(model.curvature, SoftmaxCurvature):
        sweeps = _SoftmaxSweeps(model, columns, model.curvature)
    else:
        sweeps = _RowSweeps(model, columns)
    weights, step = model.weights[columns].ravel(), sweeps.step.reshape(-1)
    lengths = np.diff(sweeps.segments.starts)
    lengths = np.repeat(lengths + _VISIT_OVERHEAD, sweeps.n_coordinates // max(len(lengths), 1))
    shuffler, goal, count = np.random.default_rng(0), 0.0, 0
    while True:
        checkpoint()
        if count % _SWEEPS_PER_FULL_SWEEP == 0:
            order = np.arange(len(lengths))
        else:
            order = (weights + step)[: len(lengths)].nonzero()[0]
        gains = np.zeros(len(lengths))
        violation = sweeps.sweep(shuffler.permutation(order), gains)
        gain, work = float(gains.sum()), float(lengths[order].sum())
        goal = goal if count else model.accuracy**2 * gain
        count += 1
        if not gain > goal or count >= max_sweeps:
            return Descent(sweeps.step, violation, count)
        # Short columns that still move, such as near twins, earn many more visits at little cost.
        restless = (gains * work > _RESTLESS * gain * lengths).nonzero()[0]
        visits = min(int(_EXTRA_WORK * work / max(lengths[restless].sum(), 1)), _MAX_EXTRA_VISITS)
        sweeps.sweep(np.tile(shuffler.permutation(restless), visits), gains)


@kernel
def _measure(
    values: Floats,
    positions: Array | None,
    starts: Indices,
    roots: Floats,
    inertia: float,
    means: Floats,
    bends: Floats,
) -> None:
    for j in range(starts.size - 1):
        square = 0.0
        for k in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            square += values[k] * values[k]
        if inertia < np.inf:
            means[j] = dot_segment(values, positions, starts[j], starts[j + 1], roots)
        bends[j] += max(square - means[j] * means[j] / inertia, 1e-13 * square)


@kernel
def _sweep_rows(
    segments: Segments,
    weights: Floats,
    descent: Floats,
    ridge: Floats,
    bends: Floats,
    l1: Floats,
    positive: Mask,
    means: Floats,
    inertia: float,
    order: Indices,
    gains: Floats,
    step: Floats,
    image: Floats,
) -> float:
    """Keep ``image`` = √D·X·step. Return the largest bend · |move| / l1."""
    values, positions, starts = segments
    violation = 0.0
    for j in order:
        resistance = dot_segment(values, positions, starts[j], starts[j + 1], image)
        left = descent[j] - ridge[j] * step[j] - resistance - means[j] * step[-1]
        new = coordinate_step(weights[j], step[j], left, bends[j], l1[j], positive[j])
        move = new - step[j]
        if move != 0.0:
            add_segment(values, positions, starts[j], starts[j + 1], move, image)
            step[j] = new
            step[-1] -= move * means[j] / inertia
            gains[j] = bends[j] * move * move
            violation = max(violation, bends[j] * abs(move) / l1[j] if l1[j] > 0.0 else 0.0)
    return violation


@kernel
def _sweep_softmax(
    segments: Segments,
    weights: Floats,
    descent: Floats,
    ridge: Floats,
    bends: Floats,
    l1: Floats,
    positive: Mask,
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
        left, bend, cut = descent[j, c] - ridge[j, c] * step[j, c], bends[j, c], l1[j, c]
        for k in range(first, end):
            i = position(positions, first, k)
            left -= values[k] * shares[c, i] * (image[c, i] - mean[i])
        new = coordinate_step(weights[j, c], step[j, c], left, bend, cut, positive[j, c])
        move = new - step[j, c]
        if move != 0.0:
            for k in range(first, end):
                i = position(positions, first, k)
                image[c, i] += move * values[k]
                mean[i] += move * values[k] * shares[c, i]
            step[j, c] = new
            gains[coordinate] = bend * move * move
            violation = max(violation, bend * abs(move) / cut if cut > 0.0 else 0.0)
    return violation
