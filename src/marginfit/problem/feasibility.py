"""Turn a solver's pull into a point that meets the dual's equality constraints."""

import math

import numpy as np
from scipy.linalg import pinvh

from marginfit.matrix.design import Design
from marginfit.problem.losses.base import Loss
from marginfit.runtime.arrays import EPSILON, Floats, Mask

_PROJECTIONS = 6
_MAX_PROJECTED_WEIGHTS = 1500


def rounding_of_sums(duals: Floats) -> float:
    """How far rounding can move xⱼ·β, for a column of unit norm.

    Where its square overflows nothing is allowed, for infinity would excuse every constraint.
    """
    norm = math.sqrt(np.vdot(duals, duals))
    return (4.0 + math.sqrt(len(duals)) / 8.0) * EPSILON * norm if norm < math.inf else 0.0


def balance(loss: Loss, duals: Floats) -> Floats:
    """A pull in the loss's domain with Σβ = 0, which a lone intercept asks for. Never fails."""
    duals = loss.clip(duals)
    excess = duals.sum()
    if abs(excess) <= rounding_of_sums(duals) * math.sqrt(len(duals)):
        return duals
    room = loss.room(duals).diagonal
    if abs(excess) < (available := room.sum()):
        # Rows strictly inside the domain absorb the excess, at only a second-order cost.
        return loss.clip(duals - excess / available * room)
    up, down = np.maximum(duals, 0.0), np.minimum(duals, 0.0)
    rise, fall = up.sum(), -down.sum()
    lighter = min(rise, fall)
    balanced: Floats = up * (lighter / rise) + down * (lighter / fall) if lighter else 0.0 * duals
    return balanced


def project(loss: Loss, duals: Floats, free: Design, one_sided: Mask) -> Floats | None:
    """A pull in the loss's domain with Xᵀβ = 0 on the unpenalised columns, if one is found.

    Weights marked ``one_sided`` rest on the bound of ``positive``, and need only Xᵀβ ≤ 0.
    """
    duals = loss.clip(duals)
    pinned = ~one_sided
    for attempt in range(_PROJECTIONS):
        sums, rounding = free.rmatvec(duals), rounding_of_sums(duals)
        if attempt:  # where many terms are equal, their rounding errors add up instead of cancel
            rounding *= max(1.0, math.sqrt(len(duals)))
        excess = np.where(one_sided, sums, np.abs(sums)).T - rounding * free.norms
        broken = excess.T > 0.0
        if not broken.any():
            return duals
        if sums.size > _MAX_PROJECTED_WEIGHTS:
            break
        pinned |= broken
        room, used = loss.room(duals), np.flatnonzero(pinned)
        system = room.hessian(free)[np.ix_(used, used)]
        scale = np.sqrt(np.diag(system))
        scale[scale == 0.0] = 1.0
        if not np.isfinite(system).all():
            break
        move = np.zeros(sums.size)
        move[used] = pinvh(system / scale / scale[:, None]) @ (sums.ravel()[used] / scale) / scale
        duals = loss.clip(duals - room.apply(free.matvec(move.reshape(sums.shape))))
    return None
