"""Linear support vector machines, for any slack exponent and each penalty."""

from dataclasses import field
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if

from marginfit.estimators import inputs, parameters
from marginfit.estimators.calibration import has_probabilities, log_probabilities
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.dask.outputs import over_blocks
from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.linear.base import LinearClassifier, LinearRegressor
from marginfit.estimators.linear.probability import Calibrator
from marginfit.estimators.linear.task import LinearTask
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.power.loss import PowerLoss
from marginfit.runtime.arrays import Array, Floats
from marginfit.solvers import tuning


@with_constructor
class LinearSVC(LinearClassifier):
    """A linear SVM that minimises ``R(w) + C Σ sᵢ max(0, 1 - yᵢ(xᵢ·w + b))ᵖ``.

    ``s`` holds the sample and class weights. Three classes or more are fitted one against the
    rest. ``dual`` and ``intercept_scaling`` are accepted and have no effect.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"}
        ``R(w)`` is ``‖w‖²/2``, ``‖w‖₁``, or their mix by ``l1_ratio``.
    loss : {"squared_hinge", "hinge"}
        The same as ``p=2`` and ``p=1``.
    p : float, optional
        The slack exponent, any real number from 1. It overrides ``loss``.
    C : float
        The weight of the loss; a smaller C is a stronger penalty.
    l1_ratio : float
        The share of L1 under ``penalty="elasticnet"``.
    class_weight : dict or "balanced", optional
        Multiplies the sample weight of each row of a class.
    probability : bool
        Whether to calibrate probabilities, by five-fold cross-validation. ``predict`` and
        ``decision_function`` then follow them. Class weights do not bias the probabilities:
        ``predict`` names the class with the largest weight times probability.
    random_state : int or RandomState, optional
        Seeds the folds of the calibration. None gives the same folds every time.
    {shared_parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray of shape (n_classes,)
    multilabel_ : bool
        Whether y had a column of 0 and 1 for each label. ``classes_`` then numbers the labels.
    probA_, probB_ : ndarray of the shape of ``intercept_``, or empty without ``probability``
        A class's log-odds are ``probB_ - probA_ * score``.
    n_iter_ : int
    certificate_ : Certificate
    """

    penalty: str = field(default="l2", kw_only=False)
    loss: str = field(default="squared_hinge", kw_only=False)
    p: float | None = None
    C: float = 1.0
    l1_ratio: float = 0.5
    probability: bool = False
    multi_class: str = "ovr"
    dual: bool | str = "auto"
    intercept_scaling: float = 1
    random_state: Any = None

    probA_ = probB_ = np.empty(0)
    _decision_weights: Floats | None = field(default=None, init=False)

    @over_blocks
    def decision_function(self, X: Any, *, offset: Any = None) -> Floats:
        """One score per class; for two classes, the score of ``classes_[1]`` alone.

        With ``probability=True`` these are log-odds or, one per class, log-probabilities.
        """
        scores = super().decision_function(X, offset=offset)
        if not self.probA_.size:
            return scores
        log_odds: Floats = self.probB_ - self.probA_ * scores
        return log_odds if log_odds.ndim == 1 else log_probabilities(log_odds)

    @over_blocks
    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The class with the highest score or, if calibrated, the most weight times probability."""
        if self._decision_weights is None:
            return super().predict(X, offset=offset)
        logs = log_probabilities(self.decision_function(X, offset=offset))
        labels: Array = self.classes_[(logs + np.log(self._decision_weights)).argmax(axis=1)]
        return labels

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    @over_blocks
    def predict_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """The probability of each class."""
        probabilities: Floats = np.exp(self.predict_log_proba(X, offset=offset))
        return probabilities

    @available_if(has_probabilities)  # type: ignore[untyped-decorator]
    @over_blocks
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """The logarithm of ``predict_proba``."""
        scores = self.decision_function(X, offset=offset)
        if not self.probA_.size:
            raise NotFittedError("This LinearSVC was fitted with probability=False. Fit it again.")
        return log_probabilities(scores)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = not self.probability
        return tags

    def _prepare(self, X: Any, y: Any, sample_weight: Any, offset: Any = None) -> LinearTask:
        if not parameters.check_flag("probability", self.probability):
            return super()._prepare(X, y, sample_weight, offset)
        inputs.refuse_dask("probability=True", X, "For all the rows, use LogisticRegression.")
        if inputs.has_several_columns(y):
            raise ValueError(
                "probability=True is for one class a row, but y has several columns. "
                "For the probabilities of several labels, use LogisticRegression."
            )
        task = super()._prepare(X, y, sample_weight, offset)
        task.remember("calibrator", lambda: Calibrator.of(self, X, y, sample_weight, offset))
        return task

    def _best_storage(self, X: Any, n_classes: int) -> Any:
        """Long rows that are mostly zero, as in images, repay a sparse copy over many classes."""
        is_large = isinstance(X, np.ndarray) and min(X.shape) >= tuning.LONG_ROW
        if not (is_large and n_classes > 2 and self._exponent() == 2.0):
            return X
        sample = X[:: len(X) // tuning.LONG_ROW]
        is_sparse = np.count_nonzero(sample) < tuning.MOSTLY_ZERO * sample.size
        return sp.csr_array(X) if is_sparse else X

    def _exponent(self) -> float:
        return _exponent(self.p, self.loss, {"hinge": 1.0, "squared_hinge": 2.0})

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        if self.multi_class != "ovr":
            raise ValueError(
                f"multi_class={self.multi_class!r} is not supported. Use 'ovr', or "
                "LogisticRegression to fit all classes jointly."
            )
        p = self._exponent()
        parts = self._against_rest(task, parameters.check_cost(self.C))
        penalty = task.penalty(1.0, parameters.l1_share(self.penalty, self.l1_ratio))
        hinges = (task.rows.map(_with_hinge, code, cost, p) for code, cost in parts)
        return [
            task.problem_with_offset(each, penalty, k, len(parts)) for k, each in enumerate(hinges)
        ]

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        self.coef_, self.intercept_, self.n_iter_ = coef, intercept, max(n_iter)
        for name in ("probA_", "probB_", "_decision_weights"):
            self.__dict__.pop(name, None)
        calibrator: Any = task.remember("calibrator", lambda: None)
        if calibrator is not None:
            slope, self.probB_ = calibrator.fit(self)
            self.probA_ = np.full(len(coef), -slope)
            if self.class_weight is not None:
                self._decision_weights = calibrator.class_weights


@with_constructor
class LinearSVR(LinearRegressor):
    """Linear regression that minimises ``R(w) + C Σ sᵢ max(0, |yᵢ - xᵢ·w - b| - epsilon)ᵖ``.

    ``s`` holds the sample weights. ``dual``, ``intercept_scaling`` and ``random_state`` are
    accepted and have no effect.

    Parameters
    ----------
    epsilon : float
        Errors up to this size cost nothing.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}
        The same as ``p=1`` and ``p=2``.
    p : float, optional
        The slack exponent, any real number from 1. It overrides ``loss``.
    C : float
        The weight of the loss; a smaller C is a stronger penalty.
    penalty : {"l2", "l1", "elasticnet"}
        ``R(w)`` is ``‖w‖²/2``, ``‖w‖₁``, or their mix by ``l1_ratio``.
    l1_ratio : float
        The share of L1 under ``penalty="elasticnet"``.
    {shared_parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    n_iter_ : int
    certificate_ : Certificate
    """

    epsilon: float = 0.0
    loss: str = "epsilon_insensitive"
    p: float | None = None
    C: float = 1.0
    penalty: str = "l2"
    l1_ratio: float = 0.5
    dual: bool | str = "auto"
    intercept_scaling: float = 1.0
    random_state: Any = None

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        named = {"epsilon_insensitive": 1.0, "squared_epsilon_insensitive": 2.0}
        p, epsilon = _exponent(self.p, self.loss, named), parameters.check_epsilon(self.epsilon)
        cost = task.cost(parameters.check_cost(self.C))
        penalty = task.penalty(1.0, parameters.l1_share(self.penalty, self.l1_ratio))
        ((rows, mean),) = task.centred_targets
        return [LinearProblem(rows.map(_with_tube, epsilon, cost, p), penalty, mean)]

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        self.coef_, self.intercept_, self.n_iter_ = coef[0], intercept, n_iter[0]


def _exponent(p: Any, loss: Any, named: dict[str, float]) -> float:
    parameters.check_choice("loss", loss, list(named))
    return named[loss] if p is None else parameters.check_exponent(p)


def _with_hinge(block: DataBlock, code: int, cost: Floats, p: float) -> Block:
    return Block(block.design, PowerLoss.hinge(block.signs(code), cost, p))


def _with_tube(block: DataBlock, epsilon: float, cost: Floats, p: float) -> Block:
    return Block(block.design, PowerLoss.tube(block.targets, epsilon, cost, p))
