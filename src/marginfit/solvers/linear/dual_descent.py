"""Dual coordinate descent, for a power of slacks under an L2 penalty on long rows.

Each visit maximises the dual over one row's variable (Hsieh et al., 2008). The intercept is a
proximal variable: a constant column during an epoch, re-centred after it, so it is not penalised.
A slow descent gains Nesterov's momentum from epoch to epoch, with restarts (O'Donoghue and Candès,
2015).
"""

import math

import numpy as np

from marginfit.matrix.segments import add_sparse, dot_sparse
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.slack import marginal, prox, shortfall, slack_at
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.jit import compiled
from marginfit.runtime.prefetch import prefetch
from marginfit.runtime.threads import checkpoint
from marginfit.solvers import tuning
from marginfit.solvers.base import Attempt, Robustness, Solver
from marginfit.solvers.linear import costs
from marginfit.solvers.watchdog import Watchdog

_INTERCEPT_SHARE = 0.1
_ENTRIES_PER_CALL = 3e7
# The epochs after which the gap should have fallen by a fifth; else Newton's method takes over.
# Under momentum it can stand still for 200 (LinearSVR at C = 10 on 20 Newsgroups).
_PATIENCE, _LAST_PATIENCE = 300, 1000
_EPOCHS_PER_STEP = 4
# Momentum starts after so many epochs (the hinge on 20 Newsgroups).
_PLAIN_EPOCHS = 12
# On dense rows (Fashion-MNIST and USPS): the passes that it takes, what one counts for against a
# Hessian, and how many times as many it may take before Newton's method goes on.
_FEWEST_PASSES, _PASSES_PER_ROOT, _SHARE_IF_SMOOTH, _SHARE_IF_KINKED = 5.0, 8.0, 1.2, 0.3
_VISIT_OVERHEAD, _DENSE_EPOCH_OVERHEAD, _MOST_OVERRUN = 100.0, 1e6, 3.0
_RUN = 4
_ROUNDING = 1e-13


class DualDescent(Solver[LinearProblem]):
    problem_type = LinearProblem
    name = "dual coordinate descent"
    robustness = Robustness.FIRST_ORDER

    def accepts(self, problem: LinearProblem) -> bool:
        matrix, slacks = problem.design.matrix.local, problem.loss.slacks
        if not (matrix and slacks and slacks.is_symmetric):
            return False
        if not (matrix.is_sparse or (matrix.stored_rows() and not slacks.is_quadratic)):
            return False
        l2 = problem.penalty.l2[: problem.design.n_features]
        return problem.penalty.is_smooth and l2.size > 0 and 0.0 < l2.min() == l2.max()

    def cost(self, problem: LinearProblem) -> float:
        if problem.design.local.is_sparse:
            return costs.iterations(problem, tuning.EPOCH_OVERHEAD)
        share = _SHARE_IF_SMOOTH if problem.loss.is_smooth else _SHARE_IF_KINKED
        design = problem.design
        epoch = design.matrix.n_entries + _VISIT_OVERHEAD * design.n_rows + _DENSE_EPOCH_OVERHEAD
        return share * _expected_passes(problem) * epoch

    def run(self, attempt: Attempt[LinearProblem]) -> None:
        bounds, budget, descent = attempt.bounds, attempt.budget, _Descent(attempt)
        watchdog, caution = Watchdog(_LAST_PATIENCE if attempt.is_last else _PATIENCE), 1.0
        problem, most_visits = attempt.problem, math.inf
        if not (problem.design.local.is_sparse or attempt.is_last):
            most_visits = _MOST_OVERRUN * _expected_passes(problem) * problem.design.n_rows
        while descent.epochs % _EPOCHS_PER_STEP or budget.allows_step():
            dual, gap = descent.epoch()
            budget.show(gap)
            watchdog.note(gap=gap)
            if gap * caution <= bounds.tol or descent.is_idle:
                primal = bounds.offer_primal(descent.weights)
                if bounds.primal.value - dual <= bounds.tol * bounds.primal.value:
                    bounds.offer_dual(descent.duals, descent.weights)
                if bounds.converged:
                    return
                caution = min(2.0 * caution, 4.0)
                descent.unshrink(primal.scores)
            if watchdog.has_stalled() or descent.visits > most_visits:
                break
        bounds.offer_primal(descent.weights)
        bounds.offer_dual(descent.duals, descent.weights)


