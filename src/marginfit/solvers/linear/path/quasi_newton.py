"""Follows a path under an L1 part with one Hessian and its factor, for as long as they serve.

The Hessian covers the *members*: the weights in use and those near to entering. Each point is
predicted by the quadratic model at the last one, and then corrected. The last correction is never
evaluated. The dual variables that the model predicts for it meet the optimality conditions
exactly, however old the Hessian is, so the gap is of second order in what the model misses.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from marginfit.problem.linear.path import DualOffer
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.base import Expansion
from marginfit.problem.losses.curvature import Curvature
from marginfit.problem.penalties.base import free_correlation, interval
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.runtime.jit import compiled
from marginfit.runtime.threads import checkpoint
from marginfit.solvers import tuning
from marginfit.solvers.linear.steps.active_set import ActiveSet

_MOST_STEPS, _MOST_HALVINGS = 25, 6
# A weight is a member from this share of its threshold on, if there is a place for it.
_NEAR, _SPARE_PLACES = 0.6, 24
# The gap that a step leaves, as a share of its own decrement.
_LEFT_OVER = 0.3
# From further off, an old Hessian predicts dual variables outside their domain.
_LOOSEST = 1e-5
# A step that leaves more than this share of the decrement is charged to the Hessian's age.
_SLOW = 0.03
# Each point is charged this share of a step.
_AGEING = 0.4
_TALL = 4
_DAMPING = 1e-12


class _Point(NamedTuple):
    weights: Floats
    scores: Floats
    expansion: Expansion
    correlations: Floats
    penalty: float


class QuasiNewton:
    def __init__(self, problem: LinearProblem) -> None:
        assert problem.penalty.separable is not None
        self._problem, (self._l1, self._bounds) = problem, problem.penalty.separable
        design, size = problem.design, len(self._l1)
        self._l2, self._nearness = problem.penalty.l2.ravel(), np.empty(size)
        self._pass_work = 2.0 * size / design.n_columns * design.matrix.n_entries
        self._most_members = max(tuning.FEWEST_PATH_MEMBERS, math.sqrt(self._pass_work / 8.0))
        # With all weights as members, the Hessian of a quadratic loss spares every pass over X.
        is_tall = design.n_rows > _TALL * size and size <= self._most_members
        self._is_exact = is_tall and problem.loss.is_quadratic
        self._members: Indices = np.empty(0, np.intp)
        self._outsiders, self._credit = np.ones(size, bool), 0.0
        self._history: list[tuple[float, _Point]] = []  # the last point evaluated at two strengths
        self._solution: Floats = np.empty(0)

    def solve(self, strength: float, tol: float, start: Floats) -> tuple[Floats, DualOffer] | None:
        """None if too many weights are in use, or the steps fail."""
        if np.count_nonzero(start) > self._most_members:
            return None
        if not (start is self._solution or np.array_equal(start, self._solution)):
            self._history = [(strength, self._evaluate(start))]
        here, decrement = self._history[-1][1], math.inf
        for count in range(_MOST_STEPS):
            checkpoint()
            if self._needs_hessian(here, strength, count) and not self._build(here, strength):
                return None
            own = here.weights.ravel()[self._members]
            descent = here.correlations.ravel()[self._members] - strength * self._own_l2 * own
            if count == 0 and not self._is_exact:
                descent += self._unmodelled_change(strength)
            if (step := self._active_set.minimise(descent, own, strength * self._own_l1)) is None:
                return None
            before, decrement = decrement, float(step @ self._hessian @ step)
            objective = here.expansion.value + strength * here.penalty
            if count and self._gap_left(decrement / objective) <= min(tol, _LOOSEST):
                self._history = [self._history[-1], (strength, here)]
                self._credit -= 0.0 if self._problem.loss.is_quadratic else _AGEING
                self._solution = self._moved(here, step)
                offer = partial(_predicted_duals, here, self._curvature)
                return self._solution, None if self._is_exact else offer
            if (there := self._search(here, step, strength, objective)) is None and count:
                return None
            here = there or here
            self._credit -= 0.0 if count == 0 else 1.0 if decrement > _SLOW * before else 0.5
        return None

    def _gap_left(self, decrement: float) -> float:
        """A tangent's gap is of first order in the error of the weights."""
        has_conjugate = self._problem.loss.has_conjugate
        return _LEFT_OVER * (decrement if has_conjugate else math.sqrt(max(decrement, 0.0)))

    def _evaluate(self, weights: Floats) -> _Point:
        problem, scores = self._problem, self._problem.design.matvec(weights)
        expansion = problem.loss.expand(scores)
        correlations = problem.design.rmatvec(expansion.duals)
        return _Point(weights, scores, expansion, correlations, problem.penalty.value(weights))

    def _needs_hessian(self, here: _Point, strength: float, count: int) -> bool:
        """Before the first step, the correlations have yet to fall with the strength."""
        given = here.weights.ravel(), here.correlations.ravel(), self._l1, self._bounds
        worst = _nearness(strength, *given, self._outsiders, self._nearness)
        return self._credit <= 0.0 or worst > (0.999 if count else 1.15)

    def _build(self, here: _Point, strength: float) -> bool:
        """Choose the members and take their Hessian. The credit is its cost, in steps."""
        design, members = self._problem.design, self._choose_members()
        if not 0 < len(members) <= self._most_members:
            return False
        if not (self._problem.loss.is_quadratic and np.array_equal(members, self._members)):
            rough = not self._problem.loss.is_quadratic and design.n_rows > _TALL * len(members)
            self._curvature = here.expansion.curvature
            self._hessian = self._curvature.hessian_of(design, members, rough=rough)
        self._members, self._own_l1, self._own_l2 = members, self._l1[members], self._l2[members]
        self._outsiders.fill(True)
        self._outsiders[members] = False
        diagonal = self._hessian.diagonal()
        damping = _DAMPING * np.where(diagonal > 0.0, diagonal, diagonal.max())
        bounds = None if self._bounds is None else self._bounds.take(members, axis=1)
        self._active_set = ActiveSet(self._hessian, strength * self._own_l2 + damping, bounds)
        work = self._pass_work * len(members) ** 2 / len(self._l1) / tuning.HESSIAN_SPEEDUP
        work = min(work, design.matrix.gram_work * len(members)) * (not self._is_exact)
        work += len(members) ** 3 / tuning.FACTOR_SPEEDUP + 2.0 * tuning.STEP_OVERHEAD
        self._credit = work / (self._pass_work * (not self._is_exact) + tuning.STEP_OVERHEAD)
        return True

    def _choose_members(self) -> Indices:
        nearness = self._nearness
        most = _SPARE_PLACES + 3 * int(np.count_nonzero(nearness == np.inf)) // 2
        if self._is_exact or 2 * most > len(nearness):
            return np.arange(len(nearness))
        members = np.flatnonzero(nearness > _NEAR)
        return np.sort(np.argpartition(-nearness, most)[:most]) if len(members) > most else members

    def _search(self, here: _Point, step: Floats, strength: float, level: float) -> _Point | None:
        for _ in range(_MOST_HALVINGS):
            exact = self._is_exact
            there = self._modelled(here, step) if exact else self._evaluate(self._moved(here, step))
            if there.expansion.value + strength * there.penalty <= level * (1.0 + 1e-13):
                return there
            self._credit, step = 0.0, step / 2.0
        return None

    def _moved(self, here: _Point, step: Floats) -> Floats:
        weights = here.weights.copy()
        weights.ravel()[self._members] += step
        return self._problem.penalty.clip(weights)

    def _modelled(self, here: _Point, step: Floats) -> _Point:
        """A quadratic loss after a step. Its scores and dual variables are not kept up."""
        image, weights = (self._hessian @ step).reshape(here.weights.shape), self._moved(here, step)
        value = here.expansion.value - float(step @ (here.correlations - image / 2.0).ravel())
        expansion = here.expansion._replace(value=max(value, 1e-300))
        penalty = self._problem.penalty.value(weights)
        return _Point(weights, here.scores, expansion, here.correlations - image, penalty)

    def _unmodelled_change(self, strength: float) -> Floats | float:
        """The Hessian's error over the last stretch of the path is taken to repeat."""
        (first, before), (second, last) = self._history[0], self._history[-1]
        if not first > second:
            return 0.0
        change = (last.correlations - before.correlations).ravel()[self._members]
        change += self._hessian @ (last.weights - before.weights).ravel()[self._members]
        return change * min(math.log(strength / second) / math.log(second / first), 2.0)


def _predicted_duals(point: _Point, curvature: Curvature, scores: Floats) -> Floats:
    return point.expansion.duals - curvature.apply(scores - point.scores)


@compiled
def _nearness(
    strength: float, weights: Floats, correlations: Floats, l1: Floats, bounds: Floats | None,
    outsiders: Mask, found: Floats,
) -> float:  # fmt: skip
    """Each correlation over its threshold, or infinity in use. Return the outsiders' largest."""
    worst = 0.0
    for j in range(found.size):
        lower, upper = interval(bounds, j)
        is_used = (weights[j] != 0.0) | ((l1[j] == 0.0) & (lower < 0.0) & (upper > 0.0))
        share = free_correlation(correlations[j], bounds, j) / (strength * l1[j] + 1e-300)
        found[j] = np.inf if is_used else min(share, 1e300)
        worst = max(worst, found[j] if outsiders[j] else 0.0)
    return worst
