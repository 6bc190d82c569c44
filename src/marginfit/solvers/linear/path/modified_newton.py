"""Follows a path under an L1 part with one Hessian and its factor, for as long as they serve.

The Hessian covers a working set: the weights in use and those near to entering. Each point is
predicted by the quadratic model at the last one, and then corrected. The last correction is never
evaluated. The dual variables that the model predicts for it meet the optimality conditions
exactly, however old the Hessian is, so the gap is of second order in what the model misses.
"""

import math
from collections.abc import Sequence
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
from marginfit.solvers.linear.path.knots import PathSteps, are_even, lagrange_weights
from marginfit.solvers.linear.working_sets.active_set import ActiveSet

_MOST_STEPS, _MOST_HALVINGS = 25, 6
# A weight joins the set from this share of its threshold on, if there is a place for it.
_NEAR, _SPARE_PLACES = 0.6, 24
# The gap after a step is taken to be this share of the step's Newton decrement.
_LEFT_OVER = 0.3
# Whatever tol is, a step is corrected down to this gap. With a longer one, an old Hessian predicts
# dual variables outside their domain, and the certificate fails.
_LOOSEST = 1e-5
# A Hessian is rebuilt once its age has cost as many steps as a new one does. A step counts in full
# if its decrement is over the first share of the last one's, and the second is charged for each
# unit that the logarithm of the strength falls.
_SLOW, _AGEING = 0.03, 10.0
# Under a loose tol an old Hessian takes no more corrections, so it ages more slowly (spam).
_LOOSE_TOL, _LOOSE_AGEING = 1e-4, 4.0
# The set is chosen again if a correlation outside it is over this share of its threshold. More is
# allowed before a point's first step, since correlations fall with the strength.
_ENTERING, _ENTERING_AT_FIRST = 0.999, 1.15
_TALL = 4
# A sparse Hessian is charged up to this many steps, however few its weights (motor claims).
_SPARSE_PASSES = 3.0
_DAMPING = 1e-12


class _Point(NamedTuple):
    weights: Floats
    scores: Floats
    expansion: Expansion
    correlations: Floats
    penalty: float


