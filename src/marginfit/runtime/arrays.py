"""Names for array types, and two conversions that every layer needs."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]

EPSILON = float(np.finfo(np.float64).eps)


def read_only(array: Array) -> Array:
    """A view that nothing can write to, so memory maps need no compilation of their own."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def to_dense(values: Any) -> Any:
    """A sparse matrix as an array; anything else as it is."""
    return values.toarray() if sp.issparse(values) else values
