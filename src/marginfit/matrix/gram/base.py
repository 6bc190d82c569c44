"""What solvers, certificates and predictions ask of a Gram matrix."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from marginfit.runtime.arrays import EPSILON, Array, Floats, Indices

# Fetching a value from memory takes as long as this many multiply-adds in registers.
READING_WORK = 20.0
# An exponent that is off by this much changes its power by well under a hundredth.
_LARGEST_RELATIVE_ERROR = 3e-3
# Values below this may be flushed, so their error is not relative.
_SMALLEST_VALUE = 2.0**-53


@dataclass(frozen=True)
class Rounding:
    """K(xᵢ, xⱼ) is off by at most ``unit·(roundoffsᵢ + roundoffsⱼ)·sizeᵢ·sizeⱼ``, in a block or
    as a term of a sum. ``size`` bounds a row's norm in feature space.

    If it ``is_relative``, K lies in [0, 1] and K(xᵢ, xⱼ) may stand for the two sizes.
    """

    size: Floats
    roundoffs: Floats
    unit: float = EPSILON / 2.0
    is_relative: bool = False

    def worst_errors(
        self, sources: Indices, weights: Floats, targets: Indices, absolute_sums: Floats
    ) -> Floats:
        """Of each entry of weights @ K. ``absolute_sums`` is |weights| @ K."""
        terms = np.abs(weights) * self.size[sources]
        of_sources = self.unit * self.roundoffs[sources]
        of_targets = self.unit * self.roundoffs[targets]
        errors: Floats = of_targets * terms.sum() + of_sources @ terms
        if self.is_relative and len(sources):
            # Error beyond the usual is counted as if the source's kernel values were 1.
            usual = min(2.0 * of_sources.mean(), _LARGEST_RELATIVE_ERROR)
            beyond = (np.maximum(of_sources - usual, 0.0) + _SMALLEST_VALUE) @ terms
            relative = 1.01 * ((of_targets + usual) * absolute_sums + beyond)
            np.minimum(errors, relative, out=errors, where=of_targets <= _LARGEST_RELATIVE_ERROR)
        return errors * self.size[targets]

    def likely_errors(self, rows: Indices, weights: Floats) -> Floats:
        """Of each entry of weights @ K[rows, rows]: several standard deviations.

        Errors are taken as independent, since a worst case would rule out any tight ``tol``.
        """
        spread = self.size[rows] * np.sqrt(self.roundoffs[rows])
        errors: Floats = self.unit * np.linalg.norm(weights * spread) * spread
        return errors


class KernelValues(Protocol):
    """The kernel between some source rows and some target rows. Either may repeat, or be empty."""

    @abstractmethod
    def block(self, sources: Indices, targets: Indices) -> Array:
        """K[sources, targets] in float32 or float64: a new array, which the caller may change."""

    @abstractmethod
    def apply(self, sources: Indices, weights: Floats, targets: Indices) -> Floats:
        """weights @ K[sources, targets]."""


class Gram(KernelValues, Protocol):
    """The kernel between the training rows. The two defaults affect only speed."""

    @property
    @abstractmethod
    def rounding(self) -> Rounding:
        """Certificates are true only if this is."""

    @property
    def work(self) -> float:
        """The time that one value takes, in multiply-adds."""
        return READING_WORK

    @property
    def prefers_whole_rows(self) -> bool:
        """Whether scattered values cost far more each than those of a whole row."""
        return False


def sparse_apply(gram: Gram, sources: Indices, weights: Floats, targets: Indices) -> Floats:
    """``gram.apply``, without the sources whose weight is zero."""
    support = (weights != 0.0).nonzero()[0]
    return gram.apply(sources[support], weights[support], targets)
