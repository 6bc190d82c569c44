"""What the MAP estimators share: a prior for a penalty, and the posterior around the fit."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import LinAlgError
from sklearn.utils.validation import check_is_fitted

from marginfit.estimators import inputs, parameters
from marginfit.estimators.bayes.evidence import Evidence, best_scale_ratio
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.linear.base import LinearModel
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.penalty_factor import left_out_columns
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.penalties.elastic_net import ElasticNetPenalty
from marginfit.problem.posterior import MOST_ENTRIES, Posterior, Precision
from marginfit.problem.prior import Gaussian, Prior, prior_of
from marginfit.runtime.arrays import Floats

_NOT_GAUSSIAN = (
    "it needs a Gaussian prior, no bounds and positive=False. Use those, or resample the rows."
)
_TOO_LARGE = (
    f"its factors would hold over {MOST_ENTRIES:,} numbers. Select or combine columns first."
)
_SINGULAR = "the columns are dependent and the prior is too wide to settle them. Narrow the prior."


@with_constructor
class MAPModel(LinearModel):
    """Minimises −log p(y | w) − log p(w), without the constants."""

    prior: Prior | None = field(default=None, kw_only=False)
    scale_factor: float = 1.0
    tune: str | None = None

    _path_parameter = "scale_factor"
    _tunable: ClassVar[tuple[str | None, ...]]

    @property
    def coef_covariance_(self) -> Floats:
        """The posterior covariance of ``coef_.ravel()``, with the intercept integrated out."""
        return self._gaussian_posterior().coef_covariance()

    @property
    def log_evidence_(self) -> float:
        """The log-likelihood with the weights integrated out, and a classifier's best intercept."""
        return self._gaussian_posterior().log_evidence

    @abstractmethod
    def _problem_at(self, task: LinearTask, factor: float, noise_std: Any) -> LinearProblem:
        """The problem whose prior is ``factor`` times as wide as the one given."""

    def _given_noise(self) -> float | None:
        return None

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        is_tuned = self.tune is not None and hasattr(self, "scale_factor_")
        return [self._problem_at(task, *(self._used() if is_tuned else self._given()))]

    def _used(self) -> tuple[float, float | None]:
        return self.scale_factor_, getattr(self, "noise_std_", None)

    def _given(self) -> tuple[float, Any]:
        """The scale factor, and the noise if the model has any."""
        cure = "Use 1 for the prior as given, and less for a narrower one."
        factor = parameters.check_positive("scale_factor", self.scale_factor, cure)
        return factor, self._given_noise()

    def _solve_path(self, task: LinearTask, values: Floats, *, quiet: bool) -> Iterator[Self]:
        if self.tune in ("scale", "both"):
            raise ValueError(
                f"tune={self.tune!r} chooses the prior's scale by the evidence, so every point of "
                "a path would be the same model. Use tune=None, or fit the estimator alone."
            )
        return super()._solve_path(task, values, quiet=quiet)

    def _solve(self, task: LinearTask, *, quiet: bool = False) -> Self:
        parameters.check_choice("tune", self.tune, self._tunable)
        factor, noise = self._given() if self.tune is None else self._maximise_evidence(task)
        self.scale_factor_: float = factor
        if noise is not None:
            self.noise_std_ = noise
        super()._solve(task, quiet=quiet)
        (problem,) = self._problems(task)
        penalty, width = problem.penalty, task.design.n_features
        assert isinstance(penalty, ElasticNetPenalty)
        l1, l2 = (rates[:width].reshape(width, -1)[:, 0] for rates in (penalty.l1, penalty.l2))
        self.prior_ = prior_of(l1, l2)
        self._posterior = self._posterior_or_reason(task, problem)
        return self

    def _penalty(
        self, task: LinearTask, factor: float, score_shape: tuple[int, ...]
    ) -> ElasticNetPenalty:
        prior = Gaussian() if self.prior is None else self.prior
        if not isinstance(prior, Prior):
            raise ValueError(
                f"prior={prior!r} is not a prior. "
                "Use marginfit.Gaussian(scale) or marginfit.Laplace(scale)."
            )
        if self.feature_groups is not None:
            raise ValueError(
                f"{type(self).__name__} does not support feature_groups, since its priors treat "
                "each weight alone. Use Lasso, ElasticNet or LogisticRegression with them."
            )
        width, rates = task.design.n_features, np.zeros((2, task.design.n_columns))
        for row, given in zip(rates, prior._widened(factor)._rates(), strict=True):
            if np.shape(given) not in ((), (width,)):
                raise ValueError(
                    f"The prior has {len(given)} scales, but X has {width} columns. "
                    "Give one scale, or one for each column."
                )
            row[:width] = given
        unit = task.elastic_net(1.0, 1.0, *score_shape)
        l1, l2 = (np.ascontiguousarray((unit.l1.T * row).T) for row in rates)
        return ElasticNetPenalty(l1, l2, unit.bounds)

    def _maximise_evidence(self, task: LinearTask) -> tuple[float, float | None]:
        factor, noise = self._given()
        given, n_rows = self._problem_at(task, factor, noise), task.total_weight
        if reason := _why_no_posterior(given):
            raise ValueError(f"tune={self.tune!r} maximises the evidence, but {reason}")

        def trial(ratio: float) -> tuple[float, float, float | None]:
            """The log evidence, and the scale factor and noise that have it."""
            scale = factor if self.tune == "noise" else factor * ratio
            std = noise / ratio if self.tune == "noise" else noise
            evidence = Evidence.of(task, self._problem_at(task, scale, std))
            if self.tune == "both":
                common = evidence.best_common_scale(n_rows)
                evidence, scale, std = evidence.scaled(common), scale * common, std * common
            return evidence.log(std, n_rows), scale, std

        try:
            return trial(best_scale_ratio(given, lambda ratio: trial(ratio)[0]))[1:]
        except LinAlgError:
            raise ValueError(f"There is no evidence to maximise: {_SINGULAR}") from None

    def _posterior_or_reason(self, task: LinearTask, problem: LinearProblem) -> Posterior | str:
        if reason := _why_no_posterior(problem):
            return reason
        shape = problem.loss.score_shape
        coef, intercept = self.coef_.T.reshape(-1, *shape), np.reshape(self.intercept_, shape)
        try:
            evidence, precision = Evidence.at(problem, coef, intercept)
        except LinAlgError:
            return _SINGULAR
        posterior = precision.posterior(evidence.log(self._used()[1], task.total_weight))
        for part in posterior.variances, posterior.plus, posterior.minus:
            part[left_out_columns(self)] = 0.0  # their weights are known
        return posterior

    def _gaussian_posterior(self, error: type[Exception] = AttributeError) -> Posterior:
        check_is_fitted(self)
        if isinstance(self._posterior, str):
            raise error(f"This model has no posterior covariance or evidence: {self._posterior}")
        return self._posterior

    def _score_variances(self, X: Any) -> Floats:
        posterior = self._gaussian_posterior(ValueError)
        return posterior.score_variances(inputs.check_features(self, X, reset=False))


def _why_no_posterior(problem: LinearProblem) -> str:
    if not problem.penalty.is_smooth:
        return _NOT_GAUSSIAN
    return "" if Precision.fits(problem) else _TOO_LARGE
