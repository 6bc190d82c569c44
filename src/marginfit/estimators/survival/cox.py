"""Cox's proportional hazards model."""

from dataclasses import field
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from marginfit.estimators import inputs, parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.linear.base import LinearModel
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.offsets import check_offset
from marginfit.estimators.survival.family import Survival
from marginfit.estimators.survival.inputs import check_events, check_survival, check_times
from marginfit.estimators.survival.scores import concordance
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.cox import CoxLoss, falling_order
from marginfit.problem.losses.offset import with_offset
from marginfit.runtime.arrays import Floats
from marginfit.runtime.cached import cached_property

_NO_BLOCKS = "Its loss compares rows with each other, so it cannot be summed block by block."


class SurvivalTask(LinearTask):
    """``targets`` holds each row's time and event, in order of falling time."""

    @cached_property
    def loss(self) -> CoxLoss:
        times, events = self.data.targets.T
        return CoxLoss.of(times, events, self.data.row_weights / self.total_weight)

    @cached_property
    def event_times(self) -> Floats:
        times: Floats = self.data.targets[self.loss.last_rows[::-1], 0]
        return times

    @cached_property
    def centred_offset(self) -> tuple[Floats | None, float]:
        """The offsets less their mean, which the loss ignores; and that mean."""
        if (offset := self.data.offset_of(0, 1)) is None:
            return None, 0.0
        return offset - offset.mean(), float(offset.mean())


@with_constructor
class CoxRegression(LinearModel):
    """Proportional hazards: a row's hazard at any time is a baseline times ``exp(x·w)``.

    It minimises ``J(w) / Σ sᵢ + alpha R(w)``. ``J`` is minus Breslow's log partial likelihood,
    less its saturated value, ``s`` holds the sample weights, and ``R(w) = l1_ratio ‖w‖₁ +
    (1 - l1_ratio) ‖w‖²/2``. ``y`` is two columns, the time and then 1 for an event or 0 for a
    censored row; or it is scikit-survival's record array.

    Parameters
    ----------
    alpha : float
        The strength of the penalty, from 0.
    l1_ratio : float
        The share of L1, from 0 to 1.
    penalty_factor, feature_groups, lower_bounds, upper_bounds, positive
        As for ``ElasticNet``.
    tol, max_iter, warm_start, n_jobs, verbose
        Likewise.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The logarithms of the hazard ratios.
    intercept_ : float
        Always 0, since the baseline takes its place.
    event_times_ : ndarray of shape (n_times,)
        The distinct times with an event, in rising order.
    baseline_hazard_, log_baseline_hazard_ : ndarray of shape (n_times,)
        Breslow's estimate at those times, for a row of zeros. Where such a row is far from the
        data, only the logarithm is within the range of a float.
    n_iter_ : int
    certificate_ : Certificate
    """

    alpha: float = field(default=1.0, kw_only=False)
    l1_ratio: float = 0.0
    fit_intercept: bool = field(default=False, init=False)

    _family = Survival()
    _path_parameter = "alpha"
    _separation = (
        "Unpenalised columns rank each event at the top of the rows at risk (monotone likelihood), "
        "as when a level has no events"
    )

    def predict(self, X: Any, *, offset: Any = None) -> Floats:
        """The risk score ``X @ coef_ + offset``: the logarithm of the hazard over the baseline."""
        inputs.refuse_dask(type(self).__name__, X, "Or map predict over its blocks.")
        return self._scores_with_offset(X, offset)

    def predict_cumulative_hazard(self, X: Any, times: Any = None, *, offset: Any = None) -> Floats:
        """For each row, at each of ``times``, which are by default ``event_times_``."""
        scores = self.predict(X, offset=offset)
        logs = np.append(-np.inf, np.logaddexp.accumulate(self.log_baseline_hazard_))
        times = self.event_times_ if times is None else check_times(times)
        return _exp(scores[:, None] + logs[self.event_times_.searchsorted(times, "right")])

    def predict_survival(self, X: Any, times: Any = None, *, offset: Any = None) -> Floats:
        """For each row, the chance of having had no event up to and at each of ``times``.

        They are by default ``event_times_``. A curve stays level after the last of those.
        """
        return np.exp(-self.predict_cumulative_hazard(X, times, offset=offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Concordance: of the pairs whose order is known, the share in which the earlier event has
        the higher risk score. It is NaN if there is no such pair."""
        return concordance(self.predict(X, offset=offset), y, sample_weight)

    @property
    def baseline_hazard_(self) -> Floats:
        check_is_fitted(self)
        return _exp(self.log_baseline_hazard_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _prepare(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> LinearTask:
        inputs.refuse_dask(type(self).__name__, X, _NO_BLOCKS)
        X = inputs.check_features(self, X, reset=True, finite=False)
        y, offset = check_survival(y, X.shape[0]), check_offset(offset, X.shape[0])
        weights, order = inputs.check_sample_weight(sample_weight, len(y)), falling_order(y)
        check_events(*y[weights > 0.0].T)
        is_by_columns = isinstance(X, np.ndarray) and X.flags.f_contiguous
        X = X.T.take(order, axis=1).T if is_by_columns else X[order]
        offset = None if offset is None else offset[order]
        return SurvivalTask.of(self, X, y[order], weights[order], offset, centre=True)

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        assert isinstance(task, SurvivalTask)
        alpha = parameters.check_alpha(self.alpha)
        penalty = task.penalty(alpha, parameters.check_l1_ratio(self.l1_ratio))
        offset = task.centred_offset[0]
        loss = task.loss if offset is None else with_offset(task.loss, offset)
        return [LinearProblem.in_memory(task.design, loss, penalty)]

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        assert isinstance(task, SurvivalTask)
        self.coef_, self.intercept_, self.n_iter_ = coef[0], 0.0, n_iter[0]
        offset, mean = task.centred_offset
        scores = task.design.matvec(coef[0])
        logs = task.loss.log_hazards(scores if offset is None else scores + offset)
        self.event_times_ = task.event_times
        self.log_baseline_hazard_ = logs[::-1] - (task.design.matrix.offsets @ coef[0] + mean)


def _exp(logs: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(logs)
