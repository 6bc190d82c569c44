"""A linear model at many values of its C or alpha, by the solvers of whole paths."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from marginfit.estimators.linear.no_minimum import warn_if_no_minimum
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.parameters import check_max_iter, check_tol
from marginfit.estimators.state import copy_with
from marginfit.problem.linear.solution import Solution
from marginfit.runtime.arrays import Floats
from marginfit.solvers.linear.solve import solve_path

# Values outside this range are left to a single fit, which refuses those that it must.
_LEAST, _MOST = 1e-100, 1e100
# Under a smaller max_iter, each point must keep to it.
_AMPLE_ITERATIONS = 50


def solve_along(model: Any, task: LinearTask, values: Floats, *, quiet: bool) -> Iterator[Any]:
    """A fitted copy for each value. Those that no solver of paths reaches are fitted alone."""
    name, found = model._path_parameter, _solutions(model, task, values)
    latest: tuple[Sequence[Solution], float] | None = None
    for value, solutions in zip_longest(values.tolist(), found):
        point, factor = copy_with(model), value if name == "C" else 1.0
        setattr(point, name, value)
        if solutions is not None:
            point._accept(task, solutions, [1] * len(solutions), factor)
            latest = solutions, factor
        else:
            if latest is not None:
                _leave_start(task, *latest)
            point._solve(task, quiet=quiet)
            latest = None
        yield point
    if latest is not None:
        _leave_start(task, *latest)


def _solutions(model: Any, task: LinearTask, values: Floats) -> Iterator[Sequence[Solution]]:
    """The objective at some C is C times that of C = 1 under a penalty of strength 1/C."""
    name, tol = model._path_parameter, check_tol(model.tol)
    values = values[np.logical_and.accumulate((values >= _LEAST) & (values <= _MOST))]
    is_limited = check_max_iter(model.max_iter) < _AMPLE_ITERATIONS
    if name not in ("C", "alpha") or len(values) < 2 or is_limited:
        return
    problems = copy_with(model, **{name: 1.0})._problems(task)
    strengths = 1.0 / values if name == "C" else values
    pairs = zip_longest(problems, task.starts or ())
    paths = [solve_path(problem, strengths, tol, start) for problem, start in pairs]
    points = zip(*paths, strict=False)
    if first := next(points, None):
        warn_if_no_minimum(model, task, problems, first)
        yield first
        yield from points


def _leave_start(task: LinearTask, solutions: Sequence[Solution], C: float) -> None:
    task.start_from([each._replace(duals=C * each.duals) for each in solutions])