def _expected_passes(problem: LinearProblem) -> float:
    """Over dense rows. They grow as the root of how far one row can move its own score."""
    design, loss = problem.design, problem.loss.slacks
    assert loss is not None
    square = float(design.matrix.squares.sum()) / design.n_rows / float(problem.penalty.l2[0])
    pull = float(loss.cost.mean() * loss.p * np.float64(loss.typical_slack) ** (loss.p - 2.0))
    return _FEWEST_PASSES + _PASSES_PER_ROOT * math.sqrt(min(abs(pull * square), 1e100))


class _Descent:
    """Keeps w = Xᵀβ/l2. Shrinking drops the rows that are more than ``margin`` from moving."""

    def __init__(self, attempt: Attempt[LinearProblem]) -> None:
        problem, design = attempt.problem, attempt.problem.design
        assert problem.loss.slacks is not None
        self._loss, self._l2 = problem.loss.slacks, float(problem.penalty.l2[0])
        rows = design.local.stored_rows()
        assert rows is not None
        self._rows, self._offsets = rows, design.matrix.offsets if rows.positions is None else None
        squares = _squares(rows.values, rows.starts, self._offsets, np.empty(design.n_rows))
        squares /= self._l2
        self._constant = _INTERCEPT_SHARE * float(squares.mean()) * design.intercept
        self._diagonal = np.maximum(squares + self._constant, 1e-100)
        self.duals, self.weights = self._loss.clip(attempt.duals), problem.zero_weights()
        self._coef, self._intercept = np.split(self.weights, [design.n_features])
        self._intercept[:] = attempt.weights[design.n_features :]
        if self.duals.any():
            self._coef += design.matrix.rmatvec(self.duals) / self._l2
        share = _ENTRIES_PER_CALL / max(design.matrix.n_entries, 1)
        self._batch, self._active = max(1, int(design.n_rows * share)), np.arange(design.n_rows)
        self._random, self._margin, self._last_gap = np.random.default_rng(0), math.inf, 0.0
        self.epochs, self.visits, self._since_restart, self._lagrangian = 0, 0, 0, -math.inf
        self._before = np.zeros(self.duals.shape), np.zeros(self._coef.shape)

    @property
    def is_idle(self) -> bool:
        return len(self._active) == 0

    def epoch(self) -> tuple[float, float]:
        """Visit each active row. Return the dual value, and an estimate of the relative gap."""
        loss, order = self._loss, _shuffle_in_runs(self._active, self._random)
        if self.epochs >= _PLAIN_EPOCHS:
            self._extrapolate()
        # The intercept, then this epoch's sums: the rows' gaps, and the largest move in a score.
        totals = np.array([self._intercept.sum() + self._constant * self.duals.sum(), 0.0, 0.0])
        self.visits += len(order)
        for first in range(0, len(order), self._batch):
            checkpoint()
            _visit(
                *self._rows, self._offsets, loss.lower, loss.upper, loss.cost, self._diagonal,
                loss.p, 1.0 / self._l2, self._constant, self._margin,
                order[first : first + self._batch], self.duals, self._coef, totals,
            )  # fmt: skip
        self._intercept[:], gap, self._margin = totals
        gap = abs(gap)  # a row outside its box counts negatively
        if order.min(initial=0) < 0:
            self._active = np.sort(order[order >= 0])
        dual = loss.dual_value(self.duals) - self._l2 * float(self._coef @ self._coef) / 2.0
        self._restart_if_falling(dual - float(self._intercept.sum() * self.duals.sum()))
        # The rows' gaps were met before their visits, so they lag by most of an epoch.
        expected = gap * min(gap / self._last_gap, 1.0) ** 0.75 if self._last_gap else gap
        self._last_gap, self.epochs = gap, self.epochs + 1
        return dual, expected / (dual + expected) if dual > 0.0 else 1.0

    def unshrink(self, scores: Floats) -> None:
        depth = np.minimum(scores - self._loss.lower, self._loss.upper - scores)
        is_moving = (self.duals != self._before[0]) & (self._since_restart > 0)
        self._active = np.flatnonzero((self.duals != 0.0) | (depth < self._margin) | is_moving)

    def _extrapolate(self) -> None:
        """A row that this takes out of its domain has just moved, so the next visit mends it."""
        momentum = self._since_restart / (self._since_restart + 3.0)
        self._since_restart += 1
        for now, before in zip((self.duals, self._coef), self._before, strict=True):
            change = momentum * (now - before)
            before[:] = now
            now += change

    def _restart_if_falling(self, lagrangian: float) -> None:
        if not lagrangian >= self._lagrangian - _ROUNDING * abs(lagrangian):
            self._since_restart = 0
        self._lagrangian = lagrangian


