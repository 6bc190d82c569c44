"""Regression of counts that vary more than Poisson's."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Self

from sklearn.exceptions import ConvergenceWarning

from marginfit.estimators import parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.families.negative_binomial import NegativeBinomial
from marginfit.estimators.families.tweedie import Poisson
from marginfit.estimators.linear.deviance import DevianceModel, best_origin, centred_loss
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.linear.theta import best_theta, settle
from marginfit.estimators.progress import warn_caller
from marginfit.estimators.state import copy_with
from marginfit.matrix.rows import Rows
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.runtime.arrays import Floats
from marginfit.solvers.budget import Budget
from marginfit.solvers.linear.solve import Start, solve

_NULL_TOL, _NULL_THETA_TOL, _NULL_ITERATIONS = 1e-12, 1e-10, 100
_EXTREME = 1e100


@with_constructor
class NegativeBinomialRegressor(DevianceModel):
    """Regression of counts whose variance is ``μ + μ²/θ``.

    It minimises ``Σ sᵢ ℓᵢ / Σ sᵢ + alpha R(w)``, where ``ℓ = y log(y/μ) - (y + θ) log((y + θ) /
    (μ + θ))`` is half the deviance at ``μ = exp(x·w + b + offset)``. It has the other parameters
    and attributes of ``PoissonRegressor``.

    Parameters
    ----------
    theta : float, optional
        By default it is estimated with the weights, by maximising the penalised likelihood.

    Attributes
    ----------
    theta_ : float
        The certificate is for the weights at this value. If the counts vary no more than
        Poisson's, the estimate stops at 1e8 times their mean, and at least 1e8.
    """

    theta: float | None = None

    @property
    def _family(self) -> NegativeBinomial:
        """Before a fit any θ serves, for only the link and the valid targets are asked for."""
        return NegativeBinomial(getattr(self, "theta_", None) or self._given_theta() or 1.0)

    def _given_theta(self) -> float | None:
        if self.theta is None:
            return None
        if not (parameters.is_number(self.theta) and 1.0 / _EXTREME <= self.theta <= _EXTREME):
            raise ValueError(
                f"theta={self.theta!r} is not a number from 1e-100 to 1e100. "
                "Use None to estimate it, or PoissonRegressor for an infinite one."
            )
        return float(self.theta)

    def _centred_loss(self, task: LinearTask) -> tuple[Rows[Block], float]:
        """All values of θ share one origin, so that the weights of one can start the next."""
        origin = best_origin(task, Poisson(1.0))
        theta = getattr(self, "theta_", None) or self._first_theta(task)
        return centred_loss(task, NegativeBinomial(theta), origin), origin

    def _solve(self, task: LinearTask, *, quiet: bool = False) -> Self:
        if self.theta is not None:
            self.theta_ = self._first_theta(task)
            return super()._solve(task, quiet=quiet)
        tol, max_iter = parameters.check_tol(self.tol), parameters.check_max_iter(self.max_iter)
        is_warm = parameters.check_flag("warm_start", self.warm_start) and hasattr(self, "coef_")
        if is_warm and task.starts is None:
            task.starts = self._warm_starts(self._problems(task))

        def fit(problem: LinearProblem) -> Floats:
            (found,), _ = task.solve([problem], tol, max_iter, [None], share_hessian=False)
            return found.weights

        self.theta_ = self._estimate(task, fit, self.theta_ if is_warm else self._first_theta(task))
        return super()._solve(task, quiet=quiet)

    def _solve_path(self, task: LinearTask, values: Floats, *, quiet: bool) -> Iterator[Self]:
        """Each point has its own estimate, which starts from that of the last."""
        point = copy_with(self, theta_=self._first_theta(task))
        if self.theta is not None:
            yield from DevianceModel._solve_path(point, task, values, quiet=quiet)
            return
        for alpha in values.tolist():
            point = copy_with(point, alpha=alpha, warm_start=True)._solve(task, quiet=quiet)
            yield copy_with(point, warm_start=self.warm_start)

    def _refitted(
        self, task: LinearTask, refit: Callable[[list[LinearProblem]], list[Solution]]
    ) -> list[Solution]:
        """With its own θ. That of the L1 fit takes the shrinkage for overdispersion."""

        def fit(problem: LinearProblem) -> Floats:
            (found,) = refit([problem])
            return problem.join(found.coef, found.intercept)

        theta = self._given_theta() or self._estimate(task, fit, self.theta_)
        return refit(copy_with(self, theta_=theta)._problems(task))

    def _after_blending(self, task: LinearTask) -> None:
        if self.theta is None:
            (problem,) = self._problems(task)
            weights = problem.join(self.coef_, self.intercept_)
            self.theta_ = _theta_at(task, problem, weights, self.theta_)

    def _first_theta(self, task: LinearTask) -> float:
        """The given one, or that of the model with no penalised weight, where a path starts."""
        null = copy_with(self, alpha=1.0, tol=_NULL_THETA_TOL)
        estimate = partial(null._estimate, task, _null_weights, 1.0)
        return self._given_theta() or task.remember("null theta", estimate)

    def _estimate(
        self, task: LinearTask, fit: Callable[[LinearProblem], Floats], first: float
    ) -> float:
        """A θ that is the likeliest for the weights which ``fit`` finds at that θ."""

        def update(theta: float) -> float:
            (problem,) = copy_with(self, theta_=theta)._problems(task)
            return _theta_at(task, problem, fit(problem), theta)

        theta, is_settled = settle(update, first, max(math.sqrt(self.tol) / 10.0, 1e-8))
        if not is_settled:
            message = f"The estimate of theta has not settled, at {theta:.3g}. Give theta."
            warn_caller(message, ConvergenceWarning)
        return theta


def _null_weights(problem: LinearProblem) -> Floats:
    weights, free = problem.zero_weights(), problem.penalty.free_columns
    if len(free):
        start = Start(weights[free], weights[free], weights=weights[free])
        budget = Budget(_NULL_ITERATIONS)
        weights[free] = solve(problem.take_columns(free), _NULL_TOL, budget, start).weights
    return weights


def _theta_at(task: LinearTask, problem: LinearProblem, weights: Floats, guess: float) -> float:
    scores = problem.rows.keep(Block.plus, problem.scores(weights), problem.origin)
    return best_theta(task, scores, guess)
