"""The log evidence, log ∫ p(y | w) p(w) dw, and the search for its maximum."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError
from scipy.optimize import minimize_scalar

from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.progress import warn_caller
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.posterior import Precision
from marginfit.runtime.arrays import Floats

# The Laplace approximation moves to first order with the weights, so trial fits are tight.
_TRIAL_TOL, _TRIAL_MAX_ITER = 1e-12, 200
# The search runs from priors this much narrower than the likelihood to priors this much wider.
_NARROWEST, _WIDEST = 1e4, 1e10
_STEP = math.log(10.0) / 2.0
# Past this fall in log evidence, no higher peak is looked for.
_LARGEST_FALL = 25.0


class Evidence(NamedTuple):
    """The evidence is exp(log_volume − objective), but for the noise's normalising constant."""

    objective: float
    log_volume: float
    n_flat: int

    @classmethod
    def at(
        cls, problem: LinearProblem, coef: Floats, intercept: Floats
    ) -> tuple["Evidence", Precision]:
        weights = problem.join(coef, intercept)
        scores = problem.scores(weights)
        precision = Precision(problem, scores)
        # On separable classes, an integral over a flat intercept grows without end with the scale.
        volume = precision.log_volume(profile_flat=not problem.loss.is_quadratic)
        return cls(problem.objective(weights, scores), volume, precision.n_flat), precision

    @classmethod
    def of(cls, task: LinearTask, problem: LinearProblem) -> "Evidence":
        """Solve the problem, starting from the task's last solution."""
        (fit,), _ = task.solve([problem], _TRIAL_TOL, _TRIAL_MAX_ITER, [None], share_hessian=False)
        return cls.at(problem, fit.coef, fit.intercept)[0]

    def log(self, noise_std: float | None, n_rows: float) -> float:
        noise = 0.0 if noise_std is None else math.log(noise_std * math.sqrt(2.0 * math.pi))
        return self.log_volume - self.objective - n_rows * noise

    def best_common_scale(self, n_rows: float) -> float:
        """The best common factor for the noise and the prior's scale, which leaves w alone."""
        if not (n_rows > self.n_flat and self.objective > 0.0):
            raise ValueError(
                "The noise cannot be estimated: y is constant, or there is only 1 sample for "
                "each free weight. Give noise_std, and use tune='scale'."
            )
        return math.sqrt(2.0 * self.objective / (n_rows - self.n_flat))

    def scaled(self, factor: float) -> "Evidence":
        volume = self.log_volume + self.n_flat * math.log(factor)
        return Evidence(self.objective / factor**2, volume, self.n_flat)


def best_scale_ratio(problem: LinearProblem, log_evidence: Callable[[float], float]) -> float:
    """The factor, by which the prior's scale grows relative to the noise, that does best."""

    def value_at(log_ratio: float) -> float:
        try:
            return log_evidence(math.exp(log_ratio))
        except LinAlgError:
            return -math.inf

    grid, values = _log_ratios(problem), []
    for log_ratio in grid:
        values.append(value_at(log_ratio))
        if values[-1] < max(values) - _LARGEST_FALL:
            break
    best = int(np.argmax(values))
    if 0 < best < len(values) - 1 and math.isfinite(values[best + 1]):
        bounds = grid[best - 1], grid[best + 1]
        found = minimize_scalar(lambda at: -value_at(at), bounds=bounds, options={"xatol": 1e-6})
        return math.exp(found.x)
    cause = (
        "with no weights at all, so the columns seem to say nothing about y"
        if best == 0
        else "with no noise at all, since the columns can fit y exactly"
    )
    warn_caller(
        f"The evidence is highest {cause}; the end of the search was taken. "
        "Set the scale yourself, or choose it with PathCV."
    )
    return math.exp(grid[best])


def _log_ratios(problem: LinearProblem) -> Floats:
    """Logarithms of factors, over which the data goes from saying nothing to saying all."""
    rows, l2 = problem.rows, problem.penalty.l2
    diagonal = rows.sum(Block.hessian_diagonal, rows.keep(Block.curvature, problem.zero_scores()))
    is_informative = (l2 > 0.0) & (diagonal > 0.0)
    ratios = diagonal[is_informative] / l2[is_informative] if is_informative.any() else np.ones(1)
    low, high = -math.log(_NARROWEST * ratios.sum()), math.log(_WIDEST / ratios.min())
    return np.arange(low / 2.0, high / 2.0, _STEP)
