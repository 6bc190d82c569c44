"""An inexact minimiser of a model with an L1 part, by coordinate descent on the columns.

It needs no Hessian, so it serves working sets too large for one. Every few sweeps the iterates
are extrapolated (Bertrand and Massias, 2021).
"""

from typing import NamedTuple

import numpy as np

from marginfit.matrix.segments import add_segment, dot_segment
from marginfit.matrix.storage import Segments
from marginfit.problem.curvature import SoftmaxCurvature
from marginfit.runtime.arrays import Array, Floats, Indices, Mask
from marginfit.runtime.jit import kernel
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.steps.active_set import coordinate_step
from marginfit.solvers.steps.model import Model

_SWEEPS_PER_EXTRAPOLATION = 5


class Descent(NamedTuple):
    step: Floats
    violation: float  # the largest breach of stationarity in the last sweep, relative to l1
    reached: bool  # whether the model's accuracy was met


class _RowSweeps:
    """Sweeps for one score per row. The intercept follows each move, which centres the columns."""

    def __init__(self, model: Model, columns: Indices) -> None:
        design, roots = model.design, np.sqrt(model.curvature.diagonal)
        self._features = columns[: len(columns) - design.intercept]
        self._segments = design.storage.scaled_columns(self._features, roots)
        self._ridge, self._descent = model.ridge()[columns], model.descent()[columns]
        self._l1, self._positive = model.penalty.l1[columns], model.penalty.positive[columns]
        self._weights, self._intercept = model.weights[columns], design.intercept
        self._inertia = roots @ roots + self._ridge[-1] if design.intercept else np.inf
        self._means, self._bends = np.zeros(len(columns)), self._ridge.copy()
        _measure(*self._segments, roots, self._inertia, self._means, self._bends)
        step = np.zeros(len(columns))
        if design.intercept:
            step[-1] = self._descent[-1] / self._inertia
        # The step, then √D·X·step without the intercept. Both extrapolate linearly.
        self.state = np.concatenate([step, np.zeros(design.n_rows)])

    def sweep(self, *, support_only: bool) -> tuple[float, float]:
        size = len(self._weights)
        return _sweep_rows(
            *self._segments,
            self._weights,
            self._descent,
            self._ridge,
            self._bends,
            self._means,
            self._l1,
            self._positive,
            self._inertia,
            support_only,
            self.state[:size],
            self.state[size:],
        )

    def value(self, state: Floats) -> float:
        step, image = state[: len(self._weights)], state[len(self._weights) :]
        moved = self._weights + step
        if (self._positive & (moved < 0.0)).any():
            return np.inf
        value = image @ image / 2.0 + step @ (self._ridge * step / 2.0 - self._descent)
        if self._intercept:
            rows_only = self._inertia - self._ridge[-1]
            value += step[-1] * (self._means @ step + rows_only * step[-1] / 2.0)
        return float(value + self._l1 @ (np.abs(moved) - np.abs(self._weights)))


class _SoftmaxSweeps:
    """Sweeps for one score per class, with the exact coupling between classes."""

    def __init__(self, model: Model, columns: Indices, curvature: SoftmaxCurvature) -> None:
        design, roots = model.design, np.sqrt(curvature.cost)
        segments = design.storage.scaled_columns(columns[: len(columns) - design.intercept], roots)
        self._segments = _with_full_column(segments, roots) if design.intercept else segments
        self._ridge, self._descent = model.ridge()[columns], model.descent()[columns]
        self._l1, self._positive = model.penalty.l1[columns], model.penalty.positive[columns]
        self._weights, self._shares = model.weights[columns], curvature.probabilities.T.copy()
        self._bends = self._ridge + design.gram_diagonal(curvature.diagonal)[columns]
        # The step, then √c·X·step for each class, then its mean over the classes.
        self.state = np.zeros(self._weights.size + self._shares.size + design.n_rows)

    def sweep(self, *, support_only: bool) -> tuple[float, float]:
        terms = self._weights, self._descent, self._ridge, self._bends, self._l1, self._positive
        parts = self._parts(self.state)
        return _sweep_softmax(*self._segments, *terms, self._shares, support_only, *parts)

    def value(self, state: Floats) -> float:
        step, image, mean = self._parts(state)
        moved = self._weights + step
        if (self._positive & (moved < 0.0)).any():
            return np.inf
        value = np.vdot(self._shares, (image - mean) ** 2) / 2.0
        value += np.vdot(step, self._ridge * step / 2.0 - self._descent)
        return float(value + np.vdot(self._l1, np.abs(moved) - np.abs(self._weights)))

    def _parts(self, state: Floats) -> tuple[Floats, Floats, Floats]:
        step, image, mean = np.split(state, np.cumsum([self._weights.size, self._shares.size]))
        return step.reshape(self._weights.shape), image.reshape(self._shares.shape), mean


