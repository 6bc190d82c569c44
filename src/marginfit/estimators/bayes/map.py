"""The most probable linear model under a prior."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from scipy.special import chdtr, chdtrc

from marginfit.estimators import parameters
from marginfit.estimators.bayes.base import MAPModel
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.dask.outputs import over_blocks
from marginfit.estimators.families.base import Normal
from marginfit.estimators.linear.base import LinearRegressor
from marginfit.estimators.linear.logistic import LogOddsClassifier, with_log_loss
from marginfit.estimators.linear.task import LinearTask, squared_error
from marginfit.estimators.progress import warn_caller
from marginfit.problem.linear.problem import LinearProblem
from marginfit.runtime.arrays import Floats

# Residuals contradict the noise if they are this many times larger (a 95% interval then covers
# about 90% of them) or smaller, and if chance would explain that this rarely.
_TOO_LARGE, _TOO_SMALL, _SIGNIFICANCE = 1.15, 1.5, 1e-3


@with_constructor
class MAPRegressor(MAPModel, LinearRegressor):
    """Regression with Gaussian noise that minimises ``Σ sᵢrᵢ² / (2 noise_std²) - log prior(w)``.

    ``r`` holds the residuals and ``s`` the sample weights. The certificate leaves out the
    prior's normalising constant. The intercept has a flat prior. ``feature_groups`` is refused.

    Parameters
    ----------
    prior : Gaussian or Laplace, optional
        What is believed of the weights before the data is seen. By default ``Gaussian(1.0)``.
    noise_std : float
        The standard deviation of y around the true line. A fit warns if its residuals
        contradict it.
    scale_factor : float
        Multiplies the prior's scale. It is what ``fit_path`` and ``PathCV`` vary.
    tune : {None, "scale", "noise", "both"}
        What to choose by maximising the evidence, under a Gaussian prior. Scales that differ
        by column keep their ratios.
    {shared_parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    prior_ : Gaussian or Laplace
        The prior that was used, after ``scale_factor``, ``penalty_factor`` and ``tune``.
    scale_factor_ : float
    noise_std_ : float
    coef_covariance_ : ndarray of shape (n_features, n_features)
        Under a Gaussian prior.
    log_evidence_ : float
        Under a Gaussian prior.
    n_iter_ : int
    certificate_ : Certificate
    """

    noise_std: float = 1.0

    _tunable = (None, "scale", "noise", "both")
    # The residuals' standard deviation, if it contradicts ``noise_std``.
    _contradicting_std: float | None = field(default=None, init=False)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> Self:
        """Fit the model and certify it. A weight of k counts as k copies of the row."""
        super().fit(X, y, sample_weight, offset=offset)
        self._warn_about_noise()
        return self

    @over_blocks
    def predict(self, X: Any, return_std: bool = False, *, offset: Any = None) -> Any:
        """The prediction, and on request the standard deviation of a new y around it.

        That counts the noise and the uncertainty of the weights, and needs a Gaussian prior.
        """
        mean = self._scores_with_offset(X, offset)
        if not return_std:
            return mean
        variances = self._score_variances(X)[:, 0]
        self._warn_about_noise()  # a model from a path or a file has not been through ``fit``
        return mean, np.sqrt(variances + self.noise_std_**2)

    def _solve(self, task: LinearTask, *, quiet: bool = False) -> Self:
        super()._solve(task, quiet=quiet)
        is_testable = self.certificate_.converged and self.tune not in ("noise", "both")
        self.__dict__.pop("_contradicting_std", None)
        if is_testable and (found := self._test_noise(task)) is not None:
            self._contradicting_std = found
        return self

    def _test_noise(self, task: LinearTask) -> float | None:
        """The residuals' standard deviation, unless it agrees with ``noise_std``.

        Σ s r² / σ² lies between χ² with a degree of freedom for each row, and χ² with one less
        for each weight in use.
        """
        l1, l2 = (0.0, 0.0) if self.prior_ is None else self.prior_._rates()
        penalty = np.sum(l1 * np.abs(self.coef_) + l2 * self.coef_**2 / 2.0)
        squares = max(2.0 * float(self.certificate_.primal - penalty), 0.0)
        most = task.total_weight
        least = most - np.count_nonzero(self.coef_) - bool(self.fit_intercept)
        if squares > _TOO_LARGE**2 * most and chdtrc(most, squares) < _SIGNIFICANCE:
            return float(self.noise_std_ * np.sqrt(squares / most))
        if squares * _TOO_SMALL**2 < least and chdtr(least, squares) < _SIGNIFICANCE:
            return float(self.noise_std_ * np.sqrt(squares / least))
        return None

    def _warn_about_noise(self) -> None:
        if (found := self._contradicting_std) is None:
            return
        is_larger = found > self.noise_std_
        effect = (
            "narrow. Raise noise_std or widen the prior" if is_larger else "wide. Lower noise_std"
        )
        warn_caller(
            f"noise_std={self.noise_std_:.3g}, but the residuals have a standard deviation of "
            f"{found:.3g}, so any intervals are too {effect}, or estimate both the noise and a "
            "Gaussian prior's scale with tune='both'."
        )

    @property
    def _family(self) -> Normal:
        return Normal(dispersion=self.noise_std_**2 if hasattr(self, "noise_std_") else None)

    def _given_noise(self) -> float:
        cure = "Give the typical size of an error in y, or use tune='noise'."
        return parameters.check_positive("noise_std", self.noise_std, cure)

    def _problem_at(self, task: LinearTask, factor: float, noise_std: Any) -> LinearProblem:
        ((rows, mean),) = task.centred_targets
        rows_with_loss = rows.map(squared_error, task.cost(0.5 / noise_std**2))
        return LinearProblem(rows_with_loss, self._penalty(task, factor, ()), mean)


@with_constructor
class MAPClassifier(MAPModel, LogOddsClassifier):
    """Logistic regression that minimises ``Σ sᵢ logloss(yᵢ, xᵢ·w + b) - log prior(w)``.

    ``s`` holds the sample and class weights. Three classes or more get the multinomial loss. The
    certificate leaves out the prior's normalising constant. The intercept has a flat prior.
    Covariance, deviations and evidence are those of the Laplace approximation. ``feature_groups``
    is refused.

    Parameters
    ----------
    prior : Gaussian or Laplace, optional
        What is believed of the weights before the data is seen. By default ``Gaussian(1.0)``.
    scale_factor : float
        Multiplies the prior's scale. It is what ``fit_path`` and ``PathCV`` vary.
    tune : {None, "scale"}
        Whether to choose the scale by maximising the evidence, under a Gaussian prior. Scales
        that differ by column keep their ratios.
    class_weight : dict or "balanced", optional
        Multiplies the sample weight of each row of a class.
    {shared_parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray of shape (n_classes,)
    prior_ : Gaussian or Laplace
        The prior that was used, after ``scale_factor``, ``penalty_factor`` and ``tune``.
    scale_factor_ : float
    coef_covariance_ : ndarray of shape (coef_.size, coef_.size)
        Under a Gaussian prior, in the order of ``coef_.ravel()``.
    log_evidence_ : float
        Under a Gaussian prior.
    n_iter_ : int
    certificate_ : Certificate
    """

    _tunable = (None, "scale")

    @over_blocks
    def decision_function(self, X: Any, return_std: bool = False, *, offset: Any = None) -> Any:
        """The scores, and on request their posterior standard deviations under a Gaussian prior.

        For two classes, the log-odds of ``classes_[1]``. For more, one score per class, whose
        deviation is that of its distance from the row's mean score.
        """
        scores = super().decision_function(X, offset=offset)
        if not return_std:
            return scores
        return scores, np.sqrt(self._score_variances(X)).reshape(scores.shape)

    def _problem_at(self, task: LinearTask, factor: float, noise_std: Any) -> LinearProblem:
        n_classes = len(self.classes_)
        penalty = self._penalty(task, factor, (n_classes,) if n_classes > 2 else ())
        return task.problem_with_offset(task.rows.map(with_log_loss, n_classes, 1.0), penalty)

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        self.coef_, self.intercept_, self.n_iter_ = coef, intercept, n_iter[0]
