"""What an L2 penalty does: along each eigenvector of the Hessian it keeps the share Λ/(Λ + λ)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import eigh, pinvh, qr
from scipy.sparse.linalg import LinearOperator, cg

from marginfit.insight.outputs import Output, Weights
from marginfit.problem.losses.curvature import Curvature, DiagonalCurvature
from marginfit.runtime.arrays import EPSILON, Floats, Indices

MOST_FULL_COLUMNS = 2000
# A block of directions holds about this many numbers, within these counts.
BLOCK_ENTRIES, _FEWEST_DIRECTIONS, _MOST_DIRECTIONS = 5_000_000, 20, 100
_PASSES, _SPARE_DIRECTIONS = 4, 10
_PROBES, _PROBE_STEPS = 4, 60


@dataclass(frozen=True)
class Spectrum:
    """``directions @ after`` are the weights of ``columns``, if the spectrum is complete."""

    columns: Indices
    directions: Floats
    eigenvalues: Floats
    strength: float
    before: Floats
    after: Floats
    degrees_of_freedom: float
    is_complete: bool

    def table(self, names: pd.Index) -> pd.DataFrame:
        leading = np.abs(self.directions).argmax(axis=0)
        columns = {
            "eigenvalue": self.eigenvalues,
            "share": self.eigenvalues / (self.eigenvalues + self.strength),
            "before": self.before,
            "after": self.after,
            "leading_column": names[self.columns[leading]],
        }
        return pd.DataFrame(columns, index=self._numbers())

    def direction_table(self, names: pd.Index) -> pd.DataFrame:
        return pd.DataFrame(self.directions, names[self.columns], self._numbers(), copy=False)

    def _numbers(self) -> pd.Index:
        return pd.RangeIndex(1, len(self.eigenvalues) + 1, name="direction")


class _Hessian:
    """Of the loss in the shrunk weights, with the free ones profiled out.

    Weights are rescaled so that all bear the same penalty.
    """

    def __init__(self, weights: Weights, moving: Indices, curvature: Curvature) -> None:
        self.design, self.curvature = weights.design.take_columns(moving), curvature
        l2 = weights.penalty.l2[moving]
        self.shrunk, self._free = np.flatnonzero(l2), np.flatnonzero(l2 == 0.0)
        self.strength = float(np.quantile(l2[self.shrunk], 0.5, method="lower"))
        self.scale = np.sqrt(self.strength / l2[self.shrunk])
        coupling = self._product(self._free, np.eye(len(self._free)))
        self._follow = coupling[self.shrunk] @ pinvh(coupling[self._free])

    def reduce(self, sums: Floats) -> Floats:
        """A gradient in all moving weights, as one in the shrunk weights alone."""
        reduced: Floats = ((sums[self.shrunk] - self._follow @ sums[self._free]).T * self.scale).T
        return reduced

    def apply(self, block: Floats) -> Floats:
        return self.reduce(self._product(self.shrunk, (block.T * self.scale).T))

    def matrix(self) -> Floats:
        return self.reduce(self.curvature.hessian(self.design)[:, self.shrunk] * self.scale)

    def _product(self, columns: Indices, block: Floats) -> Floats:
        moves = np.zeros((self.design.n_columns, *block.shape[1:]))
        if block.size == 0:
            return moves
        moves[columns] = block
        changes = np.apply_along_axis(
            lambda change: self.curvature.apply(change.copy()), 0, self.design.matvec(moves)
        )
        return self.design.rmatvec(np.ascontiguousarray(changes))


def spectrum_of(output: Output) -> Spectrum | None:
    """None if no weight is shrunk, or the loss has no curvature to weigh the penalty against."""
    weights, curvature = output.weights, output.curvature
    if weights is None or curvature is None or not curvature.any():
        return None
    penalty, coef = weights.penalty, np.resize(weights.coef, weights.design.n_columns)
    # A weight that an L1 part holds at zero stays there, and so does one on a bound.
    is_moving = penalty.violations(coef, np.zeros_like(coef)) == np.inf
    for is_on_bound in penalty.at_bounds(coef) or ():
        is_moving &= ~is_on_bound
    moving = np.flatnonzero(is_moving)
    if not penalty.l2[moving].any():
        return None
    hessian = _Hessian(weights, moving, output.coupled or DiagonalCurvature(curvature))
    eigenvalues, vectors, is_complete = _eigenpairs(hessian)
    if len(eigenvalues) == 0:
        return None
    columns = moving[hessian.shrunk]
    after = (coef[columns] / hessian.scale) @ vectors
    vectors *= np.where(after < 0.0, -1.0, 1.0)
    after = np.abs(after)
    descent = hessian.design.rmatvec(output.duals) - (penalty.l1 * np.sign(coef))[moving]
    before = after + hessian.reduce(descent) @ vectors / eigenvalues
    freedom = float(np.sum(eigenvalues / (eigenvalues + hessian.strength)))
    if not is_complete:
        freedom += _freedom_beyond(hessian, vectors)
    vectors *= hessian.scale[:, None]
    strength = hessian.strength
    return Spectrum(columns, vectors, eigenvalues, strength, before, after, freedom, is_complete)


def _eigenpairs(hessian: _Hessian) -> tuple[Floats, Floats, bool]:
    """Falling eigenvalues that are not zero, their vectors, and whether there are no others."""
    side, rank = len(hessian.shrunk), int(np.count_nonzero(hessian.curvature.diagonal))
    affordable = BLOCK_ENTRIES // max(side, hessian.design.n_rows)
    count, is_complete = side, True
    if rank < min(affordable, side // 2):
        values, vectors = _leading(hessian, rank, passes=2)
    elif side <= MOST_FULL_COLUMNS:
        values, vectors = eigh(hessian.matrix())
    else:
        count, is_complete = min(max(affordable, _FEWEST_DIRECTIONS), _MOST_DIRECTIONS), False
        values, vectors = _leading(hessian, count + _SPARE_DIRECTIONS, _PASSES)
    kept = np.flatnonzero(values > 16.0 * EPSILON * np.sqrt(side) * max(values[-1], 0.0))
    order = kept[::-1][:count]
    return values[order], vectors[:, order], is_complete or len(kept) <= count


def _leading(hessian: _Hessian, count: int, passes: int) -> tuple[Floats, Floats]:
    """Subspace iteration from a fixed random start. It is exact if ``count`` reaches the rank."""
    basis = np.random.default_rng(0).standard_normal((len(hessian.shrunk), count))
    for _ in range(passes):
        basis = qr(hessian.apply(basis), mode="economic", overwrite_a=True)[0]
    values, mixtures = eigh(basis.T @ hessian.apply(basis))
    return values, basis @ mixtures


def _freedom_beyond(hessian: _Hessian, known: Floats) -> float:
    """The trace of H(H + λ)⁻¹ outside the known directions, by Hutchinson's random probes."""
    side, generator, total = len(known), np.random.default_rng(0), 0.0
    shifted = LinearOperator(
        (side, side), lambda v: hessian.apply(v) + hessian.strength * v, dtype=np.float64
    )
    for _ in range(_PROBES):
        probe = generator.choice([-1.0, 1.0], side)
        probe -= known @ (probe @ known)
        total += probe @ cg(shifted, hessian.apply(probe), rtol=1e-3, maxiter=_PROBE_STEPS)[0]
    return max(float(total) / _PROBES, 0.0)
