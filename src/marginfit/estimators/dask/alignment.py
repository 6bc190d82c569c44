"""Keeps each row of X with its own target, weight and offset.

A shuffle orders the rows of a block as they happen to arrive. Two columns of one merged frame that
are computed apart therefore do not line up, and nothing in their values shows it.
"""

import re
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

from marginfit.estimators.inputs import is_dask

# The names of the tasks in which Dask's frames exchange rows.
_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle-|hashjoinp2p-")


def in_same_order(X: Any, **columns: Any) -> tuple[Any, ...]:
    """X and then the columns. Those that come from a shuffle are computed together, and held."""
    import dask

    per_row = {name: as_array(values) for name, values in columns.items() if np.ndim(values)}
    shuffles = _shuffles(X)
    for name, values in per_row.items():
        if _shuffles(values) != shuffles:
            raise ValueError(
                f"X and {name} do not come from the same merge or shuffle, so their rows may be in "
                "different orders. Pass columns of one Dask frame, not arrays made from them; or "
                "persist the frame, or write it to Parquet, before you split it."
            )
    if shuffles and per_row:
        X, per_row = dask.persist(X, per_row, optimize_graph=False)
    return X, *(columns | per_row).values()


def as_array(values: Any) -> Any:
    """A Dask frame as a Dask array with a block for each partition. Anything else as it is."""
    if not hasattr(values, "to_dask_array"):
        return values
    import dask
    import dask.array as da
    from dask.highlevelgraph import HighLevelGraph

    # The optimiser would give each column a shuffle of its own, and tuning would join the
    # partitions of a narrow y but not those of X.
    with dask.config.set({"optimization.tune.active": False}):
        parts = values.to_delayed(optimize_graph=not _shuffles(values))
    if values.ndim == 1:
        trailing: tuple[int, ...] = ()
        dtype: Any = values.dtype if isinstance(values.dtype, np.dtype) else None
    else:
        trailing = (len(values.columns),)
        dtype = np.float32 if set(values.dtypes) == {np.dtype(np.float32)} else np.float64
    name, convert = f"rows-{uuid4().hex}", partial(np.asarray, dtype=dtype)
    first_column = (0,) * len(trailing)
    tasks = {(name, index, *first_column): (convert, part.key) for index, part in enumerate(parts)}
    graph = HighLevelGraph.from_collections(name, tasks, dependencies=parts[:1])
    chunks = (np.nan,) * len(parts), *((width,) for width in trailing)
    return da.Array(graph, name, chunks, dtype=dtype or object)


def _shuffles(values: Any) -> set[str]:
    if not is_dask(values):
        return set()
    names = {str(key[0] if isinstance(key, tuple) else key) for key in values.__dask_graph__()}
    return set(filter(_SHUFFLE.search, names))
