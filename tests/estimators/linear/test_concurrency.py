"""Fits beside each other, in threads and in processes, and a fit that is interrupted."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

import numpy as np
import pytest
from fixtures.linear import classes, one_of_each, two_classes
from numpy.testing import assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

from marginfit import LinearSVC, Ridge
from marginfit.runtime.threads import using_cores
from marginfit.solvers.budget import Budget

# Only a guard against hanging.
PATIENCE = 600
FIT = """
import sys, numpy, marginfit
data = numpy.load(sys.argv[1])
print(marginfit.Ridge().fit(data["X"], data["y"]).coef_.tobytes().hex())
"""


def blas_threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


def test_eight_threads_give_the_results_of_lone_fits_and_leave_blas_as_it_was():
    X, y = classes(6000, 40, 3)
    models = [*one_of_each(n_jobs=2), LinearSVC(p=1, n_jobs=2), LinearSVC(penalty="l1", n_jobs=2)]
    alone, start = [clone(model).fit(X, y) for model in models], threading.Barrier(8)

    def fit(model):
        start.wait(PATIENCE)
        return model.fit(X, y)

    before = blas_threads()
    with ThreadPoolExecutor(8) as pool:
        for lone, crowded in zip(alone, pool.map(fit, models), strict=True):
            assert_array_equal(crowded.coef_, lone.coef_)
            assert crowded.certificate_ == lone.certificate_
        assert blas_threads() == before


def test_blas_is_restored_by_the_last_fit_to_end_even_on_another_thread():
    before, first, second = blas_threads(), using_cores(1), using_cores(1)
    with ThreadPoolExecutor(1) as other:
        with first:
            other.submit(second.__enter__).result()
        assert set(other.submit(blas_threads).result()) <= {1}
        other.submit(second.__exit__, None, None, None).result()
    assert blas_threads() == before


@pytest.fixture
def ctrl_c_raises():
    """A test run in the background inherits a SIGINT that is ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c_raises")
def test_ctrl_c_stops_every_thread_of_a_fit(monkeypatch):
    X, y = classes(6000, 40, 4)
    model, allows_step = LinearSVC(p=1, n_jobs=2), Budget.allows_step
    working, interrupted, outcome = threading.Event(), threading.Event(), Future()

    def step(budget):
        """The signal arrives when both threads are in the middle of a class."""
        if threading.current_thread() is threading.main_thread():
            working.wait(PATIENCE)
            signal.raise_signal(signal.SIGINT)
        working.set()
        interrupted.wait(PATIENCE)
        try:
            outcome.set_result(allows_step(budget))
        except CancelledError:
            outcome.set_result("stopped")
            raise

    monkeypatch.setattr(Budget, "allows_step", step)
    with threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
        interrupted.set()
        assert blas_threads() == before
    assert outcome.result(PATIENCE) == "stopped"
    assert not hasattr(model, "coef_")
    monkeypatch.undo()
    assert model.fit(X, y).certificate_.converged


def fit_in_processes(count, folder, **environment):
    X, y = two_classes()
    np.savez(folder / "data.npz", X=X, y=y)
    command = [sys.executable, "-W", "error", "-c", FIT, folder / "data.npz"]
    options = {"env": os.environ | environment, "stdout": subprocess.PIPE, "text": True}
    children = [subprocess.Popen(command, **options) for _ in range(count)]
    outputs = [child.communicate(timeout=PATIENCE)[0].strip() for child in children]
    assert outputs == [Ridge().fit(X, y).coef_.tobytes().hex()] * count


def test_four_processes_fill_one_empty_cache_and_a_fifth_only_reads_it(tmp_path):
    def written():
        return {path: path.stat().st_mtime_ns for path in cache.rglob("*.nb[ic]")}

    cache = tmp_path / "cache"
    fit_in_processes(4, tmp_path, NUMBA_CACHE_DIR=str(cache))
    filled = written()
    fit_in_processes(1, tmp_path, NUMBA_CACHE_DIR=str(cache))
    assert filled
    assert written() == filled


def test_no_writable_cache_folder(tmp_path):
    (tmp_path / "file").touch()  # not even root can make a folder inside a file
    fit_in_processes(
        1,
        tmp_path,
        NUMBA_CACHE_DIR=str(tmp_path / "file" / "cache"),
        NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator",
    )


def test_a_thread_can_still_share_out_work_after_the_main_one_has_ended():
    script = """
import threading
from marginfit.runtime.threads import side_by_side, using_cores
def work():
    threading.main_thread().join()
    with using_cores(2):
        print(side_by_side(abs, [-1, -2, -3]))
threading.Thread(target=work).start()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout == "[1, 2, 3]\n"
