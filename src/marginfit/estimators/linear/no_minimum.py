"""The warning for a loss that only tends to its least value, as weights grow without end."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from marginfit.estimators.linear.columns import name_columns
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.progress import warn_caller
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.recession import leading_columns, recession_direction
from marginfit.problem.linear.solution import Solution

_MOST_NAMED = 5


def warn_if_no_minimum(
    model: Any, task: LinearTask, problems: Sequence[LinearProblem], solutions: Sequence[Solution]
) -> bool:
    """Whether there is none. The fits of a path share the answer, and one warning.

    Such fits can all be certified, so even those of a search must warn.
    """

    def check() -> bool:
        found = map(partial(_advice, model), problems, solutions)
        if advice := model._why_no_minimum(task) or next(filter(None, found), ""):
            warn_caller(f"{type(model).__name__} has no best weights. {advice}", ConvergenceWarning)
        return bool(advice)

    return task.remember(("no minimum", problems[0].penalty.free_columns.tobytes()), check)


def _advice(model: Any, problem: LinearProblem, solution: Solution) -> str:
    if (direction := recession_direction(problem, solution)) is None:
        return ""
    shown = name_columns(model, leading_columns(problem, direction), _MOST_NAMED)
    strength = "a finite C" if model._path_parameter == "C" else "alpha above 0"
    return (
        f"{model._separation}. So the loss has no minimum, and the size of their weights is "
        f"arbitrary (see {shown}). Add a penalty, with {strength} and no 0 in penalty_factor, or "
        "merge such a level with another."
    )
