"""SciPy builds a sparse matrix from any indices, and its loops, like ours, then trust them.

Its ``check_format`` changes the matrix, passes some that are malformed, and lacks most formats.
"""

from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse as sp

from marginfit.runtime.arrays import Array


def check_sparse(X: Any, name: str = "X") -> None:
    """Refuse a malformed sparse matrix, before anything converts or slices it."""
    if sp.issparse(X) and (fault := _fault(X)):
        raise ValueError(
            f"{name} is a malformed {X.format.upper()} matrix of shape {X.shape}: {fault}. "
            "Check the arrays and the shape that it was built from; indices count from 0."
        )


def _fault(X: Any) -> str | None:
    match X.format:
        case "csr" | "csc" | "bsr":
            return _compressed_fault(X)
        case "coo":
            if {axis.shape for axis in X.coords} != {X.data.shape} or len(X.coords) != X.ndim:
                return "its indices and values differ in number"
            return next(filter(None, map(_index_fault, X.coords, X.shape)), None)
        case "lil":
            if len(X.rows) != X.shape[0] or [*map(len, X.rows)] != [*map(len, X.data)]:
                return "its rows, indices and values differ in number"
            return _index_fault(np.fromiter(chain.from_iterable(X.rows), np.int64), X.shape[1])
        case "dia" if X.data.ndim != 2 or X.data.shape[:1] != X.offsets.shape:
            return "its offsets and diagonals differ in number"
    return None  # DOK checks each key as it is set


def _compressed_fault(X: Any) -> str | None:
    lines, width = X.shape[::-1] if X.format == "csc" else (1, *X.shape)[-2:]
    indptr, indices, block = X.indptr, X.indices, X.data.shape[1:]
    if indices.shape != X.data.shape[:1] or len(block) != (2 if X.format == "bsr" else 0):
        return "its indices and values differ in number"
    if block:
        if not all(block) or lines % block[0] or width % block[1]:
            return f"blocks of shape {block} do not tile it"
        lines, width = lines // block[0], width // block[1]
    if indptr.shape != (lines + 1,) or indptr.dtype.kind not in "iu":
        return f"indptr is not {lines + 1} integers"
    if indptr[0] != 0 or indptr[-1] > len(indices) or (indptr[1:] < indptr[:-1]).any():
        return f"indptr does not rise from 0 to the number of stored values, {len(indices)}"
    return _index_fault(indices[: indptr[-1]], width)


def _index_fault(indices: Array, size: int) -> str | None:
    if indices.dtype.kind not in "iu":
        return f"its indices are of type {indices.dtype}"
    # Read as unsigned, a negative index is huge, so one pass checks both ends.
    unsigned = indices.view(indices.dtype.str.replace("i", "u"))
    if indices.size and int(unsigned.max()) >= min(size, 2 ** (8 * indices.itemsize - 1)):
        return f"it has the index {indices[unsigned.argmax()]}, outside 0 to {size - 1}"
    return None
