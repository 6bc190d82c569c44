"""Priors on the weights. Up to a constant, −log density is a penalty l1·|w| + l2·w²/2."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.special import erfcx

from marginfit._stored import Storable
from marginfit.runtime.arrays import Floats

_SMALLEST_SCALE = 1e-154


@dataclass(frozen=True, eq=False)
class _Scaled(Storable):
    scale: Any = 1.0

    def __post_init__(self) -> None:
        try:
            scale = np.array(self.scale, dtype=np.float64)
        except (TypeError, ValueError):
            scale = np.array(math.nan)
        if scale.ndim > 1 or scale.size == 0 or not (scale > 0.0).all():
            raise ValueError(
                f"scale={self.scale!r} is not a number above 0, or one for each column. "
                "Give the size that you expect of a weight, or np.inf to leave a column free."
            )
        if scale.min() < _SMALLEST_SCALE:
            raise ValueError(
                f"scale={self.scale!r} is too small to square in float64. Rescale the column, or "
                "drop it if its weight is to be zero."
            )
        scale.flags.writeable = False
        object.__setattr__(self, "scale", scale if scale.ndim else float(scale))

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and np.array_equal(self.scale, other.scale)

    def __hash__(self) -> int:
        return hash((type(self), np.asarray(self.scale).tobytes()))

    def _widened(self, factor: float) -> Self:
        return type(self)(self.scale * factor)


class Gaussian(_Scaled):
    """Independent normal priors with mean 0: the L2 penalty ``w² / (2 scale²)``.

    Parameters
    ----------
    scale : float or array of shape (n_features,)
        The standard deviation of each weight. ``np.inf`` gives a column a flat prior.
    """

    def log_density(self, weights: Any) -> Floats:
        """The normalised log-density of each weight. Their sum is that of the whole vector."""
        standard = np.asarray(weights, dtype=np.float64) / self.scale
        density: Floats = -0.5 * standard**2 - np.log(self.scale * math.sqrt(2.0 * math.pi))
        return density

    def _rates(self) -> tuple[Any, Any]:
        return 0.0, self.scale**-2.0


class Laplace(_Scaled):
    """Independent Laplace priors with mean 0: the L1 penalty ``|w| / scale``.

    Parameters
    ----------
    scale : float or array of shape (n_features,)
        The mean absolute size of each weight. ``np.inf`` gives a column a flat prior.
    """

    def log_density(self, weights: Any) -> Floats:
        """The normalised log-density of each weight. Their sum is that of the whole vector."""
        density: Floats = -np.abs(weights) / self.scale - np.log(2.0 * self.scale)
        return density

    def _rates(self) -> tuple[Any, Any]:
        return 1.0 / self.scale, 0.0


@dataclass(frozen=True)
class GaussianLaplace(Storable):
    """The prior behind an elastic net: the product of two densities, normalised again.

    Parameters
    ----------
    gaussian : Gaussian
        The L2 part.
    laplace : Laplace
        The L1 part.
    """

    gaussian: Gaussian
    laplace: Laplace

    def log_density(self, weights: Any) -> Floats:
        """The normalised log-density of each weight. Their sum is that of the whole vector."""
        (l1, l2), sizes = self._rates(), np.abs(weights)
        with np.errstate(divide="ignore", invalid="ignore"):
            mass = np.sqrt(np.divide(2.0 * math.pi, l2)) * erfcx(l1 / np.sqrt(2.0 * l2))
        mass = np.where(l2 > 0.0, mass, 2.0 * self.laplace.scale)
        density: Floats = -sizes * (l1 + 0.5 * l2 * sizes) - np.log(mass)
        return density

    def _rates(self) -> tuple[Any, Any]:
        return self.laplace._rates()[0], self.gaussian._rates()[1]

    def _widened(self, factor: float) -> GaussianLaplace:
        return GaussianLaplace(self.gaussian._widened(factor), self.laplace._widened(factor))


Prior: TypeAlias = Gaussian | Laplace | GaussianLaplace


def prior_of(l1: Floats, l2: Floats) -> Prior | None:
    """The prior whose penalty has these rates, one per column. None if there is no penalty."""
    with np.errstate(divide="ignore"):
        gaussian, laplace = Gaussian(_one_if_equal(l2**-0.5)), Laplace(_one_if_equal(1.0 / l1))
    if not l1.any():
        return gaussian if l2.any() else None
    return GaussianLaplace(gaussian, laplace) if l2.any() else laplace


def _one_if_equal(values: Floats) -> Floats | float:
    return float(values[0]) if values.min() == values.max() else values
