"""Dual coordinate descent, for a power of slacks under an L2 or elastic-net penalty on long rows.

Each visit maximises the dual over one row's variable (Hsieh et al., 2008). The intercept is a
proximal variable: a constant column during an epoch, re-centred after it, so it is not penalised.
A slow descent gains Nesterov's momentum from epoch to epoch, with restarts (O'Donoghue and Candès,
2015).
"""

import math

import numpy as np

from marginfit.matrix.base import Matrix, Segments
from marginfit.matrix.columns import matrix_of_columns
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import checkpoint, count_threads
from marginfit.runtime.vectors import dot
from marginfit.solvers.base import Attempt
from marginfit.solvers.linear.dual_descent.block import best_duals_of
from marginfit.solvers.linear.dual_descent.loops import (
    RUN,
    DualProblem,
    extrapolate,
    row_squares,
    visit,
    visit_and_screen,
)

_INTERCEPT_SHARE = 0.1
_ENTRIES_PER_CALL = 3e7
# Momentum starts after so many epochs (the hinge on 20 Newsgroups).
_PLAIN_EPOCHS = 12
# So many rows are solved together after so many visits, but within these numbers of epochs. With
# those rows out of the way, the momentum of a longer run only overshoots (LinearSVR at C = 10).
_BLOCK, _VISITS_PER_BLOCK, _EPOCHS_PER_BLOCK, _LONGEST_WITH_BLOCKS = 200, 50_000, (4, 12), 40
_ROUNDING = 1e-13
# The least tol for rows that are rounded to float32 (the hinge on Fashion-MNIST).
_TIGHTEST_IN_FLOAT32 = 1e-7
# Other threads screen dense rows if at most this share has moved, in batches of about so many
# entries for each thread.
_MOST_MOVES_IF_SCREENED, _SCREENED_ENTRIES = 0.6, 200_000


