"""Names for array types, and the form in which kernels receive a user's array."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]

EPSILON = float(np.finfo(np.float64).eps)


def read_only(array: Array) -> Array:
    """A view that no kernel can write to, so memory maps need no compilation of their own."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
