"""Cox's proportional hazards model."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from marginfit.estimators import inputs, parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.linear.base import LinearModel
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.survival.baseline import Baseline
from marginfit.estimators.survival.family import Survival
from marginfit.estimators.survival.inputs import check_times, find_strata, strata_for
from marginfit.estimators.survival.scores import concordance
from marginfit.estimators.survival.task import SurvivalTask
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.linear.solution import Solution
from marginfit.problem.losses.offset import with_offset
from marginfit.runtime.arrays import Floats, Indices

_NO_BLOCKS = "Its loss compares rows with each other, so it cannot be summed block by block."


@with_constructor
class CoxRegression(LinearModel):
    """Proportional hazards: a row's hazard at any time is a baseline times ``exp(x·w)``.

    It minimises ``J(w) / Σ sᵢ + alpha R(w)``. ``J`` is minus the log partial likelihood, less its
    saturated value, ``s`` holds the sample weights, and ``R(w) = l1_ratio ‖w‖₁ + (1 - l1_ratio)
    ‖w‖²/2``. ``y`` is the time and then 1 for an event or 0 for a censored row, or
    scikit-survival's record array. With three columns, start, stop and event, a row is at risk
    after its start, up to and at its stop.

    Parameters
    ----------
    alpha : float
        The strength of the penalty, from 0.
    l1_ratio : float
        The share of L1, from 0 to 1.
    ties : {"breslow", "efron"}
        The rule for events at the same time.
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
        The distinct times with an event, in rising order, for one stratum after another.
    strata_, event_strata_ : ndarray
        After a fit with strata: their labels, and each time's place among those.
    baseline_hazard_, log_baseline_hazard_ : ndarray of shape (n_times,)
        Breslow's estimate at those times, for a row of zeros. Where such a row is far from the
        data, only the logarithm is within the range of a float.
    n_iter_ : int
    certificate_ : Certificate
    """

    alpha: float = field(default=1.0, kw_only=False)
    l1_ratio: float = 0.0
    ties: str = "breslow"
    fit_intercept: bool = field(default=False, init=False)

    _family = Survival()
    _path_parameter = "alpha"
    _separation = (
        "Unpenalised columns rank each event at the top of the rows at risk (monotone likelihood), "
        "as when a level has no events"
    )

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, strata: Any = None
    ) -> Self:
        """Fit the model and certify it. A weight of k counts as k copies of the row.

        ``offset`` is a known addition to each row's score. ``strata`` has a label for each row,
        and each label gets its own baseline. Curves and ``score`` then need them too.
        """
        return self._fit(X, y, sample_weight, offset, strata)

    def predict(
        self, X: Any, *, offset: Any = None, survival_at: Any = None, strata: Any = None
    ) -> Floats:
        """The risk score ``X @ coef_ + offset``: the logarithm of the hazard over the baseline.

        With ``survival_at`` it is ``predict_survival`` at those times, which a ``Pipeline`` lacks.
        """
        if survival_at is not None:
            return self.predict_survival(X, survival_at, offset=offset, strata=strata)
        inputs.refuse_dask(type(self).__name__, X, "Or map predict over its blocks.")
        return self._scores_with_offset(X, offset)

    def predict_cumulative_hazard(
        self, X: Any, times: Any = None, *, offset: Any = None, strata: Any = None
    ) -> Floats:
        """For each row, at each of ``times``, which are by default all distinct event times."""
        scores = self.predict(X, offset=offset)
        times = np.unique(self.event_times_) if times is None else check_times(times)
        codes = self._strata_codes(strata, len(scores))
        return _exp(scores[:, None] + self._baseline.log_cumulative(codes, times))

    def predict_survival(
        self, X: Any, times: Any = None, *, offset: Any = None, strata: Any = None
    ) -> Floats:
        """For each row, the chance of having had no event up to and at each of ``times``.

        They are by default all distinct event times. A curve stays level after its stratum's last.
        """
        return np.exp(-self.predict_cumulative_hazard(X, times, offset=offset, strata=strata))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, strata: Any = None
    ) -> float:
        """Concordance: of the pairs of an event and a row that is at risk beyond it, the share in
        which the event has the higher risk score. It is NaN if there is no such pair."""
        scores = self.predict(X, offset=offset)
        return concordance(scores, y, sample_weight, strata_for(self, strata))

    @property
    def baseline_hazard_(self) -> Floats:
        check_is_fitted(self)
        return _exp(self.log_baseline_hazard_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def _baseline(self) -> Baseline:
        strata = getattr(self, "event_strata_", np.zeros(len(self.event_times_), np.intp))
        return Baseline(self.event_times_, strata, self.log_baseline_hazard_)

    def _strata_codes(self, strata: Any, n_rows: int) -> Indices:
        strata = strata_for(self, strata)
        if hasattr(self, "strata_"):
            return find_strata(strata, self.strata_, n_rows)
        if strata is not None:
            raise ValueError("This model has one baseline. Leave strata out, or give them to fit.")
        return np.zeros(n_rows, np.intp)

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, offset: Any = None, strata: Any = None
    ) -> SurvivalTask:
        inputs.refuse_dask(type(self).__name__, X, _NO_BLOCKS)
        X = inputs.check_features(self, X, reset=True, finite=False)
        return SurvivalTask.checked(self, X, y, sample_weight, offset, strata)

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        assert isinstance(task, SurvivalTask)
        alpha = parameters.check_alpha(self.alpha)
        penalty = task.penalty(alpha, parameters.check_l1_ratio(self.l1_ratio))
        offset = task.centred_offset[0]
        loss = task.loss if offset is None else with_offset(task.loss, offset)
        return [LinearProblem.in_memory(task.design, loss, penalty)]

    def _accept(
        self, task: LinearTask, solutions: Sequence[Solution], n_iter: list[int], C: float = 1.0
    ) -> None:
        assert isinstance(task, SurvivalTask)
        super()._accept(task, solutions, n_iter, C)
        self.log_baseline_hazard_ = task.log_baseline(self.coef_, solutions[0].profiled)

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        assert isinstance(task, SurvivalTask)
        self.coef_, self.intercept_, self.n_iter_ = coef[0], 0.0, n_iter[0]
        self.event_times_ = task.loss.sets.times
        if task.strata is not None:
            self.strata_, self.event_strata_ = task.strata, task.loss.sets.strata
        elif "strata_" in vars(self):
            del self.strata_, self.event_strata_


def _exp(logs: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return np.exp(logs)
