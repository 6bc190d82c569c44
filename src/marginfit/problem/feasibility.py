"""Turn a solver's dual variables into a point that meets the dual's equality constraints."""

import math
from typing import TypeAlias

import numpy as np
from scipy.linalg import eigh

from marginfit.matrix.design import Design
from marginfit.problem.losses.base import Loss
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime.arrays import EPSILON, Floats, Mask

_PROJECTIONS = 6
_MAX_PROJECTED_WEIGHTS = 1500

# A weight on its lower bound needs only xᵀβ ≤ 0, and one on its upper bound xᵀβ ≥ 0.
AtBounds: TypeAlias = tuple[Mask, Mask] | None


def rounding_of_sums(duals: Floats) -> float:
    """How far rounding can move xⱼ·β, for a column of unit norm.

    Where its square overflows nothing is allowed, for infinity would excuse every constraint.
    """
    norm = math.sqrt(np.vdot(duals, duals))
    return (4.0 + math.sqrt(len(duals)) / 8.0) * EPSILON * norm if norm < math.inf else 0.0


def balance(loss: Loss, duals: Floats) -> Floats:
    """A point in the loss's domain with Σβ = 0, which a lone intercept asks for. Never fails."""
    duals = loss.clip(duals)
    excess = float(duals.sum())
    if abs(excess) <= rounding_of_sums(duals) * math.sqrt(len(duals)):
        return duals
    distance = loss.distance_to_bound(duals).diagonal
    if abs(excess) < (available := distance.sum()):
        # Rows strictly inside the domain absorb the excess, at only a second-order cost.
        return loss.clip(duals - excess / available * distance)
    up, down = np.maximum(duals, 0.0), np.minimum(duals, 0.0)
    rise, fall = up.sum(), -down.sum()
    lighter = min(rise, fall)
    balanced: Floats = up * (lighter / rise) + down * (lighter / fall) if lighter else 0.0 * duals
    return balanced


def project(loss: Loss, duals: Floats, free: Design, at_bounds: AtBounds) -> Floats | None:
    """A point in the loss's domain with Xᵀβ = 0 on the unpenalised columns, if one is found."""
    duals, equalities = loss.clip(duals), _Equalities(free, at_bounds)
    for _ in range(_PROJECTIONS):
        if equalities.are_met(duals):
            return duals
        metric = loss.distance_to_bound(duals)
        if (change := equalities.newton_step(metric)) is None:
            break
        duals = loss.clip(duals - metric.apply(change))
    return None


def tangent(
    loss: Loss, scores: Floats, free: Design, at_bounds: AtBounds
) -> tuple[Floats | None, float | None]:
    """β = −f′(z) at nearby scores where it meets the equalities, and −f*(−β) = f(z) + β·z."""
    equalities = _Equalities(free, at_bounds)
    for _ in range(_PROJECTIONS):
        value, duals, curvature = loss.expand(scores)
        if free.n_columns == 0 or equalities.are_met(duals):
            return duals, tangent_value(loss, scores, value, duals)
        if (change := equalities.newton_step(curvature)) is None:
            break
        scores = scores + change
    return None, None


def tangent_value(loss: Loss, scores: Floats, value: float, duals: Floats) -> float:
    return value + float(np.vdot(duals, scores)) - loss.cancellation(scores)


class _Equalities:
    def __init__(self, free: Design, at_bounds: AtBounds) -> None:
        self._free = free
        self._unreached: Floats | None = None  # the direction that the last step could not follow
        nowhere: Mask = np.zeros((), bool)
        self._at_lower, self._at_upper = at_bounds or (nowhere, nowhere)
        self._is_enforced = ~(self._at_lower | self._at_upper)

    def are_met(self, duals: Floats) -> bool:
        self._correlations = correlations = self._free.rmatvec(duals)
        rounding = rounding_of_sums(duals)
        norms = self._free.norms_on(duals) if self._free.has_large_entries else self._free.norms
        if self._has_only_rounding_left(duals, rounding * norms):
            rounding *= math.sqrt(len(duals))  # where many terms are equal, their errors add up
        is_excused = np.where(correlations > 0.0, self._at_upper, self._at_lower)
        is_broken = ~((rounding * norms >= np.abs(correlations).T).T | is_excused)
        self._is_enforced = self._is_enforced | is_broken
        return not is_broken.any()

    def newton_step(self, metric: Curvature) -> Floats | None:
        """The change XΔ of the scores for which XᵀDXΔ is the last correlations."""
        right, used = self._correlations.ravel(), np.flatnonzero(self._is_enforced)
        if right.size > _MAX_PROJECTED_WEIGHTS:
            return None
        system = metric.hessian(self._free)[np.ix_(used, used)]
        if not (np.isfinite(system).all() and np.isfinite(right).all()):
            return None
        scale, step = np.sqrt(np.abs(np.diag(system))), np.zeros(right.size)
        scale[scale == 0.0] = 1.0
        values, vectors = eigh(system / scale / scale[:, None])
        is_flat = values <= len(values) * EPSILON * values.max(initial=0.0)
        amounts, unreached = (right[used] / scale) @ vectors, np.zeros(right.size)
        step[used] = vectors[:, ~is_flat] @ (amounts[~is_flat] / values[~is_flat]) / scale
        unreached[used] = vectors[:, is_flat] @ amounts[is_flat] / scale
        self._unreached = unreached.reshape(self._correlations.shape)
        return self._free.matvec(step.reshape(self._correlations.shape))

    def _has_only_rounding_left(self, duals: Floats, rounding: Floats) -> bool:
        """Whether a step has been taken, and the equality that it could not reach is met.

        That one is summed from the scores of its direction, which are small, and so is accurate.
        """
        if self._unreached is None or not self._unreached.any():
            return self._unreached is not None
        excess = float(np.vdot(duals, self._free.matvec(self._unreached)))
        return bool(abs(excess) <= np.sum(rounding @ np.abs(self._unreached)))
