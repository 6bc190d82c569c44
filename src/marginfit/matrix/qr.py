"""The R of a QR factorisation of weighted rows, from a run of them at a time."""

from collections.abc import Callable

import numpy as np

from marginfit.runtime.arrays import Floats
from marginfit.runtime.threads import checkpoint

_RUN = 4096


def upper_triangle(parts: list[Floats]) -> Floats:
    """The R of some groups of rows, stacked."""
    return np.asarray(np.linalg.qr(np.vstack(parts), mode="r"))


def triangle_of(dense_rows: Callable[[int, int], Floats], roots: Floats, *, ones: bool) -> Floats:
    """R with RᵀR = AᵀA, where A = diag(roots)·X, after a first column of ``ones`` if asked."""
    parts: list[Floats] = []
    for start in range(0, len(roots), _RUN):
        checkpoint()
        scale = roots[start : start + _RUN, None]
        rows = dense_rows(start, start + _RUN) * scale
        parts = [upper_triangle([*parts, np.hstack([scale, rows]) if ones else rows])]
    return parts[0]
