"""From Dask's arrays and frames to their blocks, without moving any block."""

from collections import Counter
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from marginfit.estimators.dask.alignment import as_array
from marginfit.estimators.inputs import is_dask
from marginfit.estimators.sparse_inputs import check_sparse
from marginfit.matrix.base import is_matrix
from marginfit.matrix.dask.cluster import active_client, hold_delayed
from marginfit.matrix.dask.partition import Recipe
from marginfit.runtime.arrays import Indices

MISALIGNED = (
    "The blocks of X and y have different numbers of rows. Take both from the same frame, or "
    "give X known chunk sizes, with to_dask_array(lengths=True) or compute_chunk_sizes()."
)
# A constant of up to this many bytes, such as the columns' means, is copied into each recipe.
_SMALL_CONSTANT = 2**22


def as_matrix(estimator: Any, X: Any, *, reset: bool) -> Any:
    """A two-dimensional Dask array with whole rows in each block. Its columns are checked."""
    import pandas as pd

    if X.ndim != 2:
        raise ValueError(f"X has {X.ndim} dimensions, not 2. Give it rows and columns.")
    if not X.shape[1] > 0:
        raise ValueError(
            "X has no columns, or an unknown number. Select some, or call compute_chunk_sizes()."
        )
    if hasattr(X, "columns"):
        if text := [name for name, kind in X.dtypes.items() if kind.kind not in "fiub"]:
            raise ValueError(f"The columns {text} are not numeric. Encode them, or drop them.")
        names = pd.DataFrame(columns=X.columns)
        validate_data(estimator, names, reset=reset, skip_check_array=True)
        if set(X.dtypes) not in ({np.dtype(np.float32)}, {np.dtype(np.float64)}):
            X = X.astype(np.float64)
        return as_array(X)
    validate_data(estimator, np.empty((0, X.shape[1])), reset=reset, skip_check_array=True)
    return X.rechunk({1: -1}) if X.numblocks[1] > 1 else X.copy()


def as_column(values: Any) -> Any:
    """A Dask array of known chunks."""
    import dask.array as da

    if not is_dask(values):
        return da.from_array(np.atleast_1d(values), chunks=-1)
    # Measuring reads the column, so it is held from then on.
    return values.persist().compute_chunk_sizes() if np.isnan(values.shape[0]) else values


def held_column(column: Any, name: str, lengths: tuple[int, ...], used: Indices) -> list[Any]:
    """A column in the workers' memory, cut as the ``used`` blocks of X are."""
    if column.shape[0] != sum(lengths):
        raise ValueError(
            f"{name} has {column.shape[0]} rows, but X has {sum(lengths)}. Give one for each row."
        )
    sizes = tuple(int(lengths[index]) for index in used)
    blocks = column.rechunk((sizes, *column.shape[1:])).to_delayed().ravel().tolist()
    return hold_delayed(blocks)


def sources_of(X: Any, used: Indices) -> list[Any]:
    """Blocks that are made independently, as from files, are left as recipes; others are held."""
    from dask import compute, delayed

    blocks = X.to_delayed().ravel()
    if np.isnan(X.shape[0]) and any(compute(*(b.shape[0] for b in np.delete(blocks, used)))):
        raise ValueError(MISALIGNED)
    blocks = blocks[used].tolist()
    if _is_persisted(X) or (recipes := _recipes(blocks)) is None:
        return hold_delayed(blocks)
    return hold_delayed([delayed(recipe, traverse=False) for recipe in recipes])


def as_floats(block: Any) -> Any:
    if is_matrix(block):
        return block
    check_sparse(block, "A block of X")
    block = sp.csr_array(block.tocsr()) if hasattr(block, "tocsr") else block
    return check_array(
        block, "csr", dtype=(np.float64, np.float32), ensure_all_finite=False, ensure_min_samples=0
    )


def _is_persisted(X: Any) -> bool:
    if active_client() is None:
        return False
    from distributed import futures_of

    return bool(futures_of(X))


def _recipes(blocks: list[Any]) -> list[Recipe] | None:
    """None if blocks share any work, which each recipe would repeat."""
    from dask.core import istask
    from dask.optimization import cull
    from dask.sizeof import sizeof

    graph, recipes = dict(blocks[0].__dask_graph__()), []
    uses: Counter[Any] = Counter()
    for block in blocks:
        own = cull(graph, [block.key])[0]
        uses.update(own.keys())
        shared = (graph[key] for key in own if uses[key] == 2)
        if any(istask(node) or sizeof(node) > _SMALL_CONSTANT for node in shared):
            return None
        recipes.append(Recipe(own, block.key))
    return recipes
