"""How sure a fit with curves is of its weights: the Laplace approximation, on some of its rows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.linalg.lapack import dtrtri

from marginfit.runtime.arrays import Floats
from marginfit.solvers.linear.direct.cholesky import factorise
from marginfit.tables.columns.dataset import Dataset
from marginfit.tables.terms.likelihood import Likelihood, strength_of, under_l2
from marginfit.tables.terms.matrix import TermMatrix

# The features with most curvature are taken together, and each other by itself.
_MOST_IN_HESSIAN, _HESSIAN_ROWS = 1_000, 10_000
_DRAWS = 200


@dataclass(frozen=True)
class RowLosses:
    """Minus the slope of each row's loss and its curvature, with a column for each score."""

    duals: Floats
    curvature: Floats
    dispersion_at: Any  # a function of the fit's degrees of freedom

    @classmethod
    def of(cls, estimator: Any, data: Dataset, X: Any) -> Self:
        likelihood = Likelihood.of(under_l2(estimator), data)
        scores = X @ np.atleast_2d(estimator.coef_).T + estimator.intercept_ - likelihood.origin
        scores = scores[likelihood.order].reshape(len(data), *likelihood.score_shape)
        likelihood = likelihood.rounded_at(scores)
        expansion, in_rows = likelihood.expand(scores), np.argsort(likelihood.order)
        curvature = np.maximum(expansion.curvature.diagonal, 0.0) / likelihood.unit
        duals, curvature = (v[in_rows].reshape(len(data), -1) for v in (expansion.duals, curvature))
        return cls(duals, curvature, lambda freedom: likelihood.dispersion(expansion, freedom))


def has_posterior(estimator: Any) -> bool:
    """Whether its own penalty is that one. After L1 or bounds, a band would mislead."""
    has_l1 = getattr(estimator, "l1_ratio", 0.0) or getattr(estimator, "penalty", "") == "l1"
    is_plain = type(under_l2(estimator)) is type(estimator)
    return is_plain and not (has_l1 or estimator.positive)


def posterior_of(
    estimator: Any, data: Dataset, X: TermMatrix, losses: RowLosses, n_rows: int
) -> tuple[Floats, Floats]:
    """Each weight's degrees of freedom, and draws of the weights' errors, one in each column.

    The fit had ``n_rows`` rows like these, and an L2 penalty alone.
    """
    growth, step = n_rows / len(data), 1 + (len(data) - 1) // _HESSIAN_ROWS
    strength = strength_of(estimator, growth * data.total_weight)
    curvature = growth * losses.curvature.mean(axis=1)
    diagonal = X.gram_diagonal(curvature)
    joint = np.sort(np.argsort(-diagonal, kind="stable")[:_MOST_IN_HESSIAN])
    hessian = X[::step].take_columns(joint).gram(step * curvature[::step], ones=True, rough=False)
    # What the sample missed of a rare feature's curvature is put back.
    missed = np.where(hessian.diagonal()[:-1] > 0.0, 0.0, diagonal[joint])
    root = dtrtri(factorise(hessian, np.append(strength + missed, 0.0)))[0][:-1]
    variances = 1.0 / (diagonal + strength)
    variances[joint] = np.vecdot(root, root)
    freedoms = np.maximum(1.0 - strength * variances, 0.0)
    generator = np.random.default_rng(0)
    draws = np.sqrt(variances)[:, None] * generator.standard_normal((len(variances), _DRAWS))
    draws[joint] = root @ generator.standard_normal((len(hessian), _DRAWS))
    return freedoms, draws * np.sqrt(losses.dispersion_at((1.0 + freedoms.sum()) / growth))
