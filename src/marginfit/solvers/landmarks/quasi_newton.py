"""L-BFGS (Nocedal, 1980) from the sampled Hessian, for a smooth loss on landmarks.

Most rows have curvature, so a product with the Hessian would cost as much as a whole step.
"""

from collections import deque

import numpy as np

from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats
from marginfit.solvers.base import Attempt
from marginfit.solvers.landmarks.preconditioner import Preconditioner
from marginfit.solvers.linear.model import Step
from marginfit.solvers.linear.newton.objective import Objective
from marginfit.solvers.watchdog import Watchdog

_MEMORY, _PATIENCE, _MOST_STEPS = 40, 20, 150
_SHARE_OF_TOL = 0.9


def quasi_newton(
    attempt: Attempt[LinearProblem], preconditioner: Preconditioner, noise: float
) -> Objective:
    """Go on until the gap is within ``tol``, or within the ``noise`` times ‖β‖², or stalls.

    At β = −f′(z) the gap is half the squared gradient on the features, so it takes no pass.
    """
    landmarks = preconditioner.landmarks
    objective, watchdog = Objective(attempt), Watchdog(_PATIENCE)
    history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
    last_step = last_descent = np.zeros_like(attempt.weights)
    for _ in range(_MOST_STEPS):
        model = objective.quadratic_model()
        descent = model.correlations - landmarks.gradient(model.weights)
        if last_step @ (change := last_descent - descent) > 0.0:
            history.append((last_step, change))
        value = objective.value + landmarks.value(model.weights)
        # Making Σβ zero moves the correlations by about the mean kernel values.
        gradient = landmarks.whitened(descent[:-1] - descent[-1] * preconditioner.centre)
        gap = float(gradient @ gradient) / 2.0
        attempt.budget.show(gap / value if gap < value else 1.0)
        watchdog.note(gap=gap, objective=value)
        floor = noise and noise * model.rows.sum(Block.dot, objective.duals, objective.duals)
        is_close = not gap > max(_SHARE_OF_TOL * attempt.bounds.tol * value, floor)
        if is_close or watchdog.has_stalled() or not attempt.budget.allows_step():
            break
        preconditioner.update(model)
        preconditioner.count_product()
        direction = _direction(preconditioner, history, descent)
        move = objective.line_search(model, Step(direction, model.scores(direction)))
        if not move.length:
            break
        last_step, last_descent = move.length * direction, descent
    return objective


def _direction(
    preconditioner: Preconditioner, history: deque[tuple[Floats, Floats]], descent: Floats
) -> Floats:
    """The two-loop recursion, over pairs of a step and the change that it made in the gradient."""
    residual, shares = descent.copy(), []
    for step, change in reversed(history):
        shares.append(step @ residual / (step @ change))
        residual -= shares[-1] * change
    on_features = preconditioner.apply(preconditioner.on_features(residual))
    direction = preconditioner.as_weights(on_features)
    for (step, change), share in zip(history, reversed(shares), strict=True):
        direction += (share - change @ direction / (step @ change)) * step
    return direction
