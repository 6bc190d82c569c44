"""An estimator's loss on some rows, as the search for terms needs it: smooth, and summed."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone, is_classifier

from marginfit.estimators.families.base import Family, Normal, family_of
from marginfit.estimators.linear.least_squares import Ridge
from marginfit.estimators.linear.logistic import LogisticRegression
from marginfit.estimators.linear.task import LinearTask
from marginfit.estimators.state import copy_with
from marginfit.problem.losses.base import Expansion
from marginfit.runtime.arrays import Floats, Indices
from marginfit.selection.pipelines import prepare
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.terms.encoder import TermEncoder
from marginfit.tables.terms.matrix import TermMatrix
from marginfit.tables.terms.term import Axis, Term

# A kink is rounded over this share of the median residual.
_ROUNDING = 0.5
_TINY = 1e-250


def under_l2(estimator: Any) -> Any:
    """An estimator with its likelihood, or the nearest to an SVM's loss, and a plain L2 penalty."""
    if is_classifier(estimator):
        return LogisticRegression("l2", class_weight=estimator.class_weight)
    if type(family_of(estimator)) in (Family, Normal):
        return Ridge()
    return copy_with(estimator, l1_ratio=0.0, feature_groups=None)


def with_penalty(estimator: Any, strength: float, total_weight: float) -> Any:
    """A copy whose penalty is strength·‖w‖²/2 beside the sum of the rows' losses."""
    if estimator._path_parameter == "C":
        return clone(estimator).set_params(C=1.0 / strength)
    alpha = strength if isinstance(estimator, Ridge) else strength / total_weight
    return clone(estimator).set_params(alpha=alpha)


def strength_of(estimator: Any, total_weight: float) -> float:
    """The inverse of `with_penalty`."""
    if estimator._path_parameter == "C":
        return 1.0 / float(estimator.C)
    return float(estimator.alpha) * (1.0 if isinstance(estimator, Ridge) else total_weight)


@dataclass(frozen=True)
class Likelihood:
    """Its scores are in the loss's own ``order`` of the rows, and are counted from ``origin``."""

    model: Any  # the estimator, which knows its classes
    task: LinearTask
    loss: Any
    smooth: Any  # the loss, with any kink rounded
    unit: float  # of the loss: the estimator's penalty on ‖w‖²/2
    order: Indices
    origin: Any
    known_dispersion: float | None
    groups: Indices | None  # of rows that are held out together

    @classmethod
    def of(cls, estimator: Any, data: Dataset) -> Self:
        model = with_penalty(estimator, 1.0, data.total_weight)
        numbers = _row_numbers(len(data))  # an estimator may sort the rows
        task = prepare(model, numbers, data.answers, data.weights, data.offset, data.cox_strata)
        (problem,) = model._problems(task)
        matrix, loss, unit = problem.design.matrix, problem.loss, float(problem.penalty.l2.flat[0])
        order = matrix.nodes[0].astype(np.intp)
        # Residuals would put the dispersion of classes or events near 0 as the fit nears the data.
        is_known = bool(data.target.labels) or family_of(model).has_events
        known = float(loss.cost @ loss.cost / loss.cost.sum() / unit) if is_known else None
        groups = None if data.groups is None else data.groups[order]
        found = cls(model, task, loss, loss, unit, order, problem.origin, known, groups)
        return found.rounded_at(found.zeros())

    @property
    def score_shape(self) -> tuple[int, ...]:
        return tuple(self.loss.score_shape)

    @property
    def n_free_scores(self) -> int:
        """A softmax ignores what all its scores share."""
        return self.score_shape[0] - 1 if self.score_shape else 1

    def zeros(self) -> Floats:
        return np.zeros((len(self.order), *self.score_shape))

    def rounded_at(self, scores: Floats) -> Self:
        """A loss with a kink gets a parabola as wide as the residuals at these scores."""
        if self.loss.slacks is None or self.loss.p >= 2.0:
            return self
        residuals = np.abs(self.loss.lower - scores)
        width = _ROUNDING * float(np.median(residuals) or residuals.mean() or 1.0)
        sigma = width ** (self.loss.p - 2.0) / 2.0
        return replace(self, smooth=self.loss.envelope(sigma, np.zeros_like(scores)))

    def expand(self, scores: Floats) -> Expansion:
        """The curvature is still to be divided by ``unit``."""
        value, duals, curvature = self.smooth.expand(scores)
        return Expansion(value / self.unit, duals / self.unit, curvature)

    def row_curvature(self, expansion: Expansion) -> Floats:
        """One number for each row, which the scores of a softmax share."""
        diagonal = np.maximum(expansion.curvature.diagonal, 0.0) / self.unit
        return diagonal.sum(axis=1) / self.n_free_scores if self.score_shape else diagonal

    def dispersion(self, expansion: Expansion, freedom: float) -> float:
        """The variance of the loss's slope over its curvature, which is 1 for a log-likelihood."""
        if self.known_dispersion:
            return self.known_dispersion
        duals, n_rows = expansion.duals, len(self.order)
        ratio = float(np.vdot(duals, duals) / max(self.row_curvature(expansion).sum(), _TINY))
        return max(ratio * n_rows / max(n_rows - freedom, 0.1 * n_rows), _TINY)

    def design_effect(self, expansion: Expansion, freedom: float) -> float:
        """How much more the groups' summed residuals vary than those of independent rows would.

        ``freedom`` is what the fit has spent on telling the groups apart.
        """
        assert self.groups is not None
        duals, n_groups = expansion.duals.reshape(len(self.order), -1), len(np.unique(self.groups))
        squares = sum(np.square(np.bincount(self.groups, each)).sum() for each in duals.T)
        ratio = float(squares) / max(float(np.vdot(duals, duals)), _TINY)
        return max(ratio * n_groups / max(n_groups - freedom, 0.1 * n_groups), 1.0)


def _row_numbers(n_rows: int) -> TermMatrix:
    """One column of zeros, in which each row's node is its number."""
    term = Term((Axis(0, n_levels=n_rows),), sp.csr_array((n_rows + 1, 1)))
    return TermEncoder((term,)).transform(np.arange(float(n_rows))[:, None])