def minimise_by_coordinates(model: Model, columns: Indices, max_sweeps: int) -> Descent:
    """The step in the columns listed, which include the intercept's if there is one."""
    curvature = model.curvature
    sweeps: _RowSweeps | _SoftmaxSweeps
    if isinstance(curvature, SoftmaxCurvature):
        sweeps = _SoftmaxSweeps(model, columns, curvature)
    else:
        sweeps = _RowSweeps(model, columns)
    shape = (len(columns), *model.weights.shape[1:])
    size, goal = int(np.prod(shape)), 0.0
    history: list[Floats] = []
    for count in range(max_sweeps):
        checkpoint()
        moved, violation = sweeps.sweep(support_only=len(history) > 0)
        goal = goal if count else model.accuracy**2 * moved
        if moved <= goal:
            break
        history.append(sweeps.state.copy())
        if len(history) > _SWEEPS_PER_EXTRAPOLATION:
            guess = _extrapolate(np.array(history), size)
            if sweeps.value(guess) < sweeps.value(sweeps.state):
                sweeps.state = guess
            history = []
    else:
        moved, violation = sweeps.sweep(support_only=False)  # extrapolation blurs exact zeros
    return Descent(sweeps.state[:size].reshape(shape), violation, moved <= goal)


def _extrapolate(history: Floats, size: int) -> Floats:
    """The affine combination of the states whose steps' differences cancel best."""
    differences = np.diff(history[:, :size], axis=0)
    products = differences @ differences.T
    products[np.diag_indices_from(products)] += 1e-12 * products.trace() + 1e-300
    shares = np.linalg.solve(products, np.ones(len(products)))
    # As a correction to the last state, so that a weight which has not moved stays exactly put.
    guess: Floats = history[-1] + (shares[:-1] / shares.sum()) @ (history[1:-1] - history[-1])
    return guess


def _with_full_column(segments: Segments, column: Floats) -> Segments:
    values, positions, starts = segments
    end = starts[-1]
    if positions is not None:
        positions = np.concatenate([positions[:end], np.arange(len(column), dtype=positions.dtype)])
    return Segments(np.r_[values[:end], column], positions, np.r_[starts, end + len(column)])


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
    values: Floats,
    positions: Array | None,
    starts: Indices,
    weights: Floats,
    descent: Floats,
    ridge: Floats,
    bends: Floats,
    means: Floats,
    l1: Floats,
    positive: Mask,
    inertia: float,
    support_only: bool,
    step: Floats,
    image: Floats,
) -> tuple[float, float]:
    """Return Σ bend · move², and the largest bend · |move| / l1."""
    moved, violation = 0.0, 0.0
    for j in range(starts.size - 1):
        if support_only and step[j] == -weights[j]:
            continue
        resistance = dot_segment(values, positions, starts[j], starts[j + 1], image)
        left = descent[j] - ridge[j] * step[j] - resistance - means[j] * step[-1]
        new = coordinate_step(weights[j], step[j], left, bends[j], l1[j], positive[j])
        move = new - step[j]
        if move != 0.0:
            add_segment(values, positions, starts[j], starts[j + 1], move, image)
            step[j] = new
            step[-1] -= move * means[j] / inertia
            moved += bends[j] * move * move
            violation = max(violation, bends[j] * abs(move) / l1[j] if l1[j] > 0.0 else 0.0)
    return moved, violation


@kernel
def _sweep_softmax(
    values: Floats,
    positions: Array | None,
    starts: Indices,
    weights: Floats,
    descent: Floats,
    ridge: Floats,
    bends: Floats,
    l1: Floats,
    positive: Mask,
    shares: Floats,
    support_only: bool,
    step: Floats,
    image: Floats,
    mean: Floats,
) -> tuple[float, float]:
    moved, violation = 0.0, 0.0
    for c in range(shares.shape[0]):
        for j in range(starts.size - 1):
            if support_only and step[j, c] == -weights[j, c]:
                continue
            first, end = np.uint64(starts[j]), np.uint64(starts[j + 1])
            left, bend, cut = descent[j, c] - ridge[j, c] * step[j, c], bends[j, c], l1[j, c]
            for k in range(first, end):
                i = k - first if positions is None else positions[k]
                left -= values[k] * shares[c, i] * (image[c, i] - mean[i])
            new = coordinate_step(weights[j, c], step[j, c], left, bend, cut, positive[j, c])
            move = new - step[j, c]
            if move != 0.0:
                for k in range(first, end):
                    i = k - first if positions is None else positions[k]
                    image[c, i] += move * values[k]
                    mean[i] += move * values[k] * shares[c, i]
                step[j, c] = new
                moved += bend * move * move
                violation = max(violation, bend * abs(move) / cut if cut > 0.0 else 0.0)
    return moved, violation
