"""What a kernel will cost: a warning if a fit will be long, and the exact gap if it is cheap."""

from typing import Any

import scipy.sparse as sp

from marginfit.problem.certificate import Certificate
from marginfit.runtime.threads import count_cores
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.messages import warn

# The scoring fit and the final one evaluate the kernel for each pair of rows about this often,
# at about this speed on each core.
_PASSES = 4.0
_OPERATIONS_PER_SECOND = 2e10
_OPERATIONS_BESIDE_COLUMNS = 20
_LONG_SECONDS = 600
# The exact gap takes seconds on the first of these numbers of rows. On the second for each
# landmark, it takes a few times as long as the fit.
_FEW_ROWS, _MOST_ROWS_PER_LANDMARK = 50_000, 200
# Exact fits are far quicker on fewer rows than this for each landmark, and rank settings alike.
_FEWEST_ROWS_PER_LANDMARK = 8


def warn_if_slow(data: Dataset, jobs: int | None, *, takes_landmarks: bool = True) -> None:
    columns = data.X.nnz / len(data) if sp.issparse(data.X) else data.X.shape[1]
    columns += sum(counts.nnz for counts in getattr(data.X, "counts", ())) / len(data)
    operations = _PASSES * len(data) ** 2 * (2 * columns + _OPERATIONS_BESIDE_COLUMNS)
    seconds = operations / (_OPERATIONS_PER_SECOND * count_cores(jobs))
    if seconds >= _LONG_SECONDS:
        span = f"{seconds / 3600:,.0f} hours" if seconds >= 7200 else f"{seconds / 60:.0f} minutes"
        cure = "set --landmarks to about 2000, or " if takes_landmarks else ""
        warn(
            f"A kernel on {len(data):,} rows may take {span}: its time grows with the square of "
            f"the rows.\nFor a far faster fit, press Ctrl-C. Then {cure}leave out --kernel."
        )


def tunes_on_exact_fits(landmarks: int | None, n_rows: int) -> bool:
    return landmarks is not None and n_rows < _FEWEST_ROWS_PER_LANDMARK * landmarks


def exact_certificate_if_cheap(estimator: Any, X: Any, y: Any, weights: Any) -> Certificate | None:
    """For a model on landmarks."""
    most = max(_FEW_ROWS, _MOST_ROWS_PER_LANDMARK * estimator.n_landmarks)
    if estimator.shape_fit_[0] > most:
        return None
    certificate: Certificate = estimator.exact_certificate(X, y, weights)
    return certificate
