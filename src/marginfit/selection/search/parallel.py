"""Many fits side by side: on our threads, or on the user's joblib backend."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import scipy.sparse as sp
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend
from sklearn import config_context, get_config

from marginfit.estimators.linear.base import LinearModel
from marginfit.estimators.linear.least_squares import ElasticNet
from marginfit.runtime.threads import side_by_side, using_cores

Result = TypeVar("Result")

# From this many entries of X, one fit keeps all cores busy, and each more is another copy of X.
_LARGE = 10_000_000
# So much work in a pass over the data leaves the GIL free for one more fit.
_WORTH_THREADS, _WORK_PER_ROW = 400_000, 20
# A linear fit on wide data works on about so many columns for each row, however many there are.
_COLUMNS_PER_ROW = 4
# A traced path spends less of its time in Python.
_WORTH_THREADS_IF_TRACED = 100_000


def count_at_once(model: Any, X: Any) -> int:
    """How many fits may run side by side. Any further threads are better spent within each."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) != 2:
        return sys.maxsize
    entries = X.nnz if sp.issparse(X) else shape[0] * shape[1]
    if entries >= _LARGE:
        return 1
    per_row = shape[0]
    if isinstance(model, LinearModel):
        entries, per_row = min(entries, _COLUMNS_PER_ROW * shape[0] ** 2), _WORK_PER_ROW
    least = _WORTH_THREADS_IF_TRACED if isinstance(model, ElasticNet) else _WORTH_THREADS
    return 1 + int(entries + per_row * shape[0]) // least


def run_all(
    job: Callable[..., Result],
    arguments: Sequence[tuple[Any, ...]],
    at_once: int,
    n_jobs: int | None,
    advance: Callable[[], None],
) -> list[Result]:
    """``[job(*each) for each in arguments]``. Processes always overlap the jobs."""
    backend, configured = get_active_backend(prefer="threads")
    config = get_config()

    def counted(result: Result) -> Result:
        advance()
        return result

    if not getattr(backend, "uses_threads", False):
        form = "generator" if backend.supports_return_generator else "list"
        workers = Parallel(n_jobs=n_jobs or configured or -1, return_as=form)
        with using_cores(n_jobs):  # given one job, joblib runs it in this thread
            results = workers(delayed(_in_worker)(config, job, *each) for each in arguments)
            return [counted(result) for result in results]

    def run(each: tuple[Any, ...]) -> Result:
        with config_context(**config):  # scikit-learn keeps its settings per thread
            return counted(job(*each))

    # Unlike joblib's threads, ours share out the cores and stop in mid-fit at Ctrl-C.
    with using_cores(n_jobs):
        return side_by_side(run, arguments, at_once)


def _in_worker(config: dict[str, Any], job: Callable[..., Result], *arguments: Any) -> Result:
    with config_context(**config), using_cores(None):
        return job(*arguments)