class ModifiedNewton(PathSteps):
    def __init__(self, problem: LinearProblem) -> None:
        assert problem.penalty.separable is not None
        self._problem, (self._l1, self._bounds) = problem, problem.penalty.separable
        design, size = problem.design, len(self._l1)
        self._l2, self._nearness = problem.penalty.l2.ravel(), np.empty(size)
        self._pass_work = 2.0 * size / design.n_columns * design.matrix.n_entries
        self._largest_set = max(tuning.SMALLEST_PATH_HESSIAN, math.sqrt(self._pass_work / 8.0))
        # With all weights in the set, the Hessian of a quadratic loss spares every pass over X.
        is_tall = design.n_rows > _TALL * size and size <= self._largest_set
        self._is_exact = is_tall and problem.loss.is_quadratic
        self._set: Indices = np.empty(0, np.intp)
        self._is_outside, self._credit = np.ones(size, bool), 0.0
        self._history: list[tuple[float, _Point]] = []  # the last point evaluated at each knot
        self._solution: Floats = np.empty(0)

    def start_from(self, strength: float, weights: Floats) -> None:
        if not (weights is self._solution or np.array_equal(weights, self._solution)):
            fits = np.count_nonzero(weights) <= self._largest_set
            self._history = [(math.log(strength), self._evaluate(weights))] if fits else []

    def solve(self, strength: float, tol: float) -> tuple[Floats, DualOffer] | None:
        if not self._history:
            return None
        here, decrement, self._solution = self._history[-1][1], math.inf, np.empty(0)
        if not self._problem.loss.is_quadratic:
            ageing = _AGEING if tol < _LOOSE_TOL else _LOOSE_AGEING
            self._credit -= ageing * (self._history[-1][0] - math.log(strength))
        for count in range(_MOST_STEPS):
            checkpoint()
            if self._needs_hessian(here, strength, count) and not self._build(here, strength):
                return None
            own = here.weights.ravel()[self._set]
            descent = here.correlations.ravel()[self._set] - strength * self._own_l2 * own
            if count == 0 and not self._is_exact:
                descent += self._unmodelled_change(math.log(strength))
            if (step := self._active_set.minimise(descent, own, strength * self._own_l1)) is None:
                return None
            before, decrement = decrement, float(step @ self._hessian @ step)
            objective = here.expansion.value + strength * here.penalty
            if not objective > 0.0:
                return None
            if count and self._is_last(step, strength, decrement / objective, tol):
                self._history = [*self._history[-2:], (math.log(strength), here)]
                self.objective = objective
                self._solution = self._moved(here, step)
                offer = partial(_predicted_duals, here, self._curvature)
                return self._solution, None if self._is_exact else offer
            if (there := self._search(here, step, strength, objective)) is None and count:
                return None
            here = there or here
            self._credit -= 0.0 if count == 0 else 1.0 if decrement > _SLOW * before else 0.5
        return None

    def between(self, strengths: Floats, tol: float) -> list[Floats] | None:
        known = self._history if are_even([place for place, _ in self._history]) else []
        if not known or known[0][1].weights.ravel()[self._is_outside].any():
            known = self._history[-2:]
        places, matrix = [place for place, _ in known], self._active_set.matrix
        weights, at_zero = self._in_set([point for _, point in known])
        # The descent at zero weights, as the model at each knot has it.
        at_zero += weights @ matrix - np.exp(places)[:, None] * self._own_l2 * weights
        path = np.zeros((len(strengths), self._solution.size))
        own = self._solution.ravel()[self._set]
        descents = np.transpose(lagrange_weights(places, np.log(strengths))) @ at_zero
        cuts = np.outer(strengths, self._own_l1)
        for k in reversed(range(len(strengths))):
            step = self._active_set.minimise(descents[k] - matrix @ own, own, cuts[k])
            if step is None:
                return None
            path[k, self._set] = own = own + step
        return list(path.reshape(len(path), *self._solution.shape))

    def _is_last(self, step: Floats, strength: float, decrement: float, tol: float) -> bool:
        """Under pure L1, a tangent's gap is the share by which a correlation is too large."""
        if self._problem.loss.has_conjugate:
            return _LEFT_OVER * decrement <= min(tol, _LOOSEST)
        changes = _LEFT_OVER * abs(self._hessian @ step)
        is_over = (changes > tol * strength * self._own_l1) & (self._own_l1 > 0.0)
        return decrement <= tol and not (is_over & (self._own_l2 == 0.0)).any()

    def _evaluate(self, weights: Floats) -> _Point:
        problem, scores = self._problem, self._problem.design.matvec(weights)
        expansion = problem.loss.expand(scores)
        correlations = problem.design.rmatvec(expansion.duals)
        return _Point(weights, scores, expansion, correlations, problem.penalty.value(weights))

    def _needs_hessian(self, here: _Point, strength: float, count: int) -> bool:
        given = here.weights.ravel(), here.correlations.ravel(), self._l1, self._bounds
        worst = _nearness(strength, *given, self._is_outside, self._nearness)
        if count == 0 and len(self._set):  # a Hessian at the next point will serve longer
            return worst > _ENTERING_AT_FIRST
        return self._credit <= 0.0 or worst > _ENTERING

    def _build(self, here: _Point, strength: float) -> bool:
        """Choose the set and take its Hessian. The credit is its cost, counted in steps."""
        design, chosen = self._problem.design, self._choose_set()
        if not 0 < len(chosen) <= self._largest_set:
            return False
        if not (self._problem.loss.is_quadratic and np.array_equal(chosen, self._set)):
            rough = not self._problem.loss.is_quadratic and design.n_rows > _TALL * len(chosen)
            self._curvature = here.expansion.curvature
            self._hessian = self._curvature.hessian_of(design, chosen, rough=rough)
        self._set, self._own_l1, self._own_l2 = chosen, self._l1[chosen], self._l2[chosen]
        self._is_outside.fill(True)
        self._is_outside[chosen] = False
        diagonal = self._hessian.diagonal()
        damping = _DAMPING * np.where(diagonal > 0.0, diagonal, diagonal.max())
        bounds = None if self._bounds is None else self._bounds.take(chosen, axis=1)
        self._active_set = ActiveSet(self._hessian, strength * self._own_l2 + damping, bounds)
        work = self._pass_work * len(chosen) ** 2 / len(self._l1) / tuning.HESSIAN_SPEEDUP
        work = min(work, design.matrix.gram_work * len(chosen)) * (not self._is_exact)
        if design.local.is_sparse and not self._is_exact:  # it gains nothing from BLAS
            work = max(work, min(design.matrix.gram_work, _SPARSE_PASSES * self._pass_work))
        work += len(chosen) ** 3 / tuning.FACTOR_SPEEDUP + 2.0 * tuning.STEP_OVERHEAD
        self._credit = work / (self._pass_work * (not self._is_exact) + tuning.STEP_OVERHEAD)
        return True

    def _choose_set(self) -> Indices:
        nearness = self._nearness
        nearness[self._history[-1][1].weights.ravel() != 0.0] = np.inf  # for the points between
        most = _SPARE_PLACES + 3 * int(np.count_nonzero(nearness == np.inf)) // 2
        if self._is_exact or 2 * most > len(nearness):
            return np.arange(len(nearness))
        chosen = np.flatnonzero(nearness > _NEAR)
        return np.sort(np.argpartition(-nearness, most)[:most]) if len(chosen) > most else chosen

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
        weights.ravel()[self._set] += step
        return self._problem.penalty.clip(weights)

    def _modelled(self, here: _Point, step: Floats) -> _Point:
        """A quadratic loss after a step. Its scores and dual variables are not kept up."""
        image, weights = (self._hessian @ step).reshape(here.weights.shape), self._moved(here, step)
        value = here.expansion.value - float(step @ (here.correlations - image / 2.0).ravel())
        expansion = here.expansion._replace(value=max(value, 1e-300))
        penalty = self._problem.penalty.value(weights)
        return _Point(weights, here.scores, expansion, here.correlations - image, penalty)

    def _unmodelled_change(self, place: float) -> Floats | float:
        """The Hessian's errors over the last stretches of the path are extrapolated."""
        places, points = zip(*self._history, strict=True)
        while len(places) > 1 and not are_even([*places, place]):
            places, points = places[1:], points[1:]
        if len(places) < 2:
            return 0.0
        shares = lagrange_weights(places, place)
        shares[-1] -= 1.0
        weights, correlations = self._in_set(points)
        change: Floats = np.dot(shares, correlations) + np.dot(shares, weights) @ self._hessian
        return change

    def _in_set(self, points: Sequence[_Point]) -> tuple[Floats, Floats]:
        weights = np.array([point.weights.ravel()[self._set] for point in points])
        return weights, np.array([point.correlations.ravel()[self._set] for point in points])


def _predicted_duals(point: _Point, curvature: Curvature, scores: Floats) -> Floats:
    return point.expansion.duals - curvature.apply(scores - point.scores)


@compiled
def _nearness(
    strength: float, weights: Floats, correlations: Floats, l1: Floats, bounds: Floats | None,
    is_outside: Mask, found: Floats,
) -> float:  # fmt: skip
    """Each correlation over its threshold, or infinity in use. Return the largest outside."""
    worst = 0.0
    for j in range(found.size):
        lower, upper = interval(bounds, j)
        is_used = (weights[j] != 0.0) | ((l1[j] == 0.0) & (lower < 0.0) & (upper > 0.0))
        share = free_correlation(correlations[j], bounds, j) / (strength * l1[j] + 1e-300)
        found[j] = np.inf if is_used else min(share, 1e300)
        worst = max(worst, found[j] if is_outside[j] else 0.0)
    return worst
