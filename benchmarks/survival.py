"""Time L1 paths of Cox's model to a stated accuracy, beside glmnet (as glmstar) and adelie.

    python benchmarks/survival.py [--peers-python PYTHON] [CASE ...]

The data is generated. A path has 100 points, and counts when its objective, recomputed here, is
within --accuracy of the optimum at each. Each library gets the loosest tolerance that does so.
"""

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

# Subjects, columns, strata, the most rows of a subject, ties, and the share of the first alpha.
CASES = {
    "visits": (5000, 50, 10, 6, "efron", 1e-2),
    "visits-narrow": (10_000, 10, 5, 4, "breslow", 1e-3),
    "visits-wide": (300, 2000, 3, 3, "efron", 1e-1),
    "plain": (3000, 12, 1, 1, "breslow", 1e-3),
}
SECONDS_FOR_REPEATS, MOST_REPEATS = 1.0, 10


def cohort(n_subjects, n_columns, n_strata, n_visits):
    """Subjects enter late, and half of their columns are measured anew at each visit."""
    rng = np.random.default_rng(0)
    coef = np.where(np.arange(n_columns) < 10, rng.normal(0.0, 0.3, n_columns), 0.0)
    X = rng.normal(size=(n_subjects, n_columns)) + 0.5 * rng.normal(size=(n_subjects, 1))
    strata, parts = rng.integers(n_strata, size=n_subjects), []
    start = rng.integers(0, 1000 if n_visits > 1 else 1, n_subjects)
    for _ in range(n_visits):
        until_event = np.ceil(rng.exponential(1500 * np.exp(-X @ coef - strata / n_strata)))
        until_visit = np.ceil(rng.exponential(2000 / n_visits, len(X)))
        stop, event = start + np.minimum(until_event, until_visit), until_event <= until_visit
        parts.append((X, np.column_stack([start, stop, event]), strata))
        X, start, strata = X[~event], stop[~event], strata[~event]
        X[:, ::2] = 0.8 * X[:, ::2] + 0.6 * rng.normal(size=X[:, ::2].shape)
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def objectives(X, y, strata, ties, grid, coefs):
    """Less the saturated value."""
    scores, total = X @ coefs.T, np.zeros(len(grid))
    for stratum in np.unique(strata):
        (start, stop, event), z = y[strata == stratum].T, scores[strata == stratum]
        times, risks = np.unique(stop[event == 1])[:, None], np.exp(z)
        at_risk, tied = (start < times) & (times <= stop), (stop == times) * event
        for whole, own, count in zip(at_risk @ risks, tied @ risks, tied.sum(axis=1), strict=True):
            gone = np.arange(count)[:, None] * (ties == "efron")
            total += np.log((whole - gone / count * own) / (count - gone)).sum(axis=0)
        total -= event @ z
    return total / len(X) + grid * np.abs(coefs).sum(axis=1)


def marginfit(X, y, strata, ties, grid, tol):
    import marginfit as mf

    model = mf.CoxRegression(l1_ratio=1.0, ties=ties, tol=tol)
    given = (y, {"strata": strata}) if strata.any() else (y[:, 1:], {})
    return mf.fit_path(model, X, given[0], grid=grid, **given[1])


def glmnet(X, y, strata, ties, grid, tol):
    import pandas as pd
    from glmnet.cox import CoxFamily
    from glmnet.paths import CoxNet
    from glmnet.paths.fastnet import FastNetControl

    table = pd.DataFrame({"start": y[:, 0], "event": y[:, 1], "status": y[:, 2].astype(int)})
    names = {"start_id": "start", "strata_id": "strata"} if strata.any() else {}
    control = FastNetControl(thresh=tol**2, fdev=0.0, devmax=1.0, maxit=10**7)
    model = CoxNet(
        family=CoxFamily(ties, **names), lambda_values=grid, standardize=False, control=control
    )
    return model.fit(X, table.assign(strata=strata)).coefs_


def adelie(X, y, strata, ties, grid, tol):
    import adelie as ad

    family = ad.glm.cox(*y.T.copy(), strata=strata, tie_method=ties)
    options = {"intercept": False, "early_exit": False, "progress_bar": False}
    state = ad.grpnet(X, family, lmda_path=grid, tol=tol**2, irls_tol=tol**2, **options)
    return state.betas.toarray()


LIBRARIES = {each.__name__: each for each in (marginfit, glmnet, adelie)}


def measure(library, case, folder, accuracy):
    X, y, strata = cohort(*CASES[case][:4])
    grid, best = np.load(Path(folder, "optimum.npy"))
    given = X if library == "marginfit" else np.asfortranarray(X), y, strata, CASES[case][4], grid
    LIBRARIES[library](*given, 0.1)  # which loads its code
    for tol in 10.0 ** -np.arange(1.0, 7.0, 0.5):
        found = LIBRARIES[library](*given, tol)
        coefs = getattr(found, "coef", found)
        if len(coefs) == len(grid) and (objectives(*given, coefs) / best).max() <= 1 + accuracy:
            times = []
            while len(times) < MOST_REPEATS and sum(times) < SECONDS_FOR_REPEATS:
                start = time.perf_counter()
                LIBRARIES[library](*given, tol)
                times.append(time.perf_counter() - start)
            return f"{min(times):.4f} s at tol={tol:.2g}"
    return "did not get there at any tolerance"


def race(case, options):
    (X, y, strata), (ties, depth) = cohort(*CASES[case][:4]), CASES[case][4:]
    grid = marginfit(X, y, strata, ties, 2, 1e-3).grid[0] * np.geomspace(1.0, depth, 100)
    best = objectives(X, y, strata, ties, grid, marginfit(X, y, strata, ties, grid, 1e-9).coef)
    print(f"{case}: {X.shape[0]:,} × {X.shape[1]:,}, {y[:, 2].sum():,.0f} events")
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "optimum.npy"), [grid, best])
        for library in options.only or LIBRARIES:
            python = sys.executable if library == "marginfit" else options.peers_python
            settings = f"--accuracy={options.accuracy}", "--worker", library, folder
            command = [python, __file__, case, *settings]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            lines = (done.stderr if done.returncode else done.stdout).splitlines()
            print(f"  {library:11}{lines[-1] if lines else 'crashed'}", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--accuracy", type=float, default=1e-5)
    parser.add_argument("--peers-python", default=sys.executable, help="where the peers live")
    parser.add_argument("--only", action="append", choices=LIBRARIES, help="may be repeated")
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    for case in options.cases or CASES:
        if options.worker:
            warnings.simplefilter("ignore")
            print(measure(options.worker[0], case, options.worker[1], options.accuracy))
        else:
            race(case, options)


if __name__ == "__main__":
    main()
