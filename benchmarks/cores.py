"""Time linear fits on one thread and on more, on generated data.

    python benchmarks/cores.py                # 1, 2, 4, ... threads, up to the usable cores

The first line is a matrix product, which shows what the machine itself gives.
"""

import time
from functools import partial

import numpy as np
import scipy.sparse as sp
from joblib import cpu_count
from sklearn.datasets import make_classification
from sklearn.preprocessing import normalize
from threadpoolctl import threadpool_limits

import marginfit as mf

TURNS = 4


def texts(n_rows=20_000, n_words=100_000, length=150):
    """Words follow Zipf's law, and the label follows the first few thousand."""
    rng = np.random.default_rng(0)
    words = (n_words ** rng.random(n_rows * length)).astype(np.int32)
    rows = np.arange(n_rows, dtype=np.int32).repeat(length)
    X = normalize(sp.csr_array((np.log1p(words), (rows, words)), (n_rows, n_words)))
    scores = X[:, :3000] @ rng.normal(size=3000)
    return X, scores > np.median(scores)


def product(square, n_jobs):
    with threadpool_limits(n_jobs):
        square @ square


def fit(model, X, y, n_jobs):
    model.set_params(n_jobs=n_jobs).fit(X, y)


def path(model, X, y, n_jobs):
    mf.fit_path(model.set_params(n_jobs=n_jobs), X, y, grid=np.geomspace(1e-4, 0.1, 50))


def main():
    dense, text = make_classification(100_000, 100, n_informative=30, random_state=0), texts()
    classes = make_classification(20_000, 200, n_informative=50, n_classes=8, random_state=0)
    jobs = {
        "matrix product": partial(product, np.ones((1500, 1500))),
        "logistic, dense": partial(fit, mf.LogisticRegression(), *dense),
        "hinge, dense": partial(fit, mf.LinearSVC(p=1), *dense),
        "L1 logistic path, dense": partial(path, mf.LogisticRegression(l1_ratio=1), *dense),
        "multinomial, dense": partial(fit, mf.LogisticRegression(), *classes),
        "logistic, text": partial(fit, mf.LogisticRegression(C=10), *text),
        "L1 logistic, text": partial(fit, mf.LogisticRegression(l1_ratio=1), *text),
        "squared hinge, text": partial(fit, mf.LinearSVC(), *text),
    }
    counts = sorted({min(2**k, cpu_count()) for k in range(10)})
    print(f"{'threads':26}", *(f"{count:>8}" for count in counts))
    for name, job in jobs.items():
        best = dict.fromkeys(counts, np.inf)
        for count in TURNS * counts:  # in turns, so that a slow spell falls on all
            started = time.perf_counter()
            job(count)
            best[count] = min(best[count], time.perf_counter() - started)
        gains = (f"{best[1] / best[count]:7.2f}x" for count in counts[1:])
        print(f"{name:26} {best[1]:6.3f} s", *gains, flush=True)


if __name__ == "__main__":
    main()
