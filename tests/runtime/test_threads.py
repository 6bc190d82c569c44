"""Loops and tasks that are shared among threads."""

import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from marginfit.runtime.native import next_task
from marginfit.runtime.team import Team
from marginfit.runtime.threads import cores, in_parts, side_by_side, stripe_of, using_cores

pytestmark = pytest.mark.usefixtures("eight_cores")
# Only a guard against hanging.
PATIENCE = 600


@in_parts
def count_visits(part, parts, values, visits):
    start, stop = stripe_of(len(values), part, parts)
    total = 0.0
    for i in range(start, stop):
        visits[i] += 1
        total += values[i]
    return total


@in_parts
def take_tasks(part, parts, counter, visits, bytes_needed):
    task = next_task(counter)
    while task < len(visits):
        visits[task] += len(np.empty(bytes_needed, np.uint8))
        task = next_task(counter)


def sums_of_parts(repeats=1):
    values, visits = np.random.default_rng(0).normal(size=5003), np.zeros(5003, int)
    with using_cores(4):
        sums = {count_visits(4, values, visits) for _ in range(repeats)}
    assert (visits == repeats).all()
    assert list(sums) == pytest.approx([values.sum()])
    return sums


def test_each_part_runs_once_and_timing_changes_no_digit():
    with ThreadPoolExecutor(3) as leaders:
        assert len(set().union(*leaders.map(sums_of_parts, [500] * 3))) == 1


@pytest.mark.parametrize(("n_jobs", "parts"), [(1, 40), (2, 31), (3, 48), (8, 5), (8, 333)])
def test_many_parts_each_run_once_and_are_summed_in_a_fixed_order(n_jobs, parts, monkeypatch):
    """The values differ so in size that another order would give other digits."""
    random, visits = np.random.default_rng(0), np.zeros(100 * parts, int)
    shape = 100, len(visits)
    rows = random.normal(size=shape) * 10.0 ** random.uniform(-8.0, 8.0, shape)
    with using_cores(n_jobs):
        sums = [count_visits(parts, values, visits) for values in rows]
        assert (visits == len(rows)).all()
        assert sums == pytest.approx(rows.sum(axis=1), rel=0.0, abs=1e-4)
        monkeypatch.setattr("marginfit.runtime.threads._idle_teams", lambda size: [])
        monkeypatch.setattr(Team, "_grow", lambda team, size: None)  # the leader does every part
        assert sums == [count_visits(parts, values, visits) for values in rows]


def test_parts_that_draw_tasks_from_a_counter():
    visits = np.zeros(100_000, int)
    with using_cores(3):
        take_tasks(3, np.zeros(1, np.intp), visits, 1)
        assert (visits == 1).all()
        with pytest.raises(MemoryError):
            take_tasks(3, np.zeros(1, np.intp), visits, 2**62)


def test_idle_workers_sleep_and_can_be_woken():
    expected, give_up = sums_of_parts(), time.monotonic() + 60
    workers = [each for each in threading.enumerate() if each.name.startswith("marginfit")]
    clocks = [time.pthread_getcpuclockid(each.ident) for each in workers]
    used = None
    while used != (used := list(map(time.clock_gettime_ns, clocks))):
        assert time.monotonic() < give_up
        time.sleep(0.1)
    assert meet(4) == [1] * 4
    assert sums_of_parts() == expected


def meet(count, n_jobs=None):
    """Each task's cores. They all wait until all have begun."""
    meeting = threading.Barrier(count, timeout=PATIENCE)
    with using_cores(n_jobs or count):
        return side_by_side(lambda _: (meeting.wait(), cores())[1], range(count))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_starts_its_own_workers():
    expected, _ = sums_of_parts(), meet(4)
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(meet, [4]).get(PATIENCE) == [1] * 4
        assert child.apply_async(sums_of_parts).get(PATIENCE) == expected


def test_a_last_round_of_tasks_shares_out_all_cores():
    assert meet(3, n_jobs=8) == [3, 3, 2]
    with using_cores(4):
        assert side_by_side(lambda _: cores(), range(6)) == [1, 1, 1, 1, 2, 2]
        assert side_by_side(lambda _: cores(), range(5), at_once=2) == [2, 2, 2, 2, 4]


def test_no_more_threads_than_cores():
    with using_cores(100):
        assert cores() == 8


def test_an_error_that_a_task_catches_stops_no_other():
    def task(_):
        with pytest.raises(ZeroDivisionError):
            side_by_side(lambda divisor: 1 / divisor, [0, 1])
        return side_by_side(abs, [-1, -2])

    with using_cores(4):
        assert side_by_side(task, range(2)) == [[1, 2]] * 2