def _shuffle_in_runs(rows: Indices, random: np.random.Generator) -> Indices:
    """A random order that keeps a few neighbours together, as each jump in memory is slow."""
    rows = np.roll(rows, random.integers(_RUN))
    whole = len(rows) - len(rows) % _RUN
    runs = rows[:whole].reshape(-1, _RUN)
    runs[:] = runs[random.permutation(len(runs))]
    return rows


@compiled
def _squares(values: Array, starts: Array, offsets: Floats | None, out: Floats) -> Floats:
    for i in range(out.size):
        total, first = 0.0, starts[i]
        for k in range(first, starts[i + 1]):
            total += (values[k] - (0.0 if offsets is None else offsets[k - first])) ** 2
        out[i] = total
    return out


@compiled
def _visit(
    values: Array, positions: Array | None, starts: Array, offsets: Floats | None,
    lower: Floats, upper: Floats, cost: Floats, diagonal: Floats,
    p: float, inverse_l2: float, constant: float, margin: float,
    rows: Indices, duals: Floats, coef: Floats, totals: Floats,
) -> None:  # fmt: skip
    """Visit some rows. One that rests more than ``margin`` from moving is replaced by −1."""
    intercept, gap, largest = totals[0], totals[1], totals[2]
    for t in range(rows.size):
        i, ahead = rows[t], rows[min(t + 1, rows.size - 1)]
        far = rows[min(t + 2 * _RUN, rows.size - 1)]
        for per_row in (lower, upper, cost, diagonal, duals):
            prefetch(per_row, far)
        prefetch(values, starts[far])
        score, first = intercept, starts[i]
        if positions is not None:
            prefetch(positions, starts[far])
            score += dot_sparse(values, positions, starts[i], starts[i + 1], coef)
            for k in range(starts[ahead], starts[ahead + 1], np.uint64(8)):
                prefetch(values, k)
                prefetch(positions, k)
        if offsets is not None:
            for j in range(np.uint64(coef.size)):
                score += (values[first + j] - offsets[j]) * coef[j]
        old, depth = duals[i], min(score - lower[i], upper[i] - score)
        if old == 0.0 and depth >= 0.0:
            rows[t] = -1 if depth > margin else i
            continue
        slack = max(-depth, 0.0)
        gap += cost[i] * slack * marginal(slack, p)
        end = lower[i] if old > 0.0 else upper[i]
        if old != 0.0 and abs(end) < math.inf:  # momentum can give it the wrong sign
            gap -= old * (end - score)
            if p > 1.0:
                gap += (1.0 - 1.0 / p) * abs(old) * slack_at(abs(old) / (cost[i] * p), p)
        step, new = shortfall(score - diagonal[i] * old, lower[i], upper[i]), 0.0
        if step != 0.0:
            reach = diagonal[i] * cost[i] * p
            new = math.copysign(cost[i] * p * (prox(abs(step), reach, p)[1] / reach), step)
        if abs(new - old) > 1e-15 * abs(old):
            duals[i], factor = new, (new - old) * inverse_l2
            if positions is not None:
                add_sparse(values, positions, starts[i], starts[i + 1], factor, coef)
            if offsets is not None:
                for j in range(np.uint64(coef.size)):
                    coef[j] += (values[first + j] - offsets[j]) * factor
            intercept += constant * (new - old)
            largest = max(largest, diagonal[i] * abs(new - old))
        elif p == 1.0 and slack > margin:
            rows[t] = -1
    totals[0], totals[1], totals[2] = intercept, gap, largest
