"""What kernel machines cost besides the time of an ordinary fit.

    python benchmarks/kernel_costs.py [tiles] [growth] [large-C] [dollars] [one-row] [stores]
                                      [compile]

growth=FILE, large-C=FILE and dollars=FILE take an .npz file with X and y, not generated data.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from timeit import repeat

import numpy as np
import scipy.sparse as sp
from kernel import load
from sklearn import svm
from sklearn.datasets import make_classification, make_friedman1
from sklearn.preprocessing import normalize

from marginfit import SVC, SVR, fit_path
from marginfit.problem.kernel.functions import Kernel
from marginfit.runtime.threads import using_cores

FIRST_FIT = """
import time, numpy as np
from marginfit import SVC
X = np.random.default_rng(0).normal(size=({rows}, 5))
start = time.perf_counter()
SVC().fit(X, X[:, 0] > X[:, 1] ** 2)
print(f"{{time.perf_counter() - start:.2f}}")
"""


def rate(job, operations):
    return operations / min(repeat(job, number=1, repeat=15)) / 1e9


def tiles():
    """Only the products' 2d operations per value are counted, not the exponential or the sum."""
    sources, targets, weights = np.arange(512), np.arange(4096), np.ones(512)
    print("one core, GFLOP/s: RBF tiles | a product of the same shape | a large square product")
    for width in (10, 22, 57, 784):
        X = np.random.default_rng(0).normal(size=(4096, width))
        matrix = Kernel("rbf", 1.0 / width).matrix(X)
        for gram in (matrix.fast, matrix.exact):
            rows, square = X.astype(gram.dtype), np.ones((2, 768, 768), gram.dtype)
            out, operations = np.empty((512, 4096), gram.dtype), 2.0 * width * 512 * 4096
            with using_cores(1):
                fused = rate(partial(gram.apply, sources, weights, targets), operations)
                plain = rate(partial(np.matmul, rows[:512], rows.T, out=out), operations)
                peak = rate(partial(np.matmul, *square), 2.0 * 768**3)
            print(f"{width:4} columns, {gram.dtype}: {fused:3.0f} | {plain:3.0f} | {peak:3.0f}")


def timed_fit(model, X, y):
    start = time.perf_counter()
    model.fit(X, y)
    seconds, found = time.perf_counter() - start, model.certificate_
    print(
        f"{model} on {len(y):,} rows: {seconds:.2f} s, {len(model.support_):,} support vectors, "
        f"gap {found.relative_gap:.1e}, {found.solver}"
    )
    return seconds


def growth(file=""):
    X, y = load(lambda: make_classification(200_000, 20, n_informative=10, random_state=0), file)
    rows = np.random.default_rng(0).permutation(len(y))
    SVC().fit(X[rows[:4000]], y[rows[:4000]])
    small, large = (timed_fit(SVC(), X[rows[:n]], y[rows[:n]]) for n in (20_000, 200_000))
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    print(f"time grows as rows to the power {np.log10(large / small):.2f}; peak {peak:.0f} MB")


def large_cost(file=""):
    X, y = load(lambda: make_classification(10_000, 6, flip_y=0.2, random_state=0), file)
    SVC(C=1e5, gamma=0.1).fit(X[::30], y[::30])
    for C, tol in ((1e3, 1e-4), (1e3, 1e-6), (1e5, 1e-4)):
        timed_fit(SVC(C=C, gamma=0.1, tol=tol), X, y)


def dollars(file=""):
    """A target of this spread acts as a huge C at p = 3."""
    X, y = load(lambda: make_friedman1(10_000, 8, noise=2.0, random_state=0), file)
    y = 115_000 * y / y.std()
    SVR(p=3).fit(X[::30], y[::30])
    timed_fit(SVR(p=3), X, y)


def text(n_rows):
    """Rows of words that are drawn by Zipf's law."""
    words = np.random.default_rng(0).zipf(1.2, (n_rows, 200)) % 100_000
    places = np.arange(n_rows, dtype=np.int32).repeat(200), words.ravel().astype(np.int32)
    X = normalize(sp.csr_array((np.ones(words.size), places), shape=(n_rows, 100_000)).log1p())
    return X, X[:, ::2].sum(axis=1) > np.median(X[:, ::2].sum(axis=1))


def one_row():
    cases = {
        "200 × 10": make_classification(200, 10, random_state=0),
        "3,000 × 10": make_classification(3000, 10, random_state=0),
        "1,000 × 500, 5 classes": make_classification(1000, 500, n_informative=9, n_classes=5),
        "1,000 texts": text(1000),
    }
    print("predict on one row, ms: marginfit | scikit-learn")
    for name, (X, y) in cases.items():
        jobs = [partial(kind().fit(X, y).predict, X[:1]) for kind in (SVC, svm.SVC)]
        ours, theirs = (1e3 * min(repeat(job, number=1, repeat=200)) for job in jobs)
        print(f"{name}: {ours:.3f} | {theirs:.3f}")


def stores():
    """A cache_size that holds the whole matrix, and one that does not."""
    wide = make_classification(5000, 300, n_informative=20, random_state=0)
    for name, (X, y) in {"5,000 × 300": wide, "5,000 texts": text(5000)}.items():
        for megabytes in (500, 50):
            model = SVC(C=4.0, cache_size=megabytes)
            jobs = partial(model.fit, X, y), partial(fit_path, model, X, y, grid=[0.5, 1, 2, 4])
            fit, path = (min(repeat(job, number=1, repeat=2)) for job in jobs)
            print(f"{name}, {megabytes} MB: fit {fit:.2f} s, path of four {path:.2f} s")


def compilation():
    for rows in (300, 5000):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-c", FIRST_FIT.format(rows=rows)]
            environment = {**os.environ, "NUMBA_CACHE_DIR": folder}
            times = [subprocess.check_output(command, env=environment, text=True) for _ in range(2)]
        print(
            "{} rows: first fit {} s, in a later process {} s".format(rows, *map(str.strip, times))
        )


if __name__ == "__main__":
    parts = {"growth": growth, "tiles": tiles, "large-C": large_cost, "one-row": one_row}
    parts |= {"dollars": dollars, "stores": stores, "compile": compilation}
    for request in sys.argv[1:] or parts:
        name, *file = request.split("=", 1)
        parts[name](*file)
