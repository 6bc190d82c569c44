"""Turn a solver's dual variables into a point that meets the dual's equality constraints."""

import math
from typing import Any, TypeAlias

import numpy as np

from marginfit.matrix.rows import PerRow, Rows
from marginfit.problem.block import Block
from marginfit.problem.losses.base import Expansion
from marginfit.problem.losses.curvature import Curvature
from marginfit.runtime import vectors
from marginfit.runtime.arrays import EPSILON, Floats, Mask

_PROJECTIONS = 6
_MAX_PROJECTED_WEIGHTS = 1500

# A weight on its lower bound needs only xᵀβ ≤ 0, and one on its upper bound xᵀβ ≥ 0.
AtBounds: TypeAlias = tuple[Mask, Mask] | None


def rounding_of_sums(rows: Rows[Block], duals: PerRow) -> float:
    """How far rounding can move xⱼ·β, for a column of unit norm.

    Where its square overflows nothing is allowed, for infinity would excuse every constraint.
    """
    norm = math.sqrt(rows.sum(Block.dot, duals, duals))
    return (4.0 + math.sqrt(rows.design.n_rows) / 8.0) * EPSILON * norm if norm < math.inf else 0.0


def norms_on(rows: Rows[Block], duals: PerRow) -> Floats:
    """The norms, as far as they bear on the rounding of Xᵀβ: a huge entry may meet no β."""
    design = rows.design
    if not (
        design.has_large_entries and 0.0 < (size := rows.sum(Block.dot, duals, duals)) < np.inf
    ):
        return design.norms
    squares = rows.sum(_squares_on, duals, size).reshape(design.n_columns, -1).sum(axis=1)
    return np.asarray(np.minimum(design.norms, 4.0 * np.sqrt(design.n_rows * squares)))


def balance(rows: Rows[Block], duals: PerRow) -> PerRow:
    """A point in the loss's domain with Σβ = 0, which a lone intercept asks for. Never fails."""
    duals = rows.keep(Block.clip, duals)
    excess = float(rows.sum(Block.total, duals))
    if abs(excess) <= rounding_of_sums(rows, duals) * math.sqrt(rows.design.n_rows):
        return duals
    distance = rows.keep(_distance_to_bound, duals)
    if abs(excess) < (available := rows.sum(_total_distance, distance)):
        # Rows strictly inside the domain absorb the excess, at only a second-order cost.
        return rows.keep(_projected, duals, distance, excess / available)
    rise, fall = rows.sum(_totals_by_sign, duals)
    if not (lighter := min(rise, fall)):
        return rows.keep(Block.zeros)
    return rows.keep(_scaled_by_sign, duals, lighter / rise, lighter / fall)


def project(free: Rows[Block], duals: PerRow, at_bounds: AtBounds) -> PerRow | None:
    """A point in the loss's domain with Xᵀβ = 0 on the unpenalised columns, if one is found."""
    duals, equalities = free.keep(Block.clip, duals), _Equalities(free, at_bounds)
    for _ in range(_PROJECTIONS):
        if equalities.are_met(duals):
            return duals
        metric = free.keep(_distance_to_bound, duals)
        if (change := equalities.newton_step(metric)) is None:
            break
        duals = free.keep(_projected, duals, metric, change)
    return None


def tangent(
    free: Rows[Block], scores: PerRow, at_bounds: AtBounds
) -> tuple[PerRow | None, float | None]:
    """β = −f′(z) at nearby scores where it meets the equalities, and −f*(−β) = f(z) + β·z."""
    equalities = _Equalities(free, at_bounds)
    for _ in range(_PROJECTIONS):
        expansion = free.keep(Block.expand, scores)
        duals = free.keep(Block.field, expansion, "duals")
        if free.design.n_columns == 0 or equalities.are_met(duals):
            return duals, free.sum(tangent_value, scores, expansion)
        curvature = free.keep(Block.field, expansion, "curvature")
        if (change := equalities.newton_step(curvature)) is None:
            break
        scores = free.keep(Block.plus, scores, change)
    return None, None


