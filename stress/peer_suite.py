"""Run scikit-learn's own tests of svm and linear_model, with marginfit's classes in their place.

    python stress/peer_suite.py                 # a few minutes
    python stress/peer_suite.py -k test_ridge   # other arguments go to pytest

The tests come from the installed scikit-learn, and those that use none of the replaced classes
are left out. Of cases that differ only in the algorithm they choose, the first is run.
peer_suite.toml gives the reason for each test that is known to fail: it is about scikit-learn's
internals, or about a difference that docs/differences.md lists. Any other failure fails the run.
"""

import importlib
import inspect
import signal
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

import pytest

import marginfit

REPLACED = {
    "sklearn.svm": "SVC SVR LinearSVC LinearSVR",
    "sklearn.linear_model": "Lasso ElasticNet Ridge LogisticRegression "
    "MultiTaskLasso MultiTaskElasticNet "
    "PoissonRegressor GammaRegressor TweedieRegressor QuantileRegressor RidgeClassifier "
    "LassoCV ElasticNetCV RidgeCV LogisticRegressionCV",
}
OURS = {name: getattr(marginfit, name) for names in REPLACED.values() for name in names.split()}
NO_EFFECT = {"solver", "dual", "precompute", "selection", "gcv_mode", "copy_X"}
SECONDS_PER_TEST = 120


def names_in(code):
    nested = (names_in(each) for each in code.co_consts if inspect.iscode(each))
    return set(code.co_names).union(*nested)


def uses_ours(value, module, seen):
    """Whether a test, a function that it calls in its module, or a parameter is or names ours."""
    if inspect.isfunction(value):
        names = names_in(inspect.unwrap(value).__code__) - seen
        seen |= names
        helpers = filter(inspect.isfunction, map(vars(module).get, names))
        return bool(names & OURS.keys()) or any(
            uses_ours(each, module, seen) for each in helpers if each.__module__ == module.__name__
        )
    if isinstance(value, list | tuple):
        return any(uses_ours(each, module, seen) for each in value)
    return (value if isinstance(value, type) else type(value)) in OURS.values()


class Substitution:
    """The pytest plugin."""

    def __init__(self):
        table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
        self.reasons = {
            test: f"{kind}: {reason}"
            for kind, reasons in table.items()
            for reason, tests in reasons.items()
            for test in tests.split()
        }
        self.counts = Counter()

    def pytest_configure(self):
        for module, names in REPLACED.items():
            for name in names.split():
                setattr(importlib.import_module(module), name, OURS[name])

    def pytest_collection_modifyitems(self, config, items):
        seen = set()

        def is_kept(item):
            parameters = item.callspec.params if hasattr(item, "callspec") else {}
            effective = {name: each for name, each in parameters.items() if name not in NO_EFFECT}
            if (case := (item.function, repr(effective))) in seen:
                return False
            seen.add(case)
            return uses_ours([item.function, *parameters.values()], item.module, set())

        kept = {item: is_kept(item) for item in items}
        config.hook.pytest_deselected(items=[item for item in items if not kept[item]])
        items[:] = [item for item in items if kept[item]]
        for item in items:
            if reason := self.reasons.get(item.originalname):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=False))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self):
        if not hasattr(signal, "setitimer"):
            return (yield)
        signal.signal(signal.SIGPROF, lambda *_: pytest.exit("A test hung.", returncode=1))
        signal.setitimer(signal.ITIMER_PROF, SECONDS_PER_TEST)
        try:
            return (yield)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def pytest_runtest_logreport(self, report):
        if report.skipped and hasattr(report, "wasxfail"):
            self.counts[report.wasxfail] += 1

    def pytest_terminal_summary(self, terminalreporter):
        terminalreporter.section("known failures")
        for reason, count in sorted(self.counts.items()):
            terminalreporter.line(f"{count:5}  {reason}")


def main():
    suites = [f"{module}.tests" for module in (*REPLACED, "sklearn.linear_model._glm")]
    with tempfile.TemporaryDirectory() as folder:
        # Empty settings: this project's own turn a ConvergenceWarning into an error.
        (settings := Path(folder, "pytest.ini")).touch()
        options = ["-c", str(settings), "-q", "--disable-warnings", "--tb=native", "--pyargs"]
        return pytest.main([*options, *suites, *sys.argv[1:]], plugins=[Substitution()])


if __name__ == "__main__":
    sys.exit(main())
