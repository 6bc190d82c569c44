"""Kernel support vector classification, for any slack exponent."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from marginfit.estimators import calibration, inputs, parameters
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.dask import inputs as dask_inputs
from marginfit.estimators.dask.outputs import accuracy, over_blocks
from marginfit.estimators.kernel import pairs
from marginfit.estimators.kernel.inputs import check_rows, count_rows
from marginfit.estimators.kernel.landmarks.model import LandmarkModel
from marginfit.estimators.kernel.landmarks.task import LandmarkTask
from marginfit.estimators.kernel.probability import calibrate
from marginfit.estimators.kernel.scores import Finish
from marginfit.estimators.kernel.task import KernelTask, Part
from marginfit.problem.kernel.problem import KernelSolution
from marginfit.runtime.arrays import Array, Floats
from marginfit.runtime.cuda import to_host


@with_constructor
class SVC(ClassifierMixin, LandmarkModel):
    """A kernel SVM that minimises ``‖w‖²/2 + C Σ sᵢ max(0, 1 - yᵢzᵢ)ᵖ``.

    ``z`` holds the scores, and ``s`` the sample and class weights. Three classes or more are fitted
    one against one. ``shrinking`` is accepted and has no effect.

    Parameters
    ----------
    {shared_parameters}
    class_weight : dict or "balanced", optional
        Multiplies the sample weight of each row of a class.
    probability : bool
        Whether to calibrate probabilities, by five-fold cross-validation. ``predict`` and
        ``decision_function`` then follow them. Class weights do not bias the probabilities:
        ``predict`` names the class with the largest weight times probability.
    decision_function_shape : {"ovr", "ovo"}
        Whether ``decision_function`` has a column for each class or for each pair.
    break_ties : bool
        Whether tied votes go to the class with the larger decision values, or else to the first.
    random_state : int or RandomState, optional
        Seeds the landmarks, and the calibration's folds. None gives the same ones every time.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_weight_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_SV,)
    support_vectors_ : array or sparse matrix of shape (n_SV, n_features)
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : array or sparse matrix of shape (n_classes - 1, n_SV)
        On landmarks it has a row for each pair of classes.
    landmarks_ : array or sparse matrix of shape (n_SV, n_features), with ``n_landmarks``
    intercept_ : ndarray of shape (n_pairs,)
    probA_, probB_ : ndarray of shape (n_pairs,), or empty without ``probability``
    n_iter_ : ndarray of shape (n_pairs,)
    fit_status_ : int
    shape_fit_ : tuple of int
    certificate_ : Certificate
    """

    C: float = 1.0
    p: float = 1
    class_weight: Any = None
    probability: bool = False
    decision_function_shape: str = "ovr"
    break_ties: bool = False

    # The class weights by which ``predict`` multiplies probabilities. This is not read from
    # ``class_weight_``, since a stored model that lacks it must go on predicting as it did.
    _decision_weights: Floats | None = field(default=None, init=False)

    @over_blocks
    def decision_function(self, X: Any) -> Floats:
        """One value per class or pair; for two classes, that of ``classes_[1]`` alone.

        With ``probability=True`` these are log-odds or, one per class, log-probabilities.
        """
        return self._decide(X, self._shown_scores)

    @over_blocks
    def predict(self, X: Any) -> Array:
        """The class with the most votes or, if calibrated, the most weight times probability."""
        winners = self._decide(X, self._winners)
        labels: Array = self.classes_.take(winners)
        return labels

    @available_if(calibration.has_probabilities)  # type: ignore[untyped-decorator]
    @over_blocks
    def predict_proba(self, X: Any) -> Floats:
        """The probability of each class."""
        return np.exp(self._decide(X, self._log_probabilities))

    @available_if(calibration.has_probabilities)  # type: ignore[untyped-decorator]
    @over_blocks
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of ``predict_proba``."""
        return self._decide(X, self._log_probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows, by weight, whose class is predicted."""
        if inputs.is_dask(X):
            return accuracy(self, X, y, sample_weight, None)
        return float(super().score(X, to_host(y), to_host(sample_weight)))

    def _decide(self, X: Any, finish: Finish) -> Array:
        """``finish`` of each pair's decision value, which is its log-odds if it is calibrated."""

        def calibrated(scores: Floats) -> Floats:
            if not self.probA_.size:
                return finish(scores)
            return finish(-self.probA_ * scores + self._offset_sign * self.probB_)

        return self._scores(X, calibrated)

    def _shown_scores(self, decisions: Floats) -> Floats:
        if len(self.classes_) == 2:
            return decisions[:, 0]
        if self.decision_function_shape == "ovr":
            return self._class_scores(decisions, break_ties=True)
        if not self.probA_.size:
            return decisions
        first, second = np.triu_indices(len(self.classes_), 1)
        log_probabilities = self._class_scores(decisions, break_ties=True)
        return log_probabilities[:, first] - log_probabilities[:, second]

    def _winners(self, decisions: Floats) -> Array:
        weights = self._decision_weights
        shifts = np.zeros(len(self.classes_)) if weights is None else np.log(weights)
        if len(self.classes_) == 2:
            return np.where(decisions[:, 0] > shifts[0] - shifts[1], 1, 0)
        scores = self._class_scores(decisions, break_ties=self.break_ties)
        return np.asarray((scores + shifts).argmax(axis=1))

    def _log_probabilities(self, log_odds: Floats) -> Floats:
        if not self.probA_.size:
            raise NotFittedError("This model was fitted with probability=False. Fit it again.")
        if len(self.classes_) > 2:
            return self._class_scores(log_odds, break_ties=True)
        return calibration.log_probabilities(log_odds[:, 0])

    def _class_scores(self, decisions: Floats, *, break_ties: bool) -> Floats:
        if self.probA_.size:
            return np.log(pairs.couple(decisions, len(self.classes_)))
        votes, confidence = pairs.count_votes(decisions, len(self.classes_))
        # Confidence is squeezed into (−1/3, 1/3), so that it never outweighs a vote.
        return votes + confidence / (3.0 * (np.abs(confidence) + 1.0)) if break_ties else votes

    @property
    def _offset_sign(self) -> float:
        """``probB_`` is for a pair's first class, which is the negative one of two classes."""
        return 1.0 if len(self.classes_) == 2 else -1.0

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> KernelTask:
        if self._takes_blocks(X):
            if calibration.is_asked_for(self):
                inputs.refuse_dask("probability=True", X, "Or leave out probability.")
            data = dask_inputs.line_up(self, X, y, sample_weight, None)
            self.classes_, self.class_weight_, data = dask_inputs.weigh_labels(
                data, self.class_weight
            )
            return self._task_on_dask(data, self.class_weight_)
        X = check_rows(self, X, reset=True)
        labels, codes = inputs.encode_labels(self, np.empty(count_rows(X)), y)
        sample_weights = inputs.check_sample_weight(sample_weight, len(codes))
        factors = inputs.weigh_classes(self.class_weight, labels, codes, sample_weights)
        weights = sample_weights * factors[codes]
        classes, codes = inputs.weighted_classes(labels, codes, weights)
        task = self._task(X, codes, sample_weights, weights)
        self.classes_, self.class_weight_ = classes, factors[np.searchsorted(labels, classes)]
        return task

    def _parts(self, task: KernelTask) -> list[Part]:
        shape = self.decision_function_shape
        parameters.check_choice("decision_function_shape", shape, ("ovr", "ovo"))
        calibration.is_asked_for(self)
        if parameters.check_flag("break_ties", self.break_ties) and shape == "ovo":
            raise ValueError("break_ties=True needs one score per class. Use the shape 'ovr'.")
        C, p = float(self.C), parameters.check_exponent(self.p)
        return pairs.pair_problems(task.targets, task.row_weights, len(self.classes_), C, p)

    def _as_fitted(self) -> Self:
        model = super()._as_fitted()
        model.probability = False
        if isinstance(self.class_weight, str):
            model.class_weight = dict(zip(self.classes_.tolist(), self.class_weight_, strict=True))
        return model

    def _store(
        self,
        task: KernelTask,
        parts: list[Part],
        solutions: list[KernelSolution],
        n_iter: list[int],
    ) -> None:
        if isinstance(task, LandmarkTask):
            super()._store(task, parts, solutions, n_iter)
            codes = task.landmark_rows[1]
        else:
            codes = self._store_by_class(task, parts, solutions)
        self.n_support_ = np.bincount(codes, minlength=len(self.classes_)).astype(np.int32)
        self.n_iter_ = np.array(n_iter, np.int32)
        calibrated = calibration.is_asked_for(self)
        lines = np.empty((0, 2))  # each pair's slope and intercept
        if calibrated:
            max_iter = parameters.check_max_iter(self.max_iter)
            lines = calibrate(task, parts, solutions, self.random_state, max_iter)
        self.probA_, self.probB_ = -lines[:, 0], self._offset_sign * lines[:, 1]
        self.__dict__.pop("_decision_weights", None)
        if calibrated and self.class_weight is not None:
            self._decision_weights = self.class_weight_

    def _store_by_class(
        self, task: KernelTask, parts: list[Part], solutions: list[KernelSolution]
    ) -> Array:
        """Store the support vectors in scikit-learn's layout, and return their classes."""
        codes = task.targets
        table = np.zeros((len(self.classes_) - 1, len(codes)))
        for place, solution in zip(pairs.table_places(codes, parts), solutions, strict=True):
            table[place] = solution.duals
        support = np.flatnonzero(table.any(axis=0))
        support = support[np.argsort(codes[support], kind="stable")]
        self._store_support(task, support, np.ascontiguousarray(table[:, support]))
        return codes[support]

    def _duals_from_table(self, task: KernelTask, parts: list[Part], table: Floats) -> list[Floats]:
        return [table[place] for place in pairs.table_places(task.targets, parts)]
