"""Proximal Newton, inside the method of multipliers where the loss is not smooth enough.

Its solvers differ only in how they minimise the quadratic model. Each has a ``StepRule``.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence

from marginfit.problem.linear.problem import LinearProblem
from marginfit.solvers.base import Attempt, Robustness, Solver
from marginfit.solvers.linear.model import StepRule
from marginfit.solvers.linear.newton.monitor import Monitor
from marginfit.solvers.linear.newton.multipliers import AugmentedLagrangian
from marginfit.solvers.linear.newton.objective import Objective
from marginfit.solvers.linear.workspace import Workspace


def proximal_newton(objective: Objective, rule: StepRule, monitor: Monitor) -> None:
    """Lee, Sun and Saunders (2014): minimise a quadratic model plus the penalty, then search."""
    while monitor.wants_more():
        model = objective.quadratic_model()
        if (step := rule.step(model)) is None:
            break
        move = objective.line_search(model, step)
        if monitor.has_converged(model, step, move):
            return
        objective.after_step(step, move)
    monitor.offer_last_point()


class NewtonSolver(Solver[LinearProblem]):
    @abstractmethod
    def step_rule(self, problem: LinearProblem, workspace: Workspace) -> StepRule: ...

    def describe(self, problem: LinearProblem) -> str:
        return f"Newton{'' if problem.loss.is_smooth else ' with multipliers'} ({self.name})"

    def run(self, attempt: Attempt[LinearProblem], *, with_multipliers: bool = False) -> None:
        rule = attempt.workspace.state(
            self.name, lambda: self.step_rule(attempt.problem, attempt.workspace)
        )
        is_plain = attempt.problem.loss.is_smooth and not with_multipliers
        objective = Objective(attempt) if is_plain else AugmentedLagrangian(attempt)
        proximal_newton(objective, rule, Monitor(attempt, objective, rule))


class WithMultipliers(Solver[LinearProblem]):
    """The most robust Newton solver once more, on envelopes, even if the loss is smooth."""

    name = "multipliers"
    robustness = Robustness.LAST_RESORT

    def __init__(self, inner: Sequence[NewtonSolver]) -> None:
        self._inner = sorted(inner, key=lambda solver: -solver.robustness)

    def accepts(self, problem: LinearProblem) -> bool:
        return problem.loss.slacks is not None and not problem.loss.is_quadratic

    def cost(self, problem: LinearProblem) -> float:
        return math.inf

    def describe(self, problem: LinearProblem) -> str:
        return f"Newton with multipliers ({self._most_robust(problem).name})"

    def run(self, attempt: Attempt[LinearProblem]) -> None:
        self._most_robust(attempt.problem).run(attempt, with_multipliers=True)

    def _most_robust(self, problem: LinearProblem) -> NewtonSolver:
        return next(solver for solver in self._inner if solver.accepts(problem))
