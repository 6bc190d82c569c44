"""SVC(p=2) on 2,000 landmarks: beside its rivals, on many rows, and from Parquet on Dask.

    python benchmarks/landmarks.py compare [FILE]    # a LIBSVM or .npz file, or generated rows
    python benchmarks/landmarks.py grow --rows 1000000
    python benchmarks/landmarks.py cluster FOLDER --rows 10000000    # it writes a new FOLDER

``compare`` holds out a fifth of the rows. ``grow`` gives the process's peak memory, so each size
needs a run of its own. Every time is after a small fit that loads the code.
"""

import argparse
import logging
import resource
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from kernel import load
from sklearn.base import clone
from sklearn.kernel_approximation import Nystroem
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from marginfit import SVC

WIDTH, ROWS_PER_FILE = 18, 250_000
COLUMNS = [f"x{j}" for j in range(WIDTH)]


def generate(n_rows, seed=0):
    """Two overlapping classes with a curved boundary."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, WIDTH))
    score = np.sin(2.0 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.5 * (X[:, 3] ** 2 - 1.0) + X[:, 4]
    return X, (score + 0.5 * random.standard_normal(n_rows) > 0.0).astype(np.int8)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


@contextmanager
def timed(name):
    wall, processor = time.perf_counter(), time.process_time()
    yield
    wall, processor = time.perf_counter() - wall, time.process_time() - processor
    print(
        f"{name}: {wall:.1f} s, and {processor:.1f} s of this process's processor time", flush=True
    )


def warm_up(model):
    for n_landmarks in (20, None):
        clone(model).set_params(n_landmarks=n_landmarks).fit(*generate(3000))


def compare(model, options):
    X, y = load(partial(generate, options.rows), options.path or "")
    X, new, y, truth = train_test_split(X, y, test_size=0.2, random_state=0)
    model.set_params(gamma=(gamma := 1.0 / X.shape[1]))
    features = Nystroem(gamma=gamma, n_components=model.n_landmarks, random_state=0)
    contenders = {
        "landmarks": model,
        "exact": clone(model).set_params(n_landmarks=None),
        "Nystroem": make_pipeline(features, LinearSVC()),
    }
    for name in options.only or contenders:
        with timed(name):
            contenders[name].fit(X, y)
        print(f"  held-out accuracy {contenders[name].score(new, truth):.4f}")
        if name == "landmarks":
            with timed("  exact_certificate"):
                print(f"  proved gap {model.exact_certificate(X, y).relative_gap:.2%}")


def grow(model, options):
    X, y = generate(options.rows)
    with timed(f"{options.rows:,} rows"):
        model.fit(X, y)
    print(f"  peak {peak_megabytes():.0f} MB, {model.certificate_}")


def cluster(model, options):
    import dask.dataframe as dd
    import pandas as pd
    from distributed import Client, LocalCluster

    if not (folder := Path(options.path)).exists():
        folder.mkdir(parents=True)
        for number in range(options.rows // ROWS_PER_FILE):
            X, y = generate(ROWS_PER_FILE, number)
            pd.DataFrame(X, columns=COLUMNS).assign(y=y).to_parquet(folder / f"{number:04}.parquet")
    workers = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="2GB",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.WARNING,
    )
    with workers, Client(workers) as client:
        table = dd.read_parquet(folder)
        with timed("client"):
            model.fit(table[COLUMNS], table["y"])
        used = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF)).values()
    for each in used:
        print(
            f"  worker: {each.ru_utime + each.ru_stime:.0f} s, peak {each.ru_maxrss / 1e3:.0f} MB"
        )
    print(f"  {model.shape_fit_[0]:,} rows, peak {peak_megabytes():.0f} MB, {model.certificate_}")


def main():
    actions = {action.__name__: action for action in (compare, grow, cluster)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("action", choices=actions)
    parser.add_argument("path", nargs="?")
    parser.add_argument("--rows", type=int, default=100_000, help="to generate")
    parser.add_argument("--landmarks", type=int, default=2000)
    parser.add_argument("-p", type=float, default=2.0)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--only", nargs="+", choices=["landmarks", "exact", "Nystroem"])
    options = parser.parse_args()
    model = SVC(p=options.p, n_landmarks=options.landmarks, n_jobs=options.jobs)
    warm_up(model)
    actions[options.action](model, options)


if __name__ == "__main__":
    main()