class Descent:
    """Keeps Xᵀβ/l2, which an L1 part soft-thresholds to give w (Shalev-Shwartz and Zhang, 2016).

    Shrinking drops the rows that are more than ``margin`` from moving.
    """

    def __init__(self, attempt: Attempt[LinearProblem]) -> None:
        problem, design = attempt.problem, attempt.problem.design
        assert problem.loss.slacks is not None
        self._loss, self._l2 = problem.loss.slacks, float(problem.penalty.l2[0])
        rows, offsets = _rows_and_offsets(design.matrix, attempt.bounds.tol)
        self._rows, self._offsets = rows, offsets
        squares = row_squares(rows.values, rows.starts, self._offsets, np.empty(design.n_rows))
        squares /= self._l2
        self._constant = _INTERCEPT_SHARE * float(squares.mean()) * design.intercept
        diagonal, loss = np.maximum(squares + self._constant, 1e-100), self._loss
        self._problem = DualProblem(
            rows.values, rows.starts, loss.lower, loss.upper, loss.cost, diagonal,
            loss.p, 1.0 / self._l2, self._constant,
        )  # fmt: skip
        assert problem.penalty.groups is not None
        l1 = float(problem.penalty.groups.l1[0])
        self._threshold = l1 / self._l2 if l1 > 0.0 else None
        self.duals = self._loss.clip(attempt.duals)
        self._coef, self._intercept = np.split(problem.zero_weights(), [design.n_features])
        self._intercept[:] = attempt.weights[design.n_features :]
        if self.duals.any():
            self._coef += design.matrix.rmatvec(self.duals) / self._l2
        calls = max(design.matrix.n_entries, 1) / _ENTRIES_PER_CALL
        self._batch, self._share_moved = max(1, int(design.n_rows / calls)), 1.0
        self._is_active = np.ones(design.n_rows, bool)
        self._random, self._margin, self._last_gap = np.random.default_rng(0), math.inf, 0.0
        self.epochs, self.visits, self._since_restart, self._lagrangian = 0, 0, 0, -math.inf
        self._has_blocks = self._offsets is None and self._loss.p in (1.0, 2.0)
        self._period = int(np.clip(_VISITS_PER_BLOCK // design.n_rows, *_EPOCHS_PER_BLOCK))
        self._before = np.zeros(self.duals.shape), np.zeros(self._coef.shape)

    @property
    def is_idle(self) -> bool:
        return not self._is_active.any()

    @property
    def weights(self) -> Floats:
        return np.append(self._thresholded(self._coef), self._intercept)

    def epoch(self) -> tuple[float, float]:
        """Visit each active row. Return the dual value, and an estimate of the relative gap."""
        loss, order = self._loss, _shuffle_in_runs(np.flatnonzero(self._is_active), self._random)
        if self.epochs >= _PLAIN_EPOCHS:
            self._extrapolate()
        # The intercept; then this epoch's gaps, its largest move in a score, and its moves.
        totals = np.array([self._intercept.sum() + self._constant * self.duals.sum(), 0, 0, 0])
        self.visits += len(order)
        self._visit(order, totals)
        self._intercept[:], gap, self._margin, moves = totals
        self._share_moved = moves / max(len(order), 1)
        gap = abs(gap)  # a row outside its box counts negatively
        if self._has_blocks and self.epochs > _PLAIN_EPOCHS and not self.epochs % self._period:
            self._solve_block()
        coef = self._thresholded(self._coef)
        dual = loss.dual_value(self.duals) - self._l2 * dot(coef, coef) / 2.0
        self._restart_if_falling(dual - float(self._intercept.sum() * self.duals.sum()))
        # The rows' gaps were met before their visits, so they lag by most of an epoch.
        expected = gap * min(gap / self._last_gap, 1.0) ** 0.75 if self._last_gap else gap
        self._last_gap, self.epochs = gap, self.epochs + 1
        return dual, expected / (dual + expected) if dual > 0.0 else 1.0

    def unshrink(self, scores: Floats) -> None:
        depth = np.minimum(scores - self._loss.lower, self._loss.upper - scores)
        is_moving = (self.duals != self._before[0]) & (self._since_restart > 0)
        self._is_active = (self.duals != 0.0) | (depth < self._margin) | is_moving

    def _visit(self, order: Indices, totals: Floats) -> None:
        state, width = (self.duals, self._coef, totals, self._is_active), len(self._coef)
        parts = count_threads(len(order) * width, _SCREENED_ENTRIES)
        if self._offsets is None or parts == 1 or self._share_moved > _MOST_MOVES_IF_SCREENED:
            given = self._problem, self._rows.positions, self._offsets, self._threshold
            for first in range(0, len(order), self._batch):
                checkpoint()
                visit(*given, self._margin, order[first : first + self._batch], *state)
            return
        parts = min(parts, math.ceil(1.0 / max(self._share_moved, 0.1)))  # one makes every move
        rows, batch = order[:0], 1 + parts * _SCREENED_ENTRIES // width
        for first in range(0, len(order) + batch, batch):
            checkpoint()
            next_rows = order[first : first + batch]
            rests, counter = np.empty(len(next_rows), bool), np.zeros(1, np.intp)
            visit_and_screen(
                parts, self._problem, self._offsets, self._margin, rows, *state,
                self._coef.copy(), totals[0], next_rows, counter, rests,
            )  # fmt: skip
            rows = next_rows[~rests]

    def _extrapolate(self) -> None:
        """A row that this takes out of its domain has just moved, so the next visit mends it."""
        momentum = self._since_restart / (self._since_restart + 3.0)
        if not self._has_blocks or self._since_restart < _LONGEST_WITH_BLOCKS:
            self._since_restart += 1
        extrapolate(momentum, self.duals, self._before[0])
        extrapolate(momentum, self._coef, self._before[1])

    def _solve_block(self) -> None:
        """Near duplicates with different targets would drift apart for hundreds of epochs."""
        (duals_before, coef_before), size = self._before, min(_BLOCK, len(self.duals) - 1)
        rows = np.argpartition(-np.abs(self.duals - duals_before), size)[: size + 1]
        values, positions, starts = self._rows.take(rows)
        assert positions is not None
        used, places = np.unique(positions, return_inverse=True)
        part = matrix_of_columns([Segments(values, places, starts)], len(used))
        gram = part.gram(np.ones(len(used)), ones=False, rough=False) / self._l2 + self._constant
        scores = part.rmatvec(self._thresholded(self._coef[used])) + self._intercept.sum()
        old = self.duals[rows]
        new = best_duals_of(self._loss, rows, gram, scores, old)
        self._coef[used] += part.matvec(new - old) / self._l2
        self._intercept += self._constant * (new - old).sum()
        # These rows have arrived, so they keep no momentum.
        coef_before[used] += part.matvec(new - duals_before[rows]) / self._l2
        self.duals[rows] = duals_before[rows] = new

    def _thresholded(self, coef: Floats) -> Floats:
        most = self._threshold
        return coef if most is None else coef - np.clip(coef, -most, most)

    def _restart_if_falling(self, lagrangian: float) -> None:
        if not lagrangian >= self._lagrangian - _ROUNDING * abs(lagrangian):
            self._since_restart = 0
        self._lagrangian = lagrangian


def _rows_and_offsets(matrix: Matrix, tol: float) -> tuple[Segments, Floats | None]:
    """Dense rows come with what is still to be taken off them."""
    if tol >= _TIGHTEST_IN_FLOAT32 and (rounded := matrix.rows_in_float32()) is not None:
        return rounded, np.zeros(matrix.shape[1])
    rows = matrix.stored_rows()
    assert rows is not None
    return rows, matrix.offsets if rows.positions is None else None


def _shuffle_in_runs(rows: Indices, random: np.random.Generator) -> Indices:
    """A random order that keeps a few neighbours together."""
    shift = int(random.integers(RUN))
    count = max(len(rows) - shift, 0) // RUN
    runs = rows[shift : shift + RUN * count].reshape(count, RUN)
    shuffled = runs.take(random.permutation(count), axis=0).ravel()
    return np.concatenate([rows[:shift], shuffled, rows[shift + RUN * count :]])
