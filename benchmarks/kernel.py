"""Time RBF fits and predictions beside scikit-learn and scikit-learn-intelex.

    python benchmarks/kernel.py                          # every case, on generated data
    python benchmarks/kernel.py svc=train.svm -C 10 --gamma 0.1    # a LIBSVM or .npz file

Each library runs at its default tolerance in a process of its own, after a small fit that loads
its code. The objective is recomputed here, so that the times can be read beside what they bought.
"""

import argparse
import json
import subprocess
import sys
import time

import numpy as np
import scipy.sparse as sp
from kernel_peers import ADAPTERS
from sklearn.base import is_regressor
from sklearn.datasets import load_svmlight_file, make_classification, make_friedman1
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

SECONDS_FOR_REPEATS, MOST_REPEATS = 3.0, 5


def classes(n_classes=2):
    return make_classification(20_000, 12, n_informative=8, n_classes=n_classes, random_state=0)


def friedman():
    return make_friedman1(20_000, 8, noise=1.0, random_state=0)


CASES = {
    "svc": ("SVC", {"C": 10.0}, classes),
    "svc-p1.5": ("SVC", {"C": 10.0, "p": 1.5}, classes),
    "svc-8-classes": ("SVC", {"C": 10.0}, lambda: classes(8)),
    "svr": ("SVR", {"C": 1.0}, friedman),
    "nu-svc": ("NuSVC", {"nu": 0.4}, classes),
    "nu-svr": ("NuSVR", {"nu": 0.5, "C": 1.0}, friedman),
    "one-class": ("OneClassSVM", {"nu": 0.1}, classes),
}


def load(generate, file):
    """Dense columns are standardised."""
    if file.endswith(".npz"):
        with np.load(file) as stored:
            X, y = stored["X"].astype(float), stored["y"]
    else:
        X, y = load_svmlight_file(file) if file else generate()
    return X if sp.issparse(X) else scale(X), y


def best_time(job):
    times = []
    while len(times) < MOST_REPEATS and sum(times) < SECONDS_FOR_REPEATS:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def objective(model, X, y):
    """Of SVR, and of SVC on two classes."""
    coef = model.dual_coef_
    if coef.shape[0] > 1 or "nu" in model.get_params():
        return None
    duals = (coef.toarray() if sp.issparse(coef) else coef)[0].astype(float)
    vectors, starts = X[model.support_], range(0, len(y), 2000)
    scores = np.concatenate(
        [rbf_kernel(X[s : s + 2000], vectors, model.gamma) @ duals for s in starts]
    )
    shifted = scores + model.intercept_[0]
    if is_regressor(model):
        slack = np.abs(y - shifted) - model.epsilon
    else:
        slack = 1.0 - np.where(y == y.max(), shifted, -shifted)
    loss = np.sum(np.maximum(slack, 0.0) ** getattr(model, "p", 1))
    return duals @ scores[model.support_] / 2.0 + model.C * loss


def measure(request, options):
    name, _, file = request.partition("=")
    kind, given, generate = CASES[name]
    X, y = load(generate, file)
    given = {**given, "gamma": options.gamma or 1.0 / X.shape[1]}
    given |= {"C": options.C} if options.C and "C" in given else {}
    try:
        model, rows = ADAPTERS[options.worker](kind, given, X)
    except (ImportError, AttributeError) as error:
        return f"skipped: {error}"
    step = 1 + len(y) // 4000
    model.fit(rows[::step], y[::step]).predict(rows[:10])
    fit, predict = best_time(lambda: model.fit(rows, y)), best_time(lambda: model.predict(rows))
    value = objective(model, X, y)
    return f"fit {fit:7.3f} s   predict {predict:7.3f} s" + (
        f"   objective {value:.7g}" if value else ""
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar="CASE[=FILE]")
    parser.add_argument("-C", type=float)
    parser.add_argument("--gamma", type=float)
    parser.add_argument("--peers-python", default=sys.executable, help="a Python with the peers")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(measure(options.cases[0], options)))
        return
    numbers = [f"-C={options.C}"] * bool(options.C) + [f"--gamma={options.gamma}"] * bool(
        options.gamma
    )
    for request in options.cases:
        print(request)
        for library in ADAPTERS:
            python = sys.executable if library == "marginfit" else options.peers_python
            command = [python, __file__, request, "--worker", library, *numbers]
            done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
            print(f"  {library:13}", json.loads(done.stdout.splitlines()[-1]), flush=True)


if __name__ == "__main__":
    main()
