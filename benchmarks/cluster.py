"""Logistic regression from Parquet on two workers of 2 GB, beside dask-ml.

    python benchmarks/cluster.py write FOLDER [--rows 20000000]
    python benchmarks/cluster.py marginfit FOLDER
    python benchmarks/cluster.py dask-ml FOLDER --objective VALUE [--solver newton] [--limit 240]

``VALUE`` is the objective that marginfit printed. dask-ml is timed up to its first iterate that
comes within 1e-6 of it, so it pays nothing for finding out that it may stop. Each contender runs
in its own process, and dask-ml's needs no marginfit.
"""

import argparse
import json
import logging
import resource
import signal
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client, LocalCluster

COLUMNS = [f"x{j}" for j in range(50)]
ROWS_PER_FILE, C, TOL = 250_000, 1.0, 1e-6


def write(folder, n_rows):
    """Neighbouring columns correlate at 0.8, and their units span two orders of magnitude."""
    rng, width = np.random.default_rng(0), len(COLUMNS)
    units, truth = np.geomspace(0.1, 10.0, width), rng.normal(size=width) * 0.3
    folder.mkdir(parents=True)
    for number in range(n_rows // ROWS_PER_FILE):
        columns = rng.standard_normal((width, ROWS_PER_FILE))
        for j in range(1, width):
            columns[j] = 0.8 * columns[j - 1] + 0.6 * columns[j]
        y = (truth @ columns + rng.logistic(size=ROWS_PER_FILE) > 1.0).astype(np.int8)
        table = pa.table([*((columns + 1.0) * units[:, None]), y], names=[*COLUMNS, "y"])
        pq.write_table(table, folder / f"part-{number:04}.parquet", use_dictionary=False)


def objectives(folder, models):
    """Of each (coef, intercept), from the files and by no contender's code."""
    coef, intercept = (np.array(part) for part in zip(*models, strict=True))
    total = 0.5 * (coef**2).sum(axis=1)
    for path in sorted(folder.glob("*.parquet")):
        table = pq.read_table(path).to_pandas()
        signs = 2.0 * table[["y"]].to_numpy() - 1.0
        margins = signs * (table[COLUMNS].to_numpy() @ coef.T + intercept)
        total += C * np.logaddexp(0.0, -margins).sum(axis=0)
    return total


def bytes_read(client):
    """By the workers, from files. Sockets are not counted here."""
    return sum(client.run(lambda: psutil.Process().io_counters().read_chars).values())


def bytes_sent():
    """Between client, scheduler and workers, with headers, on an otherwise idle loopback."""
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def work_done(client):
    """The tasks run so far, and the bytes that workers have fetched from each other."""

    def counts(dask_worker):
        fetched = sum(entry["total"] for entry in dask_worker.transfer_incoming_log)
        return dask_worker.state.executed_count, fetched

    return np.sum(list(client.run(counts).values()), axis=0)


@contextmanager
def metered(client, folder, result):
    # Reading the files gives each contender the same warm file cache.
    size = sum(len(path.read_bytes()) for path in folder.glob("*.parquet"))
    before = work_done(client)
    read, sent, started = bytes_read(client), bytes_sent(), time.perf_counter()
    yield
    result["seconds"] = time.perf_counter() - started
    result["bytes_sent"] = bytes_sent() - sent
    result["passes"] = (bytes_read(client) - read) / size
    result["tasks"], result["bytes_between_workers"] = (work_done(client) - before).tolist()
    peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    result["peak_worker_bytes"] = 1024 * max(peaks.values())


def fit_marginfit(client, folder, _):
    from marginfit import LogisticRegression

    table, result = dd.read_parquet(folder), {}
    few = table.head(2000)
    # Every process does its imports and loads its compiled code, as dask-ml's do their imports.
    client.run(lambda: __import__("dask.dataframe") and None)
    warm_up = partial(LogisticRegression().fit, few[COLUMNS], few["y"])
    client.run(lambda: warm_up().n_iter_)
    warm_up()
    with metered(client, folder, result):
        model = LogisticRegression(C=C, tol=TOL).fit(table[COLUMNS], table["y"])
    result |= {"objective": model.certificate_.primal, "gap": model.certificate_.relative_gap}
    return result, [(model.coef_[0], model.intercept_[0])], [result["seconds"]]


class OutOfTime(BaseException):
    pass


def fit_dask_ml(client, folder, options):
    """Its solvers take no callback, so their iterates are read as they ask for a gradient."""
    import dask_glm.algorithms as algorithms
    from dask_ml.linear_model import LogisticRegression

    table, result, iterates, moments = dd.read_parquet(folder), {}, [], []
    client.run(lambda: __import__("dask_ml.linear_model") and None)
    lbfgs, dot, compute = algorithms.fmin_l_bfgs_b, algorithms.dot, algorithms.da.compute

    def note(beta):
        iterates.append((time.perf_counter() - started, np.array(beta)))

    def noting_dot(X, beta):
        note(beta)
        return dot(X, beta)

    def noting_compute(*values):
        moments.append(computed := compute(*values))
        return computed

    def noting_lbfgs(*arguments, iprint, **settings):  # SciPy has dropped iprint
        return lbfgs(*arguments, callback=note, **settings)

    def stop(*_):
        raise OutOfTime

    signal.signal(signal.SIGALRM, stop)
    signal.alarm(options.limit)
    with (
        mock.patch.multiple(algorithms, dot=noting_dot, fmin_l_bfgs_b=noting_lbfgs),
        mock.patch.object(algorithms.da, "compute", noting_compute),
        dask.config.set({"optimization.tune.active": False}),  # or y is cut unlike X
        metered(client, folder, result),
        suppress(OutOfTime),
    ):
        started = time.perf_counter()
        y = table["y"].to_dask_array(lengths=True)
        X = table[COLUMNS].to_dask_array(lengths=y.chunks[0])
        model = LogisticRegression(C=C, solver=options.solver, max_iter=options.steps, tol=1e-8)
        model.fit(X, y)
    signal.alarm(0)
    mean, spread = (moment[:-1] for moment in moments[0])  # by which it standardises X
    models = [(beta[:-1] / spread, beta[-1] - beta[:-1] @ (mean / spread)) for _, beta in iterates]
    times = [seconds for seconds, _ in iterates]
    if hasattr(model, "coef_"):
        models, times = [*models, (model.coef_, model.intercept_)], [*times, result["seconds"]]
    return result, models, times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=["write", "marginfit", "dask-ml"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--memory", default="2GB", help="of each worker")
    parser.add_argument("--objective", type=float)
    parser.add_argument("--solver", default="newton")
    parser.add_argument("--steps", type=int, default=100, help="dask-ml's max_iter")
    parser.add_argument("--limit", type=int, default=240, help="dask-ml's seconds")
    options = parser.parse_args()
    if options.action == "write":
        write(options.folder, options.rows)
        return
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=options.memory,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster) as client:
        fit = fit_marginfit if options.action == "marginfit" else fit_dask_ml
        result, models, times = fit(client, options.folder, options)
    print(json.dumps(result, indent=2), flush=True)
    values = objectives(options.folder, models)
    excess = values / (options.objective or result.get("objective") or values.min()) - 1.0
    for seconds, above in zip(times, excess, strict=True):
        print(
            f"{seconds:8.1f} s  {above:9.2e} above the objective{', arrived' * int(above <= TOL)}"
        )


if __name__ == "__main__":
    main()
