"""Follows a path under a sum of Euclidean norms, by extrapolation and block coordinate descent.

Each point is extrapolated from those before it, and then corrected on a quadratic model. As in
``modified_newton``, one Hessian of the *members* serves several points, and the last correction is
never evaluated. A point that is hard for descent is left to the solvers of single problems.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from marginfit.problem.linear.path import DualOffer
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.runtime.jit import compiled
from marginfit.runtime.threads import checkpoint
from marginfit.solvers import tuning
from marginfit.solvers.linear.path.knots import PathSteps, are_even, lagrange_weights
from marginfit.solvers.linear.working_sets.block_descent import BlockDescent

_MOST_STEPS, _MOST_SWEEPS, _WORK_PER_CALL = 8, 2000, 5e8
_MOST_MEMBERS, _MOST_FAILURES = 1500, 3
# A block is a member from this share of its threshold on, and must be one from the second.
_NEAR, _ENTERING = 0.85, 0.995
_SPARE_PLACES = 8
# The shares of tol that descent and the quadratic model may leave.
_DESCENT_SHARE, _MODEL_SHARE = 0.3, 1.0
# A Hessian serves until the strength has fallen to this share.
_REACH = 0.7
# From further off, an old Hessian predicts dual variables outside their domain.
_LOOSEST = 1e-4
_TALL = 4


class _Knot(NamedTuple):
    place: float  # the logarithm of the strength
    solution: Floats
    evaluated: Floats  # weights near it
    correlations: Floats  # at those


class GroupSteps(PathSteps):
    def __init__(self, problem: LinearProblem) -> None:
        assert problem.penalty.block_norms is not None
        self._problem, self._norms = problem, problem.penalty.block_norms
        design, loss = problem.design, problem.loss
        self._history: list[_Knot] = []
        self._is_member = np.zeros(len(self._norms.l1), bool)
        self._expiry, self._failures = math.inf, 0
        # With all blocks as members, the Hessian of a quadratic loss spares every pass over X.
        is_tall = design.n_columns <= min(design.n_rows / _TALL, tuning.NARROW)
        self._at_zero: tuple[float, Floats] | None = None
        if is_tall and loss.is_quadratic:
            value, duals, curvature = loss.expand(problem.zero_scores())
            if self._build(~self._is_member, curvature):
                self._at_zero = value, self._gather(design.rmatvec(duals))

    def start_from(self, strength: float, weights: Floats) -> None:
        if not (self._history and np.array_equal(weights, self._history[-1].solution)):
            design, loss = self._problem.design, self._problem.loss
            correlations = weights  # an exact model needs none
            if self._at_zero is None:
                correlations = design.rmatvec(loss.expand(design.matvec(weights)).duals)
            self._history = [_Knot(math.log(strength), weights, weights, correlations)]

    def solve(self, strength: float, tol: float) -> tuple[Floats, DualOffer] | None:
        if self._failures >= _MOST_FAILURES:
            return None
        weights = self._guess(math.log(strength))
        found = (self._exact if self._at_zero else self._corrected)(weights, strength, tol)
        self._failures = 0 if found else self._failures + 1
        if found is None:
            self._history = []
            return None
        self._history = [*self._history[-2:], found[0]]
        return weights, found[1]

    def between(self, strengths: Floats, tol: float) -> list[Floats] | None:
        known, hessian = self._history[-2:], self._descent.hessian
        places, path = [knot.place for knot in known], []
        at_zero = [
            self._gather(k.correlations) + self._gather(k.evaluated) @ hessian for k in known
        ]
        for strength in strengths.tolist():
            first, last = lagrange_weights(places, math.log(strength))
            weights = first * known[0].solution + last * known[1].solution
            model = self._at_zero[1] if self._at_zero else first * at_zero[0] + last * at_zero[1]
            correlations = model - self._gather(weights) @ hessian
            if self._descend(weights, correlations, strength, tol) is None:
                return None
            path.append(weights)
        return path

    def _guess(self, place: float) -> Floats:
        """By a parabola in the logarithm of the strength, unless that reaches too far."""
        places, points, _, _ = zip(*self._history, strict=True)
        if len(places) < 3 or not are_even([*places, place]):
            return self._history[-1].solution.copy()
        a, b, c = lagrange_weights(places, place)
        guess, labels, dots = np.empty(points[-1].shape), self._norms.labels, 0.0 * self._norms.l1
        first, second, last, out = (each.reshape(len(each), -1) for each in (*points, guess))
        _combine(a, b, c, first, second, last, out, labels, dots)
        return guess

    def _exact(self, weights: Floats, strength: float, tol: float) -> tuple[_Knot, None] | None:
        assert self._at_zero is not None
        value, at_zero = self._at_zero
        correlations = at_zero - self._gather(weights) @ self._descent.hessian
        if self._descend(weights, correlations, strength, tol) is None:
            return None
        value -= float(np.vdot(self._gather(weights), at_zero + correlations)) / 2.0
        self.objective = value + strength * self._problem.penalty.value(weights)
        return _Knot(math.log(strength), weights, weights, weights), None

    def _corrected(
        self, weights: Floats, strength: float, tol: float
    ) -> tuple[_Knot, DualOffer] | None:
        design, loss, before = self._problem.design, self._problem.loss, math.inf
        for count in range(_MOST_STEPS):
            checkpoint()
            scores = design.matvec(weights)
            value, duals, curvature = loss.expand(scores)
            correlations, nearness = design.rmatvec(duals), np.zeros((2, len(self._is_member)))
            lines = weights.reshape(len(weights), -1), correlations.reshape(len(weights), -1)
            worst, charge = _nearness(strength, *lines, *self._norms, self._is_member, nearness)
            is_old = strength < self._expiry or (count > 1 and not loss.is_quadratic)
            if is_old or not worst < _ENTERING:
                was_used = self._norms.of(self._history[-1].solution) > 0.0
                nearness[0, was_used] = np.inf  # for the points between
                if not self._build(_members(nearness[0]), curvature):
                    return None
                self._expiry = 0.0 if loss.is_quadratic else _REACH * strength
                before = math.inf if count < 3 else before
            knot = _Knot(math.log(strength), weights, weights.copy(), correlations)
            decrement = self._descend(weights, self._gather(correlations), strength, tol)
            if decrement is None or not decrement < before:
                return None
            share, before = decrement / np.float64(value + charge), decrement
            gap = share * (tol / min(tol, _LOOSEST)) if loss.has_conjugate else math.sqrt(share)
            if gap <= _MODEL_SHARE * tol:
                self.objective = value + charge
                return knot, partial(_predicted_duals, duals, scores, self._curvature)
        return None

    def _build(self, is_member: Mask, curvature: Curvature) -> bool:
        design, labels, l2 = self._problem.design, self._norms.labels, self._problem.penalty.l2
        self._shape = l2.shape if curvature.shared else (l2.size, 1)
        labels = labels.repeat(self._shape[0] // len(labels))
        entries = np.flatnonzero(is_member[labels])
        if not 0 < len(entries) <= _MOST_MEMBERS:
            return False
        hessian, labels = (
            (curvature.shared or curvature).hessian_of(design, entries),
            labels[entries],
        )
        if (labels[1:] < labels[:-1]).any():
            order = np.argsort(labels, kind="stable")
            entries, labels, hessian = entries[order], labels[order], hessian[np.ix_(order, order)]
        blocks = np.flatnonzero(is_member)
        starts = np.append(labels.searchsorted(blocks), len(labels))
        self._descent = BlockDescent(hessian, starts, self._shape[1])
        self._is_member, self._entries, self._curvature = is_member, entries, curvature
        self._l1, self._l2 = (
            self._norms.l1[blocks],
            l2.reshape(self._shape)[entries[starts[:-1]], 0],
        )
        return True

    def _gather(self, values: Floats) -> Floats:
        return np.ascontiguousarray(values.reshape(self._shape).take(self._entries, axis=0).T)

    def _descend(
        self, weights: Floats, correlations: Floats, strength: float, tol: float
    ) -> float | None:
        """Move the weights to the model's minimiser, and return the step's decrement."""
        own, first = self._gather(weights), correlations.copy()
        start, most = own.copy(), min(_MOST_SWEEPS, int(_WORK_PER_CALL / own.size / len(own.T)))
        l1, l2, goal = strength * self._l1, strength * self._l2, _DESCENT_SHARE * tol
        if not self._descent.minimise(own, correlations, l1, l2, goal, most):
            return None
        weights.reshape(self._shape)[self._entries] = own.T
        return abs(float(np.vdot(own - start, first - correlations)))


def _members(nearness: Floats) -> Mask:
    """The blocks in use and the nearest others, of which there is at least one."""
    most = _SPARE_PLACES + 3 * int(np.count_nonzero(nearness == np.inf)) // 2
    least = np.sort(nearness)[-most:][0]
    return nearness >= min(max(least, _NEAR), nearness.max())


def _predicted_duals(duals: Floats, before: Floats, curvature: Curvature, scores: Floats) -> Floats:
    return duals - curvature.apply(scores - before)


@compiled
def _combine(
    a: float, b: float, c: float, first: Floats, second: Floats, last: Floats, guess: Floats,
    labels: Indices, dots: Floats,
) -> None:  # fmt: skip
    """A block that would pass through zero stays there."""
    for j in range(labels.size):
        for k in range(guess.shape[1]):
            guess[j, k] = a * first[j, k] + b * second[j, k] + c * last[j, k]
            dots[labels[j]] += guess[j, k] * last[j, k]
    for j in range(labels.size):
        for k in range(guess.shape[1]):
            guess[j, k] = guess[j, k] if dots[labels[j]] > 0.0 else 0.0


@compiled
def _nearness(
    strength: float, weights: Floats, correlations: Floats, labels: Indices, l1: Floats,
    is_member: Mask, found: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Each block's correlation over its threshold, or infinity in use, in the first row.

    Return the largest that is no member's, and the sum of norms.
    """
    for j in range(labels.size):
        for k in range(weights.shape[1]):
            found[0, labels[j]] += correlations[j, k] ** 2
            found[1, labels[j]] += weights[j, k] ** 2
    worst = charge = 0.0
    for g in range(l1.size):
        is_used = (found[1, g] > 0.0) | (l1[g] == 0.0)
        found[0, g] = np.inf if is_used else math.sqrt(found[0, g]) / (strength * l1[g])
        worst = max(worst, 0.0 if is_member[g] else found[0, g])
        charge += strength * l1[g] * math.sqrt(found[1, g])
    return worst, charge
