"""Telling the user at the start that a kernel fit will be long."""

import scipy.sparse as sp

from marginfit.runtime.threads import count_cores
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.messages import warn

# The scoring fit and the final one evaluate the kernel for each pair of rows about this often,
# at about this speed on each core.
_PASSES = 4.0
_OPERATIONS_PER_SECOND = 2e10
_OPERATIONS_BESIDE_COLUMNS = 20
_LONG_SECONDS = 600


def warn_if_slow(data: Dataset, jobs: int | None) -> None:
    columns = data.X.nnz / len(data) if sp.issparse(data.X) else data.X.shape[1]
    columns += sum(counts.nnz for counts in getattr(data.X, "counts", ())) / len(data)
    operations = _PASSES * len(data) ** 2 * (2 * columns + _OPERATIONS_BESIDE_COLUMNS)
    seconds = operations / (_OPERATIONS_PER_SECOND * count_cores(jobs))
    if seconds >= _LONG_SECONDS:
        span = f"{seconds / 3600:,.0f} hours" if seconds >= 7200 else f"{seconds / 60:.0f} minutes"
        warn(
            f"A kernel on {len(data):,} rows may take {span}: its time grows with the square of "
            "the rows.\nA linear model is far faster: press Ctrl-C, and leave out --kernel."
        )
