"""An SVM whose features are at hand is a linear problem, and goes to the linear solvers."""

from collections.abc import Iterator

import numpy as np

from marginfit.matrix.base import Matrix
from marginfit.matrix.dense.matrix import Dense
from marginfit.problem.bounds import Bounds
from marginfit.problem.intercept import best_intercept
from marginfit.problem.kernel.features import FeatureProblem
from marginfit.problem.kernel.problem import KernelSolution
from marginfit.problem.linear.problem import LinearProblem, svm_problem
from marginfit.problem.linear.solution import Solution, solution_of
from marginfit.problem.losses.base import SlackLoss
from marginfit.runtime.arrays import Floats
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.solve import Start, solve
from marginfit.solvers.linear.workspace import Workspace

# The model Xᵀβ is further from the optimum than β itself, so β is asked for ever more digits.
_TIGHTENINGS = (1.0, 1e-3, 1e-6)
_TIGHTEST_TOL = 1e-13


def _ever_tighter(
    problem: LinearProblem, tol: float, budget: Budget, start: Start | None = None
) -> Iterator[Solution]:
    """A solution within ``tol``, then better ones for as long as the solver can give them."""
    workspace = Workspace()
    for tightening in _TIGHTENINGS:
        goal = max(tol * tightening, min(tol, _TIGHTEST_TOL))
        solution = solve(problem, goal, budget, start, workspace)
        yield solution
        if goal <= _TIGHTEST_TOL or not solution.certificate.converged:
            return
        start = Start(solution.coef, solution.intercept, solution.duals)


def solve_linear_kernel(
    features: Matrix,
    loss: SlackLoss,
    origin: float,
    tol: float,
    budget: Budget,
    start: Start | None,
) -> KernelSolution:
    """The weights are Xᵀβ, as scikit-learn's are, if those can be certified.

    With columns in raw units that sum loses too many digits, and the solver's own are kept.
    """
    problem, found = svm_problem(features, loss, origin), []
    for solution in _ever_tighter(problem, tol, budget, start):
        found.append(solution)
        tied = _certified(problem, _weights_of(problem, loss, solution.duals), solution, tol)
        if tied.certificate.converged:
            return tied
    best = min(found, key=lambda each: each.certificate.relative_gap)
    return _certified(problem, problem.join(best.coef, best.intercept), best, tol)


def solve_on_features(restated: FeatureProblem, tol: float, budget: Budget) -> KernelSolution:
    """The coefficients are the dual point if that can be certified, or else the shortest that
    give the same weights."""
    problem, features = restated.problem, restated.features
    # In the first, the coefficients are tied to the dual point; in the second, they stand apart.
    tied, apart = Bounds(problem, tol), Bounds(restated, tol)
    linear = svm_problem(Dense.of(features, centre=True), problem.loss, problem.origin)
    for found in _ever_tighter(linear, tol / 2.0, budget):
        tied.offer_primal(np.append(found.duals, 0.0))
        if tied.converged:
            return problem.solution(tied, found.certificate.solver)
        coef = np.linalg.lstsq(features.T, np.nan_to_num(found.coef))[0]
        apart.offer_dual(found.duals, apart.offer_primal(np.append(coef, 0.0)).weights)
        if apart.converged:
            break
    (coef, intercepts), scores = problem.split(apart.primal.weights), apart.primal.scores
    certificate = apart.certificate(found.certificate.solver)
    intercepts = intercepts + problem.origin
    point = apart.dual.duals if apart.dual.value > 0.0 else 0.0 * coef
    return KernelSolution(coef, intercepts, certificate, scores=scores, dual_point=point)


def _weights_of(problem: LinearProblem, loss: SlackLoss, duals: Floats) -> Floats:
    features = problem.design.matrix
    coef = features.rmatvec(duals)
    return np.append(coef, best_intercept(loss, features.matvec(coef)))


def _certified(
    problem: LinearProblem, weights: Floats, source: Solution, tol: float
) -> KernelSolution:
    bounds = Bounds(problem, tol)
    bounds.offer_primal(weights)
    bounds.offer_dual(source.duals, weights)
    final = solution_of(problem, bounds, source.certificate.solver)
    intercepts = np.ravel(final.intercept)
    return KernelSolution(final.duals, intercepts, final.certificate, coef=final.coef)