def tangent_value(block: Block, scores: Floats, expansion: Expansion) -> float:
    return expansion.value + block.dot(expansion.duals, scores) - block.loss.cancellation(scores)


class _Equalities:
    def __init__(self, free: Rows[Block], at_bounds: AtBounds) -> None:
        self._free = free
        self._weak: list[Floats] = []  # for each step, the direction that it could hardly follow
        nowhere: Mask = np.zeros((), bool)
        self._at_lower, self._at_upper = at_bounds or (nowhere, nowhere)
        self._is_enforced = ~(self._at_lower | self._at_upper)

    def are_met(self, duals: PerRow) -> bool:
        self._correlations = correlations = self._free.sum(Block.correlations, duals)
        rounding, norms = rounding_of_sums(self._free, duals), norms_on(self._free, duals)
        if self._has_only_rounding_left(duals, rounding * norms):
            # Where many terms are equal, their errors add up.
            rounding *= math.sqrt(self._free.design.n_rows)
        is_excused = np.where(correlations > 0.0, self._at_upper, self._at_lower)
        is_broken = ~((rounding * norms >= np.abs(correlations).T).T | is_excused)
        self._is_enforced = self._is_enforced | is_broken
        return not is_broken.any()

    def newton_step(self, metric: Curvature) -> PerRow | None:
        """The change XΔ of the scores for which XᵀDXΔ is the last correlations."""
        right, used = self._correlations.ravel(), np.flatnonzero(self._is_enforced)
        if right.size > _MAX_PROJECTED_WEIGHTS:
            return None
        system = self._free.sum(Block.hessian, metric)[used[:, None], used]
        if not (np.isfinite(system).all() and np.isfinite(right).all()):
            return None
        scale, step = np.sqrt(np.abs(np.diag(system))), np.zeros(right.size)
        scale[scale == 0.0] = 1.0
        values, basis = np.linalg.eigh(system / scale / scale[:, None])
        is_flat = values <= len(values) * EPSILON * values.max(initial=0.0)
        amounts, weak = (right[used] / scale) @ basis, np.zeros(right.size)
        step[used] = basis[:, ~is_flat] @ (amounts[~is_flat] / values[~is_flat]) / scale
        is_weak = values <= math.sqrt(EPSILON) * values.max(initial=0.0)
        weak[used] = basis[:, is_weak] @ amounts[is_weak] / scale
        self._weak.append(weak.reshape(self._correlations.shape))
        return self._free.keep(Block.scores, step.reshape(self._correlations.shape))

    def _has_only_rounding_left(self, duals: PerRow, rounding: Floats) -> bool:
        """Whether two steps have been taken, and the equality along the weak direction is met.

        The first step may only push rows onto their bounds, which makes a direction weak. Its
        equality is summed from its scores, which are small, and so is accurate.
        """
        if len(self._weak) < 2 or not (weak := self._weak[-1]).any():
            return len(self._weak) >= 2
        excess = self._free.sum(Block.dot, duals, self._free.keep(Block.scores, weak))
        return bool(abs(excess) <= np.sum(rounding @ np.abs(weak)))


def _squares_on(block: Block, duals: Floats, size: float) -> Floats:
    return block.design.gram_diagonal(duals * duals / size)


def _distance_to_bound(block: Block, duals: Floats) -> Curvature:
    return block.loss.distance_to_bound(duals)


def _total_distance(_: Block, distance: Curvature) -> float:
    return vectors.total(distance.diagonal)


def _projected(block: Block, duals: Floats, metric: Curvature, change: Any) -> Floats:
    if isinstance(change, float):  # only an intercept moves
        return block.clip(vectors.plus(duals, -change, metric.diagonal))
    return block.clip(metric.duals_after(duals, change))


def _totals_by_sign(_: Block, duals: Floats) -> tuple[float, float]:
    return float(np.maximum(duals, 0.0).sum()), -float(np.minimum(duals, 0.0).sum())


def _scaled_by_sign(_: Block, duals: Floats, if_positive: float, if_negative: float) -> Floats:
    return duals * np.where(duals > 0.0, if_positive, if_negative)
