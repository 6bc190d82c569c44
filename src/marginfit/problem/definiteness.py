"""Is a Gram matrix positive semidefinite? If not, the problem is not convex and has no dual."""

import math

import numpy as np
from scipy.linalg import LinAlgError, cholesky, eigvalsh

from marginfit.problem.kernel_tiles import Gram
from marginfit.runtime.arrays import Floats, Indices
from marginfit.runtime.threads import checkpoint

# Up to this many rows the test is complete. Beyond, it costs far more than the fit.
_FACTORED_ROWS = 2500
_KRYLOV_STEPS = 24
# Kernels computed in float64 through ‖x‖² + ‖z‖² − 2x·z are often this far off.
_LEAST_TOLERANCE = 1e-9


def is_semidefinite(gram: Gram, diagonal: Floats, epsilon: float) -> bool:
    """False if K is found asymmetric, or with an eigenvalue that rounding cannot make negative.

    K is judged after scaling to a unit diagonal. A large one is factored in interleaved groups
    of rows, and then searched for a negative direction that spans the groups.
    """
    n_rows = len(diagonal)
    if diagonal.min() < 0.0:
        return False
    tolerance = max(_LEAST_TOLERANCE, 16.0 * math.sqrt(n_rows) * epsilon)
    scale = 1.0 / np.sqrt(np.maximum(diagonal, epsilon * diagonal.max() or 1.0))
    count = 1 if n_rows <= _FACTORED_ROWS else math.ceil(2 * n_rows / _FACTORED_ROWS)
    groups = (np.arange(first, n_rows, count) for first in range(count))
    if not all(_has_factor(gram, rows, scale[rows], tolerance) for rows in groups):
        return False
    return count == 1 or not _has_negative_direction(gram, scale, tolerance)


def _has_factor(gram: Gram, rows: Indices, scale: Floats, tolerance: float) -> bool:
    checkpoint()
    block = gram.block(rows, rows) * scale
    block *= scale[:, None]
    probe = np.random.default_rng(0).standard_normal(len(rows))
    if not np.abs(block @ probe - probe @ block).max() <= tolerance * math.sqrt(len(rows)):
        return False
    block.flat[:: len(rows) + 1] += tolerance
    try:
        cholesky(block.T, lower=True, overwrite_a=True, check_finite=False)
    except LinAlgError:
        return False
    return True


def _has_negative_direction(gram: Gram, scale: Floats, tolerance: float) -> bool:
    """Project K on a Krylov space, which finds the ends of its spectrum first."""
    rows = np.arange(len(scale))
    basis, images = np.zeros((2, _KRYLOV_STEPS, len(scale)))
    direction = np.random.default_rng(0).standard_normal(len(scale))
    for step in range(_KRYLOV_STEPS):
        checkpoint()
        for _ in range(2):
            direction = direction - (basis @ direction) @ basis
        basis[step] = direction / (np.linalg.norm(direction) or 1.0)
        direction = images[step] = scale * gram.apply(rows, scale * basis[step], rows)
    projected = basis @ images.T
    asymmetry = np.abs(projected - projected.T).max()
    return not (asymmetry <= tolerance and eigvalsh(projected)[0] >= -tolerance)
