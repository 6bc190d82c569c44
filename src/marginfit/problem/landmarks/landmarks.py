"""The landmarks zⱼ, and the penalty ‖f‖²/2 = aᵀKa/2 on a model f = Σ aⱼ K(zⱼ, ·)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from scipy.linalg import blas, lapack

from marginfit.matrix.gram.base import Rounding
from marginfit.matrix.gram.random_pivots import random_pivots
from marginfit.problem.kernel.functions import Kernel
from marginfit.problem.landmarks.matrix import likely_errors
from marginfit.problem.penalties.base import Penalty
from marginfit.runtime.arrays import Array, Floats, Indices
from marginfit.runtime.cached import cached_property

# Landmarks are chosen so that rounding moves the eigenvalues of WᵀKW by at most the first of
# these. The lower bound holds up to the second.
_USUAL_DISTORTION, _MOST_DISTORTION = 0.02, 0.5
_MOST_SAMPLED_ENTRIES = 2**24


@dataclass(frozen=True)
class Landmarks(Penalty):
    """``whitener`` is the inverse W of K's upper factor, so K(x, z)·W are x's features.

    As a penalty, it takes the coefficients followed by the intercept.
    """

    kernel: Kernel
    rows: Any
    gram: Floats
    rounding: Rounding
    work: float  # of one kernel value
    whitener: Floats
    is_smooth = True

    @classmethod
    def of(cls, kernel: Kernel, rows: Any) -> Landmarks:
        """From a row that depends on earlier ones onwards, the whitener is not finite."""
        exact, each = kernel.matrix(rows).exact, np.arange(rows.shape[0])
        gram = np.ascontiguousarray(exact.block(each, each))
        factor, failure = lapack.dpotrf(gram.T)
        if failure:
            factor[:, failure - 1 :] = np.nan
        whitener = lapack.dtrtri(factor, overwrite_c=1)[0]
        return cls(kernel, rows, gram, exact.rounding, exact.work, whitener)

    @classmethod
    def choose(
        cls, kernel: Kernel, X: Any, weights: Floats, most: int, random: np.random.Generator
    ) -> tuple[Landmarks, Indices]:
        """At most so many rows of X, and their places in it."""
        places = random_pivots(kernel.matrix(X), weights, most, random)
        while len(places):
            found = cls.of(kernel, X[places].astype(np.float64))
            count = np.count_nonzero(found._distortions <= _USUAL_DISTORTION)
            if count == len(places):
                return found, places
            places = places[:count]
        raise ValueError(
            "No row can be a landmark: the kernel's values are all zero, or lost in rounding. "
            "Scale the columns, for example with StandardScaler, or leave out n_landmarks."
        )

    def __len__(self) -> int:
        return len(self.gram)

    @property
    def most_sampled_rows(self) -> float:
        """Of rows with as many stored entries as the landmarks have."""
        return _MOST_SAMPLED_ENTRIES / max(float(self.rows.size) / len(self), 1.0)

    @cached_property
    def l2(self) -> Floats:  # type: ignore[override]
        """The penalty has no diagonal part of its own."""
        return np.zeros(len(self) + 1)

    @cached_property
    def whitener_in_float32(self) -> Array:
        return self.whitener.astype(np.float32)

    @cached_property
    def float32_noise(self) -> float:
        """About the squared norm of the error in a row's features, if its values are in float32."""
        return float(self._distortions[-1])

    def coefficients(self, weights: Floats) -> Floats:
        """From weights on the features."""
        return np.asarray(blas.dtrmv(self.whitener, weights))

    def on_features(self, coefficients: Floats) -> Floats:
        """The inverse of ``coefficients``."""
        return np.asarray(blas.dtrsv(self.whitener, coefficients))

    def whitened(self, correlations: Floats) -> Floats:
        """From correlations with the kernel's values, to those with the features."""
        return np.asarray(blas.dtrmv(self.whitener, correlations, trans=1))

    @property
    def free_columns(self) -> Indices:
        return np.array([len(self)])

    def prox(self, weights: Floats, steps: Floats) -> Floats:
        return weights

    def dual_norm(self, correlations: Floats) -> float:
        return 0.0

    def scaled(self, factor: float) -> NoReturn:
        raise TypeError("On landmarks, a path varies the cost of the rows.")

    def value(self, weights: Floats) -> float:
        return max(float(weights[:-1] @ self.gradient(weights)[:-1]) / 2.0, 0.0)

    def gradient(self, weights: Floats) -> Floats:
        return np.append(blas.dsymv(1.0, self.gram.T, weights[:-1]), 0.0)

    def along(self, weights: Floats, direction: Floats) -> tuple[float, float]:
        change = self.gradient(direction)
        return float(weights @ change), max(float(direction @ change), 0.0)

    def value_error(self, weights: Floats) -> float:
        return float(np.linalg.norm(weights[:-1] * self._errors(weights[:-1])))

    def conjugate(
        self, correlations: Floats, weights: Floats, norms: Floats, rounding: float
    ) -> tuple[float, float]:
        of_intercept = abs(weights[-1] * correlations[-1])
        return 1.0, self._half_dual_square(correlations[:-1], rounding * norms[:-1]) + of_intercept

    def _half_dual_square(self, correlations: Floats, errors: Floats) -> float:
        """At least uᵀK⁻¹u/2, for any u within these errors.

        For any a and r = u − Ka, that is aᵀu − aᵀKa/2 + rᵀK⁻¹r/2. With a near K⁻¹u the last term
        is of second order, and it alone depends on the factor.
        """
        if not self._distortions[-1] <= _MOST_DISTORTION:
            return math.inf
        near = self.coefficients(self.whitened(correlations))
        product, own = self.gram @ near, self._errors(near)
        first = near @ (correlations - product / 2.0) + np.linalg.norm(near * (errors + own))
        unseen = math.sqrt((errors + own) ** 2 @ self._row_squares)
        rest = np.linalg.norm(self.whitened(correlations - product)) + unseen
        return float(first + rest**2 / (2.0 * (1.0 - _MOST_DISTORTION)))

    def _errors(self, coefficients: Floats) -> Floats:
        each = np.arange(len(self))
        return likely_errors(self.rounding, each, coefficients, each)

    @cached_property
    def _row_squares(self) -> Floats:
        squares: Floats = np.einsum("ij,ij->i", self.whitener, self.whitener)
        return squares

    @cached_property
    def _distortions(self) -> Floats:
        """For each count of the first landmarks, how far rounding may move WᵀKW from I."""
        errors = 2.0 * self.rounding.unit * self.rounding.roundoffs * self.rounding.size**2
        return np.cumsum(np.einsum("i,ij,ij->j", errors, self.whitener, self.whitener))
