"""Follows a path under a sum of norms with one Hessian, for as long as it serves.

The Hessian covers a working set: the groups in use and those near to entering. Each point is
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
from marginfit.problem.penalties.norms import Groups
from marginfit.runtime.arrays import Floats, Indices, Mask
from marginfit.runtime.threads import checkpoint
from marginfit.runtime.vectors import plus
from marginfit.solvers import tuning
from marginfit.solvers.linear.path.knots import are_even, lagrange_weights
from marginfit.solvers.linear.working_sets.subproblem import subproblem

_MOST_STEPS, _MOST_HALVINGS = 25, 6
# A group joins the set from this share of its threshold on, if there is a place for it.
_NEAR, _SPARE_WEIGHTS = 0.6, 24
# The set is chosen again if a correlation outside it is over this share of its threshold. More is
# allowed before a point's first step, since correlations fall with the strength.
_ENTERING, _ENTERING_AT_FIRST, _NEARLY_ENTERING = 0.999, 1.15, 0.8
# The gap after a step is taken to be this share of the step's Newton decrement.
_GAP_PER_DECREMENT = 0.3
# The share of tol that an inexact step may leave; and what a prediction may, whatever tol is.
_STEP_ACCURACY, _PREDICTION_ACCURACY = 0.3, 1e-4
# Under a looser tol, a step is corrected down to this gap, or this share of tol. With a longer one,
# an old Hessian predicts dual variables outside their domain, and the certificate fails.
_LOOSE_GAP, _LOOSE_SHARE = 1e-5, 0.03
# A Hessian is rebuilt once its age has cost as many steps as a new one does. A correction counts as
# one such step if its decrement is over this share of the last one's, and otherwise as half.
_SLOW_CONVERGENCE = 0.03
# So many more count for each unit that the logarithm of the strength falls. They are fewer under a
# loose tol, where an old Hessian takes no more corrections (spam).
_STEPS_PER_FALL, _STEPS_PER_FALL_IF_LOOSE, _LOOSE_TOL = 10.0, 3.0, 1e-4
# A sparse Hessian costs up to this many steps, however few its weights (motor claims).
_SPARSE_HESSIAN_STEPS = 3.0
_DAMPING = 1e-12
_KNOTS_KEPT = 3


class _Point(NamedTuple):
    weights: Floats
    scores: Floats
    expansion: Expansion
    correlations: Floats
    penalty: float


class Knot(NamedTuple):
    weights: Floats
    offer: DualOffer
    objective: float  # nearly
    growth: float  # of the penalty since the last knot, nearly


class ModifiedNewton:
    """Goes from knot to knot."""

    def __init__(self, problem: LinearProblem, groups: Groups) -> None:
        design, l2 = problem.design, problem.penalty.l2
        self._problem, self._groups, self._has_l2 = problem, groups, bool(l2.any())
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
        # Then the points between knots are as exact as the knots.
        self.has_exact_model = problem.loss.is_quadratic and not self._has_l2
        self._set: Indices = np.empty(0, np.intp)
        self._outside: Indices = np.arange(len(groups.l1))  # the groups that are not in the set
        self._is_new_set = True  # whether it has no Hessian yet
        self._steps_left = 0.0  # before the Hessian is rebuilt
        # For the last knots: the logarithm of the strength, and the last point evaluated.
        self._places: list[float] = []
        self._points: list[_Point] = []
        self._solution: Floats = np.empty(0)

    def start_from(self, strength: float, weights: Floats) -> None:
        """The solution at some strength. Nothing changes if it is the last one returned."""
        if not (weights is self._solution or np.array_equal(weights, self._solution)):
            fits = np.count_nonzero(weights) * self._shape[0] <= self._largest_set * weights.size
            self._places, self._points = [], []
            if fits:
                self._remember(strength, self._evaluate(weights))

    def solve(self, strength: float, tol: float) -> Knot | None:
        """The next knot; or None if too many weights are in use, or the steps fail."""
        if not self._points:
            return None
        here, place, strengths = self._points[-1], math.log(strength), np.array([strength])
        decrement, self._solution = math.inf, np.empty(0)
        if not self._problem.loss.is_quadratic:
            ageing = _STEPS_PER_FALL if tol < _LOOSE_TOL else _STEPS_PER_FALL_IF_LOOSE
            self._steps_left -= ageing * (self._places[-1] - place)
        for count in range(_MOST_STEPS):
            checkpoint()
            is_correction = count > 0
            if not self._renew_hessian(here, strength, is_correction=is_correction):
                return None
            own = here.weights.take(self._entries)
            if is_correction or (descent := self._extrapolated(place, own)) is None:
                descent = self._descent(here, strength, own)
            accuracy = max(_STEP_ACCURACY * tol, 0.0 if is_correction else _PREDICTION_ACCURACY)
            steps = self._subproblem.minimise_each(
                descent[None], own, self._l1, strengths, accuracy
            )
            objective = here.expansion.value + strength * here.penalty
            if steps is None or not objective > 0.0:
                return None
            step, before = steps[0], decrement
            decrement = float(np.vdot(step, step.dot(self._hessian)))
            if is_correction and self._is_last(step, strength, decrement / objective, tol):
                growth = here.penalty - self._points[-1].penalty
                self._remember(strength, here)
                self._solution = self._with(here, own + step)
                offer = None if self._is_exact else partial(_predicted_duals, here, self._curvature)
                return Knot(self._solution, offer, objective, growth)
            there = self._search(here, own, step, strength, objective)
            if there is None and is_correction:
                return None
            here = there or here
            if is_correction:
                self._steps_left -= 1.0 if decrement > _SLOW_CONVERGENCE * before else 0.5
        return None

    def fill_between(self, strengths: Sequence[float], tol: float, path: Floats) -> bool:
        """Put the points between the last two knots in ``path``, which is zero, unless that fails.

        They minimise a quadratic model that is fitted to the knots.
        """
        has_left_set = len(self._outside) and np.count_nonzero(
            self._groups.norms(self._points[0].weights).take(self._outside)
        )
        places = self._places[-2:] if has_left_set or not are_even(self._places) else self._places
        own, rising = self._solution.take(self._entries), strengths[::-1]
        shares = [lagrange_weights(places, math.log(strength)) for strength in rising]
        steps = self._subproblem.minimise_each(
            self._mixed(shares, own), own, self._l1, np.array(rising), _STEP_ACCURACY * tol
        )
        if steps is not None:
            path.reshape(len(path), -1)[::-1, self._entries] = own + steps
        return steps is not None

    def _remember(self, strength: float, point: _Point) -> None:
        self._places = [*self._places, math.log(strength)][-_KNOTS_KEPT:]
        self._points = [*self._points, point][-_KNOTS_KEPT:]

    def _descent(self, point: _Point, strength: float, own: Floats) -> Floats:
        descent = point.correlations.take(self._entries)
        return descent - strength * self._l2 * own if self._has_l2 else descent

    def _extrapolated(self, place: float, own: Floats) -> Floats | None:
        """The descent, with the Hessian's errors over the last stretches of the path continued."""
        places = self._places
        while len(places) > 1 and not are_even([*places, place]):
            places = places[1:]
        if len(places) < 2 or self._is_exact or self.has_exact_model:
            return None
        return np.asarray(self._mixed([lagrange_weights(places, place)], own)[0])

    def _mixed(self, shares: list[tuple[float, ...]], own: Floats) -> Floats:
        """The descent at these weights, in each of some mixtures of the last knots' models."""
        count, matrix, known = len(shares[0]), self._subproblem.matrix, []
        for place, point in zip(self._places[-count:], self._points[-count:], strict=True):
            weights = point.weights.take(self._entries)
            known.append((weights - own, self._descent(point, math.exp(place), weights)))
        mixed = np.dot(shares, np.array(known).reshape(count, -1)).reshape(-1, 2, *own.shape)
        moves, descents = mixed[:, 0], mixed[:, 1]
        images = moves.reshape(-1, len(matrix)).dot(matrix)
        return np.asarray(descents + images.reshape(moves.shape))

    def _is_last(self, step: Floats, strength: float, decrement: float, tol: float) -> bool:
        """With no L2 part, a tangent's gap is the share by which a correlation is too large."""
        if self._problem.loss.has_conjugate:
            return _GAP_PER_DECREMENT * decrement <= min(tol, max(_LOOSE_GAP, _LOOSE_SHARE * tol))
        changes = np.where(self._l2 == 0.0, step @ self._hessian, 0.0)
        is_over = _GAP_PER_DECREMENT * self._own_groups.norms(changes.T) > tol * strength * self._l1
        return decrement <= tol and not is_over[self._l1 > 0.0].any()

    def _renew_hessian(self, here: _Point, strength: float, *, is_correction: bool) -> bool:
        """If it is old, or a group outside the set is entering. False if the set is too large."""
        if len(self._outside) == 0:
            if is_correction and self._steps_left <= 0.0:
                self._build(here, strength)
            return True
        correlations = here.correlations if is_correction else self._expected(strength)
        ratios = self._groups.ratios(here.weights, correlations, strength)
        outside = ratios.take(self._outside)
        worst = outside[outside.argmax()]
        if is_correction or len(self._set) == 0:
            is_due = self._steps_left <= 0.0 or worst > _ENTERING
        else:  # a Hessian at the next point will serve longer
            is_due = worst > (_NEARLY_ENTERING if self.has_exact_model else _ENTERING_AT_FIRST)
        if is_due:
            if not self._take_set(self._choose(ratios)):
                return False
            self._build(here, strength)
        return True

    def _expected(self, strength: float) -> Floats:
        """The correlations at a strength. Those of least squares are piecewise linear in it."""
        last = self._points[-1].correlations
        if len(self._places) < 2 or not are_even([*self._places[-2:], math.log(strength)]):
            return last
        earlier, later = math.exp(self._places[-2]), math.exp(self._places[-1])
        return last + (last - self._points[-2].correlations) * (
            (later - strength) / (earlier - later)
        )

    def _choose(self, ratios: Floats) -> Mask:
        # The last knot's groups stay, for the points between.
        np.putmask(ratios, self._groups.norms(self._points[-1].weights) > 0.0, np.inf)
        spare = math.ceil(_SPARE_WEIGHTS * len(ratios) / self._shape[0])
        most = spare + 3 * int(np.count_nonzero(ratios == np.inf)) // 2
        if self._is_exact or 2 * most > len(ratios):
            return np.ones(len(ratios), bool)
        is_near: Mask = ratios >= _NEAR
        if len(near := ratios[is_near]) <= most:
            return is_near
        near.partition(-most)
        return np.asarray(ratios >= near[-most])

    def _take_set(self, is_chosen: Mask) -> bool:
        design = self._problem.design
        depth = self._shape[0] // design.n_columns
        entries, groups = self._groups.subset(is_chosen, depth)
        if not 0 < len(entries) <= self._largest_set:
            return False
        if np.array_equal(entries, self._set):
            return True
        self._set, self._outside, self._own_groups = entries, (~is_chosen).nonzero()[0], groups
        self._columns = entries if depth == 1 else np.bincount(entries // depth).nonzero()[0]
        self._design, self._is_new_set = design.take_columns(self._columns), True
        # Where the set's weights are in ``weights.ravel()``, as a ``Subproblem`` takes them.
        self._entries = entries
        if len(self._shape) == 2:
            self._entries = self._shape[1] * entries + np.arange(self._shape[1])[:, None]
        self._l1, self._l2 = groups.l1, self._problem.penalty.l2.take(self._entries)
        return True

    def _build(self, here: _Point, strength: float) -> None:
        if self._is_new_set or not self._problem.loss.is_quadratic:
            self._curvature, self._is_new_set = here.expansion.curvature, False
            self._hessian = self._hessian_of_set()
        diagonal, side = self._hessian.diagonal(), len(self._set)
        if np.count_nonzero(diagonal > 0.0) < side:
            diagonal = np.where(diagonal > 0.0, diagonal, diagonal.max())
        ridge = _DAMPING * diagonal
        if self._has_l2:
            ridge += strength * self._l2.ravel()[:side]
        self._subproblem = subproblem(self._hessian, ridge, self._own_groups)
        self._steps_left = self._steps_worth_a_hessian(side) + self._curvature.hessian_steps

    def _hessian_of_set(self) -> Floats:
        design, entries = self._problem.design, self._set
        curvature = (len(self._shape) == 2 and self._curvature.shared) or self._curvature
        rough = not self._problem.loss.is_quadratic and design.n_rows > tuning.TALL * len(entries)
        if (depth := self._shape[0] // design.n_columns) == 1:
            return curvature.hessian(self._design, rough=rough)
        places = depth * self._columns.searchsorted(entries // depth) + entries % depth
        return curvature.hessian_of(self._design, places, rough=rough)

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

    def _search(
        self, here: _Point, own: Floats, step: Floats, strength: float, objective: float
    ) -> _Point | None:
        for _ in range(_MOST_HALVINGS):
            weights = self._with(here, own + step)
            if self._is_exact:
                there = self._modelled(here, step, weights)
            else:
                there = self._evaluate(weights, self._design.matvec(weights.take(self._columns, 0)))
            if there.expansion.value + strength * there.penalty <= objective * (1.0 + 1e-13):
                return there
            self._steps_left, step = 0.0, step / 2.0
        return None

    def _evaluate(self, weights: Floats, scores: Floats | None = None) -> _Point:
        problem = self._problem
        scores = problem.design.matvec(weights) if scores is None else scores
        expansion = problem.loss.expand(scores)
        correlations = problem.design.rmatvec(expansion.duals)
        return _Point(weights, scores, expansion, correlations, problem.penalty.value(weights))

    def _modelled(self, here: _Point, step: Floats, weights: Floats) -> _Point:
        """A quadratic loss after a step. Its scores and dual variables are not kept up."""
        image = step @ self._hessian
        fall = float(np.vdot(step, here.correlations.take(self._entries) - image / 2.0))
        expansion = here.expansion._replace(value=max(here.expansion.value - fall, 1e-300))
        correlations = here.correlations.copy()
        correlations.reshape(-1)[self._entries] -= image
        penalty = self._problem.penalty.value(weights)
        return _Point(weights, here.scores, expansion, correlations, penalty)

    def _with(self, here: _Point, own: Floats) -> Floats:
        """Its weights, with those in the set replaced."""
        weights = here.weights.copy()
        weights.put(self._entries, own)
        return self._problem.penalty.clip(weights)


def _predicted_duals(point: _Point, curvature: Curvature, scores: Floats) -> Floats:
    return curvature.duals_after(point.expansion.duals, plus(scores, -1.0, point.scores))
