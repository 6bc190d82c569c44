"""Try the certificate on random, unkind problems: python -m stress.run [FIRST_SEED [COUNT]]."""

import argparse
import faulthandler
import sys
import warnings
from collections import Counter
from unittest import mock

import dask
from sklearn.exceptions import ConvergenceWarning

import marginfit
from stress.judge import objectives
from stress.problems import draw

HANG_SECONDS = 120
LEAST_CONVERGED = 0.995


def fit(problem):
    """The model fitted alone, or as the end of a path that comes from stronger penalties."""
    model = getattr(marginfit, problem.model)(**problem.params)
    X, y, weights = problem.stored(), problem.y, problem.weights
    memory = 0 if problem.storage == "dask-reread" else 2**30
    with (
        dask.config.set(scheduler="synchronous"),
        mock.patch("marginfit.estimators.dask_inputs.memory_for_blocks", return_value=memory),
    ):
        if "path" not in problem.traits:
            fitted = model.fit(X, y, sample_weight=weights)
            return fitted, fitted.certificate_.converged
        name, steps = ("C", [0.01, 0.3, 1]) if "C" in problem.params else ("alpha", [100, 3, 1])
        grid = [step * problem.params[name] for step in steps]
        path = marginfit.fit_path(model, X, y, grid=grid, sample_weight=weights)
    return path.estimator(-1), all(each.converged for each in path.certificates)


def verdict(problem):
    """ "converged", "warned" or the name of a fault, and the evidence."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model, converged = fit(problem)
        except Exception as error:
            return "CRASH", repr(error)
    certificate, kinds = model.certificate_, {warning.category for warning in caught}
    ours, best, rounding = objectives(problem, model)
    evidence = f"{certificate}, recomputed {ours:.12g}, best known {best:.12g}"
    is_perfect = ours <= rounding and certificate.dual == 0.0
    is_within_tol = ours - certificate.dual <= 1.1 * model.tol * ours or is_perfect
    if certificate.dual > best * (1 + 1e-8) or (certificate.converged and not is_within_tol):
        return "FALSE CERTIFICATE", evidence
    if kinds != (set() if converged else {ConvergenceWarning}):
        return "WRONG WARNINGS", f"{[str(warning.message) for warning in caught]} {evidence}"
    return "converged" if converged else "warned", evidence


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("count", type=int, nargs="?", default=5000)
    arguments, tally = parser.parse_args(), Counter()
    for seed in range(arguments.first, arguments.first + arguments.count):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        problem = draw(seed)
        outcome, evidence = verdict(problem)
        tally[outcome] += 1
        if outcome != "converged":
            print(f"seed {seed}: {outcome}: {problem}\n    {evidence}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(", ".join(f"{count} {outcome}" for outcome, count in tally.most_common()))
    has_faults = bool(set(tally) - {"converged", "warned"})
    return int(has_faults or tally["converged"] < LEAST_CONVERGED * arguments.count)


if __name__ == "__main__":
    sys.exit(main())
