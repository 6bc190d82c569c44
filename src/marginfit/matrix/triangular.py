"""Products with an upper triangular matrix that skip its zeros, and let other threads run."""

import numpy as np

from marginfit.runtime.arrays import Array
from marginfit.runtime.threads import side_by_side

_PANEL = 256


def times_upper(rows: Array, upper: Array) -> Array:
    """rows @ upper, as a new array."""
    product = np.empty(rows.shape, upper.dtype)

    def fill(start: int) -> None:
        stop = start + _PANEL
        product[:, start:stop] = rows[:, :stop] @ upper[:stop, start:stop]

    side_by_side(fill, range(0, len(upper), _PANEL)[::-1])
    return product
