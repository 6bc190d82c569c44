"""How many threads a fit takes inside other libraries' workers, and how many it leaves to BLAS."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from distributed import Client
from joblib import Parallel, cpu_count, delayed, parallel_config
from threadpoolctl import threadpool_info, threadpool_limits

from marginfit.runtime import blas, threads
from marginfit.runtime.threads import count_cores, side_by_side, using_cores
from marginfit.selection.search.parallel import run_all

# Only a guard against hanging.
PATIENCE = 600


def in_workers(n_jobs, workers=2):
    return set(Parallel(workers)(delayed(count_cores)(n_jobs) for _ in range(2)))


@pytest.mark.usefixtures("eight_cores")
def test_outside_any_worker(monkeypatch):
    assert [count_cores(n_jobs) for n_jobs in (None, -1, -3, -99, 20)] == [8, 8, 6, 1, 20]
    with parallel_config(backend="threading"):
        assert in_workers(None, workers=1) == {count_cores(None)} == {8}
    monkeypatch.setenv("OMP_NUM_THREADS", "3,2")
    assert [count_cores(n_jobs) for n_jobs in (None, -1)] == [3, 8]


@pytest.mark.usefixtures("eight_cores")
def test_a_fit_within_a_fit_has_its_share():
    with using_cores(4):
        assert count_cores(None) == 4
        assert side_by_side(count_cores, [None, -1]) == [2, 2]


@pytest.mark.parametrize("limit", [1, 2])
def test_lokys_limit(limit):
    with parallel_config(backend="loky", inner_max_num_threads=limit):
        assert in_workers(None) == in_workers(-1) == {min(limit, cpu_count())}
        assert in_workers(3) == {3}


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_workers_that_are_told_no_limit(backend):
    with parallel_config(backend=backend):
        assert in_workers(None) == in_workers(-1) == {1}
        for n_jobs in (1, 2):  # of a search
            assert run_all(count_cores, [(None,)] * 2, 2, n_jobs, lambda: None) == [1, 1]


@pytest.mark.usefixtures("eight_cores")
def test_workers_within_workers(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    with parallel_config(backend="threading"):
        assert in_workers(None) == {4}
        assert Parallel(2)(delayed(in_workers)(None) for _ in range(2)) == [{1}, {1}]


@pytest.mark.usefixtures("eight_cores")
def test_dask_workers():
    options = {"processes": False, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with Client(n_workers=1, threads_per_worker=2, protocol="tcp", **options):
        with parallel_config(backend="dask"):
            assert in_workers(None) == in_workers(-1) == {1}
        assert count_cores(None) == 8


def on_three_threads(function):
    meeting = threading.Barrier(3)

    def meet(_):
        meeting.wait(PATIENCE)
        return function()

    with using_cores(3):
        return side_by_side(meet, range(3))


@pytest.mark.usefixtures("eight_cores")
def test_the_installed_blas_is_limited_on_every_thread():
    def limits():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, user_api="blas"):
        before = limits()
        assert set().union(*on_three_threads(limits)) <= {1}
        assert limits() == before


class PerThreadLibrary(threading.local):
    num_threads, threading_layer = 8, "openmp"

    def __init__(self, internal_api):
        self.internal_api = internal_api

    def set_num_threads(self, count):
        self.num_threads = count


@pytest.mark.usefixtures("eight_cores")
@pytest.mark.parametrize("name", ["mkl", "openblas"])
def test_a_blas_with_a_limit_for_each_thread(monkeypatch, name):
    library = PerThreadLibrary(name)
    monkeypatch.setattr(blas, "sys", SimpleNamespace(platform="linux"))
    monkeypatch.setattr(blas, "_loaded", lambda: [library])
    monkeypatch.setattr(blas, "_libraries", blas._libraries.__wrapped__)
    monkeypatch.setattr(threads, "_idle_teams", lambda size: [])
    with ThreadPoolExecutor(1) as other:
        assert on_three_threads(lambda: library.num_threads) == [1, 1, 1]
        second = using_cores(1)
        with using_cores(1):
            other.submit(second.__enter__).result()
        assert (library.num_threads, other.submit(lambda: library.num_threads).result()) == (8, 1)
        other.submit(second.__exit__, None, None, None).result()
        assert other.submit(lambda: library.num_threads).result() == 8
