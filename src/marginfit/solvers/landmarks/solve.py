"""The one entry to the solvers of a problem on landmarks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np

from marginfit.matrix.design import Design
from marginfit.matrix.rows import InMemory, PerRow
from marginfit.problem.block import Block
from marginfit.problem.bounds import Bounds
from marginfit.problem.landmarks.matrix import LandmarkMatrix, Source, matrix_of
from marginfit.problem.landmarks.problem import LandmarkProblem
from marginfit.problem.landmarks.sampling import draw
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import best_duals
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Floats
from marginfit.solvers.base import Attempt
from marginfit.solvers.budget import Budget
from marginfit.solvers.landmarks.explicit import features_fit, solve_on_features
from marginfit.solvers.landmarks.newton import NewtonStep
from marginfit.solvers.landmarks.preconditioner import Preconditioner
from marginfit.solvers.landmarks.quasi_newton import quasi_newton
from marginfit.solvers.linear.newton.method import proximal_newton
from marginfit.solvers.linear.newton.monitor import Monitor
from marginfit.solvers.linear.newton.multipliers import AugmentedLagrangian
from marginfit.solvers.linear.newton.objective import Objective
from marginfit.solvers.linear.workspace import Workspace

Method = Callable[[Attempt[LinearProblem], Preconditioner], None]

# Up to so many rows for each landmark, a sampled Hessian costs as much as all the features.
_SHORT = 4
# With so many rows for each landmark, a fit starts from that of a share of them.
_TALL, _SAMPLE_ONE_IN = 40, 8
_SAMPLE_TOL, _SAMPLE_ITERATIONS = 0.1, 10
_LOOSE, _ACCURATE = 0.5, 0.1


def solve_on_landmarks(
    problem: LandmarkProblem,
    tol: float,
    budget: Budget,
    weights: Floats | None = None,
    duals: PerRow | None = None,
) -> tuple[Bounds, str]:
    """Run ever more robust methods, each from the best point so far. It names the last one."""
    bounds, preconditioner = Bounds(problem, tol), Preconditioner(problem.penalty)
    if (constant := problem.constant_fit()) is not None:
        bounds.offer_primal(constant)
        return bounds, "a constant"
    with np.errstate(all="ignore"):  # a trial step may overflow; it is then refused
        if weights is None:
            weights = _start(problem, preconditioner)
        duals = problem.zero_scores() if duals is None else duals
        methods = _methods(problem, tol)
        for name, method, is_rough in methods:  # noqa: B007
            stated: LinearProblem = _in_float32(problem) if is_rough else problem
            # Each is run as if it were the last: patiently, and with no secants to add curved rows.
            attempt = Attempt(stated, bounds, budget, Workspace(), weights, duals, is_last=True)
            preconditioner.allows_float32 = method is not methods[-1][1]
            method(attempt, preconditioner)
            if not bounds.certificate("").relative_gap < 1.0:  # it may have diverged
                bounds.offer_primal(problem.zero_weights())
            if bounds.converged or budget.is_spent:
                break
            weights, duals = bounds.primal.weights, best_duals(problem, bounds)
    return bounds, name


def _methods(problem: LandmarkProblem, tol: float) -> list[tuple[str, Method, bool]]:
    """Each with its name, and whether its passes are in float32."""
    noise, multipliers = problem.penalty.float32_noise, "Newton with multipliers"
    last = multipliers, partial(_newton, AugmentedLagrangian, _ACCURATE), False
    if problem.loss.is_smooth:
        methods: list[tuple[str, Method, bool]] = [
            ("L-BFGS", partial(_lbfgs, noise), True),
            ("L-BFGS", partial(_lbfgs, 0.0), False),
            ("Newton", partial(_newton, Objective, _ACCURATE), False),
        ]
    else:
        value, square = problem.rows.sum(_value_and_squared_duals)
        is_rough = noise * square < tol * value
        methods = [(multipliers, partial(_newton, AugmentedLagrangian, _LOOSE), is_rough)]
    if features_fit(problem):
        is_short = problem.design.n_rows <= _SHORT * len(problem.penalty)
        explicit = "linear, on features", solve_on_features, False
        methods.insert(0 if is_short else len(methods), explicit)
    return [*methods, last]


def _lbfgs(noise: float, attempt: Attempt[LinearProblem], preconditioner: Preconditioner) -> None:
    objective = quasi_newton(attempt, preconditioner, noise)
    attempt.bounds.offer_dual(objective.duals, objective.weights)
    attempt.bounds.offer_primal(objective.weights)


def _newton(
    kind: type[Objective],
    accuracy: float,
    attempt: Attempt[LinearProblem],
    preconditioner: Preconditioner,
) -> None:
    objective, rule = kind(attempt), NewtonStep(preconditioner, accuracy)
    proximal_newton(objective, rule, Monitor(attempt, objective, rule))


def _in_float32(problem: LandmarkProblem) -> LandmarkProblem:
    return replace(problem, rows=problem.rows.map(_with_rough_matrix))


def _with_rough_matrix(block: Block) -> Block:
    return Block(Design(replace(matrix_of(block), is_rough=True), intercept=True), block.loss)


def _start(problem: LandmarkProblem, preconditioner: Preconditioner) -> Floats:
    """Zero or, for a smooth loss on many rows, a loose fit on a sample of them in memory."""
    landmarks, n_rows = problem.penalty, problem.design.n_rows
    size = min(n_rows / _SAMPLE_ONE_IN, landmarks.most_sampled_rows)
    if not problem.loss.is_smooth or size * _SAMPLE_ONE_IN < _TALL * len(landmarks):
        return problem.zero_weights()
    assert problem.loss.slacks is not None
    costs = problem.rows.keep(attrgetter("loss.cost"))
    drawn = draw(problem.rows, costs, size, 1, attrgetter("loss.lower", "loss.upper", "loss.cost"))
    lower, upper, cost = drawn.values
    loss = PowerLoss(lower, upper, drawn.counts * cost, problem.loss.slacks.p)
    source = Source(drawn.X, landmarks.kernel, landmarks.rows)
    design = Design(LandmarkMatrix(source, np.arange(len(cost)), is_rough=True), intercept=True)
    sample = replace(problem, rows=InMemory(Block(design, loss)))
    bounds, budget = Bounds(sample, _SAMPLE_TOL), Budget(_SAMPLE_ITERATIONS)
    zeros = sample.zero_weights(), sample.zero_scores()
    attempt: Attempt[LinearProblem] = Attempt(sample, bounds, budget, Workspace(), *zeros)
    weights = quasi_newton(attempt, preconditioner, landmarks.float32_noise).weights
    preconditioner.restart()
    return weights


def _value_and_squared_duals(block: Block) -> tuple[float, float]:
    value, duals, _ = block.expand(block.zeros())
    return value, block.dot(duals, duals)
