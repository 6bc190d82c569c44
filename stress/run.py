"""Try the certificate on random, unkind problems: python -m stress.run [FIRST_SEED [COUNT]]."""

import argparse
import faulthandler
import sys
import warnings
from collections import Counter
from unittest import mock

import dask
import numpy as np
from sklearn.exceptions import ConvergenceWarning

import marginfit
from stress.audit import audit
from stress.cancellation import audit_dependent, draw_dependent, draw_offsets
from stress.extremes import draw_extreme
from stress.families import draw_family, draw_outcomes
from stress.groups import audit_grouped, draw_grouped, draw_survival
from stress.kernels import audit_kernel, draw_kernel
from stress.landmarks import audit_landmarks, draw_landmarks, with_exact_parts
from stress.problems import draw
from stress.solvers import draw_for_any_solver, fit_by_any_solver

HANG_SECONDS = 120
LEAST_CONVERGED = 0.995


def fit(problem):
    """The model fitted alone, or as the end of a path that comes from stronger penalties."""
    model = getattr(marginfit, problem.model)(**problem.params)
    X, y = problem.stored(), problem.y
    given = {"sample_weight": problem.weights}
    given |= {} if problem.offset is None else {"offset": problem.offset}
    given |= {} if problem.strata is None else {"strata": problem.strata}
    memory = 1 if problem.storage == "dask-reread" else 2**30
    with (
        dask.config.set(scheduler="synchronous"),
        mock.patch("distributed.system.MEMORY_LIMIT", memory),
    ):
        if "path" not in problem.traits:
            fitted = model.fit(X, y, **given)
            return fitted, fitted.certificate_.converged
        name, steps = ("C", [0.01, 0.3, 1]) if "C" in problem.params else ("alpha", [100, 3, 1])
        grid = [step * problem.params[name] for step in steps]
        path = marginfit.fit_path(model, X, y, grid=grid, **given)
    return path.estimator(-1), all(each.converged for each in path.certificates)


def falsehood(certificate, finding, tol):
    """Which claim of the certificate is untrue, if any."""
    ours = finding.objective
    if certificate.converged and certificate.dual == 0.0:
        return None if finding.is_perfect else "the fit is not perfect"
    if certificate.dual and certificate.dual > finding.best_known + 1e-8 * abs(finding.best_known):
        return "the dual value is above an objective"
    if not certificate.primal >= ours * (1 - 0.1 * tol * np.sign(ours)):
        return "the primal value is below the objective"
    if certificate.converged and not ours - certificate.dual <= 1.1 * tol * abs(ours):
        return "the gap is above tol"
    return None


def verdict(problem, audit=audit, fit=fit):
    """ "converged", "warned", "no margin" or the name of a fault, and the evidence."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model, converged = fit(problem)
        except Exception as error:
            return "CRASH", repr(error)
    certificate, kinds = model.certificate_, {warning.category for warning in caught}
    if np.isnan(certificate.primal):
        return "NOT A NUMBER", str(certificate)
    parts = certificate.parts or [certificate]
    findings = list(zip(parts, audit(problem, model), strict=True))
    for part, finding in findings:
        if fault := falsehood(part, finding, model.tol):
            return "FALSE CERTIFICATE", f"{fault}: {part}, {finding}"
    evidence = str(certificate)
    may_separate = not {"timestamps", "cancelled-column"}.isdisjoint(problem.traits)
    if may_separate and any("no minimum" in str(warning.message) for warning in caught):
        return "warned", evidence
    if kinds != (set() if converged else {ConvergenceWarning}):
        return "WRONG WARNINGS", f"{[str(warning.message) for warning in caught]} {evidence}"
    if (short := [finding.is_zero for part, finding in findings if not part.converged]) and all(
        short
    ):
        return "no margin", evidence
    return "converged" if converged else "warned", evidence


KINDS = {
    "dependent": (draw_dependent, audit_dependent, fit, "two unpenalised timestamps"),
    "offsets": (draw_offsets, audit, fit, "offsets that cancel most of a target or a score"),
    "extreme": (draw_extreme, audit, fit, "at the limits of float64"),
    "families": (draw_family, audit, fit, "other losses, bounds and offsets"),
    "outcomes": (draw_outcomes, audit, fit, "negative binomial counts, shares and labels"),
    "groups": (draw_grouped, audit_grouped, fit, "groups, several targets and Cox"),
    "survival": (draw_survival, audit_grouped, fit, "Cox with starts, strata and Efron's ties"),
    "kernels": (draw_kernel, audit_kernel, fit, "only kernels, and the ν machines"),
    "landmarks": (draw_landmarks, audit_landmarks, with_exact_parts(fit), "kernels on landmarks"),
    "solvers": (draw_for_any_solver, audit, fit_by_any_solver, "any solver first; fine paths"),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("count", type=int, nargs="?", default=5000)
    kinds = parser.add_mutually_exclusive_group()
    for name, (*_, description) in KINDS.items():
        kinds.add_argument(
            f"--{name}", action="store_const", const=name, dest="kind", help=description
        )
    arguments, tally = parser.parse_args(), Counter()
    source, audited, fitted, _ = KINDS.get(arguments.kind, (draw, audit, fit, ""))
    for seed in range(arguments.first, arguments.first + arguments.count):
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        problem = source(seed)
        outcome, evidence = verdict(problem, audited, fitted)
        tally[outcome] += 1
        if outcome not in ("converged", "no margin"):
            print(f"seed {seed}: {outcome}: {problem}\n    {evidence}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(", ".join(f"{count} {outcome}" for outcome, count in tally.most_common()))
    has_faults = bool(set(tally) - {"converged", "warned", "no margin"})
    least = (
        0
        if arguments.kind in ("extreme", "dependent", "offsets")
        else LEAST_CONVERGED * (arguments.count - tally["no margin"])
    )
    return int(has_faults or tally["converged"] < least)


if __name__ == "__main__":
    sys.exit(main())
