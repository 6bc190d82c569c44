"""Is a Gram matrix positive semidefinite? If not, the problem is not convex and has no dual."""

import math
import warnings
from bisect import bisect_left

import numpy as np
from scipy.linalg import LinAlgError, cholesky
from scipy.sparse.linalg import lobpcg

from marginfit.matrix.gram.base import Gram
from marginfit.runtime.arrays import EPSILON, Floats, Indices
from marginfit.runtime.threads import checkpoint

# Up to this many rows the test is complete. Beyond, it costs far more than the fit.
_FACTORED_ROWS = 2500
_SEARCH_STEPS = 24
# Kernels computed in float64 through ‖x‖² + ‖z‖² − 2x·z are often this far off.
_LEAST_TOLERANCE = 1e-9
_SHIFTS_TRIED = 16


def indefiniteness(gram: Gram, diagonal: Floats, epsilon: float) -> float:
    """A small τ for which K + τ·diag(K) is positive semidefinite.

    It is infinite if K is asymmetric, or needs more than its rounding could explain. A large K is
    factored in interleaved groups of rows, and then searched for a direction that spans them.
    """
    n_rows = len(diagonal)
    if diagonal.min() < 0.0:
        return math.inf
    tolerance = max(_LEAST_TOLERANCE, 16.0 * math.sqrt(n_rows) * epsilon)
    scale = 1.0 / np.sqrt(np.maximum(diagonal, epsilon * diagonal.max() or 1.0))
    count = 1 if n_rows <= _FACTORED_ROWS else math.ceil(2 * n_rows / _FACTORED_ROWS)
    shift = 4.0 * math.sqrt(n_rows / count) * EPSILON
    for first in range(count):
        rows = np.arange(first, n_rows, count)
        shift = _least_shift(gram, rows, scale[rows], shift, tolerance)
    if count > 1 and shift < math.inf:
        found = -_least_eigenvalue_found(gram, scale, tolerance)
        if not found <= tolerance:
            return math.inf
        # Each group may hold an equal share of one negative direction.
        shift = max(count * shift, found)
    return shift


def _least_shift(gram: Gram, rows: Indices, scale: Floats, least: float, most: float) -> float:
    block = gram.block(rows, rows) * scale
    block *= scale[:, None]
    probe = np.random.default_rng(0).standard_normal(len(rows))
    asymmetry = np.abs(block @ probe - probe @ block).max() / math.sqrt(len(rows))
    if not (least <= most and asymmetry <= most):
        return math.inf
    if asymmetry > least:
        block = (block + block.T) / 2.0

    def has_factor(shift: float) -> bool:
        checkpoint()
        shifted = block.copy()
        shifted.flat[:: len(rows) + 1] += shift
        try:
            cholesky(shifted.T, lower=True, overwrite_a=True, check_finite=False)
        except LinAlgError:
            return False
        return True

    if has_factor(least):
        return least
    shifts = [*np.geomspace(least, most, _SHIFTS_TRIED)[1:].tolist(), math.inf]
    return float(shifts[bisect_left(shifts, True, hi=len(shifts) - 1, key=has_factor)])


def _least_eigenvalue_found(gram: Gram, scale: Floats, tolerance: float) -> float:
    rows = np.arange(len(scale))

    def times(vectors: Floats) -> Floats:
        checkpoint()
        return np.column_stack([scale * gram.apply(rows, scale * v, rows) for v in vectors.T])

    probes = np.random.default_rng(0).standard_normal((len(rows), 2)) / math.sqrt(len(rows))
    across = probes.T @ times(probes)
    if not abs(across[0, 1] - across[1, 0]) <= tolerance:
        return -math.inf
    with warnings.catch_warnings(action="ignore"):  # it is stopped long before it converges
        values, _ = lobpcg(times, probes[:, :1], tol=1e-14, maxiter=_SEARCH_STEPS, largest=False)
    return float(values[0])
