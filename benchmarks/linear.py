"""Time linear models to a stated accuracy, beside the libraries that solve the same problem.

    python benchmarks/linear.py                    # every case, on generated or bundled data
    python benchmarks/linear.py hinge=train.svm    # one case, on a LIBSVM file or X and y in .npz

A fit counts when its objective, recomputed here, is within --accuracy of the optimum, relatively.
Each library gets the loosest tolerance that does so, in a process of its own, after a fit that
loads its code. A peer that is not installed is skipped; the others are liblinear-official,
celer, skglm and cvxpy.
"""

import argparse
import faulthandler
import json
import subprocess
import sys
import time
import warnings

from linear_cases import CASES, load
from linear_peers import ADAPTERS

TOLERANCES = [10.0**-digits for digits in range(13)]
SECONDS_FOR_REPEATS, MOST_REPEATS = 1.0, 5
SECONDS_TO_COMPILE = 120.0


def timed(solve, tol, limit):
    """Ends the process if a fit outlasts the limit: compiled code cannot be interrupted."""
    faulthandler.dump_traceback_later(limit, exit=True)
    start = time.perf_counter()
    point = solve(tol)
    seconds = time.perf_counter() - start
    faulthandler.cancel_dump_traceback_later()
    return point, seconds


def measure(request, options):
    """[seconds, tolerance], or why there is no time, or None if the library has no such model."""
    name, _, file = request.partition("=")
    case, adapter = CASES[name], ADAPTERS[options.worker]
    X, y = load(case, file)
    try:
        if (solve := adapter(case, X, y)) is None:
            return None
    except ImportError as error:
        return f"skipped: {error}"
    warnings.simplefilter("ignore")
    if options.worker in ("marginfit", "skglm"):
        timed(solve, 1e-3, SECONDS_TO_COMPILE)
    for tol in TOLERANCES:
        point, seconds = timed(solve, tol, options.limit)
        if case.objective(X, y, *point) <= options.optimum * (1.0 + options.accuracy):
            times = [seconds]
            while len(times) < MOST_REPEATS and sum(times) < SECONDS_FOR_REPEATS:
                times.append(timed(solve, tol, options.limit)[1])
            return min(times), tol
    return "did not get there at any tolerance"


def race(request, options):
    name, _, file = request.partition("=")
    case, ours = CASES[name], None
    X, y = load(case, file)
    # marginfit proves this value to nine digits, and warns if it cannot.
    optimum = case.objective(X, y, *ADAPTERS["marginfit"](case, X, y)(1e-9))
    print(f"{request}: {X.shape[0]:,} × {X.shape[1]:,}, to within {options.accuracy:g}")
    settings = [
        f"--accuracy={options.accuracy}",
        f"--limit={options.limit}",
        f"--optimum={optimum}",
    ]
    for library in options.only or ADAPTERS:
        python = sys.executable if library == "marginfit" else options.peers_python
        command = [python, __file__, request, *settings, "--worker", library]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if "Timeout (" in done.stderr:
            result = f"did not get there within {options.limit:g} s a fit"
        elif done.returncode:
            result = f"failed: {(done.stderr.splitlines() or [done.returncode])[-1]}"
        else:
            result = json.loads(done.stdout.splitlines()[-1])
        if isinstance(result, list):
            seconds, tol = result
            ours = seconds if library == "marginfit" else ours
            ratio = f"{seconds / ours:7.1f}x" if ours else ""
            result = f"{seconds:8.4f} s {ratio}  at tol={tol:g}"
        if result:
            print(f"  {library:13}{result}", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE[=FILE]", help=", ".join(CASES))
    parser.add_argument("--accuracy", type=float, default=1e-4)
    parser.add_argument("--limit", type=float, default=20.0, help="seconds for one fit")
    parser.add_argument("--peers-python", default=sys.executable, help="where the peers live")
    parser.add_argument("--only", action="append", choices=ADAPTERS, help="may be repeated")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    parser.add_argument("--optimum", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for request in options.cases or CASES:
        if request.partition("=")[0] not in CASES:
            parser.error(f"{request} is not a case. Use one of: {', '.join(CASES)}.")
        if options.worker:
            print(json.dumps(measure(request, options)))
        else:
            race(request, options)


if __name__ == "__main__":
    main()
