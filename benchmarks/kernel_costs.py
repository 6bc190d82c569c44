"""What kernel fits cost besides time to accuracy: the tiles' rate, memory and compilation.

python benchmarks/kernel_costs.py [tiles] [memory] [compile]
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
from sklearn.datasets import make_classification

from marginfit import SVC
from marginfit.matrix.gram.matrix import KernelMatrix
from marginfit.problem.kernels import Kernel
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
        matrix = KernelMatrix.computed(Kernel("rbf", 1.0 / width), X)
        for gram in (matrix.fast, matrix.exact):
            rows, square = X.astype(gram.dtype), np.ones((2, 768, 768), gram.dtype)
            out, operations = np.empty((512, 4096), gram.dtype), 2.0 * width * 512 * 4096
            with using_cores(1):
                fused = rate(partial(gram.apply, sources, weights, targets), operations)
                plain = rate(partial(np.matmul, rows[:512], rows.T, out=out), operations)
                peak = rate(partial(np.matmul, *square), 2.0 * 768**3)
            print(f"{width:4} columns, {gram.dtype}: {fused:3.0f} | {plain:3.0f} | {peak:3.0f}")


def memory():
    X, y = make_classification(200_000, 20, n_informative=10, random_state=0)
    start = time.perf_counter()
    model = SVC().fit(X, y)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    print(
        f"200,000 × 20: {seconds:.1f} s, {len(model.support_)} support vectors, "
        f"gap {model.certificate_.relative_gap:.1e}, peak memory of the process {peak:.0f} MB"
    )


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
    parts = {"memory": memory, "tiles": tiles, "compile": compilation}
    for name in sys.argv[1:] or parts:
        parts[name]()
