"""Logistic regression, binary and multinomial."""

import math
from collections.abc import Iterator
from dataclasses import field
from typing import Any, Self

import numpy as np
from scipy.special import log_expit

from marginfit.estimators import parameters
from marginfit.estimators.calibration import log_probabilities
from marginfit.estimators.constructor import with_constructor
from marginfit.estimators.dask.outputs import over_blocks
from marginfit.estimators.data_block import DataBlock
from marginfit.estimators.families.base import LogOdds
from marginfit.estimators.linear.base import LinearClassifier
from marginfit.estimators.linear.task import LinearTask
from marginfit.problem.block import Block
from marginfit.problem.linear.problem import LinearProblem
from marginfit.problem.losses.logistic import LogisticLoss
from marginfit.problem.losses.multinomial.loss import MultinomialLoss
from marginfit.runtime.arrays import Floats

# "deprecated" is scikit-learn's default for C and penalty, which arrives with its get_params().
_UNSET_C = (1.0, "deprecated")


class LogOddsClassifier(LinearClassifier):
    """A linear classifier whose scores are log-odds, or the inputs of a softmax."""

    @over_blocks
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """The logarithm of each class's probability, in the order of ``classes_``."""
        scores = self.decision_function(X, offset=offset)
        return np.asarray(log_expit(scores)) if self.multilabel_ else log_probabilities(scores)

    @over_blocks
    def predict_proba(self, X: Any, *, offset: Any = None) -> Floats:
        """Each class's probability, in the order of ``classes_``."""
        return np.exp(self.predict_log_proba(X, offset=offset))

    @property
    def _family(self) -> LogOdds:
        has_odds = self.multilabel_ or len(getattr(self, "classes_", ())) == 2
        return LogOdds("odds_ratio" if has_odds else None)


@with_constructor
class LogisticRegression(LogOddsClassifier):
    """Logistic regression that minimises ``R(w) + C Σ sᵢ logloss(yᵢ, xᵢ·w + b)``.

    ``R(w) = l1_ratio ‖w‖₁ + (1 - l1_ratio) ‖w‖²/2``, and ``s`` holds the sample and class weights.
    Three classes or more get the multinomial loss. ``dual``, ``solver``, ``intercept_scaling``
    and ``random_state`` are accepted and have no effect.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet", None}
        With "auto" and "elasticnet", ``l1_ratio`` decides. None is the same as ``C=np.inf``.
    C : float
        The weight of the loss. ``np.inf`` removes the penalty; the objective is then the loss.
    alpha : float, optional
        In place of ``C``, the strength of the penalty, as from scikit-learn 1.10. It gives the
        model of ``C=1/alpha``, by minimising ``alpha R(w) + Σ sᵢ logloss``. Paths then vary it.
    l1_ratio : float
        The share of L1, from 0 to 1.
    class_weight : dict or "balanced", optional
        Multiplies the sample weight of each row of a class.
    {shared_parameters}

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    classes_ : ndarray of shape (n_classes,)
    multilabel_ : bool
        Whether y had a column of 0 and 1 for each label. ``classes_`` then numbers the labels.
    n_iter_ : ndarray of shape (1,)
    certificate_ : Certificate
    """

    penalty: str | None = field(default="auto", kw_only=False)
    C: float = 1.0
    alpha: float | None = None
    l1_ratio: float | None = 0.0
    dual: bool = False
    solver: str = "lbfgs"
    intercept_scaling: float = 1
    random_state: Any = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _l1_share(self) -> float:
        if self.penalty in ("auto", "deprecated"):
            return parameters.check_l1_ratio(0.0 if self.l1_ratio is None else self.l1_ratio)
        parameters.check_choice("penalty", self.penalty, ["auto", "l2", "l1", "elasticnet", None])
        return 0.0 if self.penalty is None else parameters.l1_share(self.penalty, self.l1_ratio)

    @property
    def _path_parameter(self) -> str:  # type: ignore[override]
        return "alpha" if self.alpha is not None and self.C in _UNSET_C else "C"

    def _strength_and_cost(self) -> tuple[float, float]:
        """The factors of the penalty and of the loss."""
        if self.penalty is None:
            return 0.0, 1.0
        if self._path_parameter == "alpha":
            return parameters.check_alpha(self.alpha), 1.0
        self._check_one_strength()
        if parameters.is_number(self.C) and math.inf == self.C:
            return 0.0, 1.0
        return 1.0, parameters.check_cost(self.C)

    def _check_one_strength(self) -> None:
        # 1 is scikit-learn's default for alpha.
        if self._path_parameter == "C" and self.alpha not in (None, 1.0):
            raise ValueError(
                "Both C and alpha set the strength of the penalty. Give one of them, in the model "
                "and in any param_grid; alpha is 1/C."
            )

    def _solve_path(self, task: LinearTask, values: Floats, *, quiet: bool) -> Iterator[Self]:
        self._check_one_strength()  # a path is stated at C = 1, where alpha would take over
        return super()._solve_path(task, values, quiet=quiet)

    def _problems(self, task: LinearTask) -> list[LinearProblem]:
        strength, factor = self._strength_and_cost()
        n_classes = len(self.classes_)
        if self.multilabel_:
            penalty = task.penalty(strength, self._l1_share())
            costs = self._against_rest(task, factor)
            losses = [(k, task.rows.map(_with_binary_loss, k, cost)) for k, cost in costs]
            return [task.problem_with_offset(rows, penalty, k, n_classes) for k, rows in losses]
        penalty = task.penalty(strength, self._l1_share(), n_classes if n_classes > 2 else 1)
        return [task.problem_with_offset(task.rows.map(with_log_loss, n_classes, factor), penalty)]

    def _store(self, task: LinearTask, coef: Floats, intercept: Floats, n_iter: list[int]) -> None:
        self.coef_, self.intercept_, self.n_iter_ = coef, intercept, np.array(n_iter)


def _with_binary_loss(block: DataBlock, code: int, cost: Floats) -> Block:
    return Block(block.design, LogisticLoss(block.signs(code), cost))


def with_log_loss(block: DataBlock, n_classes: int, factor: float) -> Block:
    if n_classes == 2:
        return _with_binary_loss(block, 1, block.cost(factor))
    labels = np.asarray(block.targets, np.intp)
    return Block(block.design, MultinomialLoss(labels, n_classes, block.cost(factor)))
