"""List the slowest settings on LIBSVM files of two classes: ``python benchmarks/sweep.py FILE...``.

It sweeps loss, penalty, p and strength at the default tol, with and without unpenalised columns.
"""

import argparse
import signal
import time
import warnings
from itertools import product

import numpy as np

import marginfit as mf


def settings(n_features):
    factor = 1.0 * (np.arange(n_features) >= min(300, n_features // 2))
    for C, share in product([0.01, 1.0, 100.0], [0.0, 0.5, 1.0]):
        penalty = {"C": C, "penalty": "elasticnet", "l1_ratio": share}
        yield mf.LogisticRegression(C=C, l1_ratio=share)
        yield mf.ElasticNet(1e-4 / C, l1_ratio=share)
        for p in (1.0, 1.5, 2.0, 3.0):
            yield mf.LinearSVC(p=p, **penalty)
            yield mf.LinearSVR(p=p, epsilon=0.1, **penalty)
        yield mf.LinearSVC(penalty_factor=factor, **penalty)


def seconds(model, X, y, limit):
    """Infinity for a fit that is over the limit or does not converge."""
    signal.alarm(limit)
    try:
        start = time.perf_counter()
        converged = model.fit(X, y).certificate_.converged
        return time.perf_counter() - start if converged else np.inf
    except KeyboardInterrupt:
        return np.inf
    finally:
        signal.alarm(0)


def describe(model):
    is_partial = model.penalty_factor is not None
    name = " ".join(repr(model.set_params(penalty_factor=None)).split())
    return name + " with unpenalised columns" * is_partial


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--limit", type=int, default=10, help="seconds allowed for one fit")
    parser.add_argument("--show", type=int, default=10, help="how many settings to list")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for path in options.files:
        X, y = mf.io.read_libsvm(path)
        X = X.toarray() if 2 * X.nnz > np.prod(X.shape) else X
        times = [(seconds(m, X, y, options.limit), describe(m)) for m in settings(X.shape[1])]
        print(f"{path}: the median of {len(times)} is {np.median([t for t, _ in times]):.3g} s")
        for taken, name in sorted(times, reverse=True)[: options.show]:
            print(f"  {taken:.3g} s  {name}")


if __name__ == "__main__":
    main()
