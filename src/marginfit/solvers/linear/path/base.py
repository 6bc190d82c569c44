"""What the registry needs of a solver of paths."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeAlias

from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.runtime.arrays import Floats
from marginfit.solvers.linear.workspace import Workspace

# Solves one problem to a tolerance by the other solvers, from some weights and dual variables.
SolveOne: TypeAlias = Callable[[LinearProblem, float, Floats, Floats | None, Workspace], Solution]


class PathSolver(Protocol):
    name: str

    def accepts(self, problem: LinearProblem) -> bool: ...

    def run(
        self,
        problem: LinearProblem,
        strengths: Floats,
        tol: float,
        weights: Floats,
        solve_one: SolveOne,
    ) -> Iterator[Solution]:
        """A solution for each of some falling multiples of the penalty.

        It starts from ``weights``, and may end early.
        """
