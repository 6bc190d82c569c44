"""What a linear fit costs beyond its arithmetic, each figure beside its limit.

    python benchmarks/costs.py                 # all five
    python benchmarks/costs.py small memory    # some

The data are generated, and every fit has the default tolerance. Exits with 1 if a limit is passed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model, svm
from sklearn.base import is_classifier

import marginfit

MODELS = {
    "LinearSVC": ("LinearSVC", {}),
    "LinearSVC, hinge": ("LinearSVC", {"loss": "hinge"}),
    "LinearSVC, L1": ("LinearSVC", {"penalty": "l1"}),
    "LinearSVR": ("LinearSVR", {}),
    "LogisticRegression": ("LogisticRegression", {}),
    "Lasso": ("Lasso", {"alpha": 0.01}),
    "ElasticNet": ("ElasticNet", {"alpha": 0.01}),
    "Ridge": ("Ridge", {}),
}
SECONDS_FOR_REPEATS, FEWEST_REPEATS = 0.3, 3
# The fit is timed twice, so that what the first pays over the second can be told.
FIRST_FIT = """
import time, numpy, marginfit
X = numpy.random.default_rng(0).normal(size=(300, 13))
y = numpy.sign(X[:, 0] + X[:, 1] ** 3 + numpy.sin(9 * X[:, 2]))
model, times = marginfit.{}(**{}), []
for _ in range(2):
    start = time.perf_counter()
    model.fit(X, y)
    times.append(time.perf_counter() - start)
print(times[0] - times[1])
"""


def generate(n_rows, n_columns, density=None):
    """X, and a target from a noisy plane that misses the origin."""
    rng = np.random.default_rng(0)
    if density is None:
        X = rng.normal(size=(n_rows, n_columns))
    else:
        X = sp.random_array((n_rows, n_columns), density=density, format="csr", rng=rng)
    scores = X @ np.random.default_rng(1).normal(size=n_columns)
    noisy = (scores - scores.mean()) / scores.std() + 0.5 * rng.normal(size=n_rows)
    return X, noisy - 0.3


def ours(label, **extra):
    name, params = MODELS[label]
    return getattr(marginfit, name)(**params, **extra)


def theirs(label):
    name, params = MODELS[label]
    return getattr(svm if hasattr(svm, name) else linear_model, name)(**params)


def fitting(model, X, target):
    return partial(model.fit, X, np.sign(target) if is_classifier(model) else target)


def time_ratio(first, second):
    """The best times of two fits that take turns, so that a slow spell hits both."""
    times = [], []
    while len(times[0]) <= FEWEST_REPEATS or sum(map(sum, times)) < SECONDS_FOR_REPEATS:
        for fit, record in zip((first, second), times, strict=True):
            start = time.perf_counter()
            fit()
            record.append(time.perf_counter() - start)
    top, bottom = map(min, times)
    return top / bottom, f"{1e3 * top:.3g} ms / {1e3 * bottom:.3g} ms"


def intercept(labels):
    """The time with an intercept over the time without."""
    for form, data in [("dense", generate(50_000, 50)), ("sparse", generate(30_000, 200, 0.05))]:
        for label in labels:
            fits = (fitting(ours(label, fit_intercept=on), *data) for on in (True, False))
            yield f"{label}, {form} {data[0].shape}", 1.3, *time_ratio(*fits)


def small(labels):
    """Our time over scikit-learn's, on 300 × 13."""
    data = generate(300, 13)
    for label in labels:
        fits = (fitting(make(label), *data) for make in (ours, theirs))
        yield label, 3.0, *time_ratio(*fits)


def first(labels):
    """The seconds that the first fit of a process pays over the second, imports aside."""
    for label in labels:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, "-c", FIRST_FIT.format(*MODELS[label])]
            for state, limit in [("empty cache", 8.0), ("later process", 0.5)]:
                seconds = subprocess.check_output(
                    command, env=os.environ | {"NUMBA_CACHE_DIR": cache}
                )
                yield f"{label}, {state}", limit, float(seconds), ""


def memory(labels):
    """The peak of the arrays allocated during a fit, in copies of X."""
    for form, (X, y) in [("dense", generate(50_000, 50)), ("sparse", generate(30_000, 400, 0.1))]:
        arrays = [X.data, X.indices, X.indptr] if form == "sparse" else [X]
        size = sum(array.nbytes for array in arrays)
        for label in labels:
            fit = fitting(ours(label), X, y)
            fit()  # so that compiling is not counted
            tracemalloc.start()
            fit()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield f"{label}, {form} {X.shape}", 1.0, peak / size, f"{peak / 1e6:.1f} MB"


def rows(labels):
    """The time on 200,000 × 50 over the time on its first 20,000 rows."""
    X, y = generate(200_000, 50)
    for label in labels:
        fits = (fitting(ours(label), X[:count], y[:count]) for count in (200_000, 20_000))
        yield label, 12.0, *time_ratio(*fits)


COSTS = {cost.__name__: cost for cost in (intercept, small, first, memory, rows)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("costs", nargs="*", metavar="COST", help=", ".join(COSTS))
    parser.add_argument("--only", action="append", choices=MODELS, help="may be repeated")
    options, missed = parser.parse_args(), False
    if unknown := set(options.costs) - COSTS.keys():
        parser.error(f"{unknown.pop()} is not a cost. Use one of: {', '.join(COSTS)}.")
    warnings.filterwarnings("ignore", module="sklearn")  # some of its fits stop at max_iter
    for name in options.costs or COSTS:
        print(f"{name}: {COSTS[name].__doc__}")
        for case, limit, figure, detail in COSTS[name](options.only or MODELS):
            missed |= figure > limit
            verdict = "OVER  " if figure > limit else "within"
            print(f"  {case:42}{figure:7.2f}  {verdict} {limit:<4g} {detail}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
