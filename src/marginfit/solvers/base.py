"""What a solver must offer, to be ranked and run."""

from abc import abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Generic, Protocol, TypeVar

from marginfit.problem.base import Problem
from marginfit.problem.bounds import Bounds
from marginfit.runtime.arrays import Floats
from marginfit.solvers.budget import Budget

Kind = TypeVar("Kind", bound=Problem)


class Robustness(IntEnum):
    """How little a method minds bad conditioning. A stalled one hands over only to a higher."""

    FIRST_ORDER = 0
    ITERATIVE = 1
    APPROXIMATE_FACTOR = 2
    FACTOR = 3
    ORTHOGONAL_FACTOR = 4
    INTERIOR_POINT = 5
    LAST_RESORT = 6


@dataclass
class Attempt(Generic[Kind]):
    """One solver's turn at a problem, from the best point so far."""

    problem: Kind
    bounds: Bounds
    budget: Budget
    workspace: Any  # what solvers of this kind of problem keep between turns and problems
    weights: Floats
    duals: Floats
    is_last: bool = True  # no solver comes after, so this one should be patient


class Solver(Protocol[Kind]):
    name: str
    robustness: Robustness

    @abstractmethod
    def accepts(self, problem: Kind) -> bool:
        """Whether the loss, the penalty and the matrix offer what it needs."""

    @abstractmethod
    def cost(self, problem: Kind) -> float:
        """The work that it expects, in the units of ``tuning``."""

    @abstractmethod
    def run(self, attempt: Attempt[Kind]) -> None:
        """Offer points to the bounds until they converge, the budget is spent or it stalls."""

    def describe(self, problem: Kind) -> str:
        """For the certificate."""
        return self.name
