"""Every solver, and the one rule that chooses among them."""

from collections.abc import Iterator
from typing import Any

from marginfit.problem.base import Problem
from marginfit.solvers.base import Solver
from marginfit.solvers.kernel.newton.method import KernelNewton
from marginfit.solvers.kernel.smo.method import ExactSmo, Smo
from marginfit.solvers.linear.conjugate_gradients.method import ConjugateGradients
from marginfit.solvers.linear.conjugate_gradients.preconditioner import Preconditioner
from marginfit.solvers.linear.conjugate_gradients.row_space import RowSpace
from marginfit.solvers.linear.conjugate_gradients.sampled_rows import SampledRows, SharedHessian
from marginfit.solvers.linear.conjugate_gradients.sketch import Sketch
from marginfit.solvers.linear.conjugate_gradients.softmax import SoftmaxBlocks
from marginfit.solvers.linear.direct.cholesky import Cholesky
from marginfit.solvers.linear.direct.svd import Svd
from marginfit.solvers.linear.direct.woodbury import CholeskyOnRows
from marginfit.solvers.linear.dual_descent.method import DualDescent
from marginfit.solvers.linear.interior_point.method import InteriorPoint
from marginfit.solvers.linear.interior_point.screened import ScreenedInteriorPoint
from marginfit.solvers.linear.newton.method import WithMultipliers
from marginfit.solvers.linear.path.base import PathSolver
from marginfit.solvers.linear.path.covariance import CovariancePath
from marginfit.solvers.linear.path.least_squares import ActiveSetPath
from marginfit.solvers.linear.path.screening import ScreenedPath
from marginfit.solvers.linear.proximal_gradient import ProximalGradient
from marginfit.solvers.linear.working_sets.method import WorkingSets

_PRECONDITIONERS = [SampledRows, SharedHessian, Preconditioner, Sketch, RowSpace, SoftmaxBlocks]
_NEWTON = [
    Cholesky(rough=True),
    Cholesky(),
    CholeskyOnRows(),
    *map(ConjugateGradients, _PRECONDITIONERS),
    Svd(),
    WorkingSets(),
    WorkingSets(exact=True),
    ProximalGradient(),
]
# Of two that cost the same, the earlier runs first.
SOLVERS: list[Solver[Any]] = [
    *_NEWTON,
    DualDescent(),
    InteriorPoint(),
    WithMultipliers(_NEWTON),
    ScreenedInteriorPoint(),
    Smo(next_work=KernelNewton.work),
    KernelNewton(),
    ExactSmo(),
]
# In order: each goes on where the last one ends.
PATH_SOLVERS: list[PathSolver] = [CovariancePath(), ActiveSetPath(), ScreenedPath()]


def candidates(problem: Problem) -> Iterator[Solver[Any]]:
    return (s for s in SOLVERS if isinstance(problem, s.problem_type) and s.accepts(problem))


def ranked(problem: Problem, only: str | None = None) -> list[Solver[Any]]:
    """The cheapest solver, then each next cheapest that is more robust than all before it.

    A test can ask for ``only`` one, by name.
    """
    chosen: list[Solver[Any]] = []
    for solver in sorted(candidates(problem), key=lambda each: each.cost(problem)):
        is_wanted = only is None or solver.name == only
        if is_wanted and not (chosen and solver.robustness <= chosen[-1].robustness):
            chosen.append(solver)
    if not chosen:
        raise ValueError(f"No solver{f' named {only!r}' if only else ''} accepts this problem.")
    return chosen
