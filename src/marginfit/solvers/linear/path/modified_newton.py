"""Follows a path under a sum of norms with one Hessian, for as long as it serves.

The Hessian covers a working set: the groups in use and those near to entering. Each point is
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
from marginfit.problem.penalties.norms import Groups
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.runtime.threads import checkpoint
from marginfit.solvers import tuning
from marginfit.solvers.linear.path.knots import are_even, lagrange_weights
from marginfit.solvers.linear.working_sets.subproblem import subproblem

_MOST_STEPS, _MOST_HALVINGS = 25, 6
# A group joins the set from this share of its threshold on, if there is a place for it.
_NEAR, _SPARE_WEIGHTS = 0.6, 24
# The set is chosen again if a correlation outside it is over this share of its threshold. More is
# allowed before a point's first step, since correlations fall with the strength.
_ENTERING, _ENTERING_AT_FIRST = 0.999, 1.15
# The gap after a step is taken to be this share of the step's Newton decrement.
_GAP_PER_DECREMENT = 0.3
# The share of tol that an inexact step may leave.
_STEP_ACCURACY = 0.3
# Whatever tol is, a step is corrected down to this gap. With a longer one, an old Hessian predicts
# dual variables outside their domain, and the certificate fails.
_LOOSEST_GAP = 1e-5
# A Hessian is rebuilt once its age has cost as many steps as a new one does. A correction counts as
# one such step if its decrement is over this share of the last one's, and otherwise as half.
_SLOW_CONVERGENCE = 0.03
# So many more count for each unit that the logarithm of the strength falls. They are fewer under a
# loose tol, where an old Hessian takes no more corrections (spam).
_STEPS_PER_FALL, _STEPS_PER_FALL_IF_LOOSE, _LOOSE_TOL = 10.0, 4.0, 1e-4
# A sparse Hessian costs up to this many steps, however few its weights (motor claims).
_SPARSE_HESSIAN_STEPS = 3.0
_DAMPING = 1e-12


class _Point(NamedTuple):
    weights: Floats
    scores: Floats
    expansion: Expansion
    correlations: Floats
    penalty: float


class ModifiedNewton:
    """Goes from knot to knot. ``objective`` is about that of the last one."""

    def __init__(self, problem: LinearProblem, groups: Groups) -> None:
        design, l2 = problem.design, problem.penalty.l2
        self._problem, self._groups = problem, groups
        # Scores with the same curvature share one Hessian, whose side is then that of the columns.
        self._shape: tuple[int, ...] = (l2.size,)
        may_share = l2.ndim == 2 and not groups.are_singletons
        if may_share and problem.loss.expand(problem.zero_scores()).curvature.shared:
            self._shape = l2.shape
        self._pass_work: float = 2.0 * l2[0].size * design.matrix.n_entries
        self._largest_set = max(tuning.PATH_HESSIAN_SIDE, math.sqrt(self._pass_work / 8.0))
        if not groups.are_singletons:
            self._largest_set = max(self._largest_set, tuning.GROUP_PATH_HESSIAN_SIDE)
        # With all weights in the set, the Hessian of a quadratic loss spares every pass over X.
        is_tall = design.n_rows > tuning.TALL * self._shape[0]
        self._is_exact = (
            problem.loss.is_quadratic and is_tall and self._shape[0] <= self._largest_set
        )
        self._set: Indices = np.empty(0, np.intp)
        self._outside: Indices = np.arange(len(groups.l1))  # the groups that are not in the set
        self._steps_left = 0.0  # before the Hessian is rebuilt
        self._history: list[tuple[float, _Point]] = []  # the last point evaluated at each knot
        self._solution: Floats = np.empty(0)

    def start_from(self, strength: float, weights: Floats) -> None:
        """The solution at some strength. Nothing changes if it is the last one returned."""
        if not (weights is self._solution or np.array_equal(weights, self._solution)):
            fits = np.count_nonzero(weights) * self._shape[0] <= self._largest_set * weights.size
            self._history = [(math.log(strength), self._evaluate(weights))] if fits else []

    def solve(self, strength: float, tol: float) -> tuple[Floats, DualOffer] | None:
        """The next knot; or None if too many weights are in use, or the steps fail."""
        if not self._history:
            return None
        (last_place, here), place = self._history[-1], math.log(strength)
        decrement, self._solution = math.inf, np.empty(0)
        if not self._problem.loss.is_quadratic:
            ageing = _STEPS_PER_FALL if tol < _LOOSE_TOL else _STEPS_PER_FALL_IF_LOOSE
            self._steps_left -= ageing * (last_place - place)
        for count in range(_MOST_STEPS):
            checkpoint()
            is_correction = count > 0
            if not self._renew_hessian(here, strength, is_correction=is_correction):
                return None
            own = self._in_set(here.weights)
            descent = self._in_set(here.correlations) - strength * self._l2 * own
            if not (is_correction or self._is_exact):
                descent += self._unmodelled_change(place)
            step = self._subproblem.minimise(
                descent, own, strength * self._l1, _STEP_ACCURACY * tol
            )
            self.objective = here.expansion.value + strength * here.penalty
            if step is None or not self.objective > 0.0:
                return None
            before, decrement = decrement, float(np.vdot(step, step @ self._hessian))
            if is_correction and self._is_last(step, strength, decrement / self.objective, tol):
                self._history = [*self._history[-2:], (place, here)]
                self._solution = self._moved(here, step)
                offer = None if self._is_exact else partial(_predicted_duals, here, self._curvature)
                return self._solution, offer
            if (there := self._search(here, step, strength)) is None and is_correction:
                return None
            here = there or here
            if is_correction:
                self._steps_left -= 1.0 if decrement > _SLOW_CONVERGENCE * before else 0.5
        return None

    def between(self, strengths: Floats, tol: float) -> list[Floats] | None:
        """Points between the last two knots, from a quadratic model that is fitted to them."""
        known, matrix = self._history, self._subproblem.matrix
        has_left_set = self._groups.norms(known[0][1].weights)[self._outside].any()
        if has_left_set or not are_even([place for place, _ in known]):
            known = known[-2:]
        at_zero = []  # the descent at zero weights, as the model at each knot has it
        for place, point in known:
            own = self._in_set(point.weights)
            descent = self._in_set(point.correlations) - math.exp(place) * self._l2 * own
            at_zero.append((descent + own @ matrix).ravel())
        shares = np.transpose(lagrange_weights([place for place, _ in known], np.log(strengths)))
        own, path = self._in_set(self._solution), np.zeros((len(strengths), *self._shape))
        descents = (shares @ at_zero).reshape(-1, *own.shape)
        for k in reversed(range(len(strengths))):
            descent, l1 = descents[k] - own @ matrix, strengths[k] * self._l1
            if (step := self._subproblem.minimise(descent, own, l1, _STEP_ACCURACY * tol)) is None:
                return None
            own = own + step
            path[k, self._set] = own.T
        return list(path.reshape(len(path), *self._solution.shape))

    def _is_last(self, step: Floats, strength: float, decrement: float, tol: float) -> bool:
        """With no L2 part, a tangent's gap is the share by which a correlation is too large."""
        if self._problem.loss.has_conjugate:
            return _GAP_PER_DECREMENT * decrement <= min(tol, _LOOSEST_GAP)
        changes = np.where(self._l2 == 0.0, step @ self._hessian, 0.0)
        is_over = _GAP_PER_DECREMENT * self._own_groups.norms(changes.T) > tol * strength * self._l1
        return decrement <= tol and not is_over[self._l1 > 0.0].any()

    def _renew_hessian(self, here: _Point, strength: float, *, is_correction: bool) -> bool:
        """If it is old, or a group outside the set is entering. False if the set is too large."""
        ratios = self._groups.ratios(here.weights, here.correlations, strength)
        worst = ratios[self._outside].max(initial=0.0)
        if is_correction or len(self._set) == 0:
            is_due = self._steps_left <= 0.0 or worst > _ENTERING
        else:  # a Hessian at the next point will serve longer
            is_due = worst > _ENTERING_AT_FIRST
        return not is_due or self._build(here, strength, self._choose(ratios))

    def _choose(self, ratios: Floats) -> Mask:
        # The last knot's groups stay, for the points between.
        ratios[self._groups.norms(self._history[-1][1].weights) > 0.0] = np.inf
        spare = math.ceil(_SPARE_WEIGHTS * len(ratios) / self._shape[0])
        most = spare + 3 * int(np.count_nonzero(ratios == np.inf)) // 2
        if self._is_exact or 2 * most > len(ratios):
            return np.ones(len(ratios), bool)
        least = np.partition(ratios, -most)[-most]
        return np.asarray(ratios >= max(least, _NEAR))

    def _build(self, here: _Point, strength: float, is_chosen: Mask) -> bool:
        design, loss = self._problem.design, self._problem.loss
        entries, groups = self._groups.subset(is_chosen, self._shape[0] // design.n_columns)
        if not 0 < len(entries) <= self._largest_set:
            return False
        if not (loss.is_quadratic and np.array_equal(entries, self._set)):
            self._curvature = here.expansion.curvature
            curvature = (len(self._shape) == 2 and self._curvature.shared) or self._curvature
            rough = not loss.is_quadratic and design.n_rows > tuning.TALL * len(entries)
            self._hessian = curvature.hessian_of(design, entries, rough=rough)
        self._set, self._outside, self._own_groups = entries, (~is_chosen).nonzero()[0], groups
        self._l1, self._l2 = groups.l1, self._in_set(self._problem.penalty.l2)
        diagonal = self._hessian.diagonal()
        damping = _DAMPING * np.where(diagonal > 0.0, diagonal, diagonal.max())
        ridge = strength * np.atleast_2d(self._l2)[0] + damping
        self._subproblem = subproblem(self._hessian, ridge, groups)
        self._steps_left = self._steps_worth_a_hessian(len(entries))
        return True

    def _steps_worth_a_hessian(self, side: int) -> float:
        matrix, one_pass = self._problem.design.matrix, self._pass_work
        factor = side**3 / tuning.FACTOR_SPEEDUP + 2.0 * tuning.STEP_OVERHEAD
        if self._is_exact:
            return factor / tuning.STEP_OVERHEAD
        gram = one_pass * side**2 / self._problem.penalty.l2.size / tuning.HESSIAN_SPEEDUP
        gram = min(gram, matrix.gram_work * side)
        if matrix.is_sparse:  # it gains nothing from BLAS
            gram = max(gram, min(matrix.gram_work, _SPARSE_HESSIAN_STEPS * one_pass))
        return (gram + factor) / (one_pass + tuning.STEP_OVERHEAD)

    def _search(self, here: _Point, step: Floats, strength: float) -> _Point | None:
        for _ in range(_MOST_HALVINGS):
            weights = self._moved(here, step)
            there = (
                self._modelled(here, step, weights) if self._is_exact else self._evaluate(weights)
            )
            if there.expansion.value + strength * there.penalty <= self.objective * (1.0 + 1e-13):
                return there
            self._steps_left, step = 0.0, step / 2.0
        return None

    def _evaluate(self, weights: Floats) -> _Point:
        problem, scores = self._problem, self._problem.design.matvec(weights)
        expansion = problem.loss.expand(scores)
        correlations = problem.design.rmatvec(expansion.duals)
        return _Point(weights, scores, expansion, correlations, problem.penalty.value(weights))

    def _modelled(self, here: _Point, step: Floats, weights: Floats) -> _Point:
        """A quadratic loss after a step. Its scores and dual variables are not kept up."""
        image = step @ self._hessian
        fall = float(np.vdot(step, self._in_set(here.correlations) - image / 2.0))
        expansion = here.expansion._replace(value=max(here.expansion.value - fall, 1e-300))
        correlations = here.correlations.copy()
        correlations.reshape(self._shape)[self._set] -= image.T
        penalty = self._problem.penalty.value(weights)
        return _Point(weights, here.scores, expansion, correlations, penalty)

    def _moved(self, here: _Point, step: Floats) -> Floats:
        weights = here.weights.copy()
        weights.reshape(self._shape)[self._set] += step.T
        return self._problem.penalty.clip(weights)

    def _unmodelled_change(self, place: float) -> Floats | float:
        """The Hessian's errors over the last stretches of the path are extrapolated."""
        places, points = zip(*self._history, strict=True)
        while len(places) > 1 and not are_even([*places, place]):
            places, points = places[1:], points[1:]
        if len(places) < 2:
            return 0.0
        shares = lagrange_weights(places, place)
        shares[-1] -= 1.0
        weights = np.array([self._in_set(point.weights).ravel() for point in points])
        correlations = np.array([self._in_set(point.correlations).ravel() for point in points])
        move = np.dot(shares, weights).reshape(self._l2.shape)
        return np.asarray(np.dot(shares, correlations).reshape(move.shape) + move @ self._hessian)

    def _in_set(self, values: Floats) -> Floats:
        """As a ``Subproblem`` takes them."""
        return values.reshape(self._shape)[self._set].T


def _predicted_duals(point: _Point, curvature: Curvature, scores: Floats) -> Floats:
    return point.expansion.duals - curvature.apply(scores - point.scores)
