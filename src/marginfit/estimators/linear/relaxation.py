"""The relaxed lasso (Hastie, Tibshirani and Tibshirani, 2020), for any loss.

It blends an L1 fit with a refit of the columns that the fit chose. Each is certified. The blend
itself minimises nothing.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.parameters import check_max_iter, check_tol, is_number
from marginfit.estimators.progress import warn_if_short
from marginfit.estimators.state import copy_with
from marginfit.problem.block import Block
from marginfit.problem.certificate import certify, combine
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.solve import Start, solve

BLENDS = (1.0, 0.75, 0.5, 0.25, 0.0)
# The refit keeps this share of the penalty, so that it has a minimum even if the chosen columns
# separate the classes or depend on each other.
_REMNANT = 1e-6


def is_relaxed(model: Any) -> bool:
    if not (is_number(blend := getattr(model, "blend", 1.0)) and 0.0 <= blend <= 1.0):
        raise ValueError(
            f"blend={blend!r} is not a number from 0 to 1. Use 1 for the penalised fit, "
            "and 0 for a refit of the columns that it chose."
        )
    return bool(blend < 1.0)


def relax(fitted: Any, task: LinearTask, *, quiet: bool = False) -> Any:
    """A model that has just been solved, changed in place to its own ``blend``."""
    if is_relaxed(fitted):
        (blended,) = blends_of(fitted, task, [fitted.blend])
        vars(fitted).update(vars(blended))
        if not quiet:
            name, refit = f"{type(fitted).__name__}'s refit", fitted.certificate_.parts[1]
            warn_if_short(name, refit, fitted.tol, "Loosen tol, or strengthen the penalty.")
    return fitted


def blends_of(fitted: Any, task: LinearTask, blends: Sequence[float]) -> Iterator[Any]:
    """A copy of a penalised fit at each blend. They share one refit."""
    penalised = copy_with(fitted, blend=1.0)
    problems = penalised._problems(task)
    _check_has_l1(penalised, problems[0])
    starts = penalised._warm_starts(problems)
    tol, max_iter = check_tol(fitted.tol), check_max_iter(fitted.max_iter)
    budgets: list[Budget] = []

    def refit(stated: list[LinearProblem]) -> list[Solution]:
        budgets[:] = [Budget(max_iter) for _ in stated]
        return [_refit(*each, tol) for each in zip(stated, starts, budgets, strict=True)]

    refits = penalised._refitted(task, refit)
    both = combine([penalised.certificate_, combine([each.certificate for each in refits])])
    both = replace(both, problem="relaxed")
    for blend in blends:
        if blend == 1.0:
            yield penalised
            continue
        model = copy_with(penalised, blend=blend)
        solutions = [_between(*each, blend) for each in zip(starts, refits, strict=True)]
        model._accept(task, solutions, [budget.iterations for budget in budgets])
        model._penalised, model.certificate_ = penalised, both
        model._after_blending(task)
        yield model


def _check_has_l1(model: Any, problem: LinearProblem) -> None:
    groups = problem.penalty.groups
    if problem.penalty.l2.any() and not (groups and groups.l1.any()):
        raise ValueError(
            f"This {type(model).__name__} has no L1 penalty, so it chooses no columns to relax. "
            "Use an L1 penalty, with every l1_ratio of a search above 0; or leave out relax and "
            "blend."
        )


def _refit(problem: LinearProblem, start: Start, budget: Budget, tol: float) -> Solution:
    weights, penalty = problem.join(start.coef, start.intercept), problem.penalty
    chosen = np.flatnonzero(weights.reshape(len(weights), -1).any(axis=1))
    columns = penalty.whole_groups(np.union1d(chosen, penalty.free_columns))
    if len(columns) == 0:
        zeros = problem.zero_scores()
        value = problem.rows.sum(Block.value, zeros)
        certificate = certify(value, value, tol, "a constant", is_perfect=value == 0.0)
        return Solution(start.coef, start.intercept, zeros, certificate, False, weights)
    weak = replace(problem, penalty=penalty.scaled(_REMNANT)).take_columns(columns)
    found = solve(weak, tol, budget, replace(start, weights=weights[columns]))
    coef = np.zeros(start.coef.shape)
    coef[columns[: len(found.coef)]] = found.coef
    return found._replace(coef=coef)


def _between(penalised: Start, refit: Solution, blend: float) -> Solution:
    """Measured from the refit, so that a weight which both hold on a bound stays on it."""
    coef = refit.coef + blend * (penalised.coef - refit.coef)
    intercept = refit.intercept + blend * (penalised.intercept - refit.intercept)
    return refit._replace(coef=coef, intercept=np.asarray(intercept))
