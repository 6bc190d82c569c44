"""The semismooth Newton augmented Lagrangian method (Li, Sun and Toh, 2018), in the coefficients.

The loss is replaced by its Moreau envelope, whose curvature is at most the penalty parameter σ
times the row's cost. Newton's method minimises that; then the multipliers move and σ grows. The
first systems are therefore well conditioned and give smooth models, however large C is.
Full steps are tried first, and steps with a line search if those fail.
"""

from contextlib import suppress

import numpy as np
from scipy.linalg import LinAlgError

from marginfit.problem.kernel.problem import KernelProblem
from marginfit.problem.losses.power.envelope import Envelope
from marginfit.runtime.arrays import Floats
from marginfit.solvers import tuning
from marginfit.solvers.base import Attempt, Robustness, Solver
from marginfit.solvers.kernel.newton.full_steps import take_full_steps
from marginfit.solvers.kernel.newton.iterate import Iterate, Progress
from marginfit.solvers.kernel.newton.system import NewtonSystem

# The multipliers move once Newton's decrement is this share of their change.
_INNER_SHARE, _MOST_INNER_STEPS = 0.2, 60
_REDUCTION = 1e-4  # of a step's squared residual
_STEP_OVERHEAD, _USUAL_ITERATIONS = 1e6, 30.0


class KernelNewton(Solver[KernelProblem]):
    name, robustness = "Newton with multipliers", Robustness.FACTOR

    def accepts(self, problem: KernelProblem) -> bool:
        return problem.matrix.semidefinite

    def cost(self, problem: KernelProblem) -> float:
        return self.work(problem, len(problem.rows))

    @staticmethod
    def work(problem: KernelProblem, n_free: int) -> float:
        """If so many rows have curvature at the optimum."""
        n_rows, per_value = len(problem.rows), problem.matrix.exact.work
        if n_free**2 <= tuning.KERNEL_NEWTON_ENTRIES:
            system = n_free**3 / 6.0
        else:
            rank = tuning.KERNEL_NEWTON_ENTRIES / n_rows
            system = n_free * (rank**2 + _USUAL_ITERATIONS * n_free * per_value) / 2.0
        is_smooth = problem.loss.is_smooth
        steps = tuning.KERNEL_NEWTON_IF_SMOOTH if is_smooth else tuning.KERNEL_NEWTON_IF_KINKED
        return steps * (system + n_free * n_rows * per_value + _STEP_OVERHEAD)

    def run(self, attempt: Attempt[KernelProblem]) -> None:
        system = NewtonSystem(attempt.problem)
        with suppress(LinAlgError):  # σK has outgrown float64
            take_full_steps(attempt, Iterate(attempt, system))
        if not (attempt.bounds.converged or attempt.budget.is_spent):
            _search_lines(attempt, Iterate(attempt, system))


def _search_lines(attempt: Attempt[KernelProblem], point: Iterate) -> None:
    loss, progress = attempt.problem.loss, Progress(attempt)
    multipliers, sigma = point.weights, point.first_sigma
    with suppress(LinAlgError):
        while True:
            envelope = loss.envelope(sigma, multipliers / (sigma * loss.cost))
            multipliers, n_steps = _minimise(attempt, point, envelope, multipliers)
            if not progress.wants_more(point, is_saturated=sigma >= point.most_sigma):
                return
            sigma = min(sigma * (10.0 if n_steps <= 2 else 3.0), point.most_sigma)
    point.offer()


def _minimise(
    attempt: Attempt[KernelProblem], point: Iterate, envelope: Envelope, multipliers: Floats
) -> tuple[Floats, int]:
    """New multipliers that are accurate enough, and the number of steps that they took."""
    n_steps, here, sigmas = 0, envelope.expand(point.decisions), envelope.sigma * envelope.cost
    while n_steps < _MOST_INNER_STEPS and attempt.budget.allows_step():
        n_steps += 1
        small = point.negligible(here.value)
        curvature = here.curvature.diagonal
        step = point.newton_step(envelope, here.duals, curvature, here.value, _REDUCTION)
        length, decrement = point.search_line(envelope, step)
        point.move(step, length)
        here = envelope.expand(point.decisions)
        change = float(np.sum((here.duals - multipliers) ** 2 / sigmas))
        if not (decrement > max(_INNER_SHARE * change, small) and step.is_solved):
            break
    return here.duals, n_steps
