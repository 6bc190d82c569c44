"""The exact minimiser of a model with a sum of Euclidean norms, given its Hessian.

t‖v‖ is the least of (‖v‖²/η + t²η)/2 over η ≥ 0. With one η for each group the model is a ridge
regression, whose minimum φ(η) is smooth and convex, also where a group is zero (Bach, Jenatton,
Mairal and Obozinski, 2012). Newton's method within η ≥ 0 minimises φ, so correlated columns and
raw units cost no more than others.

The slope of φ in a group's η is (t² − ‖u‖²)/2, where u is minus the model's gradient there.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marginfit.problem.penalties.norms import Groups
from marginfit.runtime.arrays import EPSILON, Floats, Indices, Mask
from marginfit.runtime.threads import checkpoint
from marginfit.solvers.linear.direct.cholesky import factorise, solve_with
from marginfit.solvers.linear.working_sets.active_set import ActiveSet

_MAX_STEPS, _MAX_HALVINGS = 60, 30
_EXACT, _LOOSEST = 1e-11, 1e-3
_SUFFICIENT_FALL = 1e-4


class _Point(NamedTuple):
    eta: Floats
    step: Floats
    descent: Floats  # u
    value: float  # φ, less the model at Δ = 0
    rounding: float  # of that value
    active: Indices  # the rows of the matrix whose η is above 0
    factor: Floats


@dataclass(frozen=True)
class GroupModel:
    """−descent·Δ + ΔᵀHΔ/2 + h(w + Δ), where each column of the weights has the same H."""

    matrix: Floats
    descent: Floats
    weights: Floats
    labels: Indices
    l1: Floats

    def minimise(self, *, exactly: bool) -> Floats:
        """Unless ``exactly``, to the square of the first violation, as Newton's method needs."""
        l1 = self.l1
        point = self._at(np.where(l1 > 0.0, self._groups.norms(self.weights) / l1, np.inf))
        sizes, moving, violation = self._kkt(point)
        goal = _EXACT if exactly else max(min(_LOOSEST, violation) * min(violation, 1.0), _EXACT)
        for _ in range(_MAX_STEPS):
            if not violation > goal:
                break
            checkpoint()
            direction, fall = self._newton_step(point, sizes, moving)
            if not fall > 0.0 or (found := self._search(point, direction, fall)) is None:
                break
            state = self._kkt(found)
            if fall <= point.rounding and not state[2] < violation:
                break
            point, (sizes, moving, violation) = found, state
        return point.step

    @property
    def _groups(self) -> Groups:
        return Groups(self.l1, None, self.labels)

    def _at(self, eta: Floats) -> _Point:
        """The ridge regression. Its step is kept apart from w, whose rounding would swamp it."""
        l1, matrix, weights = self.l1, self.matrix, self.weights
        own = eta[self.labels]
        active = own.nonzero()[0]
        ridge, step, rows = 1.0 / own[active], -weights, matrix.take(active, axis=0)
        step[active] = 0.0
        factor = rows.take(active, axis=1)
        if len(active):
            right = self.descent[active] - ridge[:, None] * weights[active] - rows @ step
            factor = factorise(factor, ridge)
            step[active] = solve_with(factor, right)
        image, moved = matrix @ step, weights + step
        descent = self.descent - image
        # Where the loss outweighs the ridge, that difference cancels and u = v/η does not.
        curved = active[(matrix.diagonal()[active] > ridge) & (ridge > 0.0)]
        descent[curved] = moved[curved] / own[curved, None]
        used = (eta > 0.0) & (l1 > 0.0)
        spare = (self._groups.norms(moved) - l1 * eta)[used]
        rise = l1 * self._groups.growth(weights, step)
        terms = step * (0.5 * image - self.descent)
        value = terms.sum() + rise.sum() + 0.5 * spare @ (spare / eta[used])
        rounding = 64.0 * EPSILON * (np.abs(terms).sum() + np.abs(rise).sum())
        return _Point(eta, step, descent, float(value), float(rounding), active, factor)

    def _kkt(self, point: _Point) -> tuple[Floats, Mask, float]:
        """Each ‖u‖, the groups whose η should move, and the largest violation."""
        sizes, l1 = self._groups.norms(point.descent), self.l1
        moving = (l1 > 0.0) & ((point.eta > 0.0) | (sizes > l1))
        return sizes, moving, float(np.abs(sizes[moving] / l1[moving] - 1.0).max(initial=0.0))

    def _newton_step(self, point: _Point, sizes: Floats, moving: Mask) -> tuple[Floats, float]:
        """The change of η, and the fall of φ that it promises.

        1/‖u‖ is nearly linear in η, so Newton's step for 1/‖u‖ = 1/t is tried first.
        """
        direction = np.where(moving, -point.eta, 0.0)
        chosen = np.flatnonzero(moving & (sizes > 0.0))
        size, l1, eta = sizes[chosen], self.l1[chosen], point.eta[chosen]
        slopes = np.where(moving, 0.5 * (sizes - self.l1) * (sizes + self.l1), 0.0)
        if len(chosen):
            hessian, count = self._hessian(point, chosen), len(chosen)
            positive = np.full((2, count), [[0.0], [np.inf]])
            for right in (size * size * (size - l1) / l1, slopes[chosen]):
                change = ActiveSet(hessian, 0.0, positive).minimise(right, eta, np.zeros(count))
                if change is None:
                    return direction, 0.0
                direction[chosen] = change
                if slopes[chosen] @ change > 0.0:
                    break
        # Far from the threshold φ is like 1/η, and soon leaves its tangent.
        attainable = np.abs(self.l1 * (sizes - self.l1) * direction).sum()
        return direction, float(min(slopes @ direction, attainable))

    def _hessian(self, point: _Point, chosen: Indices) -> Floats:
        """Of φ: u_fᵀMu_g, with M = (H⁻¹ + diag η)⁻¹. In this form no entry of M cancels."""
        labels, u, active = self.labels, point.descent, point.active
        is_one_score = u.shape[1] == 1
        if is_one_score:  # M is needed only along each group's u
            owners, probes = chosen, (labels[:, None] == chosen) * u
            images = self.matrix @ probes
        else:
            rows = np.flatnonzero(np.isin(labels, chosen))
            rows = rows[np.argsort(labels[rows], kind="stable")]
            owners, probes = labels[rows], 1.0 * (np.arange(len(u))[:, None] == rows)
            images = self.matrix[:, rows]
        eta = point.eta[owners]
        new = np.flatnonzero(eta == 0.0)
        hessian = np.zeros((len(owners), len(owners)))
        if len(active):
            right = np.where(eta > 0.0, probes[active] / eta, -images[active])
            hessian = images[active].T @ solve_with(point.factor, right)
        hessian[np.ix_(new, new)] += probes[:, new].T @ images[:, new]
        hessian[:, new] = hessian[new].T
        if not is_one_score:
            hessian *= u[rows] @ u[rows].T
            if len(owners) > len(chosen):
                starts = np.searchsorted(owners, chosen)
                hessian = np.add.reduceat(np.add.reduceat(hessian, starts), starts, axis=1)
        return np.ascontiguousarray(0.5 * (hessian + hessian.T))

    def _search(self, point: _Point, direction: Floats, fall: float) -> _Point | None:
        length = 1.0
        for _ in range(_MAX_HALVINGS):
            trial = self._at(np.maximum(point.eta + length * direction, 0.0))
            if trial.value <= point.value - _SUFFICIENT_FALL * length * fall + point.rounding:
                return trial
            if (length := length / 2.0) * fall <= point.rounding:
                break
        return None
